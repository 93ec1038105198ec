//! A half-open range of time, such as a partition's period or one part of a backfill.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A range of time that includes its start and excludes its end.
// The `Debug` text is hashed into the keys of stored checkpoints, so the names must stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// The first instant in the window.
    pub from: Timestamp,
    /// The first instant after the window.
    pub to: Timestamp,
}

impl Window {
    /// Creates the window from `from` up to, and not including, `to`.
    pub fn new(from: Timestamp, to: Timestamp) -> Self {
        Self { from, to }
    }

    /// Whether the two windows have an instant in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.from < other.to && other.from < self.to
    }

    /// Whether all of `other` lies within this window.
    pub fn covers(&self, other: &Self) -> bool {
        self.from <= other.from && other.to <= self.to
    }

    /// Sorts windows, and merges those that touch or overlap.
    pub fn merge_adjacent(windows: &mut Vec<Self>) {
        windows.sort_unstable();
        windows.dedup_by(|later, earlier| {
            let touches = later.from <= earlier.to;
            if touches {
                earlier.to = earlier.to.max(later.to);
            }
            touches
        });
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", self.from, self.to)
    }
}
