//! The checkpoint of a historic scan, in which a check validates every row once.
//!
//! A scan splits the keys into ranges, its *partitions*, and works through them side by side. It
//! stores its [`Progress`] together with the verdicts so far. So a job that follows an interrupted
//! one carries on where each partition stopped.

use plimsoll_contract::{JobRunId, Scan};
use serde::{Deserialize, Serialize};

use crate::{Cursor, CursorError, decode_strict, kinds};

/// How far a scan has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(!deny_unknown_fields))]
pub struct Progress {
    /// The id that the scan's partitions, its baseline and its sync share.
    #[cfg_attr(feature = "schemars", schemars(with = "String"))]
    pub job_run_id: JobRunId,
    /// The instance spaces as they were when the scan started, or `None` for all.
    pub instance_spaces: Option<Vec<String>>,
    /// The partitions, in the order of their keys.
    pub partitions: Vec<Partition>,
    /// The index of the edges, if the shapes count edges.
    pub baseline: Option<Baseline>,
    /// Why the sync that follows the scan could not be set up.
    pub sync_trigger_error: Option<String>,
    /// Whether the reads of every row so far are noted.
    #[serde(rename = "tracked")]
    pub is_tracked: bool,
}

impl Cursor for Progress {
    const KIND: &str = kinds::SCAN;
    const REMEDY: &str = "`plimsoll historic run` starts a new scan";
}

impl Progress {
    /// Reads a scan's checkpoint. There is none until the scan has found its partitions.
    ///
    /// # Errors
    /// Fails if the checkpoint cannot be decoded.
    pub fn from_scan(scan: &Scan) -> Result<Option<Self>, CursorError> {
        decode_strict(scan.checkpoint.clone())
    }

    /// Returns how many rows the partitions have been through, and how many they have in all.
    pub fn rows(&self) -> (u64, u64) {
        let mut processed = 0;
        let mut total = 0;
        for partition in &self.partitions {
            processed += partition.processed_count;
            total += partition.rows;
        }
        (processed, total)
    }
}

/// A range of keys that a scan works through in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(!deny_unknown_fields))]
pub struct Partition {
    /// The number of rows in the range.
    pub rows: u64,
    /// The number of rows that the scan has been through.
    pub processed_count: u64,
    /// The key after which the scan carries on. At first it is the previous partition's last key.
    pub cursor: Option<String>,
    /// The last key of the range. The last partition has none.
    pub through: Option<String>,
    /// Whether the partition is done.
    pub completed: bool,
    /// How often the partition was restarted, after a stall or a temporary error.
    pub restarts: u32,
}

impl Partition {
    /// Moves past a page of `rows` that ends at `last_key`. An empty page has no last key, and
    /// leaves the cursor where it is.
    pub fn advance(&mut self, last_key: Option<String>, rows: u64) {
        if last_key.is_some() {
            self.cursor = last_key;
        }
        self.processed_count += rows;
    }
}

/// The step of a scan that indexes the edges by their nodes, so that partitions can count them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(!deny_unknown_fields))]
pub struct Baseline {
    /// The number of edges when the scan started.
    pub edges: u64,
    /// Whether the step is done.
    pub completed: bool,
    /// How often the step was restarted.
    pub restarts: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_page_does_not_take_a_partition_back_to_its_start() {
        let mut partition = Partition::default();
        partition.advance(Some("k9".into()), 9);
        partition.advance(None, 0);
        assert_eq!(partition.cursor.as_deref(), Some("k9"));
        assert_eq!(partition.processed_count, 9);
    }
}
