use std::fmt;
use std::sync::Arc;

use croner::Cron;
use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use plimsoll_contract::Period;

use crate::Zone;

/// Up to here an interval is elapsed time. A longer one follows the local clock.
const ELAPSED: Period = Period::seconds(3600);

/// The times at which a node ticks.
///
/// A local time that the clocks skip ticks once, as they jump. One that they repeat ticks the first time.
#[derive(Clone, Debug)]
pub struct Schedule {
    rule: Rule,
    zone: Zone,
}

#[derive(Clone, Debug)]
enum Rule {
    Every(Period, Option<Timestamp>),
    Cron(Arc<Cron>),
}

impl Schedule {
    /// Ticks at whole intervals from `anchor`, or without one from the anchor that each question brings.
    ///
    /// # Errors
    /// If the interval is shorter than a second.
    pub fn every(interval: Period, anchor: Option<Timestamp>, zone: Zone) -> Result<Self, String> {
        if interval < Period::seconds(1) {
            return Err("the interval must be at least 1 second".into());
        }
        Ok(Self {
            rule: Rule::Every(interval, anchor),
            zone,
        })
    }

    /// Five fields, or six with the seconds first.
    ///
    /// # Errors
    /// If the pattern is malformed, or names no time that exists.
    pub fn cron(pattern: &str, zone: Zone) -> Result<Self, String> {
        let cron: Cron = pattern
            .parse()
            .map_err(|error| format!("`{pattern}` is no cron pattern: {error}"))?;
        let schedule = Self {
            rule: Rule::Cron(Arc::new(cron)),
            zone,
        };
        match schedule.next_after(Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(schedule),
            None => Err(format!("`{pattern}` never fires")),
        }
    }

    /// The first tick after `time`, if there is one.
    pub fn next_after(&self, time: Timestamp, anchor: Timestamp) -> Option<Timestamp> {
        let local = self.zone.local(time);
        match &self.rule {
            Rule::Every(interval, own) => {
                let (anchor, length) = (
                    own.unwrap_or(anchor),
                    SignedDuration::try_from(interval.duration()).ok()?,
                );
                let steps_within = |elapsed: SignedDuration| {
                    let whole =
                        elapsed.as_nanos() - elapsed.as_nanos().rem_euclid(length.as_nanos());
                    SignedDuration::from_nanos_i128(whole)
                };
                if *interval <= ELAPSED {
                    return anchor
                        .checked_add(steps_within(time.duration_since(anchor)) + length)
                        .ok();
                }
                let origin = self.zone.local(anchor);
                let before = origin
                    .checked_add(steps_within(local.duration_since(origin)))
                    .ok()?;
                self.first_after(time, before, |tick| tick.checked_add(length).ok())
            }
            Rule::Cron(cron) => {
                let second = local.with().subsec_nanosecond(0).build().ok()?;
                self.first_after(time, second, |tick| {
                    cron.find_next_occurrence(tick, false).ok()
                })
            }
        }
    }

    fn first_after(
        &self,
        time: Timestamp,
        start: DateTime,
        next: impl Fn(&DateTime) -> Option<DateTime>,
    ) -> Option<Timestamp> {
        let ticks = std::iter::successors(next(&start), &next);
        ticks
            .map_while(|tick| self.zone.first_at(tick))
            .find(|&tick| tick > time)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::Every(interval, _) => write!(f, "every {interval}")?,
            Rule::Cron(cron) => write!(f, "cron {cron}")?,
        }
        if self.zone == Zone::default() {
            Ok(())
        } else {
            write!(f, " in {}", self.zone)
        }
    }
}
