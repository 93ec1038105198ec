use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// How far a dataset is complete: for each origin, the time through which it reflects everything from there.
///
/// An origin is a source, or a node that counts none of its own. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    from = "BTreeMap<String, Option<Timestamp>>",
    into = "BTreeMap<String, Option<Timestamp>>"
)]
pub struct Completeness(Arc<BTreeMap<String, Option<Timestamp>>>);

impl Completeness {
    /// Of one origin, which may have no value yet.
    pub fn of(origin: &str, time: Option<Timestamp>) -> Self {
        BTreeMap::from([(origin.into(), time)]).into()
    }

    /// Each origin, with its time.
    pub fn origins(&self) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
        self.0.iter().map(|(origin, time)| (origin.as_str(), *time))
    }

    /// The origin that holds it back.
    pub fn laggard(&self) -> Option<&str> {
        self.origins()
            .min_by_key(|(_, time)| *time)
            .map(|(origin, _)| origin)
    }

    /// The dataset's own value, which is the least.
    pub fn time(&self) -> Option<Timestamp> {
        self.0.values().copied().min().flatten()
    }

    /// The value of one origin.
    pub fn time_of(&self, origin: &str) -> Option<Timestamp> {
        self.0.get(origin).copied().flatten()
    }

    /// What a reader of both has: every origin, each at the lesser time.
    pub fn meet(mut self, other: &Self) -> Self {
        if self.0.is_empty() || Arc::ptr_eq(&self.0, &other.0) {
            return other.clone();
        }
        for (origin, time) in other.origins() {
            if self.0.get(origin).is_none_or(|own| time < *own) {
                Arc::make_mut(&mut self.0).insert(origin.into(), time);
            }
        }
        self
    }

    /// Only the origins that count.
    pub fn only(&self, counts: impl Fn(&str) -> bool) -> Self {
        BTreeMap::from_iter(
            self.origins()
                .filter(|(origin, _)| counts(origin))
                .map(|(origin, time)| (origin.into(), time)),
        )
        .into()
    }
}

impl From<BTreeMap<String, Option<Timestamp>>> for Completeness {
    fn from(origins: BTreeMap<String, Option<Timestamp>>) -> Self {
        Self(Arc::new(origins))
    }
}

impl From<Completeness> for BTreeMap<String, Option<Timestamp>> {
    fn from(completeness: Completeness) -> Self {
        Arc::unwrap_or_clone(completeness.0)
    }
}
