//! What is wrong with a node, and whether the cause is its own.

use std::collections::BTreeSet;

use plimsoll_contract::{ErrorCode, JobError, JobId, JobStatus, Period, Work};
use plimsoll_graph::{Action, Decision, Need, Pause};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words::{findings, holdings, quarantined};
use crate::{Survey, counted, reason};

/// A job that is queued for longer has no worker.
const UNCLAIMED: Period = Period::seconds(300);

/// How a node is. The worst is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// It is the root cause of a trouble.
    Failing,
    /// It is held up by another, or has something to look at.
    Warning,
    /// It starts no job.
    Paused,
    /// It has not succeeded yet.
    New,
    /// Nothing is wrong.
    Healthy,
}

/// What is wrong at the root of an incident.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trouble {
    /// The other side does not take the node's credentials.
    CredentialsExpired,
    /// A destination cannot deliver.
    DestinationFailing,
    /// Any other node cannot do its work.
    NodeUnhealthy,
    /// A check fails some rows.
    CheckFailing,
}

/// Something about a node that needs attention.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Issue {
    /// What it is.
    pub text: String,
    /// Set if it is an incident. Without a `cause`, this node is its root.
    pub trouble: Option<Trouble>,
    /// The job whose log tells more. It may be that of the cause.
    #[schemars(with = "Option<i64>")]
    pub job: Option<JobId>,
    /// The node above where the matter starts.
    pub cause: Option<String>,
    /// For a failure, the work that fails, such as `partition 2026-03-29` or `stream orders`.
    pub work: Option<String>,
}

impl Issue {
    fn new(text: impl ToString, trouble: Option<Trouble>, job: Option<JobId>) -> Self {
        Self {
            text: text.to_string(),
            trouble,
            job,
            cause: None,
            work: None,
        }
    }
}

impl Survey {
    /// A node's health and its issues, the worst first.
    pub fn health(&self, decision: &Decision) -> (Health, Vec<Issue>) {
        let name = &decision.node;
        let mut issues = self.job_issues(decision);
        issues.extend(self.plan_issues(decision));
        let is_stopped = !issues.is_empty() && decision.action != Action::UpToDate
            || matches!(decision.action, Action::Paused(_));
        issues.extend(self.data_issues(decision, is_stopped));
        issues.sort_by_key(|issue| issue.trouble.is_none());

        let is_view = self.plan.dag.node(name).is_some_and(|node| node.is_view);
        let health = match (issues.first(), &decision.action) {
            (
                Some(Issue {
                    trouble: Some(_), ..
                }),
                _,
            ) => Health::Failing,
            (_, Action::Paused(_)) => Health::Paused,
            (Some(_), _) => Health::Warning,
            _ if self.state(name).last_success.is_none() && !is_view => Health::New,
            _ => Health::Healthy,
        };
        (health, issues)
    }

    fn trouble(&self, name: &str, error: Option<&JobError>) -> Trouble {
        if error.and_then(JobError::code) == Some(ErrorCode::Credentials) {
            Trouble::CredentialsExpired
        } else if self.project.target(name).is_some() {
            Trouble::DestinationFailing
        } else {
            Trouble::NodeUnhealthy
        }
    }

    /// Its standing failures, and what is amiss with its latest job.
    fn job_issues(&self, decision: &Decision) -> Vec<Issue> {
        let name = &decision.node;
        let state = self.state(name);
        let mut issues = Vec::from_iter(self.failures(name).into_iter().map(|failure| {
            let work = match (&failure.partition, failure.work) {
                (Some(partition), _) => format!("partition {partition}"),
                (None, Work::Backfill(window)) => format!("backfill {window}"),
                (None, _) => "routine job".into(),
            };
            let trouble = self.trouble(name, Some(&failure.error));
            Issue {
                work: Some(work),
                ..Issue::new(failure.reason, Some(trouble), Some(failure.job))
            }
        }));
        if let Some(job) = state.latest() {
            let text = match (&job.error, job.status) {
                (Some(error), JobStatus::Canceled) if decision.action == Action::Failed => {
                    Some(format!("job {} was canceled: {error}", job.id))
                }
                (Some(_), JobStatus::Queued) => Some(decision.reason.clone()),
                (None, JobStatus::Queued) if UNCLAIMED.after(job.queued_at) < self.now => {
                    Some(format!(
                        "job {} has waited for a worker since {:.0}",
                        job.id, job.queued_at
                    ))
                }
                (_, JobStatus::Pending | JobStatus::Running) if job.attempt > 1 => Some(format!(
                    "job {} is being tried again, as attempt {}",
                    job.id, job.attempt
                )),
                _ => None,
            };
            issues.extend(text.map(|text| Issue::new(text, None, Some(job.id))));
        }
        for (stream, health) in &state.agenda.streams {
            let issue = Issue::new(
                format!("the stream `{stream}` is failing: {}", health.error),
                Some(self.trouble(name, Some(&health.error))),
                state.latest().map(|job| job.id),
            );
            issues.push(Issue {
                work: Some(format!("stream {stream}")),
                ..issue
            });
        }
        issues
    }

    /// What keeps it from running.
    fn plan_issues(&self, decision: &Decision) -> Vec<Issue> {
        let name = &decision.node;
        let has_readers = || {
            self.plan
                .dag
                .nodes()
                .iter()
                .any(|node| node.upstream().contains(name.as_str()))
        };
        match decision.action {
            Action::Paused(pause) if pause.is_fault() => {
                vec![Issue::new(
                    reason(decision),
                    Some(self.trouble(name, None)),
                    None,
                )]
            }
            Action::Paused(Pause::Ordered | Pause::Declared) if has_readers() => {
                vec![Issue::new(&decision.reason, None, None)]
            }
            Action::Blocked if decision.waits_for.is_none() => {
                vec![Issue::new(&decision.reason, None, None)]
            }
            Action::Blocked | Action::Wait | Action::Paused(Pause::MissingInputProducer) => {
                self.waiting_issues(decision)
            }
            Action::NotDue
                if decision
                    .partitions
                    .iter()
                    .any(|pending| pending.need == Need::OlderLogic) =>
            {
                let kept = decision
                    .partitions
                    .iter()
                    .filter(|pending| pending.need == Need::OlderLogic);
                let text = format!(
                    "older logic made {}",
                    counted(kept.count() as u64, "partition")
                );
                vec![Issue::new(text, None, None)]
            }
            _ => Vec::new(),
        }
    }

    /// What is wrong with its rows, or missing from them. A check that `is_stopped` has only old findings.
    fn data_issues(&self, decision: &Decision, is_stopped: bool) -> Vec<Issue> {
        let name = &decision.node;
        let state = self.state(name);
        let mut issues = Vec::new();
        if let Some((job, node)) = state.last_success.as_ref().zip(self.plan.dag.node(name)) {
            if let Some(tally) = &job.outcome.tally {
                let fails = tally.failing + tally.whole > 0;
                if fails || tally.unchecked > 0 || tally.by_severity.contains_key("Warning") {
                    let age = if is_stopped {
                        format!(" (old, from job {})", job.id)
                    } else {
                        String::new()
                    };
                    issues.push(Issue {
                        cause: fails.then(|| self.failing_above(name)).flatten(),
                        ..Issue::new(
                            findings(tally) + &age,
                            fails.then_some(Trouble::CheckFailing),
                            None,
                        )
                    });
                }
            }
            issues.extend(
                quarantined(self.quarantined(name)).map(|text| Issue::new(text, None, None)),
            );
            let warned_job = Some(job.id).filter(|_| node.builds().is_none());
            issues.extend(
                self.warnings(node)
                    .iter()
                    .map(|warning| Issue::new(warning, None, warned_job)),
            );
        }
        if let Some(gap) = state.agenda.gap() {
            issues.push(Issue::new(
                format!("a backfill stopped, with {gap} not loaded"),
                None,
                None,
            ));
        }
        issues.extend(
            self.ignored(name)
                .iter()
                .map(|ignored| Issue::new(ignored, None, None)),
        );
        issues.extend(holdings(&self.plan, decision).map(|text| Issue {
            cause: self.plan.laggard(name).map(String::from),
            ..Issue::new(text, None, None)
        }));
        issues
    }

    /// The first check above a check's dataset that fails every rule that this one does.
    fn failing_above(&self, check: &str) -> Option<String> {
        let tally = |name: &str| {
            self.state(name)
                .last_success
                .as_ref()?
                .outcome
                .tally
                .as_ref()
                .filter(|own| own.failing > 0)
        };
        let (own, dataset) = (tally(check)?, Self::judged_by(&self.project, check).ok()?);
        if self.plan.dag.node(dataset)?.inputs.iter().all(|input| {
            input
                .gate
                .as_ref()
                .is_some_and(|gate| !gate.passes_failures())
        }) {
            return None;
        }
        let above = self.plan.dag.leading_to(&[dataset.into()]);
        let mut checks = above
            .nodes()
            .iter()
            .filter(|node| node.name != dataset)
            .filter_map(|node| self.project.tables().get(&node.name))
            .flat_map(|table| &table.checks);
        checks
            .find(|other| {
                tally(other).is_some_and(|theirs| {
                    own.by_rule
                        .keys()
                        .all(|rule| theirs.by_rule.contains_key(rule))
                })
            })
            .cloned()
    }

    /// One for each cause. Waiting is an issue only if what is waited for will not come by itself.
    fn waiting_issues(&self, decision: &Decision) -> Vec<Issue> {
        let issue = |root: &str, text: String| {
            let job = self
                .state(root)
                .latest()
                .filter(|job| job.failure().is_some())
                .map(|job| job.id);
            Issue {
                cause: Some(root.into()),
                ..Issue::new(text, None, job)
            }
        };
        let chain = std::iter::successors(Some(decision), |step| {
            self.plan.decision(step.waits_for.as_ref()?)
        });
        let first = chain.take(self.plan.decisions.len()).last().filter(|root| {
            decision.action == Action::Blocked
                || matches!(
                    root.action,
                    Action::Failed
                        | Action::Blocked
                        | Action::Paused(_)
                        | Action::NotDue
                        | Action::UpToDate
                )
        });
        let Some(first) = first else {
            return Vec::new();
        };

        let mut issues = vec![issue(&first.node, decision.reason.clone())];
        let mut named = BTreeSet::from([&first.node]);
        for holdup in self.holdups(&decision.node) {
            let root = &self.plan.dag.nodes()[holdup.root()].name;
            if named.insert(root) {
                issues.push(issue(root, self.describe_holdup(&decision.node, holdup)));
            }
        }
        issues
    }
}
