//! Carries work to workers through some other system, in place of their asking the store.
//!
//! It only ever carries ids. The store still decides who has a job, whether it is canceled and when it is tried again,
//! so an errand may be lost, late or repeated.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_contract::{JobError, JobId, Lease, Period, Queue};
use plimsoll_store::Edit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::JobContext;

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

/// One account's way to its workers. A project has one if a [registered](crate::Registry::register_dispatcher) section says so.
#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the other system cannot be reached"
)]
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Has some worker take an errand, unless it is under way.
    async fn send(&self, lane: Lane, errand: &WorkItem) -> Result<(), JobError>;

    /// Waits until an errand that was sent is over, or its worker is lost.
    async fn ended(&self, errand: &WorkItem) -> Result<(), JobError>;

    /// Waits a while for an errand. It counts as taken until its ticket is closed or dropped.
    async fn take(&self, lane: Lane) -> Result<Option<(WorkItem, Box<dyn Ticket>)>, JobError>;
}

/// An errand that this worker has taken.
#[async_trait]
pub trait Ticket: Send {
    /// It is over. The job's error, if it has one, is only in the store.
    async fn close(self: Box<Self>, has_succeeded: bool);
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Part {
    Asked(Value),
    Answered(Result<Value, JobError>),
}

impl JobContext {
    /// Whether other workers can do [parts](Self::dispatch) of the job.
    pub fn can_dispatch(&self) -> bool {
        self.0.around.dispatcher.is_some()
    }

    /// Has some worker call the handler's [`part`](crate::Handler::part), under this job's lease, and waits for its answer.
    /// A part may be done twice, or after this has failed. Its `number` is its own within the attempt.
    ///
    /// # Errors
    /// If the part fails or the job must stop. The loss of its worker is a temporary error.
    pub fn dispatch<T: DeserializeOwned>(
        &self,
        number: u64,
        asked: &impl Serialize,
    ) -> Result<T, JobError> {
        let (dispatcher, runtime) = self
            .0
            .around
            .dispatcher
            .as_ref()
            .ok_or_else(|| JobError::permanent("no other worker can be reached"))?;
        let (errand, store) = (WorkItem::Part(self.lease(), number), self.store());
        let key = errand.to_string();
        store.edit(&[
            Edit::new(SHELF, &key, None, Some(json!(Part::Asked(json!(asked)))))
                .until(PART_LIFE.after(self.now())),
        ])?;
        let see_through = async {
            while let Err(error) = send_and_wait(dispatcher, &errand).await {
                tracing::debug!(%error, "a part could not be sent");
                tokio::time::sleep(AGAIN).await;
            }
        };
        let stopped = async {
            while !self.must_stop() {
                tokio::time::sleep(AGAIN).await;
            }
        };
        runtime.block_on(async {
            tokio::select! { () = see_through => {}, () = stopped => {} }
        });
        self.carry_on()?;
        let seen = store.document(SHELF, &key)?;
        store.edit(&[Edit::new(SHELF, &key, seen.clone(), None)])?;
        match seen.map(serde_json::from_value) {
            Some(Ok(Part::Answered(answer))) => {
                serde_json::from_value(answer?).map_err(JobError::permanent)
            }
            _ => Err(JobError::temporary("its worker was lost")),
        }
    }
}

async fn send_and_wait(
    dispatcher: &Arc<dyn Dispatcher>,
    errand: &WorkItem,
) -> Result<(), JobError> {
    dispatcher.send(Lane::Parts, errand).await?;
    dispatcher.ended(errand).await
}
