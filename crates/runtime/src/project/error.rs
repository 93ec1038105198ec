use std::fmt;
use std::path::PathBuf;

/// A project file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ProjectError {
    /// The project file.
    pub file: PathBuf,
    /// The line, from 1, if the fault has one.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: String,
}

impl fmt::Display for ProjectError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.cause)
    }
}
