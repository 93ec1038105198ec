//! What a node's gates keep from it, over all of its partitions.

use plimsoll_contract::{Tally, Timestamp};
use plimsoll_graph::{Input, Node, OnFailure};

use crate::Survey;

impl Survey {
    /// How many rows a node's quarantine gates hold back.
    ///
    /// They are counted from the checks' standing verdicts. A job sees only its own partition, and a sum over
    /// jobs would count a row once for each partition that reads it.
    pub fn quarantined(&self, name: &str) -> u64 {
        let Some((node, success)) = self
            .plan
            .dag
            .node(name)
            .zip(self.state(name).last_success.as_ref())
        else {
            return 0;
        };
        if self.project.reads_quarantine(name) {
            return 0;
        }
        let mut count = 0;
        for input in &node.inputs {
            let Some(gate) = input
                .gate
                .as_ref()
                .filter(|gate| gate.on_failure == OnFailure::Quarantine)
            else {
                continue;
            };
            let check = self.state(&gate.check);
            // It has not taken in the latest verdicts, so its output lacks what its last job held back.
            if node.builds().is_none()
                && success.spec.inputs.get(&gate.check) != Some(&check.version)
            {
                return success.outcome.quarantined;
            }
            let tally = check
                .last_success
                .as_ref()
                .and_then(|job| job.outcome.tally.as_ref());
            count += tally.map_or(0, |tally| {
                withheld_from(tally, self.first_read(node, input))
            });
        }
        count
    }

    /// When the first partition of an input that a node reads begins, if its `start` leaves some out.
    pub fn first_read(&self, node: &Node, input: &Input) -> Option<Timestamp> {
        let partitioning = node.builds()?;
        let first = partitioning.calendar.at(partitioning.start?)?;
        let range = partitioning.calendar.reach(first, input.reach)?;
        let calendar = &self
            .plan
            .dag
            .node(&input.dataset)?
            .partitioning
            .as_ref()?
            .calendar;
        calendar.at(range.from).map(|window| window.from)
    }
}

/// The rows that do not pass, less those in the partitions before `first_read`.
fn withheld_from(tally: &Tally, first_read: Option<Timestamp>) -> u64 {
    let end = first_read.unwrap_or(Timestamp::MIN);
    let unread = tally
        .failing_in
        .range(..end)
        .chain(tally.unchecked_in.range(..end));
    (tally.failing + tally.unchecked).saturating_sub(unread.map(|(_, count)| count).sum())
}
