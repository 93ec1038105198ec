//! A graph that is held in memory.
//!
//! Nearly all triples are in the immutable indexes that [`GraphBuilder::build`] makes. The few
//! that are inserted later, such as inferred ones, are kept in hash tables beside them, and every
//! lookup reads both.

use foldhash::{HashMap, HashSet};

use crate::index::{PredicateIndex, SubjectIndex, starting_with};
use crate::{
    Dictionary, Graph, GraphBuilder, Pattern, ReadError, Source, TermId, TermPool, TermRef, Triple,
};

/// An indexed set of triples. Threads can share it, each through a [`view`](Self::view).
#[derive(Debug)]
pub struct MemoryGraph {
    dictionary: Dictionary,
    by_subject: SubjectIndex,
    by_predicate: PredicateIndex,
    /// The triples that are only [background](Graph::is_background). Lookups find them too.
    background: HashSet<Triple>,
    added: AddedTriples,
}

impl MemoryGraph {
    /// Reads one document.
    ///
    /// # Errors
    /// Fails if the document cannot be read or parsed.
    pub fn read(source: Source<'_>) -> Result<Self, ReadError> {
        let mut builder = GraphBuilder::new();
        builder.read(source)?;
        Ok(builder.build())
    }

    /// Indexes `triples`, which include those of `background`.
    pub(crate) fn new(
        dictionary: Dictionary,
        triples: Vec<Triple>,
        background: HashSet<Triple>,
    ) -> Self {
        let by_subject = SubjectIndex::new(dictionary.len(), triples);
        let by_predicate = PredicateIndex::new(&by_subject);
        Self {
            dictionary,
            by_subject,
            by_predicate,
            background,
            added: AddedTriples::default(),
        }
    }

    /// Returns the number of triples.
    pub fn len(&self) -> usize {
        self.by_subject.triple_count() + self.added.in_order.len()
    }

    /// Returns whether there are no triples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the graph's terms.
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// Returns read access for one thread. A view costs nothing to make.
    pub fn view(&self) -> GraphView<'_> {
        GraphView {
            graph: self,
            terms: TermPool::over(&self.dictionary),
        }
    }

    /// Adds a triple, and returns its ids if it is new. For many triples, a [`GraphBuilder`] needs
    /// much less memory.
    pub fn insert(&mut self, triple: [TermRef<'_>; 3]) -> Option<Triple> {
        let triple = triple.map(|term| self.dictionary.intern(term));
        let is_new = !self.is_indexed(triple) && self.added.insert(triple);
        is_new.then_some(triple)
    }

    /// Adds a triple as [background](Graph::is_background), and returns its ids if it is new.
    pub fn insert_background(&mut self, triple: [TermRef<'_>; 3]) -> Option<Triple> {
        let triple = self.insert(triple)?;
        self.background.insert(triple);
        Some(triple)
    }

    /// Returns whether the node is the subject of background triples, and of no others.
    pub fn is_only_background(&self, subject: TermId) -> bool {
        let mut triples = self.triples_with_subject(subject).peekable();
        triples.peek().is_some() && triples.all(|triple| self.background.contains(&triple))
    }

    /// Returns whether the graph has the triple.
    pub fn contains(&self, triple: Triple) -> bool {
        self.is_indexed(triple) || self.added.all.contains(&triple)
    }

    /// Returns the objects of a subject and predicate.
    #[inline]
    pub fn objects(&self, subject: TermId, predicate: TermId) -> impl Iterator<Item = TermId> {
        let added = self.added.matching([Some(subject), Some(predicate), None]);
        starting_with(self.by_subject.pairs(subject), predicate)
            .iter()
            .map(|&[_, object]| object)
            .chain(added.iter().map(|&[_, _, object]| object))
    }

    /// Returns the subjects of a predicate and object.
    pub fn subjects(&self, predicate: TermId, object: TermId) -> impl Iterator<Item = TermId> {
        let added = self.added.matching([None, Some(predicate), Some(object)]);
        starting_with(self.by_predicate.pairs(predicate), object)
            .iter()
            .map(|&[_, subject]| subject)
            .chain(added.iter().map(|&[subject, _, _]| subject))
    }

    /// Returns the triples that match a pattern.
    pub fn triples(&self, pattern: Pattern) -> Vec<Triple> {
        let mut triples = Vec::new();
        self.append_triples(pattern, &mut triples);
        triples
    }

    fn append_triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        match pattern {
            [Some(subject), Some(predicate), Some(object)] => {
                let triple = [subject, predicate, object];
                if self.contains(triple) {
                    out.push(triple);
                }
            }
            [Some(subject), Some(predicate), None] => {
                let objects = self.objects(subject, predicate);
                out.extend(objects.map(|object| [subject, predicate, object]));
            }
            [None, Some(predicate), Some(object)] => {
                let subjects = self.subjects(predicate, object);
                out.extend(subjects.map(|subject| [subject, predicate, object]));
            }
            [Some(subject), None, None] => out.extend(self.triples_with_subject(subject)),
            [Some(subject), None, Some(object)] => {
                let triples = self.triples_with_subject(subject);
                out.extend(triples.filter(|triple| triple[2] == object));
            }
            [None, Some(predicate), None] => {
                let pairs = self.by_predicate.pairs(predicate).iter();
                out.extend(pairs.map(|&[object, subject]| [subject, predicate, object]));
                out.extend(self.added.matching(pattern));
            }
            [None, None, Some(object)] => {
                for (predicate, pairs) in self.by_predicate.iter() {
                    let pairs = starting_with(pairs, object).iter();
                    out.extend(pairs.map(|&[_, subject]| [subject, predicate, object]));
                }
                out.extend(self.added.matching(pattern));
            }
            [None, None, None] => {
                for subject in self.dictionary.ids() {
                    out.extend(self.indexed_triples(subject));
                }
                out.extend(&self.added.in_order);
            }
        }
    }

    fn triples_with_subject(&self, subject: TermId) -> impl Iterator<Item = Triple> {
        let added = self.added.matching([Some(subject), None, None]);
        self.indexed_triples(subject).chain(added.iter().copied())
    }

    /// Returns a subject's triples, without those that were added after indexing.
    fn indexed_triples(&self, subject: TermId) -> impl Iterator<Item = Triple> {
        let pairs = self.by_subject.pairs(subject).iter();
        pairs.map(move |&[predicate, object]| [subject, predicate, object])
    }

    #[inline]
    fn is_indexed(&self, [subject, predicate, object]: Triple) -> bool {
        let pairs = self.by_subject.pairs(subject);
        pairs.binary_search(&[predicate, object]).is_ok()
    }
}

/// The triples that were inserted after the indexes were built.
#[derive(Debug, Default)]
struct AddedTriples {
    all: HashSet<Triple>,
    in_order: Vec<Triple>,
    /// The triples under each partial pattern that a lookup may ask for.
    by_pattern: HashMap<Pattern, Vec<Triple>>,
}

impl AddedTriples {
    /// Adds a triple, and returns whether it is new.
    fn insert(&mut self, triple: Triple) -> bool {
        if !self.all.insert(triple) {
            return false;
        }
        self.in_order.push(triple);

        let [subject, predicate, object] = triple;
        let patterns = [
            [Some(subject), Some(predicate), None],
            [None, Some(predicate), Some(object)],
            [Some(subject), None, None],
            [None, Some(predicate), None],
            [None, None, Some(object)],
        ];
        for pattern in patterns {
            self.by_pattern.entry(pattern).or_default().push(triple);
        }
        true
    }

    /// Returns the triples that match one of the patterns listed in [`Self::insert`].
    #[inline]
    fn matching(&self, pattern: Pattern) -> &[Triple] {
        // Most graphs have no added triples, and should not pay for hashing the pattern.
        if self.in_order.is_empty() {
            return &[];
        }
        self.by_pattern.get(&pattern).map_or(&[], Vec::as_slice)
    }
}

/// One thread's access to a [`MemoryGraph`].
pub struct GraphView<'g> {
    graph: &'g MemoryGraph,
    terms: TermPool<'g>,
}

impl Graph for GraphView<'_> {
    fn terms(&self) -> &TermPool<'_> {
        &self.terms
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        self.graph.append_triples(pattern, out);
    }

    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        let objects = self.graph.objects(subject, predicate);
        objects.for_each(|object| out.push(object));
    }

    fn subjects(&self, predicate: TermId, object: TermId, out: &mut Vec<TermId>) {
        let subjects = self.graph.subjects(predicate, object);
        subjects.for_each(|subject| out.push(subject));
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        // The iterator chains two slices, so its size hint is exact.
        let (count, _) = self.graph.subjects(predicate, object).size_hint();
        count
    }

    fn contains(&self, triple: Triple) -> bool {
        self.graph.contains(triple)
    }

    fn is_background(&self, triple: Triple) -> bool {
        !self.graph.background.is_empty() && self.graph.background.contains(&triple)
    }
}
