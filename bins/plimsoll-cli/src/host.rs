//! The command line as the *host* of operations: it prints their warnings, draws their progress,
//! and does the steps that need crates which `operations` does not depend on.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use plimsoll::contract::{Clock, JobError};
use plimsoll::operations::{Host, Notifying};
use plimsoll::runtime::{Project, RunObserver};
use plimsoll::store::Store;

use crate::output::{ProgressBars, log};

/// The host of every operation that the command line calls.
pub(crate) struct Terminal;

impl Host for Terminal {
    fn warn(&self, message: &str) {
        log::warning(message);
    }

    fn observer(&self) -> Arc<dyn RunObserver> {
        Arc::new(ProgressBars::default())
    }

    fn refresh(&self, project: &Project) -> Result<bool, JobError> {
        plimsoll::cdf::refresh(project)
    }

    fn notify(
        &self,
        project: Arc<Project>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
    ) -> Notifying {
        Box::pin(plimsoll::server::notify_once(project, store, clock))
    }

    fn has_piped_input(&self) -> bool {
        !io::stdin().is_terminal()
    }
}
