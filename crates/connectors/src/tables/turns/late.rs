//! Applies a window that is older than some that are loaded, as if all had come in order.
//!
//! A change goes through unless a newer window has named its key. The [`LoadHistory`] settles that for most keys.
//! For the rest, the source is asked for the newer windows again.

use foldhash::{HashMap, HashSet};
use plimsoll_contract::{JobError, Row, Window};
use plimsoll_cursor::pull::{LoadHistory, Origin, merge_windows};
use plimsoll_runtime::InputReader;

use crate::tables::Put;

/// So many changes are compared with the stored rows at a time.
const BATCH: usize = 1000;

pub(super) struct LateWindow<'a> {
    window: Window,
    history: &'a LoadHistory,
    stored: &'a InputReader,
    batch: Vec<(String, Option<Row>)>,
    /// The changes that wait for the newer windows to be fetched.
    in_doubt: HashMap<String, Option<Row>>,
    /// The earliest load that may have a newer state of a stored row among them.
    doubts_since: Option<usize>,
    /// Whether one of them adds a row that a newer window may have deleted.
    doubts_deletions: bool,
    /// The keys that newer windows have named.
    superseded: HashSet<String>,
}

impl<'a> LateWindow<'a> {
    pub(super) fn new(window: Window, history: &'a LoadHistory, stored: &'a InputReader) -> Self {
        Self {
            window,
            history,
            stored,
            batch: Vec::new(),
            in_doubt: HashMap::default(),
            doubts_since: None,
            doubts_deletions: false,
            superseded: HashSet::default(),
        }
    }

    /// Takes a change, which reaches `put` once it is known to undo no newer one.
    pub(super) fn offer(
        &mut self,
        key: String,
        row: Option<Row>,
        put: Put<'_>,
    ) -> Result<(), JobError> {
        self.batch.push((key, row));
        if self.batch.len() < BATCH {
            Ok(())
        } else {
            self.sort_batch(put)
        }
    }

    /// After the last change: the windows whose keys it needs to be [told](Self::supersede).
    pub(super) fn windows_to_consult(&mut self, put: Put<'_>) -> Result<Vec<Window>, JobError> {
        self.sort_batch(put)?;
        let mut windows = Vec::new();
        if let Some(index) = self.doubts_since {
            merge_windows(&mut windows, self.history.loaded_since(index, self.window));
        }
        if self.doubts_deletions {
            merge_windows(&mut windows, self.history.with_deletions_after(self.window));
        }
        Ok(windows)
    }

    /// Notes that a newer window names the key.
    pub(super) fn supersede(&mut self, key: String) {
        if self.in_doubt.remove(&key).is_some() {
            self.superseded.insert(key);
        }
    }

    /// Passes on the changes that are left. Returns the keys of those that were dropped.
    pub(super) fn finish(self, put: Put<'_>) -> Result<HashSet<String>, JobError> {
        for (key, row) in self.in_doubt {
            put(key, row)?;
        }
        Ok(self.superseded)
    }

    fn sort_batch(&mut self, put: Put<'_>) -> Result<(), JobError> {
        let batch = std::mem::take(&mut self.batch);
        let keys = Vec::from_iter(batch.iter().map(|(key, _)| key.clone()));
        let stored = self
            .stored
            .get(&keys)?
            .into_iter()
            .zip(self.stored.last_changes(&keys)?);
        let has_newer_deletions = self
            .history
            .with_deletions_after(self.window)
            .next()
            .is_some();
        for ((key, row), (stored_row, changed_in)) in batch.into_iter().zip(stored) {
            // A key comes twice if its rows differ, and then its last change counts.
            self.in_doubt.remove(&key);
            match changed_in.map(|version| self.history.origin(version, self.window)) {
                _ if row == stored_row => put(key, row)?,
                None if !has_newer_deletions => put(key, row)?,
                None => {
                    self.doubts_deletions = true;
                    self.in_doubt.insert(key, row);
                }
                Some(Origin::Since(index)) => {
                    self.doubts_since =
                        Some(self.doubts_since.map_or(index, |other| other.min(index)));
                    self.in_doubt.insert(key, row);
                }
                Some(Origin::Newer) => {
                    self.superseded.insert(key);
                }
            }
        }
        Ok(())
    }
}
