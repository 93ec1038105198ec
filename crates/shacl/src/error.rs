use std::fmt;

use plimsoll_rdf::ReadError;

/// Why there is no verdict. None of these is ever a pass.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A document could not be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The shapes are ill-formed, or ask for something that is not supported.
    #[error("{0}")]
    Shapes(Box<Diagnostic>),
    /// A constraint, target or rule could not be evaluated on this data.
    #[error("{0}")]
    Evaluation(Box<Diagnostic>),
    /// The data graph failed to answer.
    #[error("cannot read the data: {0}")]
    Graph(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A remark about one place in the shapes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The document's name. It is empty if the remark is about none in particular.
    pub file: String,
    /// The line, from 1, where the format tells it.
    pub line: Option<u32>,
    /// The remark.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None if self.file.is_empty() => f.write_str(&self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}
