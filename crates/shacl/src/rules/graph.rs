//! A graph together with its inferences, which are made only when a lookup asks about them.
//!
//! Each inference rule (`sh:rule`) is a [`Layer`] over the base graph and the rules before it. A
//! running rule reads through the same [`RuleGraph`], which meanwhile hides that rule and all later
//! ones. So lookups recurse only towards earlier rules, and always end.
//!
//! A *result* is a node of the class `dqs:RuleEngineResult` that a rule constructs, whose
//! `dqs:focusNode` is the node that it is about. A *global* rule has no variable that stands for
//! its focus node, so it infers the same for every node.

use std::cell::{Cell, OnceCell, RefCell};

use plimsoll_rdf::{Graph, Pattern, TermId, TermPool, Triple};

use super::About;
use super::layer::Layer;
use crate::Shapes;
use crate::error::Result;
use crate::eval::{Evaluator, Settings};
use crate::infer::Extent;
use crate::model::InferenceRule;
use crate::vocab::FOCUS_NODE;

/// A graph, and what the rules infer from it in one pass, in order.
///
/// A rule is run for a node when a lookup could match what it would construct there, and it sees
/// only the rules before it. So everything that an answer rests on is read from the base graph. A
/// lookup that names no such node runs the rule for all of its targets.
///
/// Call [`start`](Self::start) before using it.
pub struct RuleGraph<'a> {
    base: &'a dyn Graph,
    shapes: &'a Shapes,
    /// The value of `NOW()`.
    now: Option<&'a str>,
    /// The id of `dqs:focusNode`.
    focus_predicate: TermId,
    pub(super) layers: Vec<Layer<'a>>,
    /// How many layers a lookup sees: all, or while a rule runs, those before it.
    visible_count: Cell<usize>,
    /// The message of the first rule that failed. Lookups cannot return errors, so it is kept for
    /// [`Graph::fault`].
    first_error: OnceCell<String>,
}

impl<'a> RuleGraph<'a> {
    pub(crate) fn new(
        shapes: &'a Shapes,
        base: &'a dyn Graph,
        now: Option<&'a str>,
    ) -> Result<Self> {
        let rules = shapes.inference_rules()?;
        let layers = rules
            .iter()
            .map(|rule| Layer::new(rule, shapes, base.terms()))
            .collect();
        Ok(Self {
            base,
            shapes,
            now,
            focus_predicate: base.terms().iri(FOCUS_NODE),
            layers,
            visible_count: Cell::new(rules.len()),
            first_error: OnceCell::new(),
        })
    }

    /// Makes the graph ready for lookups. It cannot be moved afterwards, as its rules borrow it.
    pub fn start(&'a self) -> &'a Self {
        for (index, layer) in self.layers.iter().enumerate() {
            let settings = Settings {
                now: self.now,
                round: index,
                targets_background: false,
            };
            layer
                .evaluator
                .get_or_init(|| RefCell::new(Evaluator::new(self.shapes, self, settings)));
        }
        self
    }

    /// Forgets all inferences, so that later lookups read the base graph again.
    ///
    /// Returns `false`, and forgets nothing, if the shapes select targets by query or use the time
    /// or a random value. See [`clear_caches`](crate::NodeValidator::clear_caches).
    pub fn forget(&self) -> bool {
        if self.shapes.query_target_count > 0 || self.shapes.constants.is_volatile {
            return false;
        }
        for layer in &self.layers {
            layer.clear();
        }
        true
    }

    /// Returns whether the shape of some rule targets the node.
    pub fn targets(&self, node: TermId) -> bool {
        (0..self.layers.len()).any(|index| {
            self.evaluate(index, |evaluator, rule| {
                evaluator.is_target(rule.shape, node)
            }) == Some(true)
        })
    }

    /// Runs every rule for the node, other than those that are about no node in particular.
    pub(super) fn run_all_rules(&self, node: TermId) {
        for (index, layer) in self.layers.iter().enumerate() {
            if !layer.is_global() {
                self.run_rule(index, node);
            }
        }
    }

    /// Calls `work` with a layer's evaluator, while lookups see only the earlier layers. If it
    /// fails, this records the error and returns `None`.
    fn evaluate<T>(
        &self,
        index: usize,
        work: impl FnOnce(&mut Evaluator<'a>, &'a InferenceRule) -> Result<T>,
    ) -> Option<T> {
        let layer = &self.layers[index];
        let Some(evaluator) = layer.evaluator.get() else {
            self.first_error
                .get_or_init(|| "the rules were not started".into());
            return None;
        };

        let previous_count = self.visible_count.replace(index);
        let outcome = work(&mut evaluator.borrow_mut(), layer.rule);
        self.visible_count.set(previous_count);
        match outcome {
            Ok(value) => Some(value),
            Err(error) => {
                self.first_error.get_or_init(|| error.to_string());
                None
            }
        }
    }

    /// Runs a rule for a node, unless that has been done.
    fn run_rule(&self, index: usize, node: TermId) {
        let layer = &self.layers[index];
        if layer.inferred.borrow().has_run_for(node) {
            return;
        }
        // The rule may compute the IRI of an earlier rule's result, rather than find it through
        // `dqs:focusNode`. Such a lookup runs no rule, so those rules are run first.
        for earlier in 0..index {
            if self.layers[earlier].constructs_results() {
                self.run_rule(earlier, node);
            }
        }

        let mut triples = Vec::new();
        self.evaluate(index, |evaluator, rule| {
            evaluator.emitted = 0;
            if !evaluator.is_target(rule.shape, node)? {
                return Ok(());
            }
            evaluator.construct(rule, node, Extent::FocusNode, &mut |evaluator, triple| {
                evaluator.emitted += 1;
                triples.push(triple);
            })
        });
        triples.sort_unstable();
        triples.dedup();
        layer.inferred.borrow_mut().add_run(node, triples);
    }

    fn run_rule_for_all_targets(&self, index: usize) {
        let layer = &self.layers[index];
        if layer.inferred.borrow().is_complete {
            return;
        }
        let targets = self.evaluate(index, |evaluator, rule| evaluator.focus_nodes(rule.shape));
        for node in targets.unwrap_or_default() {
            // A global rule gives the same for every node that meets its conditions.
            let gives_everything = layer.is_global()
                && self.evaluate(index, |evaluator, rule| {
                    evaluator.meets_conditions(rule, node)
                }) == Some(true);
            self.run_rule(index, node);
            if gives_everything {
                break;
            }
        }
        layer.inferred.borrow_mut().is_complete = true;
    }

    /// Runs a rule for every node that could make it construct a match for the pattern.
    fn run_rule_for_pattern(&self, index: usize, pattern: Pattern) {
        for about in self.layers[index].matching_outputs(pattern) {
            match (about, pattern) {
                (About::Focus, [Some(node), ..]) => self.run_rule(index, node),
                // A lookup can only name a result after it was found through its `dqs:focusNode`,
                // and finding it ran the rule.
                (About::Result, [Some(_), ..]) => {}
                (About::Result, [None, Some(predicate), Some(node)])
                    if predicate == self.focus_predicate =>
                {
                    self.run_rule(index, node);
                }
                _ => self.run_rule_for_all_targets(index),
            }
        }
    }

    fn visible_layers(&self) -> &[Layer<'a>] {
        &self.layers[..self.visible_count.get()]
    }

    /// Returns whether some visible rule could construct a match for the pattern.
    fn may_infer(&self, pattern: Pattern) -> bool {
        self.visible_layers()
            .iter()
            .any(|layer| layer.may_construct(pattern))
    }
}

impl Graph for RuleGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.base.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let start = out.len();
        self.base.triples(pattern, out);
        let base_end = out.len();
        for (index, layer) in self.visible_layers().iter().enumerate() {
            if layer.may_construct(pattern) {
                self.run_rule_for_pattern(index, pattern);
                layer.inferred.borrow().append_matching(pattern, out);
            }
        }

        // An inferred triple may repeat a stored one, or another inferred one.
        let may_have_repeats = out.len() > base_end && out.len() > start + 1;
        if may_have_repeats {
            let mut found = out.split_off(start);
            found.sort_unstable();
            found.dedup();
            out.append(&mut found);
        }
    }

    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        let pattern = [Some(subject), Some(predicate), None];
        if !self.may_infer(pattern) {
            return self.base.objects(subject, predicate, out);
        }
        let mut triples = Vec::new();
        self.triples(pattern, &mut triples);
        out.extend(triples.iter().map(|&[_, _, object]| object));
    }

    fn some_subjects(
        &self,
        predicate: TermId,
        object: TermId,
        enough: usize,
        out: &mut Vec<TermId>,
    ) {
        if self.may_infer([None, Some(predicate), Some(object)]) {
            self.subjects(predicate, object, out);
        } else {
            self.base.some_subjects(predicate, object, enough, out);
        }
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        self.base.count_edges(node, edge_type, inwards)
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        if !self.may_infer([None, Some(predicate), Some(object)]) {
            return self.base.count_subjects(predicate, object);
        }
        // Finding a node's results runs rules for that node alone. Any other lookup runs them for
        // every target, so a query should try it last.
        if predicate == self.focus_predicate {
            1
        } else {
            usize::MAX
        }
    }

    fn contains(&self, triple: Triple) -> bool {
        let pattern = triple.map(Some);
        if !self.may_infer(pattern) {
            return self.base.contains(triple);
        }
        let mut found = Vec::new();
        self.triples(pattern, &mut found);
        !found.is_empty()
    }

    fn is_background(&self, triple: Triple) -> bool {
        self.base.is_background(triple)
    }

    fn fault(&self) -> Option<String> {
        self.base
            .fault()
            .or_else(|| self.first_error.get().cloned())
    }
}
