//! Node expressions.

use plimsoll_rdf::{TermId, Triple};

use super::{Evaluator, sorted};
use crate::error::Result;
use crate::model::NodeExpression;
use crate::sparql::Stop;

/// A function is called for each combination of its arguments' values, and a triple rule infers one triple for each.
const MAX_COMBINATIONS: usize = 10_000_000;

impl<'a> Evaluator<'a> {
    /// The expression's nodes, sorted. `origin` declares it.
    pub(crate) fn nodes(
        &mut self,
        expression: &'a NodeExpression,
        focus: TermId,
        origin: Triple,
    ) -> Result<Vec<TermId>> {
        let mut nodes = Vec::new();
        match expression {
            NodeExpression::Focus => nodes.push(focus),
            NodeExpression::Constant(constant) => nodes.push(self.data.id(*constant)),
            NodeExpression::Path(route, input) => self
                .nodes(input, focus, origin)?
                .into_iter()
                .for_each(|node| self.data.follow(route, node, &mut nodes)),
            NodeExpression::Filter(shape, input) => {
                for node in self.nodes(input, focus, origin)? {
                    nodes.extend(self.conforms(*shape, node)?.then_some(node));
                }
            }
            NodeExpression::Union(parts) => nodes = self.each(parts, focus, origin)?.concat(),
            NodeExpression::Intersection(parts) => {
                let mut sets = self.each(parts, focus, origin)?;
                nodes = sets.pop().unwrap_or_default();
                nodes.retain(|node| sets.iter().all(|set| set.binary_search(node).is_ok()));
            }
            NodeExpression::Call(callee, arguments) => {
                for arguments in self.combinations(arguments, focus, origin)? {
                    self.queries.start_afresh();
                    match self.call(callee, &arguments) {
                        Err(Stop::Failed(cause)) => {
                            return Err(self.cannot_evaluate(origin, Some(focus), &cause));
                        }
                        result => nodes.extend(result.ok().flatten()),
                    }
                }
            }
        }
        Ok(sorted(nodes))
    }

    fn each(
        &mut self,
        parts: &'a [NodeExpression],
        focus: TermId,
        origin: Triple,
    ) -> Result<Vec<Vec<TermId>>> {
        parts
            .iter()
            .map(|part| self.nodes(part, focus, origin))
            .collect()
    }

    /// Every way to take one node from each expression, with `None` for one that has no nodes.
    pub(crate) fn combinations(
        &mut self,
        parts: &'a [NodeExpression],
        focus: TermId,
        origin: Triple,
    ) -> Result<impl Iterator<Item = Vec<Option<TermId>>> + use<>> {
        let sets = self.each(parts, focus, origin)?;
        let count = sets
            .iter()
            .fold(1_usize, |count, set| count.saturating_mul(set.len().max(1)));
        if count > MAX_COMBINATIONS {
            return Err(self.cannot_evaluate(
                origin,
                Some(focus),
                &format!("its values make more than {MAX_COMBINATIONS} combinations"),
            ));
        }
        Ok((0..count).map(move |mut number| {
            let pick = |set: &Vec<TermId>| {
                let at = number % set.len().max(1);
                number /= set.len().max(1);
                set.get(at).copied()
            };
            sets.iter().map(pick).collect()
        }))
    }
}
