//! Carries work to workers through some other system, in place of their asking the store.
//!
//! It only ever carries ids. The store still decides who has a job, whether it is canceled and when it is tried again,
//! so an errand may be lost, late or repeated.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_contract::{JobError, JobId, Lease, Period, Queue};
use plimsoll_handler::host::RunningJob;
use plimsoll_store::Edit;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Project, Registry};

/// Holds what each part is asked, and then its answer.
pub(crate) const SHELF: &str = "parts";
/// One that a dead job has left goes by itself.
pub(crate) const PART_LIFE: Period = Period::days(1);
const AGAIN: Duration = Duration::from_millis(500);

/// Something for a worker to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WorkItem {
    /// Claim this job, if it is still queued. The number is of the attempt that this would be.
    Job(JobId, u32),
    /// Do this part of a running job.
    Part(Lease, u64),
}

/// Each has an id of its own within its account.
impl fmt::Display for WorkItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(job, attempt) => write!(f, "job-{job}-{attempt}"),
            Self::Part(lease, part) => write!(f, "job-{}-{}-part-{part}", lease.job, lease.attempt),
        }
    }
}

/// Where errands wait. Parts have their own, since their jobs hold places in the backfill queue while they wait for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// RENAME: DispatchQueue
pub enum Lane {
    /// For the jobs of a queue.
    Jobs(Queue),
    /// For parts.
    Parts,
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Jobs(queue) = self {
            queue.fmt(f)
        } else {
            f.write_str("backfill-parts")
        }
    }
}

/// One account's way to its workers. A project has one if a [registered](register) section says so.
#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the other system cannot be reached"
)]
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Has some worker take an errand, unless it is under way.
    async fn send(&self, lane: Lane, errand: &WorkItem) -> Result<(), JobError>;

    /// Waits until an errand that was sent is over, or its worker is lost.
    // RENAME: wait_for_end
    async fn ended(&self, errand: &WorkItem) -> Result<(), JobError>;

    /// Waits a while for an errand. It counts as taken until its ticket is closed or dropped.
    // RENAME: receive
    async fn take(&self, lane: Lane) -> Result<Option<(WorkItem, Box<dyn Ticket>)>, JobError>;
}

/// An errand that this worker has taken.
#[async_trait]
// RENAME: WorkClaim
pub trait Ticket: Send {
    /// It is over. The job's error, if it has one, is only in the store.
    async fn close(self: Box<Self>, has_succeeded: bool);
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Part {
    Asked(Value),
    Answered(Result<Value, JobError>),
}

/// Makes a project's dispatcher, if the project asks for one.
struct Connector(Box<ConnectFn>);

type ConnectFn = dyn Fn(&Project) -> Option<Arc<dyn Dispatcher>> + Send + Sync;

/// Has servers send their work through the dispatcher that `connect` returns for a project, if it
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

/// Has some worker do a part of a job, and blocks until it has answered or is lost. The request and
/// the answer pass through the store.
pub(crate) fn run_part_elsewhere(
    dispatcher: &Arc<dyn Dispatcher>,
    runtime: &tokio::runtime::Handle,
    job: &RunningJob,
    number: u64,
    request: Value,
) -> Result<Value, JobError> {
    let context = job.context();
    let store = job.store();
    let item = WorkItem::Part(job.job().lease(), number);
    let key = item.to_string();
    let ask = Edit::new(SHELF, &key, None, Some(json!(Part::Asked(request))));
    store.edit(&[ask.until(PART_LIFE.after(context.now()))])?;

    let ended = async {
        while let Err(error) = send_and_wait(dispatcher, &item).await {
            tracing::debug!(%error, "a part could not be sent");
            tokio::time::sleep(AGAIN).await;
        }
    };
    let stopped = async {
        while !context.lease().must_stop() {
            tokio::time::sleep(AGAIN).await;
        }
    };
    runtime.block_on(async {
        tokio::select! {
            () = ended => {}
            () = stopped => {}
        }
    });
    context.carry_on()?;

    let stored = store.document(SHELF, &key)?;
    store.edit(&[Edit::new(SHELF, &key, stored.clone(), None)])?;
    match stored.map(serde_json::from_value) {
        Some(Ok(Part::Answered(answer))) => answer,
        _ => Err(JobError::temporary("its worker was lost")),
    }
}

async fn send_and_wait(
    dispatcher: &Arc<dyn Dispatcher>,
    errand: &WorkItem,
) -> Result<(), JobError> {
    dispatcher.send(Lane::Parts, errand).await?;
    dispatcher.ended(errand).await
}
