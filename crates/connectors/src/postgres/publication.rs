//! Checks that a publication has every change of a table with its key, and says how to get there.
//!
//! Once a table is published, the server refuses its updates and deletes unless its replica identity suits
//! every publication of it. So the advice mends the identity first, and never changes one in a way that could
//! fail them.

use plimsoll_contract::{Digest, JobError};
use postgres::Client;

use super::connection::{read_row, read_rows};
use super::source::Reading;
use super::{identifier, list};

/// `$1` is the publication, `$2` the table's id, and `$3` its name.
const PUBLICATION: &str = "
    SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AS has_all_actions, pubviaroot,
      (SELECT to_jsonb(member) ->> 'rowfilter' IS NULL FROM pg_publication_tables member
       WHERE member.pubname = p.pubname AND format('%I.%I', schemaname, tablename) = $3) AS has_all_rows,
      concat(p.oid, '/', p.xmin, '/', (SELECT string_agg(oid::text, ',' ORDER BY oid) FROM pg_publication_rel
        WHERE (prpubid, prrelid) = (p.oid, $2))) AS stamp
    FROM pg_publication p WHERE pubname::text = $1";

/// `$1` is the table's id, and `$2` the names of the key's columns.
const TABLE: &str = "
    SELECT relkind::text AS kind, relpersistence = 'p' AS is_logged,
      relrowsecurity OR relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = $1) AS hides_rows,
      EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indimmediate
        AND indpred IS NULL AND indexprs IS NULL
        AND $2 @> ARRAY(SELECT attname::text FROM pg_attribute
          WHERE attrelid = $1 AND attnum = ANY (indkey[0:indnkeyatts - 1]))) AS has_unique_key
    FROM pg_class WHERE oid = $1";

/// The table and each of its partitions. The parameters are those of [`TABLE`].
const PARTS: &str = "
    WITH parts AS (
      SELECT * FROM pg_class WHERE oid = $1 OR oid IN (SELECT relid FROM pg_partition_tree($1::oid::regclass))),
    indexes AS (
      SELECT indexrelid, indrelid, indisprimary, indisreplident, array_agg(attname::text) AS columns,
        bool_and(attnotnull) AS has_no_nulls, bool_or(attgenerated <> '') AS has_generated
      FROM (SELECT indexrelid, indrelid, indisprimary, indisreplident, indkey[0:indnkeyatts - 1] AS numbers
            FROM pg_index WHERE indrelid IN (SELECT oid FROM parts)
            AND indisunique AND indisvalid AND indimmediate
            AND indpred IS NULL AND indexprs IS NULL) candidates
      JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (numbers)
      GROUP BY indexrelid, indrelid, indisprimary, indisreplident)
    SELECT parts.oid::regclass::text AS name, relreplident = 'f' AS is_full,
      coalesce(identity.columns, '{}') AS identity, coalesce(identity.has_generated, false) AS is_generated,
      (SELECT quote_ident(relname) FROM indexes JOIN pg_class ON oid = indexrelid
       WHERE indrelid = parts.oid AND has_no_nulls AND NOT has_generated AND columns @> $2
       ORDER BY cardinality(columns), relname LIMIT 1) AS key_index,
      EXISTS (SELECT FROM pg_attribute
        WHERE attrelid = parts.oid AND attgenerated <> '' AND NOT attisdropped) AS has_generated,
      EXISTS (SELECT FROM pg_publication_rel member
        WHERE (prrelid = parts.oid OR prrelid IN (SELECT relid FROM pg_partition_ancestors(parts.oid)))
        AND coalesce(to_jsonb(member) ->> 'prattrs', to_jsonb(member) ->> 'prqual') IS NOT NULL
      ) AS is_filtered,
      ARRAY(SELECT DISTINCT pubname::text FROM pg_publication_tables
        WHERE (schemaname, tablename) IN (
          SELECT nspname, relname FROM pg_class member JOIN pg_namespace ON pg_namespace.oid = relnamespace
          WHERE member.oid = parts.oid
          OR member.oid IN (SELECT relid FROM pg_partition_ancestors(parts.oid)))) AS publications
    FROM parts LEFT JOIN indexes identity ON identity.indrelid = parts.oid
      AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)
    ORDER BY name";

/// The table, or one of its partitions.
struct Part {
    name: String,
    /// Whether its replica identity is the whole row.
    is_full: bool,
    /// Otherwise the columns of its replica identity. There are none if it has no identity.
    identity: Vec<String>,
    /// Whether one of those is generated.
    is_generated: bool,
    /// An index that could be its identity, and has the key.
    key_index: Option<String>,
    /// Whether any of its columns is generated.
    has_generated: bool,
    /// Whether some publication of it has a column list or a row filter, which must suit its identity.
    is_filtered: bool,
    publications: Vec<String>,
}

impl Part {
    fn of(row: &postgres::Row) -> Self {
        Self {
            name: row.get("name"),
            is_full: row.get("is_full"),
            identity: row.get("identity"),
            is_generated: row.get("is_generated"),
            key_index: row.get("key_index"),
            has_generated: row.get("has_generated"),
            is_filtered: row.get("is_filtered"),
            publications: row.get("publications"),
        }
    }

    /// Whether its deletes say the key, and publishing them fails none.
    fn is_ready(&self, key: &[&String], is_published: bool) -> bool {
        let has_key = self.is_full || key.iter().all(|&column| self.identity.contains(column));
        // From version 18 on, the server refuses to update a published table with such an identity.
        let has_generated = if self.is_full {
            self.has_generated
        } else {
            self.is_generated
        };
        has_key && (is_published || !has_generated)
    }

    /// The statement that makes it ready, or else why none is safe.
    fn remedy(&self, publication: &str) -> Result<String, &'static str> {
        let name = &self.name;
        let has_identity = self.is_full || !self.identity.is_empty();
        let has_other_readers = self.publications.iter().any(|other| other != publication);
        match &self.key_index {
            _ if self.is_filtered => {
                Err("a publication with a column list or a row filter rests on it")
            }
            _ if has_identity && has_other_readers => {
                Err("the subscribers of another publication rest on it")
            }
            Some(index) => Ok(format!(
                "ALTER TABLE {name} REPLICA IDENTITY USING INDEX {index}"
            )),
            None if self.has_generated => Err(
                "it has a generated column, and no unique index on the key with columns that are NOT NULL",
            ),
            None => Ok(format!("ALTER TABLE {name} REPLICA IDENTITY FULL")),
        }
    }
}

/// Makes sure that every change of the table is published with its key. The digest differs if it may have
/// ceased to be meanwhile.
pub(super) fn check_publication(
    reading: &Reading<'_>,
    client: &mut Client,
    publication: &str,
) -> Result<Digest, JobError> {
    let relation = &reading.relation;
    let table = &relation.name;
    let key = reading
        .layout
        .options
        .key
        .0
        .iter()
        .map(|name| relation.column(name).map(|column| &column.name));
    let key = key.collect::<Result<Vec<_>, _>>()?;
    let is_partitioned = check_table(reading, client, &key)?;

    let found = read_rows(client, PUBLICATION, &[&publication, &relation.oid, table])?.pop();
    let has_all_rows = found
        .as_ref()
        .and_then(|row| row.get::<_, Option<bool>>("has_all_rows"));
    let has_all_actions = found.as_ref().is_some_and(|row| row.get("has_all_actions"));
    let is_published = has_all_actions && has_all_rows == Some(true);

    let mut steps = Vec::new();
    for part in read_rows(client, PARTS, &[&relation.oid, &key])?
        .iter()
        .map(Part::of)
    {
        if !part.is_ready(&key, is_published) {
            steps.push(
                part.remedy(publication)
                    .map_err(|why| no_safe_identity(&part, why))?,
            );
        }
    }
    let changes_identity = !steps.is_empty();

    let options = if is_partitioned {
        " WITH (publish_via_partition_root = true)"
    } else {
        ""
    };
    let create = |name: &str| {
        format!(
            "CREATE PUBLICATION {} FOR TABLE {table}{options}",
            statement_name(name)
        )
    };
    let mut afterwards = String::new();
    let cause = match &found {
        Some(row) if is_published && steps.is_empty() => {
            return Ok(Digest::of([row.get::<_, &str>("stamp")]));
        }
        Some(_) if is_published => format!("a delete from {table} would not say its key"),
        None => {
            steps.push(create(publication));
            format!("there is no publication `{publication}`")
        }
        Some(row)
            if has_all_actions
                && has_all_rows.is_none()
                && (!is_partitioned || row.get("pubviaroot")) =>
        {
            steps.push(format!(
                "ALTER PUBLICATION {} ADD TABLE {table}",
                statement_name(publication)
            ));
            format!("the publication `{publication}` lacks {table}")
        }
        // To alter it could fail the writes to its other tables, or change what its subscribers get.
        Some(_) => {
            let other = format!("plimsoll_{}", relation.oid);
            steps.push(create(&other));
            afterwards = format!("; then set `publication: {other}`");
            format!("the publication `{publication}` leaves out some changes of {table}")
        }
    };
    if is_partitioned && changes_identity {
        afterwards += "; give each partition that is added later the same replica identity before it is written to";
    }
    let steps = Vec::from_iter(steps.iter().map(|step| format!("`{step}`"))).join(", then ");
    Err(JobError::permanent(format!(
        "{cause}; as the table's owner, run {steps}{afterwards}"
    )))
}

/// Refuses a table that no publication would do for. Returns whether it is partitioned.
fn check_table(
    reading: &Reading<'_>,
    client: &mut Client,
    key: &[&String],
) -> Result<bool, JobError> {
    let table = &reading.relation.name;
    let row = read_row(client, TABLE, &[&reading.relation.oid, &key])?;
    let kind: &str = row.get("kind");
    let cause = if !matches!(kind, "r" | "p") || !row.get::<_, bool>("is_logged") {
        format!("{table} is no logged table, so it cannot be published; use another mode")
    } else if row.get("hides_rows") {
        format!(
            "{table} has row security or child tables, so its changes are not of the rows that it shows; \
             use another mode"
        )
    } else if !row.get::<_, bool>("has_unique_key") {
        format!(
            "two rows of {table} could have one key for a moment, which loses one; the key needs a \
             unique index that is not deferrable, so set `key` to columns that have one, or use \
             another mode"
        )
    } else {
        return Ok(kind == "p");
    };
    Err(JobError::permanent(cause))
}

fn no_safe_identity(part: &Part, why: &str) -> JobError {
    let way_out = if part.identity.is_empty() || part.is_generated {
        "use another mode".into()
    } else {
        format!(
            "set `key: [{}]`, or use another mode",
            list(part.identity.iter().cloned())
        )
    };
    JobError::permanent(format!(
        "the replica identity of {} does not suit the key, and to change it could fail the table's updates, \
         since {why}; {way_out}",
        part.name
    ))
}

/// A name as a statement that is shown to people has it: in quotes unless it is plain.
fn statement_name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    if is_plain {
        name.into()
    } else {
        identifier(name)
    }
}
