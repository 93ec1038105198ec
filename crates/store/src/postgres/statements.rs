//! Runs the engine's statements.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::session::Session;
use crate::db::{Cell, Db, Result, Value, values};

type Coded<T> = std::result::Result<T, Box<dyn Error + Sync + Send>>;

/// From SQLite's spelling. Its hints of which index to use, and in which order to join, are the session's settings here.
pub(super) fn translate(sql: &str) -> String {
    // Else the planner may start from the nodes, and walk them all to find one job's.
    const OWN_NODE: &str =
        "JOIN LATERAL (SELECT * FROM nodes WHERE nodes.id = node OFFSET 0) AS nodes ON true";
    let sql = sql
        .replace("CROSS JOIN nodes ON nodes.id = node", OWN_NODE)
        .replace("CROSS JOIN", "JOIN")
        .replace("COLLATE BINARY", "COLLATE \"C\"")
        .replace("IN (SELECT value FROM json_each(", "= ANY((");
    let unhinted = sql.split("INDEXED BY ").enumerate().map(|(n, part)| {
        part.trim_start_matches(|c: char| n > 0 && (c == '_' || c.is_ascii_lowercase()))
    });
    let numbered = |(n, part): (usize, &str)| match n {
        0 => part.into(),
        _ if part.starts_with(|c: char| c.is_ascii_digit()) => format!("${part}"),
        _ => format!("${n}{part}"),
    };
    String::from_iter(unhinted)
        .split('?')
        .enumerate()
        .map(numbered)
        .collect()
}

impl Value<'_> {
    /// Its type, and that of a list of such.
    fn types(&self) -> (Type, Type) {
        match self {
            Self::Int(_) => (Type::INT8, Type::INT8_ARRAY),
            Self::Bool(_) => (Type::BOOL, Type::BOOL_ARRAY),
            Self::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
            Self::Key(_) | Self::Blob(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
            Self::Ints(_) => (Type::INT8_ARRAY, Type::ANYARRAY),
            Self::Keys(_) => (Type::BYTEA_ARRAY, Type::ANYARRAY),
        }
    }

    fn into_owned(self) -> Value<'static> {
        match self {
            Self::Int(own) => Value::Int(own),
            Self::Bool(own) => Value::Bool(own),
            Self::Text(own) => Value::Text(own.map(|own| own.into_owned().into())),
            Self::Key(own) => Value::Key(own.into_owned().into()),
            Self::Blob(own) => Value::Blob(own.map(|own| own.into_owned().into())),
            Self::Ints(own) => Value::Ints(own),
            Self::Keys(own) => Value::Keys(own),
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Coded<IsNull> {
        match self {
            Self::Int(own) => own.to_sql(kind, out),
            Self::Bool(own) => own.to_sql(kind, out),
            Self::Text(own) => own.to_sql(kind, out),
            Self::Key(own) => own.as_bytes().to_sql(kind, out),
            Self::Blob(own) => own.to_sql(kind, out),
            Self::Ints(all) => all.to_sql(kind, out),
            Self::Keys(all) => Vec::from_iter(all.iter().map(String::as_bytes)).to_sql(kind, out),
        }
    }

    /// Each statement is prepared with the types of its values.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Coded<Self> {
        Ok(match *kind {
            Type::INT8 => Self::Int(i64::from_sql(kind, raw)?),
            Type::BOOL => Self::Int(bool::from_sql(kind, raw)?.into()),
            _ => Self::Bytes(raw.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Coded<Self> {
        Ok(Self::Null)
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::BOOL | Type::TEXT | Type::BYTEA)
    }
}

fn cells(row: &Row) -> Result<Vec<Cell>> {
    Ok((0..row.len())
        .map(|place| row.try_get(place))
        .collect::<Result<_, _>>()?)
}

fn types(values: &[Value<'_>]) -> Vec<Type> {
    values.iter().map(|value| value.types().0).collect()
}

fn borrowed<T: ToSql + Sync>(values: &[T]) -> Vec<&(dyn ToSql + Sync)> {
    values.iter().map(|value| value as _).collect()
}

impl Db for Session {
    fn execute(&self, sql: &str, values: Vec<Value<'_>>) -> Result<()> {
        let types = types(&values);
        self.defer(
            sql,
            values.into_iter().map(Value::into_owned).collect(),
            types,
        )
    }

    fn each(&self, sql: &str, take: &mut dyn FnMut(Vec<Cell>) -> Result<()>) -> Result<()> {
        // A statement that fetches keeps the columns of its cursor, so each query has a cursor of its own.
        let name = format!("c{}", plimsoll_contract::Digest::of([sql]).as_str());
        let fetch = format!(
            "FETCH {} FROM {name}",
            if sql.ends_with("pushes") { 4 } else { 1000 }
        );
        self.script(&format!(
            "SET LOCAL idle_in_transaction_session_timeout = 0; DECLARE {name} NO SCROLL CURSOR FOR {sql}"
        ))?;
        while let page @ [_, ..] = &self.rows(&fetch, &[], Vec::new)?[..] {
            page.iter().try_for_each(|row| take(cells(row)?))?;
        }
        self.script(&format!("CLOSE {name}"))
    }

    fn query(&self, sql: &str, values: Vec<Value<'_>>) -> Result<Vec<Vec<Cell>>> {
        self.rows(sql, &borrowed(&values), || types(&values))?
            .iter()
            .map(cells)
            .collect()
    }

    fn insert<'v>(
        &self,
        table: &str,
        on_conflict: &str,
        rows: &mut dyn Iterator<Item = Vec<Value<'v>>>,
    ) -> Result<()> {
        let mut columns = vec![Vec::new(); table.split(',').count()];
        for row in rows {
            columns
                .iter_mut()
                .zip(row)
                .for_each(|(column, value)| column.push(value));
        }
        let Some(types) = columns
            .iter()
            .map(|column| Some(column.first()?.types().1))
            .collect::<Option<Vec<_>>>()
        else {
            return Ok(());
        };
        let sql = format!(
            "INSERT INTO {table} SELECT * FROM unnest({}?) {on_conflict}",
            "?, ".repeat(columns.len() - 1)
        );
        self.rows(&sql, &borrowed(&columns), || types).map(drop)
    }

    fn locking(&self) -> &'static str {
        if self.is_reading.get() {
            ""
        } else {
            "FOR UPDATE OF jobs"
        }
    }

    fn take_turn(&self) -> Result<()> {
        self.execute(
            "SELECT pg_advisory_xact_lock(hashtext(?), 1)",
            values![&self.schema],
        )
    }

    fn skip_ids(&self, table: &str) -> Result<()> {
        self.script(&format!("SELECT setval(name, greatest(nextval(name), (SELECT max(id) FROM {table}))) FROM pg_get_serial_sequence('{table}', 'id') AS name"))
    }

    /// The server finds that as it reads.
    fn damage(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
