//! A graph that records what is read through it, to find the data that a rule depends on.

use std::cell::RefCell;
use std::collections::BTreeSet;

use plimsoll_rdf::vocab::rdf;
use plimsoll_rdf::{Graph, Pattern, TermId, TermPool, Triple};

/// Reading more triples than this counts as reading a whole dataset.
const MAX_TRIPLES: usize = 10_000;

/// Passes every call on to another graph, and records the lookups and the triples that they find.
pub(super) struct RecordingGraph<'a> {
    graph: &'a dyn Graph,
    rdf_type: TermId,
    reads: RefCell<Reads>,
}

/// What has been read from a graph.
#[derive(Default)]
pub(super) struct Reads {
    /// Every lookup of a subject's values, whether or not it found any.
    pub(super) lookups: BTreeSet<Lookup>,
    /// The triples that were found.
    pub(super) triples: BTreeSet<Triple>,
    /// Whether a whole dataset was read. If so, `triples` is incomplete.
    pub(super) is_whole_dataset: bool,
}

/// A request for the values that a subject has for a predicate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Lookup {
    pub(super) subject: TermId,
    pub(super) predicate: TermId,
}

impl<'a> RecordingGraph<'a> {
    pub(super) fn new(graph: &'a dyn Graph) -> Self {
        Self {
            graph,
            rdf_type: graph.terms().iri(rdf::TYPE),
            reads: RefCell::default(),
        }
    }

    /// Returns what has been read since the last call.
    pub(super) fn take_reads(&self) -> Reads {
        self.reads.take()
    }

    fn record(&self, pattern: Pattern, found: &[Triple]) {
        let mut reads = self.reads.borrow_mut();
        match pattern {
            [Some(subject), Some(predicate), _] => {
                reads.lookups.insert(Lookup { subject, predicate });
            }
            [Some(_), None, _] => {
                for &[subject, predicate, _] in found {
                    reads.lookups.insert(Lookup { subject, predicate });
                }
            }
            [None, predicate, object] => {
                let lists_class = predicate == Some(self.rdf_type);
                reads.is_whole_dataset |= object.is_none() || lists_class;
            }
        }

        if reads.triples.len() + found.len() > MAX_TRIPLES {
            reads.is_whole_dataset = true;
        }
        if !reads.is_whole_dataset {
            reads.triples.extend(found);
        }
    }
}

impl Graph for RecordingGraph<'_> {
    fn terms(&self) -> &TermPool<'_> {
        self.graph.terms()
    }

    fn triples(&self, pattern: Pattern, out: &mut Vec<Triple>) {
        let start = out.len();
        self.graph.triples(pattern, out);
        self.record(pattern, &out[start..]);
    }

    /// Records nothing, since it is arbitrary which of the matching subjects are returned.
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
