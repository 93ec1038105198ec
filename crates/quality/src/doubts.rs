//! Ways in which sound shapes can miss their data, and so pass rows by accident.

use std::collections::BTreeSet;

use plimsoll_contract::{ColumnType, JobError};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_runtime::{JobContext, suggestion};

use crate::check::Check;
use crate::tables::{Table, Tables};

const MAX_WARNINGS: usize = 20;

/// Warnings, or an error where a rule has clearly lost its column.
pub(crate) fn doubts(check: &Check, job: &JobContext, tables: &Tables<'_>) -> Result<Vec<String>, JobError> {
    let own = tables.checked();
    let reach = check.shapes.reach(own.class.as_deref());
    let classes: BTreeSet<_> = job
        .tables()
        .values()
        .filter_map(|table| Some(check.namespace.iri(table.class.as_deref()?)))
        .collect();
    // A graph may have any class and any predicate.
    let idle = if tables.has_graphs() { Vec::new() } else { check.shapes.idle(&classes) };
    let mut warnings: Vec<_> = check.shapes.warnings().iter().chain(&idle).map(ToString::to_string).collect();
    let name = |predicate: &str| check.namespace.text(Term::Iri(predicate)).into_owned();
    for predicate in
        reach.forward.iter().filter(|&predicate| predicate != rdf::TYPE && predicate != rdfs::SUB_CLASS_OF)
    {
        let (scope, of) = if reach.direct.contains(predicate) {
            (std::slice::from_ref(own), own.input.name())
        } else {
            (&tables.all[..], "any input")
        };
        let columns = || scope.iter().flat_map(|table| &table.columns);
        if check.rules.predicates.contains(predicate)
            || scope.iter().any(|table| table.graph.is_some())
            || columns().any(|column| column.predicate == *predicate)
        {
            continue;
        }
        let missing = format!("the shapes name `{}`, which is no column of {of}", name(predicate));
        // A path with no values passes almost any constraint.
        let unread = columns().filter(|column| !reach.forward.contains(&column.predicate));
        match unread.map(|column| name(&column.predicate)).find(|column| is_slip(&name(predicate), column)) {
            Some(column) => return Err(JobError::permanent(format!("{missing}; did you mean `{column}`?"))),
            None => warnings.push(missing),
        }
    }
    for (_, column) in own.input.schema().current_columns() {
        if column.inferred
            && column.kind == Some(ColumnType::Text)
            && reach.compared.contains(&check.namespace.iri(&column.name))
        {
            warnings.push(format!(
                "`{}` was inferred to be text, so its values are compared as text; declare its type",
                column.name
            ));
        }
    }
    for edge_type in &reach.edge_types {
        warnings.extend(edges_of_type(tables, edge_type)?);
    }
    let more = warnings.split_off(warnings.len().min(MAX_WARNINGS)).len();
    warnings.extend((more > 0).then(|| format!("and {more} more warnings about the shapes")));
    Ok(warnings)
}

/// A warning if no edge has the type, and an error if none can.
fn edges_of_type(tables: &Tables<'_>, wanted: &str) -> Result<Option<String>, JobError> {
    let fixed: Vec<_> = tables.all.iter().filter_map(Table::fixed_edge_type).collect();
    let (mut may_come, mut is_there) = (false, fixed.contains(&wanted));
    for table in &tables.all {
        if let Some(column) =
            table.columns.iter().find(|column| Some(column.place) == table.edge_type_place())
        {
            may_come = true;
            is_there = is_there || !tables.holders(table, column, &[wanted.into()], 1)?.concat().is_empty();
        }
    }
    if is_there || may_come {
        return Ok(
            (!is_there).then(|| format!("the shapes count edges of type `{wanted}`, and there are none"))
        );
    }
    Err(JobError::permanent(format!(
        "the shapes count edges of type `{wanted}`, which no source's `edge` has; {}",
        suggestion(wanted, fixed)
    )))
}

/// The same but for letter case, separators, or one letter of a longer name. Numbered columns are not slips.
fn is_slip(a: &str, b: &str) -> bool {
    let keep = |name: &str, wanted: fn(&char) -> bool| {
        name.to_lowercase().chars().filter(wanted).collect::<String>()
    };
    let [a_letters, b_letters] = [a, b].map(|name| keep(name, |c| c.is_alphabetic()));
    keep(a, char::is_ascii_digit) == keep(b, char::is_ascii_digit)
        && strsim::damerau_levenshtein(&a_letters, &b_letters) <= usize::from(b_letters.len() > 4)
}
