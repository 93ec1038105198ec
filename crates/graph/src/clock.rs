//! When the passing of time makes a node's result out of date.

use plimsoll_contract::{Build, ClockReading, Job, Period, Timestamp};

use crate::wish::Subject;
use crate::{Pace, Trigger};

/// A server runs a node that reads the clock at most this often.
const SHORTEST_INTERVAL: Period = Period::seconds(60);
/// The interval is at least this many times as long as the job, so that the node's readers get their turn.
const INTERVAL_IN_JOBS: u32 = 10;

impl Subject<'_> {
    /// When the result of one of the node's jobs stops holding, though nothing but the time has changed.
    pub(crate) fn expiry(&self, job: &Job) -> Option<Timestamp> {
        let by_clock = job.outcome.clock.and_then(|reading| {
            // A scan that this run has resumed keeps the time at which it first started.
            let is_resumed = job.started_at.is_some_and(|start| reading.at < start);
            let is_of_this_run =
                matches!(self.pace, Pace::Run(last_before_run) if job.id > last_before_run);
            self.clock_expiry(reading, is_of_this_run && !is_resumed, seconds_taken(job))
        });
        job.outcome.expires_at.into_iter().chain(by_clock).min()
    }

    /// The same for one of its partitions, unless the rule `never` keeps that.
    pub(crate) fn build_expiry(&self, build: &Build) -> Option<Timestamp> {
        let reading = build.clock.filter(|_| !self.is_frozen(build))?;
        let seconds_for_each = self
            .state
            .last_success
            .as_ref()
            .map_or(0, seconds_taken)
            .max(1);
        let partitions = u32::try_from(self.state.builds.len()).unwrap_or(u32::MAX);
        self.clock_expiry(
            reading,
            build.at >= self.horizon,
            seconds_for_each.saturating_mul(partitions),
        )
    }

    /// `seconds` is how long the node takes to work its result out again.
    fn clock_expiry(
        &self,
        reading: ClockReading,
        is_of_this_run: bool,
        seconds: u32,
    ) -> Option<Timestamp> {
        let expiry = match (&self.node.trigger, reading.holds_until, self.pace) {
            // The schedule says how often the node looks at the clock.
            (Trigger::Schedule(_), ..) => return None,
            (_, Some(time), _) => time,
            (Trigger::AnyUpstream | Trigger::AllUpstreams, None, Pace::Run(_)) => {
                return (reading.at < self.horizon && !is_of_this_run).then_some(reading.at);
            }
            _ => {
                let interval = Period::seconds(seconds.saturating_mul(INTERVAL_IN_JOBS));
                interval.max(SHORTEST_INTERVAL).after(reading.at)
            }
        };
        // What expires during a run waits for the next, so that the run ends.
        (expiry <= self.horizon || expiry > self.now).then_some(expiry)
    }
}

fn seconds_taken(job: &Job) -> u32 {
    let Some((start, end)) = job.started_at.zip(job.ended_at) else {
        return 0;
    };
    u32::try_from(end.as_second() - start.as_second()).unwrap_or_default()
}
