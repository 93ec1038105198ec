//! A limit on a number of rows, as either a count or a percentage.

use std::fmt;
use std::str::FromStr;

/// A percentage may have this many decimals. It is kept as an integer, so comparisons are exact.
const MAX_DECIMALS: usize = 6;

/// One percent, in the unit of [`Tolerance::Share`].
const ONE_PERCENT: u32 = 1_000_000;
const HUNDRED_PERCENT: u32 = 100 * ONE_PERCENT;

/// A limit on a number of entities, written `25` or `0.5%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tolerance {
    /// At most this many entities.
    Count(u64),
    /// At most this share of all entities, in millionths of a percent.
    Share(u32),
}

impl Tolerance {
    /// Whether `count` entities out of `total` are within the limit.
    pub fn allows(self, count: u64, total: u64) -> bool {
        match self {
            Self::Count(limit) => count <= limit,
            // This is `count / total <= share / 100%`, without the rounding of a division.
            Self::Share(share) => {
                u128::from(count) * u128::from(HUNDRED_PERCENT)
                    <= u128::from(total) * u128::from(share)
            }
        }
    }
}

/// The error for text that is not a [`Tolerance`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` must be a count of rows, such as `25`, or a share, such as `0.5%`")]
pub struct ParseToleranceError {
    text: String,
}

impl FromStr for Tolerance {
    type Err = ParseToleranceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = || ParseToleranceError { text: text.into() };
        match text.strip_suffix('%') {
            Some(number) => parse_share(number.trim_end())
                .map(Self::Share)
                .ok_or_else(invalid),
            None => text.parse().map(Self::Count).map_err(|_| invalid()),
        }
    }
}

/// Parses a number from 0 to 100 into millionths.
fn parse_share(percentage: &str) -> Option<u32> {
    let (whole, decimals) = percentage.split_once('.').unwrap_or((percentage, ""));
    if whole.is_empty() || decimals.len() > MAX_DECIMALS {
        return None;
    }
    let millionths: u32 = format!("{whole}{decimals:0<MAX_DECIMALS$}").parse().ok()?;
    (millionths <= HUNDRED_PERCENT).then_some(millionths)
}

impl fmt::Display for Tolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Share(share) => write!(f, "{}%", f64::from(share) / f64::from(ONE_PERCENT)),
        }
    }
}

/// A project file writes a tolerance as text.
#[cfg(feature = "schema")]
impl schemars::JsonSchema for Tolerance {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        plimsoll_contract::json_schema::Text::schema_name()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        plimsoll_contract::json_schema::Text::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_exact() {
        let share: Tolerance = "0.7%".parse().unwrap();
        assert!(share.allows(7, 1000));
        assert!(!share.allows(8, 1000));
        assert!(!share.allows(7, 999));
        assert!(share.allows(0, 0));
        assert_eq!(share.to_string(), "0.7%");
    }

    #[test]
    fn only_a_count_or_a_percentage_is_parsed() {
        assert_eq!("25".parse(), Ok(Tolerance::Count(25)));
        for text in ["0.5", "-1", "101%", "%", "0.0000001%", "few"] {
            assert!(text.parse::<Tolerance>().is_err(), "{text}");
        }
    }
}
