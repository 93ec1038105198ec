//! A worker's child process, which does the jobs that its parent sends, one at a time.
//!
//! The parent writes each [`JobRequest`] to the child's standard input as a line of JSON. The child
//! answers on standard output, with a line that starts with [`ANSWER_PREFIX`]. All else that it
//! prints is the job's log. When its input ends, the parent has died, and the child exits too.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;

use plimsoll_contract::{Clock, Job, JobError};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::os::{self, Signals};
use super::process::new_runtime;
use crate::job::{JobEnv, RemoteWorkers};
use crate::project::Snapshot;
use crate::{InProcessLauncher, Launcher, Project, Registry, SilentObserver, dispatch};

/// The last argument with which a worker starts a child process.
pub const CHILD_COMMAND: &str = "do-jobs";

/// Starts the line that has a job's result, as the JSON of a `Result<(), JobError>`.
pub(super) const ANSWER_PREFIX: &str = "\u{1e}plimsoll-answer ";

/// What a worker sends to its child for each job.
#[derive(Serialize, Deserialize)]
pub(super) struct JobRequest {
    /// The project, which is sent only with the child's first job.
    pub(super) project: Option<Snapshot>,
    pub(super) job: Job,
    /// The number of the part to do, if the child does only a piece of another worker's job.
    pub(super) part: Option<u64>,
}

/// Does the jobs that come on standard input, and ends the process when that input ends.
///
/// A program that serves must call this when its last argument is [`CHILD_COMMAND`].
///
/// # Errors
/// Fails if the child cannot start, or cannot write an answer.
pub fn do_jobs(registry: &Registry, clock: &Arc<dyn Clock>) -> io::Result<()> {
    let (sender, mut requests) = mpsc::unbounded_channel();
    thread::Builder::new().spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            // This fails only if the process is ending anyway.
            let _ = sender.send(line);
        }
        os::exit_with_group()
    })?;

    new_runtime()?.block_on(async {
        // A service manager signals every process, but it is for the parent to decide when a job
        // stops.
        let _ignored_signals = Signals::new()?;
        let mut launcher = None;
        while let Some(line) = requests.recv().await {
            let result = do_job(&line, &mut launcher, registry, clock).await;
            let answer = serde_json::to_string(&result)?;
            // The job may have printed half a line, so the answer starts a new one.
            writeln!(io::stdout(), "\n{ANSWER_PREFIX}{answer}")?;
        }
        Ok(())
    })
}

/// Does the job in one line of input. `launcher` is made from the first, and kept for the rest.
async fn do_job(
    line: &str,
    launcher: &mut Option<Arc<InProcessLauncher>>,
    registry: &Registry,
    clock: &Arc<dyn Clock>,
) -> Result<(), JobError> {
    // The parser's error is dropped, since it could quote a secret.
    let request: JobRequest = serde_json::from_str(line)
        .map_err(|_| JobError::permanent("the worker and its child are different releases"))?;

    if let Some(snapshot) = request.project {
        let registry = registry.clone();
        let clock = Arc::clone(clock);
        let runtime = Handle::current();
        let opened = spawn_blocking(move || open_launcher(&snapshot, &registry, clock, runtime))
            .await
            .map_err(JobError::permanent)??;
        *launcher = Some(Arc::new(opened));
    }
    let Some(launcher) = launcher.clone() else {
        return Err(JobError::interrupted("the child was sent no project"));
    };

    // The job runs as a separate task, so that a panic becomes its error.
    let project = Arc::clone(&launcher.env.project);
    let task = tokio::spawn(async move {
        match request.part {
            Some(number) => launcher.run_part(request.job, number).await,
            None => launcher.launch(request.job).await,
        }
    });
    task.await
        .map_err(|panic| JobError::permanent(project.redact(&panic.to_string())))?
}

/// Loads the parent's project from its snapshot, and opens its store. It blocks.
fn open_launcher(
    snapshot: &Snapshot,
    registry: &Registry,
    clock: Arc<dyn Clock>,
    runtime: Handle,
) -> Result<InProcessLauncher, JobError> {
    let project = Project::restore(snapshot, registry).map_err(JobError::temporary)?;
    let store = project.open_store(Arc::clone(&clock))?;
    let remote_workers = dispatch::connect(registry, &project).map(|dispatcher| RemoteWorkers {
        dispatcher,
        runtime,
    });
    let env = JobEnv {
        project: Arc::new(project),
        store,
        clock,
        observer: Arc::new(SilentObserver),
        remote_workers,
    };
    Ok(InProcessLauncher { env: Arc::new(env) })
}
