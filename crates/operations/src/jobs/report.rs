//! Jobs.

use std::collections::BTreeMap;

use plimsoll_contract::{
    ErrorKind, Job, JobId, JobStatus, Queue, Task, Timestamp, Version, Window,
};
use plimsoll_quality::historic::Progress;
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::{OperationError, highlights};

/// A job.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobReport {
    /// Later jobs have larger ids.
    #[schemars(with = "i64")]
    pub id: JobId,
    /// Its node.
    pub node: String,
    /// The partition that it builds.
    pub partition: Option<String>,
    /// `queued`, `pending`, `running`, `completed`, `warning`, `failed` or `canceled`.
    #[schemars(with = "String")]
    pub status: JobStatus,
    /// Its error, or else why it runs.
    pub reason: String,
    /// What set it off.
    pub trigger: String,
    /// `routine` or `backfill`.
    #[schemars(with = "String")]
    pub queue: Queue,
    /// The part of a backfill that it loads.
    #[schemars(with = "Option<crate::schema::Span>")]
    pub window: Option<Window>,
    /// The version of each dataset that it reads.
    #[schemars(with = "std::collections::BTreeMap<String, u32>")]
    pub inputs: BTreeMap<String, Version>,
    /// How often it has been claimed.
    pub attempts: u32,
    /// From 0 to 1, while it runs and if it says.
    pub progress: Option<f64>,
    /// The entities that it read.
    pub read: u64,
    /// Those that it changed or delivered.
    pub written: u64,
    /// Those that its gates held back.
    pub quarantined: u64,
    /// Those that it held back for completeness.
    pub held: u64,
    /// A check's findings of each severity.
    pub findings: Option<BTreeMap<String, u64>>,
    /// The rows that a check fails.
    pub failing_rows: Option<u64>,
    /// What it found or held back, in words.
    pub summary: String,
    /// What someone should look at.
    pub warnings: Vec<String>,
    /// Why it failed, or waits to be tried again.
    pub error: Option<String>,
    /// `permanent`, `temporary` or `interrupted`.
    #[schemars(with = "Option<String>")]
    pub error_kind: Option<ErrorKind>,
    /// `credentials` or `held`.
    pub error_code: Option<String>,
    /// When it was queued.
    #[schemars(with = "crate::schema::Time")]
    pub queued_at: Timestamp,
    /// When its latest attempt began.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub started_at: Option<Timestamp>,
    /// When it is tried again.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub retry_at: Option<Timestamp>,
    /// When someone asked it to stop.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub canceled_at: Option<Timestamp>,
    /// When it ended.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub ended_at: Option<Timestamp>,
}

impl JobReport {
    /// The report of a job.
    pub fn of(job: &Job) -> Self {
        let (Job { spec, outcome, .. }, error) = (job, job.error.as_ref());
        Self {
            id: job.id,
            node: spec.node.clone(),
            partition: spec.scope.partition.as_ref().map(|own| own.name.clone()),
            status: job.status,
            reason: error.map_or_else(|| spec.reason.clone(), ToString::to_string),
            trigger: spec.cause.to_string(),
            queue: spec.queue(),
            window: if let Task::Backfill(part) = spec.task {
                Some(part)
            } else {
                None
            },
            inputs: spec.inputs.clone(),
            attempts: job.attempt,
            progress: job
                .progress
                .filter(|(_, total)| *total > 0)
                .map(|(done, total)| (done as f64 / total as f64).min(1.0)),
            read: outcome.read,
            written: outcome.written,
            quarantined: outcome.quarantined,
            held: outcome.held.values().sum(),
            findings: outcome
                .tally
                .as_ref()
                .map(|tally| tally.by_severity.clone()),
            failing_rows: outcome.tally.as_ref().map(|tally| tally.failing),
            summary: highlights(job),
            warnings: outcome.warnings.clone(),
            error: error.map(ToString::to_string),
            error_kind: error.map(|error| error.kind()),
            error_code: error
                .and_then(|error| error.code())
                .map(|code| code.to_string()),
            queued_at: job.queued_at,
            started_at: job.started_at,
            retry_at: job.not_before,
            canceled_at: job.cancel_requested_at,
            ended_at: job.ended_at,
        }
    }

    /// A job that is kept.
    pub fn find(store: Option<&dyn Store>, id: JobId) -> Result<Job> {
        let missing = || {
            OperationError::NotFound(format!(
                "there is no job {id}, or it has been pruned; try `plimsoll jobs`"
            ))
        };
        store
            .map_or(Ok(None), |store| store.job(id))?
            .ok_or_else(missing)
    }

    /// Ends a job that has not started, or asks a running one to stop.
    pub fn cancel(store: &dyn Store, id: JobId) -> Result<Job> {
        match Self::find(Some(store), id)?.status {
            status if status.is_active() => store
                .cancel(id)
                .map_err(Into::into)
                .and_then(|_| Self::find(Some(store), id)),
            status => Err(OperationError::Conflict(format!(
                "job {id} has ended already, as {status}"
            ))),
        }
    }
}

/// A job, with its parts and its log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobDetail {
    /// The job.
    #[serde(flatten)]
    pub job: JobReport,
    /// Those of a historic scan, or the first that its backfill has left.
    pub parts: Vec<JobPart>,
    /// Its last lines.
    pub log: Vec<LogEntry>,
}

/// A part of a scan or of a backfill.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobPart {
    /// What it covers.
    pub name: String,
    /// `done`, `running` or `waiting`.
    pub state: &'static str,
    /// The rows that it has been through, and those that it has.
    pub rows: Option<(u64, u64)>,
}

/// A line of a log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LogEntry {
    /// Its number, from 1.
    pub line: u64,
    /// When it was stored.
    #[schemars(with = "crate::schema::Time")]
    pub at: Timestamp,
    /// The line.
    pub text: String,
}

const MAX_PARTS: usize = 100;

impl JobDetail {
    /// Reads them.
    pub fn of(store: &dyn Store, job: &Job) -> Result<Self> {
        let part = |name, is_done, has_begun, rows| {
            let state = if is_done {
                "done"
            } else if has_begun && job.status == JobStatus::Running {
                "running"
            } else {
                "waiting"
            };
            JobPart { name, state, rows }
        };
        let mut parts = Vec::new();
        match job.spec.task {
            Task::Scan(id) => {
                let scans = store.scans()?;
                let scan = scans.iter().find(|(_, scan)| scan.id == id);
                let progress = scan.map_or(Ok(None), |(_, scan)| Progress::from_scan(scan));
                // A damaged checkpoint must not hide the job's log.
                if let Err(error) = &progress {
                    parts.push(part(error.to_string(), false, false, None));
                }
                if let Ok(Some(progress)) = progress {
                    parts.extend(
                        progress
                            .baseline
                            .map(|own| part("edge baseline".into(), own.completed, true, None)),
                    );
                    parts.extend((1..).zip(progress.partitions).map(|(n, own): (u32, _)| {
                        part(
                            format!("partition {n}"),
                            own.completed,
                            own.processed_count > 0,
                            Some((own.processed_count, own.rows)),
                        )
                    }));
                }
            }
            Task::Backfill(own) => {
                parts.push(part(own.to_string(), job.status.is_success(), true, None));
                let left = store
                    .node(&job.spec.node)?
                    .agenda
                    .backfill
                    .into_iter()
                    .filter(|next| *next != own);
                parts.extend(
                    left.take(MAX_PARTS)
                        .map(|next| part(next.to_string(), false, false, None)),
                );
            }
            _ => {}
        }
        let log = store.logs(job.id)?.into_iter().map(|own| LogEntry {
            line: own.number,
            at: own.at,
            text: own.text,
        });
        Ok(Self {
            job: JobReport::of(job),
            parts,
            log: log.collect(),
        })
    }
}
