//! Calls functions while a query runs, and implements those of [`Callee::Builtin`].
//!
//! A result of `None` is SPARQL's error value, as for an argument of the wrong type.
//!
//! A query has a budget of *steps*, so that it cannot run for ever. Calls `spend` from it. A
//! *declared* function is a `sh:SPARQLFunction` of the shapes graph.

use std::rc::Rc;

use plimsoll_rdf::vocab::{UNTYPED, xsd};
use plimsoll_rdf::{Term, TermId, TermRef, annotation_node};
use spargebra::algebra::Function as Standard;

use super::error::{InvalidPattern, MAX_TEXT_BYTES};
use super::library::as_number;
use super::run::{Flow, Row, Stop};
use super::{Callee, Function, QueryError};
use crate::eval::Evaluator;
use crate::pattern::Pattern;

/// The work that a call counts as, in steps of about one triple each.
const CALL_STEPS: usize = 20;
const PATTERN_COMPILATION_STEPS: usize = 1000;
const BYTES_READ_PER_STEP: usize = 16;
const BYTES_WRITTEN_PER_STEP: usize = 8;

const MAX_CACHED_PATTERNS: usize = 1000;

impl<'a> Evaluator<'a> {
    /// Calls a function. Only a declared function can be called with an unbound argument.
    pub(crate) fn call(&mut self, callee: &Callee, arguments: &Row) -> Flow<Option<TermId>> {
        let terms: Option<Vec<_>> = arguments
            .iter()
            .map(|&id| Some(self.argument(id?)))
            .collect();
        let reading_steps: usize = terms
            .iter()
            .flatten()
            .map(|term| term.text().len() / BYTES_READ_PER_STEP)
            .sum();
        self.spend(CALL_STEPS + reading_steps)?;

        let result = match (callee, terms.as_deref()) {
            (Callee::Declared(index), _) => {
                return self.call_declared(&self.shapes.functions[*index], arguments);
            }
            (_, None) => None,
            (Callee::Builtin(function), Some(terms)) => {
                return self.call_builtin(function, arguments, terms);
            }
            (Callee::Arithmetic(operation), Some(terms)) => operation.apply(terms)?,
            (Callee::Library(call), Some(terms)) => call.apply(terms)?,
            (Callee::Cast(call), Some(terms)) => match single_string(terms) {
                Some(text) => call.cast_string(text)?,
                None => call.apply(terms)?,
            },
            (Callee::Iri(_), Some([Term::Iri(_)])) => return Ok(arguments[0]),
            (Callee::Iri(base), Some(terms)) => {
                single_string(terms).and_then(|text| resolve_iri(text, base.as_deref()))
            }
            (Callee::Native(function), Some(terms)) => {
                function.0(terms).map_err(QueryError::NativeFunction)?
            }
        };

        let Some(result) = result else {
            return Ok(None);
        };
        self.spend_on_text(result.as_ref().text().len())?;
        Ok(Some(self.data.terms.intern(result.as_ref())))
    }

    /// Returns a term as functions see it: text of unknown type is a string.
    fn argument(&self, id: TermId) -> TermRef<'a> {
        match self.data.term(id) {
            Term::Literal {
                lexical,
                datatype: UNTYPED,
                ..
            } => Term::string(lexical),
            other => other,
        }
    }

    /// Checks the length of a computed text. The text stays in memory, so it counts as work.
    pub(super) fn spend_on_text(&mut self, bytes: usize) -> Flow {
        if bytes > MAX_TEXT_BYTES {
            return Err(QueryError::TextTooLong.into());
        }
        self.spend(bytes / BYTES_WRITTEN_PER_STEP)
    }

    fn call_declared(&mut self, function: &'a Function, arguments: &Row) -> Flow<Option<TermId>> {
        let mut parameters = function.required.iter().zip(arguments);
        if parameters.any(|(&is_required, argument)| is_required && argument.is_none()) {
            return Ok(None);
        }
        let Some(slot) = function.result else {
            let truth = self.ask(&function.query, arguments)?;
            return Ok(Some(self.boolean(truth)));
        };

        let mut result = None;
        self.query(&function.query, arguments, &mut |_, row| {
            result = row[slot];
            Err(Stop::Enough)
        })?;
        Ok(result)
    }

    /// Calls a builtin function. `ids` and `arguments` are the same values, all of them bound.
    fn call_builtin(
        &mut self,
        function: &Standard,
        ids: &Row,
        arguments: &[TermRef<'a>],
    ) -> Flow<Option<TermId>> {
        let terms = self.data.terms;
        let result = match (function, arguments) {
            (Standard::Str, [term]) if !term.is_blank() => terms.intern(Term::string(term.text())),
            (Standard::StrDt, [text, Term::Iri(datatype)]) if is_string(text) => {
                terms.intern(Term::typed(text.text(), datatype))
            }
            (Standard::Datatype, [Term::Literal { datatype, .. }]) => terms.iri(datatype),
            (Standard::IsIri, [term]) => self.boolean(term.is_iri()),
            (Standard::IsBlank, [term]) => self.boolean(term.is_blank()),
            (Standard::IsLiteral, [term]) => self.boolean(term.is_literal()),
            (Standard::IsNumeric, [term]) => self.boolean(as_number(*term).is_some()),
            (Standard::BNode, []) => self.new_blank_node(None),
            (Standard::BNode, [_]) => self.new_blank_node(ids[0]),
            (Standard::Now, []) => {
                let now = self.settings.now.ok_or(QueryError::NoTime)?;
                terms.intern(Term::typed(now, xsd::DATE_TIME))
            }
            (Standard::Regex, [text, ..]) if arguments.iter().all(is_text) => {
                let flags = ids.get(2).copied().flatten();
                let pattern = self.compiled_pattern(ids[1], flags)?;
                let is_match = pattern.is_match(text.text()).map_err(QueryError::from)?;
                self.boolean(is_match)
            }
            (Standard::Replace, _) if arguments.iter().all(is_text) => {
                return self.call_replace(ids, arguments);
            }
            _ => return Ok(None),
        };
        Ok(Some(result))
    }

    /// Calls `REPLACE(text, pattern, replacement, flags)`, whose flags are optional.
    fn call_replace(&mut self, ids: &Row, arguments: &[TermRef<'a>]) -> Flow<Option<TermId>> {
        let &[
            Term::Literal {
                lexical,
                datatype,
                language,
            },
            _,
            replacement,
            ..,
        ] = arguments
        else {
            return Ok(None);
        };
        // The flag `q` takes away the special meaning of `$` and `\` in the replacement.
        let is_verbatim = arguments
            .get(3)
            .is_some_and(|flags| flags.text().contains('q'));
        let replacement = if is_verbatim {
            replacement.text().replace('\\', "\\\\").replace('$', "\\$")
        } else {
            replacement.text().into()
        };

        let flags = ids.get(3).copied().flatten();
        let pattern = self.compiled_pattern(ids[1], flags)?;
        let replaced = pattern
            .replace(lexical, &replacement, MAX_TEXT_BYTES)
            .map_err(QueryError::from)?;
        self.spend_on_text(replaced.len())?;
        let result = Term::Literal {
            lexical: replaced.as_str(),
            datatype,
            language,
        };
        Ok(Some(self.data.terms.intern(result)))
    }

    fn compiled_pattern(
        &mut self,
        pattern: Option<TermId>,
        flags: Option<TermId>,
    ) -> Flow<Rc<Pattern>> {
        let key = (pattern, flags);
        if let Some(cached) = self.queries.patterns.get(&key) {
            return Ok(Rc::clone(cached));
        }

        let text = |id: Option<TermId>| id.map_or("", |id| self.data.term(id).text());
        let compiled = Pattern::new(text(pattern), text(flags)).map_err(|source| {
            let pattern = text(pattern).into();
            QueryError::InvalidPattern(Box::new(InvalidPattern { pattern, source }))
        })?;
        if self.queries.patterns.len() == MAX_CACHED_PATTERNS {
            self.queries.patterns.clear();
        }
        self.spend(PATTERN_COMPILATION_STEPS)?;

        let compiled = Rc::new(compiled);
        self.queries.patterns.insert(key, Rc::clone(&compiled));
        Ok(compiled)
    }

    /// Makes a blank node. Its label is built from the focus node, and from `name` or else a
    /// count, so that it does not depend on which thread runs the query.
    pub(crate) fn new_blank_node(&mut self, name: Option<TermId>) -> TermId {
        self.queries.blank_node_count += 1;
        let suffix = match name {
            // A name can be any text, so the label takes a hash of it.
            Some(name) => annotation_node([self.data.term(name); 3])
                .as_ref()
                .text()
                .into(),
            None => self.queries.blank_node_count.to_string(),
        };
        let focus = self.queries.focus.map_or(0, TermId::index);
        let label = format!("new{}-{focus}-{suffix}", self.settings.round);
        self.data.terms.intern(Term::Blank(&label))
    }
}

/// Returns `None` if the text is not a valid IRI, which SPARQL makes an error value.
fn resolve_iri(text: &str, base: Option<&oxiri::Iri<String>>) -> Option<Term> {
    let iri = match base {
        Some(base) => base.resolve(text),
        None => oxiri::Iri::parse(text.to_owned()),
    };
    Some(Term::Iri(iri.ok()?.into_inner()))
}

/// Returns the text of the only argument, if that is an `xsd:string`.
fn single_string<'t>(arguments: &[TermRef<'t>]) -> Option<&'t str> {
    match arguments {
        [term] if is_string(term) => Some(term.text()),
        _ => None,
    }
}

fn is_string(term: &TermRef<'_>) -> bool {
    matches!(
        term,
        Term::Literal {
            datatype: xsd::STRING,
            ..
        }
    )
}

/// Returns whether the term is a string, with or without a language.
fn is_text(term: &TermRef<'_>) -> bool {
    is_string(term)
        || matches!(
            term,
            Term::Literal {
                language: Some(_),
                ..
            }
        )
}
