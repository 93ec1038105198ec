//! Overrules what a node would like to do, if something stands in its way.
//!
//! In order of precedence, a node starts no job while:
//!
//! 1. it has an active job,
//! 2. it is paused, or a node upstream is,
//! 3. a node upstream is *stopped*: it has failed, is blocked, or has never run and is not due,
//! 4. an input is about to change, or has never been built,
//! 5. a gate is *closed*: its check's verdicts are not current, or
//! 6. a gate is *shut*: the verdicts are current, and do not let the data through.

use plimsoll_contract::{Cause, Job, JobStatus, Task};

use super::Planned;
use super::context::NodeContext;
use super::proposal::Proposal;
use super::summary::{Activity, NodeSummary, Stop};
use crate::{Action, Pause, PlanMode};

/// Decides about one node, given the results for all the nodes upstream of it.
pub(super) struct Decider<'a> {
    pub(super) context: &'a NodeContext<'a>,
    planned: &'a Planned<'a>,
    /// Whether the node is paused, for any reason.
    pub(super) is_paused: bool,
    /// Whether the node's latest job has failed, and nothing calls for a retry yet.
    pub(super) has_failed: bool,
}

impl<'a> Decider<'a> {
    /// Returns what to do about the node, and what the nodes downstream need to know of it.
    pub(super) fn decide(
        context: &'a NodeContext<'a>,
        planned: &'a Planned<'a>,
    ) -> (Proposal, NodeSummary) {
        let pause = propose_pause(context, planned);
        let failure = context.failure_in_force();
        let decider = Self {
            context,
            planned,
            is_paused: pause.is_some(),
            has_failed: failure.is_some(),
        };

        let proposal = match decider.propose_while_busy() {
            Some(proposal) => proposal,
            None => pause.unwrap_or_else(|| decider.propose_while_free(failure)),
        };
        let summary = decider.summarize(&proposal.action);
        (proposal, summary)
    }

    /// Decides about a node that has an active job. Returns `None` if it has none.
    fn propose_while_busy(&self) -> Option<Proposal> {
        let state = self.context.state;
        if let Some(job) = state.lock_holder() {
            if self.is_for_later_tick(job) && state.active_scan_job().is_none() && !self.is_paused {
                return Some(Proposal::up_to_date());
            }
            return Some(self.keep_or_withdraw(job));
        }

        let scan_job = state.active_scan_job()?;
        if self.is_paused {
            return Some(self.keep_or_withdraw(scan_job));
        }
        // A historic scan does not hold the lock that keeps a node to one job at a time, so other
        // work may go on beside it.
        match self.context.propose_during_scan(scan_job) {
            Some(proposal) if self.find_blocker(&proposal).is_none() => Some(proposal),
            _ => Some(super::scans::wait_for_scan(scan_job)),
        }
    }

    /// Decides about a node that has no active job and is not paused.
    fn propose_while_free(&self, failure: Option<Proposal>) -> Proposal {
        let proposal = failure
            .or_else(|| self.context.propose_scan())
            .unwrap_or_else(|| self.context.propose());
        self.find_blocker(&proposal).unwrap_or(proposal)
    }

    /// Whether a server has started this job of a source for a scheduled time (a *tick*) after this
    /// run's start.
    ///
    /// The run ignores such a job. Otherwise a source that ticks often would keep it from ending.
    pub(super) fn is_for_later_tick(&self, job: &Job) -> bool {
        let context = self.context;
        let is_later = matches!(job.spec.cause, Cause::Schedule(tick) if tick > context.due_cutoff);
        is_later && context.node.is_source && context.mode != PlanMode::Serve
    }

    /// Waits for an active job, or withdraws it if it has not started and no longer should.
    fn keep_or_withdraw(&self, job: &Job) -> Proposal {
        if let Some(reason) = self.reason_to_withdraw(job) {
            return Proposal::new(Action::Withdraw(job.id), reason);
        }
        if let Some(time) = job.not_before
            && let Some(error) = &job.error
        {
            let reason = format!(
                "job {} is to be tried again at {time:.0}, after: {error}",
                job.id
            );
            return Proposal::new(Action::Running, reason).with_due_at(Some(time));
        }
        Proposal::new(Action::Running, format!("job {} is {}", job.id, job.status))
    }

    /// A queued job is withdrawn if what it was planned under no longer holds.
    fn reason_to_withdraw(&self, job: &Job) -> Option<&'static str> {
        if job.status != JobStatus::Queued {
            return None;
        }
        // An operator's order is carried out even by a paused node.
        if self.is_paused && !matches!(job.spec.task, Task::Order(_)) {
            return Some("the node was paused");
        }
        if job.spec.logic != self.context.node.logic {
            return Some("its options or rules changed");
        }
        if self
            .gate_checks()
            .any(|check| self.has_void_verdicts(check))
        {
            return Some("the verdicts at its gate no longer hold");
        }
        None
    }

    /// Whether a check has no verdicts, or only verdicts that have expired or were made under other
    /// rules.
    ///
    /// New rows do not make them void, since a queued job reads the versions that it has pinned.
    fn has_void_verdicts(&self, check: usize) -> bool {
        let Some(success) = &self.planned.states[check].last_success else {
            return true;
        };
        let has_other_rules = success.spec.logic != self.context.dag.nodes()[check].logic;
        let has_expired = success
            .outcome
            .validity
            .expires_at
            .is_some_and(|time| time <= self.context.now);
        has_other_rules || has_expired
    }

    /// Returns what takes the place of the proposal, if something upstream stands in its way.
    ///
    /// A node with nothing to do also waits if it follows its inputs, as it may be about to be due.
    fn find_blocker(&self, proposal: &Proposal) -> Option<Proposal> {
        if proposal.is_idle() && !self.context.node.trigger.follows_upstream() {
            return None;
        }
        if let Some(wait) = self.wait_for_stopped_node() {
            return Some(wait);
        }
        if let Some(input) = self
            .changing_input(proposal)
            .or_else(|| self.unbuilt_input())
        {
            return Some(self.wait_for(input).with_due_at(proposal.due_at));
        }
        match self.check_of_closed_gate() {
            Some(check) => self.block_at_closed_gate(check, proposal),
            None => self.block_at_shut_gate(),
        }
    }

    /// Nothing runs below a stopped node, so that every node keeps its last good data.
    fn wait_for_stopped_node(&self) -> Option<Proposal> {
        let (input, stop) = self.upstream_stop()?;
        let stopped = self.context.dag.name_of(stop.node);
        let reason = format!("waits for {stopped}, which {}", stop.description);
        Some(Proposal::new(Action::Wait, reason).waiting_for(input))
    }

    /// Returns an input that is about to change, and that the node should wait for.
    fn changing_input(&self, proposal: &Proposal) -> Option<usize> {
        // Deploying rules and queueing a scan read no data, so a server does both at once.
        let reads_no_data = matches!(proposal.action, Action::Deploy(_) | Action::EnqueueScan);
        if reads_no_data && self.context.mode == PlanMode::Serve {
            return None;
        }
        self.planned
            .input_to_wait_for(self.context.index, proposal.job())
    }

    /// Returns an input that has never succeeded. A view never does, and need not.
    fn unbuilt_input(&self) -> Option<usize> {
        let dag = self.context.dag;
        let mut inputs = dag.upstream_of(self.context.index).iter().copied();
        inputs.find(|&input| {
            self.planned.states[input].last_success.is_none() && !dag.nodes()[input].is_view
        })
    }

    /// A closed gate makes the node wait if the check is on its way, and otherwise blocks it.
    fn block_at_closed_gate(&self, check: usize, proposal: &Proposal) -> Option<Proposal> {
        if self.planned.summaries[check].activity != Activity::Settled {
            return Some(self.wait_for(check));
        }
        if proposal.is_idle() {
            return None;
        }
        let name = self.context.dag.name_of(check);
        let reason = format!("its gate is closed until {name} has validated the latest rows");
        Some(Proposal::new(Action::Blocked, reason).waiting_for(check))
    }

    /// A gate on an input that is read as a whole stops the whole node.
    ///
    /// A gate on an input that is read by partition has been applied to each partition already.
    fn block_at_shut_gate(&self) -> Option<Proposal> {
        for input in &self.context.inputs {
            if !input.is_read_by_partition()
                && let Some(check) = input.options.gate_check()
                && let Some(check) = self.context.dag.index_of(check)
                && let Some(reason) = input.block_reason_for_whole()
            {
                return Some(Proposal::new(Action::Blocked, reason).waiting_for(check));
            }
        }
        None
    }

    fn wait_for(&self, input: usize) -> Proposal {
        let reason = format!("waits for {}", self.context.dag.name_of(input));
        Proposal::new(Action::Wait, reason).waiting_for(input)
    }

    /// Returns the first check at the node's gates whose verdicts are not current.
    pub(super) fn check_of_closed_gate(&self) -> Option<usize> {
        self.gate_checks()
            .find(|&check| !self.planned.summaries[check].has_current_verdicts)
    }

    /// Iterates over the indexes of the checks at the node's gates.
    fn gate_checks(&self) -> impl Iterator<Item = usize> {
        let context = self.context;
        let names = context.node.gate_checks();
        names.filter_map(|check| context.dag.index_before(check, context.index))
    }

    /// Returns the first input that is stopped or has a stopped node upstream, and that stop.
    pub(super) fn upstream_stop(&self) -> Option<(usize, Stop)> {
        let mut inputs = self.context.dag.upstream_of(self.context.index).iter();
        inputs.find_map(|&input| Some((input, self.planned.summaries[input].stop?)))
    }

    /// Iterates over the summaries of the nodes directly upstream.
    pub(super) fn upstream_summaries(&self) -> impl Iterator<Item = &NodeSummary> {
        let inputs = self.context.dag.upstream_of(self.context.index).iter();
        inputs.map(|&input| &self.planned.summaries[input])
    }
}

/// Proposes [`Action::Paused`] if the node is paused by the graph, by an operator, or by an input.
fn propose_pause(context: &NodeContext<'_>, planned: &Planned<'_>) -> Option<Proposal> {
    if let Some((pause, reason)) = &context.node.paused {
        return Some(Proposal::new(Action::Paused(*pause), reason));
    }
    if context.state.agenda.paused {
        return Some(Proposal::new(
            Action::Paused(Pause::ByOperator),
            "someone paused it",
        ));
    }

    let mut inputs = context.dag.upstream_of(context.index).iter().copied();
    let input = inputs.find(|&input| planned.summaries[input].is_paused)?;
    let reason = format!(
        "it depends on {}, which is paused",
        context.dag.name_of(input)
    );
    Some(Proposal::new(Action::Paused(Pause::MissingInputProducer), reason).waiting_for(input))
}
