//! Whether a node's inputs have what one of its partitions needs.
//!
//! An input *drives* partitions if the node gets a partition wherever that input has one. Any other
//! input is only *looked up*.

use plimsoll_contract::{Timestamp, Window};

use super::assess::Candidate;
use crate::PendingReason;
use crate::plan::context::NodeContext;
use crate::plan::input_state::InputState;

/// Whether a partition has been built before. Only a first build waits for an input's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BuildKind {
    First,
    Repeat,
}

impl NodeContext<'_> {
    /// Returns what keeps a partition from being built now, and until when at least.
    pub(super) fn find_obstacle(&self, window: Window, kind: BuildKind) -> Option<Candidate> {
        for (index, input) in self.inputs.iter().enumerate() {
            let range = input.range_for(window);

            if kind == BuildKind::First
                && range.is_some_and(|range| input.must_be_awaited_for(range))
            {
                return Some(Candidate {
                    reason: PendingReason::MissingFromInput(index),
                    due_at: None,
                });
            }

            let end = range.unwrap_or(window).to;
            if input.options.waits_for_close && !self.has_closed(input, window, end) {
                let due_at = (end > self.now).then_some(end);
                return Some(Candidate {
                    reason: PendingReason::InputIncomplete(index),
                    due_at,
                });
            }

            if input.block_reason_for_partition(window).is_some() {
                return Some(Candidate {
                    reason: PendingReason::GateShut(index),
                    due_at: None,
                });
            }
        }
        None
    }

    /// Whether the time that a partition reads of an input, up to `end`, is over and complete.
    fn has_closed(&self, input: &InputState<'_>, partition: Window, end: Timestamp) -> bool {
        end <= self.now
            && input.completeness.time() >= Some(end)
            && !input.has_backfill_gap_for(partition)
    }

    /// Whether the inputs that are read by partition have all that they ever will for this one.
    pub(in crate::plan) fn are_inputs_complete(&self, window: Window) -> bool {
        let mut inputs = self
            .inputs
            .iter()
            .filter(|input| input.is_read_by_partition());
        inputs.all(|input| {
            input.completeness.time() >= Some(window.to) && !input.has_backfill_gap_for(window)
        })
    }

    /// Returns the index of an input that lacks what the partition needs, so that a run from
    /// scratch would not build it.
    ///
    /// A partition needs rows in at least one of the inputs that drive partitions. It also needs
    /// each input that is only looked up to have come as far as the partition.
    pub(in crate::plan) fn input_lacking(&self, window: Window) -> Option<usize> {
        let mut first_empty = None;
        let mut has_rows = false;
        for (index, input) in self.inputs.iter().enumerate() {
            let Some(range) = input.range_for(window) else {
                continue;
            };
            // Rows that were let through still count while their deletion is held back.
            if input.is_holding_back() {
                has_rows = true;
                continue;
            }

            let available = input.first_partition_after(range.from);
            if !input.drives_partitions {
                if available.is_none() && !input.policy().may_ignore() {
                    return Some(index);
                }
            } else if available.is_some_and(|partition| partition.from < range.to) {
                has_rows = true;
            } else {
                first_empty.get_or_insert(index);
            }
        }
        if has_rows { None } else { first_empty }
    }
}
