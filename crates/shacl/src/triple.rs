//! Names for the three positions of a [`Triple`], which is an array.

use plimsoll_rdf::{TermId, Triple};

/// Reads the positions of a triple by name.
pub(crate) trait TripleExt {
    fn subject(self) -> TermId;
    fn predicate(self) -> TermId;
    fn object(self) -> TermId;
}

impl TripleExt for Triple {
    #[inline]
    fn subject(self) -> TermId {
        self[0]
    }

    #[inline]
    fn predicate(self) -> TermId {
        self[1]
    }

    #[inline]
    fn object(self) -> TermId {
        self[2]
    }
}
