//! Whether one node is due, whatever stands in its way.

use std::collections::BTreeMap;

use plimsoll_contract::{
    Cause, Completeness, Digest, ErrorKind, Job, JobSpec, NodeState, Period, Task, Timestamp,
    Version, Window,
};
use plimsoll_invalidation::Rule;

use crate::feed::Feed;
use crate::partitions::Backlog;
use crate::state::Step;
use crate::{Action, Dag, Node, Pace, Trigger};

pub(crate) type Inputs = BTreeMap<String, Version>;

/// So many interrupted jobs in a row are replaced at once. After that the work itself may be what kills its process.
const PROMPT_RECOVERIES: u32 = 3;
const FIRST_REST_SECONDS: u32 = 300;
const LONGEST_REST_SECONDS: u32 = 3600;

/// One node, as the plan finds it.
pub(crate) struct Subject<'a> {
    pub(crate) dag: &'a Dag,
    pub(crate) feeds: Vec<Feed<'a>>,
    /// What it has once it is up to date, if that is worked out.
    pub(crate) inherited: Option<Completeness>,
    pub(crate) backlog: Backlog,
    /// The feeds that have a policy, or hold entities back.
    pub(crate) special: Vec<usize>,
    pub(crate) node: &'a Node,
    pub(crate) state: &'a NodeState,
    /// Each node upstream, with its current version.
    pub(crate) inputs: Vec<(&'a str, Version)>,
    pub(crate) observed: Option<&'a Digest>,
    pub(crate) pace: Pace,
    pub(crate) now: Timestamp,
    /// The latest tick that may be due.
    pub(crate) horizon: Timestamp,
}

struct News<'a> {
    name: &'a str,
    due_at: Timestamp,
    /// When it changed, and the rule applied, if a policy has a say.
    rule: Option<(Timestamp, Rule)>,
}

impl News<'_> {
    fn reason(&self) -> Option<String> {
        self.rule.map(|(since, rule)| {
            format!("{} changed at {since:.0}; the rule is `{rule}`", self.name)
        })
    }
}

impl Subject<'_> {
    pub(crate) fn spec(&self, cause: Cause, reason: impl Into<String>) -> JobSpec {
        self.spec_for(None, cause, reason)
    }

    pub(crate) fn spec_for(
        &self,
        partition: Option<Window>,
        cause: Cause,
        reason: impl Into<String>,
    ) -> JobSpec {
        let inputs = self
            .inputs
            .iter()
            .map(|&(name, version)| (name.to_owned(), version))
            .collect();
        let mut spec = JobSpec::new(&self.node.name, self.node.logic.clone(), inputs, reason);
        spec.failures = self.failed_job().and_then(|job| {
            Some((
                job.failure()?.kind(),
                earlier_failures(job).saturating_add(1),
            ))
        });
        (spec.cause, spec.observed) = (cause, self.observed.cloned());
        spec.scope = self.scope(partition);
        spec
    }

    /// For a node that is not partitioned: the changes since its last success that are not ignored, each with when it
    /// falls due. Most nodes take them all at once.
    fn news<'s>(&'s self, last: &'s Job) -> impl Iterator<Item = News<'s>> {
        self.inputs.iter().filter_map(move |&(name, version)| {
            let at_once = News {
                name,
                due_at: self.now,
                rule: None,
            };
            let gate_of = |feed: &&Feed<'_>| {
                feed.input
                    .gate
                    .as_ref()
                    .is_some_and(|gate| gate.check == name)
            };
            let has_changed = last.spec.inputs.get(name) != Some(&version);
            let Some(feed) = self
                .special
                .iter()
                .map(|&at| &self.feeds[at])
                .find(|feed| feed.input.dataset == name || gate_of(feed))
            else {
                return has_changed.then_some(at_once);
            };
            match feed.horizon.filter(|_| feed.input.dataset == name) {
                Some(horizon) if last.spec.scope.horizons.get(name) == Some(&horizon) => {
                    return None;
                }
                Some(_) if last.outcome.held.contains_key(name) => return Some(at_once),
                None if !has_changed => return None,
                None if gate_of(&feed) && feed.has_flip_since(&last.spec.inputs, None) => {
                    return Some(at_once);
                }
                _ => {}
            }
            // Without a note of when it changed, the policy is newer than the last job.
            let stale = self
                .state
                .stale
                .iter()
                .filter(|stale| stale.input == feed.input.dataset)
                .map(|stale| stale.since)
                .min();
            let ruling = feed
                .policy()
                .judge(stale.or(last.ended_at)?, None, self.now);
            Some(News {
                name,
                due_at: ruling.due_at?,
                rule: stale.map(|since| (since, ruling.rule)),
            })
        })
    }

    /// The inputs whose versions differ from these.
    pub(crate) fn changed_since(&self, before: &Inputs) -> impl Iterator<Item = &str> {
        self.inputs
            .iter()
            .filter(move |(name, version)| before.get(*name) != Some(version))
            .map(|(name, _)| *name)
    }

    /// The same in words.
    pub(crate) fn changes(&self, before: &Inputs) -> Option<String> {
        let changed = Vec::from_iter(self.changed_since(before));
        (!changed.is_empty()).then(|| format!("{} changed", changed.join(", ")))
    }

    /// Whether its last success used its present logic and inputs, and has not expired.
    pub(crate) fn is_current(&self) -> bool {
        if self.node.builds().is_some() {
            return self.state.last_success.is_some() && !self.backlog.is_behind;
        }
        self.node.is_view
            || self.state.last_success.as_ref().is_some_and(|job| {
                job.spec.logic == self.node.logic
                    && self.news(job).next().is_none()
                    && self.expiry(job).is_none_or(|time| self.now < time)
            })
    }

    /// Its latest job, if that ended without success and no new scan has been asked for since.
    pub(crate) fn failed_job(&self) -> Option<&Job> {
        let is_requeued = self
            .state
            .history
            .active
            .as_ref()
            .is_some_and(|scan| scan.start.is_none());
        let latest = if self.node.scans.is_some() {
            self.state.latest().filter(|_| !is_requeued)
        } else {
            self.state.last.as_ref()
        };
        latest.filter(|job| job.failure().is_some())
    }

    fn is_manual(&self) -> bool {
        matches!(self.node.trigger, Trigger::Manual)
    }

    /// The first tick that its jobs have not spent.
    fn next_tick(&self) -> Option<Timestamp> {
        let Trigger::Schedule(schedule) = &self.node.trigger else {
            return None;
        };
        let (_, since) = self.state.agenda.updated.or(self
            .state
            .last
            .as_ref()
            .and_then(|job| Some((job.id, job.ended_at?))))?;
        schedule.next_after(since, self.state.agenda.anchor.unwrap_or(since))
    }

    /// Whether what it sees outside can make it due.
    pub(crate) fn heeds_looks(&self) -> bool {
        self.node.trigger.follows_upstream()
            || self.node.is_source && !self.is_manual() && matches!(self.pace, Pace::Run(_))
    }

    /// Set while its failure stands: nothing has changed that could mend it, and it is not time to try again.
    pub(crate) fn failure(&self) -> Option<Step> {
        let (job, agenda) = (self.failed_job()?, &self.state.agenda);
        let error = job.failure()?;
        let rest = |first: u32, doublings: u32| {
            Period::seconds(
                first
                    .saturating_mul(1 << doublings.min(20))
                    .min(LONGEST_REST_SECONDS),
            )
        };
        let rest = match error.kind() {
            ErrorKind::Interrupted => Some(
                earlier_failures(job)
                    .checked_sub(PROMPT_RECOVERIES)
                    .map_or(Period::default(), |more| rest(1, more)),
            ),
            ErrorKind::Temporary
                if self.node.trigger.follows_upstream()
                    || matches!(job.spec.task, Task::Scan(_)) =>
            {
                Some(rest(FIRST_REST_SECONDS, earlier_failures(job)))
            }
            _ => None,
        };
        let (rested, tick) = (
            rest.zip(job.ended_at).map(|(rest, end)| rest.after(end)),
            self.next_tick(),
        );
        let is_time = rested.is_some_and(|time| time <= self.now)
            || tick.is_some_and(|time| time <= self.horizon);
        let has_changed = job.spec.logic != self.node.logic
            || matches!(self.pace, Pace::Run(after) if job.id <= after)
            || self.heeds_looks()
                && error.code().is_none()
                && agenda.pushed_again > Some(job.queued_at)
            || self.node.trigger.follows_upstream()
                && self.changed_since(&job.spec.inputs).next().is_some()
            || self.heeds_looks()
                && self.observed.is_some()
                && self.observed != job.spec.observed.as_ref();
        let is_asked = agenda.request.is_some()
            || !agenda.backfill.is_empty() && error.kind() != ErrorKind::Interrupted;
        let stands = !(is_asked || has_changed && !self.is_manual() || is_time);
        stands.then(|| {
            Step::new(Action::Failed, error.to_string()).until(rested.into_iter().chain(tick).min())
        })
    }

    /// Given that no failure stands. A backfill and routine jobs take turns.
    pub(crate) fn wish(&self) -> Step {
        let was_part = |job: &Job| matches!(job.spec.task, Task::Backfill(_));
        let routine = match self.node.builds() {
            _ if self.node.is_view => return Step::new(Action::UpToDate, "a view never runs"),
            Some(own) => self.next_partition(&own.calendar),
            None => self.routine().map_or_else(|idle| *idle, Step::run),
        };
        let is_due = matches!(&routine.action, Action::Run(spec) if spec.cause != Cause::Retry);
        let is_routines_turn = is_due && self.state.last.as_ref().is_some_and(was_part);
        let Some(&part) = self
            .state
            .agenda
            .backfill
            .first()
            .filter(|_| !is_routines_turn)
        else {
            return routine;
        };
        let partition = self
            .node
            .builds()
            .and_then(|own| own.calendar.at(part.from));
        let shut = partition.and_then(|window| {
            self.feeds
                .iter()
                .find_map(|feed| feed.objection(Some(feed.range(window)?)))
        });
        if let Some(reason) = shut {
            return if is_due {
                routine
            } else {
                Step::new(
                    Action::Blocked,
                    format!("{reason}, so its backfill waits at {:.0}", part.from),
                )
            };
        }
        let mut spec = self.spec_for(partition, Cause::Backfill, format!("backfill from {part}"));
        spec.task = Task::Backfill(part);
        Step::run(spec)
    }

    fn routine(&self) -> Result<JobSpec, Box<Step>> {
        let (agenda, tick) = (&self.state.agenda, self.next_tick());
        let retry = self
            .failed_job()
            .map(|job| match job.failure().map(|error| error.kind()) {
                Some(ErrorKind::Interrupted) => format!("job {} was interrupted", job.id),
                _ => format!("job {} {}", job.id, job.status),
            });
        let idle = |reason: &str| {
            let step = if self.is_current() {
                Step::new(Action::UpToDate, "up to date")
            } else {
                Step::new(Action::NotDue, reason)
            };
            let expiry = self
                .state
                .last_success
                .as_ref()
                .and_then(|job| self.expiry(job))
                .filter(|&time| time > self.now);
            let idle = Box::new(step.until(tick.into_iter().chain(expiry).min()));
            retry
                .as_ref()
                .map(|reason| self.spec(Cause::Retry, reason))
                .ok_or(idle)
        };
        if self.node.takes_pushes && agenda.pushed.is_none() && self.state.last_success.is_none() {
            return Err(Box::new(Step::new(
                Action::NotDue,
                "nothing has been pushed to it yet",
            )));
        }
        if let Some(time) = agenda.request {
            return Ok(self.spec(Cause::Request(time), "it was asked to"));
        }
        if self.is_manual() {
            return idle("its trigger is manual");
        }
        if let Some(time) = tick.filter(|&time| time <= self.horizon) {
            return Ok(self.spec(
                Cause::Schedule(time),
                format!("it was scheduled for {time:.0}"),
            ));
        }
        let Some(success) = self
            .state
            .last_success
            .as_ref()
            .filter(|_| agenda.updated.is_some())
        else {
            return Ok(retry.map_or_else(
                || self.spec(Cause::Logic, "first run"),
                |reason| self.spec(Cause::Retry, reason),
            ));
        };
        if success.spec.logic != self.node.logic {
            return Ok(self.spec(Cause::Logic, "its options or rules changed"));
        }
        let lacking = self.without_news(&success.spec.inputs);
        let (due, waiting): (Vec<_>, Vec<_>) = self
            .news(success)
            .filter(|_| self.node.trigger.follows_upstream())
            .partition(|news| news.due_at <= self.now);
        if !due.is_empty() && lacking.is_none() {
            let names = || {
                format!(
                    "{} changed",
                    Vec::from_iter(due.iter().map(|news| news.name)).join(", ")
                )
            };
            return Ok(self.spec(
                Cause::Upstream,
                due.iter().find_map(News::reason).unwrap_or_else(names),
            ));
        }
        if success
            .outcome
            .tally
            .as_ref()
            .is_some_and(|tally| tally.has_old_acceptances)
        {
            return Ok(self.spec(Cause::Logic, "its acceptances are from an earlier release"));
        }
        if let Some(time) = self.expiry(success).filter(|&time| time <= self.now) {
            let reason = if success.outcome.expires_at == Some(time) {
                format!("its result expired at {time:.0}")
            } else {
                "it reads the clock, and time has passed".into()
            };
            return Ok(self.spec(Cause::Deadline(time), reason));
        }
        if let Some(time) = agenda.pushed.filter(|&time| {
            self.heeds_looks() && (self.pace == Pace::Serve || time <= self.horizon)
        }) {
            return Ok(self.spec(Cause::Push(time), "entities were pushed to it"));
        }
        if retry.is_none() && self.heeds_looks() && !self.node.takes_pushes {
            let is_unlooked = matches!((self.pace, agenda.updated), (Pace::Run(after), Some((job, _))) if job <= after);
            match (self.observed, &success.outcome.observed) {
                (Some(seen), left) if Some(seen) != left.as_ref() => {
                    return Ok(self.spec(Cause::Look, "its files changed"));
                }
                (None, None) if is_unlooked && self.node.is_source => {
                    return Ok(self.spec(Cause::Look, "a run looks at every source"));
                }
                _ => {}
            }
        }
        if let Some(next) = waiting
            .iter()
            .min_by_key(|news| news.due_at)
            .filter(|_| lacking.is_none())
        {
            let reason = next
                .reason()
                .unwrap_or_else(|| format!("{} changed, and its policy waits", next.name));
            return idle(&reason).map_err(|step| Box::new(step.until(Some(next.due_at))));
        }
        match (lacking, tick) {
            (Some(dataset), _) => idle(&format!("waits for new data from {dataset}")),
            (_, Some(tick)) => idle(&format!("it is scheduled for {tick:.0}")),
            _ => idle("its schedule has no more ticks"),
        }
    }

    /// Under `all_upstreams`, an input that has no news. A flipped verdict is news.
    pub(crate) fn without_news(&self, before: &Inputs) -> Option<&str> {
        let Trigger::AllUpstreams = self.node.trigger else {
            return None;
        };
        let changed = std::collections::HashSet::<&str>::from_iter(self.changed_since(before));
        let stale = self
            .feeds
            .iter()
            .filter(|feed| !feed.node.is_view)
            .map(|feed| feed.input)
            .find(|input| {
                !changed.contains(input.dataset.as_str())
                    && input
                        .gate
                        .as_ref()
                        .is_none_or(|gate| !changed.contains(gate.check.as_str()))
            });
        stale.map(|input| input.dataset.as_str())
    }
}

/// How many jobs in a row had failed before this one, in the way that it did.
fn earlier_failures(job: &Job) -> u32 {
    job.spec
        .failures
        .filter(|(kind, _)| job.failure().is_some_and(|error| error.kind() == *kind))
        .map_or(0, |(_, count)| count)
}
