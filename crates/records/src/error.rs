//! The error of every records client.

use plimsoll_contract::{ErrorCode, JobError};

use crate::Source;

/// Why records could not be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordsError {
    /// There is no stream with this id.
    #[error("there is no stream `{0}`; check `stream_id`, or create the stream")]
    UnknownStream(String),
    /// The container of this source does not exist.
    #[error(
        "there is no container `{}` in the space `{}` for the stream `{}`; check \
         `records_container` and `records_space`",
        .0.container,
        .0.space,
        .0.stream
    )]
    UnknownContainer(Source),
    /// The cursor has expired, or came from another server.
    #[error(
        "the cursor is no longer accepted ({0}); to read again from an earlier time, change \
         `initialize_cursor`"
    )]
    CursorExpired(String),
    /// The stream cannot be filtered so far back.
    #[error(
        "the server refuses a window from {since_ms} ms ({cause}); use `source_mode: sync`, or \
         set a later `initial_watermark_ms`"
    )]
    WindowRefused {
        /// The start of the window, in milliseconds since 1970.
        since_ms: i64,
        /// What the server said.
        cause: String,
    },
    /// The credentials are missing, have expired, or do not allow the request.
    #[error(
        "the server does not accept the credentials ({0}); renew them, and see that they may read \
         and write the stream"
    )]
    Unauthorized(String),
    /// The request or the client's settings are wrong in another way, so trying again cannot help.
    #[error("{0}")]
    Refused(String),
    /// The server or the store has failed, and the same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
}

impl From<RecordsError> for JobError {
    fn from(error: RecordsError) -> Self {
        match error {
            RecordsError::Unavailable(_) => Self::temporary(error),
            RecordsError::Unauthorized(_) => {
                Self::permanent(error).with_code(ErrorCode::Credentials)
            }
            _ => Self::permanent(error),
        }
    }
}
