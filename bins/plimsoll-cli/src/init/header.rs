//! Tells a file that has no header, whose first row would be taken for one and lost.

use plimsoll::contract::ColumnType;
use plimsoll::runtime::fits;

use super::profile::Profile;

pub(super) enum Header {
    Names,
    /// It may be a row, going by this cell.
    Doubtful(String),
    /// It is a row, going by this cell.
    Row(String),
}

pub(super) fn judge(columns: &[Profile]) -> Header {
    let typed = Vec::from_iter(
        columns
            .iter()
            .filter(|column| column.kind != ColumnType::Text),
    );
    let is_among_values = |column: &&Profile| column.values.contains_key(&column.name);
    match typed.first() {
        Some(first) if typed.iter().all(|column| is_named_like_its_values(column)) => {
            if are_labels(&typed) {
                Header::Doubtful(first.name.clone())
            } else {
                Header::Row(first.name.clone())
            }
        }
        Some(_) => Header::Names,
        None => {
            let is_row_like =
                |column: &&Profile| is_among_values(column) || has_the_form_of_its_values(column);
            columns
                .iter()
                .find(is_row_like)
                .map_or(Header::Names, |column| {
                    Header::Doubtful(column.name.clone())
                })
        }
    }
}

/// The name has not been respelt as the values have, so `19,90` and `31/12/2025` count too.
fn is_named_like_its_values(column: &Profile) -> bool {
    let name = &column.name;
    let is_figures =
        name.contains(|c: char| c.is_ascii_digit()) && !name.contains(char::is_alphabetic);
    match column.kind {
        ColumnType::Integer | ColumnType::Decimal | ColumnType::Float => {
            let is_date = fits(&ColumnType::Date, name) || name.contains('/');
            is_figures && !is_date
        }
        ColumnType::Date | ColumnType::Timestamp => is_figures || fits(&column.kind, name),
        _ => fits(&column.kind, name),
    }
}

/// Whether the name is a code as all the values are: `c1` above `c2` and `c30`.
fn has_the_form_of_its_values(column: &Profile) -> bool {
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let form = letters(&column.name);
    form != column.name
        && !column.values.is_empty()
        && column.values.keys().all(|value| letters(value) == form)
}

/// Whether the names are years, or count up, as those of a table with a column for each period do.
fn are_labels(columns: &[&Profile]) -> bool {
    let Ok(numbers) = columns
        .iter()
        .map(|column| column.name.parse())
        .collect::<Result<Vec<u32>, _>>()
    else {
        return false;
    };
    let counts_up = numbers.len() > 1
        && numbers
            .windows(2)
            .all(|pair| pair[1].checked_sub(pair[0]) == Some(1));
    counts_up || numbers.iter().all(|number| (1900..=2100).contains(number))
}
