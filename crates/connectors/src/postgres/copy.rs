//! Reads and writes the text format of PostgreSQL's `COPY`, and normalizes the values in it.
//!
//! A row is one line, with a tab between its fields. A null is `\N`, and a backslash escapes tabs,
//! line breaks and itself.

use plimsoll_contract::ColumnType;
use plimsoll_formats::{Cells, Form};

const NULL_FIELD: &str = "\\N";

/// Parses a line, without its line break, and replaces `cells` with its values.
pub(crate) fn read_row(line: &str, column_types: &[ColumnType], cells: &mut Cells) {
    cells.clear();
    for (field, column_type) in line.split('\t').zip(column_types) {
        if field == NULL_FIELD {
            push_value(cells, column_type, None);
        } else if field.contains('\\') {
            push_value(cells, column_type, Some(&unescape(field)));
        } else {
            push_value(cells, column_type, Some(field));
        }
    }
}

/// Appends a row to `output`, with its line break.
pub(crate) fn write_row<'a>(cells: impl Iterator<Item = Option<&'a str>>, output: &mut String) {
    for (index, cell) in cells.enumerate() {
        if index > 0 {
            output.push('\t');
        }
        match cell {
            Some(text) => push_escaped(text, output),
            None => output.push_str(NULL_FIELD),
        }
    }
    output.push('\n');
}

/// Adds a value, as PostgreSQL prints it, to `cells` in the normal form of its type.
///
/// A value that has no normal form, such as an infinite date, stays as it is for a check to report.
pub(super) fn push_value(cells: &mut Cells, column_type: &ColumnType, text: Option<&str>) {
    let Some(text) = text else {
        cells.push(None, Form::Exact);
        return;
    };
    match column_type {
        ColumnType::Boolean => cells.extend(if text == "t" { "true" } else { "false" }),
        ColumnType::Timestamp => extend_with_timestamp(cells, text),
        _ => cells.extend(text),
    }

    let form = match column_type {
        ColumnType::Text => Form::Quoted,
        _ => Form::Exact,
    };
    cells.end(form);
}

/// Writes a timestamp such as `2026-01-31 06:00:00+00` as `2026-01-31T06:00:00Z`.
fn extend_with_timestamp(cells: &mut Cells, text: &str) {
    let (date, time) = match text.split_once(' ') {
        Some((date, time)) if !time.ends_with(" BC") => (date, time),
        _ => {
            cells.extend(text);
            return;
        }
    };

    cells.extend(date);
    cells.extend("T");
    if let Some(utc_time) = time.strip_suffix("+00") {
        cells.extend(utc_time);
        cells.extend("Z");
    } else {
        cells.extend(time);
    }
}

/// Undoes the escapes that the server writes, which do not include octal or hexadecimal ones.
fn unescape(field: &str) -> String {
    let mut text = String::with_capacity(field.len());
    let mut characters = field.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            text.push(character);
            continue;
        }
        match characters.next() {
            Some('b') => text.push('\x08'),
            Some('f') => text.push('\x0c'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some('v') => text.push('\x0b'),
            Some(other) => text.push(other),
            None => break,
        }
    }
    text
}

fn push_escaped(text: &str, output: &mut String) {
    for character in text.chars() {
        match character {
            '\\' => output.push_str("\\\\"),
            '\n' => output.push_str("\\n"),
            '\r' => output.push_str("\\r"),
            '\t' => output.push_str("\\t"),
            _ => output.push(character),
        }
    }
}
