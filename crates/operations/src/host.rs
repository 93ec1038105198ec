//! What an operation needs from the program that calls it.

use std::pin::Pin;
use std::sync::Arc;

use plimsoll_contract::{Clock, JobError};
use plimsoll_runtime::{Project, RunObserver, SilentObserver};
use plimsoll_store::Store;

/// The program that calls an operation, such as the command line.
///
/// Operations print nothing. They hand warnings and progress to the host as these arise, so a
/// warning is not lost when the operation later fails. The host also supplies the steps that belong
/// to crates which this one does not depend on. Only [`warn`](Self::warn) is required.
pub trait Host: Send + Sync {
    /// Receives a message that the user should see, but that does not stop the operation.
    fn warn(&self, message: &str);

    /// Returns the observer that follows the jobs of one run.
    fn observer(&self) -> Arc<dyn RunObserver> {
        Arc::new(SilentObserver)
    }

    /// Fetches the parts of a project that are defined in another system, such as the data
    /// products in Cognite Data Fusion. Returns whether the project must be loaded again.
    fn refresh(&self, _project: &Project) -> Result<bool, JobError> {
        Ok(false)
    }

    /// Sends the project's notifications. It is called at the end of each run.
    fn notify(
        &self,
        _project: Arc<Project>,
        _store: Arc<dyn Store>,
        _clock: Arc<dyn Clock>,
    ) -> Notifying {
        Box::pin(async {})
    }

    /// Whether standard input holds data, as opposed to waiting for a person to type.
    fn has_piped_input(&self) -> bool {
        true
    }
}

/// The future that [`Host::notify`] returns.
pub type Notifying = Pin<Box<dyn Future<Output = ()>>>;

/// A host that discards warnings, shows no progress and sends no notifications.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuietHost;

impl Host for QuietHost {
    fn warn(&self, _message: &str) {}
}
