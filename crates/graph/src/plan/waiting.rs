//! Which input, if any, a node waits for because that input is about to change.
//!
//! In `plimsoll run`, a node simply waits until all of its inputs have settled. Under a server that
//! may never happen, since inputs can take turns at running for ever. So there a node waits for one
//! job of each input and no more, and may go ahead of a slow input with that input's last good
//! data.

use plimsoll_contract::{Cause, Job, JobSpec, Timestamp, Version};

use super::summary::Activity;
use super::{InputVersions, Planned};
use crate::{PlanMode, Trigger};

/// The search for a shared ancestor gives up, and assumes that there is one, after visiting this
/// many nodes. That keeps a plan linear in the size of the graph.
const MAX_ANCESTOR_SEARCH: usize = 64;

impl Planned<'_> {
    /// Returns the index of an input that the node at `reader` should wait for.
    ///
    /// `job` is the job that the node would start, if it is due.
    pub(super) fn input_to_wait_for(&self, reader: usize, job: Option<&JobSpec>) -> Option<usize> {
        let inputs = self.dag.upstream_of(reader).iter().copied();
        let mut unsettled = inputs.filter(|&input| self.activity(input) != Activity::Settled);

        let job = match job {
            Some(job) if self.mode == PlanMode::Serve => job,
            _ => return unsettled.next(),
        };

        // An input that has rebuilt only half of its partitions has no consistent data to go ahead
        // with.
        let runs_by_partition =
            |&input: &usize| self.dag.nodes()[input].job_partitioning().is_some();
        if let Some(input) = unsettled.clone().find(runs_by_partition) {
            return Some(input);
        }

        // A scheduled or requested job wants data from after the time of its cause, so it waits for
        // each input that has not caught up since then.
        if let Cause::Schedule(time) | Cause::Request(time) = job.cause {
            return unsettled.find(|&input| self.summaries[input].caught_up_at < Some(time));
        }

        let new_data = NewData::for_reader(self, reader);
        unsettled.find(|&input| new_data.is_worth_waiting_for(input) || new_data.would_mix(input))
    }

    fn activity(&self, index: usize) -> Activity {
        self.summaries[index].activity
    }

    /// Whether a node depends, directly or not, on any of these nodes. They must be sorted.
    fn descends_from_any(&self, index: usize, ancestors: &[usize]) -> bool {
        debug_assert!(ancestors.is_sorted(), "the search relies on the order");

        let mut found = vec![index];
        let mut next = 0;
        while let Some(&node) = found.get(next) {
            for &input in self.dag.upstream_of(node) {
                if ancestors.binary_search(&input).is_ok() || found.len() > MAX_ANCESTOR_SEARCH {
                    return true;
                }
                // A node that comes before all the ancestors cannot depend on one.
                let may_descend = ancestors.first().is_some_and(|&first| first < input);
                if may_descend && !found.contains(&input) {
                    found.push(input);
                }
            }
            next += 1;
        }
        false
    }
}

/// Which inputs have new data for a node that is due under a server.
struct NewData<'a> {
    planned: &'a Planned<'a>,
    /// The versions that the reader's last success read.
    read_versions: Option<&'a InputVersions>,
    /// The sorted indexes of the inputs that have another version by now.
    changed_inputs: Vec<usize>,
    /// Whether the reader may start on the new data that it has, though other inputs are busy.
    may_go_ahead: bool,
    /// When the last of the inputs first had new data, as far as their latest jobs show.
    due_since: Option<Timestamp>,
}

impl<'a> NewData<'a> {
    fn for_reader(planned: &'a Planned<'a>, reader: usize) -> Self {
        let last_success = planned.states[reader].last_success.as_ref();
        let mut new_data = Self {
            planned,
            read_versions: last_success.map(|job| &job.spec.inputs),
            changed_inputs: Vec::new(),
            may_go_ahead: false,
            due_since: None,
        };

        let takes_any_input = matches!(planned.dag.nodes()[reader].trigger, Trigger::AnyUpstream);
        for &input in planned.dag.upstream_of(reader) {
            if new_data.read_version(input) != Some(planned.states[input].version) {
                new_data.changed_inputs.push(input);
                if takes_any_input && planned.activity(input) != Activity::Busy {
                    new_data.may_go_ahead = true;
                }
            }
            if !new_data.has_run_again(input) {
                let ended_at = new_data.last_success(input).and_then(|job| job.ended_at);
                new_data.due_since = new_data.due_since.max(ended_at);
            }
        }
        new_data
    }

    /// Whether the input is busy with a job whose result the reader should have.
    fn is_worth_waiting_for(&self, input: usize) -> bool {
        self.planned.activity(input) == Activity::Busy
            && !self.may_go_ahead
            && !self.has_had_its_turn(input)
    }

    /// Whether the input has finished a job since the reader became due.
    ///
    /// The reader waits for one job of each input, or inputs that take turns would starve it. A
    /// backfill counts as one job, however many parts it has.
    fn has_had_its_turn(&self, input: usize) -> bool {
        let ended_at = self.last_success(input).and_then(|job| job.ended_at);
        self.has_run_again(input)
            && ended_at > self.due_since
            && self.planned.states[input]
                .agenda
                .pending_backfill
                .is_empty()
    }

    /// Whether the input has yet to process a change that the reader gets through another input.
    ///
    /// Such an input is not merely slow: to go ahead would mix its old data with the new.
    fn would_mix(&self, input: usize) -> bool {
        // An input that has delivered new data, and has not started again, has had its turn.
        let has_delivered = self.changed_inputs.binary_search(&input).is_ok()
            && self.planned.activity(input) == Activity::Pending;
        !has_delivered
            && self.planned.summaries[input].is_catching_up
            && self.planned.descends_from_any(input, &self.changed_inputs)
    }

    /// Whether the input's last success came after the one that first gave the reader new data.
    fn has_run_again(&self, input: usize) -> bool {
        match (self.last_success(input), self.read_version(input)) {
            (Some(job), Some(read_version)) => job.base_version > read_version,
            _ => false,
        }
    }

    fn read_version(&self, input: usize) -> Option<Version> {
        self.read_versions?
            .get(self.planned.dag.name_of(input))
            .copied()
    }

    fn last_success(&self, input: usize) -> Option<&'a Job> {
        self.planned.states[input].last_success.as_ref()
    }
}
