//! A whole process that serves projects until it gets a signal.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_contract::Clock;
use plimsoll_store::{Store, StoreError};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, spawn_blocking};

use super::{Role, Service, Shutdown};
use crate::{LiveProject, ProjectError, Registry};

/// Reading deeply nested rules takes this much. Only what is used counts as memory.
const STACK_BYTES: usize = 64 << 20;

/// Why a server could not start, or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// A project cannot be used.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// A store cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Two projects have this account in one store.
    #[error("two projects have the account `{0}` in one store, and an account has one graph")]
    SameAccount(String),
    /// The system refused something, or a task panicked.
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Serves each project, which is an account of its own, until SIGTERM or SIGINT. The first signal drains, and a second
/// stops at once. See [`Service::new`] for what the program owes its children.
///
/// # Errors
/// If a project or its store cannot be opened at the start.
pub fn serve(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
) -> Result<(), ServeError> {
    serve_beside(projects, registry, clock, role, async |_| {
        Ok(std::future::pending())
    })
}

/// As [`serve`]. Before any job runs, `start` gets each project with its store, and gives work to do until the end.
///
/// # Errors
/// As [`serve`], or if `start` or its work fails.
// RENAME: serve_with
pub fn serve_beside<F: Future<Output = io::Error>>(
    projects: &[PathBuf],
    registry: &Registry,
    clock: &Arc<dyn Clock>,
    role: Role,
    start: impl AsyncFnOnce(Vec<(Arc<LiveProject>, Arc<dyn Store>)>) -> io::Result<F>,
) -> Result<(), ServeError> {
    let runtime = runtime()?;
    let served = runtime.block_on(async {
        let (mut signals, shutdown, mut services, mut homes) =
            (Signals::new()?, Shutdown::new(), Vec::new(), Vec::new());
        for path in projects {
            let (path, registry) = (path.clone(), registry.clone());
            let live = spawn_blocking(move || LiveProject::load(path, registry))
                .await
                .map_err(io::Error::other)??;
            let project = live.current();
            project
                .warnings()
                .iter()
                .for_each(|warning| tracing::warn!("{warning}"));
            let (store, account) = project.home();
            if homes.contains(&(store.clone(), account.to_owned())) {
                return Err(ServeError::SameAccount(account.into()));
            }
            if let Err(error) = project.note_as_served() {
                tracing::debug!(%error, "its jobs will be out of reach while its file is broken");
            }
            homes.push((store, account.to_owned()));
            let service = Service::new(
                Arc::new(live),
                project.open_store(Arc::clone(clock))?,
                Arc::clone(clock),
            );
            services.push((tracing::error_span!("account", name = account), service));
        }
        let beside = start(
            services
                .iter()
                .map(|(_, own)| (Arc::clone(&own.project), Arc::clone(&own.store)))
                .collect(),
        )
        .await?;
        let (mut running, mut beside) = (JoinSet::new(), std::pin::pin!(beside));
        for (span, service) in services {
            span.in_scope(|| tracing::info!(?role, "serving"));
            running.spawn(tracing::Instrument::instrument(
                service.run(role, shutdown.clone()),
                span,
            ));
        }
        loop {
            tokio::select! {
                () = signals.next() => shutdown.ask(),
                error = &mut beside => return Err(error.into()),
                ended = running.join_next() => match ended {
                    Some(ended) => ended.map_err(io::Error::other)?,
                    None => return Ok(()),
                },
            }
        }
    });
    // A look at a file system that has hung must not keep the process.
    runtime.shutdown_background();
    served
}

/// The variable that makes each log line a JSON object, if it is `json`.
pub(super) const LOG_FORMAT: &str = "PLIMSOLL_LOG_FORMAT";

/// Whether this process logs JSON, and so its children are to.
pub(super) static LOGS_JSON: AtomicBool = AtomicBool::new(false);

/// Sends logs to standard error, unless they go somewhere already. `PLIMSOLL_LOG` names the level. Without it a server
/// logs each job's end, and any other process only warnings. They are JSON if `as_json`, or if `PLIMSOLL_LOG_FORMAT` is `json`.
/// Returns whether they are.
pub fn log_to_stderr(is_server: bool, as_json: bool) -> bool {
    let usual = if is_server {
        tracing::Level::INFO
    } else {
        tracing::Level::WARN
    };
    let level = std::env::var("PLIMSOLL_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(usual);
    let as_json = as_json || std::env::var(LOG_FORMAT).is_ok_and(|format| format == "json");
    LOGS_JSON.store(as_json, Ordering::Relaxed);
    let logs = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .with_max_level(level);
    let _ = if as_json {
        logs.json()
            .flatten_event(true)
            .with_span_list(false)
            .try_init()
    } else {
        logs.try_init()
    };
    as_json
}

pub(super) fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
}

/// While one exists, SIGTERM and SIGINT no longer end the process.
#[cfg(unix)]
pub(super) struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(not(unix))]
pub(super) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(not(unix))]
impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
