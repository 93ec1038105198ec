//! Failures that are remembered until the same work succeeds.
//!
//! A node's last job does not tell whether the node is healthy: one partition may have failed
//! before another succeeded. So each node keeps the latest failure of each unit of its work.

use serde::{Deserialize, Serialize};

use crate::{ErrorKind, Job, JobError, JobId, JobStatus, Task, Timestamp, Window};

/// The latest failure of a unit of work that has not succeeded since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The work that failed.
    pub work: WorkUnit,
    /// The job that failed.
    pub job: JobId,
    /// Why the job failed.
    pub error: JobError,
    /// When the job failed.
    #[serde(rename = "at")]
    pub failed_at: Timestamp,
}

/// A part of a node's work that can fail while the others succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WorkUnit {
    /// Bringing the whole dataset up to date.
    Routine,
    /// Building the partition of this period.
    Partition(Window),
    /// Loading this window of a source's backfill.
    Backfill(Window),
}

impl WorkUnit {
    /// Returns the work that a job does, or `None` for an [order](Task::Order).
    pub fn from_job(job: &Job) -> Option<Self> {
        match (&job.spec.task, &job.spec.scope.partition) {
            (Task::Order(_), _) => None,
            (_, Some(partition)) => Some(Self::Partition(partition.window)),
            (Task::Backfill(window), None) => Some(Self::Backfill(*window)),
            (Task::Update | Task::Scan(_), None) => Some(Self::Routine),
        }
    }

    /// Whether a job that does the `later` work makes a failure of this work irrelevant.
    fn is_replaced_by(self, later: Self) -> bool {
        match (self, later) {
            (Self::Partition(failed), Self::Partition(built)) => failed.overlaps(&built),
            (Self::Backfill(failed), Self::Backfill(loaded)) => loaded.covers(&failed),
            (Self::Backfill(_), _) | (_, Self::Backfill(_)) => false,
            // This includes a node that has gained or lost its `partition`.
            _ => true,
        }
    }
}

/// Updates a node's failures for a job that has ended.
pub(crate) fn update_failures(failures: &mut Vec<Failure>, job: &Job) {
    let Some(work) = WorkUnit::from_job(job) else {
        return;
    };

    // A job that was canceled or interrupted says nothing about its work.
    let error = job.failure();
    let was_interrupted = error.is_some_and(|error| error.kind() == ErrorKind::Interrupted);
    if was_interrupted || job.status == JobStatus::Canceled {
        return;
    }

    failures.retain(|failure| !failure.work.is_replaced_by(work));
    if let Some(error) = error {
        failures.push(Failure {
            work,
            job: job.id,
            error: error.clone(),
            failed_at: job.ended_at.unwrap_or(job.queued_at),
        });
    }
}
