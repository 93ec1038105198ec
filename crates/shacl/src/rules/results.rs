//! Reads the `dqs:RuleEngineResult`s out of what the rules have constructed.

use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Term, TermId, Triple};

use crate::RuleGraph;
use crate::vocab::{DQS, RESULT};

/// A `dqs:RuleEngineResult`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleResult {
    /// `None` for a blank node.
    pub iri: Option<String>,
    /// Its `dqs:ruleId`.
    pub rule_id: String,
    /// Its `dqs:focusNode`.
    pub focus_node: String,
    /// Its `dqs:resultType`.
    pub result_type: Option<String>,
    /// Its `dqs:resultValue`.
    pub value: Option<String>,
    /// Its `dqs:resultPayload`.
    pub payload: Option<String>,
    /// Its `dqs:causedBy`.
    pub causes: Vec<Cause>,
}

/// What a result names as its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A result of these rules, without its own causes.
    Result(RuleResult),
    /// Any other term, by its text.
    Other(String),
}

impl RuleGraph<'_> {
    /// The results that the rules construct for one node.
    ///
    /// # Errors
    /// If a rule cannot be evaluated, or a result lacks a part or has two values for one.
    pub fn results(&self, node: TermId) -> Result<Vec<RuleResult>, String> {
        self.run_all(node);
        let mut triples = Vec::new();
        for facts in self.layers.iter().map(|layer| layer.facts.borrow()) {
            triples.extend_from_slice(
                &facts.triples[facts.runs.get(&node).cloned().unwrap_or_default()],
            );
        }
        triples.sort_unstable();
        triples.dedup();
        let results = triples
            .chunk_by(|a, b| a[0] == b[0])
            .filter_map(|own| self.result(own, true).transpose())
            .collect();
        self.fault().map_or(results, Err)
    }

    /// `triples` have one subject.
    fn result(&self, triples: &[Triple], with_causes: bool) -> Result<Option<RuleResult>, String> {
        let term = |id| self.terms().term(id);
        if !triples.iter().any(|triple| {
            term(triple[1]) == Term::Iri(rdf::TYPE) && term(triple[2]) == Term::Iri(RESULT)
        }) {
            return Ok(None);
        }
        let subject = term(triples[0][0]);
        let all = |name: &'static str| {
            triples
                .iter()
                .filter(move |triple| term(triple[1]).text().strip_prefix(DQS) == Some(name))
                .map(|triple| triple[2])
        };
        let one = |name| match Vec::from_iter(all(name).map(term))[..] {
            [first, second, ..] => Err(format!(
                "the result {subject} has two values of dqs:{name}, {first} and {second}; build its IRI from whatever tells them apart"
            )),
            ref values => Ok(values.first().map(|value| value.text().to_owned())),
        };
        let required = |name| {
            one(name)?.ok_or_else(|| {
                format!(
                    "the result {subject} has no dqs:{name}; see that every solution of its rule binds one"
                )
            })
        };
        let cause = |node: TermId| {
            let mut own = Vec::new();
            for facts in self.layers.iter().map(|layer| layer.facts.borrow()) {
                own.extend(
                    facts.places[0]
                        .get(&node)
                        .into_iter()
                        .flatten()
                        .map(|&place| facts.triples[place]),
                );
            }
            own.sort_unstable();
            // Several nodes may have constructed a named result, each with a value. Its name does not rest on that.
            own.dedup_by(|a, b| {
                a == b || a[1] == b[1] && term(node).is_iri() && term(a[1]).text().starts_with(DQS)
            });
            Ok(self
                .result(&own, false)?
                .map_or_else(|| Cause::Other(term(node).text().into()), Cause::Result))
        };
        Ok(Some(RuleResult {
            iri: subject.is_iri().then(|| subject.text().into()),
            rule_id: required("ruleId")?,
            focus_node: required("focusNode")?,
            result_type: one("resultType")?,
            value: one("resultValue")?,
            payload: one("resultPayload")?,
            causes: all("causedBy")
                .filter(|_| with_causes)
                .map(cause)
                .collect::<Result<_, String>>()?,
        }))
    }
}
