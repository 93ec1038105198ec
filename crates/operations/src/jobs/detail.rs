//! One job in full: its report, the parts that it works through, and its log.
//!
//! A *part* is a range of keys in a historic scan, or a range of time in a backfill. A scan whose
//! rules count edges has one more, the *edge baseline*, which indexes those edges.

use plimsoll_contract::{Job, JobStatus, Scan, Task, Timestamp, Window};
use plimsoll_quality::historic::Progress;
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::JobReport;
use crate::error::Result;

/// The most waiting parts of a backfill that are listed.
const MAX_LISTED_PARTS: usize = 100;

/// A job, with its parts and its log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobDetail {
    /// The job.
    #[serde(flatten)]
    pub job: JobReport,
    /// The parts of a historic scan, or for a backfill the job's part and then those that wait.
    pub parts: Vec<JobPart>,
    /// The last lines of the job's log.
    pub log: Vec<LogEntry>,
}

impl JobDetail {
    /// Reads a job's parts and its log from the store.
    pub fn read(store: &dyn Store, job: &Job) -> Result<Self> {
        let parts = match job.spec.task {
            Task::Scan(id) => match store.scans()?.iter().find(|(_, scan)| scan.id == id) {
                Some((_, scan)) => scan_parts(job, scan),
                None => Vec::new(),
            },
            Task::Backfill(window) => backfill_parts(store, job, window)?,
            _ => Vec::new(),
        };
        let log = store.logs(job.id)?.into_iter().map(|line| LogEntry {
            line: line.number,
            at: line.at,
            text: line.text,
        });
        Ok(Self {
            job: JobReport::from_job(job),
            parts,
            log: log.collect(),
        })
    }
}

/// A part of a historic scan or of a backfill.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobPart {
    /// What the part covers, such as `partition 2` or a range of time.
    pub name: String,
    /// `done`, `running` or `waiting`.
    pub state: &'static str,
    /// For a partition of a scan, the number of rows that are done, and the number that it has.
    pub rows: Option<(u64, u64)>,
}

impl JobPart {
    fn waiting(name: String) -> Self {
        Self {
            name,
            state: "waiting",
            rows: None,
        }
    }

    /// Describes a part that `job` has begun. If it is not done, it runs only while the job does.
    fn begun(name: String, job: &Job, is_done: bool) -> Self {
        let mut part = Self::waiting(name);
        if is_done {
            part.state = "done";
        } else if job.status == JobStatus::Running {
            part.state = "running";
        }
        part
    }
}

/// A line of a job's log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LogEntry {
    /// The line's number, counted from 1.
    pub line: u64,
    /// When the line was stored.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
    /// The line's text.
    pub text: String,
}

fn scan_parts(job: &Job, scan: &Scan) -> Vec<JobPart> {
    let progress = match Progress::from_scan(scan) {
        Ok(Some(progress)) => progress,
        Ok(None) => return Vec::new(),
        // A damaged checkpoint must not hide the job's log, so its error is shown as a part.
        Err(error) => return vec![JobPart::waiting(error.to_string())],
    };

    let mut parts = Vec::new();
    if let Some(baseline) = progress.baseline {
        let name = "edge baseline".into();
        parts.push(JobPart::begun(name, job, baseline.completed));
    }
    for (index, partition) in progress.partitions.iter().enumerate() {
        let name = format!("partition {}", index + 1);
        let mut part = if partition.completed || partition.processed_count > 0 {
            JobPart::begun(name, job, partition.completed)
        } else {
            JobPart::waiting(name)
        };
        part.rows = Some((partition.processed_count, partition.rows));
        parts.push(part);
    }
    parts
}

/// Lists the `current` part of a backfill, which `job` loads, and then those that wait.
fn backfill_parts(store: &dyn Store, job: &Job, current: Window) -> Result<Vec<JobPart>> {
    let is_done = job.status.is_success();
    let mut parts = vec![JobPart::begun(current.to_string(), job, is_done)];

    let pending = store.node(&job.spec.node)?.agenda.pending_backfill;
    let waiting = pending.iter().filter(|window| **window != current);
    for window in waiting.take(MAX_LISTED_PARTS) {
        parts.push(JobPart::waiting(window.to_string()));
    }
    Ok(parts)
}
