//! Compares how the nodes stand with the incidents that are open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_contract::{JobId, JobStatus, Period, Timestamp};
use plimsoll_operations::{Card, Health, Issue, Survey, Trouble, counted};
use plimsoll_store::{Edit, JobQuery, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Attempt, Kind, NOTICES, Notice, Settings, outbox};

const SHELF: &str = "incidents";
const NOTICE_LIFE: Period = Period::days(30);
/// A notice names no more nodes.
const LISTED: usize = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    /// By node, what has been told of it since it was last well.
    open: BTreeMap<String, BTreeSet<Trouble>>,
    /// By node, the failing work that its open incidents have named.
    named_work: BTreeMap<String, BTreeSet<String>>,
    is_project_broken: bool,
    summarised_at: Option<Timestamp>,
    last_notice: u64,
}

struct Look<'a> {
    survey: &'a Survey,
    cards: &'a [Card],
    ledger: Ledger,
    notices: Vec<Notice>,
}

/// What the process knows of edits to the project file.
pub(super) enum ProjectFile {
    Sound,
    /// The last edit has this fault.
    Broken(String),
    /// It follows no edits, so it leaves such incidents to a server.
    Unwatched,
}

/// Returns whether it is up to date, which it is not if another process got there first.
pub(super) fn look(
    store: &dyn Store,
    file: ProjectFile,
    survey: impl FnOnce() -> Attempt<Arc<Survey>>,
) -> Attempt<bool> {
    // In this order, so that an older survey cannot undo what a newer one has noted.
    let seen = store.document(SHELF, "")?;
    let survey = survey()?;
    let before = seen
        .as_ref()
        .map(Ledger::deserialize)
        .transpose()?
        .unwrap_or_default();
    let settings = Settings::of(&survey.project);
    let cards = survey.flow().nodes;
    let mut look = Look {
        survey: &survey,
        cards: &cards,
        ledger: before.clone(),
        notices: Vec::new(),
    };
    look.ledger.open.retain(|node, _| survey.node(node).is_ok());
    cards.iter().for_each(|card| look.node(card));
    look.ledger
        .named_work
        .retain(|node, _| look.ledger.open.contains_key(node));
    match file {
        ProjectFile::Sound => look.project(None),
        ProjectFile::Broken(fault) => look.project(Some(fault)),
        ProjectFile::Unwatched => {}
    }
    let since = *look.ledger.summarised_at.get_or_insert(survey.now);
    if settings
        .summaries()
        .and_then(|own| own.next_after(since, since))
        .is_some_and(|time| time <= survey.now)
    {
        look.summarise(store)?;
    }
    if look.ledger == before {
        return Ok(true);
    }
    let mut edits = vec![Edit::new(SHELF, "", seen, Some(json!(look.ledger)))];
    for notice in &look.notices {
        edits.push(
            Edit::new(
                NOTICES,
                &format!("{:020}", u64::MAX - notice.id),
                None,
                Some(json!(notice)),
            )
            .until(NOTICE_LIFE.after(notice.at)),
        );
        edits.extend(outbox::queue(&settings, notice));
    }
    Ok(store.edit(&edits)?)
}

impl Look<'_> {
    fn tell(
        &mut self,
        kind: Kind,
        node: Option<&str>,
        job: Option<JobId>,
        title: String,
        text: &str,
    ) {
        self.ledger.last_notice += 1;
        let text = self
            .survey
            .project
            .redact(text)
            .chars()
            .take(3000)
            .collect();
        self.notices.push(Notice {
            id: self.ledger.last_notice,
            kind,
            at: self.survey.now,
            node: node.map(String::from),
            job,
            title,
            text,
        });
    }

    fn node(&mut self, card: &Card) {
        let (name, state) = (&card.node, self.survey.state(&card.node));
        let at_root = card.issues.iter().filter(|issue| issue.cause.is_none());
        // A failure may stand for long, and must not hide a later one of another partition or stream. An
        // incident that a store of format 1 has open does not say what it named.
        let named = self.ledger.named_work.get(name).cloned();
        let is_news = |issue: &&Issue| {
            named
                .as_ref()
                .zip(issue.work.as_ref())
                .is_some_and(|(named, work)| !named.contains(work))
        };
        for trouble in BTreeSet::from_iter(at_root.clone().filter_map(|issue| issue.trouble)) {
            let is_new = self
                .ledger
                .open
                .entry(name.clone())
                .or_default()
                .insert(trouble);
            let issues = at_root
                .clone()
                .filter(|issue| issue.trouble == Some(trouble));
            let untold = Vec::from_iter(issues.filter(|issue| is_new || is_news(issue)));
            if !untold.is_empty() {
                self.open(name, &untold, trouble);
            }
        }
        if card.health == Health::Failing {
            let failing = at_root.filter_map(|issue| issue.work.clone());
            self.ledger
                .named_work
                .insert(name.clone(), failing.collect());
        }
        // While it tries again it has no failure, and has not recovered either.
        let is_well = card.health != Health::Failing
            && state.latest().is_none_or(|job| {
                job.status.is_success() || job.status.is_active() && job.spec.failures.is_none()
            });
        if is_well && let Some(troubles) = self.ledger.open.remove(name) {
            self.close(name, &troubles);
        } else if let Some(told) = self
            .ledger
            .open
            .get_mut(name)
            .filter(|_| state.latest().is_some_and(|job| job.status.is_success()))
        {
            // A check that runs again may still fail rows. Its next crash is another incident.
            told.retain(|trouble| {
                card.issues
                    .iter()
                    .any(|issue| issue.trouble == Some(*trouble))
            });
        }
    }

    fn close(&mut self, name: &str, troubles: &BTreeSet<Trouble>) {
        let success = self.survey.state(name).last_success.as_ref();
        let accepted = success
            .and_then(|job| job.outcome.tally.as_ref())
            .map_or(0, |tally| tally.accepted);
        let (title, text) = if !troubles.contains(&Trouble::CheckFailing) {
            (format!("{name} has recovered"), "It works again.".into())
        } else if accepted > 0 {
            let violations = counted(accepted, "accepted violation");
            (
                format!("The violations of {name} are accepted"),
                format!(
                    "It still has {violations}. Gates let those through, but they are not mended."
                ),
            )
        } else {
            (format!("{name} passes again"), "It fails no row.".into())
        };
        self.tell(Kind::NodeRecovered, Some(name), None, title, &text);
    }

    fn open(&mut self, name: &str, issues: &[&Issue], trouble: Trouble) {
        let (kind, title) = match trouble {
            Trouble::CredentialsExpired => (
                Kind::CredentialsExpired,
                format!("The credentials of {name} have expired"),
            ),
            Trouble::CheckFailing => (Kind::CheckFailing, format!("The check {name} is failing")),
            Trouble::DestinationFailing => (
                Kind::DestinationFailing,
                format!("The destination {name} is failing"),
            ),
            _ => (Kind::NodeUnhealthy, format!("{name} is unhealthy")),
        };
        let is_held = |card: &&Card| {
            card.issues
                .iter()
                .any(|issue| issue.cause.as_deref() == Some(name))
        };
        let held = Vec::from_iter(
            self.cards
                .iter()
                .filter(is_held)
                .map(|card| card.node.clone()),
        );
        let mut text = listed(
            &Vec::from_iter(issues.iter().map(|issue| issue.text.clone())),
            "\n",
        );
        if !held.is_empty() {
            text = format!("{text:.2000}\n\nIt holds up {}.", listed(&held, ", "));
        }
        self.tell(
            kind,
            Some(name),
            issues.iter().find_map(|issue| issue.job),
            title,
            &text,
        );
    }

    fn project(&mut self, fault: Option<String>) {
        match (
            std::mem::replace(&mut self.ledger.is_project_broken, fault.is_some()),
            fault,
        ) {
            (false, Some(fault)) => self.tell(
                Kind::NodeUnhealthy,
                None,
                None,
                "The project file is broken".into(),
                &format!("{fault}\n\nThe last good graph goes on."),
            ),
            (true, None) => self.tell(
                Kind::NodeRecovered,
                None,
                None,
                "The project file is mended".into(),
                "Its graph is in use.",
            ),
            _ => {}
        }
    }

    fn summarise(&mut self, store: &dyn Store) -> Attempt<()> {
        let cards = self.cards;
        let (mut query, since) = (JobQuery::default(), Period::days(1).before(self.survey.now));
        (query.statuses, query.limit) = (vec![JobStatus::Failed], Some(1000));
        let failed = store
            .jobs(&query)?
            .into_iter()
            .filter(|job| job.ended_at > Some(since))
            .count();
        let ran = cards
            .iter()
            .filter(|card| {
                self.survey
                    .state(&card.node)
                    .last_success
                    .as_ref()
                    .is_some_and(|job| job.ended_at > Some(since))
            })
            .count();
        let mut ailing = Vec::from_iter(cards.iter().filter_map(|card| {
            Some((
                card.health,
                format!("{}: {:.120}", card.node, card.issues.first()?.text),
            ))
        }));
        ailing.sort();
        let title = format!(
            "Daily summary: {} of {} with issues",
            ailing.len(),
            counted(cards.len() as u64, "node")
        );
        let lines = listed(
            &Vec::from_iter(ailing.into_iter().map(|(_, line)| line)),
            "\n",
        );
        let text = format!(
            "In the last 24 hours {} succeeded, and {} failed.\n\n{lines}",
            counted(ran as u64, "node"),
            counted(failed as u64, "job")
        );
        self.ledger.summarised_at = Some(self.survey.now);
        self.tell(Kind::DailySummary, None, None, title, text.trim_end());
        Ok(())
    }
}

fn listed(all: &[String], between: &str) -> String {
    let more = (all.len() > LISTED).then(|| format!("and {} more", all.len() - LISTED));
    Vec::from_iter(all.iter().take(LISTED).cloned().chain(more)).join(between)
}
