use std::fmt;

use jiff::{SignedDuration, Span, Timestamp};
use plimsoll_contract::Window;
use serde::Deserialize;

use crate::Zone;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// The length of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Grain {
    /// An hour of elapsed time, from when the local clock shows a whole one.
    Hour,
    /// A local day.
    Day,
    /// A local month.
    Month,
}

/// Cuts time into partitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Calendar {
    grain: Grain,
    zone: Zone,
}

/// Which of an input's partitions a partition reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// All of them.
    All,
    /// Those that overlap the reader's partitions from one offset through another. `Range(0, 0)` is the same one.
    Range(i16, i16),
}

impl Calendar {
    /// A calendar.
    pub fn new(grain: Grain, zone: Zone) -> Self {
        Self { grain, zone }
    }

    /// Its grain.
    pub fn grain(&self) -> Grain {
        self.grain
    }

    /// Its zone.
    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    /// The partition that a time falls in. `None` only at the very ends of time.
    pub fn at(&self, time: Timestamp) -> Option<Window> {
        self.shifted(time, 0)
    }

    /// The partition that a cell puts its row in. A month may be written `2026-03`.
    pub fn of_cell(&self, cell: &str) -> Option<Window> {
        let month = || {
            self.zone
                .instant(&format!("{}-01", cell.trim()))
                .filter(|_| self.grain == Grain::Month && cell.trim().len() == 7)
        };
        self.at(self.zone.instant(cell).or_else(month)?)
    }

    /// The partition so many after the one that a time falls in.
    pub fn shifted(&self, time: Timestamp, count: i16) -> Option<Window> {
        let (first, unit) = match self.grain {
            Grain::Hour => return self.hour(time.checked_add(HOUR * i32::from(count)).ok()?),
            Grain::Day => (self.zone.local(time).date(), Span::new().days(1)),
            Grain::Month => (
                self.zone.local(time).date().first_of_month(),
                Span::new().months(1),
            ),
        };
        let start = |count: i64| {
            self.zone.first_at(
                first
                    .checked_add(unit.checked_mul(count).ok()?)
                    .ok()?
                    .into(),
            )
        };
        let window = Window::new(start(count.into())?, start(i64::from(count) + 1)?);
        // Where the clocks go back over midnight, the repeated time belongs to the day that has begun.
        if count == 0 && time >= window.to {
            self.at(window.to)
        } else {
            Some(window)
        }
    }

    /// It is cut short where the clocks change by less than an hour.
    fn hour(&self, time: Timestamp) -> Option<Window> {
        let local = self.zone.local(time);
        let from = time
            .checked_sub(SignedDuration::new(
                i64::from(local.minute()) * 60 + i64::from(local.second()),
                local.subsec_nanosecond(),
            ))
            .ok()?;
        let mut window = Window::new(from, from.checked_add(HOUR).ok()?);
        match self
            .zone
            .0
            .following(from)
            .next()
            .map(|change| change.timestamp())
            .filter(|&change| change < window.to)
        {
            Some(change) if change <= time => window.from = change,
            Some(change) => window.to = change,
            None => {}
        }
        Some(window)
    }

    /// The time whose partitions this one reads, or `None` for all.
    pub fn reach(&self, partition: Window, reach: Reach) -> Option<Window> {
        let Reach::Range(first, last) = reach else {
            return None;
        };
        let shifted = |count| {
            if count == 0 {
                Some(partition)
            } else {
                self.shifted(partition.from, count)
            }
        };
        Some(Window::new(
            shifted(first).map_or(Timestamp::MIN, |own| own.from),
            shifted(last).map_or(Timestamp::MAX, |own| own.to),
        ))
    }

    /// Whether the two cut time at the same places around `time`, so that the partitions of one nest in the other's.
    pub fn nests_with(&self, other: &Self, time: Timestamp) -> bool {
        let hours = |zone: &Zone| Self::new(Grain::Hour, zone.clone()).at(time);
        self.zone.to_string() == other.zone.to_string()
            || [self.grain, other.grain].contains(&Grain::Hour)
                && hours(&self.zone) == hours(&other.zone)
    }

    /// Of the partition that starts then: `2026-03-29T01:00+01:00`, `2026-03-29` or `2026-03`.
    pub fn name(&self, start: Timestamp) -> String {
        let format = match self.grain {
            Grain::Hour => "%Y-%m-%dT%H:%M%:z",
            Grain::Day => "%Y-%m-%d",
            Grain::Month => "%Y-%m",
        };
        start
            .to_zoned_datetime(self.zone.0.clone())
            .strftime(format)
            .to_string()
    }

    /// The partition that a name, a date or a time falls in.
    ///
    /// # Errors
    /// If the text is none of those.
    pub fn parse(&self, text: &str) -> Result<Window, String> {
        let time = self
            .zone
            .start_of(text)
            .or_else(|error| self.zone.start_of(&format!("{text}-01")).map_err(|_| error))?;
        self.at(time)
            .ok_or_else(|| format!("`{text}` is out of range"))
    }

    /// The local date on which a partition starts, or for an hour its name with seconds.
    pub fn execution_date(&self, start: Timestamp) -> String {
        let format = if self.grain == Grain::Hour {
            "%Y-%m-%dT%H:%M:%S%:z"
        } else {
            "%Y-%m-%d"
        };
        start
            .to_zoned_datetime(self.zone.0.clone())
            .strftime(format)
            .to_string()
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} in {}",
            format!("{:?}", self.grain).to_lowercase(),
            self.zone
        )
    }
}
