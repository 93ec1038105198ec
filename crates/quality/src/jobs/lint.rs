//! Ways in which sound shapes can miss their data, and so pass rows by accident.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{ColumnType, JobError};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_runtime::{JobContext, suggestion};

use crate::jobs::refuse_vanished_columns;
use crate::row_graph::{Table, Tables};
use crate::spec::PredicateNames;
use crate::spec::expectations::Schemas;
use crate::spec::{Check, input_schemas};

const MAX_WARNINGS: usize = 20;

/// Warnings, or an error where a rule has clearly lost its column. It needs no rows.
pub(crate) fn misses(
    check: &Check,
    tables: &BTreeMap<String, plimsoll_runtime::Table>,
    schemas: &Schemas<'_>,
) -> Result<Vec<String>, JobError> {
    let Some(own) = schemas
        .iter()
        .find(|(name, _)| *name == check.options.dataset)
    else {
        return Ok(Vec::new());
    };
    let (shapes, namespace) = (&check.written_shapes, &check.namespace);
    let (reach, spellings) = (
        shapes.reach(
            own.1
                .class
                .as_deref()
                .map(|class| namespace.iri(class))
                .as_deref(),
        ),
        PredicateNames::new(namespace, shapes, tables),
    );
    let classes = tables
        .iter()
        .filter_map(|(name, table)| {
            table
                .class
                .as_ref()
                .or(check.expectations.as_ref().map(|_| name))
        })
        .map(|class| namespace.iri(class))
        .collect();
    let has_graph = |scope: &Schemas<'_>| scope.iter().any(|(_, schema)| schema.is_graph);
    // A graph may have any class and any predicate.
    let idle = if has_graph(schemas) {
        Vec::new()
    } else {
        shapes.idle(&classes)
    };
    let mut warnings: Vec<_> = shapes
        .warnings()
        .iter()
        .chain(&idle)
        .map(ToString::to_string)
        .collect();
    let name = |predicate: &str| namespace.text(Term::Iri(predicate)).into_owned();
    let predicates = |scope: &Schemas<'_>| {
        Vec::from_iter(scope.iter().flat_map(|(_, schema)| {
            schema
                .current_columns()
                .map(|(place, _)| spellings.predicate(namespace, schema, place))
        }))
    };
    let [direct, all] =
        [std::slice::from_ref(own), schemas].map(|scope| (predicates(scope), has_graph(scope)));
    // Queries read results and other vocabularies too.
    let (footprint, base) = (shapes.footprint(), namespace.iri(""));
    let queried = footprint
        .queried
        .iter()
        .chain(&footprint.backward)
        .filter(|own| reach.anything && own.starts_with(&base));
    let queried = BTreeSet::from_iter(queried);
    let read = BTreeSet::from_iter(
        reach
            .forward
            .iter()
            .chain(&reach.backward)
            .chain(queried.iter().copied()),
    );
    for &predicate in read
        .iter()
        .filter(|&&predicate| predicate != rdf::TYPE && predicate != rdfs::SUB_CLASS_OF)
    {
        let ((columns, has_graph), of) = if reach.direct.contains(predicate) {
            (&direct, own.0)
        } else {
            (&all, "any input")
        };
        if *has_graph || check.rules.predicates.contains(predicate) || columns.contains(predicate) {
            continue;
        }
        let missing = format!(
            "the shapes name `{}`, which is no column of {of}",
            name(predicate)
        );
        // A path with no values passes almost any constraint.
        match columns
            .iter()
            .filter(|&own| !read.contains(own))
            .map(|own| name(own))
            .find(|column| is_slip(&name(predicate), column))
        {
            Some(column) => {
                return Err(JobError::permanent(format!(
                    "{missing}; did you mean `{column}`?"
                )));
            }
            None => warnings.push(missing),
        }
    }
    refuse_vanished_columns(&check.shapes, namespace, Some(*own), schemas)?;
    let compared = check
        .shapes
        .reach(
            own.1
                .class
                .as_deref()
                .map(|class| namespace.iri(class))
                .as_deref(),
        )
        .compared;
    for ((_, column), predicate) in own.1.current_columns().zip(&direct.0) {
        let is_reference = matches!(column.kind, Some(ColumnType::Ref(_)));
        let is_alone = all.0.iter().filter(|&other| other == predicate).count() == 1 && !all.1;
        if !is_reference
            && is_alone
            && reach.backward.contains(predicate)
            && !reach.forward.contains(predicate)
        {
            warnings.push(format!(
                "the shapes follow `{}` backwards, which leads nowhere unless it is declared a `ref`",
                column.name
            ));
        }
        let is_compared =
            compared.contains(predicate) || column.is_mixed && queried.contains(predicate);
        if column.inferred && column.kind == Some(ColumnType::Text) && is_compared {
            warnings.push(format!(
                "`{}` was inferred to be text, so its values are compared as text; declare its type",
                column.name
            ));
        }
    }
    Ok(warnings)
}

/// As [`misses`], with what only the rows can tell.
pub(crate) fn doubts(
    check: &Check,
    job: &JobContext,
    tables: &Tables<'_>,
) -> Result<Vec<String>, JobError> {
    let mut warnings = misses(check, job.tables(), &input_schemas(job))?;
    for edge_type in &check.shapes.reach(tables.class()).edge_types {
        warnings.extend(edges_of_type(tables, edge_type)?);
    }
    let more = warnings.split_off(warnings.len().min(MAX_WARNINGS)).len();
    warnings.extend((more > 0).then(|| format!("and {more} more warnings about the shapes")));
    Ok(warnings)
}

/// A warning if no edge has the type, and an error if none can.
fn edges_of_type(tables: &Tables<'_>, wanted: &str) -> Result<Option<String>, JobError> {
    let fixed: Vec<_> = tables
        .all
        .iter()
        .filter_map(Table::fixed_edge_type)
        .collect();
    let (mut may_come, mut is_there) = (false, fixed.contains(&wanted));
    for table in &tables.all {
        if let Some(column) = table
            .columns
            .iter()
            .find(|column| Some(column.place) == table.edge_type_place())
        {
            may_come = true;
            is_there = is_there
                || !tables
                    .holders(table, column, &[wanted.into()], 1)?
                    .concat()
                    .is_empty();
        }
    }
    if is_there || may_come {
        return Ok((!is_there)
            .then(|| format!("the shapes count edges of type `{wanted}`, and there are none")));
    }
    Err(JobError::permanent(format!(
        "the shapes count edges of type `{wanted}`, which no source's `edge` has; {}",
        suggestion(wanted, fixed)
    )))
}

/// The same but for letter case, separators, or one letter of a longer name. Numbered columns are not slips.
fn is_slip(a: &str, b: &str) -> bool {
    let keep = |name: &str, wanted: fn(&char) -> bool| {
        name.to_lowercase()
            .chars()
            .filter(wanted)
            .collect::<String>()
    };
    let [a_letters, b_letters] = [a, b].map(|name| keep(name, |c| c.is_alphabetic()));
    keep(a, char::is_ascii_digit) == keep(b, char::is_ascii_digit)
        && strsim::damerau_levenshtein(&a_letters, &b_letters) <= usize::from(b_letters.len() > 4)
}
