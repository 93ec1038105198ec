//! A graph with its inferences, which are made only when something asks about them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use foldhash::HashMap;
use plimsoll_rdf::{Graph, Pattern, TermId, TermPool, Triple};

use super::About;
use crate::Shapes;
use crate::error::Result;
use crate::eval::{Evaluator, Settings};
use crate::model::{Inference, InferenceRule};
use crate::sparql::Anchor;
use crate::vocab::FOCUS_NODE;

/// A graph, and what the rules infer from it in one pass in order.
///
/// A rule is run for a node when a lookup could match what it would construct there, and sees only the rules before it.
/// So all that an answer rests on is asked of the graph beneath. A lookup that names no such node runs the rule for all
/// of its targets. Call [`start`](Self::start) before using it.
pub struct RuleGraph<'a> {
    base: &'a dyn Graph,
    shapes: &'a Shapes,
    now: Option<&'a str>,
    focus_node: TermId,
    pub(super) layers: Vec<Layer<'a>>,
    /// How many rules a lookup sees.
    level: Cell<usize>,
    fault: OnceCell<String>,
}

pub(super) struct Layer<'a> {
    rule: &'a InferenceRule,
    outputs: Vec<(About, [Option<TermId>; 2])>,
    evaluator: OnceCell<RefCell<Evaluator<'a>>>,
    pub(super) facts: RefCell<Facts>,
}

#[derive(Default)]
pub(super) struct Facts {
    pub(super) triples: Vec<Triple>,
    /// The nodes that the rule has been run for, each with what it gave.
    pub(super) runs: HashMap<TermId, Range<usize>>,
    /// By subject, and by object.
    pub(super) places: [HashMap<TermId, Vec<usize>>; 2],
    is_whole: bool,
}

impl<'a> RuleGraph<'a> {
    pub(crate) fn new(
        shapes: &'a Shapes,
        base: &'a dyn Graph,
        now: Option<&'a str>,
    ) -> Result<Self> {
        let id = |constant| base.terms().intern(shapes.constants.term(constant));
        let layer = |rule| {
            let outputs = shapes
                .outputs(rule)
                .iter()
                .map(|output| (output.about, output.constants.map(|own| own.map(id))))
                .collect();
            Layer {
                rule,
                outputs,
                evaluator: OnceCell::new(),
                facts: RefCell::default(),
            }
        };
        let layers = Vec::from_iter(shapes.inference_rules()?.iter().map(layer));
        Ok(Self {
            base,
            shapes,
            now,
            focus_node: base.terms().iri(FOCUS_NODE),
            level: Cell::new(layers.len()),
            layers,
            fault: OnceCell::new(),
        })
    }

    /// Makes it ready. It cannot be moved from then on, since its rules read from it.
    pub fn start(&'a self) -> &'a Self {
        for (round, layer) in self.layers.iter().enumerate() {
            layer.evaluator.get_or_init(|| {
                Evaluator::new(
                    self.shapes,
                    self,
                    Settings {
                        now: self.now,
                        round,
                        targets_background: false,
                    },
                )
                .into()
            });
        }
        self
    }

    /// As [`NodeValidator::forget`](crate::NodeValidator::forget).
    pub fn forget(&self) -> bool {
        let can = self.shapes.query_target_count == 0 && !self.shapes.constants.is_volatile;
        for layer in self
            .layers
            .iter()
            .filter(|layer| can && !layer.facts.borrow().runs.is_empty())
        {
            let facts = &mut *layer.facts.borrow_mut();
            facts.triples.clear();
            facts.runs.clear();
            facts.places.iter_mut().for_each(HashMap::clear);
            facts.is_whole = false;
            layer
                .evaluator
                .get()
                .inspect(|evaluator| evaluator.borrow_mut().clear_caches());
        }
        can
    }

    /// Whether some rule's shape targets the node.
    pub fn targets(&self, node: TermId) -> bool {
        (0..self.layers.len()).any(|at| {
            self.evaluate(at, |evaluator, rule| evaluator.is_target(rule.shape, node)) == Some(true)
        })
    }

    /// Runs every rule for the node, other than those that are about no node.
    pub(super) fn run_all(&self, node: TermId) {
        (0..self.layers.len())
            .filter(|&at| !self.layers[at].is_global())
            .for_each(|at| self.run(at, node));
    }

    fn evaluate<T>(
        &self,
        at: usize,
        work: impl FnOnce(&mut Evaluator<'a>, &'a InferenceRule) -> Result<T>,
    ) -> Option<T> {
        let (layer, level) = (&self.layers[at], self.level.replace(at));
        let outcome = layer.evaluator.get().map(|evaluator| {
            work(&mut evaluator.borrow_mut(), layer.rule).map_err(|error| error.to_string())
        });
        self.level.set(level);
        outcome
            .unwrap_or_else(|| Err("the rules were not started".into()))
            .inspect_err(|cause| drop(self.fault.set(cause.clone())))
            .ok()
    }

    fn run(&self, at: usize, node: TermId) {
        if self.layers[at].facts.borrow().runs.contains_key(&node) {
            return;
        }
        // The rule may compute the name of an earlier result, rather than look it up by its focus.
        (0..at)
            .filter(|&earlier| {
                self.layers[earlier]
                    .outputs
                    .iter()
                    .any(|(about, _)| *about == About::Result)
            })
            .for_each(|earlier| self.run(earlier, node));
        let mut triples = Vec::new();
        self.evaluate(at, |evaluator, rule| {
            evaluator.emitted = 0;
            let mut keep = |evaluator: &mut Evaluator<'a>, triple| {
                evaluator.emitted += 1;
                triples.push(triple);
            };
            if evaluator.is_target(rule.shape, node)? {
                evaluator.construct(rule, node, true, &mut keep)
            } else {
                Ok(())
            }
        });
        triples.sort_unstable();
        triples.dedup();
        let facts = &mut *self.layers[at].facts.borrow_mut();
        facts.runs.insert(
            node,
            facts.triples.len()..facts.triples.len() + triples.len(),
        );
        for triple in triples {
            facts
                .places
                .iter_mut()
                .zip([triple[0], triple[2]])
                .for_each(|(places, term)| {
                    places.entry(term).or_default().push(facts.triples.len())
                });
            facts.triples.push(triple);
        }
    }

    fn run_everywhere(&self, at: usize) {
        let layer = &self.layers[at];
        if layer.facts.borrow().is_whole {
            return;
        }
        for node in self
            .evaluate(at, |evaluator, rule| evaluator.focus_nodes(rule.shape))
            .unwrap_or_default()
        {
            // Every node would give the same.
            if layer.is_global()
                && self.evaluate(at, |evaluator, rule| evaluator.meets_conditions(rule, node))
                    == Some(true)
            {
                self.run(at, node);
                break;
            }
            self.run(at, node);
        }
        layer.facts.borrow_mut().is_whole = true;
    }

    /// The rules in sight that could construct a match.
    fn concerned(&self, pattern: Pattern) -> impl Iterator<Item = (usize, &Layer<'a>)> {
        self.layers[..self.level.get()]
            .iter()
            .enumerate()
            .filter(move |(_, layer)| layer.fitting(pattern).next().is_some())
    }

    fn is_untouched(&self, pattern: Pattern) -> bool {
        self.concerned(pattern).next().is_none()
    }
}

impl Layer<'_> {
    fn is_global(&self) -> bool {
        matches!(&self.rule.body, Inference::Construct(query, _) if matches!(query.anchor, Anchor::None))
    }

    fn fitting(&self, [_, predicate, object]: Pattern) -> impl Iterator<Item = About> {
        let fits = move |own: &[Option<TermId>; 2]| {
            own.iter()
                .zip([predicate, object])
                .all(|(own, wanted)| own.zip(wanted).is_none_or(|(a, b)| a == b))
        };
        self.outputs
            .iter()
            .filter(move |(_, own)| fits(own))
            .map(|(about, _)| *about)
    }
}

impl Graph for RuleGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.base.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let start = out.len();
        self.base.triples(pattern, out);
        let stored = out.len();
        for (at, layer) in self.concerned(pattern) {
            for about in layer.fitting(pattern) {
                match (about, pattern) {
                    (About::Focus, [Some(node), ..]) => self.run(at, node),
                    // Whoever names a result has come to it through its focus.
                    (About::Result, [Some(_), ..]) => {}
                    (About::Result, [None, Some(predicate), Some(node)])
                        if predicate == self.focus_node =>
                    {
                        self.run(at, node)
                    }
                    _ => self.run_everywhere(at),
                }
            }
            let facts = layer.facts.borrow();
            let matches = |triple: &Triple| {
                pattern
                    .iter()
                    .zip(triple)
                    .all(|(wanted, own)| wanted.is_none_or(|wanted| wanted == *own))
            };
            match pattern[0]
                .map(|subject| facts.places[0].get(&subject))
                .or_else(|| pattern[2].map(|object| facts.places[1].get(&object)))
            {
                Some(places) => out.extend(
                    places
                        .into_iter()
                        .flatten()
                        .map(|&place| facts.triples[place])
                        .filter(matches),
                ),
                None => out.extend(facts.triples.iter().copied().filter(matches)),
            }
        }
        if out.len() > stored && out.len() > start + 1 {
            let mut found = out.split_off(start);
            found.sort_unstable();
            found.dedup();
            out.append(&mut found);
        }
    }

    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        let (pattern, mut triples) = ([Some(subject), Some(predicate), None], Vec::new());
        if self.is_untouched(pattern) {
            self.base.objects(subject, predicate, out)
        } else {
            self.triples(pattern, &mut triples)
        }
        out.extend(triples.iter().map(|triple| triple[2]));
    }

    fn some_subjects(
        &self,
        predicate: TermId,
        object: TermId,
        enough: usize,
        out: &mut Vec<TermId>,
    ) {
        if self.is_untouched([None, Some(predicate), Some(object)]) {
            self.base.some_subjects(predicate, object, enough, out)
        } else {
            self.subjects(predicate, object, out)
        }
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        self.base.count_edges(node, edge_type, inwards)
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        match self.is_untouched([None, Some(predicate), Some(object)]) {
            true => self.base.count_subjects(predicate, object),
            false if predicate == self.focus_node => 1,
            false => usize::MAX,
        }
    }

    fn contains(&self, triple: Triple) -> bool {
        let mut found = Vec::new();
        if self.is_untouched(triple.map(Some)) {
            return self.base.contains(triple);
        }
        self.triples(triple.map(Some), &mut found);
        !found.is_empty()
    }

    fn is_background(&self, triple: Triple) -> bool {
        self.base.is_background(triple)
    }

    fn fault(&self) -> Option<String> {
        self.base.fault().or_else(|| self.fault.get().cloned())
    }
}
