use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, Timestamp};
use plimsoll_contract::Window;

/// A time zone, such as `Europe/Oslo`. The default is UTC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone(pub(crate) TimeZone);

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl Zone {
    /// What the clocks show at an instant.
    pub fn local(&self, time: Timestamp) -> DateTime {
        self.0.to_datetime(time)
    }

    /// When the clocks first show this time, or jump past it.
    pub(crate) fn first_at(&self, local: DateTime) -> Option<Timestamp> {
        let candidates = self.0.to_ambiguous_timestamp(local);
        let (is_skipped, earlier) = (
            matches!(candidates.offset(), AmbiguousOffset::Gap { .. }),
            candidates.earlier().ok()?,
        );
        if is_skipped {
            self.0
                .following(earlier)
                .next()
                .map(|change| change.timestamp())
        } else {
            Some(earlier)
        }
    }

    /// Reads a cell as a time. Without an offset it is local, and a date is the start of that day.
    pub fn instant(&self, cell: &str) -> Option<Timestamp> {
        // Digits alone are more likely a number than a date.
        let cell = Some(cell.trim()).filter(|cell| cell.as_bytes().get(4) == Some(&b'-'))?;
        let cell = plimsoll_contract::ColumnType::Timestamp.standard_form(cell);
        cell.parse()
            .ok()
            .or_else(|| self.first_at(cell.parse().ok()?))
    }

    /// Reads a time. Without an offset it is local, and a date is the start of that day.
    ///
    /// # Errors
    /// If the text is no date or time.
    pub fn start_of(&self, text: &str) -> Result<Timestamp, String> {
        let time = text
            .parse()
            .ok()
            .or_else(|| self.first_at(text.parse().ok()?));
        time.ok_or_else(|| {
            format!("`{text}` is no date or time; write one such as 2026-03-29 or 2026-03-29T08:00")
        })
    }

    /// As [`start_of`](Self::start_of), but a date is the end of that day.
    ///
    /// # Errors
    /// If the text is no date or time.
    pub fn end_of(&self, text: &str) -> Result<Timestamp, String> {
        let next_day = text
            .parse::<Date>()
            .ok()
            .filter(|_| !text.contains(['T', 't', ' ']))
            .and_then(|date| date.tomorrow().ok());
        next_day
            .and_then(|date| self.first_at(date.into()))
            .map_or_else(|| self.start_of(text), Ok)
    }

    /// Cuts a range into parts of one step each, oldest first. The last may be shorter.
    pub fn cut(&self, range: Window, step: Step) -> impl Iterator<Item = Window> {
        let (start, mut from) = (range.from.to_zoned_datetime(self.0.clone()), range.from);
        let ends = (1..).map(move |count| {
            let end = step
                .0
                .checked_mul(count)
                .and_then(|span| start.checked_add(span));
            end.map_or(range.to, |end| end.timestamp().min(range.to))
        });
        // A zone may skip a whole day.
        let parts = ends.map_while(move |to| {
            (from < range.to).then(|| Window::new(std::mem::replace(&mut from, to), to))
        });
        parts.filter(|part| part.from < part.to)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let zone = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown());
        zone.map(Self).ok_or_else(|| {
            format!("`{name}` is no time zone; name one such as `Europe/Oslo` or `UTC`")
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

/// A length on the calendar, such as `6 hours`, `1 day` or `1 month`. A day may have 23 or 25 hours.
#[derive(Clone, Copy, Debug)]
pub struct Step(Span);

impl FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text
            .parse::<Span>()
            .or_else(|_| format!("1 {text}").parse())
            .ok()
            .filter(|span| span.is_positive());
        span.map(Self).ok_or_else(|| {
            format!("`{text}` is no length; write one such as `6 hours`, `1 day` or `1 month`")
        })
    }
}
