//! What is wrong with a node, and whether the cause is its own.

use plimsoll_contract::{ErrorCode, ErrorKind, JobError, JobId, JobStatus, Period};
use plimsoll_graph::{Action, Decision, Pause};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words::holdings;
use crate::{Survey, highlights, reason};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
}

impl Issue {
    fn new(text: impl ToString, trouble: Option<Trouble>, job: Option<JobId>) -> Self {
        Self { text: text.to_string(), trouble, job, cause: None }
    }
}

impl Survey {
    /// A node's health and its issues, the worst first.
    pub fn health(&self, decision: &Decision) -> (Health, Vec<Issue>) {
        let (name, state) = (&decision.node, self.state(&decision.node));
        let broken = if self.project.target(name).is_some() {
            Trouble::DestinationFailing
        } else {
            Trouble::NodeUnhealthy
        };
        let trouble = |error: &JobError| {
            if error.code() == Some(ErrorCode::Credentials) { Trouble::CredentialsExpired } else { broken }
        };
        let (mut issues, success) = (Vec::new(), state.last_success.as_ref());
        if let Some(job) = state.latest() {
            issues.extend(
                match (&job.error, job.status) {
                    (Some(error), JobStatus::Failed)
                        if error.kind() != ErrorKind::Interrupted || decision.action == Action::Failed =>
                    {
                        Some((error.to_string(), Some(trouble(error))))
                    }
                    (Some(error), JobStatus::Canceled) if decision.action == Action::Failed => {
                        Some((format!("job {} was canceled: {error}", job.id), None))
                    }
                    (Some(_), JobStatus::Queued) => Some((decision.reason.clone(), None)),
                    (None, JobStatus::Queued) if UNCLAIMED.after(job.queued_at) < self.now => Some((
                        format!("job {} has waited for a worker since {:.0}", job.id, job.queued_at),
                        None,
                    )),
                    _ => None,
                }
                .map(|(text, trouble)| Issue::new(text, trouble, Some(job.id))),
            );
        }
        for (stream, own) in &state.agenda.streams {
            issues.push(Issue::new(
                format!("the stream `{stream}` is failing: {}", own.error),
                Some(trouble(&own.error)),
                state.latest().map(|job| job.id),
            ));
        }
        match decision.action {
            Action::Paused(pause) if pause.is_fault() => {
                issues.push(Issue::new(reason(decision), Some(broken), None))
            }
            Action::Blocked if decision.waits_for.is_none() => {
                issues.push(Issue::new(&decision.reason, None, None))
            }
            Action::Blocked | Action::Wait | Action::Paused(Pause::MissingInputProducer) => {
                issues.extend(self.holdup(decision))
            }
            _ => {}
        }
        if let Some(job) = success {
            let tally = job.outcome.tally.as_ref();
            let fails = tally.is_some_and(|own| own.failing + own.whole > 0);
            let is_amiss =
                tally.is_some_and(|own| own.unchecked > 0 || own.by_severity.contains_key("Warning"));
            issues.extend((fails || is_amiss || job.outcome.quarantined > 0).then(|| Issue {
                cause: fails.then(|| self.failing_above(name)).flatten(),
                ..Issue::new(highlights(job), fails.then_some(Trouble::CheckFailing), None)
            }));
            issues.extend(job.outcome.warnings.iter().map(|warning| Issue::new(warning, None, Some(job.id))));
        }
        issues.extend(
            state
                .agenda
                .gap()
                .map(|gap| Issue::new(format!("a backfill stopped, with {gap} not loaded"), None, None)),
        );
        issues.extend(holdings(&self.plan, decision).map(|text| Issue {
            cause: self.plan.laggard(name).map(String::from),
            ..Issue::new(text, None, None)
        }));
        issues.sort_by_key(|issue| issue.trouble.is_none());
        let health = match (issues.first(), &decision.action) {
            (Some(Issue { trouble: Some(_), .. }), _) => Health::Failing,
            (_, Action::Paused(_)) => Health::Paused,
            (Some(_), _) => Health::Warning,
            _ if success.is_none() && self.plan.dag.node(name).is_none_or(|node| !node.is_view) => {
                Health::New
            }
            _ => Health::Healthy,
        };
        (health, issues)
    }

    /// The first check above a check's dataset that fails every rule that this one does.
    fn failing_above(&self, check: &str) -> Option<String> {
        let tally = |name: &str| {
            self.state(name).last_success.as_ref()?.outcome.tally.as_ref().filter(|own| own.failing > 0)
        };
        let (own, dataset) = (tally(check)?, Self::judged_by(&self.project, check).ok()?);
        if self
            .plan
            .dag
            .node(dataset)?
            .inputs
            .iter()
            .all(|input| input.gate.as_ref().is_some_and(|gate| !gate.passes_failures()))
        {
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
                tally(other)
                    .is_some_and(|theirs| own.by_rule.keys().all(|rule| theirs.by_rule.contains_key(rule)))
            })
            .cloned()
    }

    /// Waiting is an issue only if what is waited for will not come by itself.
    fn holdup(&self, decision: &Decision) -> Option<Issue> {
        let chain = std::iter::successors(Some(decision), |own| self.plan.decision(own.waits_for.as_ref()?));
        let root = chain.take(self.plan.decisions.len()).last()?;
        let job = self.state(&root.node).latest().filter(|job| job.failure().is_some()).map(|job| job.id);
        let is_stuck = decision.action == Action::Blocked
            || matches!(
                root.action,
                Action::Failed | Action::Blocked | Action::Paused(_) | Action::NotDue | Action::UpToDate
            );
        is_stuck.then(|| Issue { cause: Some(root.node.clone()), ..Issue::new(&decision.reason, None, job) })
    }
}
