//! Finds the ways in which well-formed shapes can miss their data, and so pass rows by accident.
//!
//! A path with no values passes almost any constraint, so a misspelt column would otherwise look
//! like clean data. What may be intended is a warning, and what is clearly a mistake is an error.
//!
//! The *written shapes* are those from files, as opposed to those that are generated from
//! *expectations*, the one-line checks.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{ColumnType, JobError, Schema};
use plimsoll_handler::{JobContext, Namespace, suggestion};
use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_shacl::Reach;

use super::refuse_vanished_columns;
use crate::row_graph::{Table, Tables};
use crate::spec::expectations::Schemas;
use crate::spec::{Check, PredicateNames, input_schemas};

/// The most warnings that a job reports one by one.
const MAX_WARNINGS: usize = 20;
/// In a name with no more letters than this, one different letter is not taken for a typo.
const SHORT_NAME_LETTERS: usize = 4;

/// The tables of the project, keyed by name.
type ProjectTables = BTreeMap<String, plimsoll_handler::Table>;

/// Runs [`lint_schemas`] on the inputs of a job, and also looks in their rows for each edge type
/// that the shapes count.
pub(super) fn lint_job(
    check: &Check,
    job: &JobContext,
    tables: &Tables<'_>,
) -> Result<Vec<String>, JobError> {
    let mut warnings = lint_schemas(check, job.env().tables(), &input_schemas(job))?;
    for edge_type in &check.shapes.reach(tables.class()).edge_types {
        warnings.extend(lint_edge_type(tables, edge_type)?);
    }
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.len() - MAX_WARNINGS;
        warnings.truncate(MAX_WARNINGS);
        warnings.push(format!("and {more} more warnings about the shapes"));
    }
    Ok(warnings)
}

/// Compares the check's shapes with the columns of its inputs, and returns warnings.
///
/// It reads no rows. It fails where a rule has clearly lost its column.
pub(crate) fn lint_schemas(
    check: &Check,
    tables: &ProjectTables,
    schemas: &Schemas<'_>,
) -> Result<Vec<String>, JobError> {
    let Some(schema) = check.checked_schema(schemas) else {
        return Ok(Vec::new());
    };
    let linter = ColumnLinter::new(check, tables, schema, schemas);
    let shapes = &check.written_shapes;
    let mut warnings: Vec<String> = shapes.warnings().iter().map(ToString::to_string).collect();
    // An RDF dataset may have any class.
    if !linter.all_columns.has_rdf {
        let idle = shapes.unused_shape_warnings(&project_classes(check, tables));
        warnings.extend(idle.iter().map(ToString::to_string));
    }

    linter.find_missing_columns(&mut warnings)?;
    let checked = (check.options.dataset.as_str(), schema);
    refuse_vanished_columns(&check.shapes, &check.namespace, Some(checked), schemas)?;
    linter.find_mistyped_columns(&mut warnings);
    Ok(warnings)
}

/// Returns the IRIs of the classes that the project's tables have.
fn project_classes(check: &Check, tables: &ProjectTables) -> BTreeSet<String> {
    let mut classes = BTreeSet::new();
    for (name, table) in tables {
        if let Some(class) = &table.class {
            classes.insert(check.namespace.iri(class));
        } else if check.expectations.is_some() {
            classes.insert(check.namespace.iri(name));
        }
    }
    classes
}

/// Compares the predicates that the written shapes read with the columns that the inputs have.
struct ColumnLinter<'a> {
    check: &'a Check,
    /// The schema of the checked dataset.
    schema: &'a Schema,
    /// The IRI of the class that the schema declares.
    class: Option<String>,
    /// What the written shapes read along paths.
    reach: Reach,
    /// The predicates in the project's namespace that the written shapes read in queries.
    queried: BTreeSet<String>,
    checked_columns: ColumnSet,
    all_columns: ColumnSet,
}

/// The columns of some datasets.
struct ColumnSet {
    /// The predicate of each column, in order.
    predicates: Vec<String>,
    /// Whether any of the datasets holds RDF, and so may have any predicate.
    has_rdf: bool,
}

impl ColumnSet {
    fn new(namespace: &Namespace, names: &PredicateNames, schemas: &Schemas<'_>) -> Self {
        let mut predicates = Vec::new();
        for (_, schema) in schemas {
            for (index, _) in schema.current_columns() {
                predicates.push(names.predicate(namespace, schema, index));
            }
        }
        Self {
            predicates,
            has_rdf: schemas.iter().any(|(_, schema)| schema.is_graph),
        }
    }

    fn may_have(&self, predicate: &String) -> bool {
        self.has_rdf || self.predicates.contains(predicate)
    }

    fn has_exactly_one(&self, predicate: &str) -> bool {
        let matching = self.predicates.iter().filter(|&other| other == predicate);
        !self.has_rdf && matching.count() == 1
    }
}

impl<'a> ColumnLinter<'a> {
    fn new(
        check: &'a Check,
        tables: &ProjectTables,
        schema: &'a Schema,
        schemas: &Schemas<'_>,
    ) -> Self {
        let shapes = &check.written_shapes;
        let namespace = &check.namespace;
        let class = schema.class.as_deref().map(|class| namespace.iri(class));
        let reach = shapes.reach(class.as_deref());

        let mut queried = BTreeSet::new();
        if reach.is_unbounded {
            let footprint = shapes.footprint();
            queried = &footprint.queried | &footprint.backward;
            // Queries also read rule results and other vocabularies, which are no columns.
            let start = namespace.iri("");
            queried.retain(|predicate| predicate.starts_with(&start));
        }

        let names = PredicateNames::new(namespace, shapes, tables);
        let checked = [(check.options.dataset.as_str(), schema)];
        Self {
            check,
            schema,
            class,
            reach,
            queried,
            checked_columns: ColumnSet::new(namespace, &names, &checked),
            all_columns: ColumnSet::new(namespace, &names, schemas),
        }
    }

    /// Warns of each predicate that no column has, and fails if it looks like a typo for one.
    fn find_missing_columns(&self, warnings: &mut Vec<String>) -> Result<(), JobError> {
        let on_paths = self.reach.forward.iter().chain(&self.reach.backward);
        let read: BTreeSet<&String> = on_paths.chain(&self.queried).collect();
        for &predicate in &read {
            let (columns, holder) = if self.reach.direct.contains(predicate) {
                (&self.checked_columns, self.check.options.dataset.as_str())
            } else {
                (&self.all_columns, "any input")
            };
            let is_built_in = predicate == rdf::TYPE || predicate == rdfs::SUB_CLASS_OF;
            let is_inferred = self.check.rules.predicates.contains(predicate);
            if is_built_in || is_inferred || columns.may_have(predicate) {
                continue;
            }

            let name = self.column_name(predicate);
            let message = format!("the shapes name `{name}`, which is not a column of {holder}");
            let unread = columns.predicates.iter().filter(|&iri| !read.contains(iri));
            let mut unread_names = unread.map(|iri| self.column_name(iri));
            if let Some(column) = unread_names.find(|column| is_typo(&name, column)) {
                let message = format!("{message}; did you mean `{column}`?");
                return Err(JobError::permanent(message));
            }
            warnings.push(message);
        }
        Ok(())
    }

    /// Warns of each checked column whose type does not suit the way in which the shapes use it.
    fn find_mistyped_columns(&self, warnings: &mut Vec<String>) {
        // Expectations compare values too, so this looks at all shapes.
        let compared = self.check.shapes.reach(self.class.as_deref()).compared;
        let columns = self.schema.current_columns();
        for ((_, column), predicate) in columns.zip(&self.checked_columns.predicates) {
            let name = &column.name;
            let is_reference = matches!(column.kind, Some(ColumnType::Ref(_)));
            let is_only_followed_backwards =
                self.reach.backward.contains(predicate) && !self.reach.forward.contains(predicate);
            if is_only_followed_backwards
                && !is_reference
                && self.all_columns.has_exactly_one(predicate)
            {
                warnings.push(format!(
                    "the shapes follow `{name}` backwards, \
                     which leads nowhere unless it is declared a `ref`"
                ));
            }

            let is_inferred_text = column.inferred && column.kind == Some(ColumnType::Text);
            let is_compared = compared.contains(predicate)
                || (column.is_mixed && self.queried.contains(predicate));
            if is_inferred_text && is_compared {
                warnings.push(format!(
                    "`{name}` was inferred to be text, so its values are compared as text; \
                     declare its type"
                ));
            }
        }
    }

    fn column_name(&self, predicate: &str) -> String {
        self.check
            .namespace
            .display_text(Term::Iri(predicate))
            .into_owned()
    }
}

/// Returns a warning if no edge has the type, and fails if no edge could ever have it.
fn lint_edge_type(tables: &Tables<'_>, edge_type: &str) -> Result<Option<String>, JobError> {
    let fixed_types = tables.all.iter().filter_map(Table::fixed_edge_type);
    let fixed_types: Vec<&str> = fixed_types.collect();
    if fixed_types.contains(&edge_type) {
        return Ok(None);
    }

    let mut has_type_column = false;
    for table in &tables.all {
        let type_index = table.edge_type_cell_index();
        let mut columns = table.columns.iter();
        if let Some(column) = columns.find(|column| Some(column.cell_index) == type_index) {
            has_type_column = true;
            let edges = tables.rows_with_cell(table, column, edge_type.into(), 1)?;
            if !edges.is_empty() {
                return Ok(None);
            }
        }
    }

    if has_type_column {
        let warning = format!("the shapes count edges of type `{edge_type}`, and there are none");
        return Ok(Some(warning));
    }
    Err(JobError::permanent(format!(
        "the shapes count edges of type `{edge_type}`, which no source's `edge` has; {}",
        suggestion(edge_type, fixed_types)
    )))
}

/// Returns whether `name` is `column` but for case, separators, or one letter of a long name.
///
/// Names with different digits are not typos, since columns are often numbered.
fn is_typo(name: &str, column: &str) -> bool {
    let letters = |text: &str| lowercase_matching(text, |c| c.is_alphabetic());
    let digits = |text: &str| lowercase_matching(text, char::is_ascii_digit);
    if digits(name) != digits(column) {
        return false;
    }
    let column_letters = letters(column);
    let allowed_edits = usize::from(column_letters.len() > SHORT_NAME_LETTERS);
    strsim::damerau_levenshtein(&letters(name), &column_letters) <= allowed_edits
}

/// Returns the text in lower case, with only the characters that `keep` accepts.
fn lowercase_matching(text: &str, keep: fn(&char) -> bool) -> String {
    text.to_lowercase().chars().filter(keep).collect()
}
