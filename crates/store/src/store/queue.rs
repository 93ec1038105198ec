//! The store's role of queueing jobs and leasing them to workers.

use std::time::Duration;

use plimsoll_contract::{
    Job, JobError, JobId, JobSpec, Lease, Outcome, Queue, Revision, Timestamp,
};

use crate::StoreError;

/// How long a lease lasts, counted from the claim and again from each write or renewal.
pub const LEASE_DURATION: Duration = Duration::from_secs(60);

/// How long a running job has to stop by itself after it has been canceled.
pub const CANCEL_GRACE: Duration = Duration::from_secs(10);

/// Takes jobs from their queue to their end.
///
/// ```text
/// enqueue ─▶ queued ─ claim ─▶ pending ─ begin ─▶ running ─ commit or fail ─▶ ended
///               ▲                                    │
///               └─────────────── retry ──────────────┘
/// ```
///
/// The process that claims a job holds its *lease*. Once the lease has lapsed, or the job has
/// ended or been canceled, the holder can write and commit nothing.
///
/// One job at a time holds a node's *lock*, and only that job can change the node's dataset. A job
/// gets the lock when it is queued, except for a scan's job, which
/// [takes it](crate::ScanQueue::take_lock) near its end.
pub trait JobQueue: Send + Sync {
    /// Queues a job. Returns `None` instead unless all of these hold:
    ///
    /// - The node is still at the revision `seen`, or has just completed the job that this one
    ///   [follows](JobSpec::follows).
    /// - No other job holds the node's lock or waits for it.
    /// - Each dataset that the job watches is still at the version that the job is to read.
    /// - If the job is a scan's, no other scan of the account is running.
    fn enqueue(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError>;

    /// Makes a queued job pending, under a lease that lasts only while this process lives.
    /// Returns `None` if no such job is ready.
    fn claim(&self, claim: Claim) -> Result<Option<Job>, StoreError>;

    /// Marks a pending job as running.
    fn begin(&self, lease: Lease) -> Result<Job, StoreError>;

    /// Extends a lease.
    fn renew(&self, lease: Lease) -> Result<(), StoreError>;

    /// Publishes the job's rows, records, schema and cursor together, and ends the job.
    ///
    /// If nothing in the dataset has changed, it gets no new version.
    fn commit(&self, lease: Lease, outcome: Outcome) -> Result<Job, StoreError>;

    /// Ends a job as failed, and discards what it wrote.
    ///
    /// If the job no longer has this lease, it is returned unchanged. After a temporary error, a
    /// scan keeps the rows that it has staged and is queued again.
    fn fail(&self, lease: Lease, error: JobError) -> Result<Job, StoreError>;

    /// Discards what this attempt wrote, and queues the job again for the time `not_before`.
    fn retry(
        &self,
        lease: Lease,
        error: JobError,
        not_before: Timestamp,
    ) -> Result<Job, StoreError>;

    /// Cancels a job. Returns `None` if there is no such job.
    ///
    /// A job that has not started ends at once. A running job is asked to stop, and ends after
    /// [`CANCEL_GRACE`] in any case.
    fn cancel(&self, job: JobId) -> Result<Option<Job>, StoreError>;

    /// Takes a job back if it is still queued. That does not count as a failure, so its node may be
    /// planned again.
    fn withdraw(&self, job: JobId, reason: &str) -> Result<(), StoreError>;

    /// Ends the jobs whose lease has lapsed or whose process has died, and returns them.
    fn reap(&self) -> Result<Vec<Job>, StoreError>;
}

/// Which queued job a worker asks for. A job that waits for a retry is not ready until its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// The oldest job of this queue that is ready.
    Next(Queue),
    /// This job, if it is ready.
    Job(JobId),
}
