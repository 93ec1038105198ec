//! What is stored about a node, apart from its rows. The plan is made from this state.
//!
//! Each node has a *lock*, which one job holds from being queued until it ends. The job of a
//! historic scan is the exception: it runs without the lock, alongside the node's other jobs, and
//! takes the lock only to publish its result.

use crate::{
    Agenda, Job, JobError, NodeSignature, PartitionBuild, PartitionSize, PendingChange,
    ScanHistory, Timestamp, Version,
};

/// What is stored about a node. The default is the state of a node that has never run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NodeState {
    /// The account's revision when this state last changed.
    pub revision: Revision,
    /// The current version of the node's dataset.
    pub version: Version,
    /// How many entities that version has.
    pub row_count: u64,
    /// The latest job to hold the node's lock, whether or not it has ended.
    pub last: Option<Job>,
    /// The latest job that succeeded.
    pub last_success: Option<Job>,
    /// The latest job of a historic scan, unless that job has gone on to take the lock.
    pub scan_job: Option<Job>,
    /// For a check, its historic scans and its sync.
    pub scans: ScanHistory,
    /// The node's pending orders and failures, and the times that its schedule counts from.
    pub agenda: Agenda,
    /// The versions of the dataset that the store still has, oldest first, each with the time that
    /// its entities are as of.
    pub retained_versions: Vec<(Version, Timestamp)>,
    /// The size of each partition of the dataset that has entities, oldest first.
    pub partition_sizes: Vec<PartitionSize>,
    /// For a node that runs once for each partition, those that it has built, oldest first.
    pub builds: Vec<PartitionBuild>,
    /// For any other node, the changes to its inputs since its last success. Only the inputs in
    /// `Scope::watched` are tracked.
    pub pending_changes: Vec<PendingChange>,
}

impl NodeState {
    /// Returns the active job that holds the node's lock.
    pub fn lock_holder(&self) -> Option<&Job> {
        self.last.as_ref().filter(|job| job.status.is_active())
    }

    /// Returns the active job of a historic scan that has not taken the lock.
    pub fn active_scan_job(&self) -> Option<&Job> {
        self.scan_job.as_ref().filter(|job| job.status.is_active())
    }

    /// Iterates over the jobs that have not ended: the lock's holder, and then a scan's job.
    pub fn active_jobs(&self) -> impl Iterator<Item = &Job> {
        self.lock_holder().into_iter().chain(self.active_scan_job())
    }

    /// Returns the job that best shows how the node is doing: that of an unfinished scan, or else
    /// the latest to hold the lock.
    pub fn latest_job(&self) -> Option<&Job> {
        self.scan_job.as_ref().or(self.last.as_ref())
    }

    /// If the last job or any stream is [held](crate::ErrorCode::Held), returns the most entities
    /// that one of them would delete.
    pub fn held_deletions(&self) -> Option<u64> {
        let job_error = self.last.as_ref().and_then(Job::failure);
        let stream_errors = self
            .agenda
            .failing_streams
            .values()
            .map(|stream| &stream.error);
        let errors = job_error.into_iter().chain(stream_errors);
        errors.filter_map(JobError::held_deletions).max()
    }

    /// Whether dropping the node would lose anything: the results of a job, or pushed entities that
    /// no job has consumed yet.
    pub fn has_data(&self) -> bool {
        self.last_success.is_some() || self.agenda.oldest_push_at.is_some()
    }

    /// Returns the node's signature at its last success. A job that was stored in the first version
    /// of the store's format has none.
    pub fn signature(&self) -> Option<&NodeSignature> {
        self.last_success
            .as_ref()?
            .outcome
            .bookkeeping
            .signature
            .as_ref()
    }
}

/// Counts the changes to the state of an account's nodes. The default is before the first change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub i64);
