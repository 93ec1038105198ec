//! What the server says of a table.

use plimsoll_contract::{ColumnType, Digest, JobError, fold_name};
use plimsoll_runtime::suggestion;
use postgres::GenericClient;
use postgres::types::{Oid, Type};

use super::connection::failed;

pub(super) struct Relation {
    pub(super) oid: Oid,
    /// As SQL writes it.
    pub(super) name: String,
    pub(super) columns: Vec<Attribute>,
    pub(super) primary_key: Vec<String>,
    pub(super) comment: Option<String>,
    /// Stands for its files and those of its partitions.
    storage: String,
}

#[derive(Debug)]
pub(super) struct Attribute {
    pub(super) name: String,
    /// A column that is dropped and added again gets another.
    number: i16,
    /// Its type, and that one's modifier.
    pub(super) declared: (Oid, i32),
    /// The same as SQL writes it.
    pub(super) sql_type: String,
    /// The type beneath any domains.
    pub(super) base: Oid,
    /// The table and column that it alone refers to.
    pub(super) target: Option<(Oid, String)>,
}

impl Attribute {
    pub(super) fn kind(&self) -> ColumnType {
        match Type::from_oid(self.base).unwrap_or(Type::TEXT) {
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

const COLUMNS: &str = "
    SELECT attname::text, attnum, atttypid, atttypmod, format_type(atttypid, atttypmod),
      (WITH RECURSIVE chain AS (
         SELECT oid, typbasetype FROM pg_type WHERE oid = atttypid
         UNION ALL SELECT own.oid, own.typbasetype FROM pg_type own JOIN chain ON own.oid = chain.typbasetype)
       SELECT oid FROM chain WHERE typbasetype = 0),
      foreign_key.confrelid, foreign_key.name
    FROM pg_attribute own LEFT JOIN LATERAL (
      SELECT confrelid, target.attname::text AS name FROM pg_constraint JOIN pg_attribute target ON (target.attrelid, target.attnum) = (confrelid, confkey[1])
      WHERE conrelid = own.attrelid AND contype = 'f' AND conkey = ARRAY[own.attnum] ORDER BY conparentid, conname LIMIT 1) foreign_key ON true
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum";

const PRIMARY_KEY: &str = "
    SELECT attname::text FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS part (number, place), pg_attribute
    WHERE conrelid = $1 AND contype = 'p' AND (attrelid, attnum) = (conrelid, number) ORDER BY place";

impl Relation {
    /// `name` is as SQL writes it. Only the columns that the role may read are listed.
    pub(super) fn find(
        client: &mut impl GenericClient,
        name: &str,
    ) -> Result<Option<Self>, JobError> {
        let sql = "SELECT oid, format('%s.%I', relnamespace::regnamespace, relname), obj_description(oid, 'pg_class'),
              concat(relfilenode, (SELECT string_agg(concat('/', pg_relation_filenode(relid), '@', link.xmin), '' ORDER BY relid)
                FROM pg_partition_tree(own.oid) LEFT JOIN pg_inherits link ON inhrelid = relid))
            FROM pg_class own WHERE oid = to_regclass($1)";
        let Some(found) = client.query_opt(sql, &[&name]).map_err(failed)? else {
            return Ok(None);
        };
        let oid: Oid = found.get(0);
        let attribute = |row: &postgres::Row| Attribute {
            name: row.get(0),
            number: row.get(1),
            declared: (row.get(2), row.get(3)),
            sql_type: row.get(4),
            base: row.get(5),
            target: row.get::<_, Option<_>>(6).zip(row.get(7)),
        };
        let columns = client
            .query(COLUMNS, &[&oid])
            .map_err(failed)?
            .iter()
            .map(attribute)
            .collect();
        let primary_key = client
            .query(PRIMARY_KEY, &[&oid])
            .map_err(failed)?
            .iter()
            .map(|row| row.get(0))
            .collect();
        Ok(Some(Self {
            oid,
            name: found.get(1),
            columns,
            primary_key,
            comment: found.get(2),
            storage: found.get(3),
        }))
    }

    pub(super) fn require(client: &mut impl GenericClient, name: &str) -> Result<Self, JobError> {
        match Self::find(client, name)? {
            Some(own) if own.columns.is_empty() => Err(JobError::permanent(format!(
                "this role may read no column of {name}; run `GRANT SELECT ON {} TO ROLE`",
                own.name
            ))),
            Some(own) => Ok(own),
            None => {
                let sql = "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relnamespace::regnamespace::text !~ '^(pg_|information_schema)'";
                let names: Vec<String> = client
                    .query(sql, &[])
                    .map_err(failed)?
                    .iter()
                    .map(|row| row.get(0))
                    .collect();
                Err(JobError::permanent(format!(
                    "there is no table `{name}`; {}",
                    suggestion(name, names.iter().map(String::as_str))
                )))
            }
        }
    }

    /// The column of that name, or else of one that is alike.
    pub(super) fn column(&self, name: &str) -> Result<&Attribute, JobError> {
        let found = self
            .columns
            .iter()
            .find(|own| own.name == name)
            .or_else(|| {
                self.columns
                    .iter()
                    .find(|own| fold_name(&own.name) == fold_name(name))
            });
        found.ok_or_else(|| {
            JobError::permanent(format!(
                "{} has no column `{name}`; {}",
                self.name,
                suggestion(name, self.columns.iter().map(|own| own.name.as_str()))
            ))
        })
    }

    /// It differs once the table has been made anew, rewritten or truncated, or its columns or partitions have changed.
    /// Any of these can change rows without a trace.
    pub(super) fn shape(&self) -> Digest {
        Digest::of(
            [self.oid.to_string(), self.storage.clone()]
                .into_iter()
                .chain(
                    self.columns
                        .iter()
                        .map(|own| format!("{:?}", (&own.name, own.number, own.declared))),
                ),
        )
    }
}
