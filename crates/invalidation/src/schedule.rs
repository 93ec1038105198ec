//! Schedules: the times, called *ticks*, at which a node is due whatever its inputs do.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use croner::Cron;
use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use plimsoll_contract::Period;

use crate::Zone;

/// An interval up to this long is counted in elapsed time. A longer one follows the local clock, so
/// that a daily job keeps its time of day when the clocks change.
const LONGEST_ELAPSED_INTERVAL: Period = Period::seconds(3600);

const SHORTEST_INTERVAL: Period = Period::seconds(1);

/// The times at which a node ticks.
///
/// A local time that the clocks skip ticks once, as they jump. One that they repeat ticks only the
/// first time.
#[derive(Clone, Debug)]
pub struct Schedule {
    recurrence: Recurrence,
    zone: Zone,
}

#[derive(Clone, Debug)]
enum Recurrence {
    Every {
        interval: Period,
        anchor: Option<Timestamp>,
    },
    Cron(Arc<Cron>),
}

impl Schedule {
    /// Creates a schedule that ticks at whole intervals before and after `anchor`.
    ///
    /// Without an anchor, it counts from the one that is passed to
    /// [`next_after`](Self::next_after).
    ///
    /// # Errors
    /// Fails if the interval is shorter than a second.
    pub fn every(
        interval: Period,
        anchor: Option<Timestamp>,
        zone: Zone,
    ) -> Result<Self, ScheduleError> {
        if interval < SHORTEST_INTERVAL {
            return Err(ScheduleError::IntervalTooShort);
        }
        Ok(Self {
            recurrence: Recurrence::Every { interval, anchor },
            zone,
        })
    }

    /// Creates a schedule from a cron pattern of five fields, or of six with the seconds first.
    ///
    /// # Errors
    /// Fails if the pattern is malformed, or names no time that exists.
    pub fn cron(pattern: &str, zone: Zone) -> Result<Self, ScheduleError> {
        let cron = pattern
            .parse::<Cron>()
            .map_err(|error| ScheduleError::MalformedPattern {
                pattern: pattern.into(),
                source: Box::new(error),
            })?;
        let schedule = Self {
            recurrence: Recurrence::Cron(Arc::new(cron)),
            zone,
        };

        let first_tick = schedule.next_after(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH);
        if first_tick.is_none() {
            return Err(ScheduleError::NeverFires {
                pattern: pattern.into(),
            });
        }
        Ok(schedule)
    }

    /// Returns the first tick after `time`, or `None` if there are no more.
    ///
    /// `default_anchor` matters only to an interval that was created without an anchor.
    pub fn next_after(&self, time: Timestamp, default_anchor: Timestamp) -> Option<Timestamp> {
        match &self.recurrence {
            Recurrence::Every { interval, anchor } => {
                let anchor = anchor.unwrap_or(default_anchor);
                let length = SignedDuration::try_from(interval.duration()).ok()?;
                if *interval <= LONGEST_ELAPSED_INTERVAL {
                    next_elapsed_tick(time, anchor, length)
                } else {
                    self.next_local_tick(time, anchor, length)
                }
            }
            Recurrence::Cron(cron) => self.next_cron_tick(time, cron),
        }
    }

    /// Returns the next tick of an interval that is counted on the local clock.
    fn next_local_tick(
        &self,
        time: Timestamp,
        anchor: Timestamp,
        interval: SignedDuration,
    ) -> Option<Timestamp> {
        let local_anchor = self.zone.local_time(anchor);
        let since_anchor = self.zone.local_time(time).duration_since(local_anchor);
        let previous_tick = local_anchor
            .checked_add(round_down(since_anchor, interval))
            .ok()?;
        self.first_tick_after(time, previous_tick, |tick| tick.checked_add(interval).ok())
    }

    fn next_cron_tick(&self, time: Timestamp, cron: &Cron) -> Option<Timestamp> {
        let whole_second = self
            .zone
            .local_time(time)
            .with()
            .subsec_nanosecond(0)
            .build()
            .ok()?;
        let include_start = false;
        self.first_tick_after(time, whole_second, |tick| {
            cron.find_next_occurrence(tick, include_start).ok()
        })
    }

    /// Steps through the local ticks that follow `start`, until one is later than `time`.
    ///
    /// That takes more than one step while the clocks repeat an hour, since a repeated local time
    /// stands for its first occurrence.
    fn first_tick_after(
        &self,
        time: Timestamp,
        start: DateTime,
        next_tick: impl Fn(&DateTime) -> Option<DateTime>,
    ) -> Option<Timestamp> {
        let mut local_tick = start;
        loop {
            local_tick = next_tick(&local_tick)?;
            let tick = self.zone.first_instant_at(local_tick)?;
            if tick > time {
                return Some(tick);
            }
        }
    }
}

/// Returns the next tick of an interval that is counted in elapsed time.
fn next_elapsed_tick(
    time: Timestamp,
    anchor: Timestamp,
    interval: SignedDuration,
) -> Option<Timestamp> {
    let whole_intervals = round_down(time.duration_since(anchor), interval);
    anchor.checked_add(whole_intervals + interval).ok()
}

/// Rounds a duration, which may be negative, down to a multiple of `interval`.
fn round_down(duration: SignedDuration, interval: SignedDuration) -> SignedDuration {
    debug_assert!(
        interval.is_positive(),
        "a schedule's interval is at least a second"
    );
    let nanoseconds = duration.as_nanos();
    let remainder = nanoseconds.rem_euclid(interval.as_nanos());
    SignedDuration::from_nanos_i128(nanoseconds - remainder)
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.recurrence {
            Recurrence::Every { interval, .. } => write!(f, "every {interval}")?,
            Recurrence::Cron(cron) => write!(f, "cron {cron}")?,
        }
        if self.zone != Zone::default() {
            write!(f, " in {}", self.zone)?;
        }
        Ok(())
    }
}

/// Why a [`Schedule`] cannot be created.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    /// The interval is shorter than a second.
    #[error("the interval must be at least 1 second")]
    IntervalTooShort,
    /// The cron pattern cannot be parsed.
    #[error("`{pattern}` is not a cron pattern: {source}")]
    MalformedPattern {
        /// The pattern that was given.
        pattern: String,
        /// The parser's error.
        source: Box<dyn Error + Send + Sync>,
    },
    /// The cron pattern names no time that exists, such as 30 February.
    #[error("`{pattern}` never fires")]
    NeverFires {
        /// The pattern that was given.
        pattern: String,
    },
}
