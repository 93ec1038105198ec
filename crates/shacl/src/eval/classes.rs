//! Answers whether a node of the data is an instance, or a subclass, of a class.
//!
//! Looking up the types of a value node is a random access into the graph, which usually misses
//! the CPU's cache. So a class that is asked about often gets a bit set of its instances. The set
//! is built only when its cost is in proportion to the questions asked so far, so that a small
//! validation of a large graph never pays for one.

use std::rc::Rc;

use foldhash::HashMap;
use plimsoll_rdf::TermId;
use plimsoll_rdf::vocab::rdfs;

use super::{DataGraph, sorted_unique};
use crate::closure::transitive_closure;
use crate::model::Const;

/// The number of questions about a class at which a bit set is first considered. It is considered
/// again each time that the number doubles.
const MIN_QUESTIONS_FOR_BIT_SET: usize = 64;

/// A bit set is built only if it takes at most this many instances to read, and this many words to
/// allocate, for each question asked so far.
const BIT_SET_BUDGET_PER_QUESTION: usize = 16;

const BITS_PER_WORD: usize = u64::BITS as usize;

/// What an evaluator has learnt about the classes in the data.
#[derive(Default)]
pub(super) struct ClassCache {
    /// For each class, the sorted ids of the class itself and of all its subclasses.
    subclasses: HashMap<TermId, Rc<[TermId]>>,
    /// The instances of each class, indexed by the class's [`Const`].
    instances: Vec<Instances>,
}

impl ClassCache {
    pub(super) fn clear(&mut self) {
        self.subclasses.clear();
        self.instances.clear();
    }
}

#[derive(Clone)]
enum Instances {
    /// There is no bit set, so each question is a lookup in the graph.
    Unknown {
        question_count: usize,
    },
    Known(TermBitSet),
}

/// A set of terms, with one bit for each id up to the highest in the set.
#[derive(Clone)]
struct TermBitSet(Box<[u64]>);

impl TermBitSet {
    /// Returns the set of `terms`, or `None` if it would take more than `max_words`.
    fn new(terms: &[TermId], max_words: usize) -> Option<Self> {
        let highest = terms.iter().max();
        let word_count = highest.map_or(0, |term| term.index() / BITS_PER_WORD + 1);
        if word_count > max_words {
            return None;
        }
        let mut words = vec![0; word_count];
        for term in terms {
            words[term.index() / BITS_PER_WORD] |= 1 << (term.index() % BITS_PER_WORD);
        }
        Some(Self(words.into()))
    }

    #[inline]
    fn contains(&self, term: TermId) -> bool {
        let mask = 1 << (term.index() % BITS_PER_WORD);
        let word = self.0.get(term.index() / BITS_PER_WORD);
        word.is_some_and(|word| word & mask != 0)
    }
}

impl DataGraph<'_> {
    /// Returns the sorted ids of `class` and of all its direct and indirect subclasses.
    pub(super) fn class_and_subclasses(&mut self, class: TermId) -> Rc<[TermId]> {
        let classes = self.classes.subclasses.entry(class).or_insert_with(|| {
            let subclass_of = self.terms.iri(rdfs::SUB_CLASS_OF);
            let direct_subclasses = |superclass| {
                let mut subclasses = Vec::new();
                self.graph
                    .subjects(subclass_of, superclass, &mut subclasses);
                subclasses
            };
            sorted_unique(transitive_closure(class, direct_subclasses)).into()
        });
        Rc::clone(classes)
    }

    /// Returns whether `node` is `class` or one of its subclasses.
    pub(super) fn is_subclass(&mut self, node: TermId, class: Const) -> bool {
        let class = self.constant_id(class);
        self.class_and_subclasses(class)
            .binary_search(&node)
            .is_ok()
    }

    /// Returns whether `node` is an instance of `class` or of one of its subclasses.
    pub(super) fn is_instance(&mut self, node: TermId, class: Const) -> bool {
        let index = class.0.index();
        if self.classes.instances.len() <= index {
            let unknown = Instances::Unknown { question_count: 0 };
            self.classes.instances.resize(index + 1, unknown);
        }
        let question_count = match &mut self.classes.instances[index] {
            Instances::Known(instances) => return instances.contains(node),
            Instances::Unknown { question_count } => {
                *question_count += 1;
                *question_count
            }
        };

        if question_count >= MIN_QUESTIONS_FOR_BIT_SET && question_count.is_power_of_two() {
            let budget = question_count * BIT_SET_BUDGET_PER_QUESTION;
            if let Some(instances) = self.collect_instances(class, budget) {
                self.classes.instances[index] = Instances::Known(instances);
            }
        }
        self.look_up_type(node, class)
    }

    /// Returns the instances of `class`, or `None` if their number, or the number of words in
    /// their bit set, is above `budget`.
    fn collect_instances(&mut self, class: Const, budget: usize) -> Option<TermBitSet> {
        let class = self.constant_id(class);
        let classes = self.class_and_subclasses(class);

        let mut instance_count = 0_usize;
        for &class in classes.iter() {
            let direct_count = self.graph.count_subjects(self.rdf_type, class);
            instance_count = instance_count.saturating_add(direct_count);
        }
        if instance_count > budget {
            return None;
        }

        let mut instances = Vec::new();
        for &class in classes.iter() {
            self.graph.subjects(self.rdf_type, class, &mut instances);
        }
        TermBitSet::new(&instances, budget)
    }

    /// Asks the graph whether `node` is an instance of `class` or of one of its subclasses.
    fn look_up_type(&mut self, node: TermId, class: Const) -> bool {
        let class = self.constant_id(class);
        // A caller may record lookups, to know which changes affect a verdict. So the narrowest
        // lookup is tried first, and the subclasses are read only if they matter.
        if self.graph.contains([node, self.rdf_type, class]) {
            return true;
        }

        let types = self.objects(node, self.rdf_type);
        let mut is_instance = false;
        if !types.is_empty() {
            let classes = self.class_and_subclasses(class);
            is_instance = types.iter().any(|id| classes.binary_search(id).is_ok());
        }
        self.recycle(types);
        is_instance
    }
}
