//! The errors of sending a request.

use std::error::Error;
use std::io;

/// An error of the HTTP library or of one beneath it.
type Cause = Box<dyn Error + Send + Sync>;

/// Why there is no whole response to a request.
///
/// The message is that of the innermost cause, such as `Connection refused`. It names no server,
/// so the caller should. Neither the message nor any cause has the request's URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HttpError {
    /// The client could not be made.
    #[error("{}", root_cause(&**.0))]
    Setup(#[source] Cause),
    /// The server took the connection, and then was silent for longer than the timeout, before its
    /// response or in the middle of it.
    #[error("{}", root_cause(&**.0))]
    Timeout(#[source] Cause),
    /// There was no connection, or it ended before the response started.
    #[error("{}", root_cause(&**.0))]
    NoAnswer(#[source] Cause),
    /// The body could not be read to its end.
    #[error("{}", root_cause(.0))]
    BodyCutOff(#[source] io::Error),
    /// The body is larger than the client's limit.
    #[error("its reply has more than {} MiB", .max_bytes >> 20)]
    BodyTooLarge {
        /// The client's limit.
        max_bytes: u64,
    },
}

impl HttpError {
    pub(crate) fn from_sending(error: reqwest::Error) -> Self {
        let error = error.without_url();
        if error.is_timeout() && !error.is_connect() {
            Self::Timeout(error.into())
        } else {
            Self::NoAnswer(error.into())
        }
    }

    pub(crate) fn from_reading(error: io::Error) -> Self {
        // `reqwest` gives its timeouts the kind `Other`, so the kind alone does not show them.
        let inner = error.get_ref().and_then(|inner| inner.downcast_ref());
        if error.kind() == io::ErrorKind::TimedOut || inner.is_some_and(reqwest::Error::is_timeout)
        {
            Self::Timeout(error.into())
        } else {
            Self::BodyCutOff(error)
        }
    }
}

/// The name or the value of a header has characters that HTTP does not allow.
///
/// The error has neither of them, since the value may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a header has characters that HTTP does not allow")]
pub struct InvalidHeader;

/// Returns the message of the innermost cause of an error. The outer ones only say that a request
/// failed.
fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
