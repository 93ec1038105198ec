//! Partitions: the hours, days or months into which a dataset's rows are divided.
//!
//! A partitioned model runs one job for each partition. The job's scope names the [`Partition`],
//! and its commit leaves a [`PartitionBuild`], from which the plan tells when to build it again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{ClockReading, ColumnType, Digest, Timestamp, Version, Window};

/// The partition that a job builds.
// The `Debug` text is hashed into the keys of stored checkpoints, so the names must stay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The partition's name, such as `2026-03-29`.
    pub name: String,
    /// The period that the partition covers.
    pub window: Window,
    /// The length of a partition and the time zone, such as `day in UTC`. Partitions that were
    /// built under another calendar do not count as built.
    pub calendar: String,
    /// Why this build will not be final, if it will not. The partition is built again when that
    /// reason is gone.
    pub provisional: Option<Provisional>,
    /// Whether the job only removes the partition, because its inputs lack the rows for it or
    /// the node's `start` has moved past it.
    pub is_vacant: bool,
}

impl Partition {
    /// Creates a partition that is to be built, and not removed.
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

/// Why the build of a partition is not final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provisional {
    /// The partition's period had not ended.
    Open,
    /// The inputs were not complete through the end of the partition's period.
    Incomplete,
}

/// What is stored about the latest build of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionBuild {
    /// The period that the partition covers.
    pub window: Window,
    /// The digest of the options and rules that it was built with.
    pub logic: Digest,
    /// When the job that built it was planned.
    #[serde(rename = "at")]
    pub planned_at: Timestamp,
    /// Why the build is not final, if it is not.
    pub provisional: Option<Provisional>,
    /// The inputs that held back rows of the partition, each with the last version that it let
    /// through.
    #[serde(rename = "held")]
    pub held_inputs: Vec<(String, Version)>,
    /// For each input, the last version whose entities the job read.
    #[serde(rename = "read")]
    pub read_versions: BTreeMap<String, Version>,
    /// The job's [`Scope::gate_modes`](crate::Scope::gate_modes).
    #[serde(rename = "gates", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub gate_modes: BTreeMap<String, String>,
    /// The job's warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The time that the job was given, if the partition's rows depend on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockReading>,
    /// The types that the job inferred from this partition alone, each with its column's index. It
    /// is `None` for a build that was stored in the first version of the store's format.
    #[serde(default)]
    pub inferred_types: Option<Vec<(usize, ColumnType)>>,
    /// The changes to the inputs since the build. The store keeps them separately.
    #[serde(skip)]
    pub pending_changes: Vec<PendingChange>,
}

impl PartitionBuild {
    /// Creates a build that is final and up to date.
    pub fn new(window: Window, logic: Digest, planned_at: Timestamp) -> Self {
        Self {
            window,
            logic,
            planned_at,
            provisional: None,
            held_inputs: Vec::new(),
            read_versions: BTreeMap::new(),
            gate_modes: BTreeMap::new(),
            warnings: Vec::new(),
            clock: None,
            inferred_types: None,
            pending_changes: Vec::new(),
        }
    }
}

/// The first change to an input that its reader has not processed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingChange {
    /// The name of the input.
    pub input: String,
    /// When the change was committed.
    pub changed_at: Timestamp,
    /// The start of the input's partition that changed, if the input is read by partition.
    pub partition: Option<Timestamp>,
    /// The version of the input that the change made. It is `None` if what changed is the verdicts
    /// at the input's gate.
    pub version: Option<Version>,
}

impl PendingChange {
    /// Creates a change that has no version.
    pub fn new(
        input: impl Into<String>,
        changed_at: Timestamp,
        partition: Option<Timestamp>,
    ) -> Self {
        Self {
            input: input.into(),
            changed_at,
            partition,
            version: None,
        }
    }
}

/// The size of one partition of a dataset. A partition without entities has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionSize {
    /// The period that the partition covers.
    pub window: Window,
    /// How many entities the partition has.
    pub row_count: u64,
    /// When the partition first had any entities.
    pub first_row_at: Timestamp,
}

impl PartitionSize {
    /// Creates a size from its fields.
    pub fn new(window: Window, row_count: u64, first_row_at: Timestamp) -> Self {
        Self {
            window,
            row_count,
            first_row_at,
        }
    }
}
