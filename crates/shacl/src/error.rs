//! The errors and warnings of compiling and evaluating shapes.

use std::fmt;

use plimsoll_rdf::ReadError;

/// The reason that a validation has no verdict. An error never means that the data conforms.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A document could not be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The shapes are ill-formed, or ask for something that is not supported.
    #[error("{0}")]
    Shapes(Box<Diagnostic>),
    /// A constraint, a target or an inference rule could not be evaluated on this data.
    #[error("{0}")]
    Evaluation(Box<Diagnostic>),
    /// A lookup in the data graph failed.
    #[error("cannot read the data: {0}")]
    Graph(String),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a function that is registered with
/// [`ShapesBuilder::function`](crate::ShapesBuilder::function).
pub type FunctionError = Box<dyn std::error::Error + Send + Sync>;

/// An error or warning message, with the location in the shapes that it is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The name of the document. It is empty if the message is not about one document.
    pub file: String,
    /// The line, counted from 1, if the document's format gives lines.
    pub line: Option<u32>,
    /// What is wrong.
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
