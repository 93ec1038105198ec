//! The [`Plan`]: a decision about each node, with the state that it follows from.
//!
//! The deciding itself is a pure function, [`plimsoll_graph::plan`]. The [`Planner`] keeps that
//! function's input up to date from the store, and is shared by a single run and by a server.

pub(crate) mod departures;
mod planner;
mod trace;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use departures::DepartedNode;
pub(crate) use planner::{Planner, Selection, observe};
use plimsoll_contract::{Completeness, Timestamp};
use plimsoll_graph::{Dag, Decision, State};
pub use trace::{RowStatus, TraceStep};

use crate::Project;

/// What to do about each node, and the state that this follows from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The project's graph, with the inputs that jobs have reported added.
    pub dag: Arc<Dag>,
    /// What was stored and observed about the nodes when the plan was made.
    pub state: State,
    /// A decision for each node, in the graph's order.
    pub decisions: Vec<Decision>,
    /// The nodes that have left the project, and still have state.
    pub departed: Vec<DepartedNode>,
}

impl Plan {
    /// Returns the plan for a project that has never run. It needs no store.
    pub fn first(project: &Project, now: Timestamp) -> Self {
        let dag = project.dag_with_lineage(&BTreeMap::new());
        let state = State::default();
        let decisions = plimsoll_graph::plan(&dag, &state, now);
        Self {
            dag,
            state,
            decisions,
            departed: Vec::new(),
        }
    }

    /// Returns the decision about a node.
    pub fn decision(&self, node: &str) -> Option<&Decision> {
        self.decisions.get(self.dag.index_of(node)?)
    }

    /// Returns the origin that holds a node's completeness back. An *origin* is an upstream node,
    /// usually a source, that completeness starts from.
    ///
    /// Of several that are equally far behind at this node, it returns the one that is least
    /// complete itself.
    pub fn slowest_origin(&self, node: &str) -> Option<&str> {
        let origins = self.completeness(node)?.origins();
        let (slowest, _) = origins.min_by_key(|&(origin, time_at_node)| {
            let time_at_origin = self.completeness(origin).and_then(Completeness::time);
            (time_at_node, time_at_origin)
        })?;
        Some(slowest)
    }

    fn completeness(&self, node: &str) -> Option<&Completeness> {
        self.decision(node)?.completeness.as_ref()
    }
}
