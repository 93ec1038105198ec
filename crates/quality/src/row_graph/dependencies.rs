//! Tracks what a verdict depends on beyond its row, and works out what a changed row invalidates.
//!
//! The SHACL engine reads only through a [`RowGraph`]. The graph turns each question into a
//! *dependency key*, whether or not the question had an answer. A changed row is turned into the
//! keys of all questions whose answers may have changed, and whoever asked one is validated again.
//! That is right for any path or query, without knowing either.

use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, Row};
use plimsoll_rdf::{Term, TermId};

use super::{RowGraph, Table, Tables};

/// Returns the key of the question "does this table have this row, and with what cells?".
pub(super) fn row_key(table: &Table<'_>, key: &str) -> DependencyKey {
    DependencyKey::from_parts(&[table.input.name(), key])
}

/// Returns the key of the question "which rows have this value?", for one predicate or for any.
///
/// It names no table, so it also holds for a column that is added later.
pub(super) fn value_key(predicate: Option<&str>, value: &str) -> DependencyKey {
    DependencyKey::from_parts(&[predicate.unwrap_or_default(), value])
}

/// Returns the key of the question "which rows have any value for this predicate?".
pub(super) fn predicate_key(predicate: &str) -> DependencyKey {
    DependencyKey::from_parts(&[predicate])
}

/// The questions that have been asked for one focus node so far.
pub(super) struct Tracker {
    focus: TermId,
    /// The nodes whose rows were read. They become keys at the end, once duplicates are gone.
    rows: Vec<TermId>,
    /// The keys of all other questions.
    keys: Vec<DependencyKey>,
    /// How many matches those other questions had.
    match_count: usize,
}

/// All that was read for one focus node.
pub(crate) struct TrackedReads {
    pub(crate) dependencies: Vec<DependencyKey>,
    /// The number of questions and matches, as a measure of the work that they took.
    pub(crate) cost: u64,
}

impl RowGraph<'_> {
    /// Starts to track what is read beyond the focus node's row. With `None`, tracks nothing.
    pub(crate) fn start_tracking(&self, focus: Option<TermId>) {
        let tracker = focus.map(|focus| Tracker {
            focus,
            rows: Vec::new(),
            keys: Vec::new(),
            match_count: 0,
        });
        self.tracker.replace(tracker);
    }

    /// Returns what was read since [`Self::start_tracking`].
    ///
    /// Returns `None` if reads were not tracked, or if a whole table was read.
    pub(crate) fn finish_tracking(&self) -> Option<TrackedReads> {
        let Tracker {
            mut rows,
            keys: mut dependencies,
            match_count,
            ..
        } = self.tracker.take()?;
        rows.sort_unstable();
        rows.dedup();
        let cost = (rows.len() + dependencies.len() + match_count) as u64;

        for node in rows {
            if let Some((dataset, key)) = self.tables.namespace.parse_entity(self.terms.term(node))
                && let Some(table) = self.tables.position(dataset)
            {
                dependencies.push(row_key(&self.tables.all[table], &key));
            }
        }
        Some(TrackedReads { dependencies, cost })
    }

    /// Tracks a question that had `match_count` matches. The key is made only if it is needed.
    pub(crate) fn track(&self, make_key: impl FnOnce() -> DependencyKey, match_count: usize) {
        if let Some(tracker) = self.tracker.borrow_mut().as_mut() {
            tracker.keys.push(make_key());
            tracker.match_count += match_count;
        }
    }

    /// Tracks that a node's row was read, unless it is the focus node.
    pub(super) fn track_row(&self, node: TermId) {
        if let Some(tracker) = self.tracker.borrow_mut().as_mut()
            && tracker.focus != node
            && tracker.rows.last() != Some(&node)
        {
            tracker.rows.push(node);
        }
    }

    /// Gives up tracking for this focus node, because it depends on a whole table.
    pub(super) fn abandon_tracking(&self) {
        self.tracker.take();
    }

    /// Returns whether reads are being tracked for this focus node.
    pub(super) fn is_tracked_focus(&self, node: TermId) -> bool {
        let tracker = self.tracker.borrow();
        tracker.as_ref().is_some_and(|found| found.focus == node)
    }
}

/// One row of a table at two versions. A side is `None` if the row did not exist then.
pub(crate) struct RowChange<'a> {
    pub(crate) table: &'a Table<'a>,
    pub(crate) key: &'a str,
    pub(crate) old: Option<&'a Row>,
    pub(crate) new: Option<&'a Row>,
}

impl RowChange<'_> {
    /// Adds the keys of all questions whose answers this change may alter.
    pub(crate) fn add_invalidated(&self, tables: &Tables<'_>, keys: &mut BTreeSet<DependencyKey>) {
        keys.insert(row_key(self.table, self.key));
        if self.table.is_graph() {
            self.add_changed_triples(keys);
        }
        for column in &self.table.columns {
            let old_cell = self.old.and_then(|row| row.cell(column.cell_index));
            let new_cell = self.new.and_then(|row| row.cell(column.cell_index));
            if old_cell == new_cell {
                continue;
            }
            for cell in old_cell.into_iter().chain(new_cell) {
                tables.with_term(column, cell, |term| {
                    add_value_keys(&column.predicate, term.text(), keys);
                });
            }
        }
    }

    fn add_changed_triples(&self, keys: &mut BTreeSet<DependencyKey>) {
        let old: BTreeSet<_> = self.old.into_iter().flat_map(Row::triples).collect();
        let new: BTreeSet<_> = self.new.into_iter().flat_map(Row::triples).collect();
        for [_, predicate, object] in old.symmetric_difference(&new) {
            if let Some(predicate) = Term::from_ntriples(predicate)
                && let Some(object) = Term::from_ntriples(object)
            {
                add_value_keys(predicate.as_ref().text(), object.as_ref().text(), keys);
            }
        }
    }
}

/// Adds the keys of the questions that would find this value of this predicate.
fn add_value_keys(predicate: &str, value: &str, keys: &mut BTreeSet<DependencyKey>) {
    keys.insert(value_key(Some(predicate), value));
    keys.insert(value_key(None, value));
    keys.insert(predicate_key(predicate));
}
