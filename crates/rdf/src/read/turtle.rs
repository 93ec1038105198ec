//! The complete parser for Turtle, N-Triples, TriG and N-Quads.
//!
//! It decides what is valid, and reports every syntax error. The work is done by `rio_turtle`,
//! which is unmaintained, so no other module names it. That parser only reads whole documents. To
//! read a section from the middle of one, this module puts a line of `@prefix` declarations first.
//!
//! A large document is cut into *blocks*, which are parsed in parallel. The fast `scanner` reads
//! the simple statements at the start of a block, and leaves the rest to this parser.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicU32, Ordering};

use oxiri::Iri;
use rio_api::model as rio;
use rio_api::parser::{ParseError, QuadsParser, TriplesParser};
use rio_turtle::{NQuadsParser, NTriplesParser, TriGParser, TurtleError, TurtleParser};

use super::{Batch, BlankLabels, DocumentError, Format, Prefixes, annotation_node};
use crate::{Dictionary, Term, TermId};

/// Parses one section of a document: a block, all that follows some block, or the whole.
#[derive(Clone, Copy)]
pub(super) struct SectionParser<'a> {
    pub(super) format: Format,
    pub(super) labels: &'a BlankLabels,
    /// What the document has declared before the section.
    pub(super) declarations: &'a Declarations,
    /// The number of the section's first block, which keeps its anonymous blank nodes apart.
    pub(super) block: usize,
}

/// The base IRI and the prefixes that are in force at some point of a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Declarations {
    base: String,
    pub(super) prefixes: Prefixes,
}

impl Declarations {
    /// Creates the declarations at the start of a document.
    pub(super) fn new(base: String) -> Self {
        Self {
            base,
            prefixes: Prefixes::new(),
        }
    }

    /// Declares the prefixes on one whole line, so that the columns of later errors stay true.
    fn preamble(&self) -> String {
        let mut line = String::new();
        for (prefix, iri) in &self.prefixes {
            line.extend(["@prefix ", prefix, ": <", iri, "> . "]);
        }
        line + "\n"
    }
}

impl SectionParser<'_> {
    /// Parses a block, and returns the declarations in force after it.
    ///
    /// Returns `None` unless the block is whole, valid statements. The error is dropped because it
    /// may only mean that the block was cut in the wrong place.
    pub(super) fn parse_block(&self, text: &[u8], batch: &mut Batch) -> Option<Declarations> {
        if self.format.is_line_based() {
            let prefixes = self.parse(text, 0, None, batch).ok()?;
            let base = self.declarations.base.clone();
            return Some(Declarations { base, prefixes });
        }

        // The parser does not expose its base, but it resolves an empty relative IRI to it.
        const BASE_PROBE: &[u8] = b"\n<> <> <> .\n";
        let prefixes = self.parse(text.chain(BASE_PROBE), 0, None, batch).ok()?;
        let [base, _, _] = batch.triples.pop()?;
        let base = batch.dictionary.term(base).text().into();
        Some(Declarations { base, prefixes })
    }

    /// Parses the rest of a document, of which `lines_before` lines have already been read.
    pub(super) fn parse_rest(
        &self,
        text: impl Read,
        lines_before: u64,
        batch: &mut Batch,
    ) -> Result<Prefixes, DocumentError> {
        self.parse(text, lines_before, None, batch)
    }

    /// Parses a whole document, and records the line of each triple.
    pub(super) fn parse_with_lines(
        &self,
        text: &[u8],
        batch: &mut Batch,
    ) -> Result<Prefixes, DocumentError> {
        let current_line = AtomicU32::new(0);
        let reader = LineByLine {
            rest: text,
            next_line: 1,
            current_line: &current_line,
        };
        self.parse(reader, 0, Some(&current_line), batch)
    }

    /// Appends the triples of `text` to `batch`, each with the value of `current_line` if that is
    /// given. Returns the prefixes in force at the end.
    fn parse(
        &self,
        text: impl Read,
        lines_before: u64,
        current_line: Option<&AtomicU32>,
        batch: &mut Batch,
    ) -> Result<Prefixes, DocumentError> {
        let mut label_buffer = String::new();
        let add_triple = |triple: rio::Triple<'_>| {
            let ids = self.intern_triple(&triple, &mut batch.dictionary, &mut label_buffer);
            batch.triples.push(ids);
            if let Some(line) = current_line {
                batch.lines.push(line.load(Ordering::Relaxed));
            }
            batch.check_size()
        };

        let preamble = self.declarations.preamble();
        let text = BufReader::new(preamble.as_bytes().chain(text));
        self.for_each_triple(text, add_triple)
            .map_err(|error| DocumentError {
                // The parser counts the preamble's line, which is not in the document.
                line: error.line.map(|line| (line + lines_before).max(2) - 1),
                cause: error.cause,
            })
    }

    /// Runs the parser for the format. The graph names of quads are dropped.
    fn for_each_triple(
        &self,
        text: impl BufRead,
        mut on_triple: impl FnMut(rio::Triple<'_>) -> Result<(), DocumentError>,
    ) -> Result<Prefixes, DocumentError> {
        let base = Iri::parse(self.declarations.base.clone())
            .map_err(|error| DocumentError::new(format!("bad base IRI: {error}")))?;
        match self.format {
            Format::NTriples => {
                let mut parser = NTriplesParser::new(BufReader::new(LineFeeds(text)));
                parser.parse_all(&mut on_triple)?;
                Ok(Prefixes::new())
            }
            Format::NQuads => {
                let mut parser = NQuadsParser::new(BufReader::new(LineFeeds(text)));
                parser.parse_all(&mut |quad| on_triple(without_graph(quad)))?;
                Ok(Prefixes::new())
            }
            Format::Turtle => {
                let mut parser = TurtleParser::new(text, Some(base));
                parser.parse_all(&mut on_triple)?;
                Ok(parser.prefixes().clone().into_iter().collect())
            }
            _ => {
                debug_assert_eq!(self.format, Format::TriG, "XML and JSON have other parsers");
                let mut parser = TriGParser::new(text, Some(base));
                parser.parse_all(&mut |quad| on_triple(without_graph(quad)))?;
                Ok(parser.prefixes().clone().into_iter().collect())
            }
        }
    }

    fn intern_triple(
        &self,
        triple: &rio::Triple<'_>,
        dictionary: &mut Dictionary,
        buffer: &mut String,
    ) -> [TermId; 3] {
        [
            self.intern(triple.subject.into(), dictionary, buffer),
            self.intern(triple.predicate.into(), dictionary, buffer),
            self.intern(triple.object, dictionary, buffer),
        ]
    }

    fn intern(
        &self,
        term: rio::Term<'_>,
        dictionary: &mut Dictionary,
        buffer: &mut String,
    ) -> TermId {
        match term {
            rio::Term::NamedNode(node) => dictionary.intern(Term::Iri(node.iri)),
            rio::Term::BlankNode(node) => match generated_number(node.id) {
                // The line-based formats have no anonymous nodes, so their labels are as written.
                Some(number) if !self.format.is_line_based() => {
                    dictionary.intern(Term::Blank(&self.labels.anonymous(self.block, number)))
                }
                _ => dictionary.intern(Term::Blank(self.labels.named(node.id, buffer))),
            },
            rio::Term::Literal(rio::Literal::Simple { value }) => {
                dictionary.intern(Term::string(value))
            }
            rio::Term::Literal(rio::Literal::LanguageTaggedString { value, language }) => {
                dictionary.intern(Term::tagged(value, language))
            }
            rio::Term::Literal(rio::Literal::Typed { value, datatype }) => {
                dictionary.intern(Term::typed(value, datatype.iri))
            }
            rio::Term::Triple(quoted) => {
                let ids = self.intern_triple(quoted, dictionary, buffer);
                let node = annotation_node(ids.map(|id| dictionary.term(id)));
                dictionary.intern(node.as_ref())
            }
        }
    }
}

fn without_graph(quad: rio::Quad<'_>) -> rio::Triple<'_> {
    rio::Triple {
        subject: quad.subject,
        predicate: quad.predicate,
        object: quad.object,
    }
}

/// The parser labels an anonymous blank node with this prefix and eight digits. It renames any
/// label in the document that could clash with those.
pub(super) const GENERATED_LABEL_PREFIX: &str = "riog";

/// Returns the number in a label that the parser made up, without leading zeros.
fn generated_number(label: &str) -> Option<&str> {
    let digits = label.strip_prefix(GENERATED_LABEL_PREFIX)?;
    if digits.len() != 8 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(digits.trim_start_matches('0'))
}

/// Returns whether any whole line at the start of a document is a quad.
pub(super) fn has_quads(head: &str) -> bool {
    let mut found = false;
    // The text may stop in the middle of a line, so an error only ends the search.
    let _ = NQuadsParser::new(head.as_bytes()).parse_all(&mut |quad| {
        found |= quad.graph_name.is_some();
        Ok::<_, TurtleError>(())
    });
    found
}

impl From<TurtleError> for DocumentError {
    fn from(error: TurtleError) -> Self {
        let Some(position) = error.textual_position() else {
            return io::Error::from(error).into();
        };
        // The message ends with a position that is wrong for a section, so that part is dropped.
        let message = error.to_string();
        let mut cause = match message.rsplit_once(" on line ") {
            Some((cause, _)) => cause,
            None => &message,
        };
        if cause.contains("nested constructions") {
            cause = "brackets are nested more than 128 deep";
        }
        Self {
            line: Some(position.line_number()),
            cause: format!("{cause} (column {})", position.byte_number()),
        }
    }
}

/// A reader that ends every line with a line feed. After a lone carriage return, the line-based
/// parsers would silently skip text.
struct LineFeeds<R>(R);

impl<R: BufRead> Read for LineFeeds<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(out)?;
        for index in 0..len {
            if out[index] != b'\r' {
                continue;
            }
            let next = if index + 1 < len {
                Some(out[index + 1])
            } else {
                self.0.fill_buf()?.first().copied()
            };
            out[index] = if next == Some(b'\n') { b' ' } else { b'\n' };
        }
        Ok(len)
    }
}

/// A reader that hands out one line at a time, and so knows which line the parser is on.
///
/// Each read runs to the first visible character of the next line, since the parser looks at that
/// before it gives a triple.
struct LineByLine<'a> {
    rest: &'a [u8],
    next_line: u32,
    /// The line on which the latest read started.
    current_line: &'a AtomicU32,
}

impl Read for LineByLine<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let available = &self.rest[..self.rest.len().min(out.len())];
        let line_end = memchr::memchr(b'\n', available).unwrap_or(available.len());
        let next_visible = available.len() - available[line_end..].trim_ascii_start().len();
        let len = available.len().min(next_visible + 1);

        self.current_line.store(self.next_line, Ordering::Relaxed);
        self.next_line += memchr::memchr_iter(b'\n', &available[..len]).count() as u32;
        self.rest.read(&mut out[..len])
    }
}
