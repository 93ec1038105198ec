//! Evaluates the constraints that compare a node with the other targets of its shape.
//!
//! They are `sh:uniqueValuesFor` and Cognite's `dqs:uniquenessConstraint`. Neither scans the
//! targets. Each follows a property backwards from one of the node's values, which finds the only
//! nodes that could be duplicates.
//!
//! Where a function *fails*, it records a validation result. It returns an error only if the
//! constraint cannot be evaluated.

use plimsoll_rdf::TermId;

use super::{ConstraintCheck, Evaluator, ResultSink, sorted_unique};
use crate::error::Result;
use crate::model::{Const, ShapeId};

/// The numbers of subjects to ask the graph for, in turn, when looking for two targets with one
/// value. The first few subjects nearly always decide it, however many there are in all.
const SUBJECT_LIMITS: [usize; 3] = [2, 64, usize::MAX];

/// A value of a property that must be unique among the targets of a shape.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct KeyValue {
    shape: ShapeId,
    property: TermId,
    value: TermId,
}

impl Evaluator<'_> {
    /// Evaluates `sh:uniqueValuesFor`. Fails once for each other target of the shape that has the
    /// same values as `node` for all of `properties`.
    pub(super) fn check_unique_values_for(
        &mut self,
        check: ConstraintCheck<'_>,
        properties: &[Const],
        node: TermId,
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        let properties: Vec<TermId> = properties
            .iter()
            .map(|&property| self.data.constant_id(property))
            .collect();
        let key = self.values_by_property(node, &properties);

        // A duplicate has every one of these values, so start from the one with fewest subjects.
        let rarest = properties
            .iter()
            .zip(&key)
            .filter_map(|(&property, values)| Some((property, *values.first()?)))
            .min_by_key(|&(property, value)| self.data.graph.count_subjects(property, value));
        let Some((property, value)) = rarest else {
            return Ok(());
        };

        for other in self.data.subjects(property, value) {
            let is_duplicate = other != node
                && self.values_by_property(other, &properties) == key
                && self.is_target(check.shape, other)?;
            if is_duplicate {
                self.fail(check, Some(other), sink);
            }
        }
        Ok(())
    }

    /// Returns the sorted values of `node` for each of `properties`.
    fn values_by_property(&mut self, node: TermId, properties: &[TermId]) -> Vec<Vec<TermId>> {
        properties
            .iter()
            .map(|&property| sorted_unique(self.data.objects(node, property)))
            .collect()
    }

    /// Evaluates `dqs:uniquenessConstraint`. Fails for each of the focus node's values of
    /// `property` that several targets of the shape have.
    pub(super) fn check_unique(
        &mut self,
        check: ConstraintCheck<'_>,
        property: Const,
        sink: &mut ResultSink<'_>,
    ) -> Result<()> {
        let property = self.data.constant_id(property);
        for value in self.data.objects(check.focus, property) {
            let key = KeyValue {
                shape: check.shape,
                property,
                value,
            };
            if self.is_duplicated(key)? {
                self.fail(check, Some(value), sink);
            }
        }
        Ok(())
    }

    /// Returns whether at least two targets of the shape have the value.
    ///
    /// A duplicated value is remembered. Otherwise each of its many nodes could search through all
    /// the others, which takes quadratic time.
    fn is_duplicated(&mut self, key: KeyValue) -> Result<bool> {
        if self.known_duplicates.contains(&key) {
            return Ok(true);
        }
        let graph = self.data.graph;
        for limit in SUBJECT_LIMITS {
            let mut subjects = self.data.take_buffer();
            graph.some_subjects(key.property, key.value, limit, &mut subjects);
            let is_duplicated = self.has_two_targets(key.shape, &subjects)?;
            let has_all_subjects = subjects.len() < limit;
            self.data.recycle(subjects);

            if is_duplicated {
                self.known_duplicates.insert(key);
                return Ok(true);
            }
            if has_all_subjects {
                break;
            }
        }
        Ok(false)
    }

    /// Returns whether at least two of `nodes` are targets of `shape`, with as few lookups as
    /// possible.
    fn has_two_targets(&mut self, shape: ShapeId, nodes: &[TermId]) -> Result<bool> {
        if nodes.len() < 2 {
            return Ok(false);
        }
        let mut target_count = 0;
        for &node in nodes {
            target_count += usize::from(self.is_target(shape, node)?);
            if target_count == 2 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
