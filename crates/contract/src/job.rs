use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, ErrorKind, JobError, Outcome, ScanId, Scope, Timestamp, Version, Window};

/// Identifies a job in its store. Later jobs have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub i64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One run of a node, on pinned versions of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSpec {
    /// The node, which is also the dataset that it writes.
    pub node: String,
    /// The node's options and rules.
    pub logic: Digest,
    /// The version of each dataset that it may read, those of its gates' checks included.
    pub inputs: BTreeMap<String, Version>,
    /// Why it runs.
    pub reason: String,
    /// What it is to do.
    pub task: Task,
    /// Which part of its inputs it reads.
    pub scope: Scope,
    /// The node's job that it was planned together with. It may be queued straight after that one's success.
    pub follows: Option<JobId>,
    /// What set it off.
    pub cause: Cause,
    /// The state of the outside world when it was planned, if anyone had looked.
    pub observed: Option<Digest>,
    /// How the node's last job had failed, and how many in a row had failed that way.
    pub failures: Option<(ErrorKind, u32)>,
}

/// What set a job off. It displays as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// The node had never run, or not under this logic.
    Logic,
    /// Its inputs had changed.
    Upstream,
    /// A look at the outside world.
    Look,
    /// Entities had been pushed to it, the first of them at this time.
    Push(Timestamp),
    /// This tick of its schedule.
    Schedule(Timestamp),
    /// Someone asked, at this time.
    Request(Timestamp),
    /// Its result expired at this time.
    Deadline(Timestamp),
    /// Its last job had not succeeded.
    Retry,
    /// A backfill or a historic scan was waiting.
    Backfill,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            &format!("{self:?}")
                .to_lowercase()
                .split('(')
                .take(1)
                .collect::<String>(),
        )
    }
}

/// Jobs wait in one of two queues, each with capacity of its own. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Queue {
    /// Keeping up with changes.
    Routine,
    /// Backfills and historic scans.
    Backfill,
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The right to work on a job. A job that is tried again gets a new one, so an earlier holder can do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lease {
    /// The job.
    pub job: JobId,
    /// Which try, from 1.
    pub attempt: u32,
}

/// What a job is to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Task {
    /// Bring the node's dataset up to date.
    #[default]
    Update,
    /// Work on this historic scan, beside the node's other jobs.
    Scan(ScanId),
    /// Load this part of a backfill.
    Backfill(Window),
    /// Carry out an order that only the node's handler understands.
    Order(serde_json::Value),
}

impl JobSpec {
    /// A job for a node.
    pub fn new(
        node: impl Into<String>,
        logic: Digest,
        inputs: BTreeMap<String, Version>,
        reason: impl Into<String>,
    ) -> Self {
        let (node, reason) = (node.into(), reason.into());
        Self {
            node,
            logic,
            inputs,
            reason,
            task: Task::Update,
            scope: Scope::default(),
            follows: None,
            cause: Cause::Logic,
            observed: None,
            failures: None,
        }
    }

    /// The queue that it waits in.
    pub fn queue(&self) -> Queue {
        match self.task {
            Task::Scan(_) | Task::Backfill(_) => Queue::Backfill,
            Task::Update | Task::Order(_) => Queue::Routine,
        }
    }
}

/// A job in a store. It is all that a launcher needs, so it can be sent to another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// What it does.
    pub spec: JobSpec,
    /// The version of its own dataset that it builds on.
    pub base: Version,
    /// How far it has come.
    pub status: JobStatus,
    /// How often it has been claimed.
    pub attempt: u32,
    /// When it was queued.
    pub queued_at: Timestamp,
    /// If it waits to be tried again, until when.
    pub not_before: Option<Timestamp>,
    /// When its latest attempt began to run.
    pub started_at: Option<Timestamp>,
    /// When someone asked it to stop.
    pub cancel_requested_at: Option<Timestamp>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// While a worker has it, until when its lease holds.
    #[serde(skip)]
    pub lease_until: Option<Timestamp>,
    /// While it runs, how much it has done and how much there is, in a unit of its own.
    #[serde(skip)]
    pub progress: Option<(u64, u64)>,
    /// What it did, if it succeeded.
    pub outcome: Outcome,
    /// Why it failed or was canceled, or why it waits to be tried again.
    pub error: Option<JobError>,
}

impl Job {
    /// A queued job.
    pub fn queued(id: JobId, spec: JobSpec, base: Version, now: Timestamp) -> Self {
        Self {
            id,
            spec,
            base,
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

    /// The lease of its latest attempt.
    pub fn lease(&self) -> Lease {
        Lease {
            job: self.id,
            attempt: self.attempt,
        }
    }

    /// Why it ended without success, if it did.
    pub fn failure(&self) -> Option<&JobError> {
        self.error.as_ref().filter(|_| !self.status.is_active())
    }
}

/// How far a job has come. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobStatus {
    /// It waits for a worker.
    Queued,
    /// A worker has claimed it, and is starting it.
    Pending,
    /// Its handler is at work.
    Running,
    /// It succeeded.
    Completed,
    /// It succeeded, and found something to look at.
    Warning,
    /// It changed nothing.
    Failed,
    /// It was stopped, and changed nothing.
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
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
