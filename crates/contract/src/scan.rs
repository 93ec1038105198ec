//! The stored state of a check's historic scans.
//!
//! A *historic scan* validates all of a check's rows, once for each version of its rules. From then
//! on the check's *sync* validates only what each change affects. Scans wait in the *historic
//! queue*, and run one at a time.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Digest, Job, JobError, JobId, JobRunId, Timestamp, Version};

/// An entry of the historic queue. If its job is interrupted, another resumes from its checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// The scan's id.
    pub id: ScanId,
    /// The rules that the scan applies, and the data that it covers.
    pub target: ScanTarget,
    /// How far the scan has come.
    pub status: ScanStatus,
    /// When the scan was queued.
    pub created_at: Timestamp,
    /// The scan's first job and the versions that it reads, once that job has started.
    pub start: Option<ScanStart>,
    /// When the scan completed, failed or was superseded.
    pub ended_at: Option<Timestamp>,
    /// Why the scan's latest job failed.
    pub error: Option<JobError>,
    /// The handler's record of its progress. It is stored together with the rows that it stages.
    pub checkpoint: Option<serde_json::Value>,
}

impl Scan {
    /// Creates a scan that was queued at `now`.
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

    /// Whether the scan is queued or running.
    pub fn is_active(&self) -> bool {
        matches!(self.status, ScanStatus::Queued | ScanStatus::Running)
    }
}

/// Identifies a scan in its store. Later scans have larger ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScanId(pub i64);

/// The rules that a scan applies, and the data that it covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanTarget {
    /// The name of the version of the rules.
    pub version: String,
    /// The digest of the check's options and rules.
    pub logic: Digest,
    /// The digest of the options that select the data. Verdicts under older rules may still count,
    /// but verdicts on other data never do.
    #[serde(rename = "subject")]
    pub data_selection: Digest,
}

impl ScanTarget {
    /// Creates a target from its fields.
    pub fn new(version: impl Into<String>, logic: Digest, data_selection: Digest) -> Self {
        Self {
            version: version.into(),
            logic,
            data_selection,
        }
    }
}

/// A scan's first job and the versions that it read. A job that resumes the scan reads the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanStart {
    /// The scan's first job.
    pub job: JobId,
    /// When that job was queued.
    #[serde(rename = "at")]
    pub queued_at: Timestamp,
    /// The version of each dataset that the scan reads.
    pub inputs: BTreeMap<String, Version>,
}

impl ScanStart {
    /// Returns the start of a scan whose first job this is.
    pub fn from_job(job: &Job) -> Self {
        Self {
            job: job.id,
            queued_at: job.queued_at,
            inputs: job.spec.inputs.clone(),
        }
    }
}

/// How far a scan has come. It displays in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ScanStatus {
    /// The scan waits for its turn, or to be resumed.
    Queued,
    /// A job is working on the scan.
    Running,
    /// Every part of the scan is done, and its result is published.
    Completed,
    /// The scan was canceled, or cannot be resumed.
    Failed,
    /// A scan of another version of the rules has replaced this one.
    Superseded,
}

impl fmt::Display for ScanStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Superseded => "superseded",
        })
    }
}

/// What a scan hands over to the sync that follows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyncPayload {
    /// The scan that set the sync up. The sync is valid only until another scan starts.
    pub scan: ScanId,
    /// The scan's run id.
    pub job_run_id: Option<JobRunId>,
    /// The versions after which the sync's first job reads changes. Later jobs have a cursor.
    pub initial_sync_cutoff: BTreeMap<String, Version>,
    /// The instance spaces that the scan covers, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
}

impl SyncPayload {
    /// Creates the payload of a scan that reads the versions in `cutoff`, in all instance spaces.
    pub fn new(scan: ScanId, job_run_id: JobRunId, cutoff: BTreeMap<String, Version>) -> Self {
        Self {
            scan,
            job_run_id: Some(job_run_id),
            initial_sync_cutoff: cutoff,
            instance_spaces: None,
        }
    }
}

/// A published version of a data product's rules, which a check has been told to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deployment {
    /// The name of the version.
    pub version: String,
    /// The digest of the rules.
    pub rules: Digest,
    /// The digest of the check's logic, if the deployment was forced: the existing verdicts then
    /// count for that logic without a new scan. The next scan clears it.
    pub forced: Option<Digest>,
}

impl Deployment {
    /// Creates a deployment that was not forced.
    pub fn new(version: impl Into<String>, rules: Digest) -> Self {
        Self {
            version: version.into(),
            rules,
            forced: None,
        }
    }
}

/// What is stored about a check's scans and its sync.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanHistory {
    /// The scan that is queued or running.
    pub active: Option<Scan>,
    /// The scan that started last. Until it completes, the check's verdicts do not cover all rows.
    pub latest: Option<Scan>,
    /// The sync as it was last set up, perhaps by an earlier scan.
    pub sync: Option<SyncPayload>,
    /// The rules that were last deployed.
    pub deployed: Option<Deployment>,
}

impl ScanHistory {
    /// Returns the sync, if the latest scan set it up.
    pub fn current_sync(&self) -> Option<&SyncPayload> {
        let latest = self.latest.as_ref()?;
        self.sync.as_ref().filter(|sync| sync.scan == latest.id)
    }

    /// Returns the latest scan, if it completed.
    pub fn completed(&self) -> Option<&Scan> {
        self.latest
            .as_ref()
            .filter(|scan| scan.status == ScanStatus::Completed)
    }
}
