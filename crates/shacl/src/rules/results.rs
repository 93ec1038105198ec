//! Reads the `dqs:RuleEngineResult`s out of the triples that rules have constructed.
//!
//! `dqs:` is Cognite's data-quality vocabulary. A *result* is a node of the class
//! `dqs:RuleEngineResult` that a rule constructs, whose `dqs:focusNode` is the node that it is
//! about.

use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Term, TermId, TermPool, TermRef, Triple};

use crate::RuleGraph;
use crate::triple::TripleExt;
use crate::vocab::{DQS, RESULT};

/// A `dqs:RuleEngineResult`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleResult {
    /// The result's IRI, or `None` if it is a blank node.
    pub iri: Option<String>,
    /// The value of `dqs:ruleId`.
    pub rule_id: String,
    /// The value of `dqs:focusNode`.
    pub focus_node: String,
    /// The value of `dqs:resultType`.
    pub result_type: Option<String>,
    /// The value of `dqs:resultValue`.
    pub value: Option<String>,
    /// The value of `dqs:resultPayload`.
    pub payload: Option<String>,
    /// The values of `dqs:causedBy`.
    pub causes: Vec<Cause>,
}

/// What a result names as its cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Another result of these rules. Its causes are left out.
    Result(RuleResult),
    /// The text of any other term.
    Other(String),
}

/// Why a node's rule results cannot be given. Terms are in N-Triples syntax.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleResultError {
    /// A rule could not be evaluated, or the base graph failed. This is [`Graph::fault`].
    #[error("{0}")]
    Lookup(String),
    /// A result lacks a property that it must have.
    #[error(
        "the result {result} has no dqs:{property}; \
         see that every solution of its rule binds one"
    )]
    MissingValue {
        /// The result's node.
        result: String,
        /// The local name of the property.
        property: &'static str,
    },
    /// A result has several values for a property that may have only one.
    #[error(
        "the result {result} has two values of dqs:{property}, {first} and {second}; \
         build its IRI from whatever tells them apart"
    )]
    ConflictingValues {
        /// The result's node.
        result: String,
        /// The local name of the property.
        property: &'static str,
        /// One of the values.
        first: String,
        /// Another of the values.
        second: String,
    },
}

impl RuleGraph<'_> {
    /// Returns the results that the rules construct for one node.
    ///
    /// # Errors
    /// Fails if a rule cannot be evaluated, or a result lacks a part or has two values for one.
    pub fn results(&self, node: TermId) -> Result<Vec<RuleResult>, RuleResultError> {
        self.run_all_rules(node);
        if let Some(message) = self.fault() {
            return Err(RuleResultError::Lookup(message));
        }

        let mut triples = Vec::new();
        for layer in &self.layers {
            triples.extend_from_slice(layer.inferred.borrow().triples_of_run(node));
        }
        triples.sort_unstable();
        triples.dedup();

        let mut results = Vec::new();
        for triples in triples.chunk_by(|a, b| a.subject() == b.subject()) {
            let description = Description {
                terms: self.terms(),
                triples,
            };
            let Some(mut result) = description.to_result()? else {
                continue;
            };
            for cause in description.objects("causedBy") {
                result.causes.push(self.cause(cause)?);
            }
            results.push(result);
        }
        Ok(results)
    }

    fn cause(&self, node: TermId) -> Result<Cause, RuleResultError> {
        let terms = self.terms();
        let mut triples = Vec::new();
        for layer in &self.layers {
            layer
                .inferred
                .borrow()
                .append_matching([Some(node), None, None], &mut triples);
        }
        triples.sort_unstable();

        // Several nodes may have constructed a named result, each with different values. The cause
        // is identified by its name, so one value of each `dqs:` property is enough.
        let is_named = terms.term(node).is_iri();
        triples.dedup_by(|a, b| {
            let is_same_property = a.predicate() == b.predicate();
            a == b
                || (is_named
                    && is_same_property
                    && terms.term(a.predicate()).text().starts_with(DQS))
        });

        let description = Description {
            terms,
            triples: &triples,
        };
        match description.to_result()? {
            Some(result) => Ok(Cause::Result(result)),
            None => Ok(Cause::Other(terms.term(node).text().into())),
        }
    }
}

/// The triples of one subject.
struct Description<'a, 'd> {
    terms: &'a TermPool<'d>,
    triples: &'a [Triple],
}

impl Description<'_, '_> {
    /// Returns the subject as a result without its causes, or `None` if it is not a result.
    fn to_result(&self) -> Result<Option<RuleResult>, RuleResultError> {
        let is_result = self.triples.iter().any(|&[_, predicate, object]| {
            self.terms.term(predicate) == Term::Iri(rdf::TYPE)
                && self.terms.term(object) == Term::Iri(RESULT)
        });
        if !is_result {
            return Ok(None);
        }
        let subject = self.subject();
        Ok(Some(RuleResult {
            iri: subject.is_iri().then(|| subject.text().into()),
            rule_id: self.required_text("ruleId")?,
            focus_node: self.required_text("focusNode")?,
            result_type: self.optional_text("resultType")?,
            value: self.optional_text("resultValue")?,
            payload: self.optional_text("resultPayload")?,
            causes: Vec::new(),
        }))
    }

    fn subject(&self) -> TermRef<'_> {
        debug_assert!(!self.triples.is_empty(), "a result has at least its type");
        self.terms.term(self.triples[0].subject())
    }

    /// Returns the values of the `dqs:` property with this local name.
    fn objects(&self, property: &'static str) -> impl Iterator<Item = TermId> {
        self.triples
            .iter()
            .filter(move |triple| {
                self.terms.term(triple.predicate()).text().strip_prefix(DQS) == Some(property)
            })
            .map(|triple| triple.object())
    }

    fn optional_text(&self, property: &'static str) -> Result<Option<String>, RuleResultError> {
        let mut values = self.objects(property).map(|id| self.terms.term(id));
        let Some(first) = values.next() else {
            return Ok(None);
        };
        if let Some(second) = values.next() {
            return Err(RuleResultError::ConflictingValues {
                result: self.subject().to_string(),
                property,
                first: first.to_string(),
                second: second.to_string(),
            });
        }
        Ok(Some(first.text().to_owned()))
    }

    fn required_text(&self, property: &'static str) -> Result<String, RuleResultError> {
        self.optional_text(property)?
            .ok_or_else(|| RuleResultError::MissingValue {
                result: self.subject().to_string(),
                property,
            })
    }
}
