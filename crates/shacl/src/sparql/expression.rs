//! Evaluates expressions. `None` is SPARQL's error, which makes a filter false; a [`Stop`](super::Stop) ends the query.

use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermId, TermRef};

use super::algebra::{Expr, Operator};
use super::run::{Flow, Row, Stop};
use super::tables::was_enough;
use crate::eval::Evaluator;

impl<'a> Evaluator<'a> {
    pub(super) fn value(&mut self, expression: &'a Expr, row: &mut Row) -> Flow<Option<TermId>> {
        match expression {
            Expr::Term(at) => Ok(self.value_at(*at, row)),
            Expr::Apply(Operator::If, parts) => match self.truth(&parts[0], row)? {
                Some(condition) => self.value(&parts[if condition { 1 } else { 2 }], row),
                None => Ok(None),
            },
            Expr::Apply(Operator::Afresh, parts) => self.value(&parts[0], row),
            Expr::Apply(Operator::Coalesce, parts) => parts
                .iter()
                .find_map(|part| self.value(part, row).transpose())
                .transpose(),
            Expr::Apply(Operator::Call(callee), parts) => {
                let arguments = parts
                    .iter()
                    .map(|part| self.value(part, row))
                    .collect::<Flow<Vec<_>>>()?;
                self.call(callee, &arguments)
            }
            _ => Ok(self
                .truth(expression, row)?
                .map(|truth| self.boolean(truth))),
        }
    }

    pub(crate) fn boolean(&mut self, truth: bool) -> TermId {
        self.data.terms.intern(Term::typed(
            if truth { "true" } else { "false" },
            xsd::BOOLEAN,
        ))
    }

    /// The effective boolean value.
    pub(super) fn truth(&mut self, expression: &'a Expr, row: &mut Row) -> Flow<Option<bool>> {
        self.spend(1)?;
        Ok(match expression {
            Expr::Exists(number) => {
                let Some(query) = self.queries.running.last().copied() else {
                    return Ok(None);
                };
                Some(was_enough(self.run(
                    &query.exists[*number],
                    row,
                    &mut |_, _| Err(Stop::Enough),
                ))?)
            }
            Expr::Apply(Operator::Or, parts) => any(parts, |part| self.truth(part, row))?,
            Expr::Apply(Operator::And, parts) => {
                any(parts, |part| Ok(self.truth(part, row)?.map(|truth| !truth)))?
                    .map(|failed| !failed)
            }
            Expr::Apply(Operator::Not, parts) => self.truth(&parts[0], row)?.map(|truth| !truth),
            Expr::Apply(Operator::Bound, parts) => Some(self.value(&parts[0], row)?.is_some()),
            Expr::Apply(Operator::Equal | Operator::In, parts) => {
                let own = self.value(&parts[0], row)?;
                any(&parts[1..], |part| {
                    Ok(own
                        .zip(self.value(part, row)?)
                        .and_then(|(a, b)| self.are_equal(a, b)))
                })?
            }
            Expr::Apply(Operator::SameTerm, parts) => self
                .value(&parts[0], row)?
                .zip(self.value(&parts[1], row)?)
                .map(|(a, b)| a == b),
            Expr::Apply(Operator::Compare { side, inclusive }, parts) => {
                let [a, b] = [self.value(&parts[0], row)?, self.value(&parts[1], row)?]
                    .map(|id| Value::of(self.data.term(id?)));
                a.zip(b).and_then(|(a, b)| match a.compare_in_utc(&b) {
                    Some(order) => Some(order == *side || *inclusive && order.is_eq()),
                    // Not a number is less than nothing, and that is no error.
                    None => (a.is_numeric() && b.is_numeric()).then_some(false),
                })
            }
            Expr::Term(_)
            | Expr::Apply(
                Operator::If | Operator::Afresh | Operator::Coalesce | Operator::Call(_),
                _,
            ) => self
                .value(expression, row)?
                .and_then(|id| effective_truth(self.data.term(id))),
        })
    }

    fn are_equal(&self, a: TermId, b: TermId) -> Option<bool> {
        let terms = [a, b].map(|id| self.data.term(id));
        if terms
            .iter()
            .any(|term| !matches!(term, Term::Literal { language: None, .. }))
        {
            return Some(a == b);
        }
        match terms.map(|term| Value::of(term).filter(Value::is_ordered)) {
            [Some(x), Some(y)] => Some(x.compare_in_utc(&y).is_some_and(|order| order.is_eq())),
            // Different forms of an unknown datatype may be the same value.
            _ => (a == b).then_some(true),
        }
    }
}

fn effective_truth(term: TermRef<'_>) -> Option<bool> {
    let Term::Literal {
        lexical,
        datatype,
        language,
    } = term
    else {
        return None;
    };
    // An ill-typed number or boolean is false, where any other ill-typed literal is an error.
    let has_truth = || {
        ["1", "-1"].into_iter().any(|sample| {
            Value::of(Term::typed(sample, datatype)).is_some_and(|value| value.truth().is_some())
        })
    };
    if language.is_some() {
        Some(!lexical.is_empty())
    } else {
        Value::of(term).map_or_else(|| has_truth().then_some(false), |value| value.truth())
    }
}

/// True if any part is, even where others are errors.
fn any<'e>(
    parts: &'e [Expr],
    mut test: impl FnMut(&'e Expr) -> Flow<Option<bool>>,
) -> Flow<Option<bool>> {
    let mut verdict = Some(false);
    for part in parts {
        match test(part)? {
            Some(true) => return Ok(Some(true)),
            Some(false) => {}
            None => verdict = None,
        }
    }
    Ok(verdict)
}
