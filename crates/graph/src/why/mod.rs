//! Follows a plan from a node to the root cause of its data being late.
//!
//! Each decision names the node that it waits for, and those links form a chain. This module finds
//! the chain, and [`diagnosis`] says what is wrong with the node at its end.

mod diagnosis;

use std::collections::HashMap;

use plimsoll_contract::{NodeState, Timestamp};

use self::diagnosis::{Diagnosis, backfill_command, diagnose};
use crate::{Action, Dag, Decision, PendingReason, State};

/// Why a node's data is as old as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation<'a> {
    /// The decisions from the node that was asked about to the node at the root of the matter.
    pub chain: Vec<&'a Decision>,
    /// What is wrong at the root, in words.
    pub cause: String,
    /// The command that mends it, or that shows what to mend.
    pub remedy: String,
    /// Whether the plan knows of nothing wrong. The cause is then only the oldest source's age.
    pub is_healthy: bool,
}

/// Explains why the named node's data is as old as it is.
///
/// `decisions` must be the [plan](crate::plan()) for this graph and state. Returns `None` if there
/// is no such node, or if there are fewer decisions than nodes.
pub fn why<'a>(
    dag: &Dag,
    state: &State,
    decisions: &'a [Decision],
    name: &str,
) -> Option<Explanation<'a>> {
    if decisions.len() < dag.nodes().len() {
        return None;
    }
    let plan = PlanView {
        dag,
        state,
        decisions,
        never_run: NodeState::default(),
    };
    let chain = plan.chain_from(dag.index_of(name)?);
    let root = *chain.last()?;

    // A wait for completeness names no node in `waits_for`, so the chain may end at a healthy one.
    let completeness_wait = if plan.is_merely_idle(root) {
        chain
            .iter()
            .find_map(|&index| plan.diagnose_completeness_wait(index))
    } else {
        None
    };
    let is_healthy = plan.is_healthy(root) && completeness_wait.is_none();
    let Diagnosis { cause, remedy } = completeness_wait.unwrap_or_else(|| {
        diagnose(
            &decisions[root],
            &dag.nodes()[root].trigger,
            plan.node_state(root),
        )
    });

    Some(Explanation {
        chain: chain.into_iter().map(|index| &decisions[index]).collect(),
        cause,
        remedy,
        is_healthy,
    })
}

/// A plan, together with what it was made from. Nodes are named by their indexes in the graph.
struct PlanView<'a> {
    dag: &'a Dag,
    state: &'a State,
    decisions: &'a [Decision],
    never_run: NodeState,
}

/// Orders the nodes upstream by how well they explain old data. The lowest rank explains it best.
///
/// Any trouble comes first, then the sources, and among those the one that loaded longest ago.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CauseRank {
    is_healthy: bool,
    has_inputs: bool,
    succeeded_at: Option<Timestamp>,
}

impl<'a> PlanView<'a> {
    /// Returns the nodes from `start` to the root cause.
    fn chain_from(&self, start: usize) -> Vec<usize> {
        // Nothing holds up a node that is up to date, so the cause must be sought upstream.
        let mut chain = if self.decisions[start].action == Action::UpToDate {
            self.path_to_likeliest_cause(start)
        } else {
            vec![start]
        };

        while let Some(next) = chain.last().and_then(|&last| self.awaited_node(last))
            && !chain.contains(&next)
        {
            chain.push(next);
        }
        chain
    }

    /// Returns the node that holds this one up.
    fn awaited_node(&self, index: usize) -> Option<usize> {
        let name = self.decisions[index].waits_for.as_deref()?;
        let awaited = self.dag.index_of(name)?;

        // A check that is up to date is not to blame for a shut gate: the rows are.
        if self.decisions[awaited].action == Action::UpToDate {
            None
        } else {
            Some(awaited)
        }
    }

    /// Returns the shortest path from `start` to the node with the least [`CauseRank`] at or
    /// upstream of it. Of several that are equal, it leads to the nearest.
    fn path_to_likeliest_cause(&self, start: usize) -> Vec<usize> {
        let mut nearest_first = vec![start];
        let mut reached_from = HashMap::new();
        let mut next = 0;
        while let Some(&reader) = nearest_first.get(next) {
            for &input in self.dag.upstream_of(reader) {
                reached_from.entry(input).or_insert_with(|| {
                    nearest_first.push(input);
                    reader
                });
            }
            next += 1;
        }

        let mut path = Vec::new();
        let mut step = nearest_first
            .into_iter()
            .min_by_key(|&index| self.cause_rank(index));
        while let Some(index) = step {
            path.push(index);
            step = reached_from.get(&index).copied();
        }
        path.reverse();
        path
    }

    fn cause_rank(&self, index: usize) -> CauseRank {
        let last_success = self.node_state(index).last_success.as_ref();
        CauseRank {
            is_healthy: self.is_healthy(index),
            has_inputs: !self.dag.upstream_of(index).is_empty(),
            succeeded_at: last_success.and_then(|job| job.ended_at),
        }
    }

    fn is_healthy(&self, index: usize) -> bool {
        self.decisions[index].action == Action::UpToDate && !self.has_failed_in_part(index)
    }

    /// Whether the node is up to date or not due, and nothing of it has failed.
    fn is_merely_idle(&self, index: usize) -> bool {
        let is_idle = matches!(
            self.decisions[index].action,
            Action::UpToDate | Action::NotDue
        );
        is_idle && !self.has_failed_in_part(index)
    }

    /// Whether the node has a failing stream, or a gap from a stopped backfill.
    fn has_failed_in_part(&self, index: usize) -> bool {
        let agenda = &self.node_state(index).agenda;
        !agenda.failing_streams.is_empty() || agenda.backfill_gap().is_some()
    }

    /// If the node waits for an input's completeness or partition, blames that input's slowest
    /// origin.
    fn diagnose_completeness_wait(&self, index: usize) -> Option<Diagnosis> {
        let node = self.dag.name_of(index);

        if let Some(input) = self.input_holding_back(index) {
            let origin = self.slowest_origin(input)?;
            let cause = format!(
                "{node} holds back the latest changes of {input}, \
                 until {origin} is complete through them"
            );
            return Some(Diagnosis::new(cause, self.command_to_advance(origin)));
        }

        let input = self.input_awaited_by_first_partition(index)?;
        let origin = self.slowest_origin(input)?;
        let cause = format!("{node} is behind: {}", self.decisions[index].reason);
        Some(Diagnosis::new(cause, self.command_to_advance(origin)))
    }

    /// Returns an input that has a newer version than it lets through to this node.
    fn input_holding_back(&self, index: usize) -> Option<&'a str> {
        for (input, released_version) in &self.decisions[index].released_versions {
            let input_state = self.state.nodes.get(input);
            if input_state.is_some_and(|state| *released_version < state.version) {
                return Some(input);
            }
        }
        None
    }

    /// Returns the input that the node's oldest pending partition waits for, if only that input can
    /// end the wait.
    fn input_awaited_by_first_partition(&self, index: usize) -> Option<&'a str> {
        let decision = &self.decisions[index];
        let partition = decision.partitions.first()?;
        if decision.action != Action::NotDue || partition.due_at.is_some() {
            return None;
        }
        let (PendingReason::MissingFromInput(input) | PendingReason::InputIncomplete(input)) =
            partition.reason
        else {
            return None;
        };
        let input = self.dag.nodes()[index].inputs.get(input)?;
        Some(&input.dataset)
    }

    fn slowest_origin(&self, dataset: &str) -> Option<&'a str> {
        let decision = &self.decisions[self.dag.index_of(dataset)?];
        decision.completeness.as_ref()?.slowest_origin()
    }

    /// Returns the command that makes an origin more complete.
    fn command_to_advance(&self, origin: &str) -> String {
        let gap = self
            .dag
            .index_of(origin)
            .and_then(|index| self.node_state(index).agenda.backfill_gap());
        match gap {
            Some(gap) => backfill_command(origin, gap),
            None => format!("plimsoll sync {origin}"),
        }
    }

    fn node_state(&self, index: usize) -> &NodeState {
        self.state
            .nodes
            .get(self.dag.name_of(index))
            .unwrap_or(&self.never_run)
    }
}
