//! One evaluator's access to the data graph.
//!
//! On top of the [`Graph`] trait, this finds the shapes' constants in the data, follows property
//! paths, and keeps a pool of buffers so that lookups need not allocate. The methods that run once
//! for each value node are `#[inline]`. Classes are handled in the sibling module `classes`.
//!
//! A *buffer to recycle* is a vector from that pool. Its receiver should pass it to
//! `DataGraph::recycle` when done.

use std::rc::Rc;

use foldhash::HashSet;
use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, MemoryGraph, Pattern, Term, TermId, TermPool, TermRef, Triple};

use super::classes::ClassCache;
use crate::Shapes;
use crate::compiled_path::{CompiledPath, Direction, Step, Transition};
use crate::model::{Const, Constants, SetId};
use crate::triple::TripleExt;

/// The data graph, with one thread's caches.
pub(crate) struct DataGraph<'a> {
    pub(crate) graph: &'a dyn Graph,
    /// The terms of the graph. Terms that are not in the graph can be added, for this thread only.
    pub(crate) terms: &'a TermPool<'a>,
    /// The id of `rdf:type`.
    pub(crate) rdf_type: TermId,
    /// Whether lookups go to the shapes graph instead, as they do inside `GRAPH $shapesGraph`.
    pub(crate) in_shapes: bool,
    pub(super) classes: ClassCache,
    shapes_graph: &'a MemoryGraph,
    constants: &'a Constants,
    /// The id of each [`Const`] in this graph, filled in on first use.
    constant_ids: Vec<Option<TermId>>,
    /// The sorted ids of the members of each [`SetId`], filled in on first use.
    sets: Vec<Option<Rc<[TermId]>>>,
    /// Empty vectors that have kept their capacity.
    free_buffers: Vec<Vec<TermId>>,
}

impl<'a> DataGraph<'a> {
    pub(super) fn new(shapes: &'a Shapes, graph: &'a dyn Graph) -> Self {
        let constants = &shapes.constants;
        let terms = graph.terms();
        Self {
            graph,
            terms,
            rdf_type: terms.iri(rdf::TYPE),
            in_shapes: false,
            classes: ClassCache::default(),
            shapes_graph: shapes.graph(),
            constants,
            constant_ids: vec![None; constants.terms.len()],
            sets: vec![None; constants.sets.len()],
            free_buffers: Vec::new(),
        }
    }

    /// Drops what was learnt from the triples of the graph. The ids of constants stay valid.
    pub(super) fn clear_caches(&mut self) {
        self.classes.clear();
    }

    #[inline]
    pub(crate) fn term(&self, id: TermId) -> TermRef<'a> {
        self.terms.term(id)
    }

    /// Returns the id that a constant of the shapes has in this graph.
    #[inline]
    pub(crate) fn constant_id(&mut self, constant: Const) -> TermId {
        let cached_id = &mut self.constant_ids[constant.0.index()];
        *cached_id.get_or_insert_with(|| self.terms.intern(self.constants.term(constant)))
    }

    /// Returns the ids of the members of a set of constants, sorted for binary search.
    pub(super) fn set_members(&mut self, set: SetId) -> Rc<[TermId]> {
        if let Some(members) = &self.sets[set.0] {
            return Rc::clone(members);
        }
        let ids = self.constants.sets[set.0]
            .iter()
            .map(|&member| self.constant_id(member))
            .collect();
        let members: Rc<[TermId]> = sorted_unique(ids).into();
        self.sets[set.0] = Some(Rc::clone(&members));
        members
    }

    /// Returns an empty vector, from the pool if it has one.
    #[inline]
    pub(crate) fn take_buffer(&mut self) -> Vec<TermId> {
        self.free_buffers.pop().unwrap_or_default()
    }

    /// Returns a vector to the pool. Dropping it instead is correct, but costs an allocation later.
    #[inline]
    pub(crate) fn recycle(&mut self, mut buffer: Vec<TermId>) {
        buffer.clear();
        self.free_buffers.push(buffer);
    }

    /// Returns the triples that match `pattern`, in which `None` matches any term.
    pub(crate) fn triples(&self, pattern: Pattern) -> Vec<Triple> {
        if self.in_shapes {
            return self.shapes_graph_triples(pattern);
        }
        let mut triples = Vec::new();
        self.graph.triples(pattern, &mut triples);
        triples
    }

    /// Matches `pattern` in the shapes graph. That graph has different ids, so terms are translated
    /// on the way in and on the way out.
    #[cold]
    fn shapes_graph_triples(&self, pattern: Pattern) -> Vec<Triple> {
        let dictionary = self.shapes_graph.dictionary();
        let mut translated: Pattern = [None; 3];
        for (position, id) in pattern.into_iter().enumerate() {
            let Some(id) = id else {
                continue;
            };
            let Some(id_in_shapes) = dictionary.get(self.term(id)) else {
                return Vec::new();
            };
            translated[position] = Some(id_in_shapes);
        }

        self.shapes_graph
            .triples(translated)
            .into_iter()
            .map(|triple| triple.map(|id| self.terms.intern(dictionary.term(id))))
            .collect()
    }

    pub(crate) fn contains(&self, triple: Triple) -> bool {
        if self.in_shapes {
            !self.shapes_graph_triples(triple.map(Some)).is_empty()
        } else {
            self.graph.contains(triple)
        }
    }

    /// Returns the objects of a subject and predicate, in a buffer to recycle.
    pub(crate) fn objects(&mut self, subject: TermId, predicate: TermId) -> Vec<TermId> {
        let mut objects = self.take_buffer();
        self.append_objects(subject, predicate, &mut objects);
        objects
    }

    /// Returns the subjects of a predicate and object, in a buffer to recycle.
    pub(crate) fn subjects(&mut self, predicate: TermId, object: TermId) -> Vec<TermId> {
        let mut subjects = self.take_buffer();
        self.append_subjects(predicate, object, &mut subjects);
        subjects
    }

    #[inline]
    fn append_objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        if self.in_shapes {
            let triples = self.shapes_graph_triples([Some(subject), Some(predicate), None]);
            out.extend(triples.into_iter().map(Triple::object));
        } else {
            self.graph.objects(subject, predicate, out);
        }
    }

    fn append_subjects(&self, predicate: TermId, object: TermId, out: &mut Vec<TermId>) {
        if self.in_shapes {
            let triples = self.shapes_graph_triples([None, Some(predicate), Some(object)]);
            out.extend(triples.into_iter().map(Triple::subject));
        } else {
            self.graph.subjects(predicate, object, out);
        }
    }

    /// Appends each node that `path` leads to from `start`, once.
    #[inline]
    pub(crate) fn follow(&mut self, path: &CompiledPath, start: TermId, out: &mut Vec<TermId>) {
        match path {
            CompiledPath::Step(step) => self.follow_step(step, start, out),
            CompiledPath::Automaton(states) => self.run_automaton(states, start, out),
        }
    }

    /// Searches the pairs of a node and a state, and appends the nodes that reach the end state.
    /// Each pair is visited once, so cycles in the data or in the path do no harm.
    fn run_automaton(&mut self, states: &[Vec<Transition>], start: TermId, out: &mut Vec<TermId>) {
        let mut pending = vec![(start, CompiledPath::START)];
        let mut seen = HashSet::default();
        let mut reached = self.take_buffer();

        while let Some((node, state)) = pending.pop() {
            if state == CompiledPath::END {
                out.push(node);
            }
            for transition in &states[state] {
                match &transition.step {
                    Some(step) => self.follow_step(step, node, &mut reached),
                    None => reached.push(node),
                }
                for next_node in reached.drain(..) {
                    let next = (next_node, transition.next_state);
                    if seen.insert(next) {
                        pending.push(next);
                    }
                }
            }
        }
        self.recycle(reached);
    }

    #[inline]
    fn follow_step(&mut self, step: &Step, start: TermId, out: &mut Vec<TermId>) {
        match step {
            Step::Forward(predicate) => {
                let predicate = self.constant_id(*predicate);
                self.append_objects(start, predicate, out);
            }
            Step::Backward(predicate) => {
                let predicate = self.constant_id(*predicate);
                self.append_subjects(predicate, start, out);
            }
            Step::Except {
                predicates,
                direction,
            } => self.follow_other_predicates(predicates, *direction, start, out),
        }
    }

    /// Appends the neighbours of `start` along every predicate that is not `excluded`.
    fn follow_other_predicates(
        &mut self,
        excluded: &[Const],
        direction: Direction,
        start: TermId,
        out: &mut Vec<TermId>,
    ) {
        let excluded: Vec<TermId> = excluded
            .iter()
            .map(|&predicate| self.constant_id(predicate))
            .collect();
        let pattern = match direction {
            Direction::Forward => [Some(start), None, None],
            Direction::Backward => [None, None, Some(start)],
        };
        for [subject, predicate, object] in self.triples(pattern) {
            if !excluded.contains(&predicate) {
                out.push(match direction {
                    Direction::Forward => object,
                    Direction::Backward => subject,
                });
            }
        }
    }

    /// Returns the members of an RDF list, or `None` if the list is ill-formed or never ends.
    pub(super) fn list_members(&mut self, list: TermId) -> Option<Vec<TermId>> {
        let rdf_first = self.terms.iri(rdf::FIRST);
        let rdf_rest = self.terms.iri(rdf::REST);

        let mut members = Vec::new();
        let mut seen = HashSet::default();
        let mut cell = list;
        while self.term(cell) != Term::Iri(rdf::NIL) {
            let firsts = self.objects(cell, rdf_first);
            let rests = self.objects(cell, rdf_rest);
            if firsts.len() != 1 || rests.len() != 1 || !seen.insert(cell) {
                return None;
            }
            members.push(firsts[0]);
            cell = rests[0];
        }
        Some(members)
    }
}

/// Sorts `ids` and removes repeats, without allocating.
pub(crate) fn sorted_unique(mut ids: Vec<TermId>) -> Vec<TermId> {
    ids.sort_unstable();
    ids.dedup();
    ids
}
