//! What makes a built partition out of date, apart from changes to its inputs' rows.
//!
//! A partition is *frozen* if an input's `invalidate` policy comes to the rule `never` for it. It
//! then stays as it is through edits to the node. A new gate, or a verdict whose status has
//! *flipped*, still rebuilds it, since gates fail closed. The one exception is a frozen partition
//! that its inputs have lost, which could not be built again.

use plimsoll_contract::{PartitionBuild, Window};
use plimsoll_invalidation::AppliedRule;

use crate::PendingReason;
use crate::plan::context::NodeContext;
use crate::plan::input_state::InputState;

impl NodeContext<'_> {
    /// Returns why an edit to the project calls for the partition to be built again, if one does.
    pub(super) fn edit_since(&self, build: &PartitionBuild) -> Option<PendingReason> {
        if self.is_cut_off(build) {
            return Some(PendingReason::BeforeStart);
        }
        // A node's gates are part of its logic, so they are the same if that is.
        if build.logic == self.node.logic || self.is_irreplaceable(build) {
            return None;
        }
        if let Some(input) = self
            .inputs
            .iter()
            .position(|input| has_new_gate(input, build))
        {
            return Some(PendingReason::NewGate(input));
        }
        if self.is_frozen(build) {
            None
        } else {
            Some(PendingReason::NewLogic)
        }
    }

    /// Returns the index of an input on whose rows a verdict has flipped since the build.
    pub(super) fn input_with_flip_since(&self, build: &PartitionBuild) -> Option<usize> {
        let input = self
            .inputs
            .iter()
            .position(|input| has_flip(input, build))?;
        if self.is_irreplaceable(build) {
            None
        } else {
            Some(input)
        }
    }

    /// Returns the index of an input whose gate is shut for the partition, and whose check has
    /// findings that belong to no partition.
    pub(super) fn input_shut_for_all_partitions(&self, window: Window) -> Option<usize> {
        self.inputs.iter().position(|input| {
            input.has_findings_outside_partitions()
                && input.block_reason_for_partition(window).is_some()
        })
    }

    /// Whether the partition is to be removed, because the node's `start` has moved past it.
    pub(in crate::plan) fn is_cut_off(&self, build: &PartitionBuild) -> bool {
        let start = self
            .node
            .job_partitioning()
            .and_then(|partitioning| partitioning.start);
        start.is_some_and(|start| build.window.from < start) && !self.is_frozen(build)
    }

    /// Whether the rule `never` applies to the partition, for any input.
    ///
    /// One input is enough, since a rebuild would take in the changes that its rule ignores.
    pub(in crate::plan) fn is_frozen(&self, build: &PartitionBuild) -> bool {
        self.inputs
            .iter()
            .any(|input| self.rule_for(input, build) == AppliedRule::Never)
    }

    /// Returns the part of an input's policy that applies to a partition of this age.
    pub(super) fn rule_for(&self, input: &InputState<'_>, build: &PartitionBuild) -> AppliedRule {
        input
            .policy()
            .evaluate(build.planned_at, Some(build.window.to), self.now)
            .rule
    }

    /// Whether the partition is frozen and its inputs have lost it, so that a rebuild would destroy
    /// the only copy.
    fn is_irreplaceable(&self, build: &PartitionBuild) -> bool {
        self.is_frozen(build) && self.input_lacking(build.window).is_some()
    }
}

/// Whether the input has a gate that can stop rows, and that the build did not pass through.
fn has_new_gate(input: &InputState<'_>, build: &PartitionBuild) -> bool {
    let Some(gate) = &input.options.gate else {
        return false;
    };
    let has_new_check = !build.read_versions.contains_key(&gate.check);
    let has_new_mode = build
        .gate_modes
        .get(input.name())
        .is_some_and(|mode| *mode != gate.mode());
    gate.is_enforced() && (has_new_check || has_new_mode)
}

/// Whether a verdict on a row that the build read of this input may have flipped since.
fn has_flip(input: &InputState<'_>, build: &PartitionBuild) -> bool {
    // A change without a version is one to the verdicts at the input's gate.
    let mut changes = build.pending_changes.iter();
    let has_new_verdicts =
        changes.any(|change| change.input == input.name() && change.version.is_none());
    has_new_verdicts
        && input.may_have_flipped_since(&build.read_versions, input.range_for(build.window))
}
