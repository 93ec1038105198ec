//! A fixed length of time, as a project file writes it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Parsed;

const SECONDS_PER_DAY: i64 = 24 * 3600;

/// The longest period that can be parsed is about a hundred years.
const MAX_DAYS: i64 = 36_500;

/// The units that a period is displayed in, largest first, each with its length in seconds.
const DISPLAY_UNITS: [(&str, i64); 4] = [
    ("day", SECONDS_PER_DAY),
    ("hour", 3600),
    ("minute", 60),
    ("second", 1),
];

/// A fixed length of time, such as `2 hours`, `1 day` or `PT30M`.
///
/// A day is always 24 hours, and a period is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Parsed<Period>", into = "String")]
pub struct Period(SignedDuration);

impl Period {
    /// Creates a period of this many seconds.
    pub const fn seconds(seconds: u32) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    /// Creates a period of this many days.
    pub const fn days(days: u16) -> Self {
        Self(SignedDuration::from_secs(days as i64 * SECONDS_PER_DAY))
    }

    /// Returns the time this long after `start`, or [`Timestamp::MAX`] if that is out of range.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    /// Returns the time this long before `end`, or [`Timestamp::MIN`] if that is out of range.
    pub fn before(self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.0).unwrap_or(Timestamp::MIN)
    }

    /// Converts the period to the standard library's type.
    pub fn duration(self) -> Duration {
        self.0.unsigned_abs()
    }
}

/// Why some text is not a [`Period`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ParsePeriodError {
    /// The text is not a length of time at all.
    #[error("`{text}` is not a length of time; write one such as `30 minutes`, `1 day` or `PT2H`")]
    Malformed {
        /// The text that was given.
        text: String,
        /// The parser's error.
        source: jiff::Error,
    },
    /// The text has a unit whose length varies, such as months.
    #[error("`{text}` has no fixed length; count it in days")]
    VariableLength {
        /// The text that was given.
        text: String,
        /// The error of the conversion to seconds.
        source: jiff::Error,
    },
    /// The length is negative, or too long.
    #[error("`{text}` must be from 0 to {MAX_DAYS} days")]
    OutOfRange {
        /// The text that was given.
        text: String,
    },
}

impl FromStr for Period {
    type Err = ParsePeriodError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span: Span = text
            .trim()
            .parse()
            .map_err(|source| ParsePeriodError::Malformed {
                text: text.into(),
                source,
            })?;
        let length = span
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .map_err(|source| ParsePeriodError::VariableLength {
                text: text.into(),
                source,
            })?;
        if length.is_negative() || length.as_secs() > MAX_DAYS * SECONDS_PER_DAY {
            return Err(ParsePeriodError::OutOfRange { text: text.into() });
        }
        Ok(Self(length))
    }
}

/// Writes the period in the largest unit that divides it, such as `90 minutes`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        if seconds > 0 && self.0.subsec_nanos() == 0 {
            for (unit, unit_seconds) in DISPLAY_UNITS {
                if seconds % unit_seconds == 0 {
                    let count = seconds / unit_seconds;
                    let plural = if count == 1 { "" } else { "s" };
                    return write!(f, "{count} {unit}{plural}");
                }
            }
        }
        // Zero, or a length with a fraction of a second, gets a compact form such as `250ms`.
        write!(f, "{:#}", self.0)
    }
}

impl From<Parsed<Self>> for Period {
    fn from(parsed: Parsed<Self>) -> Self {
        parsed.0
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_read_in_words_or_iso_8601_and_shown_in_words() {
        let cases = [
            ("1 day", "1 day"),
            ("P2D", "2 days"),
            ("PT2H", "2 hours"),
            ("1h 30m", "90 minutes"),
            ("250ms", "250ms"),
        ];
        for (text, shown) in cases {
            let period: Period = text.parse().unwrap();
            assert_eq!(period.to_string(), shown);
            assert_eq!(shown.parse::<Period>().unwrap(), period);
        }
    }

    #[test]
    fn text_without_a_fixed_length_is_refused() {
        let cases = [
            ("soon", "not a length"),
            ("5", "not a length"),
            ("1 month", "no fixed"),
            ("-1h", "from 0"),
        ];
        for (text, expected) in cases {
            let message = text.parse::<Period>().unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
