//! Decides whether one partition is due, waiting or up to date.
//!
//! A built partition may have several reasons to be built again. Each `consider_*` method offers
//! one, with the time at which it makes the partition due, and the earliest wins. The node's
//! trigger may then put that time off, and an input may still stand in the way.
//!
//! An input's *policy* is its `invalidate` option, which may delay or ignore a change. A build is
//! *provisional* if it was made before its period was over, or before its inputs were complete
//! through it. A verdict *flips* when a row that was validated before gets another status.

use plimsoll_contract::{PartitionBuild, PendingChange, Provisional, Timestamp, Window};
use plimsoll_invalidation::AppliedRule;

use super::Backlog;
use super::readiness::BuildKind;
use crate::plan::context::NodeContext;
use crate::{PendingPartition, PendingReason, Trigger};

/// One reason for a partition to be pending.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) reason: PendingReason,
    /// When the reason makes the partition due, or `None` if time alone will not do that.
    pub(super) due_at: Option<Timestamp>,
}

impl NodeContext<'_> {
    /// Adds a partition that has never been built to the backlog.
    pub(super) fn assess_unbuilt(&self, window: Window, backlog: &mut Backlog) {
        let mut assessment = Assessment::new(self, window, backlog);
        assessment.consider_first_build();
        assessment.conclude(None);
    }

    /// Adds a built partition to the backlog, unless it is up to date.
    pub(super) fn assess_built(&self, build: &PartitionBuild, backlog: &mut Backlog) {
        // Of two reasons that fall due at the same time, the one that is offered first is given.
        let mut assessment = Assessment::new(self, build.window, backlog);
        assessment.consider_edit(build);
        for change in &build.pending_changes {
            assessment.consider_change(change);
        }
        assessment.consider_flipped_verdict(build);
        assessment.consider_held_rows(build);
        assessment.consider_lost_input(build);
        assessment.consider_provisional(build);
        assessment.consider_clock(build);
        assessment.consider_old_logic(build);
        assessment.consider_findings_outside_partitions();
        assessment.conclude(Some(build));
    }

    /// Returns when the node's trigger first lets it do work that is wanted at `time`.
    fn first_chance(&self, time: Timestamp) -> Option<Timestamp> {
        let agenda = &self.state.agenda;

        // A request covers all that was wanted when it was made, however many jobs that takes.
        if agenda.last_requested_at >= Some(time) {
            return Some(time);
        }
        match (&self.node.trigger, agenda.anchor) {
            (Trigger::Manual, _) => None,
            (Trigger::Schedule(schedule), Some(anchor)) if anchor < time => {
                schedule.next_after(time, anchor)
            }
            // Under a schedule, work that was wanted before the node's first job belongs to its
            // first run, which does not wait for the schedule.
            _ => Some(time),
        }
    }

    /// Returns the index of the input that reads the named dataset.
    fn input_index(&self, name: &str) -> Option<usize> {
        self.inputs.iter().position(|input| input.name() == name)
    }
}

/// What has been found out about one partition so far.
struct Assessment<'a> {
    context: &'a NodeContext<'a>,
    backlog: &'a mut Backlog,
    window: Window,
    /// The reason that makes the partition due first.
    earliest: Option<Candidate>,
    /// Whether the partition lacks a change to its inputs or to the node's logic.
    lacks_change: bool,
    /// Whether the node has been edited in a way that calls for a rebuild.
    was_edited: bool,
    /// Whether the partition may have rows that its gate would not let through now.
    may_have_unchecked_rows: bool,
}

impl<'a> Assessment<'a> {
    fn new(context: &'a NodeContext<'a>, window: Window, backlog: &'a mut Backlog) -> Self {
        Self {
            context,
            backlog,
            window,
            earliest: None,
            lacks_change: false,
            was_edited: false,
            may_have_unchecked_rows: false,
        }
    }

    /// Keeps this reason if it is the first, or makes the partition due sooner than those so far.
    fn offer(&mut self, reason: PendingReason, due_at: Option<Timestamp>) {
        let is_sooner = match (self.earliest, due_at) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(earliest), Some(time)) => earliest.due_at.is_none_or(|earliest| time < earliest),
        };
        if is_sooner {
            self.earliest = Some(Candidate { reason, due_at });
        }
    }

    /// A new partition is wanted once its period has begun, and its inputs' first rows have come.
    fn consider_first_build(&mut self) {
        let mut wanted_at = self.window.from;
        for input in &self.context.inputs {
            if let Some(range) = input.range_for(self.window)
                && let Some(first) = input.partitions_in(range).first()
            {
                wanted_at = wanted_at.max(first.first_row_at.min(self.context.now));
            }
        }
        self.offer(PendingReason::Unbuilt, Some(wanted_at));
        self.lacks_change = true;
    }

    /// An edit to the node's logic, gates or `start` makes the partition due at once.
    fn consider_edit(&mut self, build: &PartitionBuild) {
        let Some(reason) = self.context.edit_since(build) else {
            return;
        };
        self.offer(reason, Some(build.planned_at));
        self.lacks_change = true;
        self.was_edited = true;
        if matches!(reason, PendingReason::NewGate(_)) {
            self.may_have_unchecked_rows = true;
        }
    }

    /// A change to an input makes the partition due when the input's policy says so.
    fn consider_change(&mut self, change: &PendingChange) {
        let context = self.context;
        let Some(index) = context.input_index(&change.input) else {
            return;
        };
        let input = &context.inputs[index];

        let decision =
            input
                .policy()
                .evaluate(change.changed_at, Some(self.window.to), context.now);
        self.backlog
            .reconsider_at(decision.holds_until, context.now);
        let Some(mut due_at) = decision.due_at else {
            return;
        };

        // A rebuild would not see a change that is still held back.
        if let Some(released) = input.released_version
            && let Some(changed) = change.version
            && released < changed
        {
            self.offer(PendingReason::HeldBack(index), None);
            return;
        }

        // A request that came after the change cuts the policy's wait short.
        if let Some(requested_at) = context.state.agenda.last_requested_at
            && requested_at >= change.changed_at
        {
            due_at = due_at.min(requested_at);
        }

        let reason = PendingReason::Changed {
            input: index,
            partition: change.partition,
            since: change.changed_at,
            rule: decision.rule,
        };
        self.offer(reason, Some(due_at));
        self.lacks_change = true;
    }

    /// A flipped verdict makes the partition due under any policy, or it would keep a failing row.
    fn consider_flipped_verdict(&mut self, build: &PartitionBuild) {
        let Some(input) = self.context.input_with_flip_since(build) else {
            return;
        };
        let new_verdicts = build
            .pending_changes
            .iter()
            .filter(|change| change.version.is_none());
        let first_changed_at = new_verdicts
            .map(|change| change.changed_at.min(self.context.now))
            .min();
        self.offer(PendingReason::VerdictFlipped(input), first_changed_at);
        self.lacks_change = true;
        self.may_have_unchecked_rows = true;
    }

    /// A partition that was built with rows held back is due once that input releases more.
    fn consider_held_rows(&mut self, build: &PartitionBuild) {
        for (name, released_then) in &build.held_inputs {
            let Some(index) = self.context.input_index(name) else {
                continue;
            };
            let released_now = self.context.inputs[index].released_version;
            let has_released_more = released_now.is_none_or(|version| version > *released_then);
            self.offer(
                PendingReason::HeldBack(index),
                has_released_more.then_some(build.planned_at),
            );
        }
    }

    /// A partition that its inputs have lost is removed, though no change has been recorded.
    ///
    /// Only the rule `always` does that. Any other goes by the time of a recorded change.
    fn consider_lost_input(&mut self, build: &PartitionBuild) {
        if !build.pending_changes.is_empty() {
            return;
        }
        let Some(index) = self.context.input_lacking(self.window) else {
            return;
        };
        let rule = self.context.rule_for(&self.context.inputs[index], build);
        if rule == AppliedRule::Always {
            self.offer(PendingReason::GoneFromInput(index), Some(build.planned_at));
        }
    }

    /// A provisional build is made again, under any policy, once it can be final.
    fn consider_provisional(&mut self, build: &PartitionBuild) {
        let Some(provisional) = build.provisional else {
            return;
        };
        let due_at = match provisional {
            Provisional::Open => Some(self.window.to),
            _ => self
                .context
                .are_inputs_complete(self.window)
                .then_some(build.planned_at),
        };
        self.offer(PendingReason::Provisional(provisional), due_at);

        // That rebuild will take in every change, even one that the policy ignores.
        if !build.pending_changes.is_empty() {
            self.lacks_change = true;
        }
    }

    /// A partition whose rows depend on the time is made again as time passes.
    fn consider_clock(&mut self, build: &PartitionBuild) {
        let now = self.context.now;
        match self.context.build_expiry(build) {
            Some(expiry) if expiry <= now => self.offer(PendingReason::TimePassed, Some(expiry)),
            later => self.backlog.reconsider_at(later, now),
        }
    }

    /// A partition that keeps its old logic is never due for that, but is listed as pending.
    fn consider_old_logic(&mut self, build: &PartitionBuild) {
        if build.logic != self.context.node.logic {
            self.offer(PendingReason::KeptWithOldLogic, None);
        }
    }

    /// A failing row that is in no partition could belong to this one. That overrules every other
    /// reason, since no rebuild can get past the gate.
    fn consider_findings_outside_partitions(&mut self) {
        let Some(input) = self.context.input_shut_for_all_partitions(self.window) else {
            return;
        };
        self.earliest = Some(Candidate {
            reason: PendingReason::GateShut(input),
            due_at: None,
        });
        self.lacks_change = true;
        self.backlog.has_unchecked_build = true;
    }

    /// Adds the partition to the backlog, if any reason has been offered.
    fn conclude(self, build: Option<&PartitionBuild>) {
        let Some(wanted) = self.earliest else {
            return;
        };
        let now = self.context.now;
        let due_at = wanted.due_at.and_then(|time| self.apply_trigger(time));

        let mut partition = PendingPartition {
            window: self.window,
            is_due: false,
            reason: wanted.reason,
            built_at: build.map(|build| build.planned_at),
            due_at,
        };
        if due_at.is_some_and(|time| time <= now) {
            let kind = if build.is_some() {
                BuildKind::Repeat
            } else {
                BuildKind::First
            };
            if let Some(obstacle) = self.find_obstacle(wanted.reason, kind) {
                partition.reason = obstacle.reason;
                partition.due_at = obstacle.due_at;
            } else {
                partition.is_due = true;
                partition.due_at = None;
            }
        }
        self.add_to_backlog(partition);
    }

    /// Returns when the partition is due under the node's trigger, if it is wanted at `time`.
    fn apply_trigger(&self, time: Timestamp) -> Option<Timestamp> {
        // An edit does not wait for the tick of a schedule.
        if self.was_edited && !self.context.is_manual() {
            return Some(time.min(self.context.now));
        }
        self.context.first_chance(time)
    }

    fn find_obstacle(&self, reason: PendingReason, kind: BuildKind) -> Option<Candidate> {
        // Removing a partition reads no input, so no input can stand in its way.
        if reason == PendingReason::BeforeStart {
            return None;
        }
        self.context.find_obstacle(self.window, kind)
    }

    fn add_to_backlog(self, partition: PendingPartition) {
        let backlog = self.backlog;
        if self.may_have_unchecked_rows && matches!(partition.reason, PendingReason::GateShut(_)) {
            backlog.has_unchecked_build = true;
        }
        if self.lacks_change || partition.is_due {
            backlog.is_behind = true;

            let awaits_input = matches!(
                partition.reason,
                PendingReason::InputIncomplete(_) | PendingReason::MissingFromInput(_)
            );
            if partition.built_at.is_some() || !awaits_input {
                backlog.is_behind_in_past = true;
            }
        }
        backlog.reconsider_at(partition.due_at, self.context.now);
        backlog.pending.push(partition);
    }
}
