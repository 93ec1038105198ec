//! Works out what is wrong with a node, and whether the cause is at that node or upstream.
//!
//! An *issue* is anything about a node that needs attention. The serious ones are *incidents*,
//! which make the node `failing`, and which the server sends notifications about.

use std::collections::BTreeSet;

use plimsoll_contract::{ErrorCode, Job, JobError, JobId, JobStatus, Period, Tally, WorkUnit};
use plimsoll_graph::{Action, Decision, Input, Node, Pause, PendingReason};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::survey::checked_dataset;
use crate::{Survey, counted, phrases, reason_with_pause_code};

/// A job that is queued for longer than this probably has no worker to claim it.
const MAX_QUEUE_TIME: Period = Period::seconds(300);

/// A node's health. The values are in order, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// The node has an incident, such as a failed job or failing rows.
    Failing,
    /// The node is held up by another, or has an issue that is not an incident.
    Warning,
    /// The node starts no jobs.
    Paused,
    /// The node has not succeeded yet.
    New,
    /// Nothing is wrong.
    Healthy,
}

/// The kind of an incident.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Trouble")]
#[non_exhaustive]
pub enum IncidentKind {
    /// The system that the node connects to refuses its credentials.
    CredentialsExpired,
    /// A destination cannot deliver.
    DestinationFailing,
    /// Any other node cannot do its work.
    NodeUnhealthy,
    /// A check has rows that fail it, or its dataset fails as a whole.
    CheckFailing,
}

/// Something about a node that needs attention.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Issue {
    /// What is wrong.
    pub text: String,
    /// The kind of incident, if the issue is one. Without a `cause`, this node is its root cause.
    #[serde(rename = "trouble")]
    pub incident: Option<IncidentKind>,
    /// The job whose log has the details. It may belong to the node in `cause`.
    #[schemars(with = "Option<i64>")]
    pub job: Option<JobId>,
    /// The upstream node where the issue starts.
    pub cause: Option<String>,
    /// For a failure, the work that fails, such as `partition 2026-03-29` or `stream orders`.
    pub work: Option<String>,
}

impl Issue {
    fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            incident: None,
            job: None,
            cause: None,
            work: None,
        }
    }
}

impl Survey {
    /// Rates the health of a node that has these `issues`.
    pub(crate) fn health(&self, node: &Node, decision: &Decision, issues: &[Issue]) -> Health {
        if issues.iter().any(|issue| issue.incident.is_some()) {
            Health::Failing
        } else if matches!(decision.action, Action::Paused(_)) {
            Health::Paused
        } else if !issues.is_empty() {
            Health::Warning
        } else if self.state(&node.name).last_success.is_none() && !node.is_view {
            Health::New
        } else {
            Health::Healthy
        }
    }

    /// Returns a node's issues, with the incidents first.
    pub(crate) fn issues(&self, node: &Node, decision: &Decision) -> Vec<Issue> {
        let mut issues = self.job_issues(decision);
        issues.extend(self.plan_issues(decision));

        let is_stuck = !issues.is_empty() && decision.action != Action::UpToDate;
        let is_stopped = is_stuck || matches!(decision.action, Action::Paused(_));
        if let Some(job) = &self.state(&node.name).last_success {
            issues.extend(self.findings_issue(&node.name, job, is_stopped));
            issues.extend(self.output_issues(node, job));
        }
        issues.extend(self.missing_data_issues(decision));

        issues.sort_by_key(|issue| issue.incident.is_none());
        issues
    }

    fn incident_kind(&self, name: &str, error: Option<&JobError>) -> IncidentKind {
        if error.and_then(JobError::code) == Some(ErrorCode::Credentials) {
            IncidentKind::CredentialsExpired
        } else if self.project.target(name).is_some() {
            IncidentKind::DestinationFailing
        } else {
            IncidentKind::NodeUnhealthy
        }
    }

    /// Lists a node's unresolved failures, any problem with its latest job, and failing streams.
    fn job_issues(&self, decision: &Decision) -> Vec<Issue> {
        let name = &decision.node;
        let state = self.state(name);
        let mut issues = Vec::new();

        for failure in self.failures(name) {
            let work = match (&failure.partition, failure.work) {
                (Some(partition), _) => format!("partition {partition}"),
                (None, WorkUnit::Backfill(window)) => format!("backfill {window}"),
                (None, _) => "routine job".into(),
            };
            issues.push(Issue {
                incident: Some(self.incident_kind(name, Some(&failure.error))),
                job: Some(failure.job),
                work: Some(work),
                ..Issue::new(failure.reason)
            });
        }

        if let Some(job) = state.latest_job()
            && let Some(text) = self.latest_job_problem(job, decision)
        {
            issues.push(Issue {
                job: Some(job.id),
                ..Issue::new(text)
            });
        }

        for (stream, health) in &state.agenda.failing_streams {
            let error = &health.error;
            issues.push(Issue {
                incident: Some(self.incident_kind(name, Some(error))),
                job: state.latest_job().map(|job| job.id),
                work: Some(format!("stream {stream}")),
                ..Issue::new(format!("the stream `{stream}` is failing: {error}"))
            });
        }
        issues
    }

    /// Describes a job that was canceled, waits for a retry or a worker, or is being retried.
    fn latest_job_problem(&self, job: &Job, decision: &Decision) -> Option<String> {
        let id = job.id;
        let text = match (job.status, &job.error) {
            (JobStatus::Canceled, Some(error)) if decision.action == Action::Failed => {
                format!("job {id} was canceled: {error}")
            }
            (JobStatus::Queued, Some(_)) => decision.reason.clone(),
            (JobStatus::Queued, None) if MAX_QUEUE_TIME.after(job.queued_at) < self.now => {
                format!(
                    "job {id} has waited for a worker since {:.0}",
                    job.queued_at
                )
            }
            (JobStatus::Pending | JobStatus::Running, _) if job.attempt > 1 => {
                format!("job {id} is being tried again, as attempt {}", job.attempt)
            }
            _ => return None,
        };
        Some(text)
    }

    /// Lists what keeps a node from running.
    fn plan_issues(&self, decision: &Decision) -> Vec<Issue> {
        let name = &decision.node;
        match decision.action {
            Action::Paused(pause) if pause.is_error() => vec![Issue {
                incident: Some(self.incident_kind(name, None)),
                ..Issue::new(reason_with_pause_code(decision))
            }],
            // A deliberate pause is an issue only if it holds up another node.
            Action::Paused(Pause::ByOperator | Pause::ByProjectFile)
                if self.first_reader(name).is_some() =>
            {
                vec![Issue::new(&decision.reason)]
            }
            Action::Blocked if decision.waits_for.is_none() => vec![Issue::new(&decision.reason)],
            Action::Blocked | Action::Wait | Action::Paused(Pause::MissingInputProducer) => {
                self.waiting_issues(decision)
            }
            Action::NotDue => older_logic_issue(decision).into_iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Lists one issue for each upstream node that a node is stuck behind.
    fn waiting_issues(&self, decision: &Decision) -> Vec<Issue> {
        // Waiting is an issue only if what is waited for will not come by itself.
        let root = self.end_of_wait_chain(decision);
        let will_root_stay = matches!(
            root.action,
            Action::Failed
                | Action::Blocked
                | Action::Paused(_)
                | Action::NotDue
                | Action::UpToDate
        );
        if decision.action != Action::Blocked && !will_root_stay {
            return Vec::new();
        }

        let mut issues = vec![self.issue_caused_by(&root.node, decision.reason.clone())];
        let mut reported_roots = BTreeSet::from([&root.node]);
        for blocker in self.blockers(&decision.node) {
            let root = &self.plan.dag.nodes()[blocker.root()].name;
            if reported_roots.insert(root) {
                let text = self.describe_blocker(&decision.node, blocker);
                issues.push(self.issue_caused_by(root, text));
            }
        }
        issues
    }

    /// Follows `waits_for` from a decision to the node that waits for no other.
    fn end_of_wait_chain<'a>(&'a self, mut decision: &'a Decision) -> &'a Decision {
        // The bound keeps a cycle from looping for ever.
        for _ in 1..self.plan.decisions.len() {
            let awaited = decision.waits_for.as_ref();
            match awaited.and_then(|name| self.plan.decision(name)) {
                Some(next) => decision = next,
                None => break,
            }
        }
        decision
    }

    fn issue_caused_by(&self, root: &str, text: String) -> Issue {
        let mut issue = Issue::new(text);
        issue.cause = Some(root.into());
        if self.has_latest_job_failed(root) {
            issue.job = self.state(root).latest_job().map(|job| job.id);
        }
        issue
    }

    /// Reports the findings of a check's last success. They are marked as old if the check
    /// `is_stopped`.
    fn findings_issue(&self, check: &str, last_success: &Job, is_stopped: bool) -> Option<Issue> {
        let tally = last_success.outcome.tally.as_ref()?;
        let is_failing = tally.failing + tally.dataset_violations > 0;
        let needs_a_look = tally.unchecked > 0 || tally.by_severity.contains_key("Warning");
        if !is_failing && !needs_a_look {
            return None;
        }

        let mut issue = Issue::new(phrases::findings(tally));
        if is_stopped {
            issue.text += &format!(" (old, from job {})", last_success.id);
        }
        if is_failing {
            issue.incident = Some(IncidentKind::CheckFailing);
            issue.cause = self.upstream_check_failing_alike(check).map(String::from);
        }
        Some(issue)
    }

    /// Finds the first check upstream of a check's dataset that fails every rule that this one
    /// does. The failing rows have then probably come from there.
    fn upstream_check_failing_alike(&self, check: &str) -> Option<&str> {
        let tally = self.tally_with_failing_rows(check)?;
        let dataset = checked_dataset(&self.project, check)?;
        let inputs = &self.plan.dag.node(dataset)?.inputs;
        if inputs.iter().all(stops_failing_rows) {
            return None;
        }

        let upstream = self.plan.dag.upstream_subgraph(&[dataset.into()]);
        for node in upstream.nodes().iter().filter(|node| node.name != dataset) {
            for other_check in self.checks_on(&node.name) {
                let mut rules = tally.by_rule.keys();
                if let Some(other) = self.tally_with_failing_rows(other_check)
                    && rules.all(|rule| other.by_rule.contains_key(rule))
                {
                    return Some(other_check);
                }
            }
        }
        None
    }

    fn tally_with_failing_rows(&self, check: &str) -> Option<&Tally> {
        self.tally(check).filter(|tally| tally.failing > 0)
    }

    /// Lists a node's quarantined rows, and the warnings of the jobs that made its output.
    fn output_issues(&self, node: &Node, last_success: &Job) -> Vec<Issue> {
        let mut issues = Vec::new();
        if let Some(text) = phrases::quarantined_rows(self.quarantined_count(&node.name)) {
            issues.push(Issue::new(text));
        }
        for warning in self.warnings(node) {
            let mut issue = Issue::new(warning);
            // The warnings of a partitioned node may come from any of its jobs.
            if node.job_partitioning().is_none() {
                issue.job = Some(last_success.id);
            }
            issues.push(issue);
        }
        issues
    }

    /// Lists what a node lacks: the rest of a backfill, ignored changes, and rows that are held.
    fn missing_data_issues(&self, decision: &Decision) -> Vec<Issue> {
        let name = &decision.node;
        let mut issues = Vec::new();
        if let Some(gap) = self.state(name).agenda.backfill_gap() {
            issues.push(Issue::new(phrases::stopped_backfill(gap)));
        }
        for ignored in self.ignored_by_input(name) {
            issues.push(Issue::new(ignored.to_string()));
        }
        if let Some(text) = phrases::held_inputs(&self.plan, decision) {
            issues.push(Issue {
                cause: self.plan.slowest_origin(name).map(String::from),
                ..Issue::new(text)
            });
        }
        issues
    }
}

/// Reports the partitions that are kept although the node's logic has changed since their build.
fn older_logic_issue(decision: &Decision) -> Option<Issue> {
    let pending = decision.partitions.iter();
    let count = pending
        .filter(|pending| pending.reason == PendingReason::KeptWithOldLogic)
        .count();
    if count == 0 {
        return None;
    }
    let partitions = counted(count as u64, "partition");
    Some(Issue::new(format!(
        "an earlier definition of the node built {partitions}"
    )))
}

fn stops_failing_rows(input: &Input) -> bool {
    let gate = input.gate.as_ref();
    gate.is_some_and(|gate| !gate.lets_failures_through())
}
