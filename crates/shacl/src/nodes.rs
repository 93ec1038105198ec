//! Validation one node at a time, for graphs that are not in memory.

use std::ops::Deref;
use std::sync::Arc;

use plimsoll_rdf::{Graph, TermId};

use crate::error::Result;
use crate::eval::{Check, Evaluator, Selection, Settings, sorted};
use crate::model::Target;
use crate::{Error, Rule, RuleGraph, Shapes, ValidationResult};

/// One validation of data that does not change meanwhile. Threads share it, each with its own [`Graph`].
///
/// It holds its [`Shapes`] by reference, or by any smart pointer.
pub struct NodeValidation<S> {
    shapes: S,
    now: Option<String>,
    selections: Arc<[Selection]>,
}

impl<S: Deref<Target = Shapes>> NodeValidation<S> {
    /// Starts a validation.
    pub fn new(shapes: S) -> Self {
        Self {
            selections: shapes.new_selections(),
            shapes,
            now: None,
        }
    }

    /// Gives `NOW()` this `xsd:dateTime`. Without one, a query that asks the time is an error.
    pub fn now(self, now: impl ToString) -> Self {
        Self {
            now: Some(now.to_string()),
            ..self
        }
    }

    /// For one thread, the graph with what the rules infer from it.
    ///
    /// # Errors
    /// If a rule is ill-formed.
    pub fn with_rules<'a>(&'a self, graph: &'a dyn Graph) -> Result<RuleGraph<'a>, Error> {
        RuleGraph::new(&self.shapes, graph, self.now.as_deref())
    }

    /// A validator for one thread.
    pub fn on<'a>(&'a self, graph: &'a dyn Graph) -> NodeValidator<'a> {
        let mut evaluator = Evaluator::new(
            &self.shapes,
            graph,
            Settings {
                now: self.now.as_deref(),
                ..Settings::default()
            },
        );
        evaluator.selections = Arc::clone(&self.selections);
        NodeValidator { evaluator }
    }
}

/// One thread's part in a [`NodeValidation`].
pub struct NodeValidator<'a> {
    evaluator: Evaluator<'a>,
}

impl NodeValidator<'_> {
    /// Forgets what it has learnt about the data, so that the next verdict asks the graph for all that it rests on.
    /// Returns false, and forgets nothing, if that cannot be had: a query target is run once for all nodes, and
    /// `NOW()` rests on more than the graph.
    pub fn forget(&mut self) -> bool {
        let can =
            self.evaluator.selections.is_empty() && !self.evaluator.shapes.constants.is_volatile;
        if can {
            self.evaluator.forget();
        }
        can
    }

    /// Validates a node against each shape that targets it. `None` if no shape does.
    ///
    /// The node answers for those of its own values that `sh:targetObjectsOf` selects, too, unless
    /// `is_validated_apart` says that they have a turn of their own.
    ///
    /// # Errors
    /// If a constraint cannot be evaluated, or the graph has a [fault](Graph::fault).
    pub fn validate(
        &mut self,
        node: TermId,
        is_validated_apart: impl Fn(TermId) -> bool,
    ) -> Result<Option<Vec<ValidationResult>>, Error> {
        let outcome = self.results(node, &is_validated_apart);
        self.evaluator.unless_faulted(outcome)
    }

    /// Validates a focus node against one rule alone, and asks the graph again for all that this rests on: what the
    /// rule reads, and the conditions of a `sh:targetWhere` under which it applies.
    ///
    /// # Errors
    /// If the constraint cannot be evaluated, or the graph has a [fault](Graph::fault).
    pub fn validate_afresh(
        &mut self,
        rule: &Rule,
        focus: TermId,
    ) -> Result<Vec<ValidationResult>, Error> {
        self.evaluator.forget();
        let mut results = Vec::new();
        let outcome = self.apply(rule, focus, &mut results);
        self.evaluator.unless_faulted(outcome.map(|()| results))
    }

    fn apply(
        &mut self,
        rule: &Rule,
        focus: TermId,
        results: &mut Vec<ValidationResult>,
    ) -> Result<()> {
        let shapes = self.evaluator.shapes;
        let Some((shape, constraint)) = shapes.constraint(rule) else {
            return Ok(());
        };
        let has_rule =
            |&&root: &&_| root == shape || shapes.shape(root).properties.contains(&shape);
        for target in shapes
            .roots
            .iter()
            .filter(has_rule)
            .flat_map(|&root| &shapes.shape(root).targets)
        {
            if let Target::Where(condition) = target {
                self.evaluator.conforms(*condition, focus)?;
            }
        }
        self.evaluator.validate_constraint(
            Check {
                shape,
                constraint,
                focus,
            },
            results,
        )
    }

    fn results(
        &mut self,
        node: TermId,
        is_validated_apart: &dyn Fn(TermId) -> bool,
    ) -> Result<Option<Vec<ValidationResult>>> {
        let evaluator = &mut self.evaluator;
        let (shapes, mut results) = (evaluator.shapes, None);
        for &shape in &shapes.roots {
            let mut nodes = evaluator.data.buffer();
            for target in &shapes.shape(shape).targets {
                if let Target::ObjectsOf(predicate) = target {
                    let predicate = evaluator.data.id(*predicate);
                    evaluator.data.graph.objects(node, predicate, &mut nodes);
                }
            }
            nodes.retain(|&value| !is_validated_apart(value));
            if evaluator.is_target(shape, node)? {
                nodes.push(node);
            }
            let nodes = sorted(nodes);
            for &focus in &nodes {
                evaluator.validate(shape, focus, results.get_or_insert_default())?;
            }
            evaluator.data.recycle(nodes);
        }
        results
            .iter_mut()
            .for_each(|results: &mut Vec<_>| results.sort_unstable_by(ValidationResult::order));
        Ok(results)
    }
}
