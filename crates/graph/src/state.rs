//! What a plan is made from, and what it says.

use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{
    Completeness, Deployment, Digest, JobId, JobSpec, NodeState, Timestamp, Version,
};

use crate::{Pause, Pending};

/// All that a plan rests on, beside the graph and the time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct State {
    /// What is stored about each node. One that is missing has never run.
    pub nodes: HashMap<String, NodeState>,
    /// The outside world as each node has seen it since its last job, if it has looked.
    pub observed: HashMap<String, Digest>,
    /// When those looks began.
    pub observed_at: HashMap<String, Timestamp>,
    /// Whether to work out the completeness only of the nodes that some decision rests on.
    pub is_hurried: bool,
    /// Who is asking.
    pub pace: Pace,
    /// Ticks after this time are not due, so that a run can end however often a node ticks.
    pub horizon: Option<Timestamp>,
}

/// Who asks for a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pace {
    /// One who takes the nodes in dependency order, until nothing is due.
    #[default]
    Settle,
    /// The same, and who also looks at every source and tries every failure again: once, after this job.
    Run(JobId),
    /// One who goes on for good. A node may then go ahead of a slow input.
    Serve,
}

/// What to do about one node, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The node.
    pub node: String,
    /// What to do.
    pub action: Action,
    /// Why, in words that follow the node's name.
    pub reason: String,
    /// The node that holds it up, if one does.
    pub waits_for: Option<String>,
    /// When time alone will change the decision.
    pub due_at: Option<Timestamp>,
    /// Its partitions that are due or waiting, in order.
    pub partitions: Vec<Pending>,
    /// The jobs of some further partitions, so that a run need not plan again for each.
    pub following: Vec<JobSpec>,
    /// How far it is complete. A [hurried](State::is_hurried) plan may not say.
    pub completeness: Option<Completeness>,
    /// For each input that holds entities back, the last version whose entities it would let through.
    pub horizons: BTreeMap<String, Version>,
}

/// What to do about a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing: its output reflects its inputs and its logic.
    UpToDate,
    /// Nothing: it is behind, and its trigger has not fired.
    NotDue,
    /// Queue this job.
    Run(Box<JobSpec>),
    /// Note that it runs these rules, and plan again.
    Deploy(Deployment),
    /// Queue a historic scan, and plan again.
    Enqueue,
    /// Take back this job, which has not started and no longer should, and plan again.
    Withdraw(JobId),
    /// Wait for its active job.
    Running,
    /// Wait for another node.
    Wait,
    /// Nothing, until someone mends the data or gives an order.
    Blocked,
    /// Nothing, while it is paused.
    Paused(Pause),
    /// Nothing, until something changes or its failure is to be tried again.
    Failed,
}

/// A decision, less its node.
pub(crate) struct Step {
    pub(crate) action: Action,
    pub(crate) reason: String,
    pub(crate) waits_for: Option<usize>,
    pub(crate) due_at: Option<Timestamp>,
}

impl Step {
    pub(crate) fn new(action: Action, reason: impl Into<String>) -> Self {
        Self {
            action,
            reason: reason.into(),
            waits_for: None,
            due_at: None,
        }
    }

    pub(crate) fn run(spec: JobSpec) -> Self {
        let reason = spec.reason.clone();
        Self::new(Action::Run(Box::new(spec)), reason)
    }

    pub(crate) fn behind(self, place: usize) -> Self {
        Self {
            waits_for: Some(place),
            ..self
        }
    }

    pub(crate) fn until(self, due_at: Option<Timestamp>) -> Self {
        Self { due_at, ..self }
    }
}
