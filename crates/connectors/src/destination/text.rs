//! Rows as CSV, JSON and N-Triples. Each writer returns how many there were, and its `path` is for errors.

use std::io::Write;
use std::path::Path;

use plimsoll_contract::{ColumnType, JobError, spreadsheet_text};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::rdf;
use plimsoll_runtime::{Namespace, fits};
use serde_json::Value;

use super::Feed;
use crate::digests::{BUFFER, about};
use crate::formats::json::compact;

pub(crate) fn write_csv(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
    delimiter: u8,
    for_spreadsheet: bool,
) -> Result<u64, JobError> {
    let mut writer = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .buffer_capacity(BUFFER)
        .from_writer(out);
    let mut write = |cells: &[Option<&str>]| {
        for cell in cells.iter().map(|cell| cell.unwrap_or_default()) {
            writer.write_field(
                if for_spreadsheet {
                    spreadsheet_text(cell)
                } else {
                    cell.into()
                }
                .as_bytes(),
            )?;
        }
        writer.write_record(None::<&[u8]>)
    };
    write(&Vec::from_iter(
        feed.columns().into_iter().map(|(_, name, _)| Some(name)),
    ))
    .map_err(about(path))?;
    let written = feed.rows(|_, cells| write(cells).map_err(about(path)))?;
    writer.flush().map(|()| written).map_err(about(path))
}

pub(super) fn write_json_lines(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
) -> Result<u64, JobError> {
    let columns = feed.columns();
    feed.rows(|_, cells| {
        writeln!(out, "{}", json_object(&columns, cells.iter().copied())).map_err(about(path))
    })
}

pub(super) fn json_object<'a>(
    columns: &[(usize, &str, &ColumnType)],
    cells: impl Iterator<Item = Option<&'a str>>,
) -> String {
    let member = |((_, name, kind), cell): (&(usize, &str, &ColumnType), Option<&str>)| {
        format!(
            "{}:{}",
            Value::from(*name),
            cell.map_or("null".into(), |cell| json_value(kind, cell))
        )
    };
    format!(
        "{{{}}}",
        Vec::from_iter(columns.iter().zip(cells).map(member)).join(",")
    )
}

/// A number keeps its digits. What does not fit its type, or JSON, is a string.
fn json_value(kind: &ColumnType, cell: &str) -> String {
    let standard = kind.standard_form(cell);
    match kind {
        _ if !fits(kind, cell) => Value::from(cell).to_string(),
        ColumnType::Json => compact(cell),
        ColumnType::Boolean => matches!(&*standard, "true" | "1").to_string(),
        ColumnType::Integer | ColumnType::Decimal | ColumnType::Float
            if cell.contains(|c: char| c.is_ascii_digit()) =>
        {
            let (number, exponent) = cell.split_at(cell.find(['e', 'E']).unwrap_or(cell.len()));
            let digits = number
                .trim_start_matches(['+', '-'])
                .trim_start_matches('0')
                .trim_end_matches('.');
            let zero = if digits.starts_with(|c: char| c.is_ascii_digit()) {
                ""
            } else {
                "0"
            };
            [
                if number.starts_with('-') { "-" } else { "" },
                zero,
                digits,
                exponent,
            ]
            .concat()
        }
        _ => Value::from(standard).to_string(),
    }
}

/// They are those that a check sees.
pub(super) fn write_triples(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
    namespace: &Namespace,
) -> Result<u64, JobError> {
    let columns = Vec::from_iter(
        feed.columns()
            .into_iter()
            .map(|(_, name, kind)| (Term::Iri(namespace.iri(name)), kind)),
    );
    let class = feed
        .schema
        .class
        .as_ref()
        .map(|class| Term::Iri(namespace.iri(class)));
    let mut write = |key: &str, cells: &[Option<&str>]| {
        if feed.schema.is_graph {
            return out.write_all(
                cells
                    .get(1)
                    .copied()
                    .flatten()
                    .unwrap_or_default()
                    .as_bytes(),
            );
        }
        let subject = namespace.entity(feed.input.name(), key);
        class
            .iter()
            .try_for_each(|class| writeln!(out, "{subject} <{}> {class} .", rdf::TYPE))?;
        let mut values = columns
            .iter()
            .zip(cells)
            .filter_map(|(column, cell)| Some((column, (*cell)?)));
        values.try_for_each(|((predicate, kind), cell)| {
            namespace.with_term(kind, cell, |object| {
                writeln!(out, "{subject} {predicate} {object} .")
            })
        })
    };
    feed.rows(|key, cells| write(key, cells).map_err(about(path)))
}

#[test]
fn json_has_numbers_as_numbers_and_all_else_as_text() {
    let cases = [
        (ColumnType::Decimal, "-001.50", "-1.50"),
        (ColumnType::Decimal, "+.5", "0.5"),
        (ColumnType::Decimal, "5.", "5"),
        (ColumnType::Integer, "000", "0"),
        (ColumnType::Integer, "n/a", "\"n/a\""),
        (ColumnType::Float, "1.E3", "1E3"),
        (ColumnType::Float, "inf", "\"INF\""),
        (ColumnType::Boolean, "TRUE", "true"),
        (ColumnType::Json, "{ \"a b\":\n1.0 }", "{\"a b\":1.0}"),
        (ColumnType::Text, "12", "\"12\""),
    ];
    for (kind, cell, expected) in cases {
        assert_eq!(json_value(&kind, cell), expected);
    }
}
