//! A misspelt `sh:` term would switch a constraint off in silence, so each one is looked at.

use plimsoll_rdf::{Term, TermId, Triple};

use super::Reader;
use super::constraints::PARAMETERS;
use crate::error::Result;
use crate::report::local_name;
use crate::vocab::{self, DQS, SH, UNSUPPORTED};
use crate::{Diagnostic, Error};

/// Refuses a term that is nearly a known one, or that cannot be evaluated. Other unknown terms get a warning.
pub(super) fn check(reader: &Reader<'_>) -> Result<Vec<Diagnostic>> {
    let is_known = |name: &str| {
        name.is_empty()
            || name.contains("ConstraintComponent")
            || vocab::terms().any(|term| term == name)
    };
    let unknown = reader.sh.iter().filter(|(name, _)| !is_known(name));
    let mut uses: Vec<_> = unknown
        .filter_map(|(&name, &id)| Some((first_use(reader, id)?, name)))
        .collect();
    uses.sort_by_key(|&(triple, name)| (reader.source.place(triple), name));
    let mut warnings = Vec::new();
    for (triple, name) in uses {
        let say = |message| reader.source.diagnostic(triple, message);
        if UNSUPPORTED.contains(&name) {
            return Err(Error::Shapes(Box::new(say(format!(
                "sh:{name} is not supported, so it cannot be evaluated"
            )))));
        }
        match nearest(name, reader.local(triple[1]) == Some(name)) {
            Some(near) => {
                return Err(Error::Shapes(Box::new(say(format!(
                    "sh:{name} is not a SHACL term; did you mean sh:{near}?"
                )))));
            }
            None => warnings.push(say(format!(
                "sh:{name} is not a SHACL term, and has no effect"
            ))),
        }
    }
    if let Some(triple) = reader.uses("entailment").into_iter().next() {
        return Err(reader.ill_formed(
            triple,
            &format!(
                "asks for {}, which is not supported",
                reader.show(triple[2])
            ),
        ));
    }
    check_namespace(reader)?;
    Ok(warnings)
}

/// A warning if a shape has, say, `ex:minCount`, which nothing in the graph describes.
pub(super) fn wrong_prefix(reader: &Reader<'_>, triple: Triple) -> Option<Diagnostic> {
    let name = local_name(reader.term(triple[1]).text());
    let is_slip = reader.local(triple[1]).is_none()
        && PARAMETERS.contains(&name)
        && reader.subjects("path", triple[1]).is_empty();
    (is_slip
        && reader
            .graph
            .triples([Some(triple[1]), None, None])
            .is_empty())
    .then(|| reader.remark(triple, &format!("has no effect; did you mean sh:{name}?")))
}

/// With `https` or without its `#`, the namespace would make every shape vanish.
fn check_namespace(reader: &Reader<'_>) -> Result<()> {
    let terms = reader.graph.dictionary();
    for id in terms.ids() {
        let Term::Iri(iri) = terms.term(id) else {
            continue;
        };
        let name = |namespace: &str, stem: &str| {
            iri.split_once(stem)
                .filter(|_| !iri.starts_with(namespace))
                .map(|(_, rest)| rest.trim_start_matches(['#', '/']))
        };
        let (vocabulary, namespace) = match (
            name(SH, "w3.org/ns/shacl"),
            name(DQS, "purl.org/cognite/dqs"),
        ) {
            (Some(name), _) if vocab::terms().any(|term| term == name) => ("SHACL", SH),
            (_, Some(name)) if !name.is_empty() => ("dqs", DQS),
            _ => continue,
        };
        if let Some(triple) = first_use(reader, id) {
            let message =
                format!("<{iri}> is not a {vocabulary} term: the namespace is <{namespace}>");
            return Err(Error::Shapes(Box::new(
                reader.source.diagnostic(triple, message),
            )));
        }
    }
    Ok(())
}

/// A term that the graph itself describes is an extension, not a slip.
fn first_use(reader: &Reader<'_>, id: TermId) -> Option<Triple> {
    let is_unsupported = reader
        .local(id)
        .is_some_and(|name| UNSUPPORTED.contains(&name));
    if !is_unsupported && !reader.graph.triples([Some(id), None, None]).is_empty() {
        return None;
    }
    let mut uses = reader.graph.triples([None, Some(id), None]);
    if !is_unsupported {
        uses.extend(reader.graph.triples([None, None, Some(id)]));
    }
    uses.into_iter()
        .min_by_key(|&triple| reader.source.place(triple))
}

/// A property is compared only with properties.
fn nearest(name: &str, is_property: bool) -> Option<&'static str> {
    let candidates =
        vocab::terms().filter(|term| !is_property || term.starts_with(char::is_lowercase));
    let distances = candidates.map(|term| {
        (
            strsim::damerau_levenshtein(&name.to_lowercase(), &term.to_lowercase()),
            strsim::damerau_levenshtein(name, term),
            term,
        )
    });
    distances
        .min()
        .filter(|&(distance, ..)| distance <= if name.len() > 5 { 2 } else { 1 })
        .map(|(.., term)| term)
}
