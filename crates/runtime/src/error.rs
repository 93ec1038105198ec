//! [`RunError`], and the helper that calls the store from async code and returns it.

use std::sync::Arc;

use plimsoll_store::{Store, StoreError};
use tokio::task::{JoinError, spawn_blocking};

/// Why a run could not go on.
///
/// A job that fails is not such an error: it is listed in the [`RunReport`](crate::RunReport).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// This node was due again after each of many jobs.
    #[error(
        "{0} is due again after every run; is another process running a different project file on \
         this store?"
    )]
    Unsettled(String),
    /// This node has not succeeded under its present options and rules.
    #[error("{0} has not run under its present options and rules; try `plimsoll run`")]
    NotCurrent(String),
    /// A task panicked, or the async runtime is shutting down.
    #[error("the run was cut short: {0}")]
    Aborted(#[from] JoinError),
}

/// Calls the store on a blocking thread. Every method of the store blocks, so async code must reach
/// it through this.
pub(crate) async fn on_store<T: Send + 'static>(
    store: &Arc<dyn Store>,
    call: impl FnOnce(&dyn Store) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, RunError> {
    let store = Arc::clone(store);
    Ok(spawn_blocking(move || call(&*store)).await??)
}
