//! Carries work to workers through another system, such as Temporal, so that they need not poll the
//! store.
//!
//! A [`Dispatcher`] only ever carries ids, as [`WorkItem`]s. The store still decides who holds a
//! job, whether it is canceled and when it is tried again. So a work item may be lost, late or
//! repeated without harm.

pub(crate) mod parts;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_contract::{JobError, JobId, Lease, Queue};
use serde::{Deserialize, Serialize};

use crate::{Project, Registry};

/// One account's connection to its workers. It is made by the function given to [`register`].
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Offers a work item to the workers, unless it is already under way.
    ///
    /// # Errors
    /// Fails if the other system cannot be reached.
    async fn send(&self, queue: DispatchQueue, item: &WorkItem) -> Result<(), JobError>;

    /// Waits until a work item that was sent is over, or its worker is lost.
    ///
    /// # Errors
    /// Fails if the other system cannot be reached.
    async fn wait_for_end(&self, item: &WorkItem) -> Result<(), JobError>;

    /// Waits a while for a work item. The item is this worker's until its claim is closed or
    /// dropped.
    ///
    /// # Errors
    /// Fails if the other system cannot be reached.
    async fn receive(
        &self,
        queue: DispatchQueue,
    ) -> Result<Option<(WorkItem, Box<dyn WorkClaim>)>, JobError>;
}

/// A worker's hold on a work item that it has received.
#[async_trait]
pub trait WorkClaim: Send {
    /// Reports that the work is over. The job's error, if it has one, is only in the store.
    async fn close(self: Box<Self>, has_succeeded: bool);
}

/// Something for a worker to do. It displays as an id that is unique within its account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WorkItem {
    /// Claim this job, if it is still queued. The number is that of the attempt which this starts.
    Job(JobId, u32),
    /// Do the part with this number, of the running job that has this lease. A *part* is a piece of
    /// a long job that another worker does.
    Part(Lease, u64),
}

impl fmt::Display for WorkItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(job, attempt) => write!(f, "job-{job}-{attempt}"),
            Self::Part(lease, part) => write!(f, "job-{}-{}-part-{part}", lease.job, lease.attempt),
        }
    }
}

/// Where work items wait for a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DispatchQueue {
    /// The jobs of one of the store's queues.
    Jobs(Queue),
    /// The parts of running jobs. They wait apart, because the jobs that wait for them may use up
    /// all capacity of the backfill queue.
    Parts,
}

impl fmt::Display for DispatchQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jobs(queue) => queue.fmt(f),
            Self::Parts => f.write_str("backfill-parts"),
        }
    }
}

/// Makes servers send their work through the dispatcher that `connect` returns for a project, if it
/// returns one. `connect` must not block.
pub fn register(
    registry: &mut Registry,
    connect: impl Fn(&Project) -> Option<Arc<dyn Dispatcher>> + Send + Sync + 'static,
) {
    registry.register_extension(Connector(Box::new(connect)));
}

/// Returns a project's dispatcher, if one is registered and the project asks for it.
pub(crate) fn connect(registry: &Registry, project: &Project) -> Option<Arc<dyn Dispatcher>> {
    let Connector(connect) = registry.extension()?;
    connect(project)
}

/// The registry's extension that holds the function given to [`register`].
struct Connector(Box<ConnectFn>);

type ConnectFn = dyn Fn(&Project) -> Option<Arc<dyn Dispatcher>> + Send + Sync;
