//! Proposes starter checks for a table: rules that its present data follows, or nearly follows.
//!
//! Each check is one line of YAML. A check that a dbt test already covers is left out.

use std::ops::RangeInclusive;

use plimsoll_connectors::INFERABLE_TYPES;
use plimsoll_contract::ColumnType;

use super::keys::find_identifier;
use super::profile::{ColumnProfile, TableProfile};
use super::yaml;

/// Something that happens in fewer than one row of this many is taken for a mistake.
const RARE_ONE_IN: usize = 100;

/// A text column is taken for a fixed list of choices if it has this many distinct values.
const CHOICE_COUNTS: RangeInclusive<usize> = 2..=6;
/// The choices must occur in at least this many rows each, on average.
const MIN_ROWS_PER_CHOICE: usize = 20;
/// A longer value is free text, and not a choice.
const MAX_CHOICE_BYTES: usize = 40;

/// Returns the starter checks for `table`, which is one of `tables`. There is at least one.
pub(super) fn starter_checks(table: &TableProfile, tables: &[TableProfile]) -> Vec<String> {
    let mut checks = Vec::new();
    if table.row_count > 0 {
        checks.push("- row_count: { min: 1 }".to_owned());
    }
    checks.extend(required_check(table));
    checks.extend(nearly_required_check(table));
    checks.extend(unique_check(table));
    checks.extend(type_checks(table));
    checks.extend(non_negative_check(table));
    checks.extend(choice_checks(table));
    checks.extend(reference_checks(table, tables));

    if checks.is_empty() {
        checks.push("- row_count: { min: 0 }".to_owned());
    }
    checks
}

/// Requires the columns that have a value in every row. The key needs no such check.
fn required_check(table: &TableProfile) -> Option<String> {
    let columns = select_columns(table, |index, column| {
        let is_complete = table.row_count > 0 && column.missing_count == 0;
        is_complete && !table.key.contains(&index) && !has_imported_required(table, column)
    })?;
    Some(format!("- required: {columns}"))
}

/// Warns about the gaps in the columns that have very few.
fn nearly_required_check(table: &TableProfile) -> Option<String> {
    let columns = select_columns(table, |_, column| {
        let is_rarely_missing =
            column.missing_count > 0 && column.missing_count * RARE_ONE_IN < table.row_count;
        is_rarely_missing && !has_imported_required(table, column)
    })?;
    Some(format!(
        "- {{ required: {columns}, severity: warning }}    # Nearly always there."
    ))
}

/// Reports the repeats in a column that is meant to be the key, but cannot be.
fn unique_check(table: &TableProfile) -> Option<String> {
    if !table.key.is_empty() {
        return None;
    }
    let identifier = &table.columns[find_identifier(table)?];
    let name = yaml::scalar(&identifier.name);
    if has_imported_check(table, &format!("unique: {name}")) {
        return None;
    }
    Some(format!(
        "- unique: {name}    # It looks like the key, and is not."
    ))
}

/// Holds each column of a file to the type that it has, or that it has but for a few cells. A
/// database enforces its types itself.
fn type_checks(table: &TableProfile) -> Vec<String> {
    if table.is_from_database() {
        return Vec::new();
    }
    let mut checks = Vec::new();
    for kind in INFERABLE_TYPES {
        // A column is JSON because of how its file nests it, so there is nothing to check.
        if kind == ColumnType::Json {
            continue;
        }
        let columns = select_columns(table, |index, column| {
            !table.is_reference(index) && should_have_type(column, &kind)
        });
        if let Some(columns) = columns {
            checks.push(format!("- {{ column: {columns}, type: {kind} }}"));
        }
    }
    checks
}

fn should_have_type(column: &ColumnProfile, kind: &ColumnType) -> bool {
    if column.kind == *kind && column.present_count() > 0 {
        return true;
    }
    let intended = column.intended_type(&[]);
    intended.is_some_and(|intended| intended.kind == *kind && intended.misfit_count > 0)
}

/// Warns about negative numbers in the columns that hardly have any.
fn non_negative_check(table: &TableProfile) -> Option<String> {
    let columns = select_columns(table, |index, column| {
        let is_number = matches!(column.kind, ColumnType::Integer | ColumnType::Decimal);
        if !is_number || table.is_reference(index) || table.key.contains(&index) {
            return false;
        }
        let negative_count = column.count_cells(|cell| cell.starts_with('-'));
        negative_count * RARE_ONE_IN < column.present_count()
    })?;
    Some(format!(
        "- {{ column: {columns}, min: 0, severity: warning }}"
    ))
}

/// Warns about new values in the text columns that have only a few.
fn choice_checks(table: &TableProfile) -> Vec<String> {
    let mut checks = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let name = yaml::scalar(&column.name);
        let is_covered = table.is_reference(index)
            || has_imported_check(table, &format!("column: {name}, values"));
        if is_covered || !is_list_of_choices(column) {
            continue;
        }
        let mut choices: Vec<&String> = column.values.keys().collect();
        choices.sort_unstable();
        let choices = yaml::list(&choices);
        checks.push(format!(
            "- {{ column: {name}, values: {choices}, severity: warning }}"
        ));
    }
    checks
}

fn is_list_of_choices(column: &ColumnProfile) -> bool {
    let choice_count = column.values.len();
    let mut choices = column.values.keys();
    column.kind == ColumnType::Text
        && CHOICE_COUNTS.contains(&choice_count)
        && column.present_count() >= choice_count * MIN_ROWS_PER_CHOICE
        && choices.all(|choice| choice.len() <= MAX_CHOICE_BYTES)
}

fn reference_checks(table: &TableProfile, tables: &[TableProfile]) -> Vec<String> {
    let mut checks = Vec::new();
    for reference in &table.references {
        let name = yaml::scalar(&table.columns[reference.column].name);
        if has_imported_check(table, &format!("column: {name}, references")) {
            continue;
        }
        let target = yaml::scalar(&reference.target_name(tables));
        let evidence = &reference.evidence;
        checks.push(format!(
            "- {{ column: {name}, references: {target} }}    # {evidence}"
        ));
    }
    checks
}

/// Returns the names of the columns that pass `test` as YAML, or `None` if none does. The test
/// gets each column with its index.
fn select_columns(
    table: &TableProfile,
    test: impl Fn(usize, &ColumnProfile) -> bool,
) -> Option<String> {
    let mut names = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        if test(index, column) {
            names.push(column.name.as_str());
        }
    }
    if names.is_empty() {
        return None;
    }
    Some(yaml::scalar_or_list(&names))
}

fn has_imported_required(table: &TableProfile, column: &ColumnProfile) -> bool {
    let name = yaml::scalar(&column.name);
    has_imported_check(table, &format!("required: {name} "))
        || has_imported_check(table, &format!("required: {name},"))
}

/// Whether an enabled check from dbt starts with these keys.
fn has_imported_check(table: &TableProfile, first_keys: &str) -> bool {
    let prefix = format!("- {{ {first_keys}");
    let mut imported = table.imported_checks.iter();
    imported.any(|check| check.starts_with(&prefix))
}
