//! Finds a column that shapes read and that its dataset has lost.
//!
//! A path with no values passes almost any constraint, so every row would pass unchecked. A column
//! is lost if it was dropped from the dataset, or if it has a *gap*: some of the dataset's files
//! came without it.

use std::collections::BTreeSet;

use plimsoll_contract::{ColumnGap, ColumnType, JobError, Schema, fold_name};
use plimsoll_handler::Namespace;
use plimsoll_rdf::Term;
use plimsoll_shacl::Shapes;

use crate::spec::expectations::Schemas;

/// What a one-line check may append to a column's predicate, to read the column as another type.
const READING_SUFFIXES: [&str; 3] = ["?as=", "?like=", "?ref="];

/// Fails if the shapes read a column that one of the inputs has lost.
///
/// `checked` is the name and the schema of the dataset of the focus nodes, if that is known.
pub(crate) fn refuse_vanished_columns(
    shapes: &Shapes,
    namespace: &Namespace,
    checked: Option<(&str, &Schema)>,
    inputs: &Schemas<'_>,
) -> Result<(), JobError> {
    let reads = ColumnReads::new(shapes, namespace, checked, inputs);
    for &(dataset, schema) in inputs {
        if schema.is_graph {
            continue;
        }
        for column in &schema.columns {
            let name = &column.name;
            let has_vanished = column.dropped && schema.place(name).is_none();
            if has_vanished && reads.includes(dataset, schema, name) {
                return Err(JobError::permanent(format!(
                    "the shapes read `{name}`, and {dataset} has lost that column; \
                     restore the column, or change the shapes that name it"
                )));
            }
        }
        for gap in &schema.column_gaps {
            if !gap.keys.is_empty() && reads.includes(dataset, schema, &gap.column) {
                return Err(gap_error(dataset, gap));
            }
        }
    }
    Ok(())
}

fn gap_error(dataset: &str, gap: &ColumnGap) -> JobError {
    let ColumnGap { column, table, .. } = gap;
    let key = gap.keys.first().map_or("", String::as_str);
    let mut message = format!(
        "the shapes read `{column}`, and {dataset} has lost that column in {table}, \
         as in the row `{key}`; \
         deliver those rows again with the column, or change the shapes that name it"
    );
    if !gap.replacement_fields.is_empty() {
        let names: Vec<&str> = gap.replacement_fields.iter().map(String::as_str).collect();
        let names = names.join("`, `");
        message +=
            &format!(". If it is optional and was not renamed, declare `{names}` under `columns`");
    }
    JobError::permanent(message)
}

/// The names of the columns that shapes read, [folded](fold_name): in lower case, without spaces,
/// `_` or `-`.
struct ColumnReads<'a> {
    /// The columns that are read from the focus row.
    on_focus: BTreeSet<String>,
    /// The columns that are read along paths, from any row.
    on_paths: BTreeSet<String>,
    /// The columns that are read in queries, from any row.
    in_queries: BTreeSet<String>,
    checked_dataset: Option<&'a str>,
    inputs: &'a Schemas<'a>,
}

impl<'a> ColumnReads<'a> {
    fn new(
        shapes: &Shapes,
        namespace: &Namespace,
        checked: Option<(&'a str, &Schema)>,
        inputs: &'a Schemas<'a>,
    ) -> Self {
        let class = checked.and_then(|(_, schema)| schema.class.as_deref());
        let class = class.map(|class| namespace.iri(class));
        let reach = shapes.reach(class.as_deref());

        // A uniqueness rule reads a column of the focus row that is on no path.
        let without_path = reach.forward.difference(&reach.indirect);
        let on_focus = reach
            .direct
            .union(&reach.target_predicates)
            .chain(without_path);
        let in_queries = if reach.is_unbounded {
            let footprint = shapes.footprint();
            column_names(namespace, footprint.queried.union(&footprint.backward))
        } else {
            BTreeSet::new()
        };
        Self {
            on_focus: column_names(namespace, on_focus),
            on_paths: column_names(namespace, reach.indirect.union(&reach.backward)),
            in_queries,
            checked_dataset: checked.map(|(dataset, _)| dataset),
            inputs,
        }
    }

    /// Returns whether the shapes read this column of this dataset.
    ///
    /// Shapes name no dataset. So where another input has a column of the same name, they may mean
    /// that one.
    fn includes(&self, dataset: &str, schema: &Schema, column: &str) -> bool {
        let name = fold_name(column);
        let mut others = self.inputs.iter().filter(|(other, _)| *other != dataset);
        let is_elsewhere = others.any(|(_, other)| other.place(column).is_some());
        let is_on_path = self.on_paths.contains(&name);
        let is_queried = self.in_queries.contains(&name);

        if self.checked_dataset == Some(dataset) {
            return self.on_focus.contains(&name) || is_queried || (is_on_path && !is_elsewhere);
        }
        // A query makes every dataset an input, and one of them may just share a column's name.
        let is_meant = !is_elsewhere || self.is_linked(dataset, schema);
        is_meant && (is_on_path || is_queried)
    }

    /// Returns whether a `ref` column leads from the dataset or to it.
    fn is_linked(&self, dataset: &str, schema: &Schema) -> bool {
        let has_references = referred_datasets(schema).next().is_some();
        let inputs = self.inputs.iter();
        let mut targets = inputs.flat_map(|(_, other)| referred_datasets(other));
        has_references || targets.any(|target| target == dataset)
    }
}

/// Returns the folded names of the columns that these predicates stand for.
fn column_names<'p>(
    namespace: &Namespace,
    predicates: impl Iterator<Item = &'p String>,
) -> BTreeSet<String> {
    predicates
        .filter(|iri| iri.starts_with(namespace.as_str()))
        .map(|iri| fold_name(&namespace.display_text(Term::Iri(without_reading_suffix(iri)))))
        .collect()
}

fn without_reading_suffix(predicate: &str) -> &str {
    for suffix in READING_SUFFIXES {
        if let Some((column, _)) = predicate.rsplit_once(suffix) {
            return column;
        }
    }
    predicate
}

/// Returns the datasets that the schema's `ref` columns lead to.
fn referred_datasets(schema: &Schema) -> impl Iterator<Item = &str> {
    let columns = schema.columns.iter();
    columns.filter_map(|column| match &column.kind {
        Some(ColumnType::Ref(target)) => Some(target.as_str()),
        _ => None,
    })
}
