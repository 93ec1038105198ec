//! Finds the [gaps](ColumnGap) of a dataset: columns that it still has, and that some of its
//! tables have lost.
//!
//! A *table* is one file, stream or fetched window. A table with a header has lost each column of
//! the earlier tables that the header lacks. A *sparse* table, such as a list of JSON records,
//! leaves out what it has no value for. It has lost a column only if it has a *stand-in*: an
//! undeclared field that may be the column under a new name.
//!
//! A gap is *mended* for a key once a later table deletes its row, or gives it the column again.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{ColumnGap, ColumnType, Window};

use super::Rows;

/// The most keys that a gap lists. Gaps are part of the schema, which every reader of the dataset
/// loads.
const MAX_KEYS: usize = 1000;

type Names = BTreeSet<String>;
type Declared = BTreeMap<String, ColumnType>;

/// The rows and the columns of one table.
#[derive(Clone, Default)]
pub(super) struct Coverage {
    table: String,
    /// Whether the table is one of a sequence of tables that share their keys, as files are.
    is_in_sequence: bool,
    window: Option<Window>,
    /// The columns that were in use before this table. It is empty for a table of a snapshot.
    earlier_columns: Names,
    columns: Names,
    is_sparse: bool,
    /// The first keys that the table has rows for, up to `max_keys`.
    keys: Vec<String>,
    max_keys: usize,
    /// The keys of known gaps that the table names, each with `true` for a row or `false` for a
    /// deletion.
    named_again: BTreeMap<String, bool>,
}

impl Coverage {
    pub(super) fn new(rows: &Rows<'_>, table: &str) -> Self {
        let earlier_columns = rows.columns.names_in_use().filter(|_| !rows.is_snapshot());
        Self {
            table: table.into(),
            is_in_sequence: rows.tables_share_keys,
            window: rows.window,
            earlier_columns: earlier_columns.cloned().collect(),
            // A snapshot's gaps are found afresh by each job, so no key need be followed.
            max_keys: if rows.is_snapshot() { 1 } else { MAX_KEYS },
            ..Self::default()
        }
    }

    /// Takes note of a row, or of a deletion.
    pub(super) fn note_row(&mut self, key: &str, has_row: bool, gaps: &Gaps) {
        if has_row && self.keys.len() < self.max_keys {
            self.keys.push(key.into());
        }
        if gaps.standing.iter().any(|gap| gap.keys.contains(key)) {
            self.named_again.insert(key.into(), has_row);
        }
    }

    /// Ends a table that had these `columns`. A table of changes mends and adds gaps at once, and a
    /// table of a snapshot is kept until all the others are known.
    pub(super) fn finish(mut self, columns: Names, is_sparse: bool, rows: &mut Rows<'_>) {
        self.columns = columns;
        self.is_sparse = is_sparse;
        if rows.is_snapshot() {
            rows.columns.gaps.snapshot.push(self);
            return;
        }
        let gaps = &mut rows.columns.gaps.standing;
        let lacking = self
            .earlier_columns
            .difference(&self.columns)
            .filter(|_| !self.keys.is_empty());
        let mut lost = BTreeMap::new();
        for column in lacking {
            let is_stand_in = |name: &&String| {
                !self.earlier_columns.contains(*name) || is_known_stand_in(name, column, gaps)
            };
            let stand_ins = self
                .undeclared(&rows.spec.options.columns)
                .filter(is_stand_in);
            let stand_ins: Names = stand_ins.cloned().collect();
            if !self.is_sparse || !stand_ins.is_empty() {
                lost.insert(column, stand_ins);
            }
        }
        for gap in gaps.iter_mut().filter(|gap| self.may_mend(gap)) {
            let is_still_lost = lost.contains_key(&gap.column);
            gap.keys.retain(|key| {
                self.named_again
                    .get(key)
                    .is_none_or(|&has_row| has_row && is_still_lost)
            });
        }
        for (column, stand_ins) in lost
            .into_iter()
            .filter(|(name, _)| !rows.newer_columns.contains(name))
        {
            self.add_gap(column, stand_ins, gaps);
        }
    }

    fn undeclared<'a>(&'a self, declared: &'a Declared) -> impl Iterator<Item = &'a String> {
        self.columns
            .iter()
            .filter(|name| !declared.contains_key(*name))
    }

    fn shares_keys_with(&self, gap: &ColumnGap) -> bool {
        self.is_in_sequence || gap.table == self.table
    }

    /// Returns whether this table can mend the gap. An older window cannot mend a newer one's gap.
    fn may_mend(&self, gap: &ColumnGap) -> bool {
        let is_older = self
            .window
            .zip(gap.window_start)
            .is_some_and(|(window, since)| window.to <= since);
        self.shares_keys_with(gap) && !is_older
    }

    fn add_gap(&self, column: &str, stand_ins: Names, gaps: &mut Vec<ColumnGap>) {
        let known = gaps
            .iter()
            .position(|gap| gap.column == column && self.shares_keys_with(gap));
        let index = known.unwrap_or_else(|| {
            gaps.push(ColumnGap::default());
            gaps.len() - 1
        });
        let gap = &mut gaps[index];
        if gap.keys.is_empty() {
            gap.column = column.into();
            gap.table.clone_from(&self.table);
            gap.window_start = self.window.map(|window| window.from);
        }
        if self.is_sparse {
            gap.replacement_fields.extend(stand_ins);
        }
        let room = self.max_keys.saturating_sub(gap.keys.len());
        gap.keys.extend(self.keys.iter().take(room).cloned());
    }
}

fn is_known_stand_in(name: &str, column: &str, gaps: &[ColumnGap]) -> bool {
    gaps.iter()
        .any(|gap| gap.column == column && gap.replacement_fields.contains(name))
}

/// The gaps of a dataset during one job.
#[derive(Clone, Default)]
pub(super) struct Gaps {
    /// The gaps that are known so far, in a job that adds to the stored rows.
    standing: Vec<ColumnGap>,
    /// The gaps from before the job, if it replaces every row.
    replaced: Vec<ColumnGap>,
    /// The tables of a snapshot so far.
    snapshot: Vec<Coverage>,
    /// The stored columns, if stored rows stay beside those of a snapshot.
    kept_columns: Option<Names>,
}

impl Gaps {
    pub(super) fn new(before: &[ColumnGap], replaces: bool) -> Self {
        if replaces {
            Self {
                replaced: before.to_vec(),
                ..Self::default()
            }
        } else {
            Self {
                standing: before.to_vec(),
                ..Self::default()
            }
        }
    }

    pub(super) fn keep_stored(&mut self, columns: Names) {
        self.kept_columns = Some(columns);
    }

    /// Forgets the gaps of the tables whose rows go.
    pub(super) fn retain_tables(&mut self, stays: impl Fn(&str) -> bool) {
        self.standing.retain(|gap| stays(&gap.table));
        self.replaced.retain(|gap| stays(&gap.table));
    }

    /// Returns the gaps that the job leaves in the columns that are `in_use`.
    pub(super) fn finish(self, in_use: &Names, declared: &Declared) -> Vec<ColumnGap> {
        let mut gaps = self.standing.clone();
        if self.kept_columns.is_some() {
            let is_read_again = |gap: &ColumnGap| {
                self.snapshot
                    .iter()
                    .any(|table| table.shares_keys_with(gap))
            };
            gaps.extend(
                self.replaced
                    .iter()
                    .filter(|gap| !is_read_again(gap))
                    .cloned(),
            );
        }
        for column in in_use {
            self.find_in_snapshot(column, declared, &mut gaps);
        }
        gaps.retain(|gap| {
            let has_stand_in = gap
                .replacement_fields
                .iter()
                .any(|name| !declared.contains_key(name));
            let has_header_rows = gap.replacement_fields.is_empty() && !gap.keys.is_empty();
            in_use.contains(&gap.column) && (has_stand_in || has_header_rows)
        });
        gaps
    }

    /// Adds a gap for each table of the snapshot that has lost `column`. A *holder* is a table that
    /// has the column. The *companions* occur beside the column, so they cannot be stand-ins.
    fn find_in_snapshot(&self, column: &String, declared: &Declared, gaps: &mut Vec<ColumnGap>) {
        let has_it = |table: &Coverage| table.columns.contains(column);
        let lacks_it = |table: &Coverage| !table.keys.is_empty() && !has_it(table);
        if !self.snapshot.iter().any(lacks_it) {
            return;
        }
        let first_holder = self.snapshot.iter().position(has_it);
        let companions: BTreeSet<&String> = match (first_holder, &self.kept_columns) {
            (Some(_), _) => self
                .snapshot
                .iter()
                .filter(|table| has_it(table))
                .flat_map(|t| &t.columns)
                .collect(),
            (None, Some(kept)) if kept.contains(column) => kept
                .iter()
                .filter(|name| !is_known_stand_in(name, column, &self.replaced))
                .collect(),
            (None, _) => return,
        };
        for (index, table) in self
            .snapshot
            .iter()
            .enumerate()
            .filter(|(_, table)| lacks_it(table))
        {
            let stand_ins = table
                .undeclared(declared)
                .filter(|name| !companions.contains(name));
            let stand_ins: Names = stand_ins.cloned().collect();
            let is_after_holder = first_holder.is_none_or(|first| first < index);
            // Streams have no order, so the one that has renamed a column may come first.
            let is_renamed = !stand_ins.is_empty() && (is_after_holder || !table.is_in_sequence);
            if is_renamed || is_after_holder && !table.is_sparse {
                table.add_gap(column, stand_ins, gaps);
            }
        }
    }
}
