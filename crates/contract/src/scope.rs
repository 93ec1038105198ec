//! Which part of its inputs a job reads, and what is remembered of the partitions that jobs have built.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ColumnType, Completeness, Digest, Timestamp, Version, Window};

/// Which part of its inputs a job reads. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// The partition that it builds.
    pub partition: Option<Partition>,
    /// For each input that is read by partition, the time whose partitions it reads.
    pub ranges: BTreeMap<String, Window>,
    /// The datasets whose next change is to be noted, each with the input that it counts for. A gate's check counts
    /// for the input behind the gate.
    pub watched: BTreeMap<String, String>,
    /// For each input that holds entities back, the last version whose entities are let through.
    pub horizons: BTreeMap<String, Version>,
    /// For each of those that has a gate, the rules of its check.
    pub rules: BTreeMap<String, Digest>,
    /// For a partition's job, what each gated input's gate does with failing rows.
    pub gates: BTreeMap<String, String>,
    /// What earlier jobs saw, oldest first. For an entity that is held, the last state that they saw stands.
    pub sent: Vec<View>,
    /// How far each input is complete, if the node asks.
    pub completeness: BTreeMap<String, Completeness>,
    /// How far the node is complete once the job has succeeded, if it gets further.
    pub reaches: Option<Completeness>,
}

/// What one job saw of its inputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct View {
    /// Its versions.
    pub inputs: BTreeMap<String, Version>,
    /// Its [horizons](Scope::horizons).
    pub horizons: BTreeMap<String, Version>,
    /// Its [rules](Scope::rules).
    pub rules: BTreeMap<String, Digest>,
}

/// A partition, as a job builds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// Such as `2026-03-29`.
    pub name: String,
    /// Its period.
    pub window: Window,
    /// Stands for the grain and the zone. Partitions of another calendar do not count.
    pub calendar: String,
    /// Set if it is to be built again when that is over.
    pub provisional: Option<Provisional>,
    /// Whether its inputs no longer have it. The job then only takes it away, since a rebuild would not make it.
    pub is_vacant: bool,
}

impl Partition {
    /// A partition.
    pub fn new(
        name: String,
        window: Window,
        calendar: String,
        provisional: Option<Provisional>,
    ) -> Self {
        Self {
            name,
            window,
            calendar,
            provisional,
            is_vacant: false,
        }
    }
}

/// Why a partition is not final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provisional {
    /// Its period had not ended.
    Open,
    /// Its inputs were not complete through the end of its period.
    Incomplete,
}

/// A partition that has been built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Build {
    /// Its period.
    pub window: Window,
    /// The logic that made it.
    pub logic: Digest,
    /// When it was planned.
    pub at: Timestamp,
    /// Set if it is not final.
    pub provisional: Option<Provisional>,
    /// The inputs that held rows of it back, each with its horizon.
    pub held: Vec<(String, Version)>,
    /// The last version of each input whose entities it read.
    pub read: BTreeMap<String, Version>,
    /// Its job's [gates](Scope::gates).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gates: BTreeMap<String, String>,
    /// The warnings of the job that built it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Set if its rows depend on the time at which it was built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<crate::ClockReading>,
    /// The types that its job [inferred](crate::Outcome::inferred_types). A store of format 1 does not say.
    #[serde(default)]
    pub inferred_types: Option<Vec<(usize, ColumnType)>>,
    /// The inputs that have changed since.
    #[serde(skip)]
    pub stale: Vec<Stale>,
}

impl Build {
    /// A build that is final, and up to date.
    pub fn new(window: Window, logic: Digest, at: Timestamp) -> Self {
        Self {
            window,
            logic,
            at,
            provisional: None,
            held: Vec::new(),
            read: BTreeMap::new(),
            gates: BTreeMap::new(),
            warnings: Vec::new(),
            inferred_types: None,
            clock: None,
            stale: Vec::new(),
        }
    }
}

/// The first change to an input that has not been processed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stale {
    /// The input.
    pub input: String,
    /// When it was committed.
    pub since: Timestamp,
    /// The start of the partition that changed, if the input is read by partition.
    pub partition: Option<Timestamp>,
    /// The input's version that it made, unless it was a change of verdicts.
    pub version: Option<Version>,
}

impl Stale {
    /// A change.
    pub fn new(input: impl Into<String>, since: Timestamp, partition: Option<Timestamp>) -> Self {
        Self {
            input: input.into(),
            since,
            partition,
            version: None,
        }
    }
}

/// A partition of a dataset that has entities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filled {
    /// Its period.
    pub window: Window,
    /// How many.
    pub len: u64,
    /// When it first had any.
    pub since: Timestamp,
}

impl Filled {
    /// A partition.
    pub fn new(window: Window, len: u64, since: Timestamp) -> Self {
        Self { window, len, since }
    }
}
