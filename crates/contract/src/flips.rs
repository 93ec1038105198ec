//! When a check's verdicts last flipped.
//!
//! A verdict flips when a row that the check had judged before goes from passing to failing, or back. A row
//! that is new, or deleted, has no flip.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Version};

/// The partitions, by their starts, in which one job flipped a verdict. `None` stands for rows in no partition.
pub type FlippedPartitions = BTreeSet<Option<Timestamp>>;

/// The versions of a check's dataset that last flipped a verdict.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flips {
    /// Nothing is known of the flips up to this version.
    known_after: Version,
    latest: Version,
    /// Keyed by the start of the partition.
    latest_in: BTreeMap<Timestamp, Version>,
}

impl Flips {
    /// Starts to keep track of the versions after this one.
    pub fn known_after(version: Version) -> Self {
        Self {
            known_after: version,
            ..Self::default()
        }
    }

    /// Records the flips that a new version makes.
    pub fn record(&mut self, version: Version, partitions: &FlippedPartitions) {
        if !partitions.is_empty() {
            self.latest = version;
        }
        self.latest_in
            .extend(partitions.iter().flatten().map(|&start| (start, version)));
    }

    /// Whether any verdict may have flipped after this version.
    pub fn any_after(&self, version: Version) -> bool {
        version < self.known_after.max(self.latest)
    }

    /// Whether a verdict in the partition with this start may have flipped after this version.
    pub fn any_in_partition_after(&self, start: Timestamp, version: Version) -> bool {
        let latest = self.latest_in.get(&start).copied().unwrap_or_default();
        version < self.known_after.max(latest)
    }
}
