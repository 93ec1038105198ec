//! The [`JobEnv`], through which a handler's job reaches the project, the store and other workers.

use std::sync::Arc;

use plimsoll_contract::{Clock, Job, JobError};
use plimsoll_handler::host::{JobHost, ProjectView, RunningJob};
use plimsoll_store::Store;
use serde_json::Value;

use crate::dispatch::{Dispatcher, parts};
use crate::{Project, RunObserver};

/// What all jobs of a process share.
#[derive(Clone)]
pub(crate) struct JobEnv {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn RunObserver>,
    /// Only a worker's child process has these, and only if the project has a dispatcher.
    pub(crate) remote_workers: Option<RemoteWorkers>,
}

/// The connection to the other workers, which can do parts of a job.
#[derive(Clone)]
pub(crate) struct RemoteWorkers {
    pub(crate) dispatcher: Arc<dyn Dispatcher>,
    /// The async runtime that the dispatcher works on.
    pub(crate) runtime: tokio::runtime::Handle,
}

impl JobHost for JobEnv {
    fn project(&self) -> &dyn ProjectView {
        &*self.project
    }

    fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    fn progressed(&self, job: &Job, done: u64, total: u64) {
        self.observer.progressed(job, done, total);
    }

    fn can_dispatch(&self) -> bool {
        self.remote_workers.is_some()
    }

    fn dispatch(&self, job: &RunningJob, number: u64, request: Value) -> Result<Value, JobError> {
        let Some(workers) = &self.remote_workers else {
            return Err(JobError::permanent("no other worker can be reached"));
        };
        parts::run_elsewhere(workers, job, number, request)
    }
}
