//! The parser of record for Turtle, N-Triples, TriG and N-Quads. Only this module names `rio_turtle`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicU32, Ordering};

use oxiri::Iri;
use rio_api::model as rio;
use rio_api::parser::{ParseError, QuadsParser, TriplesParser};
use rio_turtle::{NQuadsParser, NTriplesParser, TriGParser, TurtleError, TurtleParser};

use super::{Batch, Fault, Format, Labels, annotation_node};
use crate::{Dictionary, Term, TermId};

/// What earlier statements have declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Context {
    pub(super) base: String,
    pub(super) prefixes: BTreeMap<String, String>,
}

/// How one stretch of a document is to be read.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub(super) format: Format,
    pub(super) labels: &'a Labels,
    pub(super) context: &'a Context,
    pub(super) block: usize,
}

impl Stretch<'_> {
    pub(super) fn is_line_based(&self) -> bool {
        matches!(self.format, Format::NTriples | Format::NQuads)
    }

    /// Reads whole statements, and returns the context that they leave. `None` if the text is anything else.
    pub(super) fn parse_block(&self, text: &[u8], batch: &mut Batch) -> Option<Context> {
        if self.is_line_based() {
            return self.parse(text, 0, None, batch).ok();
        }
        // The parser does not tell its base, but a last statement of relative IRIs does.
        let mut context = self
            .parse(text.chain(&b"\n<> <> <> .\n"[..]), 0, None, batch)
            .ok()?;
        context.base = batch.dictionary.term(batch.triples.pop()?[0]).text().into();
        Some(context)
    }

    /// Reads to the end of the document, which has had `lines_before` lines. The base returned is not updated.
    pub(super) fn parse_rest(
        &self,
        text: impl Read,
        lines_before: u64,
        batch: &mut Batch,
    ) -> Result<Context, Fault> {
        self.parse(text, lines_before, None, batch)
    }

    /// Reads a whole document, and notes the line of each triple.
    pub(super) fn parse_with_lines(
        &self,
        text: &[u8],
        batch: &mut Batch,
    ) -> Result<Context, Fault> {
        let line = AtomicU32::new(0);
        self.parse(
            LineByLine {
                rest: text,
                next_line: 1,
                line: &line,
            },
            0,
            Some(&line),
            batch,
        )
    }

    fn parse(
        &self,
        text: impl Read,
        lines_before: u64,
        line: Option<&AtomicU32>,
        batch: &mut Batch,
    ) -> Result<Context, Fault> {
        let mut buffer = String::new();
        let mut add = |subject: rio::Subject<'_>,
                       predicate: rio::NamedNode<'_>,
                       object: rio::Term<'_>| {
            let triple = [subject.into(), predicate.into(), object];
            let triple = triple.map(|term| self.intern(term, &mut batch.dictionary, &mut buffer));
            batch.triples.push(triple);
            batch
                .lines
                .extend(line.map(|line| line.load(Ordering::Relaxed)));
            batch.check_size()
        };
        let on_triple = &mut |t: rio::Triple<'_>| add(t.subject, t.predicate, t.object);
        let base = Iri::parse(self.context.base.clone())
            .map_err(|error| Fault::new(format!("bad base IRI: {error}")))?;
        // On a line of its own, so that columns stay true.
        let declarations = self
            .context
            .prefixes
            .iter()
            .map(|(prefix, iri)| format!("@prefix {prefix}: <{iri}> . "));
        let preamble = declarations.collect::<String>() + "\n";
        let text = BufReader::new(preamble.as_bytes().chain(text));
        let prefixes = match self.format {
            Format::NTriples => NTriplesParser::new(BufReader::new(LineFeeds(text)))
                .parse_all(on_triple)
                .map(|()| None),
            Format::NQuads => NQuadsParser::new(BufReader::new(LineFeeds(text)))
                .parse_all(&mut |q| add(q.subject, q.predicate, q.object))
                .map(|()| None),
            Format::Turtle => {
                let mut parser = TurtleParser::new(text, Some(base));
                parser
                    .parse_all(on_triple)
                    .map(|()| Some(parser.prefixes().clone()))
            }
            _ => {
                let mut parser = TriGParser::new(text, Some(base));
                parser
                    .parse_all(&mut |q| add(q.subject, q.predicate, q.object))
                    .map(|()| Some(parser.prefixes().clone()))
            }
        };
        let prefixes = prefixes.map_err(|fault| Fault {
            line: fault.line.map(|n| (n + lines_before).max(2) - 1),
            ..fault
        })?;
        Ok(Context {
            base: self.context.base.clone(),
            prefixes: prefixes.into_iter().flatten().collect(),
        })
    }

    fn intern(
        &self,
        term: rio::Term<'_>,
        dictionary: &mut Dictionary,
        buffer: &mut String,
    ) -> TermId {
        match term {
            rio::Term::NamedNode(node) => dictionary.intern(Term::Iri(node.iri)),
            rio::Term::BlankNode(node) => {
                match generated_number(node.id).filter(|_| !self.is_line_based()) {
                    Some(number) => {
                        dictionary.intern(Term::Blank(&self.labels.anonymous(self.block, number)))
                    }
                    None => dictionary.intern(Term::Blank(self.labels.named(node.id, buffer))),
                }
            }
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
                let ids = [
                    quoted.subject.into(),
                    quoted.predicate.into(),
                    quoted.object,
                ];
                let ids = ids.map(|term| self.intern(term, dictionary, buffer));
                let node = annotation_node(ids.map(|id| dictionary.term(id)));
                dictionary.intern(node.as_ref())
            }
        }
    }
}

/// The start of the labels that the parser makes up. It renames a document's own that could clash.
pub(super) const GENERATED: &str = "riog";

fn generated_number(label: &str) -> Option<&str> {
    let digits = label
        .strip_prefix(GENERATED)
        .filter(|n| n.len() == 8 && n.bytes().all(|b| b.is_ascii_digit()))?;
    Some(digits.trim_start_matches('0'))
}

/// Whether any whole line at the start of a document is a quad.
pub(super) fn has_quads(head: &str) -> bool {
    let mut found = false;
    // The head may stop in the middle of a line, so an error only ends the search.
    let _ = NQuadsParser::new(head.as_bytes()).parse_all(&mut |quad| {
        found |= quad.graph_name.is_some();
        Ok::<_, TurtleError>(())
    });
    found
}

impl From<TurtleError> for Fault {
    fn from(error: TurtleError) -> Self {
        let Some(position) = error.textual_position() else {
            return io::Error::from(error).into();
        };
        let text = error.to_string();
        let cause = match text
            .rsplit_once(" on line ")
            .map_or(text.as_str(), |(cause, _)| cause)
        {
            deep if deep.contains("nested constructions") => {
                "brackets are nested more than 128 deep"
            }
            cause => cause,
        };
        Self {
            line: Some(position.line_number()),
            cause: format!("{cause} (column {})", position.byte_number()),
        }
    }
}

/// Ends every line with a line feed. Past a lone carriage return, the line-based parsers skip text in silence.
struct LineFeeds<R>(R);

impl<R: BufRead> Read for LineFeeds<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(out)?;
        for at in 0..len {
            if out[at] == b'\r' {
                let next = if at + 1 < len {
                    Some(out[at + 1])
                } else {
                    self.0.fill_buf()?.first().copied()
                };
                out[at] = if next == Some(b'\n') { b' ' } else { b'\n' };
            }
        }
        Ok(len)
    }
}

/// Hands out one line at a time, up to the first character of the next, which the parser looks ahead at.
struct LineByLine<'a> {
    rest: &'a [u8],
    next_line: u32,
    line: &'a AtomicU32,
}

impl Read for LineByLine<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let window = &self.rest[..self.rest.len().min(out.len())];
        let end = memchr::memchr(b'\n', window).unwrap_or(window.len());
        let len = window
            .len()
            .min(window.len() - window[end..].trim_ascii_start().len() + 1);
        self.line.store(self.next_line, Ordering::Relaxed);
        self.next_line += memchr::memchr_iter(b'\n', &window[..len]).count() as u32;
        self.rest.read(&mut out[..len])
    }
}
