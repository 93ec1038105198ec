//! A whole server process: it loads its projects, and runs a [`Service`] for each until it gets a
//! signal.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use plimsoll_contract::Clock;
use plimsoll_store::{Store, StoreError};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::Instrument;

use super::os::Signals;
use super::{Role, Service, Shutdown};
use crate::{LiveProject, ProjectError, Registry};

/// The stack of each thread. Reading deeply nested rules takes this much, and only the part that is
/// used counts as memory.
const STACK_BYTES: usize = 64 << 20;

/// Why a server could not start, or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// A project cannot be loaded.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// A store cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Two projects have this account in one store.
    #[error("two projects have the account `{0}` in one store, and an account has one graph")]
    SameAccount(String),
    /// The operating system refused something, or a task panicked.
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Serves these projects, each as a separate account, until SIGTERM or SIGINT. It blocks.
///
/// After the first signal, running jobs get time to finish. A second stops them at once.
///
/// A worker starts this same program as its child processes: see [`Service::new`].
///
/// # Errors
/// Fails if a project or its store cannot be opened at the start.
pub fn serve(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
) -> Result<(), ServeError> {
    serve_with(projects, registry, clock, role, async |_| {
        Ok(std::future::pending())
    })
}

/// Like [`serve`], with other work beside the projects, such as an HTTP server.
///
/// Before any job runs, `start` gets each project with its store. It returns the future that does
/// the other work, which completes only if that work fails.
///
/// # Errors
/// Fails as [`serve`] does, or if `start` or its future fails.
pub fn serve_with<F: Future<Output = io::Error>>(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
    start: impl AsyncFnOnce(Vec<(Arc<LiveProject>, Arc<dyn Store>)>) -> io::Result<F>,
) -> Result<(), ServeError> {
    let projects = projects.to_vec();
    let registry = registry.clone();
    let clock = Arc::clone(clock);

    let runtime = new_runtime()?;
    let result = runtime.block_on(async {
        let signals = Signals::new()?;
        let services = spawn_blocking(move || open_services(&projects, &registry, &clock))
            .await
            .map_err(io::Error::other)??;
        let opened = services
            .iter()
            .map(|service| (Arc::clone(&service.project), Arc::clone(&service.store)))
            .collect();
        let other_work = start(opened).await?;
        run_services(services, role, signals, other_work).await
    });
    // A thread that is stuck on a hung file system must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Builds the async runtime of a server, or of a worker's child.
pub(super) fn new_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
}

/// Loads each project, and opens its store. It blocks.
fn open_services(
    paths: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
) -> Result<Vec<Service>, ServeError> {
    let mut services = Vec::new();
    let mut accounts = Vec::new();
    for path in paths {
        let live = LiveProject::load(path, registry.clone())?;
        let project = live.current();
        for warning in project.warnings() {
            tracing::warn!("{warning}");
        }

        let account = project.account_identity();
        if accounts.contains(&account) {
            return Err(ServeError::SameAccount(project.account().into()));
        }
        accounts.push(account);

        if let Err(error) = project.note_as_served() {
            tracing::debug!(%error, "its jobs will be out of reach while its file is broken");
        }
        let store = project.open_store(Arc::clone(clock))?;
        services.push(Service::new(Arc::new(live), store, Arc::clone(clock)));
    }
    Ok(services)
}

/// Runs the services until signals have shut all of them down, or until `other_work` fails.
async fn run_services(
    services: Vec<Service>,
    role: Role,
    mut signals: Signals,
    other_work: impl Future<Output = io::Error>,
) -> Result<(), ServeError> {
    let shutdown = Shutdown::new();
    let mut running = JoinSet::new();
    for service in services {
        // The span has the error level so that no log level filters it out, and every line names
        // the account.
        let span = tracing::error_span!("account", name = service.project.current().account());
        span.in_scope(|| tracing::info!(?role, "serving"));
        running.spawn(service.run(role, shutdown.clone()).instrument(span));
    }

    let mut other_work = pin!(other_work);
    loop {
        tokio::select! {
            () = signals.next() => shutdown.ask(),
            error = &mut other_work => return Err(error.into()),
            ended = running.join_next() => match ended {
                Some(result) => result.map_err(io::Error::other)?,
                None => return Ok(()),
            },
        }
    }
}
