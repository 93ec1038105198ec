//! The runtime's side of a job: the services that it gives to the handler, and the work that it
//! does on the handler's output so that no handler has to.

mod flips;
mod partitions;

use std::sync::Arc;

pub(crate) use flips::flipped_partitions;
pub(crate) use partitions::{assign_partitions, clear_partition};
use plimsoll_contract::{Clock, Job, JobError};
use plimsoll_handler::host::{JobHost, ProjectView, RunningJob};
use plimsoll_store::Store;
use serde_json::Value;

use crate::dispatch::{self, Dispatcher};
use crate::{Observer, Project};

/// What all jobs of a process share.
#[derive(Clone)]
pub(crate) struct JobEnv {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn Observer>,
    /// The way to other workers, with the async runtime that it works on. Only a worker has one.
    pub(crate) dispatcher: Option<(Arc<dyn Dispatcher>, tokio::runtime::Handle)>,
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
        self.dispatcher.is_some()
    }

    fn dispatch(&self, job: &RunningJob, number: u64, request: Value) -> Result<Value, JobError> {
        let Some((dispatcher, runtime)) = &self.dispatcher else {
            return Err(JobError::permanent("no other worker can be reached"));
        };
        dispatch::run_part_elsewhere(dispatcher, runtime, job, number, request)
    }
}
