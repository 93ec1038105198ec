//! Compares how the nodes stand with the incidents that are open.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{JobId, JobStatus, Period, Timestamp};
use plimsoll_operations::{Card, Health, Issue, Survey, Trouble, counted};
use plimsoll_store::{Edit, JobQuery};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Attempt, Kind, NOTICES, Notice, Settings, outbox};
use crate::Account;

const SHELF: &str = "incidents";
const NOTICE_LIFE: Period = Period::days(30);
/// A notice names no more nodes.
const LISTED: usize = 20;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Ledger {
    /// By node, what has been told of it since it was last well.
    open: BTreeMap<String, BTreeSet<Trouble>>,
    is_project_broken: bool,
    summarised_at: Option<Timestamp>,
    last_notice: u64,
}

struct Look<'a> {
    survey: &'a Survey,
    ledger: Ledger,
    notices: Vec<Notice>,
}

/// Returns whether it is up to date, which it is not if another process got there first.
pub(super) fn look(account: &Account) -> Attempt<bool> {
    // In this order, so that an older survey cannot undo what a newer one has noted.
    let seen = account.store.document(SHELF, "")?;
    let (survey, before) =
        (account.survey()?, seen.as_ref().map(Ledger::deserialize).transpose()?.unwrap_or_default());
    let (settings, cards, mut look) = (
        Settings::of(&survey.project),
        survey.flow().nodes,
        Look { survey: &survey, ledger: before.clone(), notices: Vec::new() },
    );
    look.ledger.open.retain(|node, _| survey.node(node).is_ok());
    cards.iter().for_each(|card| look.node(card));
    look.project(account.project.fault());
    let since = *look.ledger.summarised_at.get_or_insert(survey.now);
    if settings
        .summaries()
        .and_then(|own| own.next_after(since, since))
        .is_some_and(|time| time <= survey.now)
    {
        look.summarise(account, &cards)?;
    }
    if look.ledger == before {
        return Ok(true);
    }
    let mut edits = vec![Edit::new(SHELF, "", seen, Some(json!(look.ledger)))];
    for notice in &look.notices {
        edits.push(
            Edit::new(NOTICES, &format!("{:020}", u64::MAX - notice.id), None, Some(json!(notice)))
                .until(NOTICE_LIFE.after(notice.at)),
        );
        edits.extend(outbox::queue(&settings, notice));
    }
    Ok(account.store.edit(&edits)?)
}

impl Look<'_> {
    fn tell(&mut self, kind: Kind, node: Option<&str>, job: Option<JobId>, title: String, text: &str) {
        self.ledger.last_notice += 1;
        let text = self.survey.project.redact(text).chars().take(3000).collect();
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
        for (issue, trouble) in card
            .issues
            .iter()
            .filter(|issue| issue.cause.is_none())
            .filter_map(|issue| Some((issue, issue.trouble?)))
        {
            if self.ledger.open.entry(name.clone()).or_default().insert(trouble) {
                self.open(name, issue, trouble);
            }
        }
        // While it tries again it has no failure, and has not recovered either.
        let is_well = card.health != Health::Failing
            && state.latest().is_none_or(|job| {
                job.status.is_success() || job.status.is_active() && job.spec.failures.is_none()
            });
        if is_well && let Some(troubles) = self.ledger.open.remove(name) {
            let (title, text) = if troubles.contains(&Trouble::CheckFailing) {
                ("passes again", "It fails no row.")
            } else {
                ("has recovered", "It works again.")
            };
            self.tell(Kind::NodeRecovered, Some(name), None, format!("{name} {title}"), text);
        } else if let Some(told) = self
            .ledger
            .open
            .get_mut(name)
            .filter(|_| state.latest().is_some_and(|job| job.status.is_success()))
        {
            // A check that runs again may still fail rows. Its next crash is another incident.
            told.retain(|trouble| card.issues.iter().any(|issue| issue.trouble == Some(*trouble)));
        }
    }

    fn open(&mut self, name: &str, issue: &Issue, trouble: Trouble) {
        let (kind, title) = match trouble {
            Trouble::CredentialsExpired => {
                (Kind::CredentialsExpired, format!("The credentials of {name} have expired"))
            }
            Trouble::CheckFailing => (Kind::CheckFailing, format!("The check {name} is failing")),
            Trouble::DestinationFailing => {
                (Kind::DestinationFailing, format!("The destination {name} is failing"))
            }
            _ => (Kind::NodeUnhealthy, format!("{name} is unhealthy")),
        };
        let is_held = |node: &&String| {
            self.survey.node(node).is_ok_and(|(_, own)| {
                self.survey.health(own).1.iter().any(|own| own.cause.as_deref() == Some(name))
            })
        };
        let below = self.survey.plan.dag.following_from(&[name.into()]);
        let text = match &Vec::from_iter(below.iter().filter(is_held).cloned())[..] {
            [] => issue.text.clone(),
            held => format!("{:.2000}\n\nIt holds up {}.", issue.text, listed(held, ", ")),
        };
        self.tell(kind, Some(name), issue.job, title, &text);
    }

    fn project(&mut self, fault: Option<String>) {
        match (std::mem::replace(&mut self.ledger.is_project_broken, fault.is_some()), fault) {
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

    fn summarise(&mut self, account: &Account, cards: &[Card]) -> Attempt<()> {
        let (mut query, since) = (JobQuery::default(), Period::days(1).before(self.survey.now));
        (query.statuses, query.limit) = (vec![JobStatus::Failed], Some(1000));
        let failed = account.store.jobs(&query)?.into_iter().filter(|job| job.ended_at > Some(since)).count();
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
            Some((card.health, format!("{}: {:.120}", card.node, card.issues.first()?.text)))
        }));
        ailing.sort();
        let title =
            format!("Daily summary: {} of {} with issues", ailing.len(), counted(cards.len() as u64, "node"));
        let lines = listed(&Vec::from_iter(ailing.into_iter().map(|(_, line)| line)), "\n");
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
