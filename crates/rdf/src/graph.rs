use crate::{TermId, TermPool};

/// Subject, predicate and object.
pub type Triple = [TermId; 3];

/// A [`Triple`] in which `None` matches any term.
pub type Pattern = [Option<TermId>; 3];

/// One thread's read access to a set of triples, in memory or fetched on demand.
///
/// Lookups append to `out`, and give each match once.
pub trait Graph {
    /// The terms that this graph's ids stand for.
    fn terms(&self) -> &TermPool<'_>;

    /// The triples that match.
    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>);

    /// The objects of a subject and predicate.
    fn objects(&self, subject: TermId, predicate: TermId, out: &mut Vec<TermId>) {
        let mut triples = Vec::new();
        self.triples([Some(subject), Some(predicate), None], &mut triples);
        out.extend(triples.iter().map(|triple| triple[2]));
    }

    /// The subjects of a predicate and object.
    fn subjects(&self, predicate: TermId, object: TermId, out: &mut Vec<TermId>) {
        let mut triples = Vec::new();
        self.triples([None, Some(predicate), Some(object)], &mut triples);
        out.extend(triples.iter().map(|triple| triple[0]));
    }

    /// At least `enough` of the subjects of a predicate and object, or else all of them.
    fn some_subjects(
        &self,
        predicate: TermId,
        object: TermId,
        _enough: usize,
        out: &mut Vec<TermId>,
    ) {
        self.subjects(predicate, object, out);
    }

    /// How many edges of a type start at a node, or with `inwards` end there. An edge is an entity of its own, and
    /// no triple. `None` if the data has no such things.
    fn count_edges(&self, _node: TermId, _edge_type: &str, _inwards: bool) -> Option<usize> {
        None
    }

    /// How many subjects [`subjects`](Self::subjects) would give. An estimate will do: it only chooses among lookups.
    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        let mut subjects = Vec::new();
        self.subjects(predicate, object, &mut subjects);
        subjects.len()
    }

    /// Whether it has the triple.
    fn contains(&self, triple: Triple) -> bool {
        let mut triples = Vec::new();
        self.triples(triple.map(Some), &mut triples);
        !triples.is_empty()
    }

    /// Whether the triple is there only as background, such as an ontology: it is read, but selects no target.
    fn is_background(&self, _triple: Triple) -> bool {
        false
    }

    /// Why a lookup failed, if any has. Answers given since are incomplete, and nothing may be concluded from them.
    fn fault(&self) -> Option<String> {
        None
    }
}
