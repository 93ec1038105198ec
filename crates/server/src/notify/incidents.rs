//! Opens and closes incidents, by comparing the nodes' state with what has been reported.
//!
//! An incident is one [`IncidentKind`] at the node that is its root cause. The nodes that it
//! holds up get no incidents of their own. All open incidents of an account are one document in
//! its store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_contract::{Job, Timestamp};
use plimsoll_operations::{Health, IncidentKind, Issue, NodeSummary, Survey};
use plimsoll_runtime::RunError;
use plimsoll_store::{DocumentEdit, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::messages::{self, Message};
use super::notification::Notification;
use super::{NotifyError, Settings, outbox};

const COLLECTION: &str = "incidents";
const KEY: &str = "";
/// A notification's text is cut off after this many characters.
const MAX_TEXT_CHARS: usize = 3000;

/// Brings the stored incidents up to date, and queues a notification for each change.
pub(super) fn update(
    store: &dyn Store,
    project_file: ProjectFileState,
    take_survey: impl FnOnce() -> Result<Arc<Survey>, RunError>,
) -> Result<Update, NotifyError> {
    // The document is read first, so that an older survey cannot undo what a newer one has stored.
    let document = store.document(COLLECTION, KEY)?;
    let survey = take_survey()?;
    let previous = match &document {
        Some(document) => Incidents::deserialize(document)?,
        None => Incidents::default(),
    };

    let settings = Settings::from_project(&survey.project);
    let summaries = survey.health_graph().nodes;
    let mut comparison = Comparison {
        survey: &survey,
        summaries: &summaries,
        incidents: previous.clone(),
        notifications: Vec::new(),
    };
    comparison.compare_nodes();
    comparison.compare_project_file(project_file);
    comparison.summarize_if_due(&settings, store)?;
    if comparison.incidents == previous {
        return Ok(Update::Done);
    }

    let new_document = json!(comparison.incidents);
    let mut edits = vec![DocumentEdit::new(
        COLLECTION,
        KEY,
        document,
        Some(new_document),
    )];
    for notification in &comparison.notifications {
        edits.push(notification.insertion());
        edits.extend(outbox::enqueue(&settings, notification));
    }
    if !store.edit_documents(&edits)? {
        return Ok(Update::Conflict);
    }
    Ok(Update::Done)
}

/// How an [`update`] ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Update {
    /// The stored incidents are up to date.
    Done,
    /// Another process changed them first, so nothing was stored.
    Conflict,
}

/// What the process knows about edits to the project file.
pub(super) enum ProjectFileState {
    Valid,
    /// The last edit does not load, for this reason.
    Broken(String),
    /// The process follows no edits, so it leaves incidents about the file to a server.
    Unwatched,
}

/// The stored record of what has been reported.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Incidents {
    /// The incidents that have been reported for each node since it was last healthy.
    open: BTreeMap<String, BTreeSet<IncidentKind>>,
    /// The failing partitions and streams that have been reported for each node in `open`.
    #[serde(rename = "named_work")]
    reported_work: BTreeMap<String, BTreeSet<String>>,
    is_project_broken: bool,
    /// When the last daily summary was created. Until there has been one, it is when the incidents
    /// were first updated.
    #[serde(rename = "summarised_at")]
    last_summary_at: Option<Timestamp>,
    #[serde(rename = "last_notice")]
    last_notification_id: u64,
}

/// One update in progress: the incidents as they are to be stored, and the new notifications.
struct Comparison<'a> {
    survey: &'a Survey,
    /// The health and the issues of every node.
    summaries: &'a [NodeSummary],
    incidents: Incidents,
    notifications: Vec<Notification>,
}

impl Comparison<'_> {
    fn compare_nodes(&mut self) {
        // A node that has left the project has not recovered, so it gets no notification.
        let survey = self.survey;
        let open = &mut self.incidents.open;
        open.retain(|node, _| survey.node(node).is_ok());

        for summary in self.summaries {
            self.open_incidents(summary);
            self.close_incidents(summary);
        }

        let open = &self.incidents.open;
        let reported_work = &mut self.incidents.reported_work;
        reported_work.retain(|node, _| open.contains_key(node));
    }

    /// Reports the incidents that start at a node, unless they have been reported.
    fn open_incidents(&mut self, summary: &NodeSummary) {
        let node = &summary.node;
        let issues = summary.issues.iter();
        let root_issues: Vec<&Issue> = issues.filter(|issue| issue.cause.is_none()).collect();
        let kinds: BTreeSet<IncidentKind> = root_issues
            .iter()
            .filter_map(|issue| issue.incident)
            .collect();

        for kind in kinds {
            let open_kinds = self.incidents.open.entry(node.clone()).or_default();
            let is_new_incident = open_kinds.insert(kind);

            let mut unreported = root_issues.clone();
            unreported.retain(|issue| {
                issue.incident == Some(kind)
                    && (is_new_incident || self.is_about_new_work(node, issue))
            });
            if !unreported.is_empty() {
                self.report(messages::incident(node, kind, &unreported, self.summaries));
            }
        }

        if summary.health == Health::Failing {
            let failing_work = root_issues.iter().filter_map(|issue| issue.work.clone());
            let reported_work = &mut self.incidents.reported_work;
            reported_work.insert(node.clone(), failing_work.collect());
        }
    }

    /// Whether an issue is about another partition or stream than the node's open incidents are.
    /// A failure may stand for a long time, and must not hide a later one.
    fn is_about_new_work(&self, node: &str, issue: &Issue) -> bool {
        // A store of format 1 does not say which work its open incidents are about.
        match (self.incidents.reported_work.get(node), &issue.work) {
            (Some(reported), Some(work)) => !reported.contains(work),
            _ => false,
        }
    }

    /// Reports that a node has recovered, or forgets those of its incidents that have ended.
    fn close_incidents(&mut self, summary: &NodeSummary) {
        let node = &summary.node;
        let state = self.survey.state(node);
        let latest_job = state.latest_job();

        let has_recovered =
            summary.health != Health::Failing && latest_job.is_none_or(is_going_well);
        if has_recovered {
            if let Some(kinds) = self.incidents.open.remove(node) {
                self.report(messages::recovery(node, &kinds, state));
            }
            return;
        }

        // A check that runs again after a crash may still fail rows, so it has not recovered. Its
        // next crash is a new incident all the same.
        if latest_job.is_some_and(|job| job.status.is_success())
            && let Some(kinds) = self.incidents.open.get_mut(node)
        {
            kinds.retain(|&kind| {
                let mut issues = summary.issues.iter();
                issues.any(|issue| issue.incident == Some(kind))
            });
        }
    }

    fn compare_project_file(&mut self, project_file: ProjectFileState) {
        let was_broken = self.incidents.is_project_broken;
        match project_file {
            ProjectFileState::Broken(error) if !was_broken => {
                self.incidents.is_project_broken = true;
                self.report(messages::project_broken(&error));
            }
            ProjectFileState::Valid if was_broken => {
                self.incidents.is_project_broken = false;
                self.report(messages::project_repaired());
            }
            _ => {}
        }
    }

    fn summarize_if_due(
        &mut self,
        settings: &Settings,
        store: &dyn Store,
    ) -> Result<(), NotifyError> {
        let now = self.survey.now;
        let previous = *self.incidents.last_summary_at.get_or_insert(now);
        let Some(schedule) = settings.summary_schedule() else {
            return Ok(());
        };
        let due_at = schedule.next_after(previous, previous);
        if due_at.is_some_and(|due_at| due_at <= now) {
            self.report(messages::daily_summary(self.survey, self.summaries, store)?);
            self.incidents.last_summary_at = Some(now);
        }
        Ok(())
    }

    fn report(&mut self, message: Message) {
        self.incidents.last_notification_id += 1;
        let text = self.survey.project.redact(&message.text);
        self.notifications.push(Notification {
            id: self.incidents.last_notification_id,
            kind: message.kind,
            created_at: self.survey.now,
            node: message.node,
            job: message.job,
            title: message.title,
            text: text.chars().take(MAX_TEXT_CHARS).collect(),
        });
    }
}

/// Whether a job has succeeded, or is on its first try. A node that is trying again has no
/// failure at the moment, but has not recovered either.
fn is_going_well(job: &Job) -> bool {
    let is_first_try = job.status.is_active() && job.spec.failure_streak.is_none();
    job.status.is_success() || is_first_try
}
