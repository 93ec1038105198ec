//! Keeps a project running: an orchestrator queues what the plan says is due, and a worker does it.
//!
//! They meet only in the store, so any number of each may run, in one process or in many.

mod child;
mod children;
mod errands;
mod orchestrator;
mod process;
mod shutdown;
#[doc(hidden)]
pub mod stepping;
mod watcher;
mod worker;

use std::sync::Arc;
use std::time::Duration;

pub use child::{CHILD_COMMAND, do_jobs};
use plimsoll_contract::Clock;
use plimsoll_store::Store;
pub use process::{ServeError, log_to_stderr, serve, serve_beside};
pub use shutdown::Shutdown;
use tokio::sync::Notify;

use crate::{Launcher, LiveProject};

/// How often the project's files are looked at. An edit counts once two looks agree.
const RELOAD: Duration = Duration::from_millis(250);
/// After a failure of the store.
const RECOVERY: Duration = Duration::from_secs(1);

/// What a process does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It plans, queues jobs, and fails those that are lost.
    Orchestrator,
    /// It claims jobs and does them.
    Worker,
    /// Both.
    Both,
}

/// One project, kept running.
pub struct Service {
    project: Arc<LiveProject>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    launcher: Option<Arc<dyn Launcher>>,
    dispatcher: Option<Arc<dyn crate::dispatch::Dispatcher>>,
    /// Within one process, these spare the wait for the next look at the store.
    job_queued: Notify,
    job_ended: Notify,
}

impl Service {
    /// A service whose jobs run in pooled children of this program. When that is started with [`CHILD_COMMAND`] as its
    /// last argument, it must call [`do_jobs`].
    pub fn new(project: Arc<LiveProject>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            dispatcher: project.dispatcher(),
            project,
            store,
            clock,
            launcher: None,
            job_queued: Notify::new(),
            job_ended: Notify::new(),
        }
    }

    /// Starts jobs through `launcher` instead.
    pub fn with_launcher(self, launcher: Arc<dyn Launcher>) -> Self {
        Self {
            launcher: Some(launcher),
            ..self
        }
    }

    /// Goes on until it is shut down. A failure of the store is logged, and tried again.
    pub async fn run(self, role: Role, shutdown: Shutdown) {
        let orchestrate = async {
            if role != Role::Worker {
                shutdown.unless_draining(orchestrator::run(&self)).await;
            }
        };
        let work = async {
            if role != Role::Orchestrator {
                worker::run(&self, &shutdown).await;
            }
        };
        let reload = async {
            loop {
                tokio::time::sleep(RELOAD).await;
                self.reload().await;
            }
        };
        tokio::join!(orchestrate, work, shutdown.unless_draining(reload));
    }

    async fn reload(&self) {
        let project = Arc::clone(&self.project);
        if let Err(panic) = tokio::task::spawn_blocking(move || project.refresh()).await {
            tracing::error!(%panic, "the project could not be loaded again");
        }
    }
}

/// The wait between looks at the store: short just after something has happened, and longer while nothing does.
struct Backoff(Duration);

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(2);
    const LONGEST: Duration = Duration::from_millis(200);

    fn new() -> Self {
        Self(Self::SHORTEST)
    }

    fn next(&mut self, has_happened: bool) -> Duration {
        self.0 = if has_happened {
            Self::SHORTEST
        } else {
            (self.0 * 3 / 2).min(Self::LONGEST)
        };
        self.0
    }
}
