//! Gives blank nodes labels that are repeatable, and that differ between documents.
//!
//! Each document has a *scope*, a prefix for its labels. A *block* is a piece of a document that is
//! parsed by itself, in parallel with the others.

use crate::{Term, TermRef};

/// The scope of the first document in a graph.
const FIRST_SCOPE: &str = "d1";

/// Keeps one document's blank nodes apart from those of every other, by prefixing their labels.
#[derive(Clone, Debug)]
pub(super) struct BlankLabels {
    /// The prefix: `d` and the document's number, or `s` and a number that the caller chose.
    pub(super) scope: String,
}

impl BlankLabels {
    /// Returns the label for a blank node that the document writes as `_:label`.
    pub(super) fn named<'a>(&self, label: &'a str, buffer: &'a mut String) -> &'a str {
        // Every generated label has a hyphen, so one without cannot clash. The first document
        // keeps such labels as written.
        if self.scope == FIRST_SCOPE && !label.contains('-') {
            return label;
        }
        buffer.clear();
        buffer.extend([&self.scope, "-", label]);
        buffer
    }

    /// Returns the label for a blank node that has none, such as `[]`. Each block of a document
    /// numbers these afresh.
    pub(super) fn anonymous(&self, block: usize, number: &str) -> String {
        format!("{}a{block}-{number}", self.scope)
    }
}

/// Returns the blank node that stands for a quoted triple, and so carries its annotations
/// (`{| ... |}`).
pub fn annotation_node([subject, predicate, object]: [TermRef<'_>; 3]) -> Term {
    // The hash is 128-bit FNV-1a, since the label must be the same in every process.
    const FNV_OFFSET_BASIS: u128 = 0x6c62272e07bb014262b821756295c58d;
    const FNV_PRIME: u128 = 0x0000000001000000000000000000013B;

    let mut hash = FNV_OFFSET_BASIS;
    for byte in format!("{subject} {predicate} {object}").bytes() {
        hash = (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME);
    }
    Term::Blank(format!("quoted-{hash:032x}"))
}
