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

use super::Feed;
use crate::digests::about;

/// In a dataset that is a graph, the index of the cell that holds an entity's N-Triples.
const TRIPLES_CELL: usize = 1;

/// Writes a header and the rows. `for_spreadsheet` escapes cells that would run as formulas.
pub(crate) fn write_csv(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
    delimiter: u8,
    for_spreadsheet: bool,
) -> Result<u64, JobError> {
    let mut writer = CsvWriter::new(out, delimiter).escape_formulas(for_spreadsheet);
    let fields = fields(feed);
    let names = fields.iter().map(|field| field.name.as_str());
    writer.write_row(names).map_err(about(path))?;

    let row_count = feed.rows(|_, cells| {
        let texts = cells.iter().map(|cell| cell.unwrap_or_default());
        writer.write_row(texts).map_err(about(path))
    })?;
    writer.finish().map_err(about(path))?;
    Ok(row_count)
}

/// Writes each row as a JSON object on a line.
pub(super) fn write_json_lines(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
) -> Result<u64, JobError> {
    let fields = fields(feed);
    feed.rows(|_, cells| {
        let object = json_object(&fields, cells.iter().copied());
        writeln!(out, "{object}").map_err(about(path))
    })
}

/// Writes the triples that a check sees for each row.
pub(super) fn write_triples(
    feed: &Feed<'_>,
    path: &Path,
    out: &mut dyn Write,
    namespace: &Namespace,
) -> Result<u64, JobError> {
    if feed.schema.is_graph {
        return feed.rows(|_, cells| {
            let triples = cells.get(TRIPLES_CELL).copied().flatten();
            out.write_all(triples.unwrap_or_default().as_bytes())
                .map_err(about(path))
        });
    }

    let iri = |name: &str| Term::Iri(namespace.iri(name));
    let columns = feed.columns().into_iter();
    let mapping = TripleMapping {
        namespace,
        dataset: feed.input.name(),
        class: feed.schema.class.as_deref().map(iri),
        predicates: columns.map(|(_, name, kind)| (iri(name), kind)).collect(),
    };
    feed.rows(|key, cells| mapping.write_row(out, key, cells).map_err(about(path)))
}

/// Returns the name and the type of each column that is delivered.
pub(super) fn fields(feed: &Feed<'_>) -> Vec<Field> {
    let columns = feed.columns().into_iter();
    columns
        .map(|(_, name, kind)| Field {
            name: name.into(),
            kind: Some(kind.clone()),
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
