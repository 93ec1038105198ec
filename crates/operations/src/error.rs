//! The error that most operations return.

use std::io;

use plimsoll_contract::JobError;
use plimsoll_handler::ProjectError;
use plimsoll_runtime::RunError;
use plimsoll_store::StoreError;

/// Why an operation gave no answer, or was not carried out.
///
/// The first three variants are the caller's to correct, and their text says how.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperationError {
    /// The node, job or record that was named does not exist.
    #[error("{0}")]
    NotFound(String),
    /// An argument is not valid.
    #[error("{0}")]
    Invalid(String),
    /// The operation is not possible in the project's present state.
    #[error("{0}")]
    Conflict(String),
    /// The store failed, or a job that the operation needed has failed.
    #[error(transparent)]
    Failed(#[from] JobError),
    /// The project file cannot be used.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// A run could not go on.
    #[error(transparent)]
    Run(#[from] RunError),
    /// The operating system refused something.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The instructions for a job could not be encoded.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A stored record has a time that cannot be read.
    #[error(transparent)]
    Time(#[from] jiff::Error),
}

impl From<StoreError> for OperationError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

pub(crate) type Result<T, E = OperationError> = std::result::Result<T, E>;
