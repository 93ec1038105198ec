//! Works out from the shapes what the columns of a table mean.
//!
//! A column stands for the predicate whose local name is the column's name. The constraints on
//! that predicate say how to read its cells: as a datatype, or as references to other rows.

use std::collections::BTreeMap;

use plimsoll_contract::ColumnType;
use plimsoll_handler::{Namespace, datatype};
use plimsoll_rdf::Term;
use plimsoll_shacl::{Path, Rule, Shapes};

/// The namespace of SHACL.
pub(super) const SH: &str = "http://www.w3.org/ns/shacl#";

/// The column types whose cells are literals.
const LITERAL_TYPES: [ColumnType; 8] = [
    ColumnType::Integer,
    ColumnType::Decimal,
    ColumnType::Float,
    ColumnType::Boolean,
    ColumnType::Date,
    ColumnType::Timestamp,
    ColumnType::Json,
    ColumnType::Text,
];

/// How the names of XSD's integer types end, as in `unsignedShort`.
const INTEGER_SUFFIXES: [&str; 5] = ["int", "integer", "long", "short", "byte"];

/// What the shapes say about the columns of one class. Each map is keyed by column name.
#[derive(Default)]
pub(super) struct ExpectedColumns {
    /// The IRI of the predicate that a column stands for.
    pub(super) predicates: BTreeMap<String, String>,
    /// The type to read a column as.
    pub(super) types: BTreeMap<String, ColumnType>,
    /// The datatype of a column's literals, where no column type has it, such as `xsd:int`.
    pub(super) other_datatypes: BTreeMap<String, String>,
}

impl ExpectedColumns {
    /// Finds what `shapes` say about the columns of `class`. `datasets_by_class` names the dataset
    /// that holds the rows of each class that has a table.
    pub(super) fn for_class(
        shapes: &Shapes,
        class: &str,
        datasets_by_class: &BTreeMap<&str, String>,
    ) -> Self {
        let mut expected = Self::default();
        for iri in shapes.mentioned_iris() {
            // By convention, the name of a class starts with a capital and that of a property
            // does not.
            let is_property = !local_name(iri).starts_with(char::is_uppercase);
            if is_property && namespace_of(iri) == namespace_of(class) {
                expected.predicates.insert(column_name(iri), iri.into());
            }
        }
        // These are the predicates that the shapes read directly from a row of the class.
        for iri in shapes.reach(Some(class)).direct {
            expected.predicates.insert(column_name(&iri), iri);
        }

        for rule in shapes.rules_for(Some(class)) {
            let Some(Path::Predicate(predicate)) = rule.path() else {
                continue;
            };
            let column = column_name(predicate);
            if let Some(datatype) = parameter(shapes, rule, "datatype") {
                expected.set_datatype(column, datatype);
            } else if let Some(target_class) = parameter(shapes, rule, "class") {
                let dataset = datasets_by_class.get(target_class.as_str()).cloned();
                let dataset = dataset.unwrap_or_else(|| column_name(&target_class));
                expected.types.insert(column, ColumnType::Ref(dataset));
            } else if requires_node(shapes, rule) {
                // With no class named, the cell is taken to refer to a row of the same table.
                let dataset = datasets_by_class.get(class).cloned().unwrap_or_default();
                let entry = expected.types.entry(column);
                entry.or_insert(ColumnType::Ref(dataset));
            }
        }
        expected
    }

    fn set_datatype(&mut self, column: String, wanted: String) {
        let mut kinds = LITERAL_TYPES.into_iter();
        if let Some(kind) = kinds.find(|kind| datatype(kind) == wanted) {
            self.types.insert(column, kind);
            return;
        }
        self.types.insert(column.clone(), nearest_type(&wanted));
        self.other_datatypes.insert(column, wanted);
    }
}

/// Returns the part of an IRI up to and including its last `#`, `/` or `:`.
pub(super) fn namespace_of(iri: &str) -> &str {
    match iri.rfind(['#', '/', ':']) {
        Some(index) => &iri[..=index],
        None => "",
    }
}

/// Returns the part of an IRI after its namespace.
pub(super) fn local_name(iri: &str) -> &str {
    &iri[namespace_of(iri).len()..]
}

/// Returns an IRI's local name with its percent-encoding undone.
fn column_name(iri: &str) -> String {
    let namespace = Namespace::new(namespace_of(iri));
    namespace.display_text(Term::Iri(iri)).into_owned()
}

/// Returns the value of `sh:{name}` on the shape that declares `rule`.
fn parameter(shapes: &Shapes, rule: &Rule, name: &str) -> Option<String> {
    let graph = shapes.graph();
    let dictionary = graph.dictionary();
    let shape = dictionary.get(rule.shape())?;
    let predicate = dictionary.get(Term::Iri(&format!("{SH}{name}")))?;
    let value = graph.objects(shape, predicate).next()?;
    Some(dictionary.term(value).text().to_owned())
}

/// Whether the shape of `rule` requires its values to be nodes, and not literals.
fn requires_node(shapes: &Shapes, rule: &Rule) -> bool {
    let node_kind = parameter(shapes, rule, "nodeKind");
    let requires_iri = node_kind.is_some_and(|kind| kind.ends_with("#IRI"));
    requires_iri || parameter(shapes, rule, "node").is_some()
}

/// Returns the column type that reads cells best for a datatype that no column type has.
fn nearest_type(datatype: &str) -> ColumnType {
    let name = local_name(datatype);
    let lowercase_name = name.to_lowercase();
    let mut integer_suffixes = INTEGER_SUFFIXES.iter();
    if name == "float" {
        ColumnType::Float
    } else if name == "dateTimeStamp" {
        ColumnType::Timestamp
    } else if integer_suffixes.any(|suffix| lowercase_name.ends_with(suffix)) {
        ColumnType::Integer
    } else {
        ColumnType::Text
    }
}
