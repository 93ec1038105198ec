//! Detects a file that has no header.
//!
//! The readers take a file's first row for the names of its columns, so without a header that row
//! would be lost. The sign of this is a column whose name looks like its values.

use std::ops::RangeInclusive;

use plimsoll_contract::ColumnType;
use plimsoll_handler::fits;

use super::profile::ColumnProfile;

/// The numbers that are taken for years when they name columns.
const YEARS: RangeInclusive<u32> = 1900..=2100;

/// What the first row of a file is.
pub(super) enum FirstRow {
    /// It names the columns.
    Header,
    /// It may be data, going by this cell.
    PossiblyData(String),
    /// It is data, going by this cell.
    Data(String),
}

/// Compares the names of `columns`, which are the cells of the first row, with their values.
pub(super) fn classify_first_row(columns: &[ColumnProfile]) -> FirstRow {
    let typed_columns: Vec<&ColumnProfile> = columns
        .iter()
        .filter(|column| column.kind != ColumnType::Text)
        .collect();
    let Some(first_typed) = typed_columns.first() else {
        return classify_text_row(columns);
    };

    if !typed_columns.iter().all(|column| name_fits_type(column)) {
        FirstRow::Header
    } else if are_named_after_periods(&typed_columns) {
        FirstRow::PossiblyData(first_typed.name.clone())
    } else {
        FirstRow::Data(first_typed.name.clone())
    }
}

/// Classifies the first row of a table that has only text columns. There is then never enough
/// evidence to be sure that the row is data.
fn classify_text_row(columns: &[ColumnProfile]) -> FirstRow {
    for column in columns {
        if column.values.contains_key(&column.name) || name_follows_pattern_of_values(column) {
            return FirstRow::PossiblyData(column.name.clone());
        }
    }
    FirstRow::Header
}

/// Whether a column's name could be a value of the column's type.
///
/// The name has not been normalized as the values have, so `19,90` and `31/12/2025` count too.
fn name_fits_type(column: &ColumnProfile) -> bool {
    let name = &column.name;
    let has_digits = name.contains(|character: char| character.is_ascii_digit());
    let looks_numeric = has_digits && !name.contains(char::is_alphabetic);
    match column.kind {
        ColumnType::Integer | ColumnType::Decimal | ColumnType::Float => {
            let is_date = fits(&ColumnType::Date, name) || name.contains('/');
            looks_numeric && !is_date
        }
        ColumnType::Date | ColumnType::Timestamp => looks_numeric || fits(&column.kind, name),
        _ => fits(&column.kind, name),
    }
}

/// Whether the name differs from every value only in its digits, like `c1` above `c2` and `c30`.
fn name_follows_pattern_of_values(column: &ColumnProfile) -> bool {
    let pattern = without_digits(&column.name);
    let name_has_digits = pattern != column.name;
    let mut values = column.values.keys();
    name_has_digits
        && !column.values.is_empty()
        && values.all(|value| without_digits(value) == pattern)
}

fn without_digits(text: &str) -> String {
    text.replace(|character: char| character.is_ascii_digit(), "")
}

/// Whether the names are years or count up, as in a table with a column for each period.
fn are_named_after_periods(columns: &[&ColumnProfile]) -> bool {
    let mut numbers = Vec::new();
    for column in columns {
        let Ok(number) = column.name.parse::<u32>() else {
            return false;
        };
        numbers.push(number);
    }

    let mut pairs = numbers.windows(2);
    let counts_up = numbers.len() > 1 && pairs.all(|pair| pair[1].checked_sub(pair[0]) == Some(1));
    counts_up || numbers.iter().all(|number| YEARS.contains(number))
}
