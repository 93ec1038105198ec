//! What a successful job reports, to be committed together with its rows.
//!
//! The fields that most handlers set are directly on [`Outcome`], and the rest are grouped by
//! subject. The stored JSON is flat: [`StoredOutcome`] defines it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{
    ClockReading, ColumnType, Digest, FlippedPartitions, InputSnapshot, JobStatus, Lineage,
    NodeSignature, ObsoleteDependencies, Schema, Tally, Timestamp,
};

/// What a successful job did. All of it is committed together with the job's rows.
///
/// A handler starts from the default, and sets what applies to it:
///
/// ```
/// use plimsoll_contract::{JobStatus, Outcome};
///
/// let mut outcome = Outcome::default();
/// outcome.read = 120;
/// outcome.warnings.push("3 rows have no date".into());
/// assert_eq!(outcome.status(), JobStatus::Warning);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// How many entities the job read from its source or its main input.
    pub read: u64,
    /// How many entities the job delivered outside the store. The store adds those that the job
    /// changed in its dataset, unless [`CommitEffects::force_new_version`] is set.
    pub written: u64,
    /// Messages about what someone should look at.
    pub warnings: Vec<String>,
    /// The dataset's schema, if the job sets one. It is stored with the dataset, not with the job.
    pub schema: Option<Schema>,
    /// Where the node's next job should carry on, if this job moves that. It is stored with the
    /// node, not with the job.
    pub cursor: Option<serde_json::Value>,
    /// For a check, the counts of its verdicts.
    pub tally: Option<Tally>,

    /// What makes the node due again, though its inputs stay the same.
    pub validity: Validity,
    /// For a source, how far it has read.
    pub coverage: SourceCoverage,
    /// What else the commit is to do.
    pub commit: CommitEffects,
    /// The input rows that the job did not get to see. The runtime fills this in.
    pub withheld: WithheldRows,
    /// What later jobs and plans need to know of this job. The runtime fills this in.
    pub bookkeeping: Bookkeeping,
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

/// What a job's result depends on besides its inputs. The node is due when any of it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Validity {
    /// The digest of the external data, such as files, that the job read or left behind. The node
    /// is due when a poll gives another digest.
    pub observed: Option<Digest>,
    /// When the result expires. The node is then due, though nothing else has changed.
    pub expires_at: Option<Timestamp>,
    /// The time that the job was given, if the result depends on it. The node then falls due as
    /// time passes.
    pub clock: Option<ClockReading>,
}

/// How far a source's job has read, which decides the source's completeness.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceCoverage {
    /// The time through which the job has read. Its new entities are as of then. The runtime sets
    /// it to the job's start less the source's settling lag (the time allowed for late data to
    /// arrive), unless the handler gives an earlier time.
    pub as_of: Option<Timestamp>,
    /// Whether the job left something out, so that the source is no more complete than before.
    pub is_partial: bool,
}

/// What a commit does besides publishing the job's rows. None of this is stored with the job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommitEffects {
    /// Whether the dataset gets a new version even if no row changed. A job whose work is outside
    /// the store sets this, so that the nodes downstream run.
    pub force_new_version: bool,
    /// The datasets that the job found itself to depend on, if it reports them. They are stored
    /// with the node.
    pub lineage: Option<Lineage>,
    /// The sequence number of the last push (a batch of entities sent to the node) that the job
    /// consumed. The commit removes that push and all before it.
    pub last_consumed_push: Option<u64>,
    /// The dependencies of earlier jobs that the commit removes.
    pub obsolete_dependencies: ObsoleteDependencies,
}

/// The input rows that gates and completeness kept from a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WithheldRows {
    /// How many entities the job's gates kept from it.
    pub quarantined: u64,
    /// For each input that held entities back until it is complete, how many it held.
    pub until_complete: BTreeMap<String, u64>,
    /// Those of the job's [`Scope::earlier_snapshots`](crate::Scope::earlier_snapshots) from which
    /// some held entity is still read. The next job needs them too.
    pub snapshots_in_use: Vec<InputSnapshot>,
}

/// What the runtime records about a job, for later jobs and plans.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bookkeeping {
    /// The deletions that `confirm` or `max_deletions` allowed past the circuit breaker's default
    /// limit.
    pub approved_deletions: u64,
    /// For a check, the partitions in which a row went from passing to failing or back, if a node
    /// downstream needs to know. They are stored with the node, not with the job.
    pub flipped_partitions: Option<FlippedPartitions>,
    /// For a partition's job, the types that it inferred from that partition alone, each with its
    /// column's index. They are stored with the partition's build, not with the job.
    pub inferred_types: Vec<(usize, ColumnType)>,
    /// The signature by which the node can be recognised under another name.
    pub signature: Option<NodeSignature>,
}

/// The JSON form of an [`Outcome`]. The names and the order of its fields are a stored format.
///
/// Every plan decodes many outcomes, and `#[serde(flatten)]` would buffer each one first. The
/// fields borrow while serialising, so neither direction copies anything.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename = "Outcome")]
struct StoredOutcome<'a> {
    read: u64,
    written: u64,
    quarantined: u64,
    tally: Option<Cow<'a, Tally>>,
    warnings: Cow<'a, [String]>,
    observed: Option<Cow<'a, Digest>>,
    expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clock: Option<ClockReading>,
    held: Cow<'a, BTreeMap<String, u64>>,
    sent: Cow<'a, [InputSnapshot]>,
    as_of: Option<Timestamp>,
    is_partial: bool,
    approved_deletions: u64,
    signature: Option<Cow<'a, NodeSignature>>,
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredOutcome {
            read: self.read,
            written: self.written,
            quarantined: self.withheld.quarantined,
            tally: self.tally.as_ref().map(Cow::Borrowed),
            warnings: Cow::Borrowed(&self.warnings),
            observed: self.validity.observed.as_ref().map(Cow::Borrowed),
            expires_at: self.validity.expires_at,
            clock: self.validity.clock,
            held: Cow::Borrowed(&self.withheld.until_complete),
            sent: Cow::Borrowed(&self.withheld.snapshots_in_use),
            as_of: self.coverage.as_of,
            is_partial: self.coverage.is_partial,
            approved_deletions: self.bookkeeping.approved_deletions,
            signature: self.bookkeeping.signature.as_ref().map(Cow::Borrowed),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Outcome {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredOutcome::deserialize(deserializer)?;
        Ok(Self {
            read: stored.read,
            written: stored.written,
            warnings: stored.warnings.into_owned(),
            schema: None,
            cursor: None,
            tally: stored.tally.map(Cow::into_owned),
            validity: Validity {
                observed: stored.observed.map(Cow::into_owned),
                expires_at: stored.expires_at,
                clock: stored.clock,
            },
            coverage: SourceCoverage {
                as_of: stored.as_of,
                is_partial: stored.is_partial,
            },
            commit: CommitEffects::default(),
            withheld: WithheldRows {
                quarantined: stored.quarantined,
                until_complete: stored.held.into_owned(),
                snapshots_in_use: stored.sent.into_owned(),
            },
            bookkeeping: Bookkeeping {
                approved_deletions: stored.approved_deletions,
                signature: stored.signature.map(Cow::into_owned),
                ..Bookkeeping::default()
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_flat_and_survives_a_round_trip() {
        let stored = concat!(
            r#"{"read":1,"written":2,"quarantined":3,"tally":null,"warnings":["late"],"#,
            r#""observed":"ab","expires_at":"2026-01-02T00:00:00Z","#,
            r#""clock":{"at":"2026-01-01T00:00:00Z","holds_until":null},"held":{"orders":4},"#,
            r#""sent":[{"inputs":{"orders":5},"horizons":{},"rules":{}}],"#,
            r#""as_of":"2026-01-03T00:00:00Z","is_partial":true,"approved_deletions":6,"#,
            r#""signature":{"kind":"model","identity":null,"options":"","is_reproducible":true}}"#,
        );
        let outcome: Outcome = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&outcome).unwrap(), stored);
    }

    #[test]
    fn a_missing_key_gets_its_default() {
        let outcome: Outcome = serde_json::from_str("{}").unwrap();
        assert_eq!(outcome, Outcome::default());
    }
}
