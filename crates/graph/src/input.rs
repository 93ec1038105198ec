//! An edge of the graph: one dataset that a node reads, and the options for reading it.

use plimsoll_invalidation::{PartitionRange, Policy};

use crate::gate::GateCounts;
use crate::{Gate, State};

/// A dataset that a node reads. That node is the input's *reader*.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The name of the dataset.
    pub dataset: String,
    /// The gate that the dataset's entities must pass to reach the reader.
    pub gate: Option<Gate>,
    /// Which partitions are read, if both nodes have partitions. The default is the same one.
    pub partition_range: PartitionRange,
    /// When a change to the dataset makes the reader due. The default is at once.
    pub policy: Option<Policy>,
    /// Whether the reader builds a partition only once its period is over and this input is
    /// complete through its end. Otherwise it builds the partition provisionally before that.
    pub waits_for_close: bool,
    /// If this is set, entities are held back while they are newer than the completeness of these
    /// datasets upstream. An empty list stands for the completeness of the input itself.
    pub hold_until_complete: Option<Vec<String>>,
    /// Every entity is held back until each of these datasets upstream has any completeness.
    pub initial_hold: Vec<String>,
    /// Whether the reader means to get rows through this input that a gate on another of its paths
    /// would stop.
    pub is_deliberately_ungated: bool,
}

impl Input {
    /// Creates an input with the default options.
    pub fn new(dataset: impl Into<String>, gate: Option<Gate>) -> Self {
        Self {
            dataset: dataset.into(),
            gate,
            partition_range: PartitionRange::Offsets(0, 0),
            policy: None,
            waits_for_close: false,
            hold_until_complete: None,
            initial_hold: Vec::new(),
            is_deliberately_ungated: false,
        }
    }

    /// Whether the input may hold entities back until their data is complete.
    pub fn may_hold_back(&self) -> bool {
        self.hold_until_complete.is_some() || !self.initial_hold.is_empty()
    }

    /// Whether the check's latest verdicts shut this input's gate to a reader of the whole dataset.
    ///
    /// This is only for reports. It is false if the check has no verdicts yet, though the plan
    /// would not run the reader then either.
    pub fn is_gate_shut(&self, state: &State) -> bool {
        let Some(gate) = &self.gate else {
            return false;
        };
        let Some(tally) = state
            .nodes
            .get(&gate.check)
            .and_then(crate::gate::latest_tally)
        else {
            return false;
        };
        let counts = GateCounts::whole_dataset(tally);
        gate.block_reason(&self.dataset, Some(counts)).is_some()
    }

    /// Returns the name of the check that gates this input.
    pub(crate) fn gate_check(&self) -> Option<&str> {
        self.gate.as_ref().map(|gate| gate.check.as_str())
    }
}
