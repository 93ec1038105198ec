//! A snapshot of a project, from which every report on its state is worked out.
//!
//! This file has the look-ups that those reports share. The reports themselves are methods of
//! [`Survey`] in the folder of their subject.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use plimsoll_contract::{NodeState, Tally, Timestamp, suggestion};
use plimsoll_graph::{Decision, Node};
use plimsoll_handler::Product;
use plimsoll_runtime::{Plan, Project};
use plimsoll_store::Store;

use crate::OperationError;
use crate::error::Result;
use crate::status::blockers::Blocker;

/// A snapshot of a project: the stored state of its nodes and the plan for them, at one moment.
///
/// Reports from the same survey agree with each other. A survey does not show later changes, not
/// even those that are made through its methods. Its methods may block on the store.
#[non_exhaustive]
pub struct Survey {
    /// The project.
    pub project: Arc<Project>,
    /// The graph, the stored state of its nodes, and the planner's decision about each.
    pub plan: Plan,
    /// The time at which the survey was taken.
    pub now: Timestamp,
    pub(crate) store: Option<Arc<dyn Store>>,
    /// What blocks each node, by its index in the graph. It is worked out on first use.
    pub(crate) blockers: OnceLock<Vec<BTreeSet<Blocker>>>,
}

impl Survey {
    /// Creates a survey from a plan that was made at `now`. For a project that has never run,
    /// `store` is `None`.
    pub fn new(
        project: Arc<Project>,
        store: Option<Arc<dyn Store>>,
        plan: Plan,
        now: Timestamp,
    ) -> Self {
        Self {
            project,
            plan,
            now,
            store,
            blockers: OnceLock::new(),
        }
    }

    /// Returns the names of the nodes, in dependency order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.plan.dag.nodes().iter().map(|node| node.name.as_str())
    }

    /// Returns a node and the decision about it, or an error that suggests a similar name.
    pub fn node(&self, name: &str) -> Result<(&Node, &Decision)> {
        if let Some(node) = self.plan.dag.node(name)
            && let Some(decision) = self.plan.decision(name)
        {
            return Ok((node, decision));
        }
        Err(self.unknown_node(name))
    }

    /// Returns the stored state of a node, which is empty if it has never run.
    pub fn state(&self, name: &str) -> &NodeState {
        static NEVER_RUN: LazyLock<NodeState> = LazyLock::new(NodeState::default);
        self.plan.state.nodes.get(name).unwrap_or(&NEVER_RUN)
    }

    pub(crate) fn unknown_node(&self, name: &str) -> OperationError {
        let hint = suggestion(name, self.names());
        OperationError::NotFound(format!("there is no node `{name}`; {hint}"))
    }

    /// Returns the store, or an error if the project has never run.
    pub(crate) fn store(&self) -> Result<&dyn Store> {
        self.store.as_deref().ok_or_else(|| {
            OperationError::Conflict("nothing has run yet; try `plimsoll run`".into())
        })
    }

    /// Returns every node with the decision about it, in dependency order.
    pub(crate) fn nodes_with_decisions(&self) -> impl Iterator<Item = (&Node, &Decision)> {
        self.plan.dag.nodes().iter().zip(&self.plan.decisions)
    }

    /// Returns the first node that reads the dataset `name`, or that has a gate on that check.
    pub(crate) fn first_reader(&self, name: &str) -> Option<&Node> {
        let mut nodes = self.plan.dag.nodes().iter();
        nodes.find(|node| node.upstream().contains(name))
    }

    /// Returns the counts of findings from a check's last successful job.
    pub(crate) fn tally(&self, check: &str) -> Option<&Tally> {
        let job = self.state(check).last_success.as_ref()?;
        job.outcome.tally.as_ref()
    }

    /// Returns the names of the checks that validate a dataset.
    pub(crate) fn checks_on(&self, dataset: &str) -> impl Iterator<Item = &str> + use<'_> {
        let table = self.project.tables().get(dataset);
        let checks = table.into_iter().flat_map(|table| &table.checks);
        checks.map(String::as_str)
    }

    /// Whether a node's latest job has failed.
    pub(crate) fn has_latest_job_failed(&self, name: &str) -> bool {
        let latest_job = self.state(name).latest_job();
        latest_job.is_some_and(|job| job.failure().is_some())
    }
}

/// Returns the name of the dataset that a node validates, or `None` if it is not a check.
pub(crate) fn checked_dataset<'p>(project: &'p Project, node: &str) -> Option<&'p str> {
    match project.product(node)? {
        Product::Verdicts(dataset) => Some(dataset.as_str()),
        _ => None,
    }
}

/// Returns the name of the dataset that `check` validates, or an error that suggests a check.
pub(crate) fn require_check<'p>(project: &'p Project, check: &str) -> Result<&'p str> {
    if let Some(dataset) = checked_dataset(project, check) {
        return Ok(dataset);
    }
    let names = project.dag().nodes().iter().map(|node| node.name.as_str());
    let checks = names.filter(|name| checked_dataset(project, name).is_some());
    let hint = suggestion(check, checks);
    Err(OperationError::NotFound(format!(
        "there is no check `{check}`; {hint}"
    )))
}
