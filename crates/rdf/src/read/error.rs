//! The errors of reading a document, and the line numbers that they carry.

use std::fmt;

/// The error for a document that could not be read. It displays as `name:line: cause`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ReadError {
    /// The file, or the name given to the source.
    pub name: String,
    /// The line, counted from 1, if the error has one.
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

/// A [`ReadError`] as a parser reports it, without the name of the document.
#[derive(Debug)]
pub(super) struct DocumentError {
    pub(super) line: Option<u64>,
    pub(super) cause: String,
}

impl DocumentError {
    /// Creates an error that has no line.
    pub(super) fn new(cause: impl ToString) -> Self {
        Self {
            line: None,
            cause: cause.to_string(),
        }
    }

    /// Creates an error on the line that has this byte offset of `text`.
    pub(super) fn at_offset(text: &[u8], offset: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(1 + count_line_feeds(&text[..offset])),
            cause: cause.into(),
        }
    }

    pub(super) fn in_document(self, name: String) -> ReadError {
        ReadError {
            name,
            line: self.line,
            cause: self.cause,
        }
    }
}

impl From<std::io::Error> for DocumentError {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

pub(super) fn count_line_feeds(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
