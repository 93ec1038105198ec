//! The error of reading a table.

use plimsoll_contract::JobError;

/// What went wrong: an I/O error, an error of a format's library, or a plain message.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a table could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The file as a whole cannot be read.
    #[error("{label}: {cause}")]
    File {
        /// The name of the file in messages.
        label: String,
        /// What is wrong with the file.
        #[source]
        cause: Cause,
    },
    /// Something on one line keeps the whole table from being read.
    #[error("{label}:{line}: {cause}")]
    Line {
        /// The name of the file in messages.
        label: String,
        /// The number of the line, from 1.
        line: u64,
        /// What is wrong with the line.
        #[source]
        cause: Cause,
    },
    /// The reader of the file's format was left out of this build.
    #[error(
        "{label}: this build cannot read the file's format; build it with the Cargo feature \
         `{feature}`"
    )]
    MissingFeature {
        /// The name of the file in messages.
        label: String,
        /// The feature that has the reader.
        feature: &'static str,
    },
}

impl FormatError {
    pub(crate) fn in_file(label: &str, cause: impl Into<Cause>) -> Self {
        Self::File {
            label: label.into(),
            cause: cause.into(),
        }
    }

    pub(crate) fn at_line(label: &str, line: u64, cause: impl Into<Cause>) -> Self {
        Self::Line {
            label: label.into(),
            line,
            cause: cause.into(),
        }
    }
}

/// Reading the same file again would fail in the same way, so the failure is permanent.
impl From<FormatError> for JobError {
    fn from(error: FormatError) -> Self {
        Self::permanent(error)
    }
}
