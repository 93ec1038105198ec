//! The launcher that runs a job's handler in this process, and commits its outcome.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_contract::{Clock, Job, JobError, Outcome};
use plimsoll_handler::Product;
use plimsoll_handler::host::{Heartbeat, RunMode, RunningJob};
use plimsoll_store::Store;
use tokio::task::spawn_blocking;

use super::flips::flipped_partitions;
use super::partitions::{assign_partitions, clear_partition};
use super::{JobEnv, Launcher, RunObserver, append_log, lease};
use crate::Project;
use crate::dispatch::parts;

/// Runs jobs in this process.
pub struct InProcessLauncher {
    pub(crate) env: Arc<JobEnv>,
}

#[async_trait]
impl Launcher for InProcessLauncher {
    async fn launch(&self, job: Job) -> Result<(), JobError> {
        let heartbeat = Arc::new(Heartbeat::default());
        let _guard = StopOnDrop(Arc::clone(&heartbeat));

        let result = tokio::select! {
            result = self.run_handler(job.clone(), Arc::clone(&heartbeat), RunMode::Real) => result,
            stall = lease::keep_until_stalled(&self.env, &job, &heartbeat) => Err(stall),
        };
        append_log(&self.env.store, job.id, heartbeat.take_log_lines()).await;

        let project = Arc::clone(&self.env.project);
        let (running, mut outcome) =
            result.map_err(|error| error.map_message(|message| project.redact(message)))?;
        let commit = move || {
            outcome
                .warnings
                .extend(project.release_unused_resources(&running)?);
            running.store().commit(job.lease(), outcome)?;
            Ok(())
        };
        spawn_blocking(commit).await.map_err(JobError::permanent)?
    }
}

impl InProcessLauncher {
    /// Creates a launcher for a project's jobs.
    pub fn new(
        project: Arc<Project>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        observer: Arc<dyn RunObserver>,
    ) -> Self {
        let env = JobEnv {
            project,
            store,
            clock,
            observer,
            remote_workers: None,
        };
        Self { env: Arc::new(env) }
    }

    /// Runs a job's handler, and returns the job with an outcome that is ready to be committed.
    pub(crate) async fn run_handler(
        &self,
        job: Job,
        heartbeat: Arc<Heartbeat>,
        mode: RunMode,
    ) -> Result<(RunningJob, Outcome), JobError> {
        let project = &self.env.project;
        let env = Arc::clone(&self.env);
        let running = spawn_blocking(move || open_job(&env, job, heartbeat, mode))
            .await
            .map_err(JobError::permanent)??;
        let context = running.context();
        let Some(handler) = project.handler(context.node()) else {
            return Err(JobError::permanent("the node has no handler"));
        };

        // A vacant partition is one that the job only removes. `open_job` has deleted its rows, so
        // the handler has nothing to do.
        let partition = context.partition();
        let is_vacant = partition.is_some_and(|(partition, _)| partition.is_vacant);
        let outcome = if is_vacant {
            Outcome::default()
        } else {
            handler.run(context.clone()).await?
        };

        let project = Arc::clone(project);
        let job = running.clone();
        let outcome = context
            .blocking(move |_| complete_outcome(&project, &job, outcome))
            .await?;
        Ok((running, outcome))
    }

    /// Does a part of another worker's job, and leaves its answer in the store.
    pub(crate) async fn run_part(&self, job: Job, number: u64) -> Result<(), JobError> {
        let env = Arc::clone(&self.env);
        let heartbeat = Arc::new(Heartbeat::default());
        let _guard = StopOnDrop(Arc::clone(&heartbeat));
        spawn_blocking(move || parts::answer(&env, job, number, heartbeat))
            .await
            .map_err(JobError::permanent)?
    }
}

/// Marks a job as begun, opens its inputs and prepares its dataset. It blocks.
fn open_job(
    env: &Arc<JobEnv>,
    job: Job,
    heartbeat: Arc<Heartbeat>,
    mode: RunMode,
) -> Result<RunningJob, JobError> {
    let job = match mode {
        RunMode::Real => env.store.begin(job.lease())?,
        RunMode::DryRun => job,
    };
    let running = RunningJob::open(job, env.clone(), heartbeat, mode)?;
    clear_partition(&env.project, &running)?;
    Ok(running)
}

/// Fills in the fields of a handler's outcome that the runtime is responsible for, and redacts
/// secrets in it. It blocks.
fn complete_outcome(
    project: &Project,
    job: &RunningJob,
    mut outcome: Outcome,
) -> Result<Outcome, JobError> {
    let name = job.context().node();
    job.complete_outcome(&mut outcome)?;
    assign_partitions(project, job, &mut outcome)?;
    outcome.bookkeeping.flipped_partitions = flipped_partitions(project, job)?;

    // Only a source's job has an `as_of` time, through which its data is complete: the job's start
    // less the settling lag, or an earlier time if the handler reports one.
    let reported_as_of = outcome.coverage.as_of.take();
    if let Some(node) = project.dag().node(name)
        && node.is_source
    {
        let started_at = job.context().details().started_at();
        let settled = node.completeness.settling_lag.before(started_at);
        outcome.coverage.as_of =
            Some(reported_as_of.map_or(settled, |reported| reported.min(settled)));
    }

    outcome.bookkeeping.signature = project.signature(name).cloned();
    // A node without a dataset has no rows that could change, and its readers must still follow it.
    outcome.commit.force_new_version |= project.product(name) == Some(&Product::Nothing);

    for warning in &mut outcome.warnings {
        *warning = project.redact(warning);
    }
    if let Some(schema) = &mut outcome.schema {
        project
            .snapshot
            .redact_malformed_rows(&mut schema.malformed_rows);
    }
    Ok(outcome)
}

/// Tells the handler's threads to stop, however the launch ends. Dropping a future does not stop
/// the blocking threads that it has started.
struct StopOnDrop(Arc<Heartbeat>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
