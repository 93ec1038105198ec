use std::collections::HashMap;
use std::time::Duration;

use plimsoll_contract::{
    Change, Completeness, Control, DependencyKey, Deployment, Entity, Job, JobError, JobId,
    JobSpec, Lease, NodeState, Outcome, Record, Revision, Row, Scan, ScanTarget, StreamHealth,
    SyncPayload, Timestamp, Version, Window,
};

use crate::{
    Admission, Claim, Dataset, Edit, JobQuery, Location, LogLine, Position, Push, RecordQuery,
    StoreError, StoredRecord, Stream,
};

/// How long a lease lasts from its claim, and from each write or renewal.
pub const LEASE: Duration = Duration::from_secs(60);
/// How long a running job has to stop by itself, once it is asked to.
pub const CANCEL_GRACE: Duration = Duration::from_secs(10);
/// How many lines of a job's log are kept: the last ones.
pub const LOG_LINES: usize = 1000;
/// How much may be pushed to a node before its job takes any.
pub const INBOX_BYTES: u64 = 1 << 30;

/// One account's datasets, cursors, jobs and records. Its methods block.
///
/// Whoever claims a job holds its lease. Once that has lapsed, or the job has ended or been asked to stop, it can write
/// and commit nothing. One job at a time holds a node's lock, and only that one can change the node's dataset. A scan's
/// job starts without it.
///
/// A job that has lost its lease or its process is shown as ended, even before anyone has [reaped](Self::reap) it.
#[allow(
    clippy::missing_errors_doc,
    reason = "each fails as `StoreError` describes"
)]
pub trait Store: Send + Sync {
    /// The account's revision. It is cheap to ask for.
    fn revision(&self) -> Result<Revision, StoreError>;

    /// The nodes that have changed after a revision, all as of one moment.
    fn nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>, StoreError>;

    /// One node. An unknown one has never run.
    fn node(&self, name: &str) -> Result<NodeState, StoreError>;

    /// Passes an operator's word on to a node, and returns its new state.
    fn control(&self, node: &str, control: &Control) -> Result<NodeState, StoreError>;

    /// Gives all of a node's state to another name. If that has state too, the two are exchanged. It fails while a job
    /// is at work on either node, or reads it.
    fn rename_node(&self, old: &str, new: &str) -> Result<(), StoreError>;

    /// Deletes all of a node's state, and publishes `retractions` in place of its records. It fails while a job is at
    /// work on the node, or reads it.
    fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<(), StoreError>;

    /// Queues a job, if the node is still at the revision `seen` or has just done the job that this one
    /// [follows](JobSpec::follows), no job holds its lock and, for a scan, no other scan is running.
    fn enqueue(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError>;

    /// Makes a queued job pending, under a lease that lasts only while this process lives.
    fn claim(&self, claim: Claim) -> Result<Option<Job>, StoreError>;

    /// Makes a pending job running.
    fn begin(&self, lease: Lease) -> Result<Job, StoreError>;

    /// Extends a lease.
    fn renew(&self, lease: Lease) -> Result<(), StoreError>;

    /// Drops what an attempt wrote, and queues its job again for a later time.
    fn retry(
        &self,
        lease: Lease,
        error: JobError,
        not_before: Timestamp,
    ) -> Result<Job, StoreError>;

    /// Ends a job that has not started. A running one is asked to stop, and ends after [`CANCEL_GRACE`] in any case.
    /// `None` if there is no such job.
    fn cancel(&self, job: JobId) -> Result<Option<Job>, StoreError>;

    /// Takes back a job if it is still queued. That is no failure, so its node may be planned again.
    fn withdraw(&self, job: JobId, reason: &str) -> Result<(), StoreError>;

    /// Ends the jobs that have lost their leases or their processes, and returns them.
    fn reap(&self) -> Result<Vec<Job>, StoreError>;

    /// A job, unless it is unknown or has been pruned.
    fn job(&self, job: JobId) -> Result<Option<Job>, StoreError>;

    /// Jobs, newest first.
    fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, StoreError>;

    /// Adds lines to a job's log. It needs no lease.
    fn log(&self, job: JobId, lines: &[String]) -> Result<(), StoreError>;

    /// Notes how far a job has come.
    fn note_progress(&self, lease: Lease, done: u64, total: u64) -> Result<(), StoreError>;

    /// A job's log.
    fn logs(&self, job: JobId) -> Result<Vec<LogLine>, StoreError>;

    /// Notes how one of the job's streams is failing, or that it works. That stands however the job ends.
    fn note_stream(
        &self,
        lease: Lease,
        stream: &str,
        health: Option<StreamHealth>,
    ) -> Result<(), StoreError>;

    /// Applies changes, in order, to the job's dataset, unseen until the commit. Unchanged content is no change.
    fn write(&self, lease: Lease, changes: &[Change]) -> Result<(), StoreError>;

    /// Adds records to their streams, unseen until the commit.
    fn append(&self, lease: Lease, records: &[Record]) -> Result<(), StoreError>;

    /// Notes that each key of the job's dataset rests on a fact, until a commit says that it is outdated.
    fn note_reads(&self, lease: Lease, reads: &[(DependencyKey, String)])
    -> Result<(), StoreError>;

    /// For each of the facts, at least those keys of a node's dataset that rest on it.
    fn readers(
        &self,
        node: &str,
        facts: &[DependencyKey],
    ) -> Result<Vec<(DependencyKey, String)>, StoreError>;

    /// Publishes the job's rows, records, schema and cursor, and ends it. If no row changed, there is no new version.
    fn commit(&self, lease: Lease, outcome: Outcome) -> Result<Job, StoreError>;

    /// Ends a job and drops what it wrote. If the lease is no longer the job's, the job is returned as it is.
    /// After a temporary error a scan keeps what it has staged, and is queued again.
    fn fail(&self, lease: Lease, error: JobError) -> Result<Job, StoreError>;

    /// The cursor that the node last committed.
    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;

    /// Queues a scan, unless one of this logic is active. An active one of other logic is superseded, and its job
    /// canceled.
    fn enqueue_scan(&self, node: &str, target: &ScanTarget) -> Result<Admission, StoreError>;

    /// The scans that are kept, oldest first, each with its node.
    fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError>;

    /// Sets up the sync that follows the job's scan, and resets the node's cursor.
    fn set_up_sync(&self, lease: Lease, payload: &SyncPayload) -> Result<(), StoreError>;

    /// Keeps rows for the job's scan, and then its checkpoint, unless that is null. They outlast the job.
    fn stage(
        &self,
        lease: Lease,
        rows: &[(String, Row)],
        checkpoint: &serde_json::Value,
    ) -> Result<(), StoreError>;

    /// Up to `limit` of the rows that the job's scan has staged, in byte order of their keys, from after `after`.
    fn staged(
        &self,
        lease: Lease,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<(String, Row)>, StoreError>;

    /// Gives a scan's job its node's lock, and returns it moved on to where the sync has come. `None` while the sync
    /// holds the lock; it starts no further job.
    fn take_lock(&self, lease: Lease) -> Result<Option<Job>, StoreError>;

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
    fn get(
        &self,
        name: &str,
        version: Version,
        keys: &[String],
    ) -> Result<Vec<Option<Row>>, StoreError>;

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

    /// Stores how far nodes are complete that have passed an advance on without a job, each if it is still at its revision.
    fn advance(&self, nodes: &[(String, Revision, Completeness)]) -> Result<(), StoreError>;

    /// As [`changes`](Self::changes), of what the job has written so far.
    fn pending(
        &self,
        lease: Lease,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError>;

    /// Puts keys of the job's dataset in partitions, unseen until the commit. A key that it has not written changes if it moves.
    fn assign(&self, lease: Lease, keys: &[(String, Option<Window>)]) -> Result<(), StoreError>;

    /// At least those partitions of a dataset that overlap a range, in order.
    fn partitions(&self, name: &str, range: Window) -> Result<Vec<Window>, StoreError>;

    /// As [`scan`](Self::scan), within one partition.
    fn scan_partition(
        &self,
        name: &str,
        version: Version,
        partition: Window,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>, StoreError>;

    /// Where each key is at a version. A deletion is forgotten once no version before it is kept.
    fn locate(
        &self,
        name: &str,
        version: Version,
        keys: &[String],
    ) -> Result<Vec<Option<Location>>, StoreError>;

    /// Adds records outside any job, all at once. One that is the same as its latest version is left out.
    fn put_records(&self, records: &[Record]) -> Result<(), StoreError>;

    /// A stream. No two commits of records have the same time.
    fn stream(&self, name: &str, since: Timestamp) -> Result<Stream, StoreError>;

    /// A page of records, in the order of their commits.
    fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>, StoreError>;

    /// Up to `limit` of a shelf's documents, in byte order of their keys, from the key `from` on.
    fn documents(
        &self,
        shelf: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, serde_json::Value)>, StoreError>;

    /// One document.
    fn document(&self, shelf: &str, key: &str) -> Result<Option<serde_json::Value>, StoreError> {
        Ok(self
            .documents(shelf, key, 1)?
            .pop()
            .filter(|(own, _)| own == key)
            .map(|(_, value)| value))
    }

    /// Makes all of the edits, if each finds what it has seen, or else none. Returns which.
    fn edit(&self, edits: &[Edit]) -> Result<bool, StoreError>;

    /// Keeps a push until a job has [taken](Outcome::taken) it, if the [edits](Self::edit) can be made with it.
    fn push(&self, node: &str, push: &Push, edits: &[Edit]) -> Result<bool, StoreError>;

    /// The node's first push after a place, with its own place and the time that it came. The start is 0.
    fn pushed(&self, node: &str, after: u64) -> Result<Option<(u64, Timestamp, Push)>, StoreError>;
}
