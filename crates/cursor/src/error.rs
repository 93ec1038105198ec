//! Why a cursor could not be read or written, and how that fails a job.

use plimsoll_contract::JobError;

/// A cursor could not be decoded or encoded.
///
/// Its message suits any service. Converting it to a [`JobError`] gives a permanent failure, whose
/// message adds what the operator of a Plimsoll node can do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CursorError {
    /// The stored value is of the expected kind, but does not decode.
    #[error("the stored cursor `{kind}` is damaged: {source}")]
    #[non_exhaustive]
    Damaged {
        /// The expected [kind](crate::Cursor::KIND).
        kind: &'static str,
        /// That kind's [remedy](crate::Cursor::REMEDY).
        remedy: &'static str,
        /// What serde found wrong.
        source: serde_json::Error,
    },

    /// The stored value has no tags, is of no built-in kind, and does not decode. Either it is
    /// damaged, or other code wrote it.
    #[error("the stored cursor is damaged, or is not a `{kind}` cursor: {source}")]
    #[non_exhaustive]
    Unrecognized {
        /// The expected [kind](crate::Cursor::KIND).
        kind: &'static str,
        /// That kind's [remedy](crate::Cursor::REMEDY).
        remedy: &'static str,
        /// What serde found wrong.
        source: serde_json::Error,
    },

    /// [`decode_strict`](crate::decode_strict) found a cursor of another kind.
    #[error("the stored cursor is not a `{kind}` cursor")]
    #[non_exhaustive]
    OtherKind {
        /// The expected [kind](crate::Cursor::KIND).
        kind: &'static str,
        /// That kind's [remedy](crate::Cursor::REMEDY).
        remedy: &'static str,
    },

    /// A newer program stored the cursor.
    #[error(
        "the stored cursor `{kind}` has version {stored}, which is newer than the version \
         {supported} that this program reads"
    )]
    #[non_exhaustive]
    Newer {
        /// The cursor's [kind](crate::Cursor::KIND).
        kind: &'static str,
        /// The version in its tag.
        stored: u32,
        /// The [version](crate::Cursor::VERSION) of the type that was to read it.
        supported: u32,
    },

    /// The cursor cannot be written as JSON.
    #[error("the cursor `{kind}` cannot be written as JSON: {source}")]
    #[non_exhaustive]
    Unencodable {
        /// The cursor's [kind](crate::Cursor::KIND).
        kind: &'static str,
        /// What serde found wrong.
        source: serde_json::Error,
    },
}

impl CursorError {
    /// What the operator of a Plimsoll node can do about the error.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Damaged { remedy, .. }
            | Self::Unrecognized { remedy, .. }
            | Self::OtherKind { remedy, .. } => remedy,
            Self::Newer { .. } => "run the newer release that stored it",
            Self::Unencodable { .. } => "change the cursor's type in the node's handler",
        }
    }
}

impl From<CursorError> for JobError {
    fn from(error: CursorError) -> Self {
        Self::permanent(format!("{error}; {}", error.remedy()))
    }
}
