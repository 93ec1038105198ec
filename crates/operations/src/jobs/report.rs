//! A job, as the command line and the API show it.

use std::collections::BTreeMap;

use plimsoll_contract::{
    ErrorKind, Job, JobId, JobStatus, Queue, Task, Timestamp, Version, Window,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::summarize_job_outcome;

/// A job: one piece of work for one node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct JobReport {
    /// The job's id. Later jobs have larger ids.
    #[schemars(with = "i64")]
    pub id: JobId,
    /// The name of the job's node.
    pub node: String,
    /// The name of the partition that the job builds.
    pub partition: Option<String>,
    /// `queued`, `pending`, `running`, `completed`, `warning`, `failed` or `canceled`.
    #[schemars(with = "String")]
    pub status: JobStatus,
    /// The job's error if it has one, or else why it was queued.
    pub reason: String,
    /// The kind of event that started the job.
    pub trigger: String,
    /// The job's queue: `routine` or `backfill`.
    #[schemars(with = "String")]
    pub queue: Queue,
    /// The range of time that the job loads, if it is a part of a backfill.
    #[schemars(with = "Option<crate::schema::Span>")]
    pub window: Option<Window>,
    /// The version of each dataset that the job reads.
    #[schemars(with = "std::collections::BTreeMap<String, u32>")]
    pub inputs: BTreeMap<String, Version>,
    /// The number of times that a worker has claimed the job.
    pub attempts: u32,
    /// The share of the work that is done, from 0 to 1, if a running job reports it.
    pub progress: Option<f64>,
    /// The number of rows that the job read.
    pub read: u64,
    /// The number of rows that the job changed or delivered.
    pub written: u64,
    /// The number of rows that the job's gates held back.
    pub quarantined: u64,
    /// The number of rows that were held back until their dataset is complete.
    pub held: u64,
    /// For a check, the number of findings of each severity.
    pub findings: Option<BTreeMap<String, u64>>,
    /// For a check, the number of rows that fail it.
    pub failing_rows: Option<u64>,
    /// What the job found or held back, in words.
    pub summary: String,
    /// The warnings that the job gave.
    pub warnings: Vec<String>,
    /// Why the job failed, or why it waits to be tried again.
    pub error: Option<String>,
    /// `permanent`, `temporary` or `interrupted`.
    #[schemars(with = "Option<String>")]
    pub error_kind: Option<ErrorKind>,
    /// `credentials` if those were refused, or `held` if a large deletion needs to be confirmed.
    pub error_code: Option<String>,
    /// When the job was queued.
    #[schemars(with = "crate::schema::Time")]
    pub queued_at: Timestamp,
    /// When the job's latest attempt began.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub started_at: Option<Timestamp>,
    /// When the job is due to be tried again.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub retry_at: Option<Timestamp>,
    /// When someone asked the job to stop.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub canceled_at: Option<Timestamp>,
    /// When the job ended.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub ended_at: Option<Timestamp>,
}

impl JobReport {
    /// Describes a stored job.
    pub fn from_job(job: &Job) -> Self {
        let spec = &job.spec;
        let partition = spec.scope.partition.as_ref();
        let tally = job.outcome.tally.as_ref();
        let error = job.error.as_ref();
        let error_code = error.and_then(|error| error.code());

        let reason = match error {
            Some(error) => error.to_string(),
            None => spec.reason.clone(),
        };
        let window = match spec.task {
            Task::Backfill(window) => Some(window),
            _ => None,
        };
        let progress = match job.progress {
            Some((done, total)) if total > 0 => Some((done as f64 / total as f64).min(1.0)),
            _ => None,
        };

        Self {
            id: job.id,
            node: spec.node.clone(),
            partition: partition.map(|partition| partition.name.clone()),
            status: job.status,
            reason,
            trigger: spec.cause.to_string(),
            queue: spec.queue(),
            window,
            inputs: spec.inputs.clone(),
            attempts: job.attempt,
            progress,
            read: job.outcome.read,
            written: job.outcome.written,
            quarantined: job.outcome.withheld.quarantined,
            held: job.outcome.withheld.until_complete.values().sum(),
            findings: tally.map(|tally| tally.by_severity.clone()),
            failing_rows: tally.map(|tally| tally.failing),
            summary: summarize_job_outcome(job),
            warnings: job.outcome.warnings.clone(),
            error: error.map(ToString::to_string),
            error_kind: error.map(|error| error.kind()),
            error_code: error_code.map(|code| code.to_string()),
            queued_at: job.queued_at,
            started_at: job.started_at,
            retry_at: job.not_before,
            canceled_at: job.cancel_requested_at,
            ended_at: job.ended_at,
        }
    }
}
