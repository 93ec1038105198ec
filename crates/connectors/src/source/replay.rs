//! Tells whether files that are read again give the rows that are stored.
//!
//! A file that was edited under store format 1 may have been a correction, or the next day's changes under
//! the same name. Only if the stored rows are just those of the files does that make no difference.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use plimsoll_contract::{JobError, Row};
use plimsoll_runtime::InputReader;

/// The rows that the files have given so far.
pub(super) struct Replay {
    /// What the job fails with if they are not the stored ones.
    hold: JobError,
    hasher: RandomState,
    hashes_by_key: HashMap<String, u64>,
}

impl Replay {
    pub(super) fn new(hold: JobError) -> Self {
        Self {
            hold,
            hasher: RandomState::new(),
            hashes_by_key: HashMap::new(),
        }
    }

    /// Takes note of a row, or with `None` of its deletion.
    pub(super) fn note(&mut self, key: &str, row: Option<&Row>) {
        match row {
            Some(row) => self.hashes_by_key.insert(key.into(), self.hash(row)),
            None => self.hashes_by_key.remove(key),
        };
    }

    /// Holds the job unless the rows are exactly those that are `stored`.
    pub(super) fn compare(self, stored: &InputReader) -> Result<(), JobError> {
        if self.hashes_by_key.len() as u64 != stored.size() {
            return Err(self.hold);
        }
        for page in stored.pages() {
            if page?
                .iter()
                .any(|entity| self.hashes_by_key.get(&entity.key) != Some(&self.hash(&entity.row)))
            {
                return Err(self.hold);
            }
        }
        Ok(())
    }

    fn hash(&self, row: &Row) -> u64 {
        self.hasher.hash_one(Vec::from_iter(row.cells()))
    }
}
