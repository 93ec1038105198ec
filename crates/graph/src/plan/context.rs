//! All that the plan knows of one node. Most rules of the plan are methods of [`NodeContext`].
//!
//! A node's *completeness* is the time through which its data reflects its *origins*, which are the
//! nodes that bring data in. Its *logic* is a digest of its options. A *tick* is a time at which
//! its schedule fires.
//!
//! A *run* is one `plimsoll run`, as opposed to a server. An input's *policy* is its `invalidate`
//! option, which may delay or ignore a change.

use plimsoll_contract::{Completeness, Digest, Job, JobId, NodeState, Timestamp, Version};

use super::input_state::InputState;
use super::partitions::Backlog;
use super::{InputVersions, Planned};
use crate::{Dag, Node, PlanMode, State, Trigger};

/// One node, with its stored state and the current state of its inputs.
pub(super) struct NodeContext<'a> {
    pub(super) dag: &'a Dag,
    /// The node's index in the graph.
    pub(super) index: usize,
    pub(super) node: &'a Node,
    pub(super) state: &'a NodeState,
    /// The state of each input, in the order of [`Node::inputs`]. Only a paused node lacks any.
    pub(super) inputs: Vec<InputState<'a>>,
    /// The indexes in `inputs` of those that have a policy or may hold rows back. Few do, so the
    /// rules for them need not search every input.
    pub(super) delaying_inputs: Vec<usize>,
    /// The name and current version of each node directly upstream, including the gates' checks.
    pub(super) upstream_versions: Vec<(&'a str, Version)>,
    /// The completeness that the node has once it is up to date. It is `None` if the node is an
    /// origin itself, or if its completeness is not wanted.
    pub(super) inherited_completeness: Option<Completeness>,
    /// The partitions that are not up to date, if the node runs once for each partition.
    pub(super) backlog: Backlog,
    /// The digest of the node's external data, if that has been polled since its last job.
    pub(super) observed: Option<&'a Digest>,
    pub(super) mode: PlanMode,
    pub(super) now: Timestamp,
    /// Ticks and pushes after this time do not make the node due.
    pub(super) due_cutoff: Timestamp,
}

impl<'a> NodeContext<'a> {
    /// Gathers what is known of the node at `index`. All earlier nodes must have been planned.
    pub(super) fn new<'planned: 'a>(
        planned: &Planned<'planned>,
        state: &'a State,
        index: usize,
        now: Timestamp,
    ) -> Self {
        let dag = planned.dag;
        let node = &dag.nodes()[index];
        let inputs = InputState::for_reader(planned, index);
        let delaying_inputs = (0..inputs.len())
            .filter(|&index| inputs[index].may_delay())
            .collect();
        let upstream = dag.upstream_of(index).iter();
        let upstream_versions = upstream
            .map(|&input| (dag.name_of(input), planned.states[input].version))
            .collect();

        let mut context = Self {
            dag,
            index,
            node,
            state: planned.states[index],
            inputs,
            delaying_inputs,
            upstream_versions,
            inherited_completeness: None,
            backlog: Backlog::default(),
            observed: state.observed.get(&node.name),
            mode: state.mode,
            now,
            due_cutoff: state.due_cutoff.unwrap_or(now),
        };
        if planned.is_completeness_wanted[index] {
            context.inherited_completeness = planned.inherited_completeness(index);
        }
        if let Some(partitioning) = node.job_partitioning()
            && node.paused.is_none()
        {
            context.backlog = context.find_backlog(partitioning);
        }
        context
    }

    pub(super) fn last_success(&self) -> Option<&'a Job> {
        self.state.last_success.as_ref()
    }

    pub(super) fn is_manual(&self) -> bool {
        matches!(self.node.trigger, Trigger::Manual)
    }

    /// Whether the node's output reflects its current logic and inputs, and has not expired.
    ///
    /// A change that the input's policy ignores does not count against that.
    pub(super) fn is_current(&self) -> bool {
        if self.node.job_partitioning().is_some() {
            return self.last_success().is_some() && !self.backlog.is_behind;
        }
        if self.node.is_view {
            return true;
        }
        let Some(success) = self.last_success() else {
            return false;
        };
        success.spec.logic == self.node.logic
            && self.input_changes(success).next().is_none()
            && self
                .job_expiry(success)
                .is_none_or(|expiry| self.now < expiry)
    }

    /// Whether a change to the node's external data, or a push, can make it due.
    ///
    /// A scheduled source normally waits for its tick, but `plimsoll run` polls it regardless.
    pub(super) fn reacts_to_external_data(&self) -> bool {
        let is_polled_by_run =
            self.node.is_source && !self.is_manual() && matches!(self.mode, PlanMode::Run(_));
        self.node.trigger.follows_upstream() || is_polled_by_run
    }

    /// Whether the plan is for a [run](crate::PlanMode::Run) that began after this job.
    pub(super) fn predates_this_run(&self, job: JobId) -> bool {
        matches!(self.mode, PlanMode::Run(last_before_run) if job <= last_before_run)
    }

    /// Returns the first tick of the node's schedule that its jobs have not used up.
    ///
    /// A node that has never run has none, since its first run is due at once.
    pub(super) fn next_tick(&self) -> Option<Timestamp> {
        let Trigger::Schedule(schedule) = &self.node.trigger else {
            return None;
        };
        let agenda = &self.state.agenda;
        let used_through = match agenda.last_update {
            Some(update) => update.ticks_used_through,
            None => self.state.last.as_ref()?.ended_at?,
        };
        schedule.next_after(used_through, agenda.anchor.unwrap_or(used_through))
    }

    /// Returns the last version that each input lets through, of those that may hold rows back.
    pub(super) fn released_versions(&self) -> InputVersions {
        let mut versions = InputVersions::new();
        for input in &self.inputs {
            if let Some(version) = input.released_version {
                versions.insert(input.name().into(), version);
            }
        }
        versions
    }
}
