//! What a plan is made from, and what it says.

use std::collections::HashMap;

use plimsoll_contract::{Deployment, Digest, History, Job, JobSpec, Timestamp, Version};

/// The state of each node, by name. A node that is missing has never run.
pub type State = HashMap<String, NodeState>;

/// What is known about one node.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeState {
    /// The current version of its dataset.
    pub version: Version,
    /// The latest job to hold its lock.
    pub last: Option<Job>,
    /// Its latest successful job.
    pub last_success: Option<Job>,
    /// Until when that job holds the lease. `None` if the holder is known to be gone.
    pub lease_until: Option<Timestamp>,
    /// The latest job of a scan, unless it has gone on to take the lock.
    pub scan_job: Option<Job>,
    /// Until when that job holds its lease.
    pub scan_lease_until: Option<Timestamp>,
    /// Its scans and its sync.
    pub history: History,
    /// The state of the outside world as just seen, if anyone looked.
    pub observed: Option<Digest>,
    /// Whether a failure of its latest job is to be tried again.
    pub retry: bool,
}

impl NodeState {
    /// The job that holds its lock under a lease.
    pub fn lock_holder(&self, now: Timestamp) -> Option<&Job> {
        self.last.as_ref().filter(|_| self.lease_until.is_some_and(|until| until >= now))
    }

    /// The job of a scan that runs without the lock.
    pub fn scanning(&self, now: Timestamp) -> Option<&Job> {
        self.scan_job.as_ref().filter(|_| self.scan_lease_until.is_some_and(|until| until >= now))
    }

    /// The job that tells how it stands: that of an unfinished scan, or else the latest.
    pub fn latest(&self) -> Option<&Job> {
        self.scan_job.as_ref().or(self.last.as_ref())
    }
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
}

/// What to do about a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing: its output reflects its inputs and its logic.
    UpToDate,
    /// Start this job.
    Run(JobSpec),
    /// Note that it runs these rules, and plan again.
    Deploy(Deployment),
    /// Queue a historic scan, and plan again.
    Enqueue,
    /// Wait for its running job.
    Running,
    /// Wait for a node upstream, or for its turn in the historic queue.
    Wait,
    /// Nothing, until someone mends the data or gives an order.
    Blocked,
    /// Nothing, until its failure is to be tried again.
    Failed,
}
