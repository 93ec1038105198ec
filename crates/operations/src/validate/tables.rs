//! Turns the rows of tables into triples, so that shapes can validate them.
//!
//! A row becomes the node `{namespace}{dataset}/{key}`, with a type and one triple for each cell.
//! There is no project to give the class and the column types, so they come from the shapes.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use plimsoll_connectors::{FileTable, TableRequest};
use plimsoll_contract::{ColumnType, MalformedRow};
use plimsoll_handler::Namespace;
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Format, GraphBuilder, Term};
use plimsoll_shacl::Shapes;

use super::ValidateError;
use super::columns::{ExpectedColumns, namespace_of};
use super::table_classes::{choose_classes, dataset_name};
use crate::Host;

/// How much of a JSON file is searched for the keywords of JSON-LD.
const JSON_LD_SEARCH_BYTES: u64 = 64 * 1024;
const JSON_LD_KEYWORDS: [&str; 3] = ["\"@context\"", "\"@id\"", "\"@graph\""];

/// The options of a source that the readers' errors may suggest, and that are flags here.
const SOURCE_OPTIONS: [&str; 5] = ["decimal_mark", "date_order", "sheet", "records", "encoding"];

/// How to read tables. Apart from `classes`, these mean what the options of a `source` do.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// The class of the rows: one for all tables, or one for each. If this is empty, it is the
    /// class that the file is named after, or else the only class that the shapes target.
    pub classes: Vec<String>,
    /// The columns that identify a row. If this is empty, `id` does, or else the line number.
    pub key: Vec<String>,
    /// The cells that mean that there is no value.
    pub nulls: Vec<String>,
    /// `point` or `comma`, for a file that leaves that open.
    pub decimal_mark: Option<String>,
    /// `dmy`, `mdy` or `ymd`, for a file that leaves that open.
    pub date_order: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// The path to the records in a JSON document, such as `data.items`.
    pub records: Option<String>,
    /// The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.
    pub encoding: Option<String>,
}

/// Adds the rows of the tables at `paths` to `data`. Returns the rows that could not be read.
pub(super) fn load(
    paths: &[&Path],
    options: &TableOptions,
    shapes: &Shapes,
    data: &mut GraphBuilder,
    host: &dyn Host,
) -> Result<Vec<MalformedRow>, ValidateError> {
    let classes = choose_classes(paths, &options.classes, shapes)?;
    // The tables of one class form one dataset, so that a reference can reach a row in any of
    // them. It is named after the first.
    let mut datasets_by_class = BTreeMap::new();
    for (class, path) in classes.iter().zip(paths) {
        let entry = datasets_by_class.entry(class.as_str());
        entry.or_insert_with(|| dataset_name(path));
    }

    let mut malformed_rows = Vec::new();
    for (index, (path, class)) in paths.iter().zip(&classes).enumerate() {
        let expected = ExpectedColumns::for_class(shapes, class, &datasets_by_class);
        let table = read_table(path, options, &expected, host)?;
        require_known_column(path, &table, class, shapes, &expected)?;

        let has_given_key = !options.key.is_empty();
        let id_column = if has_given_key {
            None
        } else {
            find_id_column(&table)
        };
        // Line numbers repeat from file to file, so such rows cannot share a dataset.
        let is_keyed_by_line = !has_given_key && id_column.is_none();
        let shares_class = classes.iter().filter(|other| *other == class).count() > 1;
        let dataset = if is_keyed_by_line && shares_class {
            format!("{}-{index}", dataset_name(path))
        } else {
            datasets_by_class[class.as_str()].clone()
        };

        let naming = RowNaming {
            class,
            dataset: &dataset,
            id_column,
        };
        add_rows(&table, &naming, &expected, data);
        malformed_rows.extend(table.schema.malformed_rows);
    }
    Ok(malformed_rows)
}

/// Whether a data file is a table, and not RDF. A `.json` file can be either.
pub(super) fn is_table(path: &Path) -> bool {
    if !plimsoll_connectors::is_table(path) {
        return false;
    }
    let may_be_rdf = Format::from_path(path).is_some();
    if !may_be_rdf {
        return true;
    }
    // A file that cannot be read is left to the RDF reader, which reports why.
    let Ok(start) = read_start(path) else {
        return false;
    };
    let start = String::from_utf8_lossy(&start);
    !JSON_LD_KEYWORDS.iter().any(|word| start.contains(word))
}

/// Returns `FILE:LINE: CAUSE`.
pub(super) fn describe_malformed_row(row: &MalformedRow) -> String {
    format!("{}: {}", row.location(), row.cause)
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let text = plimsoll_rdf::decode(File::open(path)?)?;
    let mut start = Vec::new();
    text.take(JSON_LD_SEARCH_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

fn read_table(
    path: &Path,
    options: &TableOptions,
    expected: &ExpectedColumns,
    host: &dyn Host,
) -> Result<FileTable, ValidateError> {
    let mut request = TableRequest::default();
    request.columns = expected.types.clone();
    request.names = expected.predicates.keys().cloned().collect();
    request.key = options.key.clone();
    request.nulls = options.nulls.clone();
    request.decimal_mark = options.decimal_mark.clone();
    request.date_order = options.date_order.clone();
    request.sheet = options.sheet.clone();
    request.records = options.records.clone();
    request.encoding = options.encoding.clone();
    let table = request
        .read(path)
        .map_err(|error| error.map_message(reword_options_as_flags))?;

    for warning in &table.warnings {
        // A malformed row becomes a result in the report, so it needs no warning.
        let mut malformed_rows = table.schema.malformed_rows.iter();
        if !malformed_rows.any(|row| warning.starts_with(&describe_malformed_row(row))) {
            host.warn(warning);
        }
    }
    Ok(table)
}

/// Rewrites the advice in a reader's error, which is meant for a project file.
fn reword_options_as_flags(message: &str) -> String {
    let mut message = message.replace(
        ", or declare the column as `text`",
        ", or give the column `sh:datatype xsd:string`",
    );
    for option in SOURCE_OPTIONS {
        let flag = format!("--{}", option.replace('_', "-"));
        message = message
            .replace(&format!("`{option}:"), &format!("`{flag}"))
            .replace(&format!("`{option}`"), &format!("`{flag}`"));
    }
    message
}

/// Refuses a table if the shapes constrain some columns of its class, and it has none of those.
fn require_known_column(
    path: &Path,
    table: &FileTable,
    class: &str,
    shapes: &Shapes,
    expected: &ExpectedColumns,
) -> Result<(), ValidateError> {
    if table.rows.is_empty() || shapes.reach(Some(class)).direct.is_empty() {
        return Ok(());
    }
    let names = table.schema.columns.iter().map(|column| &column.name);
    if names
        .clone()
        .any(|name| expected.predicates.contains_key(name))
    {
        return Ok(());
    }
    Err(ValidateError::UnknownColumns {
        path: path.into(),
        columns: names.cloned().collect(),
    })
}

/// Returns the index of the column `id`, if every row has a different value there.
///
/// Rows that share an id must stay separate nodes, so that a shape can find the repeat.
fn find_id_column(table: &FileTable) -> Option<usize> {
    let index = table.schema.place("id")?;
    let mut seen = HashSet::new();
    for (_, row) in &table.rows {
        if !seen.insert(row.cell(index)?) {
            return None;
        }
    }
    Some(index)
}

/// What the nodes of a table's rows are called.
struct RowNaming<'a> {
    /// The IRI of the rows' class, whose namespace the nodes share.
    class: &'a str,
    dataset: &'a str,
    /// The index of the column that names a row, in place of the key that the reader gave it.
    id_column: Option<usize>,
}

fn add_rows(
    table: &FileTable,
    naming: &RowNaming<'_>,
    expected: &ExpectedColumns,
    data: &mut GraphBuilder,
) {
    let namespace = Namespace::new(namespace_of(naming.class));
    let columns = &table.schema.columns;
    let mut predicates = Vec::new();
    for column in columns {
        let known = expected.predicates.get(&column.name).cloned();
        predicates.push(known.unwrap_or_else(|| namespace.iri(&column.name)));
    }

    for (key, row) in &table.rows {
        let id = naming.id_column.and_then(|index| row.cell(index));
        let node = namespace.entity(naming.dataset, id.unwrap_or(key));
        let subject = node.as_ref();
        data.insert([subject, Term::Iri(rdf::TYPE), Term::Iri(naming.class)]);

        for ((column, predicate), cell) in columns.iter().zip(&predicates).zip(row.cells()) {
            let Some(cell) = cell else {
                continue;
            };
            let predicate = Term::Iri(predicate.as_str());
            let kind = column.kind.as_ref().unwrap_or(&ColumnType::Text);
            if let Some(datatype) = expected.other_datatypes.get(&column.name) {
                let text = kind.normalize(cell);
                data.insert([subject, predicate, Term::typed(&text, datatype)]);
            } else {
                namespace.with_term(kind, cell, |object| {
                    data.insert([subject, predicate, object]);
                });
            }
        }
    }
}
