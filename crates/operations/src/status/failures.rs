//! A node's unresolved failures, whichever of its jobs came last.
//!
//! A failure belongs to a unit of work: a partition, a part of a backfill, or else the *routine*
//! job, which brings the whole node up to date. It ends only when that same work succeeds, and not
//! when other work does or a retry starts.

use plimsoll_contract::{ErrorCode, ErrorKind, JobError, JobId, JobStatus, WorkUnit};
use plimsoll_graph::{Action, Decision, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Survey;

/// Work of a node that failed, and has not succeeded since.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailureReport {
    /// The job that failed.
    #[schemars(with = "i64")]
    pub job: JobId,
    /// The name of the partition that the job was to build.
    pub partition: Option<String>,
    /// What failed, and why.
    pub reason: String,
    /// The command that does the work again.
    pub fix: String,
    #[serde(skip)]
    pub(crate) work: WorkUnit,
    #[serde(skip)]
    pub(crate) error: JobError,
}

impl FailureReport {
    fn new(node: &Node, work: WorkUnit, job: JobId, error: &JobError) -> Self {
        let name = &node.name;
        let mut report = Self {
            job,
            partition: None,
            reason: error.to_string(),
            fix: format!("plimsoll sync {name}"),
            work,
            error: error.clone(),
        };

        if let WorkUnit::Partition(window) = work
            && let Some(partitioning) = node.job_partitioning()
        {
            let partition = partitioning.calendar.partition_name(window.from);
            report.reason = format!("the partition {partition} failed: {error}");
            report.fix = format!("plimsoll backfill {name} --from {partition} --to {partition}");
            report.partition = Some(partition);
        } else if let WorkUnit::Backfill(window) = work {
            report.reason = format!("the backfill of {window} failed: {error}");
            report.fix = format!(
                "plimsoll backfill {name} --from {} --to {}",
                window.from, window.to
            );
        }

        if matches!(error.code(), Some(ErrorCode::Held(_))) {
            report.fix = format!("plimsoll confirm {name}");
        }
        report
    }
}

impl Survey {
    /// Returns a node's unresolved failures, oldest first. An unknown node has none.
    pub(crate) fn failures(&self, name: &str) -> Vec<FailureReport> {
        let Ok((node, decision)) = self.node(name) else {
            return Vec::new();
        };
        let state = self.state(name);

        let mut reports = Vec::new();
        for failure in &state.agenda.failures {
            if self.still_has_work(node, decision, failure.work) {
                let report = FailureReport::new(node, failure.work, failure.job, &failure.error);
                reports.push(report);
            }
        }

        // The stored list lacks the failures of one-off tasks, those of jobs that keep being
        // interrupted, and any that a store of format 1 had. Those show only in the latest job.
        if let Some(job) = state.latest_job()
            && job.status == JobStatus::Failed
            && let Some(error) = &job.error
            && (error.kind() != ErrorKind::Interrupted || decision.action == Action::Failed)
            && reports.iter().all(|report| report.job != job.id)
        {
            let work = WorkUnit::from_job(job).unwrap_or(WorkUnit::Routine);
            reports.push(FailureReport::new(node, work, job.id, error));
        }
        reports
    }

    /// Says why one of a node's streams waits for `plimsoll confirm`, if one does.
    pub(crate) fn stream_hold(&self, name: &str) -> Option<String> {
        let mut streams = self.state(name).agenda.failing_streams.iter();
        let (stream, health) = streams.find(|(_, health)| health.is_held())?;
        Some(format!("the stream `{stream}`: {}", health.error))
    }

    /// Whether a unit of work still belongs to a node. An edit or a deletion may have removed it.
    fn still_has_work(&self, node: &Node, decision: &Decision, work: WorkUnit) -> bool {
        match work {
            // The plan lists no partitions of a node that the project pauses.
            WorkUnit::Partition(_) if node.paused.is_some() => true,
            WorkUnit::Partition(window) => {
                let builds = &self.state(&node.name).builds;
                let built = builds.binary_search_by_key(&window, |build| build.window);
                let partitions = &decision.partitions;
                let pending = partitions.binary_search_by_key(&window, |pending| pending.window);
                built.is_ok() || pending.is_ok()
            }
            WorkUnit::Backfill(_) => self.project.backfills(&node.name),
            _ => true,
        }
    }
}
