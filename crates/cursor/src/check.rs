//! The cursor of a check's sync.
//!
//! A check validates every row once, in a [scan](crate::scan). Its *sync* then follows the changes
//! of its inputs. To know what a change affects, the check notes in the store which data it read
//! for each verdict. A *sweep* deletes the notes that are outdated.

use std::collections::BTreeMap;

use plimsoll_contract::{Digest, JobRunId, Timestamp, Version};
use serde::{Deserialize, Serialize};

use crate::{Cursor, kinds};

/// A sweep is due when one in this many rows has been validated again. Its cost for each validated
/// row then stays fixed.
const SWEEP_AT_ONE_IN: u64 = 10;

/// A sweep is never due for fewer rows than this.
const SWEEP_AT_LEAST: u64 = 1000;

/// How far a check's verdicts have come. It is committed together with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SyncCursor {
    /// The id that the sync shares with its scan.
    pub job_run_id: Option<JobRunId>,
    /// The version of each input that the verdicts hold for. The store's audit reads this field.
    pub inputs: BTreeMap<String, Version>,
    /// The number of rows that the sync has validated since its scan.
    pub processed_count: u64,
    /// Whether the store has a note of the data that was read for every verdict.
    #[serde(rename = "tracked")]
    pub is_tracked: bool,
    /// A digest of the project's tables: their classes, references and edges.
    pub tables: Digest,
    /// The time that the last job's queries were given as the current time.
    #[serde(rename = "judged_at")]
    pub validated_at: Timestamp,
    /// How many rows have outdated notes of their reads.
    pub unswept: SweepCounter,
}

impl Cursor for SyncCursor {
    const KIND: &str = kinds::CHECK_SYNC;
    const REMEDY: &str = "`plimsoll historic run` resets it";
}

impl SyncCursor {
    /// Returns a cursor at these versions, which has validated no row yet.
    pub fn new(
        job_run_id: Option<JobRunId>,
        inputs: BTreeMap<String, Version>,
        tables: Digest,
        validated_at: Timestamp,
    ) -> Self {
        Self {
            job_run_id,
            inputs,
            processed_count: 0,
            is_tracked: true,
            tables,
            validated_at,
            unswept: SweepCounter::default(),
        }
    }

    /// Whether the sync can get from here to `next` by validating only what the changes affect.
    ///
    /// | Reads are noted | Tables | Set of inputs | Result |
    /// |---|---|---|---|
    /// | No | Any | Any | No |
    /// | Yes | The same | Any, since only new rules can have changed it | Yes |
    /// | Yes | Changed | The same | Yes |
    /// | Yes | Changed | Changed | No |
    pub fn can_follow_changes_to(&self, next: &Self) -> bool {
        let has_same_tables = self.tables == next.tables;
        let has_same_inputs = self.inputs.keys().eq(next.inputs.keys());
        self.is_tracked && (has_same_tables || has_same_inputs)
    }
}

/// Counts the rows that were validated again since the last *sweep*.
///
/// Validating a row again leaves the notes of its earlier reads in the store. They do no harm, and
/// a sweep, which deletes them, has to go through all the notes. So it is done rarely.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SweepCounter(u64);

impl SweepCounter {
    /// Adds `validated` rows, of a dataset that has `size`. Returns whether a sweep is due, and
    /// then counts from zero again.
    pub fn add(&mut self, validated: u64, size: u64) -> bool {
        self.0 += validated;
        let is_due = self.0 >= (size / SWEEP_AT_ONE_IN).max(SWEEP_AT_LEAST);
        if is_due {
            self.0 = 0;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cursor(input: &str, tables: &str) -> SyncCursor {
        let inputs = BTreeMap::from([(input.to_owned(), Version(1))]);
        SyncCursor::new(
            None,
            inputs,
            Digest::from_parts([tables]),
            Timestamp::UNIX_EPOCH,
        )
    }

    #[test]
    fn changes_are_followed_only_with_noted_reads_of_the_same_data() {
        let mut previous = cursor("orders", "old");
        assert!(previous.can_follow_changes_to(&cursor("sales", "old")));
        assert!(previous.can_follow_changes_to(&cursor("orders", "new")));
        assert!(!previous.can_follow_changes_to(&cursor("sales", "new")));

        previous.is_tracked = false;
        assert!(!previous.can_follow_changes_to(&cursor("orders", "old")));
    }

    #[test]
    fn a_sweep_is_due_after_a_tenth_of_the_rows_and_at_least_a_thousand() {
        let mut counter = SweepCounter::default();
        assert!(!counter.add(999, 10));
        assert!(counter.add(1, 10));
        assert!(!counter.add(4999, 50_000));
        assert!(counter.add(1, 50_000));
    }
}
