//! Which nodes a shape validates: all of them at once, or asked of one node.

use std::sync::Arc;

use plimsoll_rdf::{Pattern, TermId, Triple};

use super::{Evaluator, sorted};
use crate::error::Result;
use crate::model::{QueryTarget, ShapeId, Target};

impl<'a> Evaluator<'a> {
    /// The shape's focus nodes, sorted.
    pub(crate) fn focus_nodes(&mut self, shape: ShapeId) -> Result<Vec<TermId>> {
        let mut nodes = Vec::new();
        for target in &self.shapes.shape(shape).targets {
            match *target {
                Target::Nodes(set) => nodes.extend(self.data.set(set).iter()),
                Target::Class(class) => {
                    let class = self.data.id(class);
                    for &class in self.data.subclasses(class).iter() {
                        nodes.extend(
                            self.selected([None, Some(self.data.rdf_type), Some(class)], 0),
                        );
                    }
                }
                Target::SubjectsOf(predicate) | Target::ObjectsOf(predicate) => {
                    let pattern = [None, Some(self.data.id(predicate)), None];
                    nodes.extend(self.selected(
                        pattern,
                        if matches!(target, Target::SubjectsOf(_)) {
                            0
                        } else {
                            2
                        },
                    ));
                }
                Target::Query(ref target) => {
                    let selected = self
                        .select_nodes(target)
                        .map_err(|cause| self.cannot_evaluate(target.origin, None, &cause))?;
                    nodes.extend(selected);
                }
                Target::Where(condition) => {
                    for node in sorted(
                        self.selected([None; 3], 0)
                            .chain(self.selected([None; 3], 2))
                            .collect(),
                    ) {
                        if self.conforms(condition, node)? {
                            nodes.push(node);
                        }
                    }
                }
            }
        }
        Ok(sorted(nodes))
    }

    pub(crate) fn is_target(&mut self, shape: ShapeId, node: TermId) -> Result<bool> {
        for target in &self.shapes.shape(shape).targets {
            let selected = match *target {
                Target::Nodes(set) => self.data.set(set).binary_search(&node).is_ok(),
                Target::Class(class) => {
                    let class = self.data.id(class);
                    let below = self.data.subclasses(class);
                    // The narrower the question, the less a verdict rests on.
                    self.selected(
                        [
                            Some(node),
                            Some(self.data.rdf_type),
                            (below.len() == 1).then_some(class),
                        ],
                        2,
                    )
                    .any(|own| below.binary_search(&own).is_ok())
                }
                Target::SubjectsOf(predicate) => {
                    let predicate = self.data.id(predicate);
                    self.any([Some(node), Some(predicate), None])
                }
                Target::ObjectsOf(predicate) => {
                    let predicate = self.data.id(predicate);
                    self.any([None, Some(predicate), Some(node)])
                }
                Target::Query(ref target) => {
                    let selections = Arc::clone(&self.selections);
                    let selected = selections[target.number].get_or_init(|| {
                        let mut terms: Vec<_> = self
                            .select_nodes(target)?
                            .into_iter()
                            .map(|id| self.data.term(id).into_owned())
                            .collect();
                        terms.sort_unstable();
                        // Other threads rely on this answer, and cannot see this one's faults.
                        self.data.graph.fault().map_or(Ok(terms), Err)
                    });
                    let selected = selected
                        .as_ref()
                        .map_err(|cause| self.cannot_evaluate(target.origin, None, cause))?;
                    selected
                        .binary_search_by(|term| term.as_ref().cmp(&self.data.term(node)))
                        .is_ok()
                }
                Target::Where(condition) => {
                    self.is_in_data(node) && self.conforms(condition, node)?
                }
            };
            if selected {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A node that only the background mentions is left out.
    fn select_nodes(&mut self, target: &'a QueryTarget) -> Result<Vec<TermId>, String> {
        let (pre_bound, mut nodes) = (
            Vec::from_iter(
                target
                    .constants
                    .iter()
                    .map(|&constant| Some(self.data.id(constant))),
            ),
            Vec::new(),
        );
        self.query(&target.query, &pre_bound, &mut |_, row| {
            nodes.extend(row[target.this]);
            Ok(())
        })?;
        let mut nodes = sorted(nodes);
        nodes.retain(|&node| {
            self.is_in_data(node) || self.data.triples([Some(node), None, None]).is_empty()
        });
        Ok(nodes)
    }

    fn selects(&self, triple: Triple) -> bool {
        self.settings.targets_background || !self.data.graph.is_background(triple)
    }

    fn is_in_data(&self, node: TermId) -> bool {
        self.any([Some(node), None, None]) || self.any([None, None, Some(node)])
    }

    fn any(&self, pattern: Pattern) -> bool {
        self.selected(pattern, 0).next().is_some()
    }

    /// One position of each matching triple that is not background.
    fn selected(&self, pattern: Pattern, position: usize) -> impl Iterator<Item = TermId> {
        let triples = self.data.triples(pattern).into_iter();
        triples
            .filter(|&triple| self.selects(triple))
            .map(move |triple| triple[position])
    }
}
