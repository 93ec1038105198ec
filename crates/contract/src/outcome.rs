use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    ColumnType, Digest, FlippedPartitions, JobStatus, Lineage, NodeSignature, Outdated, Schema,
    Tally, Timestamp, View,
};

/// What a successful job did. All of it is committed together with the job's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Outcome {
    /// The entities that it read from its source or main input.
    pub read: u64,
    /// The entities that it delivered outside the store. The store adds those that it changed, unless [that](Self::is_news) is its work.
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
    /// Set if the result depends on the time. The node then falls due as time passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockReading>,
    /// The dataset's schema, if the job sets one. It is stored with the dataset.
    #[serde(skip)]
    pub schema: Option<Schema>,
    /// Where the node's next job should carry on, if the job moves that. It is stored with the node.
    #[serde(skip)]
    pub cursor: Option<serde_json::Value>,
    /// The datasets that the job found itself to depend on, if it says. They are stored with the node.
    #[serde(skip)]
    pub lineage: Option<Lineage>,
    /// Whether the dataset gets a new version even if no row changed, since the job's work is outside the store.
    #[serde(skip)]
    pub is_news: bool,
    /// The inputs that held entities back for completeness, each with how many.
    pub held: BTreeMap<String, u64>,
    /// Those of its scope's [earlier views](crate::Scope::sent) that a held entity still stands in.
    pub sent: Vec<View>,
    /// For a source, the time through which it has read. Its new entities are as of then.
    pub as_of: Option<Timestamp>,
    /// Whether a source has left something out, so that it is no more complete than before.
    pub is_partial: bool,
    /// The place of the last push that it has taken. The commit removes that one and all before it.
    #[serde(skip)]
    pub taken: Option<u64>,
    /// The noted reads that no longer hold.
    #[serde(skip)]
    pub outdated: Outdated,
    /// The deletions that went past the circuit breaker's default limit, by `confirm` or `max_deletions`.
    /// The runtime sets it.
    pub approved_deletions: u64,
    /// For a check, where it flipped verdicts, if a reader needs to know. The runtime sets it.
    #[serde(skip)]
    pub flipped: Option<FlippedPartitions>,
    /// For a partition's job, the types that it inferred from that partition alone, each with its column's place.
    #[serde(skip)]
    pub inferred_types: Vec<(usize, ColumnType)>,
    /// What the node is. The runtime sets it.
    pub signature: Option<NodeSignature>,
}

impl Outcome {
    /// [`Warning`](JobStatus::Warning) if there is anything to look at.
    pub fn status(&self) -> JobStatus {
        let has_findings = self
            .tally
            .as_ref()
            .is_some_and(|tally| !tally.by_severity.is_empty());
        if has_findings || !self.warnings.is_empty() {
            JobStatus::Warning
        } else {
            JobStatus::Completed
        }
    }
}

/// The time that a job's result was worked out for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClockReading {
    /// The time that the job was given.
    pub at: Timestamp,
    /// Set if the job used only a coarse part of that time, such as its date: when that part changes.
    pub holds_until: Option<Timestamp>,
}

impl ClockReading {
    /// A reading. Without `holds_until`, any later time may give another result.
    pub fn new(at: Timestamp, holds_until: Option<Timestamp>) -> Self {
        Self { at, holds_until }
    }

    /// The reading that is out of date as soon as either of the two is.
    pub fn and(self, other: Self) -> Self {
        // `None` is the least, and is out of date first.
        Self::new(
            self.at.min(other.at),
            self.holds_until.min(other.holds_until),
        )
    }
}
