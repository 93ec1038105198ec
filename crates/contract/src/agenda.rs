//! The part of a node's state that outlasts single jobs.
//!
//! The store updates a node's [`Agenda`] on three events: an operator gives an order
//! ([`Agenda::apply`]), a job is queued ([`Agenda::job_queued`]), and a job ends
//! ([`Agenda::job_ended`]). A program that keeps the state itself must do the same.
//!
//! A backfill is loaded in *parts*, each of which is one window of time and one job. A *tick* is a
//! time at which the node's schedule fires. A *push* is a batch of entities that someone has sent
//! to the node, which waits until a job consumes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::failure::update_failures;
use crate::{
    Cause, Completeness, Digest, ErrorKind, Failure, Flips, Job, JobError, JobId, Period,
    StreamHealth, Task, Timestamp, Window, WorkUnit,
};

/// A stored time that is further in the future than this came from a wrong clock. It is ignored, so
/// that it does not hold up a schedule once the clock is corrected.
const MAX_CLOCK_SKEW: Period = Period::seconds(3600);

/// A node's pending orders, backfills and failures, and the times that its schedule counts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Agenda {
    /// Whether an operator has paused the node.
    pub paused: bool,
    /// When someone asked for a run that has not been queued yet.
    #[serde(rename = "request")]
    pub pending_request: Option<Timestamp>,
    /// When someone last asked for a run, whether or not it has been queued since.
    #[serde(rename = "requested_at")]
    pub last_requested_at: Option<Timestamp>,
    /// How far the node was last known to be complete.
    pub completeness: Completeness,
    /// When the node's first job was queued. An interval schedule counts from here, even after its
    /// length is changed.
    pub anchor: Option<Timestamp>,
    /// The last job to end that was an update or a historic scan.
    #[serde(rename = "updated")]
    pub last_update: Option<LastUpdate>,
    /// The parts that a backfill has still to load, oldest first.
    #[serde(rename = "backfill")]
    pub pending_backfill: Vec<Window>,
    /// The parts that were left when a backfill stopped, oldest first, until they are loaded.
    #[serde(rename = "unfinished")]
    pub unfinished_backfill: Vec<Window>,
    /// The ranges that backfills have loaded, oldest first, with adjacent ones merged.
    #[serde(rename = "loaded")]
    pub backfilled: Vec<Window>,
    /// For a source, the streams that are failing, keyed by name.
    #[serde(rename = "streams")]
    pub failing_streams: BTreeMap<String, StreamHealth>,
    /// How many deletions an operator has allowed the next job to make.
    #[serde(rename = "confirmed")]
    pub confirmed_deletions: Option<u64>,
    /// When the oldest push arrived that no job has consumed.
    #[serde(rename = "pushed")]
    pub oldest_push_at: Option<Timestamp>,
    /// When a push last arrived while the node's latest job was active or had failed. Such a push
    /// is a reason to try a failed node again.
    #[serde(rename = "pushed_again")]
    pub repeated_push_at: Option<Timestamp>,
    /// When the node was last told to send everything again.
    #[serde(rename = "resend")]
    pub resend_requested_at: Option<Timestamp>,
    /// The datasets that the node last reported to depend on.
    pub lineage: Option<Lineage>,
    /// The failures whose work has not succeeded since.
    #[serde(rename = "failing")]
    pub failures: Vec<Failure>,
    /// For a check, when a row last went from passing to failing, or back. It is kept only while a
    /// node downstream needs it.
    pub flips: Option<Flips>,
    /// The names that the node had before it was renamed, oldest first.
    pub former_names: Vec<String>,
}

/// An operator's order to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Start no more jobs.
    Pause,
    /// Undo a pause.
    Resume,
    /// Run now. If a job is active or a request is pending, this request joins it.
    Request,
    /// Forget a request that has not been served, and any confirmed deletions.
    Withdraw,
    /// Add these parts to the backfill, except for those that are already loaded or pending.
    Backfill(Vec<Window>),
    /// Forget that a backfill has loaded this range, so that another can load it again.
    ForgetBackfill(Window),
    /// Forget the datasets that the node has reported to depend on.
    ForgetLineage,
    /// Make a destination send everything again, since the receiver may have been sent more than
    /// the store has on record.
    Resend,
    /// Let the next job make this many deletions, for which it was [held](crate::ErrorCode::Held).
    Confirm(u64),
    /// Forget the failures of the stream with this name, or of all streams.
    Reactivate(Option<String>),
}

impl Agenda {
    /// Applies an operator's order.
    ///
    /// `has_active_update` says whether a job is already bringing the node up to date.
    pub fn apply(&mut self, control: &Control, has_active_update: bool, now: Timestamp) {
        match control {
            Control::Pause => self.paused = true,
            Control::Resume => self.paused = false,
            Control::Request => {
                if !has_active_update {
                    self.pending_request.get_or_insert(now);
                }
                self.last_requested_at = Some(now);
            }
            Control::Withdraw => {
                self.pending_request = None;
                self.confirmed_deletions = None;
            }
            Control::Backfill(parts) => self.add_backfill_parts(parts),
            Control::ForgetBackfill(range) => self.forget_backfilled(*range),
            Control::ForgetLineage => self.lineage = None,
            Control::Resend => self.resend_requested_at = Some(now),
            Control::Confirm(deletions) => {
                self.confirmed_deletions = Some(*deletions);
                self.failing_streams.retain(|_, stream| !stream.is_held());
            }
            Control::Reactivate(Some(stream)) => {
                self.failing_streams.remove(stream);
            }
            Control::Reactivate(None) => self.failing_streams.clear(),
        }
    }

    /// Records that a job has been queued.
    pub fn job_queued(&mut self, job: &Job) {
        self.anchor.get_or_insert(job.queued_at);

        let serves_request = self.pending_request.map(Cause::Request) == Some(job.spec.cause);
        if serves_request {
            self.pending_request = None;
        }
    }

    /// Records that a job has ended, with or without success.
    pub fn job_ended(&mut self, job: &Job) {
        update_failures(&mut self.failures, job);

        // A confirmation is good for one job, unless that job is to be tried again.
        let will_be_retried = job.error.as_ref().is_some_and(JobError::is_temporary);
        if job.spec.task == Task::Update && !will_be_retried {
            self.confirmed_deletions = None;
        }

        if let Some(completeness) = completeness_reached_by(job) {
            self.completeness = completeness;
        }

        match &job.spec.task {
            Task::Update | Task::Scan(_) => self.record_update(job),
            Task::Backfill(part) => self.record_backfill_part(*part, job.error.as_ref()),
            Task::Order(_) => {}
        }
    }

    /// Returns the range that spans the parts that a stopped backfill has left unloaded.
    ///
    /// There is no gap while another backfill is under way.
    pub fn backfill_gap(&self) -> Option<Window> {
        if !self.pending_backfill.is_empty() {
            return None;
        }
        let first = self.unfinished_backfill.first()?;
        let last = self.unfinished_backfill.last()?;
        Some(Window::new(first.from, last.to))
    }

    fn record_update(&mut self, job: &Job) {
        self.last_update = job.ended_at.map(|ended_at| LastUpdate {
            job: job.id,
            ticks_used_through: self.ticks_used_through(job, ended_at),
        });
    }

    /// Returns the time through which the schedule's ticks are used up once this job has ended.
    ///
    /// That is normally the job's end. But a tick must stay used if the clock is set back, or if
    /// the worker's clock is behind the orchestrator's, so the latest known time counts.
    fn ticks_used_through(&self, job: &Job, ended_at: Timestamp) -> Timestamp {
        let tick = match job.spec.cause {
            Cause::Schedule(tick) => Some(tick),
            _ => None,
        };
        let previous = self.last_update.map(|update| update.ticks_used_through);
        let latest_credible = MAX_CLOCK_SKEW.after(ended_at);

        let mut latest = ended_at;
        for time in [tick, Some(job.queued_at), previous].into_iter().flatten() {
            if time <= latest_credible {
                latest = latest.max(time);
            }
        }
        latest
    }

    fn add_backfill_parts(&mut self, parts: &[Window]) {
        self.pending_backfill.extend(parts);
        self.pending_backfill.sort_unstable();
        self.pending_backfill.dedup();
        self.drop_backfilled_parts();
    }

    fn record_backfill_part(&mut self, part: Window, error: Option<&JobError>) {
        match error.map(JobError::kind) {
            None => {
                self.backfilled.push(part);
                Window::merge_adjacent(&mut self.backfilled);
                self.drop_backfilled_parts();
            }
            Some(ErrorKind::Permanent | ErrorKind::Temporary) => self.stop_backfill(),
            // The part stays pending, and another job takes it up.
            Some(ErrorKind::Interrupted) => {}
        }
    }

    fn stop_backfill(&mut self) {
        self.unfinished_backfill.append(&mut self.pending_backfill);
        self.unfinished_backfill.sort_unstable();
        self.unfinished_backfill.dedup();
    }

    /// Cuts `range` out of the ranges that backfills have loaded.
    fn forget_backfilled(&mut self, range: Window) {
        let mut remaining = Vec::new();
        for loaded in &self.backfilled {
            let before = Window::new(loaded.from, loaded.to.min(range.from));
            let after = Window::new(loaded.from.max(range.to), loaded.to);
            remaining.extend([before, after]);
        }
        remaining.retain(|window| window.from < window.to);
        self.backfilled = remaining;
    }

    /// Drops the pending parts, unfinished parts and failures that backfills have loaded since.
    fn drop_backfilled_parts(&mut self) {
        let is_loaded = |part: &Window| self.backfilled.iter().any(|loaded| loaded.covers(part));
        self.pending_backfill.retain(|part| !is_loaded(part));
        self.unfinished_backfill.retain(|part| !is_loaded(part));

        // A window that failed may have been loaded since in shorter parts.
        self.failures.retain(|failure| match &failure.work {
            WorkUnit::Backfill(window) => !is_loaded(window),
            _ => true,
        });
    }
}

/// Returns how far a job that has ended makes its node complete, if it advances that at all.
fn completeness_reached_by(job: &Job) -> Option<Completeness> {
    let is_update = matches!(job.spec.task, Task::Update | Task::Scan(_));
    if !is_update || !job.status.is_success() || job.outcome.coverage.is_partial {
        return None;
    }
    match job.outcome.coverage.as_of {
        // Only a source has an `as_of`, and a source is the origin of its data.
        Some(time) => Some(Completeness::for_origin(&job.spec.node, Some(time))),
        // A scan may have gone on to later versions than it was planned on, but never to earlier
        // ones. So what the plan expected is safe to claim.
        None => job.spec.scope.completeness_on_success.clone(),
    }
}

/// A node's last job that was an update or a historic scan. It is stored as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(JobId, Timestamp)", into = "(JobId, Timestamp)")]
pub struct LastUpdate {
    /// The job, which may have failed.
    pub job: JobId,
    /// The ticks of the node's schedule up to this time start no further job.
    pub ticks_used_through: Timestamp,
}

impl From<(JobId, Timestamp)> for LastUpdate {
    fn from((job, ticks_used_through): (JobId, Timestamp)) -> Self {
        Self {
            job,
            ticks_used_through,
        }
    }
}

impl From<LastUpdate> for (JobId, Timestamp) {
    fn from(update: LastUpdate) -> Self {
        (update.job, update.ticks_used_through)
    }
}

/// The datasets that a node found itself to depend on while it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Lineage {
    /// The digest of the node's options and rules at the time. Once those change, `reads` is
    /// ignored.
    pub logic: Digest,
    /// The names of the datasets.
    pub reads: Vec<String>,
}

impl Lineage {
    /// Creates the lineage of a node that read these datasets under this logic.
    pub fn new(logic: Digest, reads: Vec<String>) -> Self {
        Self { logic, reads }
    }
}
