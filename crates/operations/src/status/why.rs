//! Explains why a node's data is as old as it is: the operation behind `plimsoll why NODE`.
//!
//! The planner follows one chain of waiting nodes to its *root cause*. This module adds every
//! other cause upstream, including those that the planner has nothing to do about.

use std::collections::BTreeSet;

use plimsoll_graph::{Action, Decision, Explanation};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::status::blockers::Blocker;
use crate::{DecisionReport, FailureReport, OperationError, Survey};

/// Why a node's data is as old as it is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Why {
    /// The state of each node on the way from this one upstream to the root cause.
    pub chain: Vec<DecisionReport>,
    /// The name of the last node in the chain.
    pub root: Option<String>,
    /// What is wrong at that node.
    pub cause: String,
    /// The command that fixes it, or shows what to fix.
    pub fix: String,
    /// Every other cause at the node, or upstream of it.
    pub also: Vec<OtherCause>,
}

/// One more reason why a node's data is old.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OtherCause {
    /// The name of the node where the problem starts.
    pub root: String,
    /// What is wrong at that node.
    pub cause: String,
    /// The command that fixes it, or shows what to fix.
    pub fix: String,
}

impl Survey {
    /// Follows the plan from a node to the root cause, and lists the other causes.
    pub fn why(&self, name: &str) -> Result<Why> {
        self.node(name)?;
        let explanation = self.explain(name)?;
        let is_plan_healthy = explanation.is_healthy;
        let mut chain = explanation.chain;
        let mut cause = explanation.cause;
        let mut fix = explanation.remedy;

        let main_root = if is_plan_healthy {
            None
        } else {
            chain.last().copied()
        };
        let mut also = self.other_blockers(name, main_root)?;
        also.extend(self.unresolved_causes(name, main_root, &also));

        // If the planner sees nothing wrong, the first of the other causes becomes the main one.
        if is_plan_healthy && !also.is_empty() {
            let first = also.remove(0);
            chain = self.chain_up_to(name, &first.root);
            cause = first.cause;
            fix = first.fix;
        }

        let root = chain.last().map(|decision| decision.node.clone());
        let chain = chain.into_iter();
        let chain = chain.map(|decision| self.effective_decision(decision));
        Ok(Why {
            chain: chain.collect(),
            root,
            cause,
            fix,
            also,
        })
    }

    /// Returns the planner's explanation of a node.
    fn explain(&self, name: &str) -> Result<Explanation<'_>> {
        plimsoll_graph::why(&self.plan.dag, &self.plan.state, &self.plan.decisions, name)
            .ok_or_else(|| OperationError::NotFound(format!("{name} is not in the plan")))
    }

    /// Lists what blocks a node, apart from `main_root`, which is the root cause that the planner
    /// found, and the node that `main_root` waits for.
    fn other_blockers(&self, name: &str, main_root: Option<&Decision>) -> Result<Vec<OtherCause>> {
        let nodes = self.plan.dag.nodes();
        let mut causes = Vec::new();
        for blocker in self.blockers(name) {
            let root = &nodes[blocker.root()].name;
            if let Some(main) = main_root
                && (main.node == *root || main.waits_for.as_ref() == Some(root))
            {
                continue;
            }

            match blocker {
                Blocker::ShutGate { reader, .. } => causes.push(OtherCause {
                    root: root.clone(),
                    cause: format!("the gate of {} on {root} is shut", nodes[reader].name),
                    fix: format!("plimsoll violations {root} --new"),
                }),
                Blocker::StoppedNode { node, .. } => {
                    // A node that has failed and also waits is left to `unresolved_causes`.
                    if self.plan.decisions[node].waits_for.is_some() {
                        continue;
                    }
                    let explanation = self.explain(root)?;
                    causes.push(OtherCause {
                        root: root.clone(),
                        cause: explanation.cause,
                        fix: explanation.remedy,
                    });
                }
            }
        }
        Ok(causes)
    }

    /// Lists the failures and then the ignored changes at a node and upstream of it. It leaves out
    /// a failed job that `main_root` or one of the `blockers` already reports.
    fn unresolved_causes(
        &self,
        name: &str,
        main_root: Option<&Decision>,
        blockers: &[OtherCause],
    ) -> Vec<OtherCause> {
        let mut reported_roots: BTreeSet<_> = blockers.iter().map(|cause| &cause.root).collect();
        reported_roots.extend(main_root.map(|decision| &decision.node));

        let mut failures = Vec::new();
        let mut ignored = Vec::new();
        for node in self.plan.dag.upstream_subgraph(&[name.into()]).nodes() {
            let root = &node.name;
            let mut reported_job = None;
            if reported_roots.contains(root)
                && let Some(decision) = self.plan.decision(root)
                && decision.action == Action::Failed
            {
                reported_job = self.state(root).latest_job().map(|job| job.id);
            }

            for failure in self.failures(root) {
                if Some(failure.job) != reported_job {
                    failures.push(failure_as_cause(root, failure));
                }
            }
            for changes in self.ignored_by_input(root) {
                ignored.push(OtherCause {
                    root: root.clone(),
                    cause: format!("{root} is out of date: {}", changes.reason),
                    fix: changes.fix,
                });
            }
        }

        failures.append(&mut ignored);
        failures
    }

    /// Returns the decisions on one path from a node upstream to `root`, both included.
    fn chain_up_to(&self, name: &str, root: &str) -> Vec<&Decision> {
        let downstream = self.plan.dag.downstream_names(&[root.into()]);
        let downstream: BTreeSet<String> = downstream.into_iter().collect();

        let mut chain = Vec::new();
        let mut next = self.plan.decision(name);
        // The bound on the length keeps a cycle from looping for ever.
        while let Some(decision) = next
            && chain.len() < downstream.len()
        {
            chain.push(decision);
            if decision.node == root {
                break;
            }
            next = self.first_input_among(&decision.node, &downstream);
        }
        chain
    }

    fn first_input_among(&self, name: &str, candidates: &BTreeSet<String>) -> Option<&Decision> {
        let mut inputs = self.plan.dag.node(name)?.upstream().into_iter();
        let input = inputs.find(|input| candidates.contains(*input))?;
        self.plan.decision(input)
    }
}

fn failure_as_cause(node: &str, failure: FailureReport) -> OtherCause {
    let work = match failure.partition {
        Some(partition) => format!("{node} for {partition}"),
        None => node.into(),
    };
    OtherCause {
        root: node.into(),
        cause: format!("job {} of {work} failed: {}", failure.job, failure.error),
        fix: failure.fix,
    }
}
