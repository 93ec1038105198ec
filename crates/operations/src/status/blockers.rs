//! Finds everything upstream that keeps a node from running.
//!
//! The plan names only the first such cause that it meets. With all of them, a user need not fix
//! one to learn of the next.

use std::collections::BTreeSet;
use std::fmt;

use plimsoll_graph::{Action, Decision, Node, Pause, PendingReason};

use crate::Survey;

/// A reason why downstream nodes cannot run. Nodes are given by their index in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blocker {
    /// A node has stopped, and not just because it waits for another.
    StoppedNode { node: usize, stop: Stop },
    /// The findings of `check` shut a gate of the node `reader`, which therefore cannot run.
    ShutGate { check: usize, reader: usize },
}

impl Blocker {
    /// Returns the index of the node that is the root cause.
    pub(crate) fn root(self) -> usize {
        match self {
            Self::StoppedNode { node, .. } => node,
            Self::ShutGate { check, .. } => check,
        }
    }
}

/// How a node has stopped. It displays as the words that follow the node's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stop {
    Paused,
    Blocked,
    NeverRun,
    Failed,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Paused => "is paused",
            Self::Blocked => "is blocked",
            Self::NeverRun => "has not run yet",
            Self::Failed => "failed",
        })
    }
}

impl Survey {
    /// Returns what blocks a node, at any distance upstream.
    pub(crate) fn blockers(&self, name: &str) -> impl Iterator<Item = Blocker> {
        let by_node = self.blockers.get_or_init(|| self.find_all_blockers());
        let blockers = self
            .plan
            .dag
            .index_of(name)
            .and_then(|index| by_node.get(index));
        blockers.into_iter().flatten().copied()
    }

    /// Describes a blocker in words that can follow `name`, the node that it blocks.
    pub(crate) fn describe_blocker(&self, name: &str, blocker: Blocker) -> String {
        let nodes = self.plan.dag.nodes();
        match blocker {
            Blocker::StoppedNode { node, stop } => {
                format!("waits for {}, which {stop}", nodes[node].name)
            }
            Blocker::ShutGate { check, reader } => {
                let check = &nodes[check].name;
                let reader = &nodes[reader].name;
                if reader == name {
                    format!("its gate on {check} is shut")
                } else {
                    format!("waits for {reader}, whose gate on {check} is shut")
                }
            }
        }
    }

    /// Returns the blockers of every node. One pass is enough, since the graph lists each node
    /// after its inputs.
    fn find_all_blockers(&self) -> Vec<BTreeSet<Blocker>> {
        let mut by_node = Vec::new();
        for (node, decision) in self.nodes_with_decisions() {
            let blockers = self.find_blockers(node, decision, &by_node);
            by_node.push(blockers);
        }
        by_node
    }

    /// Returns the blockers of one node, given those of all `earlier` nodes in the graph.
    fn find_blockers(
        &self,
        node: &Node,
        decision: &Decision,
        earlier: &[BTreeSet<Blocker>],
    ) -> BTreeSet<Blocker> {
        let mut blockers = BTreeSet::new();
        if !is_waiting(decision) {
            return blockers;
        }

        for input in node.upstream() {
            // Only in a cycle does an input not come earlier.
            if let Some(index) = self.plan.dag.index_of(input)
                && let Some(inherited) = earlier.get(index)
            {
                blockers.extend(inherited);
                if let Some(stop) = self.find_stop(&self.plan.decisions[index]) {
                    blockers.insert(Blocker::StoppedNode { node: index, stop });
                }
            }
        }

        let reader = earlier.len();
        for check in self.checks_of_shut_gates(node, decision) {
            if let Some(check) = self.plan.dag.index_of(check) {
                blockers.insert(Blocker::ShutGate { check, reader });
            }
        }
        blockers
    }

    /// Says how a node has stopped, unless it runs or only waits for another.
    fn find_stop(&self, decision: &Decision) -> Option<Stop> {
        let has_succeeded = self.state(&decision.node).last_success.is_some();
        let is_idle = decision.action == Action::Failed || is_waiting(decision);
        match decision.action {
            Action::Paused(pause) if pause != Pause::MissingInputProducer => Some(Stop::Paused),
            Action::Blocked if decision.waits_for.is_none() => Some(Stop::Blocked),
            Action::NotDue if !has_succeeded => Some(Stop::NeverRun),
            _ if is_idle && self.has_latest_job_failed(&decision.node) => Some(Stop::Failed),
            _ => None,
        }
    }

    /// Returns the checks whose findings shut a gate of a node, for any of its partitions.
    fn checks_of_shut_gates<'n>(&self, node: &'n Node, decision: &Decision) -> Vec<&'n str> {
        let mut checks = Vec::new();
        for (index, input) in node.inputs.iter().enumerate() {
            let is_shut = if node.job_partitioning().is_some() {
                let mut pending = decision.partitions.iter();
                pending.any(|pending| pending.reason == PendingReason::GateShut(index))
            } else {
                input.is_gate_shut(&self.plan.state)
            };
            if is_shut && let Some(gate) = &input.gate {
                checks.push(gate.check.as_str());
            }
        }
        checks
    }
}

/// Whether a node waits for an input or a gate.
fn is_waiting(decision: &Decision) -> bool {
    matches!(
        decision.action,
        Action::Wait | Action::Blocked | Action::Paused(Pause::MissingInputProducer)
    )
}
