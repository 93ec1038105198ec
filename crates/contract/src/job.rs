//! A job as the store keeps it, from being queued to its end.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{JobError, JobSpec, Outcome, Timestamp, Version};

/// One run of a node. It holds all that is needed to start it, so it can go to another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// The job's id.
    pub id: JobId,
    /// What the job is to do.
    pub spec: JobSpec,
    /// The version of the node's dataset that the job's changes apply to.
    #[serde(rename = "base")]
    pub base_version: Version,
    /// How far the job has come.
    pub status: JobStatus,
    /// How many times a worker has claimed the job.
    pub attempt: u32,
    /// When the job was queued.
    pub queued_at: Timestamp,
    /// If the job waits to be tried again, the earliest time for that.
    pub not_before: Option<Timestamp>,
    /// When the latest attempt began to run.
    pub started_at: Option<Timestamp>,
    /// When someone asked the job to stop.
    pub cancel_requested_at: Option<Timestamp>,
    /// When the job ended.
    pub ended_at: Option<Timestamp>,
    /// While a worker has the job, when its lease lapses unless it is renewed.
    #[serde(skip)]
    pub lease_until: Option<Timestamp>,
    /// While the job runs, its progress as `(done, total)`, in a unit that its handler chooses.
    #[serde(skip)]
    pub progress: Option<(u64, u64)>,
    /// What the job did, if it succeeded.
    pub outcome: Outcome,
    /// Why the job failed or was canceled, or why it waits to be tried again.
    pub error: Option<JobError>,
}

impl Job {
    /// Creates a job that was queued at `now`, to change version `base` of its node's dataset.
    pub fn queued(id: JobId, spec: JobSpec, base: Version, now: Timestamp) -> Self {
        Self {
            id,
            spec,
            base_version: base,
            status: JobStatus::Queued,
            attempt: 0,
            queued_at: now,
            not_before: None,
            started_at: None,
            cancel_requested_at: None,
            ended_at: None,
            lease_until: None,
            progress: None,
            outcome: Outcome::default(),
            error: None,
        }
    }

    /// Returns the lease of the latest attempt.
    pub fn lease(&self) -> Lease {
        Lease {
            job: self.id,
            attempt: self.attempt,
        }
    }

    /// Returns the error of a job that has ended without success.
    ///
    /// A job that waits to be tried again has an error, but has not failed.
    pub fn failure(&self) -> Option<&JobError> {
        if self.status.is_active() {
            None
        } else {
            self.error.as_ref()
        }
    }
}

/// Identifies a job in its store. Later jobs have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub i64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The right to work on a job.
///
/// Each attempt gets a new lease, so the holder of an earlier one can no longer write or commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lease {
    /// The job that the lease is for.
    pub job: JobId,
    /// The number of the attempt, counted from 1.
    pub attempt: u32,
}

/// How far a job has come. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobStatus {
    /// The job waits for a worker.
    Queued,
    /// A worker has claimed the job, and is starting it.
    Pending,
    /// The job's handler is running.
    Running,
    /// The job succeeded.
    Completed,
    /// The job succeeded, with warnings or findings.
    Warning,
    /// The job failed, and committed nothing.
    Failed,
    /// Someone stopped the job, and it committed nothing.
    Canceled,
}

impl JobStatus {
    /// Whether the job has not ended.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Queued | Self::Pending | Self::Running)
    }

    /// Whether the job's output was committed.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Completed | Self::Warning)
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Warning => "warning",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
        })
    }
}
