//! Tells whether files that are read again give exactly the rows that are stored.
//!
//! Under the older store format 1, a source kept the old rows of an edited file. The edit may have
//! been a correction, whose old rows should go, or the next day's changes under the same name,
//! whose old rows should stay. Nobody needs to be asked which it was if the files alone give the
//! stored rows.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use plimsoll_contract::{JobError, Row};
use plimsoll_handler::InputReader;

/// A hash of each row that the files have given so far.
pub(super) struct Replay {
    /// The error that the job fails with if these are not the stored rows.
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

    /// Notes a key's row, or its deletion if `row` is `None`.
    pub(super) fn note(&mut self, key: &str, row: Option<&Row>) {
        match row {
            Some(row) => self.hashes_by_key.insert(key.into(), self.hash(row)),
            None => self.hashes_by_key.remove(key),
        };
    }

    /// Fails with the hold, unless the noted rows are exactly the `stored` ones.
    pub(super) fn require_same_as(self, stored: &InputReader) -> Result<(), JobError> {
        if self.hashes_by_key.len() as u64 != stored.size() {
            return Err(self.hold);
        }
        for page in stored.pages() {
            for entity in page? {
                if self.hashes_by_key.get(&entity.key) != Some(&self.hash(&entity.row)) {
                    return Err(self.hold);
                }
            }
        }
        Ok(())
    }

    fn hash(&self, row: &Row) -> u64 {
        let cells: Vec<_> = row.cells().collect();
        self.hasher.hash_one(cells)
    }
}
