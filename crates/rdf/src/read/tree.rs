//! RDF/XML and JSON-LD, through the Oxigraph parsers. Nothing is ever fetched from the network.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Read;

use foldhash::HashMap;
use oxjsonld::{JsonLdParser, JsonLdRemoteDocument};
use oxrdfxml::RdfXmlParser;

use super::guards::{check_json, check_xml, fault_at, newlines};
use super::source::{Opened, path_of};
use super::{Batch, Fault, Format, Labels};
use crate::{Term, TermId};

pub(super) fn read(
    mut opened: Opened<'_>,
    batch: &mut Batch,
) -> Result<BTreeMap<String, String>, Fault> {
    let mut text = Vec::new();
    opened.reader.read_to_end(&mut text)?;
    let mut sink = Sink {
        batch,
        labels: &opened.labels,
        blanks: HashMap::default(),
    };
    let own = |(prefix, iri): (&str, &str)| (prefix.to_owned(), iri.to_owned());
    if opened.format == Format::JsonLd {
        check_json(&text, false)?;
        // Left to itself, the parser drops what has a bad IRI or language, and a validator must not.
        let parser = JsonLdParser::new()
            .lenient()
            .with_base_iri(opened.base)
            .map_err(Fault::new)?;
        let mut parser = parser
            .for_slice(&text)
            .with_load_document_callback(|iri, _| local_context(iri));
        let mut prefixes = BTreeMap::new();
        while let Some(quad) = parser.next() {
            let quad = quad.map_err(|e| Fault {
                line: e.location().map(|at| at.start.line + 1),
                cause: e.to_string(),
            })?;
            sink.add(checked(quad.into())?)?;
            if prefixes.is_empty() {
                prefixes.extend(parser.prefixes().map(own));
            }
        }
        return Ok(prefixes);
    }
    let text = as_utf8(text)?;
    check_xml(&text)?;
    let mut parser = RdfXmlParser::new()
        .with_base_iri(opened.base)
        .map_err(Fault::new)?
        .for_slice(&text);
    let (mut prefixes, mut line, mut counted) = (BTreeMap::new(), 1, 0);
    while let Some(triple) = parser.next() {
        let position = (parser.buffer_position() as usize).clamp(counted, text.len());
        line += newlines(&text.as_bytes()[std::mem::replace(&mut counted, position)..position]);
        sink.add(triple.map_err(|error| Fault {
            line: Some(line),
            cause: error.to_string(),
        })?)?;
        sink.batch.lines.extend(opened.lines.then_some(line as u32));
        if prefixes.is_empty() {
            prefixes.extend(parser.prefixes().map(own));
        }
    }
    Ok(prefixes)
}

struct Sink<'a> {
    batch: &'a mut Batch,
    labels: &'a Labels,
    /// These parsers make up random labels, so blank nodes are numbered as they appear.
    blanks: HashMap<oxrdf::BlankNode, TermId>,
}

impl Sink<'_> {
    fn add(&mut self, triple: oxrdf::Triple) -> Result<(), Fault> {
        let triple = [
            triple.subject.into(),
            triple.predicate.into(),
            triple.object,
        ]
        .map(|term| self.intern(term));
        self.batch.triples.push(triple);
        self.batch.check_size()
    }

    fn intern(&mut self, term: oxrdf::Term) -> TermId {
        let dictionary = &mut self.batch.dictionary;
        match term {
            oxrdf::Term::NamedNode(node) => dictionary.intern(Term::Iri(node.as_str())),
            oxrdf::Term::BlankNode(node) => {
                let number = self.blanks.len() + 1;
                let label = || self.labels.anonymous(0, &number.to_string());
                *self
                    .blanks
                    .entry(node)
                    .or_insert_with(|| dictionary.intern(Term::Blank(&label())))
            }
            oxrdf::Term::Literal(literal) => dictionary.intern(Term::Literal {
                lexical: literal.value(),
                datatype: literal.datatype().as_str(),
                language: literal.language().map(str::to_ascii_lowercase).as_deref(),
            }),
        }
    }
}

fn checked(triple: oxrdf::Triple) -> Result<oxrdf::Triple, Fault> {
    let check_iri = |iri: &str| {
        oxiri::Iri::parse(iri)
            .map(drop)
            .map_err(|error| Fault::new(format!("{iri:?} is not a valid IRI: {error}")))
    };
    for term in [
        triple.subject.as_ref().into(),
        triple.predicate.as_ref().into(),
        triple.object.as_ref(),
    ] {
        match term {
            oxrdf::TermRef::NamedNode(node) => check_iri(node.as_str())?,
            oxrdf::TermRef::BlankNode(_) => {}
            oxrdf::TermRef::Literal(literal) => match literal.language() {
                Some(tag) => oxilangtag::LanguageTag::parse(tag)
                    .map(drop)
                    .map_err(|_| Fault::new(format!("{tag:?} is not a valid language tag")))?,
                None => check_iri(literal.datatype().as_str())?,
            },
        }
    }
    Ok(triple)
}

fn local_context(iri: &str) -> Result<JsonLdRemoteDocument, Box<dyn Error + Send + Sync>> {
    let refusal = "contexts are never fetched: put it in the document, or name a local copy by a relative path";
    let document = std::fs::read(path_of(iri).ok_or(refusal)?)?;
    check_json(&document, true).map_err(|fault| fault.cause)?;
    Ok(JsonLdRemoteDocument {
        document,
        document_url: iri.into(),
    })
}

/// Decodes Latin-1 where it is declared, and drops the declaration, since the parser reads only UTF-8.
fn as_utf8(mut text: Vec<u8>) -> Result<String, Fault> {
    let end = memchr::memmem::find(&text, b"?>")
        .filter(|_| text.starts_with(b"<?xml"))
        .map_or(0, |at| at + 2);
    let declaration = String::from_utf8_lossy(&text[..end]).to_ascii_lowercase();
    text[..end]
        .iter_mut()
        .filter(|byte| **byte != b'\n')
        .for_each(|byte| *byte = b' ');
    if declaration.contains("iso-8859-1\"") || declaration.contains("iso-8859-1'") {
        return Ok(text.into_iter().map(char::from).collect());
    }
    String::from_utf8(text).map_err(|error| {
        fault_at(
            error.as_bytes(),
            error.utf8_error().valid_up_to(),
            "the text is not UTF-8".into(),
        )
    })
}
