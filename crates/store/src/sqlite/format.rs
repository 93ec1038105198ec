//! Opens the file, and brings it to the current format.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use plimsoll_contract::Clock;
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::{Fault, Result};
use crate::private::{self, Outsiders};
use crate::{SqlStore, StoreError};

/// "PLIM".
const APPLICATION_ID: u32 = 0x504C_494D;
/// Each makes the next format from the one before. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("format_1.sql"), include_str!("format_2.sql")];
/// A write holds the lock for one batch, so a longer wait means that its process has stopped.
const LOCK_WAIT: Duration = Duration::from_secs(60);

pub(super) fn connect(path: &Path, clock: &Arc<dyn Clock>) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.pragma_update(None, "cache_size", -32 * 1024)?;
    // Each checkpoint waits for the disk twice, and copies the same pages of an index again.
    connection.pragma_update(None, "wal_autocheckpoint", 8192)?;
    // Otherwise SQLite plans a statement again whenever a value that it compares with a range changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(128);
    let clock = Arc::clone(clock);
    connection.create_scalar_function("lease_clock", 0, FunctionFlags::SQLITE_UTF8, move |_| {
        Ok(clock.now().as_millisecond())
    })?;
    connection.create_scalar_function("is_gone", 1, FunctionFlags::SQLITE_UTF8, |_| Ok(false))?;
    Ok(connection)
}

/// SQLite's own waits soon grow to 100 ms, which would miss every gap that a bulk writer leaves.
fn wait_for_lock(tries: i32) -> bool {
    const QUICK: (u32, Duration) = (2000, Duration::from_micros(100));
    const SLOW: Duration = Duration::from_millis(1);
    let slow_tries = tries.unsigned_abs().checked_sub(QUICK.0);
    thread::sleep(slow_tries.map_or(QUICK.1, |_| SLOW));
    slow_tries.is_none_or(|tries| SLOW * tries < LOCK_WAIT)
}

pub(super) fn open(path: &Path, clock: &Arc<dyn Clock>) -> Result<Connection> {
    private::create_database(path)?;
    let mut connection = connect(path, clock)?;
    let version = format_version(&connection, path)?;
    // Format 1 left the permissions to the umask, so a group's access to such a store is nobody's choice.
    let outsiders = if version <= 1 {
        Outsiders::AllButOwner
    } else {
        Outsiders::AllButGroup
    };
    private::close_database(path, outsiders)?;
    if version < MIGRATIONS.len() {
        use_write_ahead_log(&connection)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have got there first.
        for migration in &MIGRATIONS[format_version(&transaction, path)?..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
        transaction.commit()?;
    }
    Ok(connection)
}

impl SqlStore {
    /// Whether a file that nothing has open is a store that would be upgraded by opening it. It reads only the header.
    pub fn has_older_format(path: &Path) -> bool {
        const USER_VERSION_AT: usize = 60;
        const APPLICATION_ID_AT: usize = 68;

        let mut header = [0; 100];
        if File::open(path)
            .and_then(|mut file| file.read_exact(&mut header))
            .is_err()
        {
            return false;
        }
        let number = |at: usize| {
            header[at..]
                .first_chunk()
                .copied()
                .map_or(0, u32::from_be_bytes)
        };
        number(APPLICATION_ID_AT) == APPLICATION_ID
            && (number(USER_VERSION_AT) as usize) < MIGRATIONS.len()
    }
}

/// 0 for an empty database.
fn format_version(connection: &Connection, path: &Path) -> Result<usize> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let supported = MIGRATIONS.len() as u32;
    match connection.query_row(sql, [], |row| <(u32, u32, u32)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, found, _) if found <= supported => Ok(found as usize),
        (APPLICATION_ID, found, _) => Err(StoreError::NewerFormat {
            store: path.display().to_string(),
            found,
            supported,
        }
        .into()),
        _ => Err(Fault::Other("it is some other program's database".into())),
    }
}

/// SQLite does not wait for the lock that this needs, and two first runs may race for it.
fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(10);
    let mut waited = Duration::ZERO;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && waited < LOCK_WAIT =>
            {
                thread::sleep(PAUSE)
            }
            other => return Ok(other?),
        }
        waited += PAUSE;
    }
}
