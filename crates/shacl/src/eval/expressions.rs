//! Evaluates node expressions, for `sh:expression` constraints and for triple rules.
//!
//! Throughout, `origin` is the triple of the shapes graph that declares the expression. Errors are
//! reported there.

use plimsoll_rdf::{TermId, Triple};

use super::{ConstraintCheck, Evaluator, ResultSink, sorted_unique};
use crate::error::Result;
use crate::model::NodeExpression;
use crate::sparql::{Callee, Stop};

/// The limit on [`Evaluator::combinations`]. Each combination is a function call, or an inferred
/// triple.
const MAX_COMBINATIONS: usize = 10_000_000;

impl<'a> Evaluator<'a> {
    /// Evaluates `sh:expression`. Fails for each value node for which the expression gives anything
    /// but the single node `true`.
    pub(super) fn check_expression(
        &mut self,
        check: ConstraintCheck<'a>,
        expression: &'a NodeExpression,
        values: &[TermId],
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        for &value in values {
            let nodes = self.evaluate_expression(expression, value, check.constraint.origin)?;
            if nodes != [self.boolean(true)] {
                self.fail(check, Some(value), sink);
            }
        }
        Ok(())
    }

    /// Returns the nodes that `expression` gives for `focus`, sorted and without repeats.
    fn evaluate_expression(
        &mut self,
        expression: &'a NodeExpression,
        focus: TermId,
        origin: Triple,
    ) -> Result<Vec<TermId>> {
        let mut nodes = Vec::new();
        match expression {
            NodeExpression::Focus => nodes.push(focus),
            NodeExpression::Constant(constant) => nodes.push(self.data.constant_id(*constant)),
            NodeExpression::Path(path, input) => {
                for node in self.evaluate_expression(input, focus, origin)? {
                    self.data.follow(path, node, &mut nodes);
                }
            }
            NodeExpression::Filter(shape, input) => {
                for node in self.evaluate_expression(input, focus, origin)? {
                    if self.conforms(*shape, node)? {
                        nodes.push(node);
                    }
                }
            }
            NodeExpression::Union(operands) => {
                nodes = self.evaluate_each(operands, focus, origin)?.concat();
            }
            NodeExpression::Intersection(operands) => {
                let mut sets = self.evaluate_each(operands, focus, origin)?;
                nodes = sets.pop().unwrap_or_default();
                nodes.retain(|node| sets.iter().all(|set| set.binary_search(node).is_ok()));
            }
            NodeExpression::Call(callee, operands) => {
                for arguments in self.combinations(operands, focus, origin)? {
                    nodes.extend(self.call_in_expression(callee, &arguments, focus, origin)?);
                }
            }
        }
        Ok(sorted_unique(nodes))
    }

    fn evaluate_each(
        &mut self,
        expressions: &'a [NodeExpression],
        focus: TermId,
        origin: Triple,
    ) -> Result<Vec<Vec<TermId>>> {
        expressions
            .iter()
            .map(|expression| self.evaluate_expression(expression, focus, origin))
            .collect()
    }

    /// Calls a function, with a fresh limit on its work. Returns `None` if it has no result.
    fn call_in_expression(
        &mut self,
        callee: &Callee,
        arguments: &[Option<TermId>],
        focus: TermId,
        origin: Triple,
    ) -> Result<Option<TermId>> {
        self.queries.reset_step_budget();
        match self.call(callee, arguments) {
            Ok(result) => Ok(result),
            Err(Stop::Enough) => Ok(None),
            Err(Stop::Failed(cause)) => Err(self.cannot_evaluate(origin, Some(focus), &cause)),
        }
    }

    /// Returns every way to choose one node from each of `expressions`. An expression that gives no
    /// nodes contributes `None` to every combination.
    pub(crate) fn combinations(
        &mut self,
        expressions: &'a [NodeExpression],
        focus: TermId,
        origin: Triple,
    ) -> Result<impl Iterator<Item = Vec<Option<TermId>>> + use<>> {
        let sets = self.evaluate_each(expressions, focus, origin)?;
        let mut count = 1_usize;
        for set in &sets {
            count = count.saturating_mul(set.len().max(1));
        }
        if count > MAX_COMBINATIONS {
            let cause = format!("its values make more than {MAX_COMBINATIONS} combinations");
            return Err(self.cannot_evaluate(origin, Some(focus), &cause));
        }
        Ok((0..count).map(move |index| nth_combination(&sets, index)))
    }
}

/// Returns one combination of `sets`, by reading `index` as a number that has a digit for each set.
fn nth_combination(sets: &[Vec<TermId>], index: usize) -> Vec<Option<TermId>> {
    let mut combination = Vec::with_capacity(sets.len());
    let mut remaining = index;
    for set in sets {
        let choice_count = set.len().max(1);
        combination.push(set.get(remaining % choice_count).copied());
        remaining /= choice_count;
    }
    combination
}
