//! How far in time a dataset is known to be complete.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

type TimesByOrigin = BTreeMap<String, Option<Timestamp>>;

/// For each origin of a dataset, the time through which the dataset reflects all of its data.
///
/// An *origin* is a source upstream, or a node that inherits no completeness from its inputs. An
/// origin that has no time yet is less complete than any other. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "TimesByOrigin", into = "TimesByOrigin")]
pub struct Completeness(Arc<TimesByOrigin>);

impl Completeness {
    /// Creates the completeness of a single origin, which may have no time yet.
    pub fn for_origin(origin: &str, time: Option<Timestamp>) -> Self {
        BTreeMap::from([(origin.into(), time)]).into()
    }

    /// Whether there are no origins at all.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Iterates over each origin with its time, in order of their names.
    pub fn origins(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        self.0.iter().map(|(origin, time)| (origin.as_str(), *time))
    }

    /// Returns the origin that is furthest behind, and so holds the dataset back.
    pub fn slowest_origin(&self) -> Option<&str> {
        let (origin, _) = self.origins().min_by_key(|(_, time)| *time)?;
        Some(origin)
    }

    /// Returns the time through which the dataset as a whole is complete: its slowest origin's.
    pub fn time(&self) -> Option<Timestamp> {
        self.0.values().copied().min().flatten()
    }

    /// Returns the time of one origin.
    pub fn time_of(&self, origin: &str) -> Option<Timestamp> {
        self.0.get(origin).copied().flatten()
    }

    /// Returns the completeness of a node that reads both datasets. It has the origins of both, and
    /// an origin that they share has the earlier of its two times.
    pub fn merge_earliest(mut self, other: &Self) -> Self {
        if self.is_empty() || Arc::ptr_eq(&self.0, &other.0) {
            return other.clone();
        }
        for (origin, time) in other.origins() {
            let is_new_or_earlier = self.0.get(origin).is_none_or(|known| time < *known);
            if is_new_or_earlier {
                Arc::make_mut(&mut self.0).insert(origin.into(), time);
            }
        }
        self
    }

    /// Returns a copy with only the origins for which `keep` is true.
    pub fn filter_origins(&self, keep: impl Fn(&str) -> bool) -> Self {
        let kept: TimesByOrigin = self
            .origins()
            .filter(|(origin, _)| keep(origin))
            .map(|(origin, time)| (origin.into(), time))
            .collect();
        kept.into()
    }
}

impl From<TimesByOrigin> for Completeness {
    fn from(origins: TimesByOrigin) -> Self {
        Self(Arc::new(origins))
    }
}

impl From<Completeness> for TimesByOrigin {
    fn from(completeness: Completeness) -> Self {
        Arc::unwrap_or_clone(completeness.0)
    }
}
