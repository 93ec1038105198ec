//! How one node stands.

use std::collections::BTreeMap;

use plimsoll_contract::{Completeness, NodeState, Timestamp, Version, Window};
use plimsoll_graph::{Action, Decision, Node};
use plimsoll_quality::status::CheckStatus;
use plimsoll_runtime::Product;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::words::{code, findings, quarantined};
use crate::{FailureReport, IgnoredChanges, JobReport, Survey, counted, reason};

/// How a node stands.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub node: String,
    /// The key that names its handler.
    pub kind: String,
    /// As a decision's.
    pub state: &'static str,
    /// Why.
    pub reason: String,
    /// Why it is paused, as a code.
    pub code: Option<String>,
    /// What else there is to say.
    pub remarks: Vec<String>,
    /// What makes it due.
    pub trigger: String,
    /// When time alone changes its state.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub due_at: Option<Timestamp>,
    /// How far it is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// The origin that it is least complete in.
    pub held_back_by: Option<String>,
    /// How far it is complete in each origin.
    #[schemars(with = "std::collections::BTreeMap<String, Option<crate::schema::Time>>")]
    pub completeness: Completeness,
    /// Set if it has any.
    pub partitions: Option<Partitions>,
    /// The work that has failed, and has not succeeded since.
    pub failures: Vec<FailureReport>,
    /// The changes to its inputs that the rule `never` keeps from it.
    pub ignored: Vec<IgnoredChanges>,
    /// The rows that its gates hold back, over all partitions.
    pub quarantined: u64,
    /// By name.
    pub failing_streams: BTreeMap<String, FailingStream>,
    /// Whether a range of the past can be loaded or built.
    pub backfills: bool,
    /// What a stopped backfill has left.
    #[schemars(with = "Option<crate::schema::Span>")]
    pub backfill_gap: Option<Window>,
    /// Of its dataset.
    #[schemars(with = "u32")]
    pub version: Version,
    /// Those that it has, judges or has delivered.
    pub rows: Option<u64>,
    /// Its latest job.
    pub last_job: Option<JobReport>,
    /// Its latest success.
    pub last_success: Option<JobReport>,
    /// Set if it is a check.
    pub check: Option<CheckStatus>,
}

/// A stream of a source that is failing.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FailingStream {
    /// How often in a row.
    pub failures: u32,
    /// The latest error.
    pub error: String,
    /// Set if it is stopped.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub stopped_until: Option<Timestamp>,
}

/// A node's partitions, counted.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Partitions {
    /// Those that are built or have rows.
    pub count: u64,
    /// Those that are due or waiting.
    pub pending: usize,
    /// Those that older logic made.
    pub older_logic: Vec<String>,
    /// The rows with no usable partition value.
    pub unplaced_rows: u64,
}

impl Survey {
    /// How a node stands.
    pub fn status(&self, name: &str) -> Result<NodeStatus> {
        let ((node, decision), state) = (self.node(name)?, self.state(name));
        let success = state.last_success.as_ref();
        let step = self.step(decision);
        let failures = self.failures(name);
        let is_due_again = matches!(decision.action, Action::Run(_) | Action::Enqueue)
            && (!failures.is_empty() || state.latest().is_some_and(|job| job.failure().is_some()));
        let completeness = decision.completeness.clone().unwrap_or_default();
        let partitions = Partitions::of(node, state, decision);
        let mut remarks = self.remarks(node, decision, &failures);
        remarks.extend(partitions.as_ref().map(Partitions::to_string));
        let mut check = plimsoll_quality::status::of(&self.project, self.store.as_deref(), name)?;
        if let Some(check) = check.as_mut().filter(|check| check.overall.is_some()) {
            check.outdated = self.outdated(decision);
        }
        let streams = state.agenda.streams.iter().map(|(stream, own)| {
            (
                stream.clone(),
                FailingStream {
                    failures: own.failures,
                    error: own.error.to_string(),
                    stopped_until: own.stopped_until(),
                },
            )
        });
        Ok(NodeStatus {
            node: name.into(),
            kind: self.project.kind(name).unwrap_or_default().into(),
            state: if is_due_again { "failed" } else { step.state },
            reason: step.reason,
            code: code(&decision.action),
            remarks,
            trigger: node.trigger.to_string(),
            due_at: decision.due_at,
            complete_through: completeness.time(),
            held_back_by: self.plan.laggard(name).map(String::from),
            completeness,
            partitions,
            failures,
            ignored: self.ignored(name),
            quarantined: self.quarantined(name),
            failing_streams: streams.collect(),
            backfills: node.builds().is_some() || self.project.backfills(name),
            backfill_gap: state.agenda.gap(),
            version: state.version,
            rows: self.rows(name),
            last_job: state.latest().map(JobReport::of),
            last_success: success.map(JobReport::of),
            check,
        })
    }

    fn remarks(&self, node: &Node, decision: &Decision, failures: &[FailureReport]) -> Vec<String> {
        let state = self.state(&node.name);
        let mut remarks = Vec::from_iter(failures.iter().map(|failure| failure.reason.clone()));
        let is_said_by_failures = match decision.action {
            Action::Failed => {
                failures.last().map(|failure| failure.job) == state.latest().map(|job| job.id)
            }
            Action::Run(_) | Action::Enqueue => !failures.is_empty(),
            _ => false,
        };
        let is_current = decision.action == Action::UpToDate;
        if !is_current && !is_said_by_failures {
            remarks.push(reason(decision));
        }
        if let Some(success) = &state.last_success {
            remarks.extend(
                success
                    .outcome
                    .tally
                    .as_ref()
                    .filter(|_| is_current)
                    .map(findings),
            );
            remarks.extend(quarantined(self.quarantined(&node.name)));
            // A partition's job counts only the rows of that partition.
            let held = success
                .outcome
                .held
                .iter()
                .filter(|_| is_current && node.builds().is_none());
            remarks.extend(held.map(|(input, &count)| {
                format!("{} of {input} held for completeness", counted(count, "row"))
            }));
            if matches!(decision.action, Action::UpToDate | Action::NotDue) {
                remarks.extend(self.warnings(node));
            }
        }
        remarks.extend(self.shortfalls(decision));
        remarks.extend(
            decision
                .due_at
                .filter(|_| is_current)
                .map(|time| format!("next at {time:.0}")),
        );
        remarks
    }

    pub(crate) fn rows(&self, name: &str) -> Option<u64> {
        let (state, job) = (self.state(name), self.state(name).last_success.as_ref()?);
        match self.project.product(name) {
            Some(Product::Table(_)) => Some(state.len),
            Some(Product::Verdicts(_)) => job.outcome.tally.as_ref().map(|tally| tally.rows),
            // A destination that sends only changes keeps a copy of all that it has sent.
            _ if state.len > 0 && self.project.target(name).is_some() => Some(state.len),
            _ => Some(job.outcome.written),
        }
    }
}

impl Partitions {
    fn of(node: &Node, state: &NodeState, decision: &Decision) -> Option<Self> {
        let (calendar, older) = (
            &node.partitioning.as_ref()?.calendar,
            state
                .builds
                .iter()
                .filter(|build| build.logic != node.logic),
        );
        Some(Self {
            count: state.builds.len().max(state.filled.len()) as u64,
            pending: decision.partitions.len(),
            older_logic: older
                .map(|build| calendar.name(build.window.from))
                .collect(),
            unplaced_rows: state
                .len
                .saturating_sub(state.filled.iter().map(|own| own.len).sum()),
        })
    }
}

impl std::fmt::Display for Partitions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&counted(self.count, "partition"))?;
        if self.pending > 0 {
            write!(f, ", {} due or waiting", self.pending)?;
        }
        if let Some((first, last)) = self.older_logic.first().zip(self.older_logic.last()) {
            write!(
                f,
                ", {} made by older logic (backfill --from {first} --to {last})",
                self.older_logic.len()
            )?;
        }
        if self.unplaced_rows > 0 {
            write!(f, ", {} in none", counted(self.unplaced_rows, "row"))?;
        }
        Ok(())
    }
}
