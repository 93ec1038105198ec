//! A fast scanner for the plain statements that make up bulk data.
//!
//! A document is cut into *blocks*, and each is scanned by itself. A plain statement has only
//! absolute IRIs, simple prefixed names, labelled blank nodes and one-line literals: no brackets,
//! lists or directives. The scanner never reports an error. Its methods return `None` for anything
//! that they are not sure of, and the rest of the block then goes to the complete parser in
//! [`super::turtle`]. A property test checks that the two agree.

mod tokens;

use memchr::{memchr, memchr2};

use super::turtle::{GENERATED_LABEL_PREFIX, SectionParser};
use super::{Batch, Format};
use crate::dictionary::KindId;
use crate::vocab::{rdf, xsd};
use crate::{Term, TermId};
use tokens::{is_name_byte, is_plain_iri, is_plain_language_tag, is_token_end, unescape};

/// Adds the block's leading plain statements to `batch`, and returns their length in bytes.
pub(super) fn scan(block: &[u8], section: SectionParser<'_>, batch: &mut Batch) -> usize {
    let Ok(text) = str::from_utf8(block) else {
        return 0;
    };
    let mut scanner = Scanner {
        text,
        position: 0,
        section,
        is_turtle: !section.format.is_line_based(),
        batch,
        buffer: String::new(),
        datatype: String::new(),
        last_prefix: None,
        kinds: RecentTokens::default(),
        subjects: RecentTokens::default(),
        predicates: RecentTokens::default(),
    };
    loop {
        scanner.skip_lines();
        let start = scanner.position;
        let triple_count = scanner.batch.triples.len();
        if start == text.len() || scanner.statement().is_none() {
            // The complete parser will read the whole of an unfinished statement again.
            scanner.batch.triples.truncate(triple_count);
            return start;
        }
    }
}

struct Scanner<'a> {
    text: &'a str,
    /// The byte offset of the next character to read.
    position: usize,
    section: SectionParser<'a>,
    /// Whether the format is Turtle or TriG, rather than one of the line-based formats.
    is_turtle: bool,
    batch: &'a mut Batch,
    /// Reused for the text of any term that differs from how it is written.
    buffer: String,
    /// Reused for the IRI of a datatype.
    datatype: String,
    /// The prefix that was used last, and its namespace.
    last_prefix: Option<(&'a str, &'a str)>,
    /// Recent suffixes of literals, such as `@en` and `^^xsd:date`.
    kinds: RecentTokens<'a, KindId, 16>,
    subjects: RecentTokens<'a, TermId, 1>,
    predicates: RecentTokens<'a, TermId, 16>,
}

/// A cache of the last `N` tokens in one role, as written, which saves parsing and hashing them.
///
/// Bulk data repeats tokens in the same order, so a search starts after the last one found, and
/// mostly ends there.
struct RecentTokens<'a, T, const N: usize> {
    /// A ring buffer of each token's text and meaning.
    tokens: [Option<(&'a [u8], T)>; N],
    inserted_count: usize,
    /// The index of the token that was found or inserted last.
    last: usize,
}

impl<T: Copy, const N: usize> Default for RecentTokens<'_, T, N> {
    fn default() -> Self {
        Self {
            tokens: [None; N],
            inserted_count: 0,
            last: 0,
        }
    }
}

impl<'a, T: Copy, const N: usize> RecentTokens<'a, T, N> {
    /// If a cached token is at `position`, moves past it and returns its meaning.
    #[inline]
    fn consume(&mut self, text: &str, position: &mut usize) -> Option<T> {
        let rest = &text.as_bytes()[*position..];
        let len = self.inserted_count.min(N);
        for _ in 0..len {
            self.last = if self.last + 1 < len {
                self.last + 1
            } else {
                0
            };
            if let Some((written, meaning)) = self.tokens[self.last]
                && rest.get(written.len()..).is_some_and(is_token_end)
                && rest.starts_with(written)
            {
                *position += written.len();
                return Some(meaning);
            }
        }
        None
    }

    /// Caches a token, in place of the oldest if the cache is full.
    fn insert(&mut self, written: &'a str, meaning: T) {
        self.last = self.inserted_count % N;
        self.tokens[self.last] = Some((written.as_bytes(), meaning));
        self.inserted_count += 1;
    }
}

impl<'a> Scanner<'a> {
    /// Reads one statement, up to its full stop, and adds its triples to the batch.
    fn statement(&mut self) -> Option<()> {
        let subject = self.subject()?;
        let mut predicate = self.predicate()?;
        loop {
            let object = self.object()?;
            self.batch.triples.push([subject, predicate, object]);
            self.skip_space();
            if self.section.format == Format::NQuads && self.peek() != b'.' {
                // The name of the graph is read and dropped.
                self.resource()?;
                self.skip_space();
            }
            match self.next()? {
                b'.' => break,
                b',' if self.is_turtle => {}
                b';' if self.is_turtle => {
                    self.skip_space();
                    if self.eat(b'.') {
                        break;
                    }
                    predicate = self.predicate()?;
                }
                _ => return None,
            }
        }
        if self.is_turtle {
            return self.peek().is_ascii_whitespace().then_some(());
        }
        self.skip_space();
        matches!(self.peek(), b'\n' | b'\r' | b'#').then_some(())
    }

    fn subject(&mut self) -> Option<TermId> {
        let start = self.position;
        if let Some(id) = self.subjects.consume(self.text, &mut self.position) {
            return Some(id);
        }
        let id = self.resource()?;
        self.subjects.insert(&self.text[start..self.position], id);
        Some(id)
    }

    fn predicate(&mut self) -> Option<TermId> {
        self.skip_space();
        if self.is_turtle && self.rest().starts_with(b"a ") {
            self.position += 1;
            return Some(self.batch.dictionary.intern_text(rdf::TYPE, KindId::IRI));
        }
        let start = self.position;
        if let Some(id) = self.predicates.consume(self.text, &mut self.position) {
            return Some(id);
        }
        let id = self.iri()?;
        self.predicates.insert(&self.text[start..self.position], id);
        Some(id)
    }

    /// Reads an IRI or a labelled blank node.
    fn resource(&mut self) -> Option<TermId> {
        if !self.rest().starts_with(b"_:") {
            return self.iri();
        }
        self.position += "_:".len();
        let written = self.name()?;
        // The complete parser renames labels that look like those it generates.
        if written.is_empty() || written.starts_with(GENERATED_LABEL_PREFIX) {
            return None;
        }
        self.require_token_end()?;
        let label = self.section.labels.named(written, &mut self.buffer);
        Some(self.batch.dictionary.intern_text(label, KindId::BLANK))
    }

    fn object(&mut self) -> Option<TermId> {
        self.skip_space();
        let start = self.position;
        let datatype = match self.peek() {
            b'"' => return self.quoted_literal(),
            b'0'..=b'9' | b'-' | b'+' if self.is_turtle => self.number()?,
            b't' | b'f' if self.is_turtle && self.boolean() => xsd::BOOLEAN,
            _ => {
                // A failed attempt to read a boolean has moved the position.
                self.position = start;
                return self.resource();
            }
        };
        let literal = Term::typed(&self.text[start..self.position], datatype);
        Some(self.batch.dictionary.intern(literal))
    }

    /// Reads a name, and returns whether it is the whole token `true` or `false`.
    fn boolean(&mut self) -> bool {
        matches!(self.name(), Some("true" | "false")) && is_token_end(self.rest())
    }

    /// Reads an integer or a decimal, and returns its datatype.
    fn number(&mut self) -> Option<&'static str> {
        if matches!(self.peek(), b'+' | b'-') {
            self.position += 1;
        }
        let whole = self.take_while(|byte| byte.is_ascii_digit());
        if whole.is_empty() {
            return None;
        }
        let mut datatype = xsd::INTEGER;
        if matches!(self.rest(), [b'.', b'0'..=b'9', ..]) {
            self.position += 1;
            self.take_while(|byte| byte.is_ascii_digit());
            datatype = xsd::DECIMAL;
        }
        self.require_token_end()?;
        Some(datatype)
    }

    /// Reads a one-line string in double quotes, with its language or datatype.
    fn quoted_literal(&mut self) -> Option<TermId> {
        if self.rest().starts_with(b"\"\"\"") {
            return None;
        }
        self.position += 1;
        let start = self.position;
        let mut has_escapes = false;
        loop {
            self.position += memchr2(b'"', b'\\', self.rest())?;
            if self.next()? == b'"' {
                break;
            }
            has_escapes = true;
            // The byte after a backslash cannot end the string.
            self.next()?;
        }
        let written = &self.text[start..self.position - 1];
        if memchr2(b'\n', b'\r', written.as_bytes()).is_some() {
            return None;
        }

        let kind = self.literal_suffix()?;
        let lexical = if has_escapes {
            unescape(written, &mut self.buffer)?
        } else {
            written
        };
        Some(self.batch.dictionary.intern_text(lexical, kind))
    }

    /// Reads the language or datatype after a string, if there is one.
    fn literal_suffix(&mut self) -> Option<KindId> {
        let start = self.position;
        if !matches!(self.peek(), b'@' | b'^') {
            return Some(KindId::STRING);
        }
        if let Some(kind) = self.kinds.consume(self.text, &mut self.position) {
            return Some(kind);
        }
        let kind = if self.eat(b'@') {
            self.language_tag()?
        } else {
            self.datatype_suffix()?
        };
        self.kinds.insert(&self.text[start..self.position], kind);
        Some(kind)
    }

    fn language_tag(&mut self) -> Option<KindId> {
        let tag = self.name()?.to_ascii_lowercase();
        self.require_token_end()?;
        if !is_plain_language_tag(&tag) {
            return None;
        }
        Some(self.batch.dictionary.intern_kind(Term::tagged("", &tag)))
    }

    fn datatype_suffix(&mut self) -> Option<KindId> {
        self.require(b'^')?;
        self.require(b'^')?;
        let id = self.iri()?;
        // The IRI is copied, since the dictionary cannot lend it while a kind is being added.
        let dictionary = &mut self.batch.dictionary;
        dictionary.term(id).text().clone_into(&mut self.datatype);
        Some(dictionary.intern_kind(Term::typed("", &self.datatype)))
    }

    /// Reads an IRI in angle brackets, or a prefixed name.
    fn iri(&mut self) -> Option<TermId> {
        let iri = if self.eat(b'<') {
            let start = self.position;
            let end = start + memchr(b'>', self.rest())?;
            self.position = end + 1;
            &self.text[start..end]
        } else {
            self.expand_prefixed_name()?;
            &self.buffer
        };
        // An IRI that the block already has needs no check, since a bad one stops the scan.
        let known_count = self.batch.dictionary.len();
        let id = self.batch.dictionary.intern_text(iri, KindId::IRI);
        let is_known = id.index() < known_count;
        (is_known || is_plain_iri(iri)).then_some(id)
    }

    /// Reads a prefixed name, and leaves its full IRI in the buffer.
    fn expand_prefixed_name(&mut self) -> Option<()> {
        if !self.is_turtle {
            return None;
        }
        let prefix = self.name()?;
        let namespace = self.namespace(prefix)?;
        self.require(b':')?;
        let local_name = self.name()?;

        self.buffer.clear();
        self.buffer.push_str(namespace);
        self.buffer.push_str(local_name);
        self.require_token_end()
    }

    #[inline]
    fn namespace(&mut self, prefix: &'a str) -> Option<&'a str> {
        if let Some((last_prefix, namespace)) = self.last_prefix
            && last_prefix == prefix
        {
            return Some(namespace);
        }
        let namespace = self.section.declarations.prefixes.get(prefix)?;
        self.last_prefix = Some((prefix, namespace));
        Some(namespace)
    }

    /// Reads letters, digits, `_` and `-`. The name may be empty, but may not start with `-`.
    fn name(&mut self) -> Option<&'a str> {
        let name = self.take_while(is_name_byte);
        (!name.starts_with('-')).then_some(name)
    }

    fn require_token_end(&self) -> Option<()> {
        is_token_end(self.rest()).then_some(())
    }

    fn require(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    /// Skips what may stand between the terms of a statement.
    fn skip_space(&mut self) {
        if self.is_turtle {
            self.skip_lines();
        } else {
            while matches!(self.peek(), b' ' | b'\t') {
                self.position += 1;
            }
        }
    }

    /// Skips whitespace, line breaks and comments.
    fn skip_lines(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\n' | b'\r' => self.position += 1,
                b'#' => {
                    let rest = self.rest();
                    self.position += memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
                }
                _ => return,
            }
        }
    }

    /// Reads the bytes that `is_wanted` accepts. It must accept only ASCII, so that the position
    /// stays on a character boundary.
    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.position;
        let rest = self.rest();
        self.position += rest
            .iter()
            .position(|&byte| !is_wanted(byte))
            .unwrap_or(rest.len());
        &self.text[start..self.position]
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    /// Returns the next byte without reading it, or 0 at the end of the block.
    fn peek(&self) -> u8 {
        self.text
            .as_bytes()
            .get(self.position)
            .copied()
            .unwrap_or(0)
    }

    fn next(&mut self) -> Option<u8> {
        let byte = *self.text.as_bytes().get(self.position)?;
        self.position += 1;
        Some(byte)
    }

    /// Reads `byte` if it comes next, and returns whether it did.
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.position += usize::from(found);
        found
    }
}
