//! What a verdict rests on beyond its own row.
//!
//! The evaluator reads only through a window, which notes each question, answered or not. A change revalidates
//! whoever asked about its old or new cells. So it is right for any path or query, without knowing either.

use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, Row};
use plimsoll_rdf::Term;

use crate::row_graph::{Table, Tables};

/// Whether a table has this key, and with what cells.
pub(crate) fn row(table: &Table<'_>, key: &str) -> DependencyKey {
    DependencyKey::of(&[table.input.name(), key])
}

/// Which rows have a term of this text, for one predicate or for any. It names no table, so it holds for a column
/// that is added later.
pub(crate) fn value(predicate: Option<&str>, text: &str) -> DependencyKey {
    DependencyKey::of(&[predicate.unwrap_or_default(), text])
}

/// Whether any row has a value for the predicate.
pub(crate) fn any_value(predicate: &str) -> DependencyKey {
    DependencyKey::of(&[predicate])
}

/// Adds the facts that differ between two states of one row.
pub(crate) fn add_changed(
    tables: &Tables<'_>,
    table: &Table<'_>,
    key: &str,
    rows: [Option<&Row>; 2],
    facts: &mut BTreeSet<DependencyKey>,
) {
    facts.insert(row(table, key));
    if table.graph.is_some() {
        let [old, new] =
            rows.map(|row| BTreeSet::from_iter(row.into_iter().flat_map(Row::triples)));
        for terms in old.symmetric_difference(&new) {
            if let [_, Some(predicate), Some(object)] = terms.map(Term::from_ntriples) {
                let [predicate, object] = [&predicate, &object].map(|term| term.as_ref().text());
                facts.extend([
                    value(Some(predicate), object),
                    value(None, object),
                    any_value(predicate),
                ]);
            }
        }
    }
    for column in &table.columns {
        let [old, new] = rows.map(|row| row?.cell(column.place));
        for cell in [old, new].into_iter().flatten().filter(|_| old != new) {
            let asked = tables.with_term(column, cell, |term| {
                [Some(column.predicate.as_str()), None]
                    .map(|predicate| value(predicate, term.text()))
            });
            facts.extend(asked.into_iter().chain([any_value(&column.predicate)]));
        }
    }
}
