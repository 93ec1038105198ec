//! Checks the replica identity of a PostgreSQL table, and works out how to change it safely.
//!
//! The *replica identity* is the set of columns by which logical replication identifies the row of
//! an update or a delete. It must include the source's key. Each partition has an identity too.

use plimsoll_contract::JobError;
use postgres::{Client, Row};

use super::connection::query;
use super::table_reader::TableReader;

/// Describes the identity of the table with the OID `$1`, and that of each of its partitions. `$2`
/// has the names of the key's columns.
const IDENTITIES_SQL: &str = "
    WITH parts AS (
        SELECT *
        FROM pg_class
        WHERE oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1::oid::regclass))
    ),
    indexes AS (
        SELECT
            indexrelid, indrelid, indisprimary, indisreplident,
            array_agg(attname::text) AS columns,
            bool_and(attnotnull) AS has_no_nulls,
            bool_or(attgenerated <> '') AS has_generated
        FROM (
            SELECT
                indexrelid, indrelid, indisprimary, indisreplident,
                indkey[0:indnkeyatts - 1] AS numbers
            FROM pg_index
            WHERE indrelid IN (SELECT oid FROM parts)
                AND indisunique AND indisvalid AND indimmediate
                AND indpred IS NULL AND indexprs IS NULL
        ) candidates
        JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (numbers)
        GROUP BY indexrelid, indrelid, indisprimary, indisreplident
    )
    SELECT
        parts.oid::regclass::text AS name,
        relreplident = 'f' AS is_full,
        coalesce(identity.columns, '{}') AS identity,
        coalesce(identity.has_generated, false) AS is_generated,
        (
            SELECT quote_ident(relname)
            FROM indexes
            JOIN pg_class ON oid = indexrelid
            WHERE indrelid = parts.oid AND has_no_nulls AND NOT has_generated AND columns @> $2
            ORDER BY cardinality(columns), relname
            LIMIT 1
        ) AS key_index,
        EXISTS (
            SELECT FROM pg_attribute
            WHERE attrelid = parts.oid AND attgenerated <> '' AND NOT attisdropped
        ) AS has_generated,
        EXISTS (
            SELECT FROM pg_publication_rel member
            WHERE (
                prrelid = parts.oid
                OR prrelid IN (SELECT relid FROM pg_partition_ancestors(parts.oid))
            )
            AND coalesce(to_jsonb(member) ->> 'prattrs', to_jsonb(member) ->> 'prqual') IS NOT NULL
        ) AS is_filtered,
        ARRAY(
            SELECT DISTINCT pubname::text
            FROM pg_publication_tables
            WHERE (schemaname, tablename) IN (
                SELECT nspname, relname
                FROM pg_class member
                JOIN pg_namespace ON pg_namespace.oid = relnamespace
                WHERE member.oid = parts.oid
                    OR member.oid IN (SELECT relid FROM pg_partition_ancestors(parts.oid))
            )
        ) AS publications
    FROM parts
    LEFT JOIN indexes identity ON identity.indrelid = parts.oid
        AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)
    ORDER BY name";

/// Returns the statements that would give the table and its partitions a suitable identity. There
/// are none if all is well. It fails if an identity is unsuitable and cannot be changed safely.
///
/// `is_published` says whether `publication` already has all the changes of the table.
pub(super) fn identity_fixes(
    reader: &TableReader<'_>,
    client: &mut Client,
    publication: &str,
    is_published: bool,
) -> Result<Vec<String>, JobError> {
    let key_columns = &reader.key_columns;
    let mut statements = Vec::new();
    for row in query(client, IDENTITIES_SQL, &[&reader.relation.oid, key_columns])? {
        let identity = ReplicaIdentity::from_row(&row);
        // From version 18 on, the server refuses to update a published table whose identity has a
        // generated column.
        let is_safe_to_publish = is_published || !identity.includes_generated_column();
        if !identity.includes(key_columns) || !is_safe_to_publish {
            statements.push(identity.fix(publication)?);
        }
    }
    Ok(statements)
}

/// The replica identity of a table or of one partition, and what limits a change to it.
struct ReplicaIdentity {
    table: String,
    /// Whether the identity is the whole row.
    is_full: bool,
    /// The columns of the index that is the identity. It is empty if there is no such index.
    index_columns: Vec<String>,
    index_has_generated_column: bool,
    table_has_generated_column: bool,
    /// An index that includes the key, and could be the identity.
    candidate_index: Option<String>,
    /// Whether a publication of the table has a column list or a row filter. Those must suit the
    /// identity.
    is_filtered: bool,
    /// The names of all the publications of the table.
    publications: Vec<String>,
}

impl ReplicaIdentity {
    /// Reads a row of [`IDENTITIES_SQL`].
    fn from_row(row: &Row) -> Self {
        Self {
            table: row.get("name"),
            is_full: row.get("is_full"),
            index_columns: row.get("identity"),
            index_has_generated_column: row.get("is_generated"),
            table_has_generated_column: row.get("has_generated"),
            candidate_index: row.get("key_index"),
            is_filtered: row.get("is_filtered"),
            publications: row.get("publications"),
        }
    }

    fn includes(&self, columns: &[String]) -> bool {
        self.is_full || columns.iter().all(|name| self.index_columns.contains(name))
    }

    fn includes_generated_column(&self) -> bool {
        if self.is_full {
            self.table_has_generated_column
        } else {
            self.index_has_generated_column
        }
    }

    /// Returns the statement that gives the table a suitable identity, if one is safe.
    fn fix(&self, publication: &str) -> Result<String, JobError> {
        if self.is_filtered {
            let reason = "a publication with a column list or a row filter depends on it";
            return Err(self.unsafe_change_error(reason));
        }
        let has_identity = self.is_full || !self.index_columns.is_empty();
        let has_other_publication = self.publications.iter().any(|name| name != publication);
        if has_identity && has_other_publication {
            let reason = "the subscribers of another publication depend on it";
            return Err(self.unsafe_change_error(reason));
        }

        let table = &self.table;
        if let Some(index) = &self.candidate_index {
            return Ok(format!(
                "ALTER TABLE {table} REPLICA IDENTITY USING INDEX {index}"
            ));
        }
        if self.table_has_generated_column {
            return Err(self.unsafe_change_error(
                "it has a generated column, and no unique index on the key with columns that are \
                 NOT NULL",
            ));
        }
        Ok(format!("ALTER TABLE {table} REPLICA IDENTITY FULL"))
    }

    fn unsafe_change_error(&self, reason: &str) -> JobError {
        let advice = if self.index_columns.is_empty() || self.index_has_generated_column {
            "use another mode".into()
        } else {
            let key = self.index_columns.join(", ");
            format!("set `key: [{key}]`, or use another mode")
        };
        JobError::permanent(format!(
            "the replica identity of {} does not suit the key, and to change it could fail the \
             table's updates, since {reason}; {advice}",
            self.table
        ))
    }
}
