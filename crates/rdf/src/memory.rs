use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashSet};

use crate::read::{self, Batch};
use crate::{
    Dictionary, Document, Graph, Pattern, ReadError, Source, TermId, TermPool, TermRef, Triple,
};

/// Collects triples for a [`MemoryGraph`].
#[derive(Debug, Default)]
pub struct GraphBuilder {
    batch: Batch,
    background: Vec<Triple>,
    documents: usize,
}

impl GraphBuilder {
    /// An empty builder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one triple.
    pub fn insert(&mut self, triple: [TermRef<'_>; 3]) {
        let triple = triple.map(|term| self.batch.dictionary.intern(term));
        self.batch.triples.push(triple);
    }

    /// Adds a document's triples, from all of its graphs, using every core for a large one.
    ///
    /// # Errors
    /// If it cannot be read or parsed. None of its triples is added then.
    pub fn read(&mut self, source: Source<'_>) -> Result<Document, ReadError> {
        self.documents += 1;
        let (start, background) = (self.batch.triples.len(), source.is_background());
        let document = read::read(source, self.documents, &mut self.batch);
        if document.is_err() {
            self.batch.triples.truncate(start);
        } else if background {
            self.background.extend(self.batch.triples.drain(start..));
        }
        document
    }

    /// The terms so far.
    pub fn dictionary(&self) -> &Dictionary {
        &self.batch.dictionary
    }

    /// The triples so far, background apart, in the order read and with any repeats.
    pub fn triples(&self) -> &[Triple] {
        &self.batch.triples
    }

    /// Indexes the triples.
    pub fn build(self) -> MemoryGraph {
        let Batch {
            dictionary,
            mut triples,
            ..
        } = self.batch;
        let mut background: HashSet<Triple> = self.background.iter().copied().collect();
        if !background.is_empty() {
            for triple in &triples {
                background.remove(triple);
            }
        }
        triples.extend(self.background);
        let (starts, edges) = by_subject(dictionary.len(), triples);
        let predicates = by_predicate(&starts, &edges);
        MemoryGraph {
            dictionary,
            starts,
            edges,
            predicates,
            background,
            added: Added::default(),
        }
    }
}

type Pair = [TermId; 2];

/// A counting sort by subject, then each subject's few edges sorted and freed of repeats.
fn by_subject(terms: usize, triples: Vec<Triple>) -> (Vec<u32>, Vec<Pair>) {
    let mut starts = vec![0_u32; terms + 1];
    for triple in &triples {
        starts[triple[0].index()] += 1;
    }
    let mut total = 0;
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    let mut edges = vec![[TermId(0); 2]; triples.len()];
    for [subject, predicate, object] in triples {
        starts[subject.index()] -= 1;
        edges[starts[subject.index()] as usize] = [predicate, object];
    }
    let mut kept = 0;
    for subject in 0..terms {
        let (from, to) = (starts[subject] as usize, starts[subject + 1] as usize);
        starts[subject] = kept as u32;
        edges[from..to].sort_unstable();
        let mut last = None;
        for at in from..to {
            if last.replace(edges[at]) != Some(edges[at]) {
                edges[kept] = edges[at];
                kept += 1;
            }
        }
    }
    starts[terms] = kept as u32;
    edges.truncate(kept);
    (starts, edges)
}

fn by_predicate(starts: &[u32], edges: &[Pair]) -> Vec<(TermId, Inverse)> {
    let mut counts: HashMap<TermId, usize> = HashMap::default();
    for [predicate, _] in edges {
        *counts.entry(*predicate).or_default() += 1;
    }
    let mut pairs: HashMap<TermId, Vec<Pair>> = counts
        .into_iter()
        .map(|(p, n)| (p, Vec::with_capacity(n)))
        .collect();
    for (subject, range) in starts.windows(2).enumerate() {
        for &[predicate, object] in &edges[range[0] as usize..range[1] as usize] {
            pairs
                .entry(predicate)
                .or_default()
                .push([object, TermId(subject as u32)]);
        }
    }
    let mut predicates: Vec<_> = pairs
        .into_iter()
        .map(|(p, pairs)| {
            (
                p,
                Inverse {
                    unsorted: Mutex::new(pairs),
                    sorted: OnceLock::new(),
                },
            )
        })
        .collect();
    predicates.sort_unstable_by_key(|(predicate, _)| *predicate);
    predicates
}

/// One predicate's objects and subjects. Most predicates are never followed backwards, so the sort waits.
#[derive(Debug)]
struct Inverse {
    unsorted: Mutex<Vec<Pair>>,
    sorted: OnceLock<Vec<Pair>>,
}

impl Inverse {
    fn pairs(&self) -> &[Pair] {
        self.sorted.get_or_init(|| {
            let mut pairs =
                std::mem::take(&mut *self.unsorted.lock().unwrap_or_else(PoisonError::into_inner));
            pairs.sort_unstable_by_key(|[object, subject]| {
                u64::from(object.0) << 32 | u64::from(subject.0)
            });
            pairs
        })
    }
}

/// Triples inserted after the indexes were built.
#[derive(Debug, Default)]
struct Added {
    all: HashSet<Triple>,
    in_order: Vec<Triple>,
    /// Under each pattern with one or two terms that they match.
    matching: HashMap<Pattern, Vec<Triple>>,
}

/// An indexed set of triples that threads share, each through its own [`view`](Self::view).
#[derive(Debug)]
pub struct MemoryGraph {
    dictionary: Dictionary,
    /// By subject id, where its predicates and objects start in `edges`.
    starts: Vec<u32>,
    edges: Vec<Pair>,
    predicates: Vec<(TermId, Inverse)>,
    background: HashSet<Triple>,
    added: Added,
}

impl MemoryGraph {
    /// Reads one document.
    ///
    /// # Errors
    /// If it cannot be read or parsed.
    pub fn read(source: Source<'_>) -> Result<Self, ReadError> {
        let mut builder = GraphBuilder::new();
        builder.read(source)?;
        Ok(builder.build())
    }

    /// The number of triples.
    pub fn len(&self) -> usize {
        self.edges.len() + self.added.in_order.len()
    }

    /// Whether there are no triples.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The graph's terms.
    pub fn dictionary(&self) -> &Dictionary {
        &self.dictionary
    }

    /// Read access for one thread. It costs nothing to make.
    pub fn view(&self) -> GraphView<'_> {
        GraphView {
            graph: self,
            terms: TermPool::over(&self.dictionary),
        }
    }

    /// Adds a triple, and returns it if it is new. For many triples, a [`GraphBuilder`] is much leaner.
    pub fn insert(&mut self, triple: [TermRef<'_>; 3]) -> Option<Triple> {
        let triple = triple.map(|term| self.dictionary.intern(term));
        let [s, p, o] = triple;
        if self.outgoing(s).binary_search(&[p, o]).is_ok() || !self.added.all.insert(triple) {
            return None;
        }
        self.added.in_order.push(triple);
        let [s, p, o] = triple.map(Some);
        for pattern in [
            [s, p, None],
            [None, p, o],
            [s, None, None],
            [None, p, None],
            [None, None, o],
        ] {
            self.added.matching.entry(pattern).or_default().push(triple);
        }
        Some(triple)
    }

    /// Adds a triple as [background](Graph::is_background), and returns it if it is new.
    pub fn insert_background(&mut self, triple: [TermRef<'_>; 3]) -> Option<Triple> {
        self.insert(triple)
            .inspect(|&new| self.background.extend([new]))
    }

    /// Whether the node is the subject of background triples, and of no others.
    pub fn is_only_background(&self, subject: TermId) -> bool {
        let built = self
            .outgoing(subject)
            .iter()
            .map(|&[predicate, object]| [subject, predicate, object]);
        let mut all = built
            .chain(
                self.added_matching([Some(subject), None, None])
                    .iter()
                    .copied(),
            )
            .peekable();
        all.peek().is_some() && all.all(|triple| self.background.contains(&triple))
    }

    /// Whether it has the triple.
    pub fn contains(&self, triple: Triple) -> bool {
        let [subject, predicate, object] = triple;
        self.outgoing(subject)
            .binary_search(&[predicate, object])
            .is_ok()
            || self.added.all.contains(&triple)
    }

    /// The objects of a subject and predicate.
    #[inline]
    pub fn objects(&self, subject: TermId, predicate: TermId) -> impl Iterator<Item = TermId> {
        let added = self.added_matching([Some(subject), Some(predicate), None]);
        starting_with(self.outgoing(subject), predicate)
            .iter()
            .map(|pair| pair[1])
            .chain(added.iter().map(|t| t[2]))
    }

    /// The subjects of a predicate and object.
    pub fn subjects(&self, predicate: TermId, object: TermId) -> impl Iterator<Item = TermId> {
        let added = self.added_matching([None, Some(predicate), Some(object)]);
        starting_with(self.incoming(predicate), object)
            .iter()
            .map(|pair| pair[1])
            .chain(added.iter().map(|t| t[0]))
    }

    /// The triples that match.
    pub fn triples(&self, pattern: Pattern) -> Vec<Triple> {
        let mut triples = Vec::new();
        self.append_triples(pattern, &mut triples);
        triples
    }

    fn append_triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        match pattern {
            [Some(s), Some(p), Some(o)] => {
                out.extend(self.contains([s, p, o]).then_some([s, p, o]))
            }
            [Some(s), Some(p), None] => out.extend(self.objects(s, p).map(|o| [s, p, o])),
            [None, Some(p), Some(o)] => out.extend(self.subjects(p, o).map(|s| [s, p, o])),
            [Some(s), None, object] => {
                let built = self.outgoing(s).iter().map(|&[p, o]| [s, p, o]);
                let all = built.chain(self.added_matching([Some(s), None, None]).iter().copied());
                out.extend(all.filter(|triple| object.is_none_or(|o| triple[2] == o)));
            }
            [None, Some(p), None] => {
                out.extend(self.incoming(p).iter().map(|&[o, s]| [s, p, o]));
                out.extend(self.added_matching(pattern));
            }
            [None, None, Some(o)] => {
                for (p, inverse) in &self.predicates {
                    out.extend(
                        starting_with(inverse.pairs(), o)
                            .iter()
                            .map(|&[_, s]| [s, *p, o]),
                    );
                }
                out.extend(self.added_matching(pattern));
            }
            [None, None, None] => {
                for s in self.dictionary.ids() {
                    out.extend(self.outgoing(s).iter().map(|&[p, o]| [s, p, o]));
                }
                out.extend(&self.added.in_order);
            }
        }
    }

    #[inline]
    fn outgoing(&self, subject: TermId) -> &[Pair] {
        match self.starts.get(subject.index()..subject.index() + 2) {
            Some(&[from, to]) => &self.edges[from as usize..to as usize],
            _ => &[],
        }
    }

    fn incoming(&self, predicate: TermId) -> &[Pair] {
        self.predicates
            .binary_search_by_key(&predicate, |(p, _)| *p)
            .map_or(&[], |at| self.predicates[at].1.pairs())
    }

    #[inline]
    fn added_matching(&self, pattern: Pattern) -> &[Triple] {
        if self.added.in_order.is_empty() {
            &[]
        } else {
            self.added.matching.get(&pattern).map_or(&[], Vec::as_slice)
        }
    }
}

#[inline]
fn starting_with(sorted: &[Pair], first: TermId) -> &[Pair] {
    let rest = &sorted[sorted.partition_point(|pair| pair[0] < first)..];
    // Most runs are short, and a few are most of the slice.
    let mut bound = 1;
    while rest.get(bound).is_some_and(|pair| pair[0] == first) {
        bound *= 2;
    }
    &rest[..rest[..bound.min(rest.len())].partition_point(|pair| pair[0] == first)]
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
        self.graph
            .objects(subject, predicate)
            .for_each(|object| out.push(object));
    }

    fn subjects(&self, predicate: TermId, object: TermId, out: &mut Vec<TermId>) {
        self.graph
            .subjects(predicate, object)
            .for_each(|subject| out.push(subject));
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        self.graph.subjects(predicate, object).size_hint().0
    }

    fn contains(&self, triple: Triple) -> bool {
        self.graph.contains(triple)
    }

    fn is_background(&self, triple: Triple) -> bool {
        !self.graph.background.is_empty() && self.graph.background.contains(&triple)
    }
}
