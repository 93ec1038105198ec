//! Embedded SQLite. It has one writer at a time, so every change keeps all others out.

mod entities;
mod format;
mod holders;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use holders::Holders;
use plimsoll_contract::{Clock, Lease};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, TransactionBehavior, params_from_iter};

use crate::db::{Access, Backend, Cell, Db, Fault, Result, Value, Work};

/// Rewriting a larger store could keep other writers waiting until they give up. Its free pages are used
/// again instead.
const MOST_REWRITTEN_BYTES: i64 = 1 << 30;

pub(crate) struct Sqlite {
    path: PathBuf,
    clock: Arc<dyn Clock>,
    writer: Mutex<Connection>,
    idle_readers: Mutex<Vec<Connection>>,
    holders: Holders,
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl Sqlite {
    pub(crate) fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let writer = Mutex::new(format::open(path, &clock)?);
        // Processes that reach the file by different links must find the same lock files.
        Ok(Self {
            path: path.into(),
            clock,
            writer,
            idle_readers: Mutex::default(),
            holders: Holders::beside(&path.canonicalize()?),
        })
    }
}

impl Backend for Sqlite {
    fn transact(&self, access: Access<'_>, durable: bool, work: Work<'_>) -> Result<()> {
        if access == Access::Read {
            let idle = lock(&self.idle_readers).pop();
            // After an error the connection is dropped, which ends the transaction.
            let connection = idle.map_or_else(|| format::connect(&self.path, &self.clock), Ok)?;
            Db::execute(&connection, "BEGIN", Vec::new()).and_then(|()| work(&connection))?;
            return Db::execute(&connection, "COMMIT", Vec::new())
                .map(|()| lock(&self.idle_readers).push(connection));
        }
        let connection = &mut *lock(&self.writer);
        connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        work(&*transaction)?;
        Ok(transaction.commit()?)
    }

    fn has_one_writer(&self) -> bool {
        true
    }

    fn hold(&self, _: &dyn Db, lease: Lease) -> Result<Option<i64>> {
        Ok(self.holders.acquire(lease).map(|()| None)?)
    }

    fn release(&self, lease: Lease) {
        self.holders.release(lease);
    }

    fn reclaim_space(&self) -> Result<()> {
        let connection = lock(&self.writer);
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        if connection.query_row(sql, [], |row| row.get::<_, i64>(0))? <= MOST_REWRITTEN_BYTES {
            connection.execute_batch("VACUUM")?;
        }
        Ok(())
    }

    fn is_gone(&self, lease: Lease) -> bool {
        self.holders.is_gone(lease)
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(own) => own.to_sql(to),
            Self::Bool(own) => own.to_sql(to),
            Self::Text(own) => own.to_sql(to),
            Self::Key(own) => own.to_sql(to),
            Self::Blob(own) => own.to_sql(to),
            Self::Ints(all) => serde_json::json!(all).to_string().to_sql(to),
            Self::Keys(all) => serde_json::json!(all).to_string().to_sql(to),
        }
    }
}

fn cells(row: &rusqlite::Row<'_>) -> Result<Vec<Cell>> {
    let cell = |place| match row.get_ref(place)? {
        ValueRef::Integer(own) => Ok(Cell::Int(own)),
        ValueRef::Text(own) | ValueRef::Blob(own) => Ok(Cell::Bytes(own.into())),
        ValueRef::Null | ValueRef::Real(_) => Ok(Cell::Null),
    };
    (0..row.as_ref().column_count()).map(cell).collect()
}

impl Db for Connection {
    fn execute(&self, sql: &str, values: Vec<Value<'_>>) -> Result<()> {
        Ok(self
            .prepare_cached(sql)?
            .execute(params_from_iter(values))
            .map(drop)?)
    }

    fn each(&self, sql: &str, take: &mut dyn FnMut(Vec<Cell>) -> Result<()>) -> Result<()> {
        self.prepare(sql)?
            .query_and_then([], cells)?
            .try_for_each(|row| take(row?))
    }

    fn query(&self, sql: &str, values: Vec<Value<'_>>) -> Result<Vec<Vec<Cell>>> {
        self.prepare_cached(sql)?
            .query_and_then(params_from_iter(values), cells)?
            .collect()
    }

    fn insert<'v>(
        &self,
        table: &str,
        on_conflict: &str,
        rows: &mut dyn Iterator<Item = Vec<Value<'v>>>,
    ) -> Result<()> {
        let mut insert = self.prepare_cached(&format!(
            "INSERT INTO {table} VALUES ({}?) {on_conflict}",
            "?, ".repeat(table.matches(',').count())
        ))?;
        for row in rows {
            insert.execute(params_from_iter(row))?;
        }
        Ok(())
    }

    fn locking(&self) -> &'static str {
        ""
    }

    fn take_turn(&self) -> Result<()> {
        Ok(())
    }

    fn skip_ids(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn damage(&self) -> Result<Vec<String>> {
        let mut check = self
            .prepare_cached("SELECT * FROM pragma_integrity_check WHERE integrity_check <> 'ok'")?;
        Ok(check
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
