use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use plimsoll_contract::{NodeState, Timestamp};
use plimsoll_graph::{Decision, Node};
use plimsoll_runtime::{Plan, Product, Project, suggestion};
use plimsoll_store::Store;

use crate::OperationError;
use crate::error::Result;
use crate::status::holdups::Holdup;

/// How a project stands at one moment. Its methods may block.
#[non_exhaustive]
pub struct Survey {
    /// The project.
    pub project: Arc<Project>,
    /// The plan.
    pub plan: Plan,
    /// The moment.
    pub now: Timestamp,
    pub(crate) store: Option<Arc<dyn Store>>,
    /// What holds each node up, in the graph's order.
    pub(crate) holdups: OnceLock<Vec<BTreeSet<Holdup>>>,
}

impl Survey {
    /// Without a store, the project has never run.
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
            holdups: OnceLock::new(),
        }
    }

    pub(crate) fn store(&self) -> Result<&dyn Store> {
        self.store.as_deref().ok_or_else(|| {
            OperationError::Conflict("nothing has run yet; try `plimsoll run`".into())
        })
    }

    /// The names of its nodes, in the graph's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.plan.dag.nodes().iter().map(|node| node.name.as_str())
    }

    /// A node, with the decision about it.
    pub fn node(&self, name: &str) -> Result<(&Node, &Decision)> {
        let missing = || {
            OperationError::NotFound(format!(
                "there is no node `{name}`; {}",
                suggestion(name, self.names())
            ))
        };
        self.plan
            .dag
            .node(name)
            .zip(self.plan.decision(name))
            .ok_or_else(missing)
    }

    /// What is stored about a node.
    pub fn state(&self, name: &str) -> &NodeState {
        static NEVER_RUN: LazyLock<NodeState> = LazyLock::new(NodeState::default);
        self.plan.state.nodes.get(name).unwrap_or(&NEVER_RUN)
    }

    /// The dataset that a check judges.
    pub fn judged_by<'p>(project: &'p Project, check: &str) -> Result<&'p str> {
        let judged = |name: &str| {
            if let Some(Product::Verdicts(dataset)) = project.product(name) {
                Some(dataset.as_str())
            } else {
                None
            }
        };
        let checks = || {
            project
                .dag()
                .nodes()
                .iter()
                .map(|node| node.name.as_str())
                .filter(|name| judged(name).is_some())
        };
        judged(check).ok_or_else(|| {
            OperationError::NotFound(format!(
                "there is no check `{check}`; {}",
                suggestion(check, checks())
            ))
        })
    }
}
