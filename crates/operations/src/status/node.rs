//! The full status of one node, as `plimsoll status` and the API give it.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_contract::{Completeness, Job, NodeState, Timestamp, Version, Window};
use plimsoll_graph::{Action, Decision, Node};
use plimsoll_handler::Product;
use plimsoll_quality::status::CheckStatus;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::{
    FailureReport, IgnoredChanges, JobReport, Survey, counted, phrases, reason_with_pause_code,
};

/// The status of a node.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeStatus {
    /// The node's name.
    pub node: String,
    /// The key that names the node's handler, such as `source`.
    pub kind: String,
    /// `current`, `due`, `idle`, `waiting`, `running`, `blocked`, `paused`, `failed` or `outdated`.
    pub state: &'static str,
    /// Why the node is in that state.
    pub reason: String,
    /// For a paused node, a code that says why.
    pub code: Option<String>,
    /// Short notes for people, such as failures, findings, warnings and the time of the next run.
    pub remarks: Vec<String>,
    /// What makes the node due, such as a schedule.
    pub trigger: String,
    /// When the node's state will change, if nothing happens but that time passes.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
    /// The time through which the node's data is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// The least complete of the origins that the node's data comes from.
    pub held_back_by: Option<String>,
    /// For each origin of the node's data, the time through which it is complete.
    #[schemars(with = "std::collections::BTreeMap<String, Option<crate::schema::Time>>")]
    pub completeness: Completeness,
    /// For a partitioned node, the counts of its partitions.
    pub partitions: Option<PartitionCounts>,
    /// The work that has failed, and has not succeeded since.
    pub failures: Vec<FailureReport>,
    /// The changes to the node's inputs that the invalidation rule `never` keeps from it.
    pub ignored: Vec<IgnoredChanges>,
    /// The number of rows that the node's gates hold back, over all partitions.
    pub quarantined: u64,
    /// For a source, the streams that are failing, by name.
    pub failing_streams: BTreeMap<String, FailingStream>,
    /// Whether the node can be backfilled.
    pub backfills: bool,
    /// The range that a stopped backfill has not loaded.
    #[schemars(with = "Option<crate::schema::Span>")]
    pub backfill_gap: Option<Window>,
    /// The version of the node's dataset.
    #[schemars(with = "u32")]
    pub version: Version,
    /// The number of rows that the node has, has validated or has delivered.
    pub rows: Option<u64>,
    /// The node's latest job.
    pub last_job: Option<JobReport>,
    /// The node's latest successful job.
    pub last_success: Option<JobReport>,
    /// For a check, its results.
    pub check: Option<CheckStatus>,
}

/// A failing stream of a source.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailingStream {
    /// The number of times in a row that the stream has failed.
    pub failures: u32,
    /// The latest error.
    pub error: String,
    /// If the stream has been stopped for failing too often, when it is tried again.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub stopped_until: Option<Timestamp>,
}

/// The counts of a node's partitions.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Partitions")]
#[non_exhaustive]
pub struct PartitionCounts {
    /// The number of partitions that are built, or have rows.
    pub count: u64,
    /// The number of partitions that are due or waiting.
    pub pending: usize,
    /// The names of the partitions that were built before the node's logic last changed.
    pub older_logic: Vec<String>,
    /// The number of rows that are in no partition, because they have no usable date or time.
    pub unplaced_rows: u64,
}

impl Survey {
    /// Returns the status of a node.
    pub fn status(&self, name: &str) -> Result<NodeStatus> {
        let (node, decision) = self.node(name)?;
        let state = self.state(name);
        let effective = self.effective_decision(decision);
        let completeness = decision.completeness.clone().unwrap_or_default();

        // A node whose retry is due has still failed.
        let failures = self.failures(name);
        let has_failed = !failures.is_empty() || self.has_latest_job_failed(name);
        let is_retry_due = has_failed && is_due(decision);

        let mut notes = self.notes(node, decision, &failures);
        let partitions = PartitionCounts::new(node, state, decision);
        if let Some(partitions) = &partitions {
            notes.push(partitions.to_string());
        }

        Ok(NodeStatus {
            node: name.into(),
            kind: self.project.kind(name).unwrap_or_default().into(),
            state: if is_retry_due {
                "failed"
            } else {
                effective.state
            },
            reason: effective.reason,
            code: phrases::pause_code(&decision.action),
            remarks: notes,
            trigger: node.trigger.to_string(),
            due_at: decision.due_at,
            complete_through: completeness.time(),
            held_back_by: self.plan.slowest_origin(name).map(String::from),
            completeness,
            partitions,
            failures,
            ignored: self.ignored_by_input(name),
            quarantined: self.quarantined_count(name),
            failing_streams: failing_streams(state),
            backfills: node.job_partitioning().is_some() || self.project.backfills(name),
            backfill_gap: state.agenda.backfill_gap(),
            version: state.version,
            rows: self.row_count(name),
            last_job: state.latest_job().map(JobReport::from_job),
            last_success: state.last_success.as_ref().map(JobReport::from_job),
            check: self.check_status(decision)?,
        })
    }

    /// Returns the number of rows that a node has, has validated or has delivered. It is `None`
    /// until the node has succeeded.
    pub(crate) fn row_count(&self, name: &str) -> Option<u64> {
        let state = self.state(name);
        let last_success = state.last_success.as_ref()?;
        match self.project.product(name) {
            Some(Product::Table(_)) => Some(state.row_count),
            Some(Product::Verdicts(_)) => Some(self.tally(name)?.rows),
            // A destination that sends only changes keeps a copy of all that it has sent.
            _ if state.row_count > 0 && self.project.target(name).is_some() => {
                Some(state.row_count)
            }
            _ => Some(last_success.outcome.written),
        }
    }

    /// Returns the results of a check, or `None` for any other node.
    fn check_status(&self, decision: &Decision) -> Result<Option<CheckStatus>> {
        let store = self.store.as_deref();
        let mut status =
            plimsoll_quality::status::check_status(&self.project, store, &decision.node)?;
        if let Some(status) = &mut status
            && status.overall.is_some()
        {
            status.outdated = self.outdated_reason(decision);
        }
        Ok(status)
    }

    /// Returns the notes for people about a node, starting with its `failures`.
    fn notes(&self, node: &Node, decision: &Decision, failures: &[FailureReport]) -> Vec<String> {
        let state = self.state(&node.name);
        let is_current = decision.action == Action::UpToDate;
        let mut notes = Vec::new();
        for failure in failures {
            notes.push(failure.reason.clone());
        }

        let is_explained_by_failures = if decision.action == Action::Failed {
            failures.last().map(|failure| failure.job) == state.latest_job().map(|job| job.id)
        } else {
            is_due(decision) && !failures.is_empty()
        };
        if !is_current && !is_explained_by_failures {
            notes.push(reason_with_pause_code(decision));
        }

        if let Some(last_success) = &state.last_success {
            notes.extend(self.output_notes(node, decision, last_success));
        }
        notes.extend(self.shortfalls(decision));
        if is_current && let Some(time) = decision.due_at {
            notes.push(format!("next at {time:.0}"));
        }
        notes
    }

    /// Returns the notes on a node's output: findings, rows that are held back, and warnings.
    fn output_notes(&self, node: &Node, decision: &Decision, last_success: &Job) -> Vec<String> {
        let is_current = decision.action == Action::UpToDate;
        let mut notes = Vec::new();
        if is_current && let Some(tally) = &last_success.outcome.tally {
            notes.push(phrases::findings(tally));
        }
        notes.extend(phrases::quarantined_rows(
            self.quarantined_count(&node.name),
        ));

        // The job of a partitioned node counts only the rows of one partition.
        if is_current && node.job_partitioning().is_none() {
            for (input, &count) in &last_success.outcome.withheld.until_complete {
                notes.push(phrases::held_rows(input, count));
            }
        }
        if is_current || decision.action == Action::NotDue {
            notes.extend(self.warnings(node));
        }
        notes
    }
}

/// Whether the plan has a job for the node now.
fn is_due(decision: &Decision) -> bool {
    matches!(decision.action, Action::Run(_) | Action::EnqueueScan)
}

fn failing_streams(state: &NodeState) -> BTreeMap<String, FailingStream> {
    let mut streams = BTreeMap::new();
    for (name, health) in &state.agenda.failing_streams {
        let stream = FailingStream {
            failures: health.failures,
            error: health.error.to_string(),
            stopped_until: health.stopped_until(),
        };
        streams.insert(name.clone(), stream);
    }
    streams
}

impl PartitionCounts {
    /// Counts a node's partitions, or returns `None` if it is not partitioned.
    fn new(node: &Node, state: &NodeState, decision: &Decision) -> Option<Self> {
        let calendar = &node.partitioning.as_ref()?.calendar;
        let mut older_logic = Vec::new();
        for build in &state.builds {
            if build.logic != node.logic {
                older_logic.push(calendar.partition_name(build.window.from));
            }
        }

        let rows_in_partitions = state
            .partition_sizes
            .iter()
            .map(|size| size.row_count)
            .sum();
        Some(Self {
            count: state.builds.len().max(state.partition_sizes.len()) as u64,
            pending: decision.partitions.len(),
            older_logic,
            unplaced_rows: state.row_count.saturating_sub(rows_in_partitions),
        })
    }
}

impl fmt::Display for PartitionCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&counted(self.count, "partition"))?;
        if self.pending > 0 {
            write!(f, ", {} due or waiting", self.pending)?;
        }
        if let Some((first, last)) = self.older_logic.first().zip(self.older_logic.last()) {
            write!(
                f,
                ", {} built by an earlier definition (backfill --from {first} --to {last})",
                self.older_logic.len()
            )?;
        }
        if self.unplaced_rows > 0 {
            write!(
                f,
                ", {} in no partition",
                counted(self.unplaced_rows, "row")
            )?;
        }
        Ok(())
    }
}
