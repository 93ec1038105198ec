//! Searches the graph of some shapes, and the text of their SPARQL queries, for IRIs of views.
//!
//! In Cognite Data Fusion, the IRI of a view's property ends in `SPACE/VIEW/PROPERTY`, and that of
//! its class in `SPACE/VIEW/VIEW`.

use std::collections::BTreeSet;

use plimsoll_quality::binding::BASE;
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Term, TermId};
use plimsoll_shacl::Shapes;

use crate::identifier::is_identifier;
use crate::view::View;

const SH: &str = "http://www.w3.org/ns/shacl#";
/// This namespace looks like that of a view, but holds only `dq:dimension`.
const DIMENSIONS: &str = "http://purl.org/cognite/cdf_dq/DataQuality/";

/// The parts of the IRI of a view's class or property.
pub(super) struct ViewIri<'a> {
    pub(super) space: &'a str,
    pub(super) view: &'a str,
    /// The property's name. For the class, this repeats `view`.
    pub(super) name: &'a str,
}

impl<'a> ViewIri<'a> {
    pub(super) fn parse(iri: &'a str) -> Option<Self> {
        if iri.starts_with(DIMENSIONS) {
            return None;
        }
        let parts: Vec<&str> = iri.strip_prefix(BASE)?.split('/').collect();
        let [space, view, name] = parts[..] else {
            return None;
        };
        let is_valid = parts.iter().all(|part| is_identifier(part));
        is_valid.then_some(Self { space, view, name })
    }
}

/// Returns the IRIs that are mentioned by the shapes that may apply to the views' instances, by
/// all that those shapes refer to, and by their queries.
pub(super) fn mentioned_iris(shapes: &Shapes, views: &[View]) -> BTreeSet<String> {
    let graph = shapes.graph();
    let terms = graph.dictionary();

    let mut pending = root_nodes(shapes, views);
    let mut reached = BTreeSet::new();
    let mut queries = Vec::new();
    while let Some(node) = pending.pop() {
        for [_, predicate, object] in graph.triples([Some(node), None, None]) {
            if is_query_predicate(terms.term(predicate).text()) {
                queries.push(terms.term(object).text());
            }
            if reached.insert(object) {
                pending.push(object);
            }
        }
    }

    let mut iris: BTreeSet<String> = reached
        .into_iter()
        .map(|id| terms.term(id))
        .filter(Term::is_iri)
        .map(|term| term.text().to_owned())
        .collect();

    // The vocabulary covers the queries of all shapes, so keep only what a reached query names.
    let vocabulary = shapes.mentioned_iris().map(String::from);
    for iri in vocabulary.chain(shapes.target_classes()) {
        let Some(ViewIri { name, .. }) = ViewIri::parse(&iri) else {
            continue;
        };
        if queries.iter().any(|query| query_mentions(query, name)) {
            iris.insert(iri);
        }
    }
    iris
}

/// Returns the shapes, rules, components and functions that may apply to the views' instances.
fn root_nodes(shapes: &Shapes, views: &[View]) -> Vec<TermId> {
    let graph = shapes.graph();
    let terms = graph.dictionary();
    let classes: Vec<String> = views.iter().map(|view| view.id.class()).collect();
    let is_view_class = |id| {
        classes
            .iter()
            .any(|class| terms.term(id) == Term::Iri(class))
    };

    let mut roots = Vec::new();
    for [subject, predicate, object] in graph.triples([None; 3]) {
        let predicate = terms.term(predicate).text();
        let declares_function =
            predicate == rdf::TYPE && terms.term(object).text().ends_with("SPARQLFunction");
        let is_root = match predicate.strip_prefix(SH) {
            Some("targetClass") => is_view_class(object),
            Some("rule" | "parameter") => true,
            Some(name) if name.starts_with("target") => true,
            // A class that is itself a shape targets its instances.
            _ => declares_function || is_view_class(subject),
        };
        if is_root {
            roots.push(subject);
        }
    }
    roots
}

/// Returns whether the IRI names a shape, or a property that a rule infers.
pub(super) fn is_defined_by_shapes(shapes: &Shapes, iri: &str) -> bool {
    let graph = shapes.graph();
    if let Some(node) = graph.dictionary().get(Term::Iri(iri))
        && !graph.triples([Some(node), None, None]).is_empty()
    {
        return true;
    }
    shapes
        .rule_info()
        .is_ok_and(|rules| rules.predicates.contains(iri))
}

/// Returns whether a constraint or a query asks for the class. Targeting it does not count.
pub(super) fn is_class_required(shapes: &Shapes, class: &str) -> bool {
    let graph = shapes.graph();
    let terms = graph.dictionary();
    let local_name = class.rsplit('/').next().unwrap_or(class);

    graph
        .triples([None; 3])
        .into_iter()
        .any(|[_, predicate, object]| {
            let predicate = terms.term(predicate).text();
            let object = terms.term(object);
            if is_query_predicate(predicate) {
                return query_mentions(object.text(), local_name);
            }
            predicate.strip_prefix(SH) != Some("targetClass") && object == Term::Iri(class)
        })
}

fn is_query_predicate(iri: &str) -> bool {
    matches!(iri.strip_prefix(SH), Some("select" | "ask" | "construct"))
}

/// Returns whether a query has an IRI or a prefixed name whose last part is `local_name`.
fn query_mentions(query: &str, local_name: &str) -> bool {
    let is_name_character = |c: char| c.is_alphanumeric() || c == '_';
    query.match_indices(local_name).any(|(start, _)| {
        let before = &query[..start];
        let after = &query[start + local_name.len()..];
        before.ends_with([':', '/']) && !after.starts_with(is_name_character)
    })
}
