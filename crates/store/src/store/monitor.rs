//! The store's role of showing what jobs are doing and have done.

use plimsoll_contract::{Job, JobId, JobStatus, Lease, StreamHealth, Timestamp};

use crate::StoreError;

/// How many lines of a job's log are kept. Older lines are dropped.
pub const MAX_LOG_LINES: usize = 1000;

/// Lists jobs, and keeps the logs, progress and health that they report.
///
/// A job whose lease has lapsed or whose process has died is shown as ended, even before anyone
/// has [reaped](crate::JobQueue::reap) it.
pub trait JobMonitor: Send + Sync {
    /// Returns a job, or `None` if it is unknown or has been pruned.
    fn job(&self, job: JobId) -> Result<Option<Job>, StoreError>;

    /// Returns the jobs that match a query, newest first.
    fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, StoreError>;

    /// Returns a job's log.
    fn logs(&self, job: JobId) -> Result<Vec<LogLine>, StoreError>;

    /// Adds lines to a job's log. The caller needs no lease.
    fn append_log(&self, job: JobId, lines: &[String]) -> Result<(), StoreError>;

    /// Stores that a job has done `done` of its `total` units of work.
    fn set_progress(&self, lease: Lease, done: u64, total: u64) -> Result<(), StoreError>;

    /// Stores how one of the job's streams is failing, or with `None` that it works.
    ///
    /// The health is kept on the job's node, whether or not the job goes on to commit.
    fn set_stream_health(
        &self,
        lease: Lease,
        stream: &str,
        health: Option<StreamHealth>,
    ) -> Result<(), StoreError>;
}

/// Which jobs to list. The default selects all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobQuery {
    /// Selects only this node's jobs.
    pub node: Option<String>,
    /// Selects only jobs with one of these statuses. An empty list selects any status.
    pub statuses: Vec<JobStatus>,
    /// Selects only jobs that were queued after this one.
    pub after: Option<JobId>,
    /// Selects only jobs that were queued before this one.
    pub before: Option<JobId>,
    /// The most jobs to return.
    pub limit: Option<u32>,
}

/// One line of a job's log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    /// The line's number, counted from 1. A long log has lost its first lines.
    pub number: u64,
    /// When the line was stored.
    pub at: Timestamp,
    /// The line's text.
    pub text: String,
}
