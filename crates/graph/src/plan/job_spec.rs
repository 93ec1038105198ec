//! Describes a job that the plan has decided on: the versions that it reads, and which rows.

use plimsoll_contract::{
    Cause, InputSnapshot, Job, JobSpec, Partition, Provisional, Scope, Window,
};
use plimsoll_invalidation::{Calendar, Policy};

use super::context::NodeContext;
use super::input_state::InputState;
use crate::PendingReason;

impl NodeContext<'_> {
    /// Describes a job for the node's whole dataset.
    pub(super) fn job(&self, cause: Cause, reason: impl Into<String>) -> JobSpec {
        self.scoped_job(None, cause, reason)
    }

    /// Describes a job on the current versions of the inputs, for one partition or for everything.
    pub(super) fn scoped_job(
        &self,
        partition: Option<Window>,
        cause: Cause,
        reason: impl Into<String>,
    ) -> JobSpec {
        let upstream = self.upstream_versions.iter();
        let inputs = upstream
            .map(|&(name, version)| (name.to_owned(), version))
            .collect();

        let mut job = JobSpec::new(&self.node.name, self.node.logic.clone(), inputs, reason);
        job.cause = cause;
        job.observed = self.observed.cloned();
        job.failure_streak = self.failure_streak();
        job.scope = self.scope(partition);
        job
    }

    /// Returns a job's *scope*: which rows of each input it reads, and what its success means for
    /// completeness.
    fn scope(&self, partition: Option<Window>) -> Scope {
        let mut scope = Scope::default();
        for input in &self.inputs {
            self.add_completeness(&mut scope, input);
            if let Some(partition) = partition {
                add_partition_range(&mut scope, input, partition);
            }
            // Versions alone do not show which partition a change touched, or when it came.
            if partition.is_some() || *input.policy() != Policy::Always {
                add_watch(&mut scope, input);
            }
        }

        let may_hold_back = !scope.released_versions.is_empty();
        if may_hold_back && let Some(success) = self.last_success() {
            scope.earlier_snapshots = earlier_snapshots(success);
        }

        if let Some(window) = partition
            && let Some(partitioning) = self.node.job_partitioning()
        {
            scope.partition = Some(self.describe_partition(window, &partitioning.calendar));
        }

        // A partition's job gets the node no further while another partition is pending, or while
        // rows may yet be held back from this one.
        let brings_up_to_date = match partition {
            Some(window) => !may_hold_back && self.is_last_pending(window),
            None => true,
        };
        if brings_up_to_date {
            scope
                .completeness_on_success
                .clone_from(&self.inherited_completeness);
        }
        scope
    }

    /// Tells the job how far the input is complete, and which of its rows are released.
    fn add_completeness(&self, scope: &mut Scope, input: &InputState<'_>) {
        let name = input.name();
        if self.node.completeness.is_read_by_jobs {
            scope
                .input_completeness
                .insert(name.into(), input.completeness.clone());
        }

        let Some(released_version) = input.released_version else {
            return;
        };
        scope
            .released_versions
            .insert(name.into(), released_version);

        // A held row keeps its verdict only while the check's rules stay the same.
        if let Some(check) = input
            .options
            .gate_check()
            .and_then(|check| self.dag.node(check))
        {
            scope.gate_rules.insert(name.into(), check.logic.clone());
        }
    }

    fn describe_partition(&self, window: Window, calendar: &Calendar) -> Partition {
        let provisional = if self.now < window.to {
            Some(Provisional::Open)
        } else if !self.are_inputs_complete(window) {
            Some(Provisional::Incomplete)
        } else {
            None
        };
        let name = calendar.partition_name(window.from);
        let mut partition = Partition::new(name, window, calendar.to_string(), provisional);

        partition.is_vacant = self.input_lacking(window).is_some()
            || self
                .find_build(window)
                .is_some_and(|build| self.is_cut_off(build));
        partition
    }

    /// Whether no other partition is pending, apart from those that `invalidate: never` keeps.
    fn is_last_pending(&self, window: Window) -> bool {
        let mut pending = self.backlog.pending.iter();
        pending
            .all(|other| other.window == window || other.reason == PendingReason::KeptWithOldLogic)
    }
}

/// Tells a partition's job which range of the input it reads, and through what kind of gate.
fn add_partition_range(scope: &mut Scope, input: &InputState<'_>, partition: Window) {
    if let Some(range) = input.range_for(partition) {
        scope.ranges.insert(input.name().into(), range);
    }
    if let Some(gate) = &input.options.gate {
        scope.gate_modes.insert(input.name().into(), gate.mode());
    }
}

/// Asks the store to record the next change to the input, or to the verdicts at its gate.
fn add_watch(scope: &mut Scope, input: &InputState<'_>) {
    let name = input.name();
    scope.watched.insert(name.into(), name.into());
    if let Some(check) = input.options.gate_check() {
        scope.watched.insert(check.into(), name.into());
    }
}

/// Returns the input versions that earlier jobs read, oldest first: those that the last success
/// still needed, and then the ones that it read. A row that is held back keeps its state from
/// these.
fn earlier_snapshots(success: &Job) -> Vec<InputSnapshot> {
    let mut latest = InputSnapshot::default();
    latest.inputs.clone_from(&success.spec.inputs);
    latest
        .released_versions
        .clone_from(&success.spec.scope.released_versions);
    latest.gate_rules.clone_from(&success.spec.scope.gate_rules);

    let mut snapshots = success.outcome.withheld.snapshots_in_use.clone();
    snapshots.push(latest);
    snapshots.dedup();
    snapshots
}
