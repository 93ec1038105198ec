//! The data graph, as the shapes see it: their constants found in it, paths followed, classes resolved.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::{Graph, MemoryGraph, Pattern, Term, TermId, TermPool, TermRef, Triple};

use crate::Shapes;
use crate::compile::closure;
use crate::model::{Const, Constants, SetId};
use crate::path::{Route, Step};

pub(crate) struct Data<'a> {
    pub(crate) graph: &'a dyn Graph,
    pub(crate) terms: &'a TermPool<'a>,
    pub(crate) rdf_type: TermId,
    /// Whether lookups go to the shapes graph, as inside `GRAPH $shapesGraph`.
    pub(crate) in_shapes: bool,
    shapes: &'a MemoryGraph,
    constants: &'a Constants,
    ids: Vec<Option<TermId>>,
    sets: Vec<Option<Rc<[TermId]>>>,
    subclasses: HashMap<TermId, Rc<[TermId]>>,
    /// By constant.
    classes: Vec<Membership>,
    buffers: Vec<Vec<TermId>>,
}

/// Asking for a node's types misses the cache, so a class that is asked about often becomes a bit for each term.
#[derive(Clone)]
enum Membership {
    Asked(usize),
    Known(Rc<[u64]>),
}

impl<'a> Data<'a> {
    pub(crate) fn new(shapes: &'a Shapes, graph: &'a dyn Graph) -> Self {
        let (constants, terms) = (&shapes.constants, graph.terms());
        Self {
            graph,
            terms,
            rdf_type: terms.iri(rdf::TYPE),
            in_shapes: false,
            shapes: shapes.graph(),
            constants,
            ids: vec![None; constants.terms.len()],
            sets: vec![None; constants.sets.len()],
            subclasses: HashMap::default(),
            classes: Vec::new(),
            buffers: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn term(&self, id: TermId) -> TermRef<'a> {
        self.terms.term(id)
    }

    #[inline]
    pub(crate) fn id(&mut self, constant: Const) -> TermId {
        *self.ids[constant.0.index()]
            .get_or_insert_with(|| self.terms.intern(self.constants.term(constant)))
    }

    pub(crate) fn forget(&mut self) {
        self.subclasses.clear();
        self.classes.clear();
    }

    /// The members, sorted.
    pub(crate) fn set(&mut self, set: SetId) -> Rc<[TermId]> {
        if let Some(members) = &self.sets[set.0] {
            return Rc::clone(members);
        }
        let members = self.constants.sets[set.0]
            .iter()
            .map(|&member| self.id(member))
            .collect();
        Rc::clone(self.sets[set.0].insert(sorted(members).into()))
    }

    /// An empty vector, used before if possible.
    #[inline]
    pub(crate) fn buffer(&mut self) -> Vec<TermId> {
        self.buffers.pop().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn recycle(&mut self, mut buffer: Vec<TermId>) {
        buffer.clear();
        self.buffers.push(buffer);
    }

    pub(crate) fn triples(&self, pattern: Pattern) -> Vec<Triple> {
        if self.in_shapes {
            return self.shapes_triples(pattern);
        }
        let mut triples = Vec::new();
        self.graph.triples(pattern, &mut triples);
        triples
    }

    /// The shapes graph has ids of its own, so terms are translated on the way in and out.
    #[cold]
    fn shapes_triples(&self, pattern: Pattern) -> Vec<Triple> {
        let dictionary = self.shapes.dictionary();
        let own = pattern.map(|id| id.map(|id| dictionary.get(self.term(id))));
        if own.contains(&Some(None)) {
            return Vec::new();
        }
        self.shapes
            .triples(own.map(Option::flatten))
            .into_iter()
            .map(|triple| triple.map(|id| self.terms.intern(dictionary.term(id))))
            .collect()
    }

    pub(crate) fn contains(&self, triple: Triple) -> bool {
        if self.in_shapes {
            !self.shapes_triples(triple.map(Some)).is_empty()
        } else {
            self.graph.contains(triple)
        }
    }

    #[inline]
    fn append_objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        if self.in_shapes {
            out.extend(
                self.shapes_triples([Some(subject), Some(predicate), None])
                    .iter()
                    .map(|triple| triple[2]),
            );
        } else {
            self.graph.objects(subject, predicate, out);
        }
    }

    fn append_subjects(&self, predicate: TermId, object: TermId, out: &mut Vec<TermId>) {
        if self.in_shapes {
            out.extend(
                self.shapes_triples([None, Some(predicate), Some(object)])
                    .iter()
                    .map(|triple| triple[0]),
            );
        } else {
            self.graph.subjects(predicate, object, out);
        }
    }

    pub(crate) fn subjects(&mut self, predicate: TermId, object: TermId) -> Vec<TermId> {
        let mut subjects = self.buffer();
        self.append_subjects(predicate, object, &mut subjects);
        subjects
    }

    pub(crate) fn objects(&mut self, subject: TermId, predicate: TermId) -> Vec<TermId> {
        let mut objects = self.buffer();
        self.append_objects(subject, predicate, &mut objects);
        objects
    }

    /// Appends each node that the route leads to, once.
    #[inline]
    pub(crate) fn follow(&mut self, route: &Route, from: TermId, out: &mut Vec<TermId>) {
        match route {
            Route::Step(step) => self.step(step, from, out),
            Route::Automaton(states) => self.search(states, from, out),
        }
    }

    fn search(
        &mut self,
        states: &[Vec<(Option<Step>, usize)>],
        from: TermId,
        out: &mut Vec<TermId>,
    ) {
        let (mut waiting, mut seen) = (vec![(from, Route::START)], HashSet::default());
        let mut reached = self.buffer();
        while let Some((node, state)) = waiting.pop() {
            if state == Route::END {
                out.push(node);
            }
            for (step, next) in &states[state] {
                match step {
                    Some(step) => self.step(step, node, &mut reached),
                    None => reached.push(node),
                }
                waiting.extend(
                    reached
                        .drain(..)
                        .map(|node| (node, *next))
                        .filter(|&pair| seen.insert(pair)),
                );
            }
        }
        self.recycle(reached);
    }

    #[inline]
    pub(crate) fn step(&mut self, step: &Step, from: TermId, out: &mut Vec<TermId>) {
        match step {
            Step::Forward(predicate) => {
                let predicate = self.id(*predicate);
                self.append_objects(from, predicate, out);
            }
            Step::Backward(predicate) => {
                let predicate = self.id(*predicate);
                self.append_subjects(predicate, from, out);
            }
            Step::Except {
                predicates,
                forward,
            } => {
                let excluded: Vec<_> = predicates
                    .iter()
                    .map(|&predicate| self.id(predicate))
                    .collect();
                let triples = self.triples(if *forward {
                    [Some(from), None, None]
                } else {
                    [None, None, Some(from)]
                });
                out.extend(
                    triples
                        .iter()
                        .filter(|t| !excluded.contains(&t[1]))
                        .map(|t| t[if *forward { 2 } else { 0 }]),
                );
            }
        }
    }

    /// The class and all below it, sorted.
    pub(crate) fn subclasses(&mut self, class: TermId) -> Rc<[TermId]> {
        let below = self.subclasses.entry(class).or_insert_with(|| {
            let subclass_of = self.terms.iri(rdfs::SUB_CLASS_OF);
            let classes = closure(class, |class| {
                let mut direct = Vec::new();
                self.graph.subjects(subclass_of, class, &mut direct);
                direct
            });
            sorted(classes).into()
        });
        Rc::clone(below)
    }

    pub(crate) fn is_instance(&mut self, node: TermId, class: Const) -> bool {
        const OFTEN: usize = 64;
        let at = class.0.index();
        if self.classes.len() <= at {
            self.classes.resize(at + 1, Membership::Asked(0));
        }
        match &mut self.classes[at] {
            Membership::Known(bits) => {
                return bits
                    .get(node.index() / 64)
                    .is_some_and(|word| word >> (node.index() % 64) & 1 == 1);
            }
            Membership::Asked(times) => {
                *times += 1;
                if *times >= OFTEN && times.is_power_of_two() {
                    let times = *times;
                    self.classes[at] = self
                        .instances(class, times)
                        .map_or(Membership::Asked(times), Membership::Known);
                }
            }
        }
        self.has_type(node, class)
    }

    /// The bits of the class's instances, unless they would cost more than the questions so far.
    fn instances(&mut self, class: Const, asked: usize) -> Option<Rc<[u64]>> {
        let (class, budget) = (self.id(class), asked * 16);
        let classes = self.subclasses(class);
        let count = classes.iter().fold(0_usize, |sum, &class| {
            sum.saturating_add(self.graph.count_subjects(self.rdf_type, class))
        });
        let mut nodes = (count <= budget).then(Vec::new)?;
        classes
            .iter()
            .for_each(|&class| self.graph.subjects(self.rdf_type, class, &mut nodes));
        let words = nodes.iter().max().map_or(0, |last| last.index() / 64 + 1);
        let mut bits = (words <= budget).then(|| vec![0; words])?;
        nodes
            .iter()
            .for_each(|node| bits[node.index() / 64] |= 1 << (node.index() % 64));
        Some(bits.into())
    }

    fn has_type(&mut self, node: TermId, class: Const) -> bool {
        let class = self.id(class);
        // The narrower the question, the less a verdict rests on.
        if self.graph.contains([node, self.rdf_type, class]) {
            return true;
        }
        let types = self.objects(node, self.rdf_type);
        let found = !types.is_empty() && {
            let below = self.subclasses(class);
            types.iter().any(|own| below.binary_search(own).is_ok())
        };
        self.recycle(types);
        found
    }

    /// The members of an RDF list, or `None` if it is ill-formed or never ends.
    pub(crate) fn list(&mut self, mut cell: TermId) -> Option<Vec<TermId>> {
        let (first, rest) = (self.terms.iri(rdf::FIRST), self.terms.iri(rdf::REST));
        let (mut members, mut seen) = (Vec::new(), HashSet::default());
        while self.term(cell) != Term::Iri(rdf::NIL) {
            let (&[member], &[next]) = (
                &self.objects(cell, first)[..],
                &self.objects(cell, rest)[..],
            ) else {
                return None;
            };
            seen.insert(cell).then_some(())?;
            members.push(member);
            cell = next;
        }
        Some(members)
    }
}

/// Sorted, without repeats.
pub(crate) fn sorted(mut ids: Vec<TermId>) -> Vec<TermId> {
    ids.sort_unstable();
    ids.dedup();
    ids
}
