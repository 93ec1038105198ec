//! Whether a node is due, and for which job, if nothing stands in its way.
//!
//! A node has two kinds of work. *Routine* work keeps its dataset up to date, and a *backfill*
//! loads a past range of time in parts. Each reason for a routine job is a method named
//! `job_for_*`, and the first that applies gives the job its cause.
//!
//! A *tick* is a time at which the node's schedule fires. An input's *policy* is its `invalidate`
//! option, which may delay or ignore a change.

use plimsoll_contract::{Cause, Job, JobSpec, Task, Timestamp, Window};

use super::changes::{InputChange, describe_changed};
use super::context::NodeContext;
use super::earliest;
use super::proposal::Proposal;
use crate::{Action, PlanMode};

/// What the inputs' changes mean for a node that has succeeded before.
struct UpstreamChanges<'a> {
    /// The changes that make the node due now.
    due: Vec<InputChange<'a>>,
    /// The changes that a policy delays.
    delayed: Vec<InputChange<'a>>,
    /// Under the trigger `all_upstreams`, an input without new data, for which all changes wait.
    awaited_input: Option<&'a str>,
}

impl<'a> NodeContext<'a> {
    /// Proposes the node's next job, or says why it has none.
    ///
    /// The caller has made sure that no failure still holds the node up, and that no scan is
    /// needed.
    pub(super) fn propose(&self) -> Proposal {
        if self.node.is_view {
            return Proposal::new(Action::UpToDate, "a view never runs");
        }
        let routine = match self.node.job_partitioning() {
            Some(partitioning) => self.propose_partition(&partitioning.calendar),
            None => self.propose_routine(),
        };
        match self.state.agenda.pending_backfill.first() {
            Some(&part) => self.choose_backfill_or_routine(part, routine),
            None => routine,
        }
    }

    /// A backfill's parts and routine jobs take turns, so that neither keeps the other waiting.
    fn choose_backfill_or_routine(&self, part: Window, routine: Proposal) -> Proposal {
        let is_routine_due = routine.job().is_some_and(|job| job.cause != Cause::Retry);
        let last_job = self.state.last.as_ref();
        let was_backfills_turn =
            last_job.is_some_and(|job| matches!(job.spec.task, Task::Backfill(_)));
        if is_routine_due && was_backfills_turn {
            return routine;
        }

        let backfill = self.propose_backfill(part);
        if is_routine_due && backfill.action == Action::Blocked {
            return routine;
        }
        backfill
    }

    /// A backfill waits for no policy and no missing input, but it does not get past a shut gate.
    fn propose_backfill(&self, part: Window) -> Proposal {
        let partitioning = self.node.job_partitioning();
        let partition =
            partitioning.and_then(|partitioning| partitioning.calendar.partition_at(part.from));

        if let Some(partition) = partition {
            for input in &self.inputs {
                if let Some(reason) = input.block_reason_for_partition(partition) {
                    let reason = format!("{reason}, so its backfill waits at {:.0}", part.from);
                    return Proposal::new(Action::Blocked, reason);
                }
            }
        }

        let mut job = self.scoped_job(partition, Cause::Backfill, format!("backfill from {part}"));
        job.task = Task::Backfill(part);
        Proposal::run(job)
    }

    /// Proposes a job that brings the whole dataset up to date, or says why none is due.
    fn propose_routine(&self) -> Proposal {
        if self.awaits_first_push() {
            return Proposal::new(Action::NotDue, "nothing has been pushed to it yet");
        }
        if let Some(job) = self.job_for_request() {
            return Proposal::run(job);
        }
        if self.is_manual() {
            return match self.job_for_retry() {
                Some(job) => Proposal::run(job),
                None => self.idle("its trigger is manual", None),
            };
        }

        let next_tick = self.next_tick();
        if let Some(job) = self.job_for_tick(next_tick) {
            return Proposal::run(job);
        }

        // A node whose only successes are backfills or orders has yet to have its first run.
        let has_had_update = self.state.agenda.last_update.is_some();
        match self.last_success() {
            Some(success) if has_had_update => self.propose_after_success(success, next_tick),
            _ => {
                let first_run = || self.job(Cause::Logic, "first run");
                Proposal::run(self.job_for_retry().unwrap_or_else(first_run))
            }
        }
    }

    /// Proposes a job for whatever has changed since the node's last success, or says why none is
    /// due.
    fn propose_after_success(&self, success: &Job, next_tick: Option<Timestamp>) -> Proposal {
        let changes = self.upstream_changes(success);
        let job = self
            .job_for_new_logic(success)
            .or_else(|| self.job_for_changes(&changes))
            .or_else(|| self.job_for_old_acceptances(success))
            .or_else(|| self.job_for_expiry(success))
            .or_else(|| self.job_for_push())
            .or_else(|| self.job_for_retry())
            .or_else(|| self.job_for_poll(success));
        match job {
            Some(job) => Proposal::run(job),
            None => self.explain_why_not_due(&changes, next_tick),
        }
    }

    fn upstream_changes(&self, success: &Job) -> UpstreamChanges<'a> {
        let mut changes = UpstreamChanges {
            due: Vec::new(),
            delayed: Vec::new(),
            awaited_input: self.input_without_new_data(&success.spec.inputs),
        };
        if !self.node.trigger.follows_upstream() {
            return changes;
        }
        for change in self.input_changes(success) {
            if change.due_at <= self.now {
                changes.due.push(change);
            } else {
                changes.delayed.push(change);
            }
        }
        changes
    }

    /// A node that takes pushes has nothing to load before the first, even if it is asked to.
    fn awaits_first_push(&self) -> bool {
        self.node.takes_pushes
            && self.state.agenda.oldest_push_at.is_none()
            && self.last_success().is_none()
    }

    /// A request makes a node due under every trigger.
    fn job_for_request(&self) -> Option<JobSpec> {
        let requested_at = self.state.agenda.pending_request?;
        Some(self.job(Cause::Request(requested_at), "a run was requested"))
    }

    /// The first unused tick makes the node due. Its job uses up any later ticks that were missed.
    fn job_for_tick(&self, next_tick: Option<Timestamp>) -> Option<JobSpec> {
        let tick = next_tick.filter(|&tick| tick <= self.due_cutoff)?;
        Some(self.job(
            Cause::Schedule(tick),
            format!("it was scheduled for {tick:.0}"),
        ))
    }

    /// An edit to the node's options or rules does not wait for a tick or for new data.
    fn job_for_new_logic(&self, success: &Job) -> Option<JobSpec> {
        if success.spec.logic == self.node.logic {
            return None;
        }
        Some(self.job(Cause::Logic, "its options or rules changed"))
    }

    /// A change to an input makes the node due once the input's policy says so.
    fn job_for_changes(&self, changes: &UpstreamChanges<'_>) -> Option<JobSpec> {
        if changes.due.is_empty() || changes.awaited_input.is_some() {
            return None;
        }
        let reason = match changes.due.iter().find_map(InputChange::describe_policy) {
            Some(reason) => reason,
            None => {
                let names: Vec<&str> = changes.due.iter().map(|change| change.name).collect();
                describe_changed(&names)
            }
        };
        Some(self.job(Cause::Upstream, reason))
    }

    /// The first format of the store did not record what each acceptance was given for, so a check
    /// that has such acceptances runs once to fill that in.
    fn job_for_old_acceptances(&self, success: &Job) -> Option<JobSpec> {
        let tally = success.outcome.tally.as_ref()?;
        if !tally.has_old_acceptances {
            return None;
        }
        Some(self.job(Cause::Logic, "its acceptances are from an earlier release"))
    }

    /// A result that has expired, or that depends on the time, is made again.
    fn job_for_expiry(&self, success: &Job) -> Option<JobSpec> {
        let expiry = self
            .job_expiry(success)
            .filter(|&expiry| expiry <= self.now)?;
        let reason = if success.outcome.validity.expires_at == Some(expiry) {
            format!("its result expired at {expiry:.0}")
        } else {
            "it reads the clock, and time has passed".into()
        };
        Some(self.job(Cause::Deadline(expiry), reason))
    }

    /// Pushed entities make the node due. A run leaves those that came after its start.
    fn job_for_push(&self) -> Option<JobSpec> {
        let pushed_at = self.state.agenda.oldest_push_at?;
        let is_in_time = self.mode == PlanMode::Serve || pushed_at <= self.due_cutoff;
        if !is_in_time || !self.reacts_to_external_data() {
            return None;
        }
        Some(self.job(Cause::Push(pushed_at), "entities were pushed to it"))
    }

    /// A node is due when a poll finds its external data to differ from what its last success saw.
    ///
    /// A source that cannot be polled, such as a database, is run once in each run instead.
    fn job_for_poll(&self, success: &Job) -> Option<JobSpec> {
        if !self.reacts_to_external_data() || self.node.takes_pushes {
            return None;
        }
        let observed_by_job = success.outcome.validity.observed.as_ref();
        if self.observed.is_some() && self.observed != observed_by_job {
            return Some(self.job(Cause::Poll, "its files changed"));
        }

        let cannot_be_polled = self.observed.is_none() && observed_by_job.is_none();
        let last_update = self.state.agenda.last_update;
        let awaits_its_turn = last_update.is_some_and(|update| self.predates_this_run(update.job));
        if self.node.is_source && cannot_be_polled && awaits_its_turn {
            return Some(self.job(Cause::Poll, "each run polls every source once"));
        }
        None
    }

    fn explain_why_not_due(
        &self,
        changes: &UpstreamChanges<'_>,
        next_tick: Option<Timestamp>,
    ) -> Proposal {
        if let Some(input) = changes.awaited_input {
            return self.idle(format!("waits for new data from {input}"), next_tick);
        }
        if let Some(change) = changes.delayed.iter().min_by_key(|change| change.due_at) {
            let reason = match change.describe_policy() {
                Some(reason) => reason,
                None => format!(
                    "{} changed, but the `invalidate` policy delays the run",
                    change.name
                ),
            };
            return self
                .idle(reason, next_tick)
                .with_due_at(Some(change.due_at));
        }
        match next_tick {
            Some(tick) => self.idle(format!("it is scheduled for {tick:.0}"), next_tick),
            None => self.idle("its schedule has no more ticks", None),
        }
    }

    /// Proposes nothing, until the next tick or the expiry of the last result.
    fn idle(&self, reason_if_behind: impl Into<String>, next_tick: Option<Timestamp>) -> Proposal {
        let proposal = if self.is_current() {
            Proposal::up_to_date()
        } else {
            Proposal::new(Action::NotDue, reason_if_behind)
        };
        let expiry = self
            .last_success()
            .and_then(|success| self.job_expiry(success));
        let future_expiry = expiry.filter(|&expiry| expiry > self.now);
        proposal.with_due_at(earliest(next_tick, future_expiry))
    }
}
