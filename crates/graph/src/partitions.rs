//! Which of a node's partitions must be built, and when.

use plimsoll_contract::{Build, Cause, JobSpec, Provisional, Timestamp, Window};
use plimsoll_invalidation::{Calendar, Reach, Rule};

use crate::feed::Feed;
use crate::state::Step;
use crate::wish::Subject;
use crate::{Action, Dag, Node, Pace, Partitioning, Trigger};

/// So many partitions are planned ahead.
const FOLLOWING: usize = 128;

/// A partition that is due or waiting. It holds no text, since a plan may have a million.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending {
    /// Its period.
    pub window: Window,
    /// Whether it is to be built now.
    pub is_due: bool,
    /// Why it is due, or what it waits for.
    pub need: Need,
    /// When it was last built.
    pub built_at: Option<Timestamp>,
    /// When it falls due, if time alone decides that.
    pub due_at: Option<Timestamp>,
}

/// Why a partition is due, or what it waits for. An input is named by its place among the node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// It has never been built.
    Unbuilt,
    /// An input has changed.
    Changed {
        /// The input.
        input: usize,
        /// The start of its partition that changed first.
        partition: Option<Timestamp>,
        /// When.
        since: Timestamp,
        /// The rule applied.
        rule: Rule,
    },
    /// This input no longer has it.
    Vacated(usize),
    /// It was built provisionally.
    Provisional(Provisional),
    /// This input holds rows of it back, or did when it was built.
    Held(usize),
    /// This input does not have it yet.
    Missing(usize),
    /// This input's period is open, or not complete, and is to be waited for.
    Open(usize),
    /// This input's gate is shut for it.
    Gate(usize),
    /// Older logic made it.
    NewLogic,
    /// Older logic made it, and the rule `never` keeps it as it is until a backfill.
    OlderLogic,
    /// It was built without the gate that this input now has.
    NewGate(usize),
    /// A verdict on one of this input's rows has flipped.
    Flipped(usize),
    /// It lies before the node's `start`, and is to be removed.
    BeforeStart,
    /// Its rows depend on the time, and time has passed.
    Clock,
}

impl Pending {
    fn cause(&self) -> Cause {
        if let Need::Provisional(_) = self.need {
            Cause::Deadline(self.window.to)
        } else {
            Cause::Upstream
        }
    }

    /// In words that follow the partition's name.
    pub fn reason(&self, dag: &Dag, node: &Node) -> String {
        let name = |input: usize| {
            node.inputs
                .get(input)
                .map_or("an input", |input| &input.dataset)
        };
        let (ready, unready) = match self.need {
            Need::Unbuilt => return "it has never been built".into(),
            Need::Changed {
                input,
                partition,
                since,
                rule,
            } => {
                let calendar = dag
                    .node(name(input))
                    .and_then(|own| own.partitioning.as_ref())
                    .map(|own| &own.calendar);
                let part = calendar
                    .zip(partition)
                    .map(|(calendar, start)| format!(" {}", calendar.name(start)))
                    .unwrap_or_default();
                return format!(
                    "{}{part} changed at {since:.0}; the rule is `{rule}`",
                    name(input)
                );
            }
            Need::Provisional(Provisional::Open) => (
                "it was built while its period was open",
                "it is provisional until its period ends",
            ),
            Need::Provisional(_) => (
                "its inputs are now complete through its end",
                "it is provisional until its inputs are complete through its end",
            ),
            Need::Held(input) if self.is_due => {
                return format!(
                    "it was built while {} held rows back for completeness",
                    name(input)
                );
            }
            Need::Held(input) => {
                return format!("{} holds rows of it back for completeness", name(input));
            }
            Need::Vacated(input) => {
                return format!("{} no longer has it; the rule is `always`", name(input));
            }
            Need::Missing(input) => return format!("waits for {} to have it", name(input)),
            Need::Open(input) => {
                return format!(
                    "waits for {} to be complete through the end of its period",
                    name(input)
                );
            }
            Need::Gate(input) => return format!("the gate on {} is shut for it", name(input)),
            Need::NewLogic => return "its options or query changed".into(),
            Need::OlderLogic => return "older logic made it, and the rule `never` keeps it".into(),
            Need::NewGate(input) => {
                return format!("it was built without the gate on {}", name(input));
            }
            Need::Flipped(input) => {
                return format!("a verdict on a row of {} flipped", name(input));
            }
            Need::Clock => return "it reads the clock, and time has passed".into(),
            Need::BeforeStart => return "it lies before `start`".into(),
        };
        if self.is_due { ready } else { unready }.into()
    }
}

/// What a partitioned node has still to do.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) pending: Vec<Pending>,
    /// Whether a change waits, which its completeness may then not pass.
    pub(crate) is_behind: bool,
    /// Whether that is more than new partitions, which wait for an input's period or its rows.
    is_stale: bool,
    /// Whether a shut gate would not have let a built partition through, so that no reader may have it.
    pub(crate) has_unchecked_build: bool,
    /// When time alone changes this.
    due_at: Option<Timestamp>,
}

impl Backlog {
    /// The start of the first partition that waits for an input, if nothing else keeps the node behind.
    pub(crate) fn done_until(&self) -> Option<Timestamp> {
        let first = self.pending.iter().find(|own| own.built_at.is_none());
        first.filter(|_| !self.is_stale).map(|own| own.window.from)
    }

    fn wake_at(&mut self, time: Option<Timestamp>, now: Timestamp) {
        self.due_at = self
            .due_at
            .into_iter()
            .chain(time.filter(|&time| time > now))
            .min();
    }
}

impl Subject<'_> {
    /// Those under another calendar do not count.
    fn builds(&self, calendar: &Calendar) -> &[Build] {
        let built = self
            .state
            .last_success
            .as_ref()
            .and_then(|job| job.spec.scope.partition.as_ref());
        if built.is_some_and(|own| own.calendar == calendar.to_string()) {
            &self.state.builds
        } else {
            &[]
        }
    }

    pub(crate) fn build_of(&self, window: Window) -> Option<&Build> {
        let builds = &self.state.builds;
        builds
            .binary_search_by_key(&window, |build| build.window)
            .ok()
            .map(|place| &builds[place])
    }

    /// How far the inputs that it reads by partition are complete.
    fn complete_through(&self) -> Option<Timestamp> {
        self.feeds
            .iter()
            .filter(|feed| feed.is_ranged())
            .map(|feed| feed.completeness.time())
            .min()
            .unwrap_or(Some(Timestamp::MAX))
    }

    /// Whether they have all that there will be for a partition.
    pub(crate) fn is_complete(&self, window: Window) -> bool {
        self.complete_through() >= Some(window.to)
            && !self.feeds.iter().any(|feed| feed.has_gap(window))
    }

    pub(crate) fn backlog(&self, partitioning: &Partitioning) -> Backlog {
        let (calendar, mut backlog) = (&partitioning.calendar, Backlog::default());
        let builds = self.builds(calendar);
        let (before_start, builds) = builds
            .split_at(builds.partition_point(|build| Some(build.window.from) < partitioning.start));
        for build in before_start {
            self.judge(build.window, Some(build), &mut backlog);
        }
        let mut builds = builds.iter().peekable();
        let mut from = partitioning.start.unwrap_or(Timestamp::MIN);
        loop {
            let (window, build) = match builds.next_if(|build| build.window.from <= from) {
                Some(build) => (build.window, Some(build)),
                None => match (self.first_had(calendar, from), builds.peek()) {
                    (Some(window), next)
                        if next.is_none_or(|next| window.from < next.window.from) =>
                    {
                        (window, None)
                    }
                    (_, Some(next)) => {
                        from = next.window.from;
                        continue;
                    }
                    (_, None) => return backlog,
                },
            };
            if window.from > self.now && build.is_none() {
                backlog.wake_at(Some(window.from), self.now);
                return backlog;
            }
            self.judge(window, build, &mut backlog);
            from = window.to;
        }
    }

    /// The first partition from `from` on that reads some partition of an input. Without such inputs, that is any.
    fn first_had(&self, calendar: &Calendar, from: Timestamp) -> Option<Window> {
        let mut ranged = self
            .feeds
            .iter()
            .filter(|feed| feed.is_ranged() && feed.leads)
            .peekable();
        let first = (from > Timestamp::MIN).then(|| calendar.at(from)).flatten();
        if ranged.peek().is_none() {
            return first;
        }
        let had = ranged.filter_map(|feed| {
            let Reach::Range(_, last) = feed.input.reach else {
                return None;
            };
            let next = feed.first_after(
                first
                    .and_then(|first| feed.range(first))
                    .map_or(Timestamp::MIN, |range| range.from),
            )?;
            calendar
                .shifted(next.from, last.saturating_neg())
                .max(first)
        });
        had.min()
    }

    fn judge(&self, window: Window, build: Option<&Build>, backlog: &mut Backlog) {
        // Each need, with when it falls due if that is known, and whether a change waits for it.
        let mut first = None::<(Need, Option<Timestamp>)>;
        let mut offer = |need, due_at: Option<Timestamp>| {
            first = first
                .filter(|(_, own)| due_at.is_none_or(|time| own.is_some_and(|own| own <= time)))
                .or(Some((need, due_at)));
        };
        let mut has_change =
            build.is_none_or(|build| build.provisional.is_some() && !build.stale.is_empty());
        let edit = build.and_then(|build| self.edited_since(build));
        let flip = build.and_then(|build| self.flipped_since(build));
        if let (Some(build), Some(need)) = (build, edit) {
            offer(need, Some(build.at));
            has_change = true;
        }
        let input = |name: &str| {
            self.feeds
                .iter()
                .position(|feed| feed.input.dataset == name)
        };
        for (stale, input) in build
            .iter()
            .flat_map(|build| &build.stale)
            .filter_map(|stale| Some((stale, input(&stale.input)?)))
        {
            let ruling = self.feeds[input]
                .policy()
                .judge(stale.since, Some(window.to), self.now);
            backlog.wake_at(ruling.holds_until, self.now);
            if ruling.due_at.is_some()
                && self.feeds[input]
                    .horizon
                    .zip(stale.version)
                    .is_some_and(|(horizon, first)| horizon < first)
            {
                offer(Need::Held(input), None);
            } else if let Some(time) = ruling.due_at {
                // A request cuts a wait short.
                let asked_at = self
                    .state
                    .agenda
                    .requested_at
                    .filter(|&asked| asked >= stale.since);
                offer(
                    Need::Changed {
                        input,
                        partition: stale.partition,
                        since: stale.since,
                        rule: ruling.rule,
                    },
                    Some(asked_at.map_or(time, |asked| asked.min(time))),
                );
                has_change = true;
            }
        }
        if let (Some(build), Some(input)) = (build, flip) {
            let new_verdicts = build.stale.iter().filter(|stale| stale.version.is_none());
            offer(
                Need::Flipped(input),
                new_verdicts.map(|stale| stale.since.min(self.now)).min(),
            );
            has_change = true;
        }
        for (input, horizon) in build
            .iter()
            .flat_map(|build| &build.held)
            .filter_map(|(name, horizon)| Some((input(name)?, *horizon)))
        {
            let is_released = self.feeds[input].horizon.is_none_or(|now| now > horizon);
            offer(
                Need::Held(input),
                build.map(|build| build.at).filter(|_| is_released),
            );
        }
        if let Some((build, input)) = build.and_then(|build| Some((build, self.lacking(window)?)))
            && self.feeds[input]
                .policy()
                .judge(build.at, Some(window.to), self.now)
                .rule
                == Rule::Always
            && build.stale.is_empty()
        {
            offer(Need::Vacated(input), Some(build.at));
        }
        match build.map(|build| (build.provisional, build.at)) {
            None => {
                let filled = self
                    .feeds
                    .iter()
                    .filter_map(|feed| feed.filled_in(feed.range(window)?).first());
                offer(
                    Need::Unbuilt,
                    filled
                        .map(|own| own.since.min(self.now))
                        .chain([window.from])
                        .max(),
                );
            }
            Some((Some(Provisional::Open), _)) => {
                offer(Need::Provisional(Provisional::Open), Some(window.to))
            }
            Some((Some(other), at)) => offer(
                Need::Provisional(other),
                self.is_complete(window).then_some(at),
            ),
            Some((None, _)) => {}
        }
        match build.and_then(|build| self.build_expiry(build)) {
            Some(time) if time <= self.now => offer(Need::Clock, Some(time)),
            later => backlog.wake_at(later, self.now),
        }
        if build.is_some_and(|build| build.logic != self.node.logic) {
            offer(Need::OlderLogic, None);
        }
        if let Some(input) = build.and_then(|_| self.shut_by_unplaced(window)) {
            first = Some((Need::Gate(input), None));
            has_change = true;
            backlog.has_unchecked_build = true;
        }
        let Some((mut need, mut due_at)) = first else {
            return;
        };
        // New logic waits for no tick of a schedule.
        if edit.is_none() || matches!(self.node.trigger, Trigger::Manual) {
            due_at = due_at.and_then(|time| self.first_turn(time));
        } else {
            due_at = due_at.map(|time| time.min(self.now));
        }
        let mut is_due = due_at.is_some_and(|time| time <= self.now);
        let reads_inputs = is_due && need != Need::BeforeStart;
        if let Some((obstacle, until)) = reads_inputs
            .then(|| self.obstacle(window, build.is_none()))
            .flatten()
        {
            (need, due_at, is_due) = (obstacle, until, false);
        }
        let has_unchecked_rows = flip.is_some() || matches!(edit, Some(Need::NewGate(_)));
        backlog.has_unchecked_build |= has_unchecked_rows && matches!(need, Need::Gate(_));
        backlog.is_behind |= has_change || is_due;
        backlog.is_stale |= (has_change || is_due)
            && (build.is_some() || !matches!(need, Need::Open(_) | Need::Missing(_)));
        backlog.wake_at(due_at, self.now);
        backlog.pending.push(Pending {
            window,
            is_due,
            need,
            built_at: build.map(|build| build.at),
            due_at: due_at.filter(|_| !is_due),
        });
    }

    /// The input for lack of which the partition would not be built now, had it never been.
    pub(crate) fn lacking(&self, window: Window) -> Option<usize> {
        let (mut empty, mut is_had) = (None, false);
        for (input, feed) in self.feeds.iter().enumerate() {
            let Some(range) = feed.range(window) else {
                continue;
            };
            match feed.first_after(range.from) {
                // What was sent stands while its deletion is held.
                _ if feed.is_holding() => is_had = true,
                None if !feed.leads && !feed.policy().may_ignore() => return Some(input),
                _ if !feed.leads => {}
                Some(next) if next.from < range.to => is_had = true,
                _ => empty = empty.or(Some(input)),
            }
        }
        empty.filter(|_| !is_had)
    }

    /// When its trigger first lets it do what is due at a time.
    fn first_turn(&self, time: Timestamp) -> Option<Timestamp> {
        let agenda = &self.state.agenda;
        match &self.node.trigger {
            _ if agenda.requested_at >= Some(time) => Some(time),
            Trigger::Manual => None,
            Trigger::Schedule(schedule) => agenda
                .anchor
                .filter(|&anchor| anchor < time)
                .map_or(Some(time), |anchor| schedule.next_after(time, anchor)),
            _ => Some(time),
        }
    }

    /// What keeps a partition from being built, and until when at least.
    pub(crate) fn obstacle(
        &self,
        window: Window,
        is_new: bool,
    ) -> Option<(Need, Option<Timestamp>)> {
        let objection = |(input, feed): (usize, &Feed<'_>)| {
            let range = feed.range(window);
            let end = range.unwrap_or(window).to;
            if is_new && range.is_some_and(|range| feed.is_missing(range)) {
                Some((Need::Missing(input), None))
            } else if feed.input.waits_for_close
                && (self.now < end || feed.completeness.time() < Some(end) || feed.has_gap(window))
            {
                Some((Need::Open(input), Some(end).filter(|&end| end > self.now)))
            } else {
                range
                    .and_then(|_| feed.objection(range))
                    .map(|_| (Need::Gate(input), None))
            }
        };
        self.feeds.iter().enumerate().find_map(objection)
    }

    /// A job that holds rows back rests on what the one before it saw, so it cannot be planned ahead.
    pub(crate) fn following(&self, action: &Action) -> Vec<JobSpec> {
        let Action::Run(first) = action else {
            return Vec::new();
        };
        let may_follow = self.pace != Pace::Serve
            && first.failures.is_none()
            && first.scope.horizons.is_empty()
            && self.state.agenda.backfill.is_empty();
        let due = self
            .backlog
            .pending
            .iter()
            .filter(|own| own.is_due)
            .skip(1)
            .take(if may_follow { FOLLOWING } else { 0 });
        due.map(|own| {
            self.spec_for(
                Some(own.window),
                own.cause(),
                own.reason(self.dag, self.node),
            )
        })
        .collect()
    }

    /// The oldest partition that is due. A request with none due builds the latest again.
    pub(crate) fn next_partition(&self, calendar: &Calendar) -> Step {
        let (pending, request) = (
            &self.backlog.pending,
            self.state.agenda.request.map(Cause::Request),
        );
        let due = pending.iter().find(|own| own.is_due).map(|own| {
            (
                own.window,
                request.unwrap_or(own.cause()),
                own.reason(self.dag, self.node),
            )
        });
        let failed = self.failed_job().and_then(|job| {
            Some((
                job.spec.scope.partition.as_ref()?.window,
                Cause::Retry,
                format!("job {} {}", job.id, job.status),
            ))
        });
        let latest = || self.builds(calendar).last().map(|build| build.window);
        let again =
            request.and_then(|cause| Some((latest()?, cause, "it was asked to".to_owned())));
        let again =
            again.or(failed.filter(|(window, ..)| calendar.at(window.from) == Some(*window)));
        if let Some((window, cause, reason)) =
            due.or(again.filter(|(window, ..)| self.obstacle(*window, false).is_none()))
        {
            return Step::run(self.spec_for(Some(window), cause, reason));
        }
        let shut = pending.iter().find_map(|own| {
            if let Need::Gate(input) = own.need {
                Some((own.window, &self.feeds[input]))
            } else {
                None
            }
        });
        let (kept, waiting): (Vec<&Pending>, Vec<&Pending>) = pending
            .iter()
            .partition(|partition| partition.need == Need::OlderLogic);
        let next = waiting
            .into_iter()
            .min_by_key(|partition| partition.due_at.unwrap_or(Timestamp::MAX));
        let step = match (shut, next) {
            (Some((window, feed)), _) => {
                let objection = feed.objection(feed.range(window)).unwrap_or_default();
                let reason = if feed.has_unplaced_findings() {
                    format!("{objection}; a finding that is in no partition counts against all")
                } else {
                    format!("{objection} for {}", calendar.name(window.from))
                };
                let step = Step::new(Action::Blocked, reason);
                Step {
                    waits_for: feed
                        .input
                        .gate
                        .as_ref()
                        .and_then(|gate| self.dag.place(&gate.check)),
                    ..step
                }
            }
            (None, Some(own)) if self.backlog.is_behind => Step::new(
                Action::NotDue,
                format!(
                    "{}: {}",
                    calendar.name(own.window.from),
                    own.reason(self.dag, self.node)
                ),
            ),
            _ if self.state.last_success.is_none() => {
                Step::new(Action::NotDue, "its inputs have no partition for it yet")
            }
            _ => match kept.first().zip(kept.last()) {
                Some((first, last)) => Step::new(
                    Action::NotDue,
                    format!(
                        "older logic made {} of its partitions, and the rule `never` keeps them; to build them \
                         again, run `plimsoll backfill {} --from {} --to {}`",
                        kept.len(),
                        self.node.name,
                        calendar.name(first.window.from),
                        calendar.name(last.window.from)
                    ),
                ),
                None => Step::new(Action::UpToDate, "up to date"),
            },
        };
        step.until(self.backlog.due_at)
    }
}
