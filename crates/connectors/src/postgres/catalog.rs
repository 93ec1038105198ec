//! Looks up a table and its columns in PostgreSQL's system catalog.
//!
//! As in the catalog, a table or view is a *relation*, and its columns are *attributes*.

use plimsoll_contract::{ColumnType, Digest, JobError, fold_name, suggestion};
use postgres::types::{Oid, Type};
use postgres::{GenericClient, Row};

use super::connection::job_error;
use super::quoting::identifier_list;

/// Finds the relation named `$1`.
const RELATION_SQL: &str = "
    SELECT
        oid,
        format('%s.%I', relnamespace::regnamespace, relname) AS name,
        obj_description(oid, 'pg_class') AS comment,
        concat(relfilenode, (
            SELECT string_agg(
                concat('/', pg_relation_filenode(relid), '@', link.xmin), '' ORDER BY relid
            )
            FROM pg_partition_tree(rel.oid)
            LEFT JOIN pg_inherits link ON inhrelid = relid
        )) AS storage_stamp
    FROM pg_class rel
    WHERE oid = to_regclass($1)";

/// Lists the columns of the relation with the OID `$1` that the role may read.
const COLUMNS_SQL: &str = "
    SELECT
        attname::text AS name,
        attnum,
        atttypid,
        atttypmod,
        format_type(atttypid, atttypmod) AS sql_type,
        (
            WITH RECURSIVE chain AS (
                SELECT oid, typbasetype FROM pg_type WHERE oid = atttypid
                UNION ALL
                SELECT base.oid, base.typbasetype
                FROM pg_type base
                JOIN chain ON base.oid = chain.typbasetype
            )
            SELECT oid FROM chain WHERE typbasetype = 0
        ) AS base_type,
        foreign_key.confrelid AS referenced_table,
        foreign_key.name AS referenced_column
    FROM pg_attribute col
    LEFT JOIN LATERAL (
        SELECT confrelid, target.attname::text AS name
        FROM pg_constraint
        JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, confkey[1])
        WHERE conrelid = col.attrelid AND contype = 'f' AND conkey = ARRAY[col.attnum]
        ORDER BY conparentid, conname
        LIMIT 1
    ) foreign_key ON true
    WHERE attrelid = $1
        AND attnum > 0
        AND NOT attisdropped
        AND has_column_privilege(attrelid, attnum, 'SELECT')
    ORDER BY attnum";

/// Lists the columns of the primary key of the relation with the OID `$1`, in the key's order.
const PRIMARY_KEY_SQL: &str = "
    SELECT attname::text
    FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, ordinal), pg_attribute
    WHERE conrelid = $1 AND contype = 'p' AND (attrelid, attnum) = (conrelid, number)
    ORDER BY ordinal";

/// Lists the tables, views, materialized views and foreign tables outside the system's schemas.
const RELATION_NAMES_SQL: &str = "
    SELECT oid::regclass::text
    FROM pg_class
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
        AND relnamespace::regnamespace::text !~ '^(pg_|information_schema)'";

/// A table or a view.
pub(super) struct Relation {
    pub(super) oid: Oid,
    /// The name with its schema, quoted for use in SQL.
    pub(super) name: String,
    /// The columns that the role may read.
    pub(super) columns: Vec<Attribute>,
    pub(super) primary_key: Vec<String>,
    pub(super) comment: Option<String>,
    /// Identifies the files of the table and its partitions, which a rewrite replaces.
    storage_stamp: String,
}

/// A column of a [`Relation`].
#[derive(Debug)]
pub(super) struct Attribute {
    pub(super) name: String,
    /// The column's number. A column that is dropped and added again gets a new one.
    number: i16,
    pub(super) type_oid: Oid,
    /// The type's parameters, such as a length, as PostgreSQL encodes them.
    pub(super) type_modifier: i32,
    /// The type as SQL writes it, such as `character varying(20)`.
    pub(super) sql_type: String,
    /// The type beneath any domains.
    pub(super) base_type: Oid,
    /// The target of a foreign key that consists of this column alone.
    pub(super) foreign_key: Option<ForeignKey>,
}

/// The column that a foreign key refers to.
#[derive(Debug)]
pub(super) struct ForeignKey {
    pub(super) table: Oid,
    pub(super) column: String,
}

impl Relation {
    /// Looks up a relation by its name as SQL would write it.
    pub(super) fn find(
        client: &mut impl GenericClient,
        name: &str,
    ) -> Result<Option<Self>, JobError> {
        let Some(row) = client
            .query_opt(RELATION_SQL, &[&name])
            .map_err(job_error)?
        else {
            return Ok(None);
        };
        let oid: Oid = row.get("oid");
        let columns = client.query(COLUMNS_SQL, &[&oid]).map_err(job_error)?;
        let key_columns = client.query(PRIMARY_KEY_SQL, &[&oid]).map_err(job_error)?;

        Ok(Some(Self {
            oid,
            name: row.get("name"),
            columns: columns.iter().map(Attribute::from_row).collect(),
            primary_key: key_columns.iter().map(|row| row.get(0)).collect(),
            comment: row.get("comment"),
            storage_stamp: row.get("storage_stamp"),
        }))
    }

    /// Like [`find`](Self::find), but fails if the relation is missing or has no readable column.
    pub(super) fn require(client: &mut impl GenericClient, name: &str) -> Result<Self, JobError> {
        let Some(relation) = Self::find(client, name)? else {
            let rows = client.query(RELATION_NAMES_SQL, &[]).map_err(job_error)?;
            let known_names = rows.iter().map(|row| row.get::<_, &str>(0));
            return Err(JobError::permanent(format!(
                "there is no table `{name}`; {}",
                suggestion(name, known_names)
            )));
        };
        if relation.columns.is_empty() {
            return Err(JobError::permanent(format!(
                "this role may read no column of {name}; run `GRANT SELECT ON {} TO ROLE`",
                relation.name
            )));
        }
        Ok(relation)
    }

    /// Returns the column with exactly this name, or else one whose name differs only in case,
    /// spaces, `_` or `-`.
    pub(super) fn find_column(&self, name: &str) -> Option<&Attribute> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| {
            let folded_name = fold_name(name);
            self.columns
                .iter()
                .find(|column| fold_name(&column.name) == folded_name)
        })
    }

    /// Like [`find_column`](Self::find_column), but fails if there is none.
    pub(super) fn require_column(&self, name: &str) -> Result<&Attribute, JobError> {
        self.find_column(name).ok_or_else(|| {
            let hint = suggestion(name, self.column_names());
            JobError::permanent(format!("{} has no column `{name}`; {hint}", self.name))
        })
    }

    /// Returns the columns as the list of a `SELECT`.
    pub(super) fn select_list(&self) -> String {
        identifier_list(self.column_names())
    }

    /// Returns the type that each column has in a dataset.
    pub(super) fn column_types(&self) -> Vec<ColumnType> {
        self.columns.iter().map(Attribute::column_type).collect()
    }

    /// Returns a digest that changes when the table is recreated, rewritten or truncated, or when
    /// its columns or partitions change. Any of these can change rows without leaving a trace.
    ///
    /// Cursors store it, so the text that is hashed must stay the same.
    pub(super) fn shape(&self) -> Digest {
        let mut parts = vec![self.oid.to_string(), self.storage_stamp.clone()];
        for column in &self.columns {
            let declared_type = (column.type_oid, column.type_modifier);
            parts.push(format!(
                "{:?}",
                (&column.name, column.number, declared_type)
            ));
        }
        Digest::from_parts(parts)
    }

    fn column_names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }
}

impl Attribute {
    /// Reads a row of [`COLUMNS_SQL`].
    fn from_row(row: &Row) -> Self {
        let referenced_table: Option<Oid> = row.get("referenced_table");
        let referenced_column: Option<String> = row.get("referenced_column");
        let foreign_key = match (referenced_table, referenced_column) {
            (Some(table), Some(column)) => Some(ForeignKey { table, column }),
            _ => None,
        };
        Self {
            name: row.get("name"),
            number: row.get("attnum"),
            type_oid: row.get("atttypid"),
            type_modifier: row.get("atttypmod"),
            sql_type: row.get("sql_type"),
            base_type: row.get("base_type"),
            foreign_key,
        }
    }

    /// Returns the type that the column has in a dataset. Any type without a counterpart is text.
    pub(super) fn column_type(&self) -> ColumnType {
        match Type::from_oid(self.base_type).unwrap_or(Type::TEXT) {
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => ColumnType::Integer,
            Type::NUMERIC => ColumnType::Decimal,
            Type::FLOAT4 | Type::FLOAT8 => ColumnType::Float,
            Type::BOOL => ColumnType::Boolean,
            Type::DATE => ColumnType::Date,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => ColumnType::Timestamp,
            Type::JSON | Type::JSONB => ColumnType::Json,
            _ => ColumnType::Text,
        }
    }
}
