//! The store's rules, the same on every database.

mod audit;
mod calls;
mod copy;
mod datasets;
mod documents;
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
mod renames;
mod scans;
mod sightings;
mod slices;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use copy::CopyMode;
use jobs::Stored;
use plimsoll_contract::{Clock, Job, Lease, Timestamp};
use sightings::Sightings;

use crate::db::{Access, Backend, Cells, Db, Fault, FromRow, Result, Value, values};
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;
use crate::{PostgresUrl, Retention, StoreError};

/// A [`Store`](crate::Store) in a SQLite file, or in PostgreSQL.
pub struct SqlStore {
    backend: Box<dyn Backend>,
    /// It names the store, and has no secret.
    label: String,
    account: String,
    clock: Arc<dyn Clock>,
    retention: Retention,
    /// Whether its last claim found a job.
    is_busy: AtomicBool,
    probe: Option<Box<Probe>>,
}

type Probe = dyn Fn(Step) -> std::io::Result<()> + Send + Sync;

/// A point at which the simulation may stop a process, or fail its change. It is no part of the stable interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are hidden")]
// RENAME: ProbePoint
pub enum Step {
    Begin,
    Statement,
    Committed,
}

/// One transaction of one account.
#[derive(Clone, Copy)]
struct Transaction<'a> {
    db: &'a dyn Db,
    store: &'a SqlStore,
    account: &'a str,
    /// A change needs none, since no job can commit meanwhile.
    sightings: Option<&'a Sightings>,
}

impl SqlStore {
    /// Opens one account of a store in a file, which any number of processes on one machine may share. The file and its
    /// folder are made if they are missing.
    ///
    /// # Errors
    /// If the file is not a store, or has a newer format.
    pub fn sqlite(
        path: impl AsRef<Path>,
        account: &str,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        Self::on(
            Sqlite::open(path.as_ref(), Arc::clone(&clock)),
            path.as_ref().display().to_string(),
            account,
            clock,
        )
    }

    /// Opens one account of a store in a schema, which is made if it is missing. Leases go by the database's clock.
    ///
    /// # Errors
    /// If the server cannot be reached, or the schema is not a store or has a newer format.
    pub fn postgres(
        url: &PostgresUrl,
        account: &str,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        Self::on(Postgres::open(url), Postgres::label(url), account, clock)
    }

    fn on(
        backend: Result<impl Backend + 'static>,
        label: String,
        account: &str,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, StoreError> {
        let backend = Box::new(backend.map_err(|fault| fault.in_store(&label))?);
        Ok(Self {
            backend,
            label,
            account: account.into(),
            clock,
            retention: Retention::default(),
            is_busy: AtomicBool::new(false),
            probe: None,
        })
    }

    /// Keeps this much of each node's past.
    pub fn with_retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    #[doc(hidden)]
    pub fn with_probe(
        self,
        probe: impl Fn(Step) -> std::io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            probe: Some(Box::new(probe)),
            ..self
        }
    }

    fn pass(&self, step: Step) -> Result<()> {
        self.probe.as_ref().map_or(Ok(()), |probe| Ok(probe(step)?))
    }

    fn transact<T>(
        &self,
        access: Access<'_>,
        durable: bool,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T, StoreError> {
        let (mut work, mut value, pass) = (Some(work), None, |step| {
            if access == Access::Read {
                Ok(())
            } else {
                self.pass(step)
            }
        });
        let mut once = |db: &dyn Db| {
            value = work
                .take()
                .map(|work| {
                    work(&Transaction {
                        db,
                        store: self,
                        account: &self.account,
                        sightings: None,
                    })
                })
                .transpose()?;
            pass(Step::Statement)
        };
        let outcome = pass(Step::Begin)
            .and_then(|()| self.backend.transact(access, durable, &mut once))
            .and_then(|()| pass(Step::Committed));
        outcome
            .and_then(|()| value.ok_or_else(|| Fault::Other("a transaction was not run".into())))
            .map_err(|fault| fault.in_store(&self.label))
    }

    fn read<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T, StoreError> {
        self.transact(Access::Read, false, work)
    }

    fn change<T>(
        &self,
        durable: bool,
        work: impl FnOnce(&Transaction<'_>) -> Result<T>,
    ) -> Result<T, StoreError> {
        self.transact(Access::Account(&self.account), durable, work)
    }

    /// A change that no plan rests on, and so may go on beside any other.
    fn work<T>(&self, work: impl FnOnce(&Transaction<'_>) -> Result<T>) -> Result<T, StoreError> {
        self.transact(Access::Rows, false, work)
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
                    own.leased(lease)?
                        .map_or_else(|| Ok(own.job(lease.job)?.job), |stored| work(own, stored))
                })
                .inspect(|job| self.prune(&job.spec.node)),
        };
        let ended = end();
        self.backend.release(lease);
        ended
    }

    /// A version at a time, to keep the lock short. If it fails, the node's next job tries again.
    fn prune(&self, node: &str) {
        while self
            .change(false, |transaction| transaction.prune(node))
            .unwrap_or(false)
        {}
    }
}

/// Offers the methods of every role without the caller importing each role's trait.
impl std::ops::Deref for SqlStore {
    type Target = dyn crate::Store;

    fn deref(&self) -> &Self::Target {
        self
    }
}

impl Transaction<'_> {
    fn execute(&self, sql: &str, values: Vec<Value<'_>>) -> Result<()> {
        self.store
            .pass(Step::Statement)
            .and_then(|()| self.db.execute(sql, values))
    }

    fn all<T: FromRow>(&self, sql: &str, values: Vec<Value<'_>>) -> Result<Vec<T>> {
        self.db
            .query(sql, values)?
            .into_iter()
            .map(|cells| T::from_row(Cells(cells.into_iter())))
            .collect()
    }

    fn first<T: FromRow>(&self, sql: &str, values: Vec<Value<'_>>) -> Result<Option<T>> {
        Ok(self.all(sql, values)?.into_iter().next())
    }

    fn one<T: FromRow>(&self, sql: &str, values: Vec<Value<'_>>) -> Result<T> {
        self.first(sql, values)?
            .ok_or_else(|| Fault::Other("a row is missing".into()))
    }

    fn now(&self) -> i64 {
        self.store.clock.now().as_millisecond()
    }
}

pub(crate) fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(if milliseconds < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}
