//! Notes the keys that a job has met, and tells a repeated row from another row with the same key.
//!
//! A key is *contested* if it has come with differing rows. A *table* is one file, query result,
//! push or response, and a job numbers its tables from 0.

use std::hash::{BuildHasher, RandomState};

use foldhash::{HashMap, HashSet};
use plimsoll_contract::Row;

/// Where a row is: which of the job's tables, and its line there.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub(super) table: u32,
    pub(super) line: u32,
    /// Its offset among the job's [texts](super::texts::Texts), if those are kept.
    pub(super) text: u64,
}

/// How a row compares with the earlier rows with its key.
pub(super) enum Occurrence {
    First,
    /// The row is the same as an earlier one.
    Identical,
    /// The row differs from all earlier ones. `is_second` says that those were all the same.
    Differing {
        first: Position,
        is_second: bool,
    },
}

/// The keys that a job has read so far.
#[derive(Default)]
pub(super) struct Keys {
    key_hashers: [RandomState; 2],
    row_hasher: foldhash::quality::RandomState,
    /// The first row of each key, and the hash of its cells. A 128-bit hash stands for the key, to
    /// bound the memory.
    firsts: HashMap<[u64; 2], (Position, u64)>,
    /// For each key whose rows differ, the hashes of the later ones.
    contested: HashMap<String, HashSet<u64>>,
}

impl Keys {
    /// Notes a row, or with `None` a deletion. An earlier row from a table before `since_table` is
    /// replaced, and does not make the key a repeated one.
    pub(super) fn note(
        &mut self,
        key: &str,
        row: Option<&Row>,
        position: Position,
        since_table: u32,
    ) -> Occurrence {
        let content = self.row_hasher.hash_one(row.map(Row::as_bytes));
        let mut is_new = false;
        let (first, first_content) = self.firsts.entry(self.hash(key)).or_insert_with(|| {
            is_new = true;
            (position, content)
        });
        if is_new {
            return Occurrence::First;
        }
        if first.table < since_table {
            *first = position;
            *first_content = content;
            self.contested.remove(key);
            return Occurrence::First;
        }
        if *first_content == content {
            return Occurrence::Identical;
        }
        let others = self.contested.entry(key.into()).or_default();
        if others.insert(content) {
            Occurrence::Differing {
                first: *first,
                is_second: others.len() == 1,
            }
        } else {
            Occurrence::Identical
        }
    }

    /// Notes a row that replaces any earlier one. Returns whether its key is new to its table.
    pub(super) fn replace(&mut self, key: &str, position: Position) -> bool {
        let earlier = self.firsts.insert(self.hash(key), (position, 0));
        earlier.is_none_or(|(earlier, _)| earlier.table != position.table)
    }

    /// The table that the key's row is from.
    pub(super) fn table_of(&self, key: &str) -> Option<u32> {
        self.firsts
            .get(&self.hash(key))
            .map(|(first, _)| first.table)
    }

    /// Returns whether the key has been read, and is not contested.
    pub(super) fn is_settled(&self, key: &str) -> bool {
        self.table_of(key).is_some() && !self.contested.contains_key(key)
    }

    /// The keys whose rows differ.
    pub(super) fn contested(&self) -> impl Iterator<Item = &String> {
        self.contested.keys()
    }

    fn hash(&self, key: &str) -> [u64; 2] {
        self.key_hashers
            .each_ref()
            .map(|hasher| hasher.hash_one(key))
    }
}
