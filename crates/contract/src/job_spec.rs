//! What a job is to do. The plan decides that before the job is queued.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, ErrorKind, JobId, ScanId, Scope, Timestamp, Version, Window};

/// Describes one run of a node, on pinned versions of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSpec {
    /// The name of the node, which is also that of the dataset that it writes.
    pub node: String,
    /// The digest of the node's options and rules.
    pub logic: Digest,
    /// The version of each dataset that the job may read, including the checks of its gates.
    pub inputs: BTreeMap<String, Version>,
    /// Why the job runs, in words.
    pub reason: String,
    /// The kind of work that the job does.
    pub task: Task,
    /// The part of its inputs that the job reads.
    pub scope: Scope,
    /// An earlier job of the node that this one was planned together with. This one may be queued
    /// straight after that one succeeds, without a new plan.
    pub follows: Option<JobId>,
    /// The event that made the node due.
    pub cause: Cause,
    /// The digest of the node's external data, such as its files, if that was polled for the plan.
    pub observed: Option<Digest>,
    /// The failures that came directly before this job, if the node's last job failed.
    #[serde(rename = "failures")]
    pub failure_streak: Option<FailureStreak>,
}

impl JobSpec {
    /// Describes a job that brings the whole of a node's dataset up to date.
    pub fn new(
        node: impl Into<String>,
        logic: Digest,
        inputs: BTreeMap<String, Version>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            node: node.into(),
            logic,
            inputs,
            reason: reason.into(),
            task: Task::Update,
            scope: Scope::default(),
            follows: None,
            cause: Cause::Logic,
            observed: None,
            failure_streak: None,
        }
    }

    /// Returns the queue that the job waits in.
    pub fn queue(&self) -> Queue {
        match self.task {
            Task::Scan(_) | Task::Backfill(_) => Queue::Backfill,
            Task::Update | Task::Order(_) => Queue::Routine,
        }
    }
}

/// The kind of work that a job does.
// The `Debug` text is hashed into the keys of stored checkpoints, so the names must stay.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Task {
    /// Bring the node's dataset up to date.
    #[default]
    Update,
    /// Work on this historic scan, alongside the node's other jobs.
    Scan(ScanId),
    /// Load this part of a backfill.
    Backfill(Window),
    /// Carry out an operator's order that only the node's handler understands, such as accepting
    /// violations.
    Order(serde_json::Value),
}

/// The event that made a node due. It displays as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// The node had never run, or not with its current options and rules.
    Logic,
    /// The node's inputs had changed.
    Upstream,
    /// The node's external data had changed, or was due to be polled. This displays as `look`.
    #[serde(rename = "look")]
    Poll,
    /// Entities had been sent (pushed) to the node, the first of them at this time.
    Push(Timestamp),
    /// The node's schedule fired at this time.
    Schedule(Timestamp),
    /// Someone asked for a run at this time.
    Request(Timestamp),
    /// The node's result expired at this time.
    Deadline(Timestamp),
    /// The node's last job had not succeeded.
    Retry,
    /// A backfill or a historic scan was waiting.
    Backfill,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Logic => "logic",
            Self::Upstream => "upstream",
            Self::Poll => "look",
            Self::Push(_) => "push",
            Self::Schedule(_) => "schedule",
            Self::Request(_) => "request",
            Self::Deadline(_) => "deadline",
            Self::Retry => "retry",
            Self::Backfill => "backfill",
        })
    }
}

/// One of the two queues that jobs wait in. Each has its own capacity. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Queue {
    /// The queue of jobs that keep up with changes.
    Routine,
    /// The queue of backfills and historic scans.
    Backfill,
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Routine => "routine",
            Self::Backfill => "backfill",
        })
    }
}

/// Consecutive jobs of a node that all failed with one kind of error. It is stored as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(ErrorKind, u32)", into = "(ErrorKind, u32)")]
pub struct FailureStreak {
    /// The kind of their errors.
    pub kind: ErrorKind,
    /// How many jobs failed.
    pub count: u32,
}

impl From<(ErrorKind, u32)> for FailureStreak {
    fn from((kind, count): (ErrorKind, u32)) -> Self {
        Self { kind, count }
    }
}

impl From<FailureStreak> for (ErrorKind, u32) {
    fn from(streak: FailureStreak) -> Self {
        (streak.kind, streak.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EdgeType, Edges, Partition, Provisional};

    /// Other crates hash these texts into digests that they store.
    #[test]
    fn debug_text_that_is_hashed_stays_the_same() {
        let window = Window::new(Timestamp::UNIX_EPOCH, Timestamp::constant(1, 0));
        let window_text = "Window { from: 1970-01-01T00:00:00Z, to: 1970-01-01T00:00:01Z }";
        assert_eq!(format!("{window:?}"), window_text);

        let ids = (JobId(1), Version(2), Digest::default());
        assert_eq!(format!("{ids:?}"), r#"(JobId(1), Version(2), Digest(""))"#);

        let tasks = [
            Task::Update,
            Task::Scan(ScanId(3)),
            Task::Backfill(window),
            Task::Order(serde_json::Value::Null),
        ];
        let expected = format!("[Update, Scan(ScanId(3)), Backfill({window_text}), Order(Null)]");
        assert_eq!(format!("{tasks:?}"), expected);

        let partition = Partition::new("n".into(), window, "c".into(), Some(Provisional::Open));
        let expected = format!(
            "Partition {{ name: \"n\", window: {window_text}, calendar: \"c\", \
             provisional: Some(Open), is_vacant: false }}"
        );
        assert_eq!(format!("{partition:?}"), expected);

        let edges = Edges::new(EdgeType::Fixed("t".into()), "a".into(), "b".into());
        let expected = r#"Edges { kind: Fixed("t"), start: "a", end: "b" }"#;
        assert_eq!(format!("{edges:?}"), expected);
    }
}
