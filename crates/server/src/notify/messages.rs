//! The wording of each kind of notification.

use std::collections::BTreeSet;

use plimsoll_contract::{JobId, JobStatus, NodeState, Period};
use plimsoll_operations::{IncidentKind, Issue, NodeSummary, Survey, counted};
use plimsoll_store::{JobQuery, Store, StoreError};

use super::Kind;

/// The most nodes or issues that a notification lists.
const MAX_LISTED: usize = 20;
/// The issues of an incident are cut to this, to leave room for the nodes that it holds up.
const MAX_ISSUES_CHARS: usize = 2000;
/// Each node's issue in the daily summary is cut to this.
const MAX_SUMMARY_ISSUE_CHARS: usize = 120;
/// The daily summary counts no more failed jobs than this.
const MAX_COUNTED_JOBS: u32 = 1000;

/// The content of a notification, before it gets an id and its secrets are redacted.
pub(super) struct Message {
    pub(super) kind: Kind,
    pub(super) node: Option<String>,
    pub(super) job: Option<JobId>,
    pub(super) title: String,
    pub(super) text: String,
}

impl Message {
    fn about_project(kind: Kind, title: &str, text: &str) -> Self {
        Self {
            kind,
            node: None,
            job: None,
            title: title.into(),
            text: text.into(),
        }
    }
}

/// Says that `node` has an incident, with the `issues` that show it. `summaries` has every node.
pub(super) fn incident(
    node: &str,
    incident: IncidentKind,
    issues: &[&Issue],
    summaries: &[NodeSummary],
) -> Message {
    let (kind, title) = match incident {
        IncidentKind::CredentialsExpired => (
            Kind::CredentialsExpired,
            format!("The credentials of {node} have expired"),
        ),
        IncidentKind::CheckFailing => (Kind::CheckFailing, format!("The check {node} is failing")),
        IncidentKind::DestinationFailing => (
            Kind::DestinationFailing,
            format!("The destination {node} is failing"),
        ),
        _ => (Kind::NodeUnhealthy, format!("{node} is unhealthy")),
    };

    let issue_texts = issues.iter().map(|issue| issue.text.clone());
    let mut text = join_first(issue_texts.collect(), "\n");
    let mut held_up = Vec::new();
    for summary in summaries {
        let mut causes = summary.issues.iter().map(|issue| issue.cause.as_deref());
        if causes.any(|cause| cause == Some(node)) {
            held_up.push(summary.node.clone());
        }
    }
    if !held_up.is_empty() {
        let held_up = join_first(held_up, ", ");
        text = format!("{text:.MAX_ISSUES_CHARS$}\n\nIt holds up {held_up}.");
    }

    Message {
        kind,
        node: Some(node.into()),
        job: issues.iter().find_map(|issue| issue.job),
        title,
        text,
    }
}

/// Says that the incidents of `node`, which were of these `kinds`, have ended.
pub(super) fn recovery(node: &str, kinds: &BTreeSet<IncidentKind>, state: &NodeState) -> Message {
    let last_success = state.last_success.as_ref();
    let tally = last_success.and_then(|job| job.outcome.tally.as_ref());
    let accepted_count = tally.map_or(0, |tally| tally.accepted);

    let title;
    let text;
    if !kinds.contains(&IncidentKind::CheckFailing) {
        title = format!("{node} has recovered");
        text = "It works again.".to_owned();
    } else if accepted_count > 0 {
        let violations = counted(accepted_count, "accepted violation");
        title = format!("The violations of {node} are accepted");
        text =
            format!("It still has {violations}. Gates let those through, but they are not fixed.");
    } else {
        title = format!("{node} passes again");
        text = "It fails no row.".to_owned();
    }
    Message {
        kind: Kind::NodeRecovered,
        node: Some(node.into()),
        job: None,
        title,
        text,
    }
}

pub(super) fn project_broken(error: &str) -> Message {
    let text = format!("{error}\n\nThe last valid version of the project keeps running.");
    Message::about_project(Kind::NodeUnhealthy, "The project file is broken", &text)
}

pub(super) fn project_repaired() -> Message {
    let title = "The project file loads again";
    Message::about_project(Kind::NodeRecovered, title, "Its graph is in use.")
}

/// Counts what ran in the last day, and lists the nodes that have issues, the worst first.
pub(super) fn daily_summary(
    survey: &Survey,
    summaries: &[NodeSummary],
    store: &dyn Store,
) -> Result<Message, StoreError> {
    let day_start = Some(Period::days(1).before(survey.now));
    let mut query = JobQuery::default();
    query.statuses = vec![JobStatus::Failed];
    query.limit = Some(MAX_COUNTED_JOBS);
    let mut failed_jobs = store.jobs(&query)?;
    failed_jobs.retain(|job| job.ended_at > day_start);

    let mut succeeded_count = 0;
    let mut issue_lines = Vec::new();
    for summary in summaries {
        let last_success = survey.state(&summary.node).last_success.as_ref();
        if last_success.is_some_and(|job| job.ended_at > day_start) {
            succeeded_count += 1;
        }
        if let Some(Issue { text, .. }) = summary.issues.first() {
            let line = format!("{}: {text:.MAX_SUMMARY_ISSUE_CHARS$}", summary.node);
            issue_lines.push((summary.health, line));
        }
    }
    issue_lines.sort();

    let title = format!(
        "Daily summary: {} of {} with issues",
        issue_lines.len(),
        counted(summaries.len() as u64, "node")
    );
    let issue_lines = issue_lines.into_iter().map(|(_, line)| line);
    let text = format!(
        "In the last 24 hours {} succeeded, and {} failed.\n\n{}",
        counted(succeeded_count, "node"),
        counted(failed_jobs.len() as u64, "job"),
        join_first(issue_lines.collect(), "\n")
    );
    let text = text.trim_end();
    Ok(Message::about_project(Kind::DailySummary, &title, text))
}

/// Joins the first [`MAX_LISTED`] items, and counts the rest.
fn join_first(mut items: Vec<String>, separator: &str) -> String {
    if items.len() > MAX_LISTED {
        let remaining_count = items.len() - MAX_LISTED;
        items.truncate(MAX_LISTED);
        items.push(format!("and {remaining_count} more"));
    }
    items.join(separator)
}
