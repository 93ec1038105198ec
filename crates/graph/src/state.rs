//! What a plan is made from, in addition to the graph and the time.

use std::collections::HashMap;

use plimsoll_contract::{Digest, JobId, NodeState, Timestamp};

/// What has happened so far, and who is asking for the plan. Each map is keyed by a node's name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct State {
    /// What is stored about each node. A node that has no entry has never run.
    pub nodes: HashMap<String, NodeState>,
    /// The digest of each node's external data, such as its files, if that has been polled since
    /// the node's last job.
    pub observed: HashMap<String, Digest>,
    /// When each of those polls began.
    pub observed_at: HashMap<String, Timestamp>,
    /// Whether to work out the completeness only of the nodes that some decision depends on. That
    /// saves time in a large graph.
    pub skips_unneeded_completeness: bool,
    /// How the caller carries out the plan.
    pub mode: PlanMode,
    /// Schedules that fire and pushes that arrive after this time make no node due, so that a run
    /// can end however often they come. A run sets it to its start. The default is the time of the
    /// plan.
    pub due_cutoff: Option<Timestamp>,
}

/// How the caller carries out a plan, which decides how long nodes wait for each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlanMode {
    /// The caller runs what is due, in dependency order, until nothing is.
    #[default]
    Settle,
    /// As [`Settle`](Self::Settle), but every source is also polled once, and every failure is
    /// tried again once.
    ///
    /// The id is that of the last job before the run began. A node with a later job has had its
    /// turn.
    Run(JobId),
    /// The caller keeps planning for good, as a server does. A node may then go ahead of a slow
    /// input, since it will get another turn.
    Serve,
}
