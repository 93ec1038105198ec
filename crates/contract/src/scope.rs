//! Which part of its inputs a job reads.
//!
//! A job reads less than everything if it builds one partition, or if an input *holds rows back*
//! until its data is complete. All the entities of a version reflect their source as of one time,
//! so whole versions are held back: an input's *released version* is the last whose entities are
//! let through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Completeness, Digest, Partition, Version, Window};

/// The part of its inputs that a job reads. The default is all of them.
///
/// Unless a field says otherwise, its map is keyed by the name of an input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// The partition that the job builds.
    pub partition: Option<Partition>,
    /// For each input that is read by partition, the range of time whose partitions the job reads.
    pub ranges: BTreeMap<String, Window>,
    /// The datasets whose next change the store is to record as a
    /// [`PendingChange`](crate::PendingChange). Each maps to the input that the change counts for:
    /// an input to itself, and a gate's check to the input behind the gate.
    pub watched: BTreeMap<String, String>,
    /// For each input that holds rows back, the last version whose entities are let through.
    #[serde(rename = "horizons")]
    pub released_versions: BTreeMap<String, Version>,
    /// For each input that holds rows back and has a gate, the digest of its check's logic.
    #[serde(rename = "rules")]
    pub gate_rules: BTreeMap<String, Digest>,
    /// For a partition's job, text that identifies what each input's gate does with failing rows.
    #[serde(rename = "gates")]
    pub gate_modes: BTreeMap<String, String>,
    /// What earlier jobs saw of the inputs, oldest first. While an entity's latest state is held
    /// back, the job sees the last state that one of those jobs saw.
    #[serde(rename = "sent")]
    pub earlier_snapshots: Vec<InputSnapshot>,
    /// How far each input is complete, if the node's handler asks for that.
    #[serde(rename = "completeness")]
    pub input_completeness: BTreeMap<String, Completeness>,
    /// How far the node is complete once the job has succeeded, if the job advances that.
    #[serde(rename = "reaches")]
    pub completeness_on_success: Option<Completeness>,
}

/// What one job saw of its inputs. Each map is keyed by the name of an input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputSnapshot {
    /// The versions that the job read.
    pub inputs: BTreeMap<String, Version>,
    /// The job's [`Scope::released_versions`].
    #[serde(rename = "horizons")]
    pub released_versions: BTreeMap<String, Version>,
    /// The job's [`Scope::gate_rules`].
    #[serde(rename = "rules")]
    pub gate_rules: BTreeMap<String, Digest>,
}
