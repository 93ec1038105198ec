//! What a refusal means. The protocol has no codes for most, so they are told by their words.

use std::time::Duration;

use plimsoll_contract::{ErrorCode, JobError};
use serde_json::Value;

use crate::{RecordsError, Source};

/// Why a request failed in the end.
#[derive(Debug)]
pub struct Refusal {
    pub(super) status: u16,
    pub(super) body: Value,
    pub(super) message: String,
    pub(super) is_temporary: bool,
    pub(super) wait: Option<Duration>,
    pub(super) tries: u32,
}

impl Refusal {
    pub(super) fn new(status: u16, message: String, is_temporary: bool) -> Box<Self> {
        Box::new(Self {
            status,
            body: Value::Null,
            message,
            is_temporary,
            wait: None,
            tries: 1,
        })
    }

    /// It is 0 if there was no answer, and 408 if that was too slow or too large.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Whether a cursor has expired, or is not the server's.
    pub fn is_about_cursor(&self) -> bool {
        self.status == 400 && self.says(&["cursor"]) && self.says(&["invalid", "expired"])
    }

    /// What became of each record of a write that was done in part.
    pub(super) fn partial(&self) -> &[Value] {
        self.body["error"]["partial"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    fn says(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| self.message.to_lowercase().contains(word))
    }

    fn may_pass(&self) -> bool {
        self.is_temporary || self.status == 408 || self.status >= 500
    }

    pub(super) fn about(&self, source: &Source, since_ms: Option<i64>) -> RecordsError {
        let (message, is_missing) = (self.message.clone(), self.says(&["not found", "not exist"]));
        match (self.status, since_ms) {
            _ if self.may_pass() || !self.partial().is_empty() => {
                RecordsError::Unavailable(format!("the records server {self}"))
            }
            (401 | 403, _) => RecordsError::Unauthorized(message),
            _ if self.is_about_cursor() => RecordsError::CursorExpired(message),
            (400, Some(since_ms)) if self.says(&["lastupdatedtime", "interval"]) => {
                RecordsError::WindowRefused {
                    since_ms,
                    cause: message,
                }
            }
            (400 | 404, _)
                if self.says(&["container"]) && (is_missing || self.says(&["unknown"])) =>
            {
                RecordsError::UnknownContainer(source.clone())
            }
            (400 | 404, _) if self.status == 404 || self.says(&["stream"]) && is_missing => {
                RecordsError::UnknownStream(source.stream.clone())
            }
            _ => RecordsError::Refused(format!("the records server {self}")),
        }
    }
}

/// It follows the server's name.
impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.status {
            0 => write!(
                f,
                "did not answer in {} tries: {}",
                self.tries, self.message
            ),
            _ => write!(f, "answered {}", self.message),
        }
    }
}

impl From<Box<Refusal>> for JobError {
    fn from(refusal: Box<Refusal>) -> Self {
        match refusal.status {
            _ if refusal.may_pass() => Self::temporary(format!("CDF {refusal}")),
            401 | 403 => Self::permanent(format!(
                "CDF does not accept the credentials ({}); renew them, and check their capabilities",
                refusal.message
            ))
            .with_code(ErrorCode::Credentials),
            _ => Self::permanent(format!("CDF {refusal}")),
        }
    }
}
