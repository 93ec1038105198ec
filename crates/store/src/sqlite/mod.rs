//! The store on embedded SQLite. Any number of processes on one machine may share it.

mod calls;
mod documents;
mod entities;
mod format;
mod holders;
mod indexes;
mod jobs;
mod logs;
mod nodes;
mod partitions;
mod pruning;
mod pushes;
mod queue;
mod reads;
mod records;
mod scans;
mod slices;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{Clock, Job, Lease};
use rusqlite::{Connection, Params, TransactionBehavior};

use crate::{Retention, StoreError};
use holders::Holders;
use jobs::Stored;

/// A [`Store`](crate::Store) in one SQLite file.
pub struct SqliteStore {
    path: PathBuf,
    account: String,
    clock: Arc<dyn Clock>,
    writer: Mutex<Connection>,
    idle_readers: Mutex<Vec<Connection>>,
    holders: Holders,
    retention: Retention,
}

/// One transaction of one account.
struct Transaction<'a> {
    db: &'a Connection,
    store: &'a SqliteStore,
}

/// A [`StoreError`] that may not name its store yet.
enum Fault {
    Named(StoreError),
    Other(String),
}

type Result<T, E = Fault> = std::result::Result<T, E>;

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Named(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("a record is damaged: {error}"))
    }
}

impl Fault {
    fn in_store(self, path: &Path) -> StoreError {
        match self {
            Self::Named(error) => error,
            Self::Other(cause) => StoreError::Database(format!("the store {}: {cause}", path.display())),
        }
    }
}

impl SqliteStore {
    /// Opens one account of a store. The file and its folder are made if they are missing.
    ///
    /// # Errors
    /// If the file is not a store, or has a newer format.
    pub fn open(path: impl AsRef<Path>, account: &str, clock: Arc<dyn Clock>) -> Result<Self, StoreError> {
        let open = |path: &Path| {
            let writer = Mutex::new(format::open(path)?);
            // Processes that reach the file by different links must find the same lock files.
            let holders = Holders::beside(&path.canonicalize()?);
            Ok(Self {
                path: path.into(),
                account: account.into(),
                clock,
                writer,
                idle_readers: Mutex::default(),
                holders,
                retention: Retention::default(),
            })
        };
        open(path.as_ref()).map_err(|fault: Fault| fault.in_store(path.as_ref()))
    }

    /// Keeps this much of each node's past.
    pub fn with_retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T, StoreError> {
        let idle = lock(&self.idle_readers).pop();
        let outcome = idle.map_or_else(|| format::connect(&self.path), Ok).and_then(|connection| {
            // After an error the connection is dropped, which ends the transaction.
            let transaction = Transaction { db: &connection, store: self };
            let value = transaction.execute("BEGIN", []).and_then(|()| work(&transaction))?;
            transaction.execute("COMMIT", [])?;
            lock(&self.idle_readers).push(connection);
            Ok(value)
        });
        outcome.map_err(|fault| fault.in_store(&self.path))
    }

    /// Ends an attempt through `work`, if the lease is still the job's. In any case others need not wait for it.
    fn give_up(
        &self,
        lease: Lease,
        work: impl FnOnce(&Transaction<'_>, Stored) -> Result<Job>,
    ) -> Result<Job, StoreError> {
        let end = || match self.read(|transaction| transaction.job(lease.job))?.job {
            job if job.lease() != lease || job.lease_until.is_none() => Ok(job),
            _ => self
                .change(false, |own| {
                    own.leased(lease)?.map_or_else(|| Ok(own.job(lease.job)?.job), |stored| work(own, stored))
                })
                .inspect(|job| self.prune(&job.spec.node)),
        };
        let ended = end();
        self.holders.release(lease);
        ended
    }

    /// A version at a time, to keep the lock short. If it fails, the node's next job tries again.
    fn prune(&self, node: &str) {
        while self.change(false, |transaction| transaction.prune(node)).unwrap_or(false) {}
    }

    /// Only a `durable` change waits for the disk, which makes all before it durable too.
    fn change<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T, StoreError> {
        let change = |connection: &mut Connection| {
            connection.pragma_update(None, "synchronous", if durable { "FULL" } else { "NORMAL" })?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let value = work(&Transaction { db: &transaction, store: self })?;
            transaction.commit()?;
            Ok(value)
        };
        change(&mut lock(&self.writer)).map_err(|fault: Fault| fault.in_store(&self.path))
    }
}

impl Transaction<'_> {
    fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        Ok(self.db.prepare_cached(sql)?.execute(values).map(drop)?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
