//! Keeps a project running, as `plimsoll serve` does.
//!
//! There are two roles. An *orchestrator* queues the jobs that the plan says are due, and a
//! *worker* claims them and runs each in a child process. They meet only in the store, so any
//! number of each may run, in one process or in many.
//!
//! [`serve`] is the whole of a server's `main`. [`Service`] is one project's share of that, for a
//! program that has its own async runtime and its own handling of signals.

mod backoff;
mod child;
mod child_pool;
mod logging;
mod orchestrator;
mod os;
mod process;
mod shutdown;
#[doc(hidden)]
pub mod stepping;
mod watcher;
mod work_items;
mod worker;

use std::sync::Arc;
use std::time::Duration;

pub use child::{CHILD_COMMAND, do_jobs};
pub use logging::log_to_stderr;
use plimsoll_contract::Clock;
use plimsoll_store::Store;
pub use process::{ServeError, serve, serve_with};
pub use shutdown::Shutdown;
use tokio::sync::Notify;

use crate::dispatch::{self, Dispatcher};
use crate::{Launcher, LiveProject};

/// How often the project's files are polled. An edit counts once two polls agree.
const RELOAD_INTERVAL: Duration = Duration::from_millis(250);
/// How long to wait after the store or the dispatcher has failed.
const WAIT_AFTER_ERROR: Duration = Duration::from_secs(1);

/// Keeps one project running.
pub struct Service {
    project: Arc<LiveProject>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    /// Without a launcher, jobs run in child processes.
    launcher: Option<Arc<dyn Launcher>>,
    /// Without a dispatcher, workers poll the store for jobs.
    dispatcher: Option<Arc<dyn Dispatcher>>,
    /// Wakes this process's worker, which would otherwise wait for its next poll of the store.
    job_queued: Notify,
    /// Wakes this process's orchestrator in the same way.
    job_ended: Notify,
}

/// What a process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// The process plans, queues jobs, and fails those that are lost.
    Orchestrator,
    /// The process claims jobs and does them.
    Worker,
    /// The process is an orchestrator and a worker.
    Both,
}

impl Service {
    /// Creates a service whose jobs run in a pool of child processes.
    ///
    /// Each child is this same program, started with [`CHILD_COMMAND`] as its last argument. The
    /// program must then call [`do_jobs`].
    pub fn new(project: Arc<LiveProject>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            dispatcher: dispatch::connect(project.registry(), &project.current()),
            project,
            store,
            clock,
            launcher: None,
            job_queued: Notify::new(),
            job_ended: Notify::new(),
        }
    }

    /// Starts jobs through `launcher`, in place of child processes.
    pub fn with_launcher(mut self, launcher: Arc<dyn Launcher>) -> Self {
        self.launcher = Some(launcher);
        self
    }

    /// Runs until it is shut down. A failure of the store is logged, and the call is tried again.
    pub async fn run(self, role: Role, shutdown: Shutdown) {
        let orchestrate = async {
            if role != Role::Worker {
                shutdown.run_until_draining(orchestrator::run(&self)).await;
            }
        };
        let work = async {
            if role != Role::Orchestrator {
                worker::run(&self, &shutdown).await;
            }
        };
        let follow_edits = shutdown.run_until_draining(async {
            loop {
                tokio::time::sleep(RELOAD_INTERVAL).await;
                self.refresh_project().await;
            }
        });
        tokio::join!(orchestrate, work, follow_edits);
    }

    async fn refresh_project(&self) {
        let project = Arc::clone(&self.project);
        if let Err(panic) = tokio::task::spawn_blocking(move || project.refresh()).await {
            tracing::error!(%panic, "the project could not be loaded again");
        }
    }
}
