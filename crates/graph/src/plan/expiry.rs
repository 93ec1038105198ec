//! When the passing of time alone makes a node's result out of date.
//!
//! A job may name the time at which its result expires. It may also have read the clock, as a check
//! with a rule on freshness does. Such a result is out of date at once in principle, so this module
//! decides how often it is worth making again.

use plimsoll_contract::{ClockReading, Job, PartitionBuild, Period, Timestamp};

use super::context::NodeContext;
use super::earliest;
use crate::{PlanMode, Trigger};

/// A server runs a node that reads the clock at most this often.
const MIN_INTERVAL: Period = Period::seconds(60);

/// The interval is also at least this many times as long as the node's work takes, so that the
/// node's readers get their turn.
const MIN_INTERVAL_PER_WORK: u32 = 10;

/// A result that depends on the time.
struct TimedResult {
    reading: ClockReading,
    /// Whether the current run both read the clock and made the result.
    is_from_this_run: bool,
    /// How long the node takes to make its results again.
    work_seconds: u32,
}

impl NodeContext<'_> {
    /// Returns when the result of one of the node's jobs stops holding.
    pub(super) fn job_expiry(&self, job: &Job) -> Option<Timestamp> {
        let Some(reading) = job.outcome.validity.clock else {
            return job.outcome.validity.expires_at;
        };

        // A scan that this run has resumed keeps the reading from when it first started.
        let was_resumed = job.started_at.is_some_and(|start| reading.at < start);
        let ran_in_this_run =
            matches!(self.mode, PlanMode::Run(_)) && !self.predates_this_run(job.id);
        let by_clock = self.clock_expiry(TimedResult {
            reading,
            is_from_this_run: ran_in_this_run && !was_resumed,
            work_seconds: seconds_taken(job),
        });
        earliest(job.outcome.validity.expires_at, by_clock)
    }

    /// Returns when a built partition stops holding. One that `invalidate: never` keeps does not
    /// expire.
    pub(super) fn build_expiry(&self, build: &PartitionBuild) -> Option<Timestamp> {
        let reading = build.clock?;
        if self.is_frozen(build) {
            return None;
        }

        // Every partition is likely to read the clock, so the work is that of them all.
        let seconds_per_partition = self.last_success().map_or(0, seconds_taken).max(1);
        let partition_count = u32::try_from(self.state.builds.len()).unwrap_or(u32::MAX);
        self.clock_expiry(TimedResult {
            reading,
            is_from_this_run: build.planned_at >= self.due_cutoff,
            work_seconds: seconds_per_partition.saturating_mul(partition_count),
        })
    }

    /// Returns when a result that has read the clock is to be made again, if ever.
    fn clock_expiry(&self, result: TimedResult) -> Option<Timestamp> {
        let reading = result.reading;
        let trigger = &self.node.trigger;

        // A schedule itself says how often the node should look at the clock.
        if matches!(trigger, Trigger::Schedule(_)) {
            return None;
        }

        // A job that used only the date, say, knows exactly how long its result holds.
        if let Some(time) = reading.holds_until {
            return self.unless_during_run(time);
        }

        // In `plimsoll run`, a result from before the run has expired, and one that the run has
        // made does not expire.
        if trigger.follows_upstream() && matches!(self.mode, PlanMode::Run(_)) {
            let is_from_before_run = reading.at < self.due_cutoff && !result.is_from_this_run;
            return is_from_before_run.then_some(reading.at);
        }

        let interval = Period::seconds(result.work_seconds.saturating_mul(MIN_INTERVAL_PER_WORK));
        self.unless_during_run(interval.max(MIN_INTERVAL).after(reading.at))
    }

    /// What has expired since a run began waits for the next run, so that this one can end.
    fn unless_during_run(&self, expiry: Timestamp) -> Option<Timestamp> {
        let is_during_run = self.due_cutoff < expiry && expiry <= self.now;
        if is_during_run { None } else { Some(expiry) }
    }
}

/// Returns how long a job ran, or 0 if that is unknown or the clock was set back.
fn seconds_taken(job: &Job) -> u32 {
    let (Some(start), Some(end)) = (job.started_at, job.ended_at) else {
        return 0;
    };
    u32::try_from(end.as_second() - start.as_second()).unwrap_or_default()
}
