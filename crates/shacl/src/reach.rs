//! Works out, from the shapes alone, which predicates the validation of a node may read.
//!
//! The analysis starts at the shapes that may target the node, and follows their paths and their
//! references to other shapes. Unlike a [`Footprint`](crate::Footprint), it does not look inside
//! SPARQL queries.

use std::collections::BTreeSet;

use foldhash::HashSet;

use crate::Shapes;
use crate::compiled_path::{CompiledPath, Step};
use crate::model::{Const, ConstraintKind, InferenceRule, Shape, ShapeId, Target};
use crate::rules::About;

/// What the validation of a focus node may read, given that the node is not a literal.
///
/// Where it is in doubt, a reach overstates what is read. Predicates and classes are IRIs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reach {
    /// The predicates that may be followed from subject to object.
    pub forward: BTreeSet<String>,
    /// The forward predicates that are read from the focus node itself.
    pub direct: BTreeSet<String>,
    /// The forward predicates that may be read from another node, or as part of a longer path.
    pub indirect: BTreeSet<String>,
    /// The predicates by which `sh:targetSubjectsOf` selects focus nodes.
    pub target_predicates: BTreeSet<String>,
    /// The forward predicates whose values `sh:lessThan` or `sh:lessThanOrEquals` compares with
    /// other values.
    pub compared: BTreeSet<String>,
    /// The predicates that may be followed from object to subject, where the object is not a
    /// literal.
    pub backward: BTreeSet<String>,
    /// The classes whose instances a uniqueness constraint may search for duplicates.
    pub unique_classes: BTreeSet<String>,
    /// The types of the edges that may be counted.
    pub edge_types: BTreeSet<String>,
    /// Whether anything at all may be read, for instance by a query, or by following a predicate
    /// backwards from a node that may be a literal.
    pub is_unbounded: bool,
}

impl Shapes {
    /// Returns what validation may read for a node whose only class is `class`, in data without
    /// subclasses. If `class` is `None`, the node may have any class.
    pub fn reach(&self, class: Option<&str>) -> Reach {
        let mut analysis = ReachAnalysis {
            shapes: self,
            reach: Reach::default(),
            pending: Vec::new(),
        };
        for (shape, target) in self.targets() {
            if self.may_select(target, class) {
                analysis.add_target(shape, target);
            }
        }

        // Ill-formed inference rules never run, so they read nothing.
        let inference_rules = self.inference_rules().unwrap_or_default();
        analysis.reach.is_unbounded |= inference_rules
            .iter()
            .any(|rule| self.may_affect(rule, class));

        let mut seen = HashSet::default();
        while let Some((shape, focus)) = analysis.pending.pop() {
            if seen.insert((shape, focus)) {
                analysis.add_shape(self.shape(shape), focus);
            }
        }
        analysis.reach
    }

    /// Returns whether an inference rule may run for a node of `class`, or may infer triples that
    /// the node's validation reads. Triples that only describe a rule's result, a
    /// `dqs:RuleEngineResult`, do not count as such.
    fn may_affect(&self, rule: &InferenceRule, class: Option<&str>) -> bool {
        let targets = &self.shape(rule.shape).targets;
        if targets.iter().any(|target| self.may_select(target, class)) {
            return true;
        }
        let outputs = self.outputs(rule);
        outputs.iter().any(|output| output.about != About::Result)
    }
}

/// What is known about the nodes that a shape or a path is applied to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NodeRole {
    /// The node at which validation started.
    Start,
    /// The subject of some triple, and therefore not a literal.
    Resource,
    /// Any term, including a literal.
    Any,
}

struct ReachAnalysis<'a> {
    shapes: &'a Shapes,
    reach: Reach,
    /// The shapes that are still to be visited, each with the role of its focus nodes.
    pending: Vec<(ShapeId, NodeRole)>,
}

impl ReachAnalysis<'_> {
    fn add_target(&mut self, shape: ShapeId, target: &Target) {
        let mut focus = NodeRole::Start;
        match *target {
            Target::ObjectsOf(predicate) => {
                // A node's values are validated with it, and may be literals.
                self.reach.forward.insert(self.iri(predicate));
                self.reach.backward.insert(self.iri(predicate));
                focus = NodeRole::Any;
            }
            Target::SubjectsOf(predicate) => {
                self.reach.target_predicates.insert(self.iri(predicate));
            }
            Target::Query(_) => self.reach.is_unbounded = true,
            Target::Where(condition) => self.pending.push((condition, NodeRole::Start)),
            Target::Nodes(_) | Target::Class(_) => {}
        }
        self.pending.push((shape, focus));
    }

    fn add_shape(&mut self, shape: &Shape, focus: NodeRole) {
        let values = match &shape.path {
            Some(path) => self.add_path(path, focus),
            None => focus,
        };
        for &property in &shape.properties {
            self.pending.push((property, values));
        }
        for constraint in &shape.constraints {
            for reference in constraint.kind.shape_references() {
                self.pending.push((reference.shape, values));
            }
            self.add_constraint(shape, &constraint.kind, focus);
        }
    }

    fn add_constraint(&mut self, shape: &Shape, kind: &ConstraintKind, focus: NodeRole) {
        match kind {
            ConstraintKind::Equals(other) | ConstraintKind::Disjoint(other) => {
                self.add_path(other, focus);
            }
            ConstraintKind::LessThan { other, .. } => {
                self.add_path(other, focus);
                if let Some(CompiledPath::Step(Step::Forward(predicate))) = shape.path {
                    self.reach.compared.insert(self.iri(predicate));
                }
            }
            ConstraintKind::UniqueValuesFor(properties) => self.add_uniqueness(shape, properties),
            ConstraintKind::Unique(property) => self.add_uniqueness(shape, &[*property]),
            ConstraintKind::Edges(edges) => {
                self.reach.edge_types.insert(edges.edge_type.clone());
            }
            ConstraintKind::Sparql(_) | ConstraintKind::Expression(_) => {
                self.reach.is_unbounded = true
            }
            _ => {}
        }
    }

    /// Adds a constraint that compares `properties` across all targets of `shape`.
    fn add_uniqueness(&mut self, shape: &Shape, properties: &[Const]) {
        for &property in properties {
            self.reach.forward.insert(self.iri(property));
        }
        for target in &shape.targets {
            if let Target::Class(class) = *target {
                self.reach.unique_classes.insert(self.iri(class));
            } else {
                self.reach.is_unbounded = true;
            }
        }
    }

    /// Adds the predicates of `path`, and returns the role of the nodes that the path leads to.
    fn add_path(&mut self, path: &CompiledPath, from: NodeRole) -> NodeRole {
        let steps = path.steps();
        let is_direct = from == NodeRole::Start && matches!(path, CompiledPath::Step(_));
        let only_goes_backward = steps.iter().all(|step| matches!(step, Step::Backward(_)));
        let avoids_literals = from != NodeRole::Any && only_goes_backward;

        for step in steps {
            match *step {
                Step::Forward(predicate) => {
                    let iri = self.iri(predicate);
                    self.reach.forward.insert(iri.clone());
                    if is_direct {
                        self.reach.direct.insert(iri);
                    } else {
                        self.reach.indirect.insert(iri);
                    }
                }
                Step::Backward(predicate) if avoids_literals => {
                    self.reach.backward.insert(self.iri(predicate));
                }
                Step::Backward(_) | Step::Except { .. } => self.reach.is_unbounded = true,
            }
        }

        if avoids_literals {
            NodeRole::Resource
        } else {
            NodeRole::Any
        }
    }

    fn iri(&self, constant: Const) -> String {
        self.shapes.constants.text(constant).into()
    }
}
