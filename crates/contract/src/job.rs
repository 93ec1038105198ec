use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, Outdated, ScanId, Schema, Tally, Timestamp, Version};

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
        Self { node: node.into(), logic, inputs, reason: reason.into(), task: Task::Update }
    }
}

/// A job that has started. It is all that a launcher needs, so it can be sent to another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Job {
    /// Its id, which is also its lease.
    pub id: JobId,
    /// What it does.
    pub spec: JobSpec,
    /// The version of its own dataset that it builds on.
    pub base: Version,
    /// How far it has come.
    pub status: JobStatus,
    /// When it started.
    pub started_at: Timestamp,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// What it did, if it succeeded.
    pub outcome: Outcome,
    /// Why it failed.
    pub error: Option<JobError>,
}

impl Job {
    /// A running job.
    pub fn start(id: JobId, spec: JobSpec, base: Version, now: Timestamp) -> Self {
        Self {
            id,
            spec,
            base,
            status: JobStatus::Running,
            started_at: now,
            ended_at: None,
            outcome: Outcome::default(),
            error: None,
        }
    }
}

/// How far a job has come. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum JobStatus {
    /// It holds a lease, or held one and has not been replaced yet.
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

/// What a successful job did. All of it is committed together with the job's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Outcome {
    /// The entities that it read from its source or main input.
    pub read: u64,
    /// The entities that it delivered outside the store. The store adds those that it changed.
    pub written: u64,
    /// The entities that its gates held back.
    pub quarantined: u64,
    /// A check's findings.
    pub tally: Option<Tally>,
    /// What someone should look at.
    pub warnings: Vec<String>,
    /// The state of the outside world that it read or left. The node is due when that is seen to differ.
    pub observed: Option<Digest>,
    /// When the result stops holding. The node is then due, though nothing else has changed.
    pub expires_at: Option<Timestamp>,
    /// The dataset's schema, if the job sets one. It is stored with the dataset.
    #[serde(skip)]
    pub schema: Option<Schema>,
    /// Where the node's next job should carry on, if the job moves that. It is stored with the node.
    #[serde(skip)]
    pub cursor: Option<serde_json::Value>,
    /// The noted reads that no longer hold.
    #[serde(skip)]
    pub outdated: Outdated,
}

impl Outcome {
    /// [`Warning`](JobStatus::Warning) if there is anything to look at.
    pub fn status(&self) -> JobStatus {
        let has_findings = self.tally.as_ref().is_some_and(|tally| !tally.by_severity.is_empty());
        if has_findings || !self.warnings.is_empty() { JobStatus::Warning } else { JobStatus::Completed }
    }
}

/// Why a job failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct JobError {
    message: String,
    temporary: bool,
}

impl JobError {
    /// A failure that will recur until someone changes something.
    pub fn permanent(message: impl ToString) -> Self {
        Self { message: message.to_string(), temporary: false }
    }

    /// A failure that may pass by itself.
    pub fn temporary(message: impl ToString) -> Self {
        Self { message: message.to_string(), temporary: true }
    }

    /// Whether trying again unchanged is worthwhile.
    pub fn is_temporary(&self) -> bool {
        self.temporary
    }
}
