//! RDF terms (IRIs, blank nodes and literals), and their N-Triples syntax.

use std::fmt::{self, Write};

use crate::vocab::{rdf, xsd};

/// An RDF term, exactly as written: `"1"^^xsd:integer` and `"01"^^xsd:integer` differ.
///
/// It displays in N-Triples syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Term<S = String> {
    /// An absolute IRI.
    Iri(S),
    /// A blank node's label.
    Blank(S),
    /// A literal.
    Literal {
        /// The text.
        lexical: S,
        /// The datatype's IRI.
        datatype: S,
        /// The language tag, in lower case.
        language: Option<S>,
    },
}

/// A borrowed [`Term`].
pub type TermRef<'a> = Term<&'a str>;

impl<'a> TermRef<'a> {
    /// A literal of the given datatype.
    pub const fn typed(lexical: &'a str, datatype: &'a str) -> Self {
        Term::Literal {
            lexical,
            datatype,
            language: None,
        }
    }

    /// An `xsd:string`.
    pub const fn string(lexical: &'a str) -> Self {
        Self::typed(lexical, xsd::STRING)
    }

    /// A language-tagged string.
    pub const fn tagged(lexical: &'a str, language: &'a str) -> Self {
        Term::Literal {
            lexical,
            datatype: rdf::LANG_STRING,
            language: Some(language),
        }
    }

    /// The IRI, label or lexical form.
    pub fn text(self) -> &'a str {
        match self {
            Term::Iri(text) | Term::Blank(text) | Term::Literal { lexical: text, .. } => text,
        }
    }

    /// Copies the term into one that owns its text.
    pub fn into_owned(self) -> Term {
        self.copied()
    }

    /// Copies the term into one that holds its text in any string type.
    pub(crate) fn copied<S: From<&'a str>>(self) -> Term<S> {
        match self {
            Term::Iri(iri) => Term::Iri(iri.into()),
            Term::Blank(label) => Term::Blank(label.into()),
            Term::Literal {
                lexical,
                datatype,
                language,
            } => Term::Literal {
                lexical: lexical.into(),
                datatype: datatype.into(),
                language: language.map(Into::into),
            },
        }
    }
}

impl Term {
    /// Parses a term as `Display` writes it. Returns `None` if the text is not such a term.
    pub fn from_ntriples(text: &str) -> Option<Self> {
        if let Some(label) = text.strip_prefix("_:") {
            return Some(Term::Blank(label.into()));
        }
        let Some(quoted) = text.strip_prefix('"') else {
            return parse_iri(text).map(Term::Iri);
        };

        let (lexical, suffix) = quoted.rsplit_once('"')?;
        let language = suffix.strip_prefix('@');
        let datatype = if language.is_some() {
            rdf::LANG_STRING.into()
        } else if suffix.is_empty() {
            xsd::STRING.into()
        } else {
            parse_iri(suffix.strip_prefix("^^")?)?
        };
        Some(Term::Literal {
            lexical: unescape(lexical)?,
            datatype,
            language: language.map(String::from),
        })
    }
}

fn parse_iri(text: &str) -> Option<String> {
    unescape(text.strip_prefix('<')?.strip_suffix('>')?)
}

/// Undoes the escapes that [`write_iri`] and [`write_quoted`] write.
fn unescape(mut text: &str) -> Option<String> {
    let mut unescaped = String::with_capacity(text.len());
    while let Some((before, escape)) = text.split_once('\\') {
        let (character, escape_len) = match escape.bytes().next()? {
            b'u' => {
                let code_point = u32::from_str_radix(escape.get(1..5)?, 16).ok()?;
                (char::from_u32(code_point)?, "uXXXX".len())
            }
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            byte @ (b'"' | b'\\') => (byte.into(), 1),
            _ => return None,
        };
        unescaped.push_str(before);
        unescaped.push(character);
        text = &escape[escape_len..];
    }
    Some(unescaped + text)
}

impl<S: AsRef<str>> Term<S> {
    /// Borrows the term.
    pub fn as_ref(&self) -> TermRef<'_> {
        match self {
            Term::Iri(iri) => Term::Iri(iri.as_ref()),
            Term::Blank(label) => Term::Blank(label.as_ref()),
            Term::Literal {
                lexical,
                datatype,
                language,
            } => Term::Literal {
                lexical: lexical.as_ref(),
                datatype: datatype.as_ref(),
                language: language.as_ref().map(AsRef::as_ref),
            },
        }
    }

    /// Whether this is an IRI.
    pub fn is_iri(&self) -> bool {
        matches!(self, Term::Iri(_))
    }

    /// Whether this is a blank node.
    pub fn is_blank(&self) -> bool {
        matches!(self, Term::Blank(_))
    }

    /// Whether this is a literal.
    pub fn is_literal(&self) -> bool {
        matches!(self, Term::Literal { .. })
    }
}

impl<S: AsRef<str>> fmt::Display for Term<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_ref() {
            Term::Iri(iri) => write_iri(iri, f),
            Term::Blank(label) => write!(f, "_:{label}"),
            Term::Literal {
                lexical,
                datatype,
                language,
            } => {
                write_quoted(lexical, f)?;
                match language {
                    Some(language) => write!(f, "@{language}"),
                    None if datatype == xsd::STRING => Ok(()),
                    None => {
                        f.write_str("^^")?;
                        write_iri(datatype, f)
                    }
                }
            }
        }
    }
}

fn write_iri(iri: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let needs_escape =
        |c: char| c <= ' ' || matches!(c, '<' | '>' | '"' | '{' | '}' | '|' | '^' | '`' | '\\');
    f.write_char('<')?;
    write_escaped(iri, f, needs_escape, write_unicode_escape)?;
    f.write_char('>')
}

fn write_quoted(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let needs_escape = |c: char| c.is_control() || c == '"' || c == '\\';
    f.write_char('"')?;
    write_escaped(text, f, needs_escape, write_string_escape)?;
    f.write_char('"')
}

fn write_string_escape(character: char, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match character {
        '"' | '\\' => write!(f, "\\{character}"),
        '\n' => f.write_str("\\n"),
        '\r' => f.write_str("\\r"),
        '\t' => f.write_str("\\t"),
        _ => write_unicode_escape(character, f),
    }
}

fn write_unicode_escape(character: char, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "\\u{:04X}", u32::from(character))
}

/// Writes text with escapes. Each run of characters that need none is written in one piece.
fn write_escaped(
    text: &str,
    f: &mut fmt::Formatter<'_>,
    needs_escape: impl Fn(char) -> bool,
    write_escape: impl Fn(char, &mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let mut run_start = 0;
    for (index, character) in text.char_indices() {
        if needs_escape(character) {
            f.write_str(&text[run_start..index])?;
            write_escape(character, f)?;
            run_start = index + character.len_utf8();
        }
    }
    f.write_str(&text[run_start..])
}
