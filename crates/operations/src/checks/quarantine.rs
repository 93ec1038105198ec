//! Counts the rows that a node's quarantine gates keep from it, over all of its partitions.
//!
//! The counts come from each check's *tally*, which holds the totals of its current verdicts.

use plimsoll_contract::{Tally, Timestamp};
use plimsoll_graph::{Input, Node, OnFailure};

use crate::Survey;

impl Survey {
    /// Returns the number of rows that a node's quarantine gates hold back.
    ///
    /// The count comes from the checks' current verdicts. A job sees only one partition, and a
    /// sum over jobs would count a row once for each partition that reads it.
    pub(crate) fn quarantined_count(&self, name: &str) -> u64 {
        let Some(node) = self.plan.dag.node(name) else {
            return 0;
        };
        let Some(last_success) = &self.state(name).last_success else {
            return 0;
        };
        // A node that reads the quarantine gets exactly the rows that fail, so none is kept from
        // it.
        if self.project.reads_quarantine(name) {
            return 0;
        }

        let mut count = 0;
        for input in &node.inputs {
            let Some(check) = quarantine_check(input) else {
                continue;
            };
            // Until the node has read the latest verdicts, it lacks what its last job held back.
            let read_version = last_success.spec.inputs.get(check);
            if node.job_partitioning().is_none() && read_version != Some(&self.state(check).version)
            {
                return last_success.outcome.withheld.quarantined;
            }
            if let Some(tally) = self.tally(check) {
                count += count_withheld_rows(tally, self.first_read(node, input));
            }
        }
        count
    }

    /// Returns the start of the first partition of `input` that a node reads, if the node's
    /// `start` option leaves earlier ones out.
    pub(crate) fn first_read(&self, node: &Node, input: &Input) -> Option<Timestamp> {
        let partitioning = node.job_partitioning()?;
        let first_partition = partitioning.calendar.partition_at(partitioning.start?)?;
        let read_range = partitioning
            .calendar
            .input_range(first_partition, input.partition_range)?;

        let producer = self.plan.dag.node(&input.dataset)?;
        let input_calendar = &producer.partitioning.as_ref()?.calendar;
        Some(input_calendar.partition_at(read_range.from)?.from)
    }
}

/// Returns the check of an input's gate, if that gate quarantines the rows that fail.
pub(crate) fn quarantine_check(input: &Input) -> Option<&str> {
    match &input.gate {
        Some(gate) if gate.on_failure == OnFailure::Quarantine => Some(&gate.check),
        _ => None,
    }
}

/// Counts the rows that do not pass, apart from those in the partitions before `first_read`.
fn count_withheld_rows(tally: &Tally, first_read: Option<Timestamp>) -> u64 {
    let unread = ..first_read.unwrap_or(Timestamp::MIN);
    let failing = tally.failing_by_partition.range(unread);
    let unchecked = tally.unchecked_by_partition.range(unread);
    let unread_count = failing.chain(unchecked).map(|(_, count)| count).sum();
    (tally.failing + tally.unchecked).saturating_sub(unread_count)
}
