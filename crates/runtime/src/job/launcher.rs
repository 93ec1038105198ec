//! The traits through which a program decides where jobs run, and follows how they go.

use async_trait::async_trait;
use plimsoll_contract::{Job, JobError};

/// Gets a claimed job done somewhere, such as in this process or on a cluster.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Runs a job, and returns once it is committed. If the future is dropped, the work must stop.
    ///
    /// # Errors
    /// Fails if the job was not committed. The caller then fails the job, or queues it for another
    /// attempt.
    async fn launch(&self, job: Job) -> Result<(), JobError>;
}

/// Is told how a run goes, so that it can show progress. Each method does nothing by default.
pub trait RunObserver: Send + Sync {
    /// Is called when a job has started.
    fn started(&self, _job: &Job) {}

    /// Is called when a job has done `done` of `total`, in a unit of its choice.
    fn progressed(&self, _job: &Job, _done: u64, _total: u64) {}

    /// Is called when a job has ended, or has been queued for another attempt.
    fn ended(&self, _job: &Job) {}

    /// Is called once for each job of another process that the run has to wait for.
    fn waits_for(&self, _job: &Job) {}
}

/// An observer that shows nothing.
pub struct SilentObserver;

impl RunObserver for SilentObserver {}
