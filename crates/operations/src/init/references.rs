//! Guesses which columns refer to the rows of a table.
//!
//! The possible *targets* are the identifiers of all tables, which are the columns that are meant
//! to identify their rows. The evidence for a reference is that the column is named after the
//! target, and that the target has most of the column's values.

use plimsoll_contract::{ColumnType, fold_name};

use super::keys::{find_identifier, is_named_as_identifier};
use super::names::singular;
use super::profile::{ColumnId, Reference, TableProfile};

/// The percentage of a column's distinct values that the target must have, if the column is
/// named after it.
const MIN_PERCENT_IF_NAMED: usize = 50;
/// The same percentage, if the column's name gives no hint.
const MIN_PERCENT_IF_UNNAMED: usize = 80;
/// The number of rows that are read of a database table. A table this large is only sampled.
const DATABASE_SAMPLE_ROWS: usize = 10_000;

/// What may follow a table's name in the name of a column that refers to it.
const REFERENCE_SUFFIXES: [&str; 5] = ["id", "key", "code", "no", ""];

/// A target that a column may refer to. Of several, the greatest is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_named_after_target: bool,
    /// The number of the column's distinct values that the target has.
    shared_count: usize,
    target: ColumnId,
}

/// Adds the likely references of each column that has no foreign key.
pub(super) fn find_references(tables: &mut [TableProfile]) {
    let mut identifiers = Vec::new();
    for (index, table) in tables.iter().enumerate() {
        if let Some(column) = find_identifier(table) {
            identifiers.push(ColumnId {
                table: index,
                column,
            });
        }
    }

    for table in 0..tables.len() {
        for column in 0..tables[table].columns.len() {
            if tables[table].is_reference(column) {
                continue;
            }
            let source = ColumnId { table, column };
            if let Some(reference) = best_reference(tables, source, &identifiers) {
                tables[table].references.push(reference);
            }
        }
    }
}

fn best_reference(
    tables: &[TableProfile],
    source: ColumnId,
    identifiers: &[ColumnId],
) -> Option<Reference> {
    let is_identifier = identifiers.contains(&source);
    let best = identifiers
        .iter()
        .filter_map(|&target| assess(tables, source, target))
        .filter(|candidate| !is_identifier || extends_table(tables, source, candidate))
        .max()?;

    let value_count = tables[source.table].columns[source.column].values.len();
    Some(Reference {
        column: source.column,
        target: best.target,
        evidence: format!(
            "{} of its {value_count} values are there",
            best.shared_count
        ),
    })
}

/// Returns the evidence that `source` refers to `target`, if there is enough.
fn assess(tables: &[TableProfile], source: ColumnId, target: ColumnId) -> Option<Candidate> {
    let column = &tables[source.table].columns[source.column];
    let target_table = &tables[target.table];
    let target_column = &target_table.columns[target.column];

    let is_named_after_target = is_named_after(tables, source, target);
    let shared_count = column
        .values
        .keys()
        .filter(|&value| target_column.values.contains_key(value))
        .count();
    let shares = |percent: usize| shared_count * 100 >= column.values.len() * percent;
    let target_is_sampled =
        target_table.is_from_database() && target_table.row_count >= DATABASE_SAMPLE_ROWS;

    let is_likely = if !is_named_after_target {
        // Small numbers are in any list of ids, so without the name only text is evidence.
        column.kind == ColumnType::Text && shared_count > 1 && shares(MIN_PERCENT_IF_UNNAMED)
    } else if target_is_sampled {
        // A sample need not have any of the values.
        column.kind == target_column.kind
    } else {
        shared_count > 0 && shares(MIN_PERCENT_IF_NAMED)
    };
    if !is_likely {
        return None;
    }
    Some(Candidate {
        is_named_after_target,
        shared_count,
        target,
    })
}

/// Whether `source` has the name of `target`, or a name such as `customer_id` for `customers`.
fn is_named_after(tables: &[TableProfile], source: ColumnId, target: ColumnId) -> bool {
    let name = folded_column_name(tables, source);
    let target_name = folded_column_name(tables, target);
    if name == target_name && name != "id" && source.table != target.table {
        return true;
    }

    let table_name = fold_name(&singular(&tables[target.table].node));
    let follows_table_name = |suffix: &str| name.ends_with(&format!("{table_name}{suffix}"));
    follows_table_name(&target_name) || REFERENCE_SUFFIXES.into_iter().any(follows_table_name)
}

/// Whether a table's identifier is also a reference, as where one table adds columns to the rows
/// of another.
///
/// The target's table must come earlier, so that two tables never refer to each other this way.
fn extends_table(tables: &[TableProfile], identifier: ColumnId, candidate: &Candidate) -> bool {
    let table = &tables[identifier.table];
    let has_same_name =
        folded_column_name(tables, identifier) == folded_column_name(tables, candidate.target);
    let name_belongs_here =
        has_same_name && is_named_as_identifier(table, &table.columns[identifier.column]);

    candidate.target.table < identifier.table
        && candidate.is_named_after_target
        && !name_belongs_here
}

fn folded_column_name(tables: &[TableProfile], id: ColumnId) -> String {
    fold_name(&tables[id.table].columns[id.column].name)
}
