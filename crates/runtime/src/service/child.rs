//! The child's side: it does the jobs that its parent sends, one at a time, and dies with it.

use std::io::{self, Write};
use std::sync::Arc;

use plimsoll_contract::{Clock, Job, JobError};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::process::{Signals, runtime};
use crate::job::JobEnv;
use crate::project::Snapshot;
use crate::{InProcess, Launcher, Project, Registry, Silent, os};

/// The argument with which a worker starts a child.
pub const CHILD_COMMAND: &str = "do-jobs";
/// Starts the line with a job's answer.
pub(super) const ANSWER: &str = "\u{1e}plimsoll-answer ";

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    /// It comes with the first job.
    pub(super) project: Option<Snapshot>,
    pub(super) job: Job,
    /// Set if it is to do only this part of the job.
    pub(super) part: Option<u64>,
}

/// Does the jobs that come on standard input, and ends the process when that does.
///
/// # Errors
/// If it cannot start, or cannot answer.
pub fn do_jobs(registry: &Registry, clock: &Arc<dyn Clock>) -> io::Result<()> {
    let (sender, mut orders) = mpsc::unbounded_channel();
    std::thread::Builder::new().spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            // Nobody listens only if the process is ending.
            let _ = sender.send(line);
        }
        os::exit_with_group()
    })?;
    runtime()?.block_on(async {
        // A service manager signals every process, and it is for the parent to drain.
        let (_ignored, mut launcher) = (Signals::new()?, None);
        while let Some(line) = orders.recv().await {
            let answer = do_job(&line, &mut launcher, registry, clock).await;
            // The answer may follow half a line.
            writeln!(
                io::stdout(),
                "\n{ANSWER}{}",
                serde_json::to_string(&answer)?
            )?;
        }
        Ok(())
    })
}

async fn do_job(
    line: &str,
    kept: &mut Option<Arc<InProcess>>,
    registry: &Registry,
    clock: &Arc<dyn Clock>,
) -> Result<(), JobError> {
    // The cause could quote a secret.
    let order: Order = serde_json::from_str(line)
        .map_err(|_| JobError::permanent("the worker and its child are different releases"))?;
    if let Some(snapshot) = order.project {
        let (registry, clock, runtime) = (
            registry.clone(),
            Arc::clone(clock),
            tokio::runtime::Handle::current(),
        );
        let open = move || {
            let project = Project::restore(&snapshot, &registry).map_err(JobError::temporary)?;
            let store = project.open_store(Arc::clone(&clock))?;
            let dispatcher =
                crate::dispatch::connect(&registry, &project).map(|own| (own, runtime));
            Ok::<_, JobError>(InProcess(JobEnv {
                project: Arc::new(project),
                store,
                clock,
                observer: Arc::new(Silent),
                dispatcher,
            }))
        };
        *kept = Some(Arc::new(
            tokio::task::spawn_blocking(open)
                .await
                .map_err(JobError::permanent)??,
        ));
    }
    let launcher = kept
        .clone()
        .ok_or_else(|| JobError::interrupted("the child was sent no project"))?;
    let project = Arc::clone(&launcher.0.project);
    let launched = tokio::spawn(async move {
        match order.part {
            Some(number) => launcher.perform_part(order.job, number).await,
            None => launcher.launch(order.job).await,
        }
    })
    .await;
    launched.unwrap_or_else(|panic| {
        Err(JobError::permanent(
            project.snapshot.redact(&panic.to_string()),
        ))
    })
}
