//! The setting for how much history a store keeps.

use std::num::NonZeroU16;

use plimsoll_contract::Period;
use serde::Deserialize;

/// How much of each node's history is kept, in addition to what its readers still need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// How many of a node's latest versions, jobs, scans and batches of records are always kept.
    pub runs: NonZeroU16,
    /// How long a node's other jobs, their logs and its other records are kept.
    pub time: Period,
}

impl Default for Retention {
    /// Keeps ten runs and 30 days.
    fn default() -> Self {
        Self {
            runs: const { NonZeroU16::new(10).unwrap() },
            time: Period::days(30),
        }
    }
}
