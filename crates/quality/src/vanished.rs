//! Finds a column that shapes read and that its dataset has lost.
//!
//! A path with no values passes almost any constraint, so every row would pass unchecked.

use std::collections::BTreeSet;

use plimsoll_contract::{ColumnType, JobError, Schema, fold_name};
use plimsoll_rdf::Term;
use plimsoll_runtime::Namespace;
use plimsoll_shacl::Shapes;

use crate::lines::Schemas;

/// Fails if the shapes read a column that has vanished. `checked` is the dataset of the focus nodes, if that
/// is known.
pub(crate) fn refuse_vanished_columns(
    shapes: &Shapes,
    namespace: &Namespace,
    checked: Option<(&str, &Schema)>,
    inputs: &Schemas<'_>,
) -> Result<(), JobError> {
    let class = checked.and_then(|(_, schema)| schema.class.as_deref()).map(|class| namespace.iri(class));
    let reads = ColumnReads::of(shapes, namespace, class.as_deref());
    for &(dataset, schema) in inputs.iter().filter(|(_, schema)| !schema.is_graph) {
        let vanished =
            schema.columns.iter().filter(|column| column.dropped && schema.place(&column.name).is_none());
        for column in vanished {
            let name = fold_name(&column.name);
            let is_elsewhere = inputs.iter().any(|(_, other)| other.place(&column.name).is_some());
            let is_read = if checked.is_some_and(|(checked, _)| checked == dataset) {
                reads.on_focus.contains(&name)
                    || reads.queried.contains(&name)
                    || reads.on_others.contains(&name) && !is_elsewhere
            } else {
                // Queries make every dataset an input, and one of them may just share a column's name.
                let is_meant = !is_elsewhere || is_linked((dataset, schema), inputs);
                is_meant && (reads.on_others.contains(&name) || reads.queried.contains(&name))
            };
            if is_read {
                return Err(JobError::permanent(format!(
                    "the shapes read `{}`, and {dataset} has lost that column; \
                     restore the column, or change the shapes that name it",
                    column.name
                )));
            }
        }
    }
    Ok(())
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
            let columns = predicates.iter().filter(|iri| iri.starts_with(namespace.as_str()));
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
        Vec::from_iter(schema.columns.iter().filter_map(|column| match &column.kind {
            Some(ColumnType::Ref(target)) => Some(target.clone()),
            _ => None,
        }))
    };
    !targets(schema).is_empty()
        || inputs.iter().any(|(_, other)| targets(other).iter().any(|target| target == dataset))
}
