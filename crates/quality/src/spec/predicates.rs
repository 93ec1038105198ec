//! The predicates and classes that stand for columns and tables.

use std::collections::{BTreeMap, HashMap, HashSet};

use plimsoll_contract::{Schema, fold_name};
use plimsoll_rdf::Term;
use plimsoll_runtime::Namespace;
use plimsoll_shacl::Shapes;

/// How the shapes spell the names that a header may spell otherwise.
pub(crate) struct PredicateNames {
    exact: HashSet<String>,
    /// By folded name. `None` if they have several.
    alike: HashMap<String, Option<String>>,
}

impl PredicateNames {
    pub(crate) fn new(
        namespace: &Namespace,
        shapes: &Shapes,
        tables: &BTreeMap<String, plimsoll_runtime::Table>,
    ) -> Self {
        let classes =
            HashSet::<&str>::from_iter(tables.values().filter_map(|table| table.class.as_deref()));
        let own = shapes
            .vocabulary()
            .filter(|iri| iri.starts_with(namespace.as_str()));
        let exact = HashSet::from_iter(
            own.filter(|&iri| namespace.parse_entity(Term::Iri(iri)).is_none())
                .map(|iri| namespace.text(Term::Iri(iri)).into_owned())
                .filter(|name| !classes.contains(name.as_str())),
        );
        let mut alike = HashMap::new();
        for name in &exact {
            alike
                .entry(fold_name(name))
                .and_modify(|only| *only = None)
                .or_insert(Some(name.clone()));
        }
        Self { exact, alike }
    }

    pub(crate) fn predicate(&self, namespace: &Namespace, schema: &Schema, place: usize) -> String {
        let own = schema.columns[place].name.as_str();
        let other = self
            .alike
            .get(&fold_name(own))
            .and_then(Option::as_deref)
            .filter(|&name| !self.exact.contains(own) && schema.place(name) == Some(place));
        namespace.iri(other.unwrap_or(own))
    }
}

/// For a check with lines, whose shapes need one for every table.
pub(crate) fn class_of<'a>(dataset: &'a str, schema: &'a Schema) -> &'a str {
    schema.class.as_deref().unwrap_or(dataset)
}
