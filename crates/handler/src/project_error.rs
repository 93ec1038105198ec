//! The error for a project file, or a file that it names, that cannot be used.

use std::fmt;
use std::path::PathBuf;

/// A project that cannot be used. It is displayed as `FILE:LINE: CAUSE`.
///
/// A handler makes one with [`Setup::error`](crate::Setup::error), which finds the line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ProjectError {
    /// The file that has the error.
    pub file: PathBuf,
    /// The line of the error, counted from 1, if it has one.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl ProjectError {
    /// Creates an error about a file, or about one line of it.
    pub fn new(file: impl Into<PathBuf>, line: Option<usize>, cause: impl ToString) -> Self {
        Self {
            file: file.into(),
            line,
            cause: cause.to_string(),
        }
    }
}

impl fmt::Display for ProjectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.cause)
    }
}
