//! Guesses which columns identify the rows of a table.
//!
//! A table's *identifier* is the one column that is meant to identify its rows, even if the data
//! has a few repeats. Its *key* is a set of columns that really is unique. A table whose
//! identifier has repeats gets no key, so that a check reports the repeats.

use foldhash::HashSet;
use plimsoll_contract::{ColumnType, fold_name};

use super::names::singular;
use super::profile::{ColumnProfile, TableProfile};

/// A key of several columns is sought among this many of the likeliest columns.
const MAX_CANDIDATE_COLUMNS: usize = 12;
/// The most columns in a key. A profile gives each distinct value a 32-bit code, and the codes of
/// this many columns fit in a `u128`.
const MAX_KEY_COLUMNS: usize = 4;

/// The names that mark a column as the identifier by themselves.
const ID_NAMES: [&str; 3] = ["id", "key", "uuid"];
/// The endings that mark a column as the identifier after its table's name, as in `order_no`.
const ID_SUFFIXES: [&str; 5] = ["id", "key", "no", "number", "code"];

/// Sets the key of a table that has none. The table's references must have been found.
pub(super) fn find_key(table: &mut TableProfile) {
    if !table.key.is_empty() {
        return;
    }
    let candidates = match find_identifier(table) {
        Some(identifier) => vec![vec![identifier]],
        None => candidate_keys(table),
    };

    if let Some(mut key) = candidates.into_iter().find(|key| is_unique(table, key)) {
        key.sort_unstable();
        table.key = key;
    } else if table.is_from_database() {
        // A file can fall back on line numbers, but a database table cannot.
        let warning = "nothing identifies its rows, so it is paused until you give it a `key`";
        table.warnings.push(warning.into());
    }
}

/// Returns the index of the column that is meant to identify the table's rows.
pub(super) fn find_identifier(table: &TableProfile) -> Option<usize> {
    match table.key[..] {
        [] => {}
        [only] => return Some(only),
        _ => return None,
    }

    for (index, column) in table.columns.iter().enumerate() {
        let is_mostly_distinct = column.values.len() * 2 > table.row_count;
        if is_named_as_identifier(table, column) && is_mostly_distinct {
            return Some(index);
        }
    }

    // Numbers and times are often distinct by chance, so they count only in the first column.
    for (index, column) in table.columns.iter().enumerate() {
        let is_measurement = matches!(column.kind, ColumnType::Decimal | ColumnType::Float);
        let is_label = column.kind == ColumnType::Text || (index == 0 && !is_measurement);
        if is_label && column.values.len() == table.row_count {
            return Some(index);
        }
    }
    None
}

/// Whether a column has a name such as `id`, or such as `order_no` in the table `orders`.
pub(super) fn is_named_as_identifier(table: &TableProfile, column: &ColumnProfile) -> bool {
    let name = fold_name(&column.name);
    if ID_NAMES.contains(&name.as_str()) {
        return true;
    }
    let table_name = fold_name(&singular(&table.node));
    let suffix = name.strip_prefix(&table_name);
    suffix.is_some_and(|suffix| ID_SUFFIXES.contains(&suffix))
}

/// Whether every row has a value in each of the `key` columns, and no two rows have the same.
fn is_unique(table: &TableProfile, key: &[usize]) -> bool {
    debug_assert!(key.len() <= MAX_KEY_COLUMNS, "the codes must fit in a u128");
    let has_gaps = |&index: &usize| table.columns[index].missing_count > 0;
    if key.iter().any(has_gaps) {
        return false;
    }

    let mut seen = HashSet::default();
    for row in 0..table.row_count {
        let mut packed_codes = 0_u128;
        for &index in key {
            let code = table.columns[index].codes[row];
            packed_codes = (packed_codes << u32::BITS) | u128::from(code);
        }
        if !seen.insert(packed_codes) {
            return false;
        }
    }
    true
}

/// Returns the sets of columns to try as a key, in order.
///
/// A set of likely columns comes before any set with an unlikely one, however many it needs.
fn candidate_keys(table: &TableProfile) -> Vec<Vec<usize>> {
    let columns = candidate_columns(table);

    // Each bit of `subset` says whether one of the candidate columns is in the key.
    let mut keys = Vec::new();
    for subset in 1..(1_usize << columns.len()) {
        if subset.count_ones() as usize > MAX_KEY_COLUMNS {
            continue;
        }
        let members = (0..columns.len()).filter(|bit| subset & (1 << bit) != 0);
        keys.push(members.map(|bit| columns[bit]).collect::<Vec<usize>>());
    }

    keys.sort_by_cached_key(|key| {
        let unlikely = key.iter().filter(|&&index| !is_likely_in_key(table, index));
        (unlikely.count(), key.len())
    });
    keys
}

/// Returns the indexes of the columns that could be part of a key, likeliest first.
fn candidate_columns(table: &TableProfile) -> Vec<usize> {
    let mut indexes = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let has_unsuitable_type = matches!(
            column.kind,
            ColumnType::Decimal | ColumnType::Float | ColumnType::Json
        );
        if column.missing_count == 0 && !has_unsuitable_type {
            indexes.push(index);
        }
    }

    indexes.sort_by_key(|&index| {
        let is_text = table.columns[index].kind == ColumnType::Text;
        (!is_likely_in_key(table, index), !is_text)
    });
    indexes.truncate(MAX_CANDIDATE_COLUMNS);
    indexes
}

/// Whether a column is of a kind that keys are made of: an id, a time or a reference.
fn is_likely_in_key(table: &TableProfile, index: usize) -> bool {
    let column = &table.columns[index];
    let name = fold_name(&column.name);
    let has_key_name = ID_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        || name.ends_with("line")
        || name.ends_with(&fold_name(&singular(&table.node)));
    let is_time = matches!(column.kind, ColumnType::Date | ColumnType::Timestamp);
    has_key_name || is_time || table.is_reference(index)
}
