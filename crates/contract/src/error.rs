use serde::{Deserialize, Serialize};

use crate::Period;

/// Why a job failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct JobError {
    message: String,
    kind: ErrorKind,
    retry_after: Option<Period>,
    code: Option<ErrorCode>,
}

/// A failure that has a remedy of its own. It displays as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The other side no longer takes the credentials, or never did.
    Credentials,
    /// The job waits for someone to [confirm](crate::Control::Confirm) it. It would delete so many entities.
    Held(u64),
}

impl std::fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::Credentials {
            "credentials"
        } else {
            "held"
        })
    }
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
        Self {
            message: message.to_string(),
            kind: ErrorKind::Permanent,
            retry_after: None,
            code: None,
        }
    }

    /// A failure that may pass by itself.
    pub fn temporary(message: impl ToString) -> Self {
        Self {
            kind: ErrorKind::Temporary,
            ..Self::permanent(message)
        }
    }

    /// An end that the work itself did not cause.
    pub fn interrupted(message: impl ToString) -> Self {
        Self {
            kind: ErrorKind::Interrupted,
            ..Self::permanent(message)
        }
    }

    /// The other side has asked for this wait before the next try.
    pub fn with_retry_after(self, wait: Period) -> Self {
        Self {
            retry_after: Some(wait),
            ..self
        }
    }

    /// It has this remedy.
    pub fn with_code(self, code: ErrorCode) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    /// Its code, if it has one.
    pub fn code(&self) -> Option<ErrorCode> {
        self.code
    }

    /// The same failure in other words.
    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: reword(&self.message),
            ..self
        }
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
