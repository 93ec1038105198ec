//! Works out, from the shapes alone, how a validation finds the nodes that it reads.
//!
//! This is for a caller who must fetch the data before validating it. A [`Footprint`] covers all
//! shapes and looks inside their SPARQL queries. A [`Reach`](crate::Reach) covers one class of
//! focus nodes in more detail, but assumes that a query may read anything.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::Shapes;
use crate::compiled_path::{CompiledPath, Step};
use crate::model::{Constants, ConstraintKind, Inference, Shape, ShapeId, Target};

/// How the shapes and their queries find the nodes that they read.
///
/// Where it is in doubt, a footprint overstates what is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The predicates that are followed from object to subject.
    pub backward: BTreeSet<String>,
    /// The predicates that SPARQL queries follow, in either direction.
    pub queried: BTreeSet<String>,
    /// Whether a node may be read that cannot be reached from the focus node along the predicates
    /// that the shapes name.
    pub is_unanchored: bool,
    /// Whether properties or classes that the shapes do not name may be read from a node other
    /// than the focus node.
    pub has_wildcard: bool,
}

impl Shapes {
    /// Returns how the shapes and their queries find the nodes that they read.
    pub fn footprint(&self) -> Footprint {
        // The queries' part was worked out when they were compiled.
        let mut footprint = self.constants.footprint.clone();

        let referenced_shapes = self.referenced_shapes();
        for (index, shape) in self.shapes.iter().enumerate() {
            let is_referenced = referenced_shapes.contains(&ShapeId(index));
            footprint.add_shape(shape, is_referenced, &self.constants);
        }

        // Ill-formed inference rules never run, so they read nothing.
        let inference_rules = self.inference_rules().unwrap_or_default();
        footprint.is_unanchored |= inference_rules
            .iter()
            .any(|rule| matches!(rule.body, Inference::Triple(_)));
        footprint
    }

    /// Returns the shapes that some constraint, such as `sh:node` or `sh:or`, refers to.
    fn referenced_shapes(&self) -> HashSet<ShapeId> {
        self.shapes
            .iter()
            .flat_map(|shape| &shape.constraints)
            .flat_map(|constraint| constraint.kind.shape_references())
            .map(|reference| reference.shape)
            .collect()
    }
}

impl Footprint {
    fn add_shape(&mut self, shape: &Shape, is_referenced: bool, constants: &Constants) {
        if let Some(path) = &shape.path {
            self.add_path(path, constants);
        }
        for target in &shape.targets {
            if let Target::ObjectsOf(predicate) = target {
                self.backward.insert(constants.text(*predicate).into());
            }
        }
        for constraint in &shape.constraints {
            match &constraint.kind {
                ConstraintKind::Equals(other)
                | ConstraintKind::Disjoint(other)
                | ConstraintKind::LessThan { other, .. } => self.add_path(other, constants),
                ConstraintKind::Closed { .. } => {
                    // `sh:closed` reads every property of its value nodes.
                    let applies_beyond_focus = shape.path.is_some() || is_referenced;
                    self.has_wildcard |= applies_beyond_focus;
                }
                ConstraintKind::UniqueValuesFor(_) | ConstraintKind::Expression(_) => {
                    self.is_unanchored = true;
                }
                _ => {}
            }
        }
    }

    /// Adds what following `path` reads.
    pub(crate) fn add_path(&mut self, path: &CompiledPath, constants: &Constants) {
        for step in path.steps() {
            match step {
                Step::Forward(_) => {}
                Step::Backward(predicate) => {
                    self.backward.insert(constants.text(*predicate).into());
                }
                Step::Except { .. } => {
                    self.is_unanchored = true;
                    self.has_wildcard = true;
                }
            }
        }
    }
}
