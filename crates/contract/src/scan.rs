//! A node that scans its inputs once for each version of its rules, and from then on follows their changes.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, JobError, JobId, JobRunId, Timestamp, Version};

/// Identifies a scan in its store. Later scans have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScanId(pub i64);

/// An entry of the historic queue. If its job is interrupted, another carries on from its checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// Its id.
    pub id: ScanId,
    /// What it is a scan of.
    pub target: ScanTarget,
    /// How far it has come.
    pub status: ScanStatus,
    /// When it was queued.
    pub created_at: Timestamp,
    /// Set once its first job has started.
    pub start: Option<ScanStart>,
    /// When it completed, failed or was superseded.
    pub ended_at: Option<Timestamp>,
    /// Why its latest job failed.
    pub error: Option<JobError>,
    /// The handler's account of its progress. It is stored together with the rows that it stages.
    pub checkpoint: Option<serde_json::Value>,
}

impl Scan {
    /// A queued scan.
    pub fn queued(id: ScanId, target: ScanTarget, now: Timestamp) -> Self {
        Self {
            id,
            target,
            status: ScanStatus::Queued,
            created_at: now,
            start: None,
            ended_at: None,
            error: None,
            checkpoint: None,
        }
    }

    /// Whether it is queued or running.
    pub fn is_active(&self) -> bool {
        matches!(self.status, ScanStatus::Queued | ScanStatus::Running)
    }
}

/// One version of a node that makes scans.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanTarget {
    /// The name of its rules' version.
    pub version: String,
    /// Its options and rules.
    pub logic: Digest,
    /// Which data it reads. What was made under older rules may count, but never what was made of other data.
    pub subject: Digest,
}

impl ScanTarget {
    /// A target.
    pub fn new(version: impl Into<String>, logic: Digest, subject: Digest) -> Self {
        Self {
            version: version.into(),
            logic,
            subject,
        }
    }
}

/// What a scan's first job fixed for all that follow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanStart {
    /// That job.
    pub job: JobId,
    /// When it was queued.
    pub at: Timestamp,
    /// The versions that the scan reads.
    pub inputs: BTreeMap<String, Version>,
}

impl ScanStart {
    /// The start that this job makes.
    pub fn by(job: &crate::Job) -> Self {
        Self {
            job: job.id,
            at: job.queued_at,
            inputs: job.spec.inputs.clone(),
        }
    }
}

/// How far a scan has come. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ScanStatus {
    /// It waits for its turn, or to be resumed.
    Queued,
    /// A job is at work on it.
    Running,
    /// Every part is done, and its result is published.
    Completed,
    /// It was canceled, or cannot be resumed.
    Failed,
    /// A scan of another version has taken its place.
    Superseded,
}

impl fmt::Display for ScanStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// What a scan hands to the sync that follows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyncPayload {
    /// The scan. The sync holds only until another one starts.
    pub scan: ScanId,
    /// The scan's run id.
    pub job_run_id: Option<JobRunId>,
    /// The versions from which the sync's first run goes forward. Later runs have a cursor.
    pub initial_sync_cutoff: BTreeMap<String, Version>,
    /// The instance spaces that the scan covers, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
}

impl SyncPayload {
    /// The payload of a scan that reads these versions.
    pub fn new(scan: ScanId, job_run_id: JobRunId, cutoff: BTreeMap<String, Version>) -> Self {
        Self {
            scan,
            job_run_id: Some(job_run_id),
            initial_sync_cutoff: cutoff,
            instance_spaces: None,
        }
    }
}

/// The published rules that a node has been told to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deployment {
    /// Their version.
    pub version: String,
    /// Their content.
    pub rules: Digest,
    /// The logic that was forced into use without a scan. The next scan clears it.
    pub forced: Option<Digest>,
}

impl Deployment {
    /// A deployment that was not forced.
    pub fn new(version: impl Into<String>, rules: Digest) -> Self {
        Self {
            version: version.into(),
            rules,
            forced: None,
        }
    }
}

/// What is stored about a node's scans and its sync.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// The scan that is queued or running.
    pub active: Option<Scan>,
    /// The scan that started last. Until it has completed, the node's dataset does not cover its inputs.
    pub latest: Option<Scan>,
    /// The sync as it was last set up.
    pub sync: Option<SyncPayload>,
    /// The rules that were last deployed.
    pub deployed: Option<Deployment>,
}

impl History {
    /// The sync, if the latest scan set it up.
    pub fn current_sync(&self) -> Option<&SyncPayload> {
        self.sync.as_ref().filter(|sync| {
            self.latest
                .as_ref()
                .is_some_and(|scan| scan.id == sync.scan)
        })
    }

    /// The latest scan, if it completed.
    pub fn completed(&self) -> Option<&Scan> {
        self.latest
            .as_ref()
            .filter(|scan| scan.status == ScanStatus::Completed)
    }
}
