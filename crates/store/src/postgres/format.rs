//! Brings a schema to the current format.

use super::session::{Session, quoted};
use super::{Postgres, PostgresUrl};
use crate::StoreError;
use crate::db::{Access, Cell, Db, Fault, Result, values};

/// Each makes the next format from the one before. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("format_1.sql"), include_str!("format_2.sql")];

impl PostgresUrl {
    /// Whether its schema holds a store. It makes none.
    ///
    /// # Errors
    /// If the server cannot be reached, or the schema holds something else.
    pub fn has_store(&self) -> Result<bool, StoreError> {
        let version =
            Session::connect_unshared(self).and_then(|session| read_version(&session, self));
        version
            .map(|own| own > 0)
            .map_err(|fault| fault.in_store(&Postgres::label(self)))
    }
}

pub(super) fn migrate(session: &Session, url: &PostgresUrl) -> Result<()> {
    if read_version(session, url)? == MIGRATIONS.len() {
        return Ok(());
    }
    if number(
        session,
        "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')",
        url,
    )? == 0
    {
        return Err(Fault::Other(
            "its database cannot hold every character; use one with the encoding UTF8".into(),
        ));
    }
    session.begin(Access::Everything)?;
    // A role that may not make schemas can be given one.
    if number(
        session,
        "SELECT count(*) FROM pg_namespace WHERE nspname = ?",
        url,
    )? == 0
    {
        session.script(&format!("CREATE SCHEMA {}", quoted(url.schema())))?;
    }
    // Another process may have got there first.
    for migration in &MIGRATIONS[format_version(session, url)?..] {
        session.script(migration)?;
    }
    session.execute(
        "UPDATE format SET version = ?",
        values![MIGRATIONS.len() as i64],
    )?;
    session.end("COMMIT")
}

fn number(session: &Session, sql: &str, url: &PostgresUrl) -> Result<i64> {
    let rows = session.query(
        sql,
        if sql.contains('?') {
            values![url.schema()]
        } else {
            values![]
        },
    )?;
    Ok(
        if let Some(Cell::Int(own)) = rows.first().and_then(|row| row.first()) {
            *own
        } else {
            0
        },
    )
}

/// As [`format_version`], in a transaction of its own.
fn read_version(session: &Session, url: &PostgresUrl) -> Result<usize> {
    session.begin(Access::Read)?;
    let version = format_version(session, url)?;
    session.end("COMMIT")?;
    Ok(version)
}

/// 0 for an empty schema.
fn format_version(session: &Session, url: &PostgresUrl) -> Result<usize> {
    // 0 if it is empty, 1 if it is another program's, and 2 if it is a store.
    let kind = "SELECT coalesce(max(CASE WHEN relname = 'entities_by_key' THEN 2 ELSE 1 END), 0)::bigint
                FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = ?";
    let (supported, found) = match number(session, kind, url)? {
        0 => return Ok(0),
        1 => {
            return Err(Fault::Other(
                "it has some other program's tables; name another `schema` in the URL".into(),
            ));
        }
        _ => (
            MIGRATIONS.len() as u32,
            number(session, "SELECT version FROM format", url)? as u32,
        ),
    };
    if found > supported {
        Err(StoreError::NewerFormat {
            store: format!("the store {}", Postgres::label(url)),
            found,
            supported,
        }
        .into())
    } else {
        Ok(found as usize)
    }
}
