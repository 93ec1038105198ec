//! Looks for misspelt and unsupported SHACL terms.
//!
//! SHACL ignores properties that it does not know. So a typo such as `sh:mincount` would silently
//! switch a constraint off, and let bad data pass.

use plimsoll_rdf::{Term, TermId, Triple};
use strsim::damerau_levenshtein;

use super::ShapesReader;
use super::constraints::PARAMETERS;
use crate::Diagnostic;
use crate::error::Result;
use crate::triple::TripleExt;
use crate::vocab::{DQS, SH, UNSUPPORTED_PROPERTIES, local_name, shacl_terms};

/// Checks every `sh:` term in the shapes graph.
///
/// Fails if a term is close to a known term, has a mistyped namespace, or asks for something that
/// is not supported. Returns a warning for every other unknown term.
pub(super) fn check_vocabulary(reader: &ShapesReader<'_>) -> Result<Vec<Diagnostic>> {
    let shapes_graph = reader.shapes_graph;
    let mut warnings = Vec::new();
    for (name, triple) in unknown_terms(reader) {
        if UNSUPPORTED_PROPERTIES.contains(&name) {
            let message = format!("sh:{name} is not supported, so it cannot be evaluated");
            return Err(shapes_graph.error(triple, message));
        }
        let is_property = reader.sh_name(triple.predicate()) == Some(name);
        if let Some(similar) = similar_term(name, is_property) {
            let message = format!("sh:{name} is not a SHACL term; did you mean sh:{similar}?");
            return Err(shapes_graph.error(triple, message));
        }
        let message = format!("sh:{name} is not a SHACL term, and has no effect");
        warnings.push(shapes_graph.diagnostic(triple, message));
    }

    if let Some(&triple) = reader.triples_with_property("entailment").first() {
        let regime = reader.shorten(triple.object());
        let problem = format!("asks for {regime}, which is not supported");
        return Err(reader.ill_formed(triple, &problem));
    }
    check_namespaces(reader)?;
    Ok(warnings)
}

/// Returns a warning if a shape's `triple` has a SHACL parameter in the wrong namespace, such as
/// `ex:minCount`. A property that the graph describes, or uses as a path, is taken to be intended.
pub(super) fn wrong_prefix_warning(
    reader: &ShapesReader<'_>,
    triple: Triple,
) -> Option<Diagnostic> {
    let property = triple.predicate();
    let name = local_name(reader.term(property).text());
    if reader.sh_name(property).is_some() || !PARAMETERS.contains(&name) {
        return None;
    }
    let is_used_as_path = !reader.subjects("path", property).is_empty();
    if is_used_as_path || reader.is_described(property) {
        return None;
    }
    let problem = format!("has no effect; did you mean sh:{name}?");
    Some(reader.diagnostic(triple, &problem))
}

/// Returns the local name and the first use of each unknown `sh:` term, in the order written.
fn unknown_terms<'g>(reader: &ShapesReader<'g>) -> Vec<(&'g str, Triple)> {
    let mut unknown = Vec::new();
    for (&name, &id) in &reader.sh_terms {
        // The empty name is the namespace itself.
        let is_known =
            name.is_empty() || name.contains("ConstraintComponent") || is_shacl_term(name);
        if !is_known && let Some(triple) = first_suspect_use(reader, id) {
            unknown.push((name, triple));
        }
    }
    unknown.sort_by_key(|&(name, triple)| (reader.shapes_graph.location(triple), name));
    unknown
}

/// Rejects a term whose namespace is nearly that of SHACL or of `dqs:`. With `https`, or without
/// its `#`, a namespace would make every shape vanish.
fn check_namespaces(reader: &ShapesReader<'_>) -> Result<()> {
    for id in reader.graph.dictionary().ids() {
        if let Term::Iri(iri) = reader.term(id)
            && let Some(message) = describe_wrong_namespace(iri)
            && let Some(triple) = first_suspect_use(reader, id)
        {
            return Err(reader.shapes_graph.error(triple, message));
        }
    }
    Ok(())
}

/// Returns an error message if `iri` looks like a SHACL or `dqs:` term with a mistyped namespace.
fn describe_wrong_namespace(iri: &str) -> Option<String> {
    if !iri.starts_with(SH) && name_after(iri, "w3.org/ns/shacl").is_some_and(is_shacl_term) {
        return Some(format!(
            "<{iri}> is not a SHACL term: the namespace is <{SH}>"
        ));
    }
    let dqs_name = name_after(iri, "purl.org/cognite/dqs").unwrap_or_default();
    if !iri.starts_with(DQS) && !dqs_name.is_empty() {
        return Some(format!(
            "<{iri}> is not a dqs term: the namespace is <{DQS}>"
        ));
    }
    None
}

/// Returns the part of `iri` after `stem` and any separators, if `iri` contains `stem`.
fn name_after<'a>(iri: &'a str, stem: &str) -> Option<&'a str> {
    let (_, rest) = iri.split_once(stem)?;
    Some(rest.trim_start_matches(['#', '/']))
}

fn is_shacl_term(name: &str) -> bool {
    shacl_terms().any(|term| term == name)
}

/// Returns the first triple that uses an unknown `term` in a way that should be reported.
///
/// An unsupported property is reported wherever it is a predicate. Any other term is reported as a
/// predicate or an object, unless the graph describes it: then it is an extension, and not a typo.
fn first_suspect_use(reader: &ShapesReader<'_>, term: TermId) -> Option<Triple> {
    let is_unsupported = reader
        .sh_name(term)
        .is_some_and(|name| UNSUPPORTED_PROPERTIES.contains(&name));
    if !is_unsupported && reader.is_described(term) {
        return None;
    }

    let mut uses = reader.graph.triples([None, Some(term), None]);
    if !is_unsupported {
        uses.extend(reader.graph.triples([None, None, Some(term)]));
    }
    uses.into_iter()
        .min_by_key(|&triple| reader.shapes_graph.location(triple))
}

/// Returns the SHACL term that `name` is probably a typo of. A name that is used as a property is
/// compared only with properties, which start with a lower-case letter.
fn similar_term(name: &str, is_property: bool) -> Option<&'static str> {
    /// A name up to this long may be one edit away from a term. A longer name may be two away.
    const SHORT_NAME_BYTES: usize = 5;

    let lower_case_name = name.to_lowercase();
    let distance_ignoring_case =
        |term: &str| damerau_levenshtein(&lower_case_name, &term.to_lowercase());

    // Ties go to the term whose case is closest, and then to the first in sort order.
    let nearest = shacl_terms()
        .filter(|term| !is_property || term.starts_with(char::is_lowercase))
        .min_by_key(|&term| {
            let distance = damerau_levenshtein(name, term);
            (distance_ignoring_case(term), distance, term)
        })?;

    let max_distance = if name.len() > SHORT_NAME_BYTES { 2 } else { 1 };
    (distance_ignoring_case(nearest) <= max_distance).then_some(nearest)
}
