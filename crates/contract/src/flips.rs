//! Remembers when a check's verdicts last flipped.
//!
//! A verdict *flips* when a row that the check had validated before goes from passing to failing,
//! or back. A row that is new, or deleted, has no flip. A node that reads through a gate may be set
//! to ignore rows that come and go, but a flip always makes it due.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Timestamp, Version};

/// The versions of a check's dataset that last flipped a verdict, overall and in each partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flips {
    /// Flips were not tracked up to this version, so any earlier version may have had one.
    known_after: Version,
    /// The last version with a flip anywhere.
    latest: Version,
    /// The last version with a flip in each partition, keyed by the start of the partition.
    #[serde(rename = "latest_in")]
    latest_by_partition: BTreeMap<Timestamp, Version>,
}

/// The starts of the partitions in which one job flipped a verdict.
///
/// `None` stands for the rows that are in no partition.
pub type FlippedPartitions = BTreeSet<Option<Timestamp>>;

impl Flips {
    /// Starts to track the flips of the versions after this one.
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
        for &start in partitions.iter().flatten() {
            self.latest_by_partition.insert(start, version);
        }
    }

    /// Whether any verdict may have flipped after this version.
    pub fn any_after(&self, version: Version) -> bool {
        version < self.known_after.max(self.latest)
    }

    /// Whether a verdict in the partition with this start may have flipped after this version.
    pub fn any_in_partition_after(&self, start: Timestamp, version: Version) -> bool {
        let latest = self
            .latest_by_partition
            .get(&start)
            .copied()
            .unwrap_or_default();
        version < self.known_after.max(latest)
    }
}
