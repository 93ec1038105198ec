//! The output of the parsers: triples that are interned but not yet indexed.

use super::DocumentError;
use crate::{Dictionary, Triple};

/// The most terms, and the most triples, in one graph. The other half of the 32-bit ids is left
/// for the terms that queries compute.
const MAX_ITEMS: usize = 1 << 31;

/// Triples in the order read, and their terms.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) dictionary: Dictionary,
    pub(crate) triples: Vec<Triple>,
    /// The line number of each triple of the document being read, if `Source::with_lines` asked for
    /// them.
    pub(super) lines: Vec<u32>,
}

impl Batch {
    /// Empties the batch and keeps its memory.
    pub(super) fn clear(&mut self) {
        self.dictionary.clear();
        self.triples.clear();
        self.lines.clear();
    }

    /// Appends the triples of `other`, given the [`Dictionary::hashes`] of its terms.
    pub(super) fn merge(&mut self, other: &Batch, hashes: &[u32]) -> Result<(), DocumentError> {
        let new_ids = self.dictionary.merge(&other.dictionary, hashes);
        let renumber = |triple: &Triple| triple.map(|id| new_ids[id.index()]);
        self.triples.extend(other.triples.iter().map(renumber));
        self.check_size()
    }

    /// Reserves room for `factor` times as much as the batch holds. Growing by doubling would copy
    /// a large graph several times, and hold it twice during the last copy.
    pub(super) fn reserve_multiple(&mut self, factor: usize) {
        self.dictionary.reserve_multiple(factor);
        let triple_count = self.triples.len().saturating_mul(factor);
        // If the system refuses, the vector grows as it is filled.
        let _ = self.triples.try_reserve(triple_count);
    }

    /// Fails if the batch has outgrown [`MAX_ITEMS`].
    pub(super) fn check_size(&self) -> Result<(), DocumentError> {
        if self.triples.len().max(self.dictionary.len()) > MAX_ITEMS {
            return Err(DocumentError::new(format!(
                "a graph holds at most {MAX_ITEMS} triples and as many terms"
            )));
        }
        Ok(())
    }
}
