//! The records of one listing, gathered in a file over one or more passes through its pages.
//!
//! A record may be read several times, and may change in between. The latest reading of a key counts. Records
//! that share a key and differ are all kept, for the table to report, if they are on one page or if two
//! passes both find them.

use std::fs::File;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{JobError, fold_name, join_key};
use plimsoll_formats::json::{Object, compact, scalar};
use serde_json::value::RawValue;

/// A keyed 128-bit hash, which stands for a key or a record to bound the memory.
pub(super) type Fingerprint = [u64; 2];

/// Whether a record's key had been read before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sighting {
    First,
    FirstInPass,
    Repeat,
}

#[derive(Default)]
struct KeyState {
    /// The page on which it was last read, counted over all passes.
    page: u32,
    /// Its records that were last read before this page are outdated.
    valid_from: u32,
    /// The page on which it first differed from its record on another page of the same pass.
    first_conflict: Option<u32>,
}

struct RecordState {
    key: Fingerprint,
    /// The page on which it was last read.
    page: u32,
    /// How often that page had it.
    copies: u32,
}

pub(super) struct Listing<'a> {
    key_columns: &'a [String],
    hashers: [RandomState; 2],
    /// Each different record, on a line.
    spool: BufWriter<File>,
    keys: HashMap<Fingerprint, KeyState>,
    records: HashMap<Fingerprint, RecordState>,
    pages: u32,
    first_page_of_pass: u32,
    has_conflict: bool,
    /// The records that this pass has found on more than one page.
    repeats: HashSet<Fingerprint>,
    /// The same of the pass before.
    earlier_repeats: HashSet<Fingerprint>,
}

impl<'a> Listing<'a> {
    pub(super) fn new(key_columns: &'a [String], folder: &Path) -> Result<Self, JobError> {
        Ok(Self {
            key_columns,
            hashers: Default::default(),
            spool: BufWriter::new(tempfile::tempfile_in(folder).map_err(spool_failed)?),
            keys: HashMap::default(),
            records: HashMap::default(),
            pages: 0,
            first_page_of_pass: 1,
            has_conflict: false,
            repeats: HashSet::default(),
            earlier_repeats: HashSet::default(),
        })
    }

    pub(super) fn start_pass(&mut self) {
        self.first_page_of_pass = self.pages + 1;
        self.earlier_repeats = std::mem::take(&mut self.repeats);
    }

    /// Whether the last two passes have both found the same record on two pages, which no shift explains.
    pub(super) fn has_lasting_repeat(&self) -> bool {
        !self.repeats.is_disjoint(&self.earlier_repeats)
    }

    /// How many records this pass has found on more than one page.
    pub(super) fn repeat_count(&self) -> usize {
        self.repeats.len()
    }

    /// Whether this pass has yet to read the record's key.
    pub(super) fn is_new_in_pass(&self, record: &RawValue) -> bool {
        self.keys
            .get(&self.key_of(record))
            .is_none_or(|key| key.page < self.first_page_of_pass)
    }

    /// Whether a key has had different records on two pages of a pass. Only another pass can tell whether the
    /// record changed meanwhile, or the server has two.
    pub(super) fn has_conflict(&self) -> bool {
        self.has_conflict
    }

    /// Stands for the record's key, or for all of it if it has none.
    pub(super) fn key_of(&self, record: &RawValue) -> Fingerprint {
        let members = Object::parse(record)
            .map(|object| object.0)
            .unwrap_or_default();
        let part = |column: &String| {
            let exact = members.iter().find(|(name, _)| name == column);
            let alike = || {
                members
                    .iter()
                    .find(|(name, _)| fold_name(name) == fold_name(column))
            };
            scalar(exact.or_else(alike)?.1).filter(|text| !text.trim().is_empty())
        };
        match self
            .key_columns
            .iter()
            .map(part)
            .collect::<Option<Vec<_>>>()
        {
            Some(parts) => self.fingerprint(join_key(parts.iter().map(String::as_str))),
            None => self.fingerprint([compact(record.get())]),
        }
    }

    /// Whether some record has the key of a stored row.
    pub(super) fn has_key(&self, key: &str) -> bool {
        self.keys.contains_key(&self.fingerprint(key))
    }

    pub(super) fn keys_of(&self, records: &[&RawValue]) -> HashSet<Fingerprint> {
        records.iter().map(|record| self.key_of(record)).collect()
    }

    pub(super) fn add_page(&mut self, records: &[&RawValue]) -> Result<Vec<Sighting>, JobError> {
        self.pages += 1;
        records.iter().map(|record| self.add(record)).collect()
    }

    fn add(&mut self, record: &RawValue) -> Result<Sighting, JobError> {
        let key = self.key_of(record);
        let text = compact(record.get());
        let content = self.fingerprint(&text);
        if !self.records.contains_key(&content) {
            writeln!(self.spool, "{text}").map_err(spool_failed)?;
        }
        let record = self.records.entry(content).or_insert(RecordState {
            key,
            page: 0,
            copies: 0,
        });
        let state = self.keys.entry(key).or_default();
        let sighting = match state.page {
            0 => Sighting::First,
            page if page < self.first_page_of_pass => Sighting::FirstInPass,
            _ => Sighting::Repeat,
        };
        if sighting != Sighting::Repeat {
            state.valid_from = self.pages;
        } else if record.page < state.valid_from && state.page < self.pages {
            self.has_conflict = true;
            let is_confirmed =
                *state.first_conflict.get_or_insert(self.pages) < self.first_page_of_pass;
            if !is_confirmed {
                state.valid_from = self.pages;
            }
        }
        if (self.first_page_of_pass..self.pages).contains(&record.page) {
            self.repeats.insert(content);
        }
        record.copies = if record.page == self.pages {
            record.copies + 1
        } else {
            1
        };
        record.page = self.pages;
        state.page = self.pages;
        Ok(sighting)
    }

    /// How many records there are, as a server counts them. Copies on one page are records of their own,
    /// whereas a copy on another page may have taken the place of a record that was never given.
    pub(super) fn count(&self) -> u64 {
        let current = self
            .records
            .values()
            .filter(|record| self.is_current(record));
        current.map(|record| u64::from(record.copies)).sum()
    }

    /// Gives each record that counts, once.
    pub(super) fn replay(
        &mut self,
        mut take: impl FnMut(&str) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        self.spool.rewind().map_err(spool_failed)?;
        for line in BufReader::new(self.spool.get_ref()).lines() {
            let text = line.map_err(spool_failed)?;
            if self
                .records
                .get(&self.fingerprint(&text))
                .is_some_and(|record| self.is_current(record))
            {
                take(&text)?;
            }
        }
        Ok(())
    }

    fn is_current(&self, record: &RecordState) -> bool {
        self.keys
            .get(&record.key)
            .is_some_and(|key| key.valid_from <= record.page)
    }

    fn fingerprint(&self, value: impl Hash) -> Fingerprint {
        self.hashers
            .each_ref()
            .map(|hasher| hasher.hash_one(&value))
    }
}

fn spool_failed(error: io::Error) -> JobError {
    JobError::temporary(format!("the records could not be set aside: {error}"))
}
