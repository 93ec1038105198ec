//! The data graph, as the shapes see it: their constants found in it, paths followed, classes resolved.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::{Graph, Pattern, Term, TermId, TermPool, TermRef, Triple};

use crate::compile::closure;
use crate::model::{Const, Constants, SetId};
use crate::path::{Route, Step};

pub(crate) struct Data<'a> {
    pub(crate) graph: &'a dyn Graph,
    pub(crate) terms: &'a TermPool<'a>,
    pub(crate) rdf_type: TermId,
    constants: &'a Constants,
    ids: Vec<Option<TermId>>,
    sets: Vec<Option<Rc<[TermId]>>>,
    subclasses: HashMap<TermId, Rc<[TermId]>>,
    buffers: Vec<Vec<TermId>>,
}

impl<'a> Data<'a> {
    pub(crate) fn new(constants: &'a Constants, graph: &'a dyn Graph) -> Self {
        let terms = graph.terms();
        Self {
            graph,
            terms,
            rdf_type: terms.iri(rdf::TYPE),
            constants,
            ids: vec![None; constants.terms.len()],
            sets: vec![None; constants.sets.len()],
            subclasses: HashMap::default(),
            buffers: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn term(&self, id: TermId) -> TermRef<'a> {
        self.terms.term(id)
    }

    #[inline]
    pub(crate) fn id(&mut self, constant: Const) -> TermId {
        *self.ids[constant.0.index()].get_or_insert_with(|| self.terms.intern(self.constants.term(constant)))
    }

    /// The members, sorted.
    pub(crate) fn set(&mut self, set: SetId) -> Rc<[TermId]> {
        if let Some(members) = &self.sets[set.0] {
            return Rc::clone(members);
        }
        let members = self.constants.sets[set.0].iter().map(|&member| self.id(member)).collect();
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
        let mut triples = Vec::new();
        self.graph.triples(pattern, &mut triples);
        triples
    }

    pub(crate) fn objects(&mut self, subject: TermId, predicate: TermId) -> Vec<TermId> {
        let mut objects = self.buffer();
        self.graph.objects(subject, predicate, &mut objects);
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

    fn search(&mut self, states: &[Vec<(Option<Step>, usize)>], from: TermId, out: &mut Vec<TermId>) {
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
                waiting.extend(reached.drain(..).map(|node| (node, *next)).filter(|&pair| seen.insert(pair)));
            }
        }
        self.recycle(reached);
    }

    #[inline]
    pub(crate) fn step(&mut self, step: &Step, from: TermId, out: &mut Vec<TermId>) {
        match step {
            Step::Forward(predicate) => self.graph.objects(from, self.id(*predicate), out),
            Step::Backward(predicate) => self.graph.subjects(self.id(*predicate), from, out),
            Step::Except { predicates, forward } => {
                let excluded: Vec<_> = predicates.iter().map(|&predicate| self.id(predicate)).collect();
                let triples =
                    self.triples(if *forward { [Some(from), None, None] } else { [None, None, Some(from)] });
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
        let (class, types) = (self.id(class), self.objects(node, self.rdf_type));
        let found = types.contains(&class)
            || !types.is_empty() && {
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
            let (&[member], &[next]) = (&self.objects(cell, first)[..], &self.objects(cell, rest)[..]) else {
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
