//! What a plan says about each node.

use std::collections::BTreeMap;

use plimsoll_contract::{Completeness, Deployment, JobId, JobSpec, Timestamp, Version};

use crate::{Pause, PendingPartition};

/// What to do about one node, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The name of the node.
    pub node: String,
    /// What to do.
    pub action: Action,
    /// Why, in words that can follow the node's name.
    pub reason: String,
    /// The command that gets the node going again, if the plan's reason suggests one.
    pub suggested_command: Option<String>,
    /// The node that holds this one up, if one does.
    pub waits_for: Option<String>,
    /// When the passing of time alone will change the decision.
    pub due_at: Option<Timestamp>,
    /// The node's partitions that are due or waiting, oldest first.
    pub partitions: Vec<PendingPartition>,
    /// The jobs for some of the partitions that are due after the one in [`Action::Run`], so that a
    /// run need not plan again for each.
    pub next_jobs: Vec<JobSpec>,
    /// How far the node is complete. It may be `None` under
    /// [`State::skips_unneeded_completeness`](crate::State::skips_unneeded_completeness).
    pub completeness: Option<Completeness>,
    /// For each input that may hold entities back until it is complete through them, the last
    /// version that it would let through.
    pub released_versions: BTreeMap<String, Version>,
}

/// What the caller of the plan should do about a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Do nothing: the node's output reflects its inputs and its logic.
    UpToDate,
    /// Do nothing: the node is behind, but its trigger has not fired.
    NotDue,
    /// Queue this job.
    Run(Box<JobSpec>),
    /// Record that the node runs these rules, and plan again.
    Deploy(Deployment),
    /// Add a scan of the node to the historic queue, and plan again.
    EnqueueScan,
    /// Take this job out of the queue, since it should not start after all, and plan again.
    Withdraw(JobId),
    /// Wait for the node's active job.
    Running,
    /// Wait for another node.
    Wait,
    /// Do nothing until someone corrects the data or gives an order.
    Blocked,
    /// Do nothing while the node is paused.
    Paused(Pause),
    /// Do nothing until something changes, or it is time to try the failed job again.
    Failed,
}
