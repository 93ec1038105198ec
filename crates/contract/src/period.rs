use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Parsed;

const DAY: i64 = 24 * 3600;
const LONGEST_DAYS: i64 = 36_500;

/// A length of time, such as `2 hours`, `1 day` or `PT30M`. A day is 24 hours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Parsed<Period>", into = "String")]
pub struct Period(SignedDuration);

impl Period {
    /// So many seconds.
    pub const fn seconds(seconds: u32) -> Self {
        Self(SignedDuration::from_secs(seconds as i64))
    }

    /// So many days.
    pub const fn days(days: u16) -> Self {
        Self(SignedDuration::from_secs(days as i64 * DAY))
    }

    /// The time this long after `start`.
    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(self.0).unwrap_or(Timestamp::MAX)
    }

    /// The time this long before `end`.
    pub fn before(self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.0).unwrap_or(Timestamp::MIN)
    }

    /// As the standard library counts it.
    pub fn duration(self) -> Duration {
        self.0.unsigned_abs()
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span: Span = text.trim().parse().map_err(|_| {
            format!(
                "`{text}` is no length of time; write one such as `30 minutes`, `1 day` or `PT2H`"
            )
        })?;
        let length = span
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .map_err(|_| format!("`{text}` has no fixed length; count it in days"))?;
        if length.is_negative() || length.as_secs() > LONGEST_DAYS * DAY {
            return Err(format!("`{text}` must be from 0 to {LONGEST_DAYS} days"));
        }
        Ok(Self(length))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let units = [(DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
        match units
            .into_iter()
            .find(|(unit, _)| seconds % unit == 0 && self.0.subsec_nanos() == 0)
        {
            Some((unit, name)) if seconds == unit => write!(f, "1 {name}"),
            Some((unit, name)) if seconds > 0 => write!(f, "{} {name}s", seconds / unit),
            _ => write!(f, "{:#}", self.0),
        }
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

#[test]
fn lengths_are_read_in_words_or_iso_8601_and_have_a_fixed_size() {
    for (text, shown) in [
        ("1 day", "1 day"),
        ("P2D", "2 days"),
        ("PT2H", "2 hours"),
        ("1h 30m", "90 minutes"),
        ("250ms", "250ms"),
    ] {
        let period: Period = text.parse().unwrap();
        assert_eq!(
            (period.to_string().as_str(), shown.parse()),
            (shown, Ok(period))
        );
    }
    for (text, cause) in [
        ("soon", "no length"),
        ("5", "no length"),
        ("1 month", "no fixed"),
        ("-1h", "from 0"),
    ] {
        assert!(
            text.parse::<Period>().unwrap_err().contains(cause),
            "{text}"
        );
    }
}
