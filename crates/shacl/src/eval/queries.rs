//! Evaluates SPARQL-based constraints, and turns their solutions into validation results.
//!
//! A solution can fill in its result through the variables `?value`, `?path` and `?message`, and
//! through those that message templates and result annotations name.
//!
//! A variable's *slot* is its index in a row of values. A *pre-bound* variable, such as `$this`,
//! has its value before the query starts. Where a function *fails*, it records a validation result.
//! It returns an error only if the constraint cannot be evaluated.

use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId, TermRef};

use super::{ConstraintCheck, Evaluator, ResultSink};
use crate::Path;
use crate::error::Result;
use crate::model::{ResultAnnotation, SparqlConstraint};
use crate::report::ResultExtras;
use crate::sparql::{Query, QueryError, Row, Stop};

/// The limit on the results of one query for one focus node. All of them stay in memory until the
/// report is written.
const MAX_RESULTS: usize = 1_000_000;

/// The position of `$value` among the pre-bound variables of an `ASK` validator.
const VALUE_SLOT: usize = 1;

impl<'a> Evaluator<'a> {
    pub(super) fn check_sparql(
        &mut self,
        check: ConstraintCheck<'a>,
        constraint: &'a SparqlConstraint,
        values: &[TermId],
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        // The order is that in which the compiler named the pre-bound variables.
        let mut pre_bound = Vec::with_capacity(2 + constraint.constants.len());
        pre_bound.push(Some(check.focus));
        if constraint.is_ask {
            // This is `$value`, which is set for each value node in turn.
            pre_bound.push(None);
        }
        for &constant in &constraint.constants {
            pre_bound.push(Some(self.data.constant_id(constant)));
        }

        // New blank nodes are numbered for each focus node, so labels do not depend on the thread.
        self.queries.start_focus_node(check.focus);
        if constraint.is_ask {
            self.check_ask(check, constraint, &mut pre_bound, values, sink)
        } else {
            self.check_select(check, constraint, &pre_bound, sink)
        }
    }

    /// Fails for each value node for which the `ASK` query is false.
    fn check_ask(
        &mut self,
        check: ConstraintCheck<'a>,
        constraint: &'a SparqlConstraint,
        pre_bound: &mut Row,
        values: &[TermId],
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        let origin = check.constraint.origin;
        for &value in values {
            if self.can_stop_early(sink) {
                break;
            }
            pre_bound[VALUE_SLOT] = Some(value);
            let passes = self
                .ask(&constraint.query, pre_bound)
                .map_err(|cause| self.cannot_evaluate(origin, Some(check.focus), &cause))?;
            if !passes {
                self.fail_with_solution(check, constraint, Some(value), pre_bound, sink);
            }
        }
        Ok(())
    }

    /// Fails for each solution of the `SELECT` query.
    fn check_select(
        &mut self,
        check: ConstraintCheck<'a>,
        constraint: &'a SparqlConstraint,
        pre_bound: &Row,
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        let mut solution_count = 0;
        let outcome = self.query(&constraint.query, pre_bound, &mut |evaluator, row| {
            solution_count += 1;
            if solution_count > MAX_RESULTS {
                return Err(QueryError::TooManyResults { limit: MAX_RESULTS }.into());
            }
            evaluator.report_select_solution(check, constraint, row, sink)
        });
        let origin = check.constraint.origin;
        outcome.map_err(|cause| self.cannot_evaluate(origin, Some(check.focus), &cause))
    }

    /// Records one solution of a `SELECT` query as a failure, and says whether the query goes on.
    fn report_select_solution(
        &mut self,
        check: ConstraintCheck<'_>,
        constraint: &SparqlConstraint,
        row: &Row,
        sink: &mut ResultSink<'_>,
    ) -> Result<(), Stop> {
        // A query binds `?failure` to true to say that it could not decide.
        if let Some(slot) = constraint.failure_slot
            && let Some(failure) = row[slot]
            && let Some(failure) = Value::of(self.data.term(failure))
            && failure.truth() == Some(true)
        {
            return Err(QueryError::ReportedFailure.into());
        }

        let mut value = constraint.query.slot("value").and_then(|slot| row[slot]);
        let is_node_shape = self.shapes.shape(check.shape).path.is_none();
        if value.is_none() && is_node_shape {
            value = Some(check.focus);
        }
        self.fail_with_solution(check, constraint, value, row, sink);

        // A query that returns `?failure` runs to its end, since any later solution may bind it.
        if self.can_stop_early(sink) && constraint.failure_slot.is_none() {
            return Err(Stop::Enough);
        }
        Ok(())
    }

    fn fail_with_solution(
        &mut self,
        check: ConstraintCheck<'_>,
        constraint: &SparqlConstraint,
        value: Option<TermId>,
        row: &Row,
        sink: &mut ResultSink<'_>,
    ) {
        self.fail_with_extras(check, value, sink, |evaluator| {
            let solution = Solution {
                evaluator,
                query: &constraint.query,
                row,
            };
            Some(ResultExtras {
                path: solution.result_path(),
                messages: solution.messages(&check.constraint.rule.messages),
                annotations: solution.annotations(&constraint.annotations),
                details: Vec::new(),
            })
        });
    }
}

/// One solution of a query, whose variables can be read by name.
struct Solution<'s, 'a> {
    evaluator: &'s Evaluator<'a>,
    query: &'s Query,
    /// The values by slot. For an `ASK` query, this has only the pre-bound variables.
    row: &'s Row,
}

impl<'a> Solution<'_, 'a> {
    /// Returns the value of a variable, or `None` if it is unbound.
    fn get(&self, variable: &str) -> Option<TermRef<'a>> {
        let slot = self.query.slot(variable)?;
        let id = self.row.get(slot).copied().flatten()?;
        Some(self.evaluator.data.term(id))
    }

    fn result_path(&self) -> Option<Path> {
        match self.get("path")? {
            Term::Iri(iri) => Some(Path::Predicate(iri.into())),
            _ => None,
        }
    }

    /// Returns the value of `?message`, or else the `templates` with their variables filled in.
    fn messages(&self, templates: &[Term]) -> Vec<Term> {
        if let Some(message) = self.get("message") {
            return vec![message.into_owned()];
        }
        let mut messages = templates.to_vec();
        for message in &mut messages {
            if let Term::Literal { lexical, .. } = message {
                *lexical = self.fill_template(lexical);
            }
        }
        messages
    }

    /// Replaces each `{?name}` and `{$name}` whose variable is bound. This takes a single pass, so
    /// that a value is never read as a template itself.
    fn fill_template(&self, template: &str) -> String {
        let mut pieces = template.split('{');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            if let Some(placeholder) = piece.strip_prefix(['?', '$'])
                && let Some((variable, rest)) = placeholder.split_once('}')
                && let Some(value) = self.get(variable)
            {
                if value.is_literal() {
                    text.push_str(value.text());
                } else {
                    text.push_str(&self.evaluator.shapes.prefixes().shorten(value));
                }
                text.push_str(rest);
            } else {
                text.push('{');
                text.push_str(piece);
            }
        }
        text
    }

    /// Returns the IRI and the value of each property that the `declared` annotations add.
    fn annotations(&self, declared: &[ResultAnnotation]) -> Vec<(String, Term)> {
        let mut annotations = Vec::new();
        for annotation in declared {
            let values = match self.get(&annotation.variable) {
                Some(value) => vec![value.into_owned()],
                None => annotation.defaults.clone(),
            };
            for value in values {
                annotations.push((annotation.property.clone(), value));
            }
        }
        annotations
    }
}
