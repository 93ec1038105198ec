use std::collections::HashMap;
use std::time::Duration;

use plimsoll_contract::{
    Change, Deployment, Digest, Entity, Fact, Job, JobError, JobId, JobSpec, Outcome, Record, Row, Scan,
    SyncPayload, Version,
};

use crate::{Admission, Dataset, NodeRecord, Position, RecordQuery, Revision, StoreError, StoredRecord};

/// How long a job's lease lasts from its start, and from each write or renewal.
pub const LEASE: Duration = Duration::from_secs(60);

/// One account's datasets, cursors, jobs and records. Its methods block.
///
/// A job is its own lease: once that has lapsed, or the job has ended, it can write and commit nothing. One job at a
/// time holds a node's lock, and only that one can change the node's dataset. A scan's job starts without it.
#[allow(clippy::missing_errors_doc, reason = "each fails as `StoreError` describes")]
pub trait Store: Send + Sync {
    /// Every node that the store knows, all as of one moment.
    fn nodes(&self) -> Result<HashMap<String, NodeRecord>, StoreError>;

    /// One node. An unknown one has never run.
    fn node(&self, name: &str) -> Result<NodeRecord, StoreError>;

    /// Starts a job, if the node is still at the revision `seen`, no job holds its lock and, for a scan, no other scan
    /// is running. An interrupted job in its way is failed.
    fn start(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError>;

    /// Extends a job's lease.
    fn renew(&self, job: JobId) -> Result<(), StoreError>;

    /// Applies changes, in order, to the job's dataset, unseen until the commit. Unchanged content is no change.
    fn write(&self, job: JobId, changes: &[Change]) -> Result<(), StoreError>;

    /// Adds records to their streams, unseen until the commit.
    fn append(&self, job: JobId, records: &[Record]) -> Result<(), StoreError>;

    /// Notes that each key of the job's dataset rests on a fact, until a commit says that it is outdated.
    fn note_reads(&self, job: JobId, reads: &[(Fact, String)]) -> Result<(), StoreError>;

    /// At least those keys of a node's dataset that rest on any of the facts, perhaps with repeats.
    fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>, StoreError>;

    /// Publishes the job's rows, records, schema and cursor, and ends it. If no row changed, there is no new version.
    fn commit(&self, job: JobId, outcome: Outcome) -> Result<Job, StoreError>;

    /// Ends a job and drops what it wrote. A job that has ended already is returned as it is. After a temporary error
    /// a scan keeps what it has staged, and is queued again.
    fn fail(&self, job: JobId, error: JobError) -> Result<Job, StoreError>;

    /// The cursor that the node last committed.
    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;

    /// Queues a scan, unless one of this logic is active. An active one of other logic is superseded, and its job
    /// canceled.
    fn enqueue_scan(&self, node: &str, version: &str, logic: &Digest) -> Result<Admission, StoreError>;

    /// The scans that are kept, oldest first, each with its node.
    fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError>;

    /// Sets up the sync that follows the job's scan, and resets the node's cursor.
    fn set_up_sync(&self, job: JobId, payload: &SyncPayload) -> Result<(), StoreError>;

    /// Keeps rows for the job's scan, together with its checkpoint. They outlast the job.
    fn stage(
        &self,
        job: JobId,
        rows: &[(String, Row)],
        checkpoint: &serde_json::Value,
    ) -> Result<(), StoreError>;

    /// Up to `limit` of the rows that the job's scan has staged, in byte order of their keys, from after `after`.
    fn staged(&self, job: JobId, after: Option<String>, limit: u32)
    -> Result<Vec<(String, Row)>, StoreError>;

    /// Gives a scan's job its node's lock, and returns it moved on to where the sync has come. `None` while the sync
    /// holds the lock; it starts no further job.
    fn take_lock(&self, job: JobId) -> Result<Option<Job>, StoreError>;

    /// Notes the rules that a node is to run.
    fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError>;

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

    /// The key that lies `count` entities after the key `after`, if there are so many.
    fn skip(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>, StoreError>;

    /// The row of each key at a version.
    fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError>;

    /// Takes the index of a column one batch towards a version. Returns whether it has got there.
    fn index(&self, name: &str, version: Version, column: usize) -> Result<bool, StoreError>;

    /// For each value, up to `limit` of the entities whose cell has the same
    /// [common form](plimsoll_contract::ColumnType::common_form). The column's [index](Self::index) must be ready.
    fn find(
        &self,
        name: &str,
        version: Version,
        column: usize,
        values: &[String],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>, StoreError>;

    /// The change feed: up to `limit` of the changes that made one version, from after the position `after`.
    fn changes(
        &self,
        name: &str,
        version: Version,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError>;

    /// A page of records, in the order of their commits.
    fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>, StoreError>;
}
