//! Failures that stand until the same work succeeds.

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, Job, JobError, JobId, JobStatus, Task, Timestamp, Window};

/// A part of a node's work that can fail while the others succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Work {
    /// Bringing the whole dataset up to date.
    Routine,
    /// Building the partition of this period.
    Partition(Window),
    /// Loading this window of a source's backfill.
    Backfill(Window),
}

impl Work {
    /// The work that a job does. An order, such as an acceptance, is none.
    pub fn of(job: &Job) -> Option<Self> {
        match (&job.spec.task, &job.spec.scope.partition) {
            (Task::Order(_), _) => None,
            (_, Some(partition)) => Some(Self::Partition(partition.window)),
            (Task::Backfill(window), None) => Some(Self::Backfill(*window)),
            (Task::Update | Task::Scan(_), None) => Some(Self::Routine),
        }
    }

    /// Whether a later job that does `other` takes the place of this work.
    fn is_replaced_by(self, other: Self) -> bool {
        match (self, other) {
            (Self::Partition(failed), Self::Partition(built)) => failed.overlaps(&built),
            (Self::Backfill(failed), Self::Backfill(loaded)) => loaded.covers(&failed),
            (Self::Backfill(_), _) | (_, Self::Backfill(_)) => false,
            // This includes a node that has gained or lost its `partition`.
            _ => true,
        }
    }
}

/// The latest failure of some work that has not succeeded since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// What failed.
    pub work: Work,
    /// The job that failed.
    pub job: JobId,
    /// Why it failed.
    pub error: JobError,
    /// When it failed.
    pub at: Timestamp,
}

/// Updates a node's standing failures for a job that has ended.
///
/// A job that was canceled or interrupted says nothing about its work, and changes none of them.
pub(crate) fn note_end(failures: &mut Vec<Failure>, job: &Job) {
    let Some(work) = Work::of(job) else { return };
    let error = job.failure();
    let was_interrupted = error.is_some_and(|error| error.kind() == ErrorKind::Interrupted);
    if was_interrupted || job.status == JobStatus::Canceled {
        return;
    }
    failures.retain(|failure| !failure.work.is_replaced_by(work));
    if let Some(error) = error {
        let at = job.ended_at.unwrap_or(job.queued_at);
        failures.push(Failure {
            work,
            job: job.id,
            error: error.clone(),
            at,
        });
    }
}
