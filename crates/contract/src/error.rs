use serde::{Deserialize, Serialize};

use crate::Period;

/// Why a job failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct JobError {
    message: String,
    kind: ErrorKind,
    retry_after: Option<Period>,
}

/// Whether trying again is worthwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// It will recur until someone changes something.
    Permanent,
    /// It may pass by itself.
    Temporary,
    /// The work itself is not at fault: its process went away, or its plan was outdated.
    Interrupted,
}

impl JobError {
    /// A failure that will recur until someone changes something.
    pub fn permanent(message: impl ToString) -> Self {
        Self { message: message.to_string(), kind: ErrorKind::Permanent, retry_after: None }
    }

    /// A failure that may pass by itself.
    pub fn temporary(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Temporary, ..Self::permanent(message) }
    }

    /// An end that the work itself did not cause.
    pub fn interrupted(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Interrupted, ..Self::permanent(message) }
    }

    /// The other side has asked for this wait before the next try.
    pub fn with_retry_after(self, wait: Period) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// The same failure in other words.
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), ..self }
    }

    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether trying again unchanged is worthwhile.
    pub fn is_temporary(&self) -> bool {
        self.kind != ErrorKind::Permanent
    }

    /// The wait that the other side has asked for.
    pub fn retry_after(&self) -> Option<Period> {
        self.retry_after
    }
}
