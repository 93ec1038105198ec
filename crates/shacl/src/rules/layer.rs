//! One rule of a [`RuleGraph`](super::RuleGraph), with the triples that it has inferred so far.
//!
//! The rule is an inference rule (`sh:rule`). Its *outputs* describe the triples that it can
//! construct, so that a lookup runs the rule only if one of them could match.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use foldhash::HashMap;
use plimsoll_rdf::{Pattern, TermId, TermPool, Triple};

use super::About;
use crate::Shapes;
use crate::eval::Evaluator;
use crate::model::{Inference, InferenceRule};
use crate::sparql::Anchor;

pub(super) struct Layer<'a> {
    pub(super) rule: &'a InferenceRule,
    outputs: Vec<OutputPattern>,
    /// The evaluator reads from the graph that owns this layer, so it is made later.
    pub(super) evaluator: OnceCell<RefCell<Evaluator<'a>>>,
    pub(super) inferred: RefCell<Inferred>,
}

/// An [`Output`](super::Output) whose constants are ids in the data graph.
struct OutputPattern {
    about: About,
    predicate: Option<TermId>,
    object: Option<TermId>,
}

impl<'a> Layer<'a> {
    pub(super) fn new(rule: &'a InferenceRule, shapes: &Shapes, terms: &TermPool<'_>) -> Self {
        let intern = |constant| terms.intern(shapes.constants.term(constant));
        let outputs = shapes
            .outputs(rule)
            .into_iter()
            .map(|output| OutputPattern {
                about: output.about,
                predicate: output.predicate.map(intern),
                object: output.object.map(intern),
            });
        Self {
            rule,
            outputs: outputs.collect(),
            evaluator: OnceCell::new(),
            inferred: RefCell::default(),
        }
    }

    /// Returns whether the rule is about no node in particular, and so gives the same for each.
    pub(super) fn is_global(&self) -> bool {
        match &self.rule.body {
            Inference::Construct(query, _) => matches!(query.anchor, Anchor::None),
            Inference::Triple(_) => false,
        }
    }

    pub(super) fn constructs_results(&self) -> bool {
        self.outputs
            .iter()
            .any(|output| output.about == About::Result)
    }

    /// Returns what each output that could match the pattern is about.
    pub(super) fn matching_outputs(
        &self,
        [_, predicate, object]: Pattern,
    ) -> impl Iterator<Item = About> {
        let may_be_equal =
            |a: Option<TermId>, b: Option<TermId>| a.is_none() || b.is_none() || a == b;
        self.outputs
            .iter()
            .filter(move |output| {
                may_be_equal(output.predicate, predicate) && may_be_equal(output.object, object)
            })
            .map(|output| output.about)
    }

    pub(super) fn may_construct(&self, pattern: Pattern) -> bool {
        self.matching_outputs(pattern).next().is_some()
    }

    /// Forgets what the rule has inferred and read, and keeps the memory.
    pub(super) fn clear(&self) {
        let mut inferred = self.inferred.borrow_mut();
        if inferred.runs.is_empty() {
            return;
        }
        inferred.triples.clear();
        inferred.runs.clear();
        inferred.by_subject.clear();
        inferred.by_object.clear();
        inferred.is_complete = false;
        if let Some(evaluator) = self.evaluator.get() {
            evaluator.borrow_mut().clear_caches();
        }
    }
}

/// The triples that one rule has inferred. Runs for different nodes may repeat a triple.
#[derive(Default)]
pub(super) struct Inferred {
    triples: Vec<Triple>,
    /// The nodes that the rule has been run for, each with its range of `triples`.
    runs: HashMap<TermId, Range<usize>>,
    /// The indexes into `triples` of each subject.
    by_subject: HashMap<TermId, Vec<usize>>,
    /// The indexes into `triples` of each object.
    by_object: HashMap<TermId, Vec<usize>>,
    /// Whether the rule has been run for all of its targets.
    pub(super) is_complete: bool,
}

impl Inferred {
    pub(super) fn has_run_for(&self, node: TermId) -> bool {
        self.runs.contains_key(&node)
    }

    /// Records what the rule gave when it was run for a node.
    pub(super) fn add_run(&mut self, node: TermId, triples: Vec<Triple>) {
        let start = self.triples.len();
        self.runs.insert(node, start..start + triples.len());
        for triple in triples {
            let [subject, _, object] = triple;
            let index = self.triples.len();
            self.by_subject.entry(subject).or_default().push(index);
            self.by_object.entry(object).or_default().push(index);
            self.triples.push(triple);
        }
    }

    /// Returns what the rule gave when it was run for a node, or nothing if it was not.
    pub(super) fn triples_of_run(&self, node: TermId) -> &[Triple] {
        match self.runs.get(&node) {
            Some(range) => &self.triples[range.clone()],
            None => &[],
        }
    }

    pub(super) fn append_matching(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let is_match = |triple: &Triple| {
            let mut positions = pattern.iter().zip(triple);
            positions.all(|(wanted, term)| wanted.is_none_or(|wanted| wanted == *term))
        };
        let indexes = match pattern {
            [Some(subject), _, _] => self.by_subject.get(&subject),
            [None, _, Some(object)] => self.by_object.get(&object),
            [None, _, None] => {
                out.extend(self.triples.iter().copied().filter(is_match));
                return;
            }
        };
        if let Some(indexes) = indexes {
            out.extend(
                indexes
                    .iter()
                    .map(|&index| self.triples[index])
                    .filter(is_match),
            );
        }
    }
}
