//! The errors of compiling a query and of running one, and the limits that they report.

use crate::FunctionError;
use crate::pattern::{BacktrackLimitError, PatternError};

/// The most work for one focus node, including the functions that its query calls. A step is about
/// one triple or one row.
pub(super) const MAX_STEPS: u64 = 100_000_000;
/// The most solutions that a query returns, or holds at one point.
pub(super) const MAX_ROWS: usize = 10_000_000;
pub(super) const MAX_CALL_DEPTH: usize = 32;
/// The longest text that a query may compute.
pub(super) const MAX_TEXT_BYTES: usize = 16 << 20;

/// Why a query does not compile.
pub(crate) struct CompileError {
    /// The line in the query's text, counted from 1.
    pub(crate) line: Option<usize>,
    pub(crate) cause: String,
}

impl<T: Into<String>> From<T> for CompileError {
    fn from(cause: T) -> Self {
        Self {
            line: None,
            cause: cause.into(),
        }
    }
}

/// Why a running query has no answer that can be trusted.
///
/// This is not SPARQL's type error, which only leaves a value unbound. Large variants are boxed,
/// since every frame of a deeply recursive evaluation has room for one of these.
#[derive(Debug, thiserror::Error)]
pub(crate) enum QueryError {
    #[error("the query takes more than {MAX_STEPS} steps")]
    TooManySteps,
    #[error("the query has more than {MAX_ROWS} solutions")]
    TooManySolutions,
    #[error("the query has more than {limit} results for one node")]
    TooManyResults { limit: usize },
    #[error("more than {limit} triples are inferred")]
    TooManyTriples { limit: usize },
    #[error("functions call each other more than {MAX_CALL_DEPTH} deep")]
    CallsTooDeep,
    #[error("the query makes a text of more than {} MiB", MAX_TEXT_BYTES >> 20)]
    TextTooLong,
    #[error("{numbers} is beyond the range of exact arithmetic")]
    OutOfRange { numbers: String },
    #[error("NOW() needs a time, and none was given")]
    NoTime,
    #[error("the query reported a ?failure")]
    ReportedFailure,
    #[error(transparent)]
    InvalidPattern(Box<InvalidPattern>),
    #[error(transparent)]
    Backtracking(#[from] BacktrackLimitError),
    /// A function written in Rust failed.
    #[error("{0}")]
    NativeFunction(#[source] FunctionError),
}

/// The pattern of a `REGEX` or a `REPLACE` does not compile.
#[derive(Debug, thiserror::Error)]
#[error("the pattern {pattern} is not valid: {source}")]
pub(crate) struct InvalidPattern {
    pub(super) pattern: String,
    pub(super) source: PatternError,
}
