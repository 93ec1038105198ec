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

    /// Copies the term's text.
    pub fn into_owned(self) -> Term {
        self.copied()
    }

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
    /// The term that displays as this.
    pub fn from_ntriples(text: &str) -> Option<Self> {
        let iri = |text: &str| unescape(text.strip_prefix('<')?.strip_suffix('>')?);
        let Some(quoted) = text.strip_prefix('"') else {
            return text
                .strip_prefix("_:")
                .map(|label| Term::Blank(label.into()))
                .or_else(|| iri(text).map(Term::Iri));
        };
        let (lexical, rest) = quoted.rsplit_once('"')?;
        let (datatype, language) = match rest.strip_prefix('@') {
            Some(language) => (rdf::LANG_STRING.into(), Some(language.into())),
            None if rest.is_empty() => (xsd::STRING.into(), None),
            None => (iri(rest.strip_prefix("^^")?)?, None),
        };
        Some(Term::Literal {
            lexical: unescape(lexical)?,
            datatype,
            language,
        })
    }
}

fn unescape(mut text: &str) -> Option<String> {
    let mut plain = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('\\') {
        let (escaped, length) = match after.bytes().next()? {
            b'u' => (
                char::from_u32(u32::from_str_radix(after.get(1..5)?, 16).ok()?)?,
                5,
            ),
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            byte @ (b'"' | b'\\') => (byte.into(), 1),
            _ => return None,
        };
        plain.push_str(before);
        plain.push(escaped);
        text = &after[length..];
    }
    Some(plain + text)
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
                    None => f.write_str("^^").and_then(|()| write_iri(datatype, f)),
                }
            }
        }
    }
}

fn write_iri(iri: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_char('<')?;
    write_escaped(
        iri,
        f,
        |c| c <= ' ' || matches!(c, '<' | '>' | '"' | '{' | '}' | '|' | '^' | '`' | '\\'),
        |c, f| write!(f, "\\u{:04X}", u32::from(c)),
    )?;
    f.write_char('>')
}

fn write_quoted(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_char('"')?;
    write_escaped(
        text,
        f,
        |c| c.is_control() || c == '"' || c == '\\',
        |c, f| match c {
            '"' | '\\' => write!(f, "\\{c}"),
            '\n' => f.write_str("\\n"),
            '\r' => f.write_str("\\r"),
            '\t' => f.write_str("\\t"),
            _ => write!(f, "\\u{:04X}", u32::from(c)),
        },
    )?;
    f.write_char('"')
}

fn write_escaped(
    text: &str,
    f: &mut fmt::Formatter<'_>,
    is_special: impl Fn(char) -> bool,
    escape: impl Fn(char, &mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    let mut start = 0;
    for (at, c) in text.char_indices().filter(|&(_, c)| is_special(c)) {
        f.write_str(&text[start..at])?;
        escape(c, f)?;
        start = at + c.len_utf8();
    }
    f.write_str(&text[start..])
}
