//! Reads RDF documents into a [`Batch`].

mod blocks;
mod guards;
mod imports;
mod plain;
mod source;
mod text;
mod tree;
mod turtle;

use std::collections::BTreeMap;
use std::fmt;

pub use imports::Imports;
pub use source::{Format, Source, file_iri};
pub use text::decode;

use crate::vocab::{owl, rdf};
use crate::{Dictionary, Term, TermRef, Triple};

/// The most terms, and the most triples, in one graph. It leaves ids for the terms that queries compute.
const MAX_ITEMS: usize = 1 << 31;

/// What a document says about itself.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Document {
    /// The namespace of each prefix that it declares.
    pub prefixes: BTreeMap<String, String>,
    /// The line of each triple, in the order read, if the source asked [`with_lines`](Source::with_lines).
    /// It is 0 where the format cannot tell.
    pub lines: Vec<u32>,
    /// The ontologies that it declares, and their version IRIs.
    pub ontologies: Vec<String>,
    /// The IRIs of its `owl:imports`.
    pub imports: Vec<String>,
}

/// A document that could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ReadError {
    /// The file, or the name given to the source.
    pub name: String,
    /// The line, from 1, if the fault has one.
    pub line: Option<u64>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.name, self.cause),
            None => write!(f, "{}: {}", self.name, self.cause),
        }
    }
}

/// A [`ReadError`] that does not know its document yet.
#[derive(Debug)]
struct Fault {
    line: Option<u64>,
    cause: String,
}

impl Fault {
    fn new(cause: impl ToString) -> Self {
        Self {
            line: None,
            cause: cause.to_string(),
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

/// Triples and their terms.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) dictionary: Dictionary,
    pub(crate) triples: Vec<Triple>,
    lines: Vec<u32>,
}

impl Batch {
    fn clear(&mut self) {
        self.dictionary.clear();
        self.triples.clear();
        self.lines.clear();
    }

    fn absorb(&mut self, other: &Batch, hashes: &[u32]) -> Result<(), Fault> {
        let ids = self.dictionary.absorb(&other.dictionary, hashes);
        self.triples.extend(
            other
                .triples
                .iter()
                .map(|triple| triple.map(|id| ids[id.index()])),
        );
        self.check_size()
    }

    /// Growing by doubling would copy a large graph several times, and hold it twice at the last.
    fn expect(&mut self, factor: usize) {
        self.dictionary.expect(factor);
        let _ = self
            .triples
            .try_reserve(self.triples.len().saturating_mul(factor));
    }

    fn check_size(&self) -> Result<(), Fault> {
        if self.triples.len().max(self.dictionary.len()) > MAX_ITEMS {
            return Err(Fault::new(format!(
                "a graph holds at most {MAX_ITEMS} triples and as many terms"
            )));
        }
        Ok(())
    }
}

/// Keeps one document's blank nodes apart from every other's.
///
/// Generated labels all hold a `-`, so the first document's own labels can stay as written unless they hold one.
#[derive(Clone, Debug)]
struct Labels {
    scope: String,
}

impl Labels {
    fn named<'a>(&self, label: &'a str, buffer: &'a mut String) -> &'a str {
        if self.scope == "d1" && !label.contains('-') {
            return label;
        }
        buffer.clear();
        buffer.extend([&self.scope, "-", label]);
        buffer
    }

    fn anonymous(&self, block: usize, number: &str) -> String {
        format!("{}a{block}-{number}", self.scope)
    }
}

/// The blank node that stands for a quoted triple, and so carries its annotations (`{| ... |}`).
pub fn annotation_node([subject, predicate, object]: [TermRef<'_>; 3]) -> Term {
    // FNV-1a, since the label must be the same in every process.
    let hash = format!("{subject} {predicate} {object}")
        .bytes()
        .fold(0x6c62272e07bb014262b821756295c58d, |hash, byte| {
            (hash ^ u128::from(byte)).wrapping_mul(0x0000000001000000000000000000013B)
        });
    Term::Blank(format!("quoted-{hash:032x}"))
}

pub(crate) fn read(
    source: Source<'_>,
    number: usize,
    batch: &mut Batch,
) -> Result<Document, ReadError> {
    let name = source.name().to_owned();
    let start = batch.triples.len();
    batch.lines.clear();
    let with_lines = source.wants_lines();
    let prefixes = source.open(number).and_then(|opened| match opened.format {
        Format::RdfXml | Format::JsonLd => tree::read(opened, batch),
        _ => blocks::read(opened, batch),
    });
    let prefixes = prefixes.map_err(|Fault { line, cause }| ReadError { name, line, cause })?;
    let mut lines = std::mem::take(&mut batch.lines);
    lines.resize(
        if with_lines {
            batch.triples.len() - start
        } else {
            0
        },
        0,
    );
    let mut document = Document {
        prefixes,
        lines,
        ..Document::default()
    };
    note_ontologies(&batch.dictionary, &batch.triples[start..], &mut document);
    Ok(document)
}

fn note_ontologies(terms: &Dictionary, triples: &[Triple], document: &mut Document) {
    let [a, ontology, version, imports] =
        [rdf::TYPE, owl::ONTOLOGY, owl::VERSION_IRI, owl::IMPORTS]
            .map(|iri| terms.get(Term::Iri(iri)));
    if ontology.or(imports).is_none() {
        return;
    }
    let iri = |id| {
        Some(terms.term(id))
            .filter(Term::is_iri)
            .map(|term| term.text().to_owned())
    };
    for &[subject, predicate, object] in triples {
        match Some(predicate) {
            found if found == a && Some(object) == ontology => {
                document.ontologies.extend(iri(subject))
            }
            found if found == version => document.ontologies.extend(iri(object)),
            found if found == imports => document.imports.extend(iri(object)),
            _ => {}
        }
    }
}
