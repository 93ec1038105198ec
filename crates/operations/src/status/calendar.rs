//! Lists a node's partitions, each with its state.
//!
//! A *build* is what is stored about the job that last computed a partition. A partition is
//! *pending* if the plan lists it as having work left, and *provisional* if it was built before its
//! period had ended or its inputs were complete.

use std::collections::BTreeMap;

use plimsoll_contract::{JobId, PartitionBuild, Timestamp, WorkUnit};
use plimsoll_graph::{Decision, Node, PendingPartition, PendingReason};
use plimsoll_invalidation::Calendar;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::{FailureReport, OperationError, Survey, phrases};

/// A page of a node's partitions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CalendarPage {
    /// The length of a partition: `hour`, `day` or `month`.
    pub by: String,
    /// The partitions, newest first.
    pub partitions: Vec<PartitionState>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// The state of one partition.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PartitionState {
    /// The partition's name, such as `2026-03-29`.
    pub name: String,
    /// `current`, `provisional`, `outdated`, `due`, `waiting`, `blocked`, `running` or `failed`.
    pub state: &'static str,
    /// Why the partition is not current.
    pub reason: Option<String>,
    /// The job that is building the partition, or that failed to.
    #[schemars(with = "Option<i64>")]
    pub job: Option<JobId>,
    /// The number of rows in the partition.
    pub rows: u64,
    /// When the partition was last built.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub built_at: Option<Timestamp>,
}

/// All that the store and the plan say about one partition.
#[derive(Default)]
struct PartitionInfo<'a> {
    row_count: u64,
    build: Option<&'a PartitionBuild>,
    pending: Option<&'a PendingPartition>,
    failure: Option<&'a FailureReport>,
    active_job: Option<JobId>,
    /// A phrase about a change to an input that the invalidation rule `never` keeps from the
    /// partition.
    ignored_change: Option<String>,
}

impl Survey {
    /// Returns up to `limit` of a node's partitions, from a cursor or from the newest.
    pub fn calendar(&self, name: &str, cursor: Option<&str>, limit: usize) -> Result<CalendarPage> {
        let (node, decision) = self.node(name)?;
        let Some(partitioning) = &node.partitioning else {
            let message = format!("{name} has no partitions");
            return Err(OperationError::NotFound(message));
        };
        let calendar = &partitioning.calendar;
        // The cursor is the name of the page's first partition.
        let newest = match cursor.map(|text| calendar.parse_partition(text)) {
            Some(Ok(window)) => window.from,
            Some(Err(error)) => return Err(OperationError::Invalid(error.to_string())),
            None => Timestamp::MAX,
        };

        let failures = self.failures(name);
        let by_start = self.gather_partitions(node, decision, calendar, &failures);
        let mut newest_first = by_start.range(..=newest).rev();

        let mut partitions = Vec::new();
        for (&start, info) in newest_first.by_ref().take(limit) {
            let (state, reason) = self.state_and_reason(node, info);
            let failed_job = info.failure.map(|failure| failure.job);
            partitions.push(PartitionState {
                name: calendar.partition_name(start),
                state,
                reason,
                job: info.active_job.or(failed_job),
                rows: info.row_count,
                built_at: info.build.map(|build| build.planned_at),
            });
        }
        Ok(CalendarPage {
            by: format!("{:?}", calendar.grain()).to_lowercase(),
            partitions,
            next: newest_first
                .next()
                .map(|(&start, _)| calendar.partition_name(start)),
        })
    }

    /// Collects what is known about each of a node's partitions, keyed by the partition's start.
    fn gather_partitions<'a>(
        &'a self,
        node: &Node,
        decision: &'a Decision,
        calendar: &Calendar,
        failures: &'a [FailureReport],
    ) -> BTreeMap<Timestamp, PartitionInfo<'a>> {
        let state = self.state(&node.name);
        let mut by_start = BTreeMap::<Timestamp, PartitionInfo<'a>>::new();

        for size in &state.partition_sizes {
            by_start.entry(size.window.from).or_default().row_count = size.row_count;
        }
        for build in &state.builds {
            by_start.entry(build.window.from).or_default().build = Some(build);
        }
        for pending in &decision.partitions {
            by_start.entry(pending.window.from).or_default().pending = Some(pending);
        }
        for ignored in self.ignored_changes(node, decision) {
            if let Some(build) = ignored.build {
                let info = by_start.entry(build.window.from).or_default();
                info.ignored_change = Some(phrases::ignored_change(ignored.change));
            }
        }
        for failure in failures {
            if let Some(start) = partition_start(calendar, failure.work) {
                by_start.entry(start).or_default().failure = Some(failure);
            }
        }
        if let Some(job) = state.lock_holder()
            && let Some(work) = WorkUnit::from_job(job)
            && let Some(start) = partition_start(calendar, work)
        {
            by_start.entry(start).or_default().active_job = Some(job.id);
        }
        by_start
    }

    fn state_and_reason(
        &self,
        node: &Node,
        info: &PartitionInfo<'_>,
    ) -> (&'static str, Option<String>) {
        let failure = info
            .failure
            .map(|failure| format!("job {} failed: {}", failure.job, failure.error));
        if let Some(job) = info.active_job {
            let reason = match failure {
                Some(failure) => format!("job {job} is building it, after {failure}"),
                None => format!("job {job} is building it"),
            };
            return ("running", Some(reason));
        }
        if failure.is_some() {
            return ("failed", failure);
        }

        if let Some(pending) = info.pending {
            let state = match pending.reason {
                _ if pending.is_due => "due",
                PendingReason::GateShut(_) => "blocked",
                PendingReason::Provisional(_) => "provisional",
                PendingReason::KeptWithOldLogic => "outdated",
                _ => "waiting",
            };
            return (state, Some(pending.describe(&self.plan.dag, node)));
        }
        match why_outdated(node, info) {
            Some(reason) => ("outdated", Some(reason)),
            None => ("current", None),
        }
    }
}

/// Says why a partition that the plan does not list is out of date all the same, if it is.
fn why_outdated(node: &Node, info: &PartitionInfo<'_>) -> Option<String> {
    let build = info.build?;
    if build.logic != node.logic {
        return Some("it was built before the node's definition changed".into());
    }
    if info.ignored_change.is_some() {
        return info.ignored_change.clone();
    }
    // The plan lists no partitions of a node that the project pauses, so only its builds can tell.
    if node.paused.is_some()
        && let Some(change) = build.pending_changes.first()
    {
        return Some(format!(
            "{} changed at {:.0}",
            change.input, change.changed_at
        ));
    }
    None
}

/// Returns the start of the partition in which a unit of work begins.
fn partition_start(calendar: &Calendar, work: WorkUnit) -> Option<Timestamp> {
    match work {
        WorkUnit::Partition(window) | WorkUnit::Backfill(window) => {
            Some(calendar.partition_at(window.from)?.from)
        }
        _ => None,
    }
}
