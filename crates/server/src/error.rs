//! The body of every error response, and the HTTP status that each kind of error gets.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use plimsoll_operations::OperationError;
use plimsoll_records::RecordsError;
use plimsoll_runtime::{PushError, RunError};
use plimsoll_store::StoreError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::InvokeError;

/// A longer message is cut off. It may quote the request, which can be large.
const MAX_MESSAGE_CHARS: usize = 2000;

/// Why a request was not carried out.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct ApiError {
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

pub(crate) type Result<T, E = ApiError> = std::result::Result<T, E>;

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        let message = message.to_string();
        let error = Detail {
            code: status.as_u16(),
            message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
        };
        Self { error }
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// A failure of the server. The cause may say where the store is, so it goes only to the log.
    pub(crate) fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the server could not do it; its log says why",
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status =
            StatusCode::from_u16(self.error.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self)).into_response();

        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (header::RETRY_AFTER, "1")
            }
            // The rest of the body is not read, so the connection cannot serve another request.
            StatusCode::PAYLOAD_TOO_LARGE => (header::CONNECTION, "close"),
            _ => return response,
        };
        let headers = response.headers_mut();
        headers.insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<OperationError> for ApiError {
    fn from(error: OperationError) -> Self {
        match error {
            OperationError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            OperationError::Invalid(_) => Self::bad_request(error),
            OperationError::Conflict(_) => Self::new(StatusCode::CONFLICT, error),
            _ => Self::internal(error),
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::InboxFull(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, error),
            _ => Self::internal(error),
        }
    }
}

impl From<RunError> for ApiError {
    fn from(error: RunError) -> Self {
        Self::internal(error)
    }
}

impl From<PushError> for ApiError {
    fn from(error: PushError) -> Self {
        match error {
            PushError::Store(error) => error.into(),
            PushError::KeyReused => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            _ => Self::bad_request(error),
        }
    }
}

impl From<InvokeError> for ApiError {
    fn from(error: InvokeError) -> Self {
        match error {
            InvokeError::Rejected(_) => Self::bad_request(error),
            InvokeError::Failed(_) => Self::new(StatusCode::BAD_GATEWAY, error),
        }
    }
}

/// Clients of Cognite Data Fusion's records protocol recognize these errors by their wording, so it
/// must not change.
impl From<RecordsError> for ApiError {
    fn from(error: RecordsError) -> Self {
        match error {
            RecordsError::UnknownStream(name) => Self::new(
                StatusCode::NOT_FOUND,
                format!("the stream `{name}` was not found"),
            ),
            RecordsError::UnknownContainer(source) => {
                let container = source.container;
                Self::bad_request(format!("the container `{container}` was not found"))
            }
            RecordsError::CursorExpired(cause) => {
                Self::bad_request(format!("invalid cursor: {cause}"))
            }
            RecordsError::WindowRefused { cause, .. } => {
                Self::bad_request(format!("lastUpdatedTime: {cause}"))
            }
            _ => Self::internal(error),
        }
    }
}
