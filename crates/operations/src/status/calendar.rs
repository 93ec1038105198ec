//! A node's partitions, each with its state.

use std::collections::BTreeMap;

use plimsoll_contract::{Build, JobId, Timestamp, Work};
use plimsoll_graph::{Need, Node, Pending};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::words::ignored_change;
use crate::{FailureReport, OperationError, Survey};

/// A page of a node's partitions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CalendarPage {
    /// `hour`, `day` or `month`.
    pub by: String,
    /// Newest first.
    pub partitions: Vec<PartitionState>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// How a partition stands.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PartitionState {
    /// Its name.
    pub name: String,
    /// `current`, `provisional`, `outdated`, `due`, `waiting`, `blocked`, `running` or `failed`.
    pub state: &'static str,
    /// Why it is not current.
    pub reason: Option<String>,
    /// The job that builds it, or that failed to.
    #[schemars(with = "Option<i64>")]
    pub job: Option<JobId>,
    /// How many it has.
    pub rows: u64,
    /// When it was last built.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub built_at: Option<Timestamp>,
}

/// All that is known of one partition.
#[derive(Default)]
struct Facts<'a> {
    rows: u64,
    build: Option<&'a Build>,
    pending: Option<&'a Pending>,
    failure: Option<&'a FailureReport>,
    active_job: Option<JobId>,
    /// Why it lacks a change to an input.
    ignored: Option<String>,
}

impl Survey {
    /// Up to `limit` of a node's partitions, from a cursor or from the newest.
    pub fn calendar(&self, name: &str, cursor: Option<&str>, limit: usize) -> Result<CalendarPage> {
        let ((node, decision), state) = (self.node(name)?, self.state(name));
        let calendar = &node
            .partitioning
            .as_ref()
            .ok_or_else(|| OperationError::NotFound(format!("{name} has no partitions")))?
            .calendar;
        let newest = cursor
            .map(|text| calendar.parse(text))
            .transpose()
            .map_err(|error| OperationError::Invalid(error.to_string()))?
            .map_or(Timestamp::MAX, |own| own.from);
        let failures = self.failures(name);
        let mut all = BTreeMap::<Timestamp, Facts<'_>>::new();
        for filled in &state.filled {
            all.entry(filled.window.from).or_default().rows = filled.len;
        }
        for build in &state.builds {
            all.entry(build.window.from).or_default().build = Some(build);
        }
        for pending in &decision.partitions {
            all.entry(pending.window.from).or_default().pending = Some(pending);
        }
        for (build, change) in self.ignored_changes(node, decision) {
            if let Some(build) = build {
                all.entry(build.window.from).or_default().ignored = Some(ignored_change(change));
            }
        }
        let start_of = |work| match work {
            Work::Partition(window) | Work::Backfill(window) => {
                calendar.at(window.from).map(|found| found.from)
            }
            _ => None,
        };
        for failure in &failures {
            if let Some(start) = start_of(failure.work) {
                all.entry(start).or_default().failure = Some(failure);
            }
        }
        if let Some(job) = state.lock_holder()
            && let Some(start) = Work::of(job).and_then(start_of)
        {
            all.entry(start).or_default().active_job = Some(job.id);
        }
        let mut each = all.range(..=newest).rev().map(|(&start, facts)| {
            let (state, reason) = self.partition_state(node, facts);
            PartitionState {
                name: calendar.name(start),
                state,
                reason,
                job: facts
                    .active_job
                    .or(facts.failure.map(|failure| failure.job)),
                rows: facts.rows,
                built_at: facts.build.map(|build| build.at),
            }
        });
        Ok(CalendarPage {
            by: format!("{:?}", calendar.grain()).to_lowercase(),
            partitions: each.by_ref().take(limit).collect(),
            next: each.next().map(|own| own.name),
        })
    }

    fn partition_state(&self, node: &Node, facts: &Facts<'_>) -> (&'static str, Option<String>) {
        let failure = facts
            .failure
            .map(|failure| format!("job {} failed: {}", failure.job, failure.error));
        if let Some(job) = facts.active_job {
            let earlier = failure
                .map(|failure| format!(", after {failure}"))
                .unwrap_or_default();
            return ("running", Some(format!("job {job} has it{earlier}")));
        }
        if failure.is_some() {
            return ("failed", failure);
        }
        if let Some(pending) = facts.pending {
            let state = match pending.need {
                _ if pending.is_due => "due",
                Need::Gate(_) => "blocked",
                Need::Provisional(_) => "provisional",
                Need::OlderLogic => "outdated",
                _ => "waiting",
            };
            return (state, Some(pending.reason(&self.plan.dag, node)));
        }
        // The plan lists nothing for a node that the project pauses, so its builds have to tell.
        let change = facts
            .build
            .filter(|_| node.paused.is_some())
            .and_then(|build| build.stale.first());
        let reason = if facts.build.is_some_and(|build| build.logic != node.logic) {
            Some("older logic made it".into())
        } else {
            let changed =
                change.map(|change| format!("{} changed at {:.0}", change.input, change.since));
            facts.ignored.clone().or(changed)
        };
        (
            if reason.is_some() {
                "outdated"
            } else {
                "current"
            },
            reason,
        )
    }
}
