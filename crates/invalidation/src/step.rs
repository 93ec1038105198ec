//! A length on the calendar, by which a backfill's range is split into parts.

use std::str::FromStr;

use jiff::Span;

/// A length on the calendar, such as `6 hours`, `1 day` or `1 month`. A unit alone means one of it.
///
/// Unlike a [`Period`](plimsoll_contract::Period) it has no fixed duration: a day may have 23 or 25
/// hours.
#[derive(Clone, Copy, Debug)]
pub struct CalendarStep(pub(crate) Span);

impl FromStr for CalendarStep {
    type Err = ParseStepError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text
            .parse::<Span>()
            .or_else(|_| format!("1 {text}").parse());
        match parsed {
            Ok(span) if span.is_positive() => Ok(Self(span)),
            _ => Err(ParseStepError { text: text.into() }),
        }
    }
}

/// The error for text that is not a positive length on the calendar.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a length of time; write one such as `6 hours`, `1 day` or `1 month`")]
pub struct ParseStepError {
    text: String,
}
