//! Chooses the predicate that stands for a column, and the class that stands for a table.
//!
//! A file's header may say `Serial Number` where the shapes say `serial_number`. Two names match if
//! they are the same once [folded](fold_name): put in lower case, without spaces, `_` or `-`. The
//! column then gets the shapes' spelling.

use std::collections::{BTreeMap, HashMap, HashSet};

use plimsoll_contract::{Schema, fold_name};
use plimsoll_handler::{Namespace, Table};
use plimsoll_rdf::Term;
use plimsoll_shacl::Shapes;

/// The names by which a set of shapes may refer to columns.
pub(crate) struct PredicateNames {
    /// The names as the shapes spell them.
    exact: HashSet<String>,
    /// The shapes' spelling of each folded name, or `None` if they spell it in several ways.
    by_folded_name: HashMap<String, Option<String>>,
}

impl PredicateNames {
    /// Collects the names that the shapes use in the namespace, other than of rows and classes.
    pub(crate) fn new(
        namespace: &Namespace,
        shapes: &Shapes,
        tables: &BTreeMap<String, Table>,
    ) -> Self {
        let classes: HashSet<&str> = tables
            .values()
            .filter_map(|table| table.class.as_deref())
            .collect();
        let mut exact = HashSet::new();
        for iri in shapes.mentioned_iris() {
            let term = Term::Iri(iri);
            if !iri.starts_with(namespace.as_str()) || namespace.parse_entity(term).is_some() {
                continue;
            }
            let name = namespace.display_text(term).into_owned();
            if !classes.contains(name.as_str()) {
                exact.insert(name);
            }
        }

        let mut by_folded_name = HashMap::new();
        for name in &exact {
            by_folded_name
                .entry(fold_name(name))
                .and_modify(|spelling| *spelling = None)
                .or_insert(Some(name.clone()));
        }
        Self {
            exact,
            by_folded_name,
        }
    }

    /// Returns the IRI of the predicate for the schema's column at `index`.
    pub(crate) fn predicate(&self, namespace: &Namespace, schema: &Schema, index: usize) -> String {
        let header = schema.columns[index].name.as_str();
        if !self.exact.contains(header)
            && let Some(Some(spelling)) = self.by_folded_name.get(&fold_name(header))
            && schema.place(spelling) == Some(index)
        {
            return namespace.iri(spelling);
        }
        namespace.iri(header)
    }
}

/// Returns the class of a table's rows in a check with expectations (one-line checks): its `class`,
/// or its name.
///
/// The shapes that expectations become need a class for every table.
pub(crate) fn class_of<'a>(dataset: &'a str, schema: &'a Schema) -> &'a str {
    schema.class.as_deref().unwrap_or(dataset)
}
