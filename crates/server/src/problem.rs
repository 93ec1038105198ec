//! The one form of every error.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_operations::OperationError;
use plimsoll_records::RecordsError;
use plimsoll_runtime::{PushError, RunError};
use plimsoll_store::StoreError;
use schemars::JsonSchema;
use serde::Serialize;

/// Why a request was not carried out.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    error: Detail,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(inline)]
struct Detail {
    /// The HTTP status.
    code: u16,
    /// What is wrong.
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub(crate) fn new(status: StatusCode, message: impl std::fmt::Display) -> Self {
        Self {
            error: Detail {
                code: status.as_u16(),
                message: message.to_string().chars().take(2000).collect(),
            },
        }
    }

    pub(crate) fn invalid(message: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The cause may name the store's place, so it goes only to the log.
    pub(crate) fn failure(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server could not do it; its log says why",
        )
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status =
            StatusCode::from_u16(self.error.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self)).into_response();
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            // The rest of the body is not read, so the connection cannot serve another request.
            StatusCode::PAYLOAD_TOO_LARGE => Some((header::CONNECTION, "close")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<OperationError> for Problem {
    fn from(error: OperationError) -> Self {
        match error {
            OperationError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            OperationError::Invalid(_) => Self::invalid(error),
            OperationError::Conflict(_) => Self::new(StatusCode::CONFLICT, error),
            _ => Self::failure(error),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        if let StoreError::InboxFull(_) = error {
            Self::new(StatusCode::TOO_MANY_REQUESTS, error)
        } else {
            Self::failure(error)
        }
    }
}

impl From<RunError> for Problem {
    fn from(error: RunError) -> Self {
        Self::failure(error)
    }
}

impl From<PushError> for Problem {
    fn from(error: PushError) -> Self {
        match error {
            PushError::Store(error) => error.into(),
            PushError::KeyReused => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            _ => Self::invalid(error),
        }
    }
}

/// In the words that the protocol's clients know.
impl From<RecordsError> for Problem {
    fn from(error: RecordsError) -> Self {
        match error {
            RecordsError::UnknownStream(name) => Self::new(
                StatusCode::NOT_FOUND,
                format!("the stream `{name}` was not found"),
            ),
            RecordsError::UnknownContainer(own) => {
                Self::invalid(format!("the container `{}` was not found", own.container))
            }
            RecordsError::CursorExpired(cause) => Self::invalid(format!("invalid cursor: {cause}")),
            RecordsError::WindowRefused { cause, .. } => {
                Self::invalid(format!("lastUpdatedTime: {cause}"))
            }
            _ => Self::failure(error),
        }
    }
}
