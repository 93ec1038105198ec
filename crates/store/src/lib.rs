#![doc = include_str!("../README.md")]

mod sqlite;

use std::collections::HashMap;
use std::time::Duration;

use plimsoll_contract::{
    Change, Entity, Fact, Job, JobError, JobId, JobSpec, JobStatus, Outcome, Row, Schema, Timestamp, Version,
};
pub use sqlite::SqliteStore;

/// How long a job's lease lasts from its start, and from each write or renewal.
pub const LEASE: Duration = Duration::from_secs(60);

/// One account's datasets, cursors and jobs. Its methods block.
///
/// A job is its own lease: once that has lapsed, or the job has ended, it can write and commit nothing.
#[allow(clippy::missing_errors_doc, reason = "each fails as `StoreError` describes")]
pub trait Store: Send + Sync {
    /// Every node that has had a job, all as of one moment.
    fn nodes(&self) -> Result<HashMap<String, NodeRecord>, StoreError>;

    /// Starts a job, if the node's latest is still `after` and holds no lease. An interrupted one is failed.
    fn start(&self, spec: &JobSpec, after: Option<(JobId, JobStatus)>) -> Result<Option<Job>, StoreError>;

    /// Extends a job's lease.
    fn renew(&self, job: JobId) -> Result<(), StoreError>;

    /// Applies changes, in order, to the job's dataset, unseen until the commit. Unchanged content is no change.
    fn write(&self, job: JobId, changes: &[Change]) -> Result<(), StoreError>;

    /// Notes that each key of the job's dataset rests on a fact, until a commit says that it is outdated.
    fn note_reads(&self, job: JobId, reads: &[(Fact, String)]) -> Result<(), StoreError>;

    /// At least those keys of a node's dataset that rest on any of the facts, perhaps with repeats.
    fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>, StoreError>;

    /// Publishes the job's rows, schema and cursor, and ends it. If nothing changed, there is no new version.
    fn commit(&self, job: JobId, outcome: Outcome) -> Result<Job, StoreError>;

    /// Ends a job and drops what it wrote. A job that has ended already is returned as it is.
    fn fail(&self, job: JobId, error: JobError) -> Result<Job, StoreError>;

    /// The cursor that the node last committed.
    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;

    /// A dataset's schema and size at a version.
    fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError>;

    /// Up to `limit` entities at a version, in byte order of their keys, from after the key `after`.
    fn scan(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>, StoreError>;

    /// The row of each key at a version.
    fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError>;

    /// The change feed: up to `limit` of the changes that made one version, from after the position `after`.
    fn changes(
        &self,
        name: &str,
        version: Version,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError>;
}

/// A place in one version's changes. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub i64);

/// What the store knows of a node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeRecord {
    /// The current version of its dataset.
    pub version: Version,
    /// How many entities that version has.
    pub len: u64,
    /// Its latest job.
    pub last: Option<Job>,
    /// Its latest successful job.
    pub last_success: Option<Job>,
    /// Until when its running job holds the lease. `None` if the holder is known to be gone.
    pub lease_until: Option<Timestamp>,
}

/// One version of a dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dataset {
    /// What its rows mean.
    pub schema: Schema,
    /// How many entities it has.
    pub len: u64,
}

/// Why the store could not do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A later release of Plimsoll wrote the store.
    #[error("{store} has format version {found}, and this release reads up to {supported}: upgrade Plimsoll")]
    NewerFormat {
        /// Where the store is.
        store: String,
        /// Its format version.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// The job's lease has lapsed, or the job has ended.
    #[error("job {0} no longer holds its lease")]
    LeaseLost(JobId),
    /// The dataset has not been published at that version, or that version has been pruned.
    #[error("{0} has no version {1}")]
    NoSuchVersion(String, Version),
    /// The database failed, or holds something that is not a store's.
    #[error("{0}")]
    Database(String),
}

impl From<StoreError> for JobError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::LeaseLost(_) | StoreError::Database(_) => Self::temporary(error),
            _ => Self::permanent(error),
        }
    }
}
