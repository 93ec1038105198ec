//! A fast scanner for the plain statements that make up bulk data.
//!
//! It never reports an error. At the first statement that it is not sure of, it stops and leaves the rest of
//! the block to the parser of record, against which a property test holds it.

use memchr::{memchr, memchr2};

use super::turtle::{GENERATED, Stretch};
use super::{Batch, Format};
use crate::dictionary::KindId;
use crate::vocab::{rdf, xsd};
use crate::{Term, TermId};

/// Adds the block's leading plain statements to `batch`, and returns their length in bytes.
pub(super) fn scan(block: &[u8], stretch: Stretch<'_>, batch: &mut Batch) -> usize {
    let Ok(text) = str::from_utf8(block) else {
        return 0;
    };
    let mut scanner = Scanner {
        text,
        at: 0,
        stretch,
        turtle: !stretch.is_line_based(),
        batch,
        buffer: String::new(),
        datatype: String::new(),
        namespace: None,
        kinds: Recent::default(),
        subjects: Recent::default(),
        predicates: Recent::default(),
    };
    loop {
        scanner.skip_lines();
        let (start, triples) = (scanner.at, scanner.batch.triples.len());
        if start == text.len() || scanner.statement().is_none() {
            scanner.batch.triples.truncate(triples);
            return start;
        }
    }
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    stretch: Stretch<'a>,
    turtle: bool,
    batch: &'a mut Batch,
    buffer: String,
    datatype: String,
    /// The prefix used last, and its namespace.
    namespace: Option<(&'a str, &'a str)>,
    kinds: Recent<'a, KindId, 16>,
    subjects: Recent<'a, TermId, 1>,
    predicates: Recent<'a, TermId, 16>,
}

/// The last few tokens of one position, as written. Bulk data repeats them in the same order, so the search
/// starts after the last one found, and mostly ends there.
struct Recent<'a, T, const N: usize> {
    tokens: [Option<(&'a [u8], T)>; N],
    len: usize,
    last: usize,
}

impl<T: Copy, const N: usize> Default for Recent<'_, T, N> {
    fn default() -> Self {
        Self {
            tokens: [None; N],
            len: 0,
            last: 0,
        }
    }
}

impl<'a, T: Copy, const N: usize> Recent<'a, T, N> {
    /// The meaning of the token at `at`, if it is one of them. It moves `at` past it.
    #[inline]
    fn take(&mut self, text: &str, at: &mut usize) -> Option<T> {
        let (rest, len) = (&text.as_bytes()[*at..], self.len.min(N));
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
                *at += written.len();
                return Some(meaning);
            }
        }
        None
    }

    fn note(&mut self, written: &'a str, meaning: T) {
        self.last = self.len % N;
        self.tokens[self.last] = Some((written.as_bytes(), meaning));
        self.len += 1;
    }
}

impl<'a> Scanner<'a> {
    fn statement(&mut self) -> Option<()> {
        let subject = self.subject()?;
        let mut predicate = self.predicate()?;
        loop {
            let object = self.object()?;
            self.batch.triples.push([subject, predicate, object]);
            self.skip_space();
            if self.stretch.format == Format::NQuads && self.peek() != b'.' {
                self.resource()?;
                self.skip_space();
            }
            match self.next()? {
                b'.' => break,
                b',' if self.turtle => {}
                b';' if self.turtle => {
                    self.skip_space();
                    if self.eat(b'.') {
                        break;
                    }
                    predicate = self.predicate()?;
                }
                _ => return None,
            }
        }
        if self.turtle {
            return self.peek().is_ascii_whitespace().then_some(());
        }
        self.skip_space();
        matches!(self.peek(), b'\n' | b'\r' | b'#').then_some(())
    }

    fn subject(&mut self) -> Option<TermId> {
        let start = self.at;
        self.subjects.take(self.text, &mut self.at).or_else(|| {
            self.resource()
                .inspect(|&id| self.subjects.note(&self.text[start..self.at], id))
        })
    }

    fn predicate(&mut self) -> Option<TermId> {
        self.skip_space();
        if self.turtle && self.rest().starts_with(b"a ") {
            self.at += 1;
            return Some(self.batch.dictionary.intern_text(rdf::TYPE, KindId::IRI));
        }
        let start = self.at;
        self.predicates.take(self.text, &mut self.at).or_else(|| {
            self.iri()
                .inspect(|&id| self.predicates.note(&self.text[start..self.at], id))
        })
    }

    fn resource(&mut self) -> Option<TermId> {
        if !self.rest().starts_with(b"_:") {
            return self.iri();
        }
        self.at += 2;
        let label = self
            .name()
            .filter(|label| !label.is_empty() && !label.starts_with(GENERATED))?;
        self.at_token_end()?;
        Some(self.batch.dictionary.intern_text(
            self.stretch.labels.named(label, &mut self.buffer),
            KindId::BLANK,
        ))
    }

    fn object(&mut self) -> Option<TermId> {
        self.skip_space();
        let start = self.at;
        let datatype = match self.peek() {
            b'"' => return self.quoted(),
            b'0'..=b'9' | b'-' | b'+' if self.turtle => self.number()?,
            b't' | b'f'
                if self.turtle
                    && matches!(self.name(), Some("true" | "false"))
                    && self.at_token_end().is_some() =>
            {
                xsd::BOOLEAN
            }
            _ => {
                self.at = start;
                return self.resource();
            }
        };
        Some(
            self.batch
                .dictionary
                .intern(Term::typed(&self.text[start..self.at], datatype)),
        )
    }

    fn number(&mut self) -> Option<&'static str> {
        self.at += usize::from(!self.peek().is_ascii_digit());
        let whole = self.take_while(|b| b.is_ascii_digit());
        let fraction = matches!(self.rest(), [b'.', b'0'..=b'9', ..]) && self.eat(b'.');
        self.take_while(|b| b.is_ascii_digit());
        self.at_token_end().filter(|()| !whole.is_empty())?;
        Some(if fraction { xsd::DECIMAL } else { xsd::INTEGER })
    }

    fn quoted(&mut self) -> Option<TermId> {
        if self.rest().starts_with(b"\"\"\"") {
            return None;
        }
        self.at += 1;
        let start = self.at;
        let mut escaped = false;
        loop {
            self.at += memchr2(b'"', b'\\', self.rest())?;
            if self.next()? == b'"' {
                break;
            }
            escaped = true;
            self.next()?;
        }
        let written = &self.text[start..self.at - 1];
        if memchr2(b'\n', b'\r', written.as_bytes()).is_some() {
            return None;
        }
        let kind = self.suffix()?;
        let lexical = if escaped {
            unescape(written, &mut self.buffer)?
        } else {
            written
        };
        Some(self.batch.dictionary.intern_text(lexical, kind))
    }

    /// The language or datatype after a string.
    fn suffix(&mut self) -> Option<KindId> {
        let start = self.at;
        if !matches!(self.peek(), b'@' | b'^') {
            return Some(KindId::STRING);
        }
        if let Some(kind) = self.kinds.take(self.text, &mut self.at) {
            return Some(kind);
        }
        let kind = if self.eat(b'@') {
            let tag = self.name()?.to_ascii_lowercase();
            // A language, or one with a region. The full grammar is the parser's to judge.
            let letters = |part: &str, longest| {
                (2..=longest).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_lowercase())
            };
            let plain = tag
                .split_once('-')
                .map_or(letters(&tag, 3), |(language, region)| {
                    letters(language, 3) && letters(region, 2)
                });
            self.at_token_end().filter(|()| plain)?;
            self.batch.dictionary.intern_kind(Term::tagged("", &tag))
        } else {
            (self.eat(b'^') && self.eat(b'^')).then_some(())?;
            let datatype = self.iri()?;
            self.batch
                .dictionary
                .term(datatype)
                .text()
                .clone_into(&mut self.datatype);
            self.batch
                .dictionary
                .intern_kind(Term::typed("", &self.datatype))
        };
        self.kinds.note(&self.text[start..self.at], kind);
        Some(kind)
    }

    fn iri(&mut self) -> Option<TermId> {
        let iri = if self.eat(b'<') {
            let iri = &self.text[self.at..self.at + memchr(b'>', self.rest())?];
            self.at += iri.len() + 1;
            iri
        } else {
            self.prefixed_name()?;
            &self.buffer
        };
        // Only an IRI that is new to the block needs checking: a bad one stops the scan.
        let known = self.batch.dictionary.len();
        let id = self.batch.dictionary.intern_text(iri, KindId::IRI);
        (id.index() < known || is_plain_iri(iri)).then_some(id)
    }

    /// Expands it into the buffer.
    fn prefixed_name(&mut self) -> Option<()> {
        let prefix = self.name().filter(|_| self.turtle)?;
        let namespace = match self.namespace {
            Some((last, namespace)) if last == prefix => namespace,
            _ => {
                self.namespace
                    .insert((prefix, self.stretch.context.prefixes.get(prefix)?))
                    .1
            }
        };
        self.eat(b':').then_some(())?;
        let local = self.name()?;
        self.buffer.clear();
        self.buffer.push_str(namespace);
        self.buffer.push_str(local);
        self.at_token_end()
    }

    /// Letters, digits, `_` and, after the first, `-`. It may be empty.
    fn name(&mut self) -> Option<&'a str> {
        Some(self.take_while(|b| NAME[usize::from(b)])).filter(|name| !name.starts_with('-'))
    }

    fn at_token_end(&self) -> Option<()> {
        is_token_end(self.rest()).then_some(())
    }

    fn skip_space(&mut self) {
        if self.turtle {
            self.skip_lines();
        } else {
            while matches!(self.peek(), b' ' | b'\t') {
                self.at += 1;
            }
        }
    }

    fn skip_lines(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                b'#' => self.at += memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    /// `wanted` accepts only ASCII.
    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self
            .rest()
            .iter()
            .position(|&b| !wanted(b))
            .unwrap_or(self.rest().len());
        &self.text[start..self.at]
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// 0 at the end.
    fn peek(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    fn next(&mut self) -> Option<u8> {
        let byte = *self.text.as_bytes().get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }
}

fn is_token_end(rest: &[u8]) -> bool {
    matches!(
        rest,
        [b' ' | b'\t' | b'\n' | b'\r' | b';' | b',', ..] | [b'.', b' ' | b'\t' | b'\n' | b'\r', ..]
    )
}

fn unescape<'a>(written: &str, buffer: &'a mut String) -> Option<&'a str> {
    buffer.clear();
    let mut rest = written;
    while let Some((before, after)) = rest.split_once('\\') {
        buffer.push_str(before);
        let (c, len) = match *after.as_bytes().first()? {
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            same @ (b'"' | b'\\' | b'\'') => (same.into(), 1),
            b'u' => {
                let hex = after
                    .get(1..5)
                    .filter(|hex| hex.bytes().all(|b| b.is_ascii_hexdigit()))?;
                (char::from_u32(u32::from_str_radix(hex, 16).ok()?)?, 5)
            }
            _ => return None,
        };
        buffer.push(c);
        rest = &after[len..];
    }
    buffer.push_str(rest);
    Some(buffer)
}

/// Whether an IRI is valid, absolute, and left as it is by resolution.
fn is_plain_iri(iri: &str) -> bool {
    let common = iri
        .strip_prefix("http://")
        .or_else(|| iri.strip_prefix("https://"))
        .is_some_and(|rest| {
            let rest = rest.as_bytes();
            let host = rest
                .iter()
                .position(|&b| !NAME[usize::from(b)] && b != b'.')
                .unwrap_or(rest.len());
            let mut path = rest[host..].splitn(2, |&b| b == b'#');
            path.all(|part| part.iter().all(|&b| NAME[usize::from(b)] || b == b'/'))
        });
    common || !iri.contains("/.") && !iri.contains(":.") && oxiri::Iri::parse(iri).is_ok()
}

static NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        byte += 1;
    }
    table
};
