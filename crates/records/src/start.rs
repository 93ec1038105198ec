//! Where a sync of a stream starts: at a cursor, or at a time before now.

use std::fmt;
use std::str::FromStr;

use plimsoll_contract::{Parsed, Period};
use serde::{Deserialize, Serialize};

/// The units larger than a second that an [`Ago`] is shown in, largest first, with their seconds.
const UNITS: [(char, u64); 3] = [('d', 86_400), ('h', 3600), ('m', 60)];

/// Where a sync starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// The sync starts with the records that were written this long ago.
    Ago(Ago),
    /// The sync goes on after the page that had this cursor.
    Cursor(String),
}

/// A time before now, written as `30m-ago` or `7d-ago`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Parsed<Ago>", into = "String")]
pub struct Ago(pub Period);

/// A text is not an [`Ago`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a time in the past; write one such as `30m-ago`, `12h-ago` or `7d-ago`")]
pub struct ParseAgoError(String);

impl FromStr for Ago {
    type Err = ParseAgoError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(length) = text.strip_suffix("-ago")
            && length.ends_with(['s', 'm', 'h', 'd', 'w'])
            && let Ok(period) = length.parse()
        {
            return Ok(Self(period));
        }
        Err(ParseAgoError(text.into()))
    }
}

/// Shows the time in the largest unit that it is a whole number of.
impl fmt::Display for Ago {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.duration().as_secs();
        for (unit, unit_seconds) in UNITS {
            if seconds.is_multiple_of(unit_seconds) {
                return write!(f, "{}{unit}-ago", seconds / unit_seconds);
            }
        }
        write!(f, "{seconds}s-ago")
    }
}

impl From<Parsed<Self>> for Ago {
    fn from(parsed: Parsed<Self>) -> Self {
        parsed.0
    }
}

impl From<Ago> for String {
    fn from(ago: Ago) -> Self {
        ago.to_string()
    }
}
