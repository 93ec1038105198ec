//! Finds a column that shapes read and that its dataset has lost.
//!
//! A path with no values passes almost any constraint, so every row would pass unchecked.

use std::collections::BTreeSet;

use plimsoll_contract::{ColumnType, Gap, JobError, Schema, fold_name};
use plimsoll_rdf::Term;
use plimsoll_runtime::Namespace;
use plimsoll_shacl::Shapes;

use crate::spec::expectations::Schemas;

/// Fails if the shapes read a column that has vanished. `checked` is the dataset of the focus nodes, if that
/// is known.
pub(crate) fn refuse_vanished_columns(
    shapes: &Shapes,
    namespace: &Namespace,
    checked: Option<(&str, &Schema)>,
    inputs: &Schemas<'_>,
) -> Result<(), JobError> {
    let class = checked
        .and_then(|(_, schema)| schema.class.as_deref())
        .map(|class| namespace.iri(class));
    let reads = ColumnReads::of(shapes, namespace, class.as_deref());
    for &(dataset, schema) in inputs.iter().filter(|(_, schema)| !schema.is_graph) {
        let is_read = |column: &str, is_elsewhere: bool| {
            let name = fold_name(column);
            if checked.is_some_and(|(checked, _)| checked == dataset) {
                reads.on_focus.contains(&name)
                    || reads.queried.contains(&name)
                    || reads.on_others.contains(&name) && !is_elsewhere
            } else {
                // Queries make every dataset an input, and one of them may just share a column's name.
                let is_meant = !is_elsewhere || is_linked((dataset, schema), inputs);
                is_meant && (reads.on_others.contains(&name) || reads.queried.contains(&name))
            }
        };
        let is_read = |column: &str| {
            let mut others = inputs.iter().filter(|(name, _)| *name != dataset);
            is_read(
                column,
                others.any(|(_, other)| other.place(column).is_some()),
            )
        };
        let mut vanished = schema
            .columns
            .iter()
            .filter(|column| column.dropped && schema.place(&column.name).is_none());
        if let Some(column) = vanished.find(|column| is_read(&column.name)) {
            return Err(JobError::permanent(format!(
                "the shapes read `{}`, and {dataset} has lost that column; \
                 restore the column, or change the shapes that name it",
                column.name
            )));
        }
        if let Some(gap) = schema
            .gaps
            .iter()
            .find(|gap| !gap.keys.is_empty() && is_read(&gap.column))
        {
            return Err(gap_error(dataset, gap));
        }
    }
    Ok(())
}

fn gap_error(dataset: &str, gap: &Gap) -> JobError {
    let Gap { column, table, .. } = gap;
    let key = gap.keys.first().map_or("", String::as_str);
    let mut cause = format!(
        "the shapes read `{column}`, and {dataset} has lost that column in {table}, as in the row `{key}`; \
         deliver those rows again with the column, or change the shapes that name it"
    );
    if !gap.stand_ins.is_empty() {
        let names = Vec::from_iter(gap.stand_ins.iter().map(String::as_str)).join("`, `");
        cause +=
            &format!(". If it is optional and was not renamed, declare `{names}` under `columns`");
    }
    JobError::permanent(cause)
}

/// The [folded](fold_name) names of the columns that shapes read.
struct ColumnReads {
    /// From the focus row.
    on_focus: BTreeSet<String>,
    /// Along paths, from any row.
    on_others: BTreeSet<String>,
    /// In queries, from any row.
    queried: BTreeSet<String>,
}

impl ColumnReads {
    fn of(shapes: &Shapes, namespace: &Namespace, class: Option<&str>) -> Self {
        let names = |predicates: &BTreeSet<String>| {
            let columns = predicates
                .iter()
                .filter(|iri| iri.starts_with(namespace.as_str()));
            // The path of a one-line check may end in the type to read its column as.
            let columns = columns.map(|iri| {
                let base = ["?as=", "?like=", "?ref="]
                    .iter()
                    .find_map(|mark| iri.rsplit_once(mark));
                base.map_or(iri.as_str(), |(column, _)| column)
            });
            BTreeSet::from_iter(columns.map(|iri| fold_name(&namespace.text(Term::Iri(iri)))))
        };
        let reach = shapes.reach(class);
        // Uniqueness reads a column that is on no path.
        let without_path = &reach.forward - &reach.indirect;
        let mut queried = BTreeSet::new();
        if reach.anything {
            let footprint = shapes.footprint();
            queried = names(&(&footprint.queried | &footprint.backward));
        }
        Self {
            on_focus: names(&(&(&reach.direct | &reach.selecting) | &without_path)),
            on_others: names(&(&reach.indirect | &reach.backward)),
            queried,
        }
    }
}

/// Whether a `ref` column leads from the dataset or to it.
fn is_linked((dataset, schema): (&str, &Schema), inputs: &Schemas<'_>) -> bool {
    let targets = |schema: &Schema| {
        Vec::from_iter(
            schema
                .columns
                .iter()
                .filter_map(|column| match &column.kind {
                    Some(ColumnType::Ref(target)) => Some(target.clone()),
                    _ => None,
                }),
        )
    };
    !targets(schema).is_empty()
        || inputs
            .iter()
            .any(|(_, other)| targets(other).iter().any(|target| target == dataset))
}
