//! Writes a destination's rows as CSV, JSON Lines or N-Triples.
//!
//! Each function returns how many rows it wrote. Its `path` only names the file in errors.

use std::io::{self, Write};
use std::path::Path;

use plimsoll_contract::{ColumnType, JobError};
use plimsoll_formats::{CsvWriter, Field, json_object};
use plimsoll_handler::Namespace;
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::rdf;

use super::OutgoingRows;
use crate::digests::file_error;

/// In a dataset that is a graph, the index of the cell that holds an entity's N-Triples.
const TRIPLES_CELL: usize = 1;

/// How a CSV file is written.
#[derive(Clone, Copy)]
pub(crate) struct CsvStyle {
    pub(super) delimiter: u8,
    /// Whether to escape the cells that a spreadsheet would run as formulas.
    pub(super) for_spreadsheet: bool,
}

impl CsvStyle {
    /// Commas between the cells, which are written as they are.
    pub(crate) const PLAIN: Self = Self {
        delimiter: b',',
        for_spreadsheet: false,
    };
}

/// Writes a header and the rows.
pub(crate) fn write_csv(
    outgoing: &OutgoingRows<'_>,
    path: &Path,
    out: &mut dyn Write,
    style: CsvStyle,
) -> Result<u64, JobError> {
    let mut writer = CsvWriter::new(out, style.delimiter).escape_formulas(style.for_spreadsheet);
    let fields = fields(outgoing);
    let names = fields.iter().map(|field| field.name.as_str());
    writer.write_row(names).map_err(file_error(path))?;

    let row_count = outgoing.for_each_row(|_, cells| {
        let texts = cells.iter().map(|cell| cell.unwrap_or_default());
        writer.write_row(texts).map_err(file_error(path))
    })?;
    writer.finish().map_err(file_error(path))?;
    Ok(row_count)
}

/// Writes each row as a JSON object on a line.
pub(super) fn write_json_lines(
    outgoing: &OutgoingRows<'_>,
    path: &Path,
    out: &mut dyn Write,
) -> Result<u64, JobError> {
    let fields = fields(outgoing);
    outgoing.for_each_row(|_, cells| {
        let object = json_object(&fields, cells.iter().copied());
        writeln!(out, "{object}").map_err(file_error(path))
    })
}

/// Writes the triples that a check sees for each row.
pub(super) fn write_triples(
    outgoing: &OutgoingRows<'_>,
    path: &Path,
    out: &mut dyn Write,
    namespace: &Namespace,
) -> Result<u64, JobError> {
    if outgoing.schema.is_graph {
        return outgoing.for_each_row(|_, cells| {
            let triples = cells.get(TRIPLES_CELL).copied().flatten();
            out.write_all(triples.unwrap_or_default().as_bytes())
                .map_err(file_error(path))
        });
    }

    let iri = |name: &str| Term::Iri(namespace.iri(name));
    let columns = outgoing.columns().into_iter();
    let mapping = TripleMapping {
        namespace,
        dataset: outgoing.input.name(),
        class: outgoing.schema.class.as_deref().map(iri),
        predicates: columns
            .map(|column| (iri(column.name), column.kind))
            .collect(),
    };
    outgoing.for_each_row(|key, cells| mapping.write_row(out, key, cells).map_err(file_error(path)))
}

/// Returns the name and the type of each column that is delivered.
pub(super) fn fields(outgoing: &OutgoingRows<'_>) -> Vec<Field> {
    let columns = outgoing.columns().into_iter();
    columns
        .map(|column| Field {
            name: column.name.into(),
            kind: Some(column.kind.clone()),
        })
        .collect()
}

/// How the rows of a table become triples.
struct TripleMapping<'a> {
    namespace: &'a Namespace,
    dataset: &'a str,
    /// The class of every row, if the dataset has one.
    class: Option<Term>,
    /// The predicate of each column, with the column's type.
    predicates: Vec<(Term, &'a ColumnType)>,
}

impl TripleMapping<'_> {
    fn write_row(&self, out: &mut dyn Write, key: &str, cells: &[Option<&str>]) -> io::Result<()> {
        let subject = self.namespace.entity(self.dataset, key);
        if let Some(class) = &self.class {
            writeln!(out, "{subject} <{}> {class} .", rdf::TYPE)?;
        }
        for ((predicate, kind), cell) in self.predicates.iter().zip(cells) {
            let Some(cell) = cell else { continue };
            self.namespace.with_term(kind, cell, |object| {
                writeln!(out, "{subject} {predicate} {object} .")
            })?;
        }
        Ok(())
    }
}
