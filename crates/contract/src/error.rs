//! The error of a failed job. It is stored with the job, so it holds text and no underlying error.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Period;

/// Why a job failed, and whether trying again is worthwhile. It displays as its message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct JobError {
    message: String,
    kind: ErrorKind,
    retry_after: Option<Period>,
    code: Option<ErrorCode>,
}

impl JobError {
    /// Creates an error that will recur until someone changes something.
    pub fn permanent(message: impl ToString) -> Self {
        Self::new(ErrorKind::Permanent, message.to_string())
    }

    /// Creates an error that may go away by itself, so that the job is tried again.
    pub fn temporary(message: impl ToString) -> Self {
        Self::new(ErrorKind::Temporary, message.to_string())
    }

    /// Creates an error that the job's work did not cause, such as a shutdown.
    pub fn interrupted(message: impl ToString) -> Self {
        Self::new(ErrorKind::Interrupted, message.to_string())
    }

    fn new(kind: ErrorKind, message: String) -> Self {
        Self {
            message,
            kind,
            retry_after: None,
            code: None,
        }
    }

    /// Sets how long a remote system has asked to be left alone before the next try.
    pub fn with_retry_after(self, wait: Period) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// Marks the error as one that has a specific remedy.
    pub fn with_code(self, code: ErrorCode) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    /// Replaces the message with what `rewrite` makes of it, and keeps everything else.
    pub fn map_message(self, rewrite: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: rewrite(&self.message),
            ..self
        }
    }

    /// Returns the kind of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the code of the error, if it has a specific remedy.
    pub fn code(&self) -> Option<ErrorCode> {
        self.code
    }

    /// Whether trying again unchanged is worthwhile. That includes an interrupted job.
    pub fn is_temporary(&self) -> bool {
        self.kind != ErrorKind::Permanent
    }

    /// Returns the wait that a remote system has asked for.
    pub fn retry_after(&self) -> Option<Period> {
        self.retry_after
    }

    /// If the job is [held](ErrorCode::Held), returns how many entities it would delete.
    pub fn held_deletions(&self) -> Option<u64> {
        match self.code {
            Some(ErrorCode::Held(count)) => Some(count),
            _ => None,
        }
    }
}

/// Classifies a [`JobError`] by whether trying again is worthwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The error will recur until someone changes something.
    Permanent,
    /// The error may go away by itself.
    Temporary,
    /// The work itself is not at fault: its process went away, or its plan was outdated.
    Interrupted,
}

/// Marks a [`JobError`] that has a specific remedy. It displays as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorCode {
    /// A remote system rejects the credentials.
    Credentials,
    /// The job would delete this many entities, and the circuit breaker holds it until someone
    /// [confirms](crate::Control::Confirm) that.
    Held(u64),
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Credentials => "credentials",
            Self::Held(_) => "held",
        })
    }
}
