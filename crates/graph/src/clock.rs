//! When the passing of time makes a node's result out of date.

use plimsoll_contract::{ClockReading, Job, Period, Timestamp};

use crate::wish::Subject;
use crate::{Pace, Trigger};

/// A server runs a node that reads the clock at most this often.
const SHORTEST_INTERVAL: Period = Period::seconds(60);
/// The interval is at least this many times as long as the job, so that the node's readers get their turn.
const INTERVAL_IN_JOBS: u32 = 10;

impl Subject<'_> {
    /// When the result of one of the node's jobs stops holding, though nothing but the time has changed.
    pub(crate) fn expiry(&self, job: &Job) -> Option<Timestamp> {
        let by_clock = job.outcome.clock.and_then(|reading| self.clock_expiry(job, reading));
        job.outcome.expires_at.into_iter().chain(by_clock).min()
    }

    fn clock_expiry(&self, job: &Job, reading: ClockReading) -> Option<Timestamp> {
        let expiry = match (&self.node.trigger, reading.holds_until, self.pace) {
            // The schedule says how often the node looks at the clock.
            (Trigger::Schedule(_), ..) => return None,
            (_, Some(time), _) => time,
            (Trigger::AnyUpstream | Trigger::AllUpstreams, None, Pace::Run(last_before_run)) => {
                // A scan that this run has resumed keeps the time at which it first started.
                let is_resumed = job.started_at.is_some_and(|start| reading.at < start);
                let is_older_than_run =
                    reading.at < self.horizon && (job.id <= last_before_run || is_resumed);
                return is_older_than_run.then_some(reading.at);
            }
            _ => interval(job).after(reading.at),
        };
        // What expires during a run waits for the next, so that the run ends.
        (expiry <= self.horizon || expiry > self.now).then_some(expiry)
    }
}

fn interval(job: &Job) -> Period {
    let seconds =
        job.started_at.zip(job.ended_at).map_or(0, |(start, end)| end.as_second() - start.as_second());
    let seconds = u32::try_from(seconds).unwrap_or_default();
    Period::seconds(seconds.saturating_mul(INTERVAL_IN_JOBS)).max(SHORTEST_INTERVAL)
}
