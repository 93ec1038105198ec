//! A graph that notes what is read through it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, TermId, TermPool, Triple};

/// More triples than this count as a whole dataset.
const MAX_TRIPLES: usize = 10_000;

/// What has been asked of a graph.
#[derive(Default)]
pub(super) struct Reads {
    /// Each subject and predicate whose values were asked for, whether or not it has any.
    pub(super) questions: BTreeSet<[TermId; 2]>,
    /// The triples that were found.
    pub(super) triples: BTreeSet<Triple>,
    /// Whether a whole dataset was read. `triples` is then incomplete.
    pub(super) is_scan: bool,
}

pub(super) struct RecordingGraph<'a> {
    graph: &'a dyn Graph,
    rdf_type: TermId,
    reads: RefCell<Reads>,
}

impl<'a> RecordingGraph<'a> {
    pub(super) fn new(graph: &'a dyn Graph) -> Self {
        Self {
            graph,
            rdf_type: graph.terms().iri(rdf::TYPE),
            reads: RefCell::default(),
        }
    }

    /// The reads since the last call.
    pub(super) fn take(&self) -> Reads {
        self.reads.take()
    }
}

impl Graph for RecordingGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.graph.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let start = out.len();
        self.graph.triples(pattern, out);
        let found = &out[start..];
        let mut reads = self.reads.borrow_mut();
        match pattern {
            [Some(subject), Some(predicate), _] => reads.questions.extend([[subject, predicate]]),
            [Some(_), None, _] => reads
                .questions
                .extend(found.iter().map(|triple| [triple[0], triple[1]])),
            [None, predicate, object] => {
                reads.is_scan |= object.is_none() || predicate == Some(self.rdf_type)
            }
        }
        reads.is_scan |= reads.triples.len() + found.len() > MAX_TRIPLES;
        if !reads.is_scan {
            reads.triples.extend(found);
        }
    }

    /// Which of the subjects come back is arbitrary, so they are not noted.
    fn some_subjects(
        &self,
        predicate: TermId,
        object: TermId,
        enough: usize,
        out: &mut Vec<TermId>,
    ) {
        self.graph.some_subjects(predicate, object, enough, out);
    }

    fn count_edges(&self, node: TermId, edge_type: &str, inwards: bool) -> Option<usize> {
        self.graph.count_edges(node, edge_type, inwards)
    }

    fn count_subjects(&self, predicate: TermId, object: TermId) -> usize {
        self.graph.count_subjects(predicate, object)
    }

    fn is_background(&self, triple: Triple) -> bool {
        self.graph.is_background(triple)
    }

    fn fault(&self) -> Option<String> {
        self.graph.fault()
    }
}
