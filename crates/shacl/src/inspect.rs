//! Answers questions about the shapes that need no data: what they target, which rules they have,
//! and which of them can never apply.
//!
//! A `Rule` here is one constraint of a shape, and not a `sh:rule`.

use std::collections::BTreeSet;

use foldhash::HashSet;
use plimsoll_rdf::{Term, TermRef};

use crate::compile::ShapesReader;
use crate::model::{ShapeId, Target};
use crate::triple::TripleExt;
use crate::{Diagnostic, Rule, Shapes};

impl Shapes {
    /// Returns the rules that may be reported for a node whose only class is `class`, in data
    /// without subclasses. If `class` is `None`, the node may have any class.
    ///
    /// The rules are sorted by [number](Rule::number).
    pub fn rules_for(&self, class: Option<&str>) -> Vec<&Rule> {
        let mut pending: Vec<ShapeId> = self
            .targets()
            .filter(|(_, target)| self.may_select(target, class))
            .map(|(shape, _)| shape)
            .collect();

        let mut rules = Vec::new();
        let mut seen = HashSet::default();
        while let Some(id) = pending.pop() {
            if seen.insert(id) {
                let shape = self.shape(id);
                rules.extend(shape.rules());
                pending.extend(&shape.properties);
            }
        }
        rules.sort_by_key(|rule| rule.number);
        rules
    }

    /// Returns whether some query calls `NOW()`, so that results may change as time passes.
    pub fn reads_clock(&self) -> bool {
        self.constants.reads_clock
    }

    /// Returns the IRIs that the shapes and their queries mention, except for the target classes.
    pub fn mentioned_iris(&self) -> impl Iterator<Item = &str> {
        let terms = &self.constants.terms;
        let target_classes = self.target_classes();
        terms
            .ids()
            .map(|id| terms.term(id))
            .filter(TermRef::is_iri)
            .map(TermRef::text)
            .filter(move |&iri| !target_classes.contains(iri))
    }

    /// Returns whether some shape could target a node whose only class is `class`.
    pub fn may_target(&self, class: &str) -> bool {
        self.targets()
            .any(|(_, target)| self.may_select(target, Some(class)))
    }

    /// Returns the classes whose instances are targets.
    pub fn target_classes(&self) -> BTreeSet<String> {
        let mut classes = BTreeSet::new();
        for (_, target) in self.targets() {
            if let Target::Class(class) = target {
                classes.insert(self.constants.text(*class).into());
            }
        }
        classes
    }

    /// Returns the values of `sh:targetNode`.
    pub fn target_nodes(&self) -> impl Iterator<Item = TermRef<'_>> {
        self.targets()
            .filter_map(|(_, target)| match target {
                Target::Nodes(set) => Some(&self.constants.sets[set.0]),
                _ => None,
            })
            .flatten()
            .map(|&node| self.constants.term(node))
    }

    /// Returns a warning for each shape that can never apply to data that has only `classes`.
    pub fn unused_shape_warnings(&self, classes: &BTreeSet<String>) -> Vec<Diagnostic> {
        let reader = ShapesReader::new(&self.shapes_graph);
        let mut warnings = absent_class_warnings(&reader, classes);
        warnings.extend(self.unreachable_shape_warnings(&reader));
        warnings
    }

    /// Returns a warning for each active shape that has no target and that nothing refers to.
    fn unreachable_shape_warnings(&self, reader: &ShapesReader<'_>) -> Vec<Diagnostic> {
        let shapes_with_targets: HashSet<TermRef<'_>> = self
            .root_shapes
            .iter()
            .map(|&shape| Term::as_ref(&self.shape(shape).node))
            .collect();
        let mut typings = reader.instance_triples("NodeShape");
        typings.extend(reader.instance_triples("PropertyShape"));

        let mut warnings = Vec::new();
        for typing in typings {
            let shape = typing.subject();
            let is_referenced = !reader.graph.triples([None, None, Some(shape)]).is_empty();
            let has_target = shapes_with_targets.contains(&reader.term(shape));
            // An ill-formed `sh:deactivated` was reported when the shapes were compiled.
            let is_deactivated = reader.is_deactivated(shape).unwrap_or(false);
            if is_referenced || has_target || is_deactivated {
                continue;
            }
            let name = reader.shorten(shape);
            let message = format!("{name} has no target, and no shape names it");
            warnings.push(self.shapes_graph.diagnostic(typing, message));
        }
        warnings
    }

    /// Returns every target, with the shape that has it.
    pub(crate) fn targets(&self) -> impl Iterator<Item = (ShapeId, &Target)> {
        self.root_shapes.iter().flat_map(|&shape| {
            let targets = self.shape(shape).targets.iter();
            targets.map(move |target| (shape, target))
        })
    }

    /// Returns whether `target` may select a node whose only class is `class`, or a node of any
    /// class if `class` is `None`.
    pub(crate) fn may_select(&self, target: &Target, class: Option<&str>) -> bool {
        match (target, class) {
            (Target::Class(targeted), Some(class)) => self.constants.text(*targeted) == class,
            _ => true,
        }
    }
}

/// Returns a warning for each `sh:targetClass` whose value is not among `classes`.
fn absent_class_warnings(reader: &ShapesReader<'_>, classes: &BTreeSet<String>) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for triple in reader.triples_with_property("targetClass") {
        let class = triple.object();
        if !classes.contains(reader.term(class).text()) {
            let name = reader.shorten(class);
            let problem = format!("names {name}, which nothing is an instance of");
            warnings.push(reader.diagnostic(triple, &problem));
        }
    }
    warnings
}
