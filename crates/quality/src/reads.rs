//! What a verdict rests on beyond its own row.
//!
//! The evaluator reads only through a window, which notes each question, answered or not. A change revalidates
//! whoever asked about its old or new cells. So it is right for any path or query, without knowing either.

use std::collections::BTreeSet;

use plimsoll_contract::{Fact, Row};

use crate::tables::{Column, Table, Tables};

/// Whether a table has this key, and with what cells.
pub(crate) fn row(table: &Table<'_>, key: &str) -> Fact {
    Fact::of(&[table.input.name(), key])
}

/// Which rows of a table have a term of this text in the column.
pub(crate) fn value(table: &Table<'_>, column: &Column<'_>, text: &str) -> Fact {
    Fact::of(&[table.input.name(), &column.predicate, text])
}

/// Adds the facts that differ between two states of one row.
pub(crate) fn add_changed(
    tables: &Tables<'_>,
    table: &Table<'_>,
    key: &str,
    rows: [Option<&Row>; 2],
    facts: &mut BTreeSet<Fact>,
) {
    facts.insert(row(table, key));
    for column in &table.columns {
        let [old, new] = rows.map(|row| row?.cell(column.place));
        for cell in [old, new].into_iter().flatten().filter(|_| old != new) {
            facts.insert(tables.with_term(column.kind, cell, |term| value(table, column, term.text())));
        }
    }
}
