//! The plan, which decides what to do about each node.
//!
//! Nodes are planned one at a time, in dependency order. For each:
//!
//! 1. [`context`] gathers what is known of the node and of each of its inputs ([`input_state`]).
//! 2. A [`Proposal`] says what the node would do if nothing stood in its way. It comes from
//!    [`retry`] after a failure, from [`scans`] if a check needs a historic scan, and otherwise
//!    from [`due`], which asks [`partitions`] about a node that runs once for each partition.
//! 3. [`decide`] overrules the proposal if the node is paused or busy, must wait for an input
//!    ([`waiting`]), or is behind a closed gate.
//! 4. [`summary`] and [`completeness`] record what the nodes downstream need to know. So most
//!    rules look only at a node's direct inputs, and a plan is linear in the size of the graph.
//!
//! Two rules concern several nodes at once, and are applied afterwards: [`catch_up`], and
//! [`scans::run_one_at_a_time`].

mod catch_up;
mod changes;
mod completeness;
mod context;
mod decide;
mod due;
mod expiry;
mod input_state;
mod job_spec;
mod partitions;
mod proposal;
mod retry;
mod scans;
mod summary;
mod waiting;

use std::collections::BTreeMap;

use plimsoll_contract::{Completeness, NodeState, Timestamp, Version};

use self::context::NodeContext;
use self::decide::Decider;
use self::proposal::Proposal;
use self::summary::NodeSummary;
use crate::{Dag, Decision, PlanMode, State};

/// The version of each of a job's inputs, keyed by name.
type InputVersions = BTreeMap<String, Version>;

/// Decides what to do about every node. The decisions are in the order of [`Dag::nodes`].
///
/// A gate fails closed: its reader runs only while the check has validated the current version of
/// all that it reads, under its current rules.
pub fn plan(dag: &Dag, state: &State, now: Timestamp) -> Vec<Decision> {
    let never_run = NodeState::default();
    let mut planned = Planned::new(dag, state, &never_run);

    let mut decisions = Vec::with_capacity(dag.nodes().len());
    for index in 0..dag.nodes().len() {
        decisions.push(plan_node(&mut planned, state, index, now));
    }

    if state.mode == PlanMode::Serve {
        catch_up::let_checks_catch_up(&planned, &mut decisions);
    }
    scans::run_one_at_a_time(&mut decisions, state);
    decisions
}

/// The graph, and the results for the nodes that have been planned so far.
///
/// Each vector is indexed as the graph's nodes are.
struct Planned<'a> {
    dag: &'a Dag,
    mode: PlanMode,
    /// The stored state of every node.
    states: Vec<&'a NodeState>,
    /// For every node, whether its completeness is to be worked out.
    is_completeness_wanted: Vec<bool>,
    /// The summary of each planned node.
    summaries: Vec<NodeSummary>,
    /// The completeness of each planned node. It is empty where it was not worked out.
    completeness: Vec<Completeness>,
    /// The empty completeness, which is shared so that a large graph need not allocate many.
    unknown_completeness: Completeness,
}

impl<'a> Planned<'a> {
    fn new(dag: &'a Dag, state: &'a State, never_run: &'a NodeState) -> Self {
        let nodes = dag.nodes();
        let states = nodes
            .iter()
            .map(|node| state.nodes.get(&node.name).unwrap_or(never_run));
        let is_completeness_wanted = if state.skips_unneeded_completeness {
            completeness::needed_for_decisions(dag)
        } else {
            vec![true; nodes.len()]
        };
        Self {
            dag,
            mode: state.mode,
            states: states.collect(),
            is_completeness_wanted,
            summaries: Vec::with_capacity(nodes.len()),
            completeness: Vec::with_capacity(nodes.len()),
            unknown_completeness: Completeness::default(),
        }
    }

    /// Records the results for the next node in dependency order.
    fn push(&mut self, summary: NodeSummary, completeness: Option<&Completeness>) {
        let completeness = completeness.unwrap_or(&self.unknown_completeness).clone();
        self.summaries.push(summary);
        self.completeness.push(completeness);
    }
}

/// Decides about the node at `index`, and adds its results to `planned`.
fn plan_node(planned: &mut Planned<'_>, state: &State, index: usize, now: Timestamp) -> Decision {
    debug_assert_eq!(planned.summaries.len(), index, "nodes are planned in order");

    let context = NodeContext::new(planned, state, index, now);
    let (proposal, summary) = Decider::decide(&context, planned);

    let completeness = if planned.is_completeness_wanted[index] {
        let polled_at = state.observed_at.get(&context.node.name).copied();
        Some(context.current_completeness(&summary, polled_at))
    } else {
        None
    };
    planned.push(summary, completeness.as_ref());

    into_decision(context, proposal, completeness)
}

fn into_decision(
    context: NodeContext<'_>,
    proposal: Proposal,
    completeness: Option<Completeness>,
) -> Decision {
    let next_jobs = context.jobs_after(&proposal.action);
    let released_versions = context.released_versions();
    Decision {
        node: context.node.name.clone(),
        action: proposal.action,
        reason: proposal.reason,
        suggested_command: proposal.suggested_command,
        waits_for: proposal
            .waits_for
            .map(|index| context.dag.name_of(index).into()),
        due_at: proposal.due_at,
        partitions: context.backlog.pending,
        next_jobs,
        completeness,
        released_versions,
    }
}

/// Returns the earlier of two times, where `None` means never.
fn earliest(first: Option<Timestamp>, second: Option<Timestamp>) -> Option<Timestamp> {
    first.into_iter().chain(second).min()
}
