//! What a successful job reports, to be committed together with its rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    ClockReading, ColumnType, Digest, FlippedPartitions, JobStatus, Lineage, NodeSignature,
    Outdated, Schema, Tally, Timestamp, View,
};

/// What a successful job did. All of it is committed together with the job's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Outcome {
    /// How many entities the job read from its source or its main input.
    pub read: u64,
    /// How many entities the job delivered outside the store. The store adds those that the job
    /// changed in its dataset, unless the job forces a new version.
    pub written: u64,
    /// How many entities the job's gates kept from it.
    // RENAME: withheld.quarantined
    pub quarantined: u64,
    /// For a check, the counts of its verdicts.
    pub tally: Option<Tally>,
    /// Messages about what someone should look at.
    pub warnings: Vec<String>,
    /// The digest of the external data that the job read or left behind.
    // RENAME: validity.observed
    pub observed: Option<Digest>,
    /// When the result expires.
    // RENAME: validity.expires_at
    pub expires_at: Option<Timestamp>,
    /// The time that the job was given, if the result depends on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    // RENAME: validity.clock
    pub clock: Option<ClockReading>,
    /// The dataset's schema, if the job sets one. It is stored with the dataset.
    #[serde(skip)]
    pub schema: Option<Schema>,
    /// Where the node's next job should carry on, if this job moves that.
    #[serde(skip)]
    pub cursor: Option<serde_json::Value>,
    /// The datasets that the job found itself to depend on, if it reports them.
    #[serde(skip)]
    // RENAME: commit.lineage
    pub lineage: Option<Lineage>,
    /// Whether the dataset gets a new version even if no row changed.
    #[serde(skip)]
    // RENAME: commit.force_new_version
    pub is_news: bool,
    /// For each input that held entities back until it is complete, how many it held.
    // RENAME: withheld.until_complete
    pub held: BTreeMap<String, u64>,
    /// The snapshots of earlier jobs from which some held entity is still read.
    // RENAME: withheld.snapshots_in_use
    pub sent: Vec<View>,
    /// For a source, the time through which it has read.
    // RENAME: coverage.as_of
    pub as_of: Option<Timestamp>,
    /// Whether a source has left something out, so that it is no more complete than before.
    // RENAME: coverage.is_partial
    pub is_partial: bool,
    /// The sequence number of the last push that the job consumed.
    #[serde(skip)]
    // RENAME: commit.last_consumed_push
    pub taken: Option<u64>,
    /// The recorded dependencies that the commit removes.
    #[serde(skip)]
    // RENAME: commit.obsolete_dependencies
    pub outdated: Outdated,
    /// The deletions that were allowed past the circuit breaker's default limit.
    // RENAME: bookkeeping.approved_deletions
    pub approved_deletions: u64,
    /// For a check, the partitions in which it flipped a verdict, if a reader needs to know.
    #[serde(skip)]
    // RENAME: bookkeeping.flipped_partitions
    pub flipped: Option<FlippedPartitions>,
    /// For a partition's job, the types that it inferred, each with its column's index.
    #[serde(skip)]
    // RENAME: bookkeeping.inferred_types
    pub inferred_types: Vec<(usize, ColumnType)>,
    /// What the node is, so that it can be recognised under another name.
    // RENAME: bookkeeping.signature
    pub signature: Option<NodeSignature>,
}

impl Outcome {
    /// Returns [`JobStatus::Warning`] if there are warnings or findings, and otherwise
    /// [`JobStatus::Completed`].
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
