//! Evaluates SPARQL expressions on a row, which holds the current value of each variable.
//!
//! `None` is SPARQL's error value, which makes a filter false and leaves a `BIND` unbound. A
//! [`Stop`] ends the whole query.

use std::cmp::Ordering;

use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId, TermRef};

use super::algebra::{Expr, Operator};
use super::run::{Flow, Row, Stop, was_enough};
use crate::eval::Evaluator;

impl<'a> Evaluator<'a> {
    /// Returns the value of an expression. Operators that give a boolean are in [`Self::truth`].
    pub(super) fn value(&mut self, expression: &'a Expr, row: &mut Row) -> Flow<Option<TermId>> {
        match expression {
            Expr::Term(operand) => Ok(self.operand_value(*operand, row)),
            Expr::Apply(Operator::If, operands) => match self.truth(&operands[0], row)? {
                Some(true) => self.value(&operands[1], row),
                Some(false) => self.value(&operands[2], row),
                None => Ok(None),
            },
            Expr::Apply(Operator::Volatile, operands) => self.value(&operands[0], row),
            Expr::Apply(Operator::Coalesce, operands) => {
                for operand in operands {
                    if let Some(value) = self.value(operand, row)? {
                        return Ok(Some(value));
                    }
                }
                Ok(None)
            }
            Expr::Apply(Operator::Call(callee), operands) => {
                let mut arguments = Vec::with_capacity(operands.len());
                for operand in operands {
                    arguments.push(self.value(operand, row)?);
                }
                self.call(callee, &arguments)
            }
            _ => {
                let truth = self.truth(expression, row)?;
                Ok(truth.map(|truth| self.boolean(truth)))
            }
        }
    }

    /// Returns the id of the literal `true` or `false`.
    pub(crate) fn boolean(&mut self, truth: bool) -> TermId {
        let lexical = if truth { "true" } else { "false" };
        self.data.terms.intern(Term::typed(lexical, xsd::BOOLEAN))
    }

    /// Returns the effective boolean value of an expression.
    pub(super) fn truth(&mut self, expression: &'a Expr, row: &mut Row) -> Flow<Option<bool>> {
        self.spend(1)?;
        match expression {
            Expr::Exists(index) => {
                let Some(query) = self.queries.running.last().copied() else {
                    return Ok(None);
                };
                let outcome = self.run(&query.plan.exists[*index], row, &mut |_, _| {
                    Err(Stop::Enough)
                });
                was_enough(outcome).map(Some)
            }
            Expr::Apply(Operator::Or, operands) => {
                any(operands, |operand| self.truth(operand, row))
            }
            Expr::Apply(Operator::And, operands) => {
                let is_any_false = any(operands, |operand| Ok(not(self.truth(operand, row)?)))?;
                Ok(not(is_any_false))
            }
            Expr::Apply(Operator::Not, operands) => Ok(not(self.truth(&operands[0], row)?)),
            Expr::Apply(Operator::Bound, operands) => {
                Ok(Some(self.value(&operands[0], row)?.is_some()))
            }
            Expr::Apply(Operator::Equal | Operator::In, operands) => {
                let left = self.value(&operands[0], row)?;
                any(&operands[1..], |operand| {
                    let right = self.value(operand, row)?;
                    Ok(self.are_equal(left, right))
                })
            }
            Expr::Apply(Operator::SameTerm, operands) => {
                let left = self.value(&operands[0], row)?;
                let right = self.value(&operands[1], row)?;
                Ok(left.zip(right).map(|(left, right)| left == right))
            }
            Expr::Apply(Operator::Compare { order, inclusive }, operands) => {
                let left = self.value(&operands[0], row)?;
                let right = self.value(&operands[1], row)?;
                Ok(self.have_order(left, right, *order, *inclusive))
            }
            Expr::Term(_)
            | Expr::Apply(
                Operator::If | Operator::Volatile | Operator::Coalesce | Operator::Call(_),
                _,
            ) => {
                let value = self.value(expression, row)?;
                Ok(value.and_then(|id| effective_boolean_value(self.data.term(id))))
            }
        }
    }

    /// Evaluates [`Operator::Compare`].
    fn have_order(
        &self,
        left: Option<TermId>,
        right: Option<TermId>,
        wanted: Ordering,
        inclusive: bool,
    ) -> Option<bool> {
        let left = Value::of(self.data.term(left?))?;
        let right = Value::of(self.data.term(right?))?;
        match left.compare_in_utc(&right) {
            Some(order) => Some(order == wanted || (inclusive && order.is_eq())),
            // A comparison with NaN is false, and not an error.
            None if left.is_numeric() && right.is_numeric() => Some(false),
            None => None,
        }
    }

    /// Evaluates `=`, which compares literals by value and all other terms by identity.
    fn are_equal(&self, left: Option<TermId>, right: Option<TermId>) -> Option<bool> {
        let left_term = self.data.term(left?);
        let right_term = self.data.term(right?);
        let is_same_term = left == right;
        let is_typed = |term: TermRef<'_>| matches!(term, Term::Literal { language: None, .. });
        if !is_typed(left_term) || !is_typed(right_term) {
            return Some(is_same_term);
        }

        let left_value = Value::of(left_term).filter(Value::is_ordered);
        let right_value = Value::of(right_term).filter(Value::is_ordered);
        match (left_value, right_value) {
            (Some(left), Some(right)) => Some(left.compare_in_utc(&right) == Some(Ordering::Equal)),
            _ if is_same_term => Some(true),
            // Different forms of an unknown datatype may be the same value.
            _ => None,
        }
    }
}

fn effective_boolean_value(term: TermRef<'_>) -> Option<bool> {
    let Term::Literal {
        lexical,
        datatype,
        language,
    } = term
    else {
        return None;
    };
    if language.is_some() {
        return Some(!lexical.is_empty());
    }
    if let Some(value) = Value::of(term) {
        return value.truth();
    }

    // An ill-typed number or boolean is false, while any other ill-typed literal is an error.
    // Every numeric and boolean datatype accepts one of these samples.
    let is_number_or_boolean = ["1", "-1"].into_iter().any(|sample| {
        Value::of(Term::typed(sample, datatype)).is_some_and(|value| value.truth().is_some())
    });
    is_number_or_boolean.then_some(false)
}

fn not(truth: Option<bool>) -> Option<bool> {
    truth.map(|truth| !truth)
}

/// SPARQL's three-valued "or": true if any test is, even where others are errors.
fn any<'e>(
    operands: &'e [Expr],
    mut test: impl FnMut(&'e Expr) -> Flow<Option<bool>>,
) -> Flow<Option<bool>> {
    let mut result = Some(false);
    for operand in operands {
        match test(operand)? {
            Some(true) => return Ok(Some(true)),
            Some(false) => {}
            None => result = None,
        }
    }
    Ok(result)
}
