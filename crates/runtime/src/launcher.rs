use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use plimsoll_contract::{Clock, Job, JobError, Lease, Outcome, Period, Timestamp};
use plimsoll_handler::host::{Heartbeat, RunMode, RunningJob};
use plimsoll_store::{CANCEL_GRACE, Edit, LEASE, Store};
use tokio::task::spawn_blocking;

use crate::dispatch::{PART_LIFE, Part, SHELF, WorkItem};
use crate::job::{JobEnv, assign_partitions, clear_partition, flipped_partitions};
use crate::planner::on_store;
use crate::{Product, Project};

/// How often a running job is looked after.
pub(crate) const TEND: Duration = Duration::from_millis(100);
/// Progress is stored less often, since each time is a write.
const TENDS_PER_PROGRESS: u8 = 10;

/// Gets a claimed job done somewhere.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Returns when the job has been committed. If the future is dropped, the work must stop.
    ///
    /// # Errors
    /// If it has not. The caller then fails it, or has it tried again.
    async fn launch(&self, job: Job) -> Result<(), JobError>;
}

/// Follows a run, to show it.
// RENAME: RunObserver
pub trait Observer: Send + Sync {
    /// A job has started.
    fn started(&self, _job: &Job) {}

    /// A job has done `done` of `total`, in a unit of its own.
    fn progressed(&self, _job: &Job, _done: u64, _total: u64) {}

    /// A job has ended, or is queued to be tried again.
    fn ended(&self, _job: &Job) {}

    /// The run has to wait for a job that another process holds.
    fn waits_for(&self, _job: &Job) {}
}

/// An [`Observer`] that shows nothing.
// RENAME: SilentObserver
pub struct Silent;

impl Observer for Silent {}

/// Runs jobs in this process.
// RENAME: InProcessLauncher
pub struct InProcess(pub(crate) JobEnv);

impl InProcess {
    /// A launcher for a project's jobs.
    pub fn new(
        project: Arc<Project>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        Self(JobEnv {
            project,
            store,
            clock,
            observer,
            dispatcher: None,
        })
    }

    /// Runs the job's handler, and commits nothing.
    pub(crate) async fn perform(
        &self,
        job: Job,
        life: Arc<Heartbeat>,
        mode: RunMode,
    ) -> Result<(RunningJob, Outcome), JobError> {
        let handler = self.0.project.handler(&job.spec.node);
        let env = Arc::new(self.0.clone());
        let open = move || -> Result<RunningJob, JobError> {
            let job = match mode {
                RunMode::Real => env.store.begin(job.lease())?,
                RunMode::DryRun => job,
            };
            let running = RunningJob::open(job, env.clone(), life, mode)?;
            clear_partition(&env.project, &running)?;
            Ok(running)
        };
        let running = spawn_blocking(open).await.map_err(JobError::permanent)??;
        let context = running.context();
        let handler = handler.ok_or_else(|| JobError::permanent("the node has no handler"))?;
        let is_vacant = context
            .partition()
            .is_some_and(|(partition, _)| partition.is_vacant);
        let mut outcome = if is_vacant {
            Outcome::default()
        } else {
            handler.run(context.clone()).await?
        };
        let project = Arc::clone(&self.0.project);
        let job = running.clone();
        let conclude = move || -> Result<Outcome, JobError> {
            job.complete_outcome(&mut outcome)?;
            assign_partitions(&project, &job, &mut outcome)?;
            outcome.flipped = flipped_partitions(&project, &job)?;
            Ok(outcome)
        };
        let mut outcome = context.blocking(|_| conclude()).await?;
        let source = self
            .0
            .project
            .dag()
            .node(context.node())
            .filter(|node| node.is_source);
        // A handler may know that it has read less far.
        outcome.as_of = source.map(|node| {
            node.counting
                .lag
                .before(context.details().started_at())
                .min(outcome.as_of.unwrap_or(Timestamp::MAX))
        });
        outcome.signature = self.0.project.signature(context.node()).cloned();
        outcome.is_news |= self.0.project.product(context.node()) == Some(&Product::Nothing);
        outcome
            .warnings
            .iter_mut()
            .for_each(|warning| *warning = self.0.project.snapshot.redact(warning));
        if let Some(schema) = &mut outcome.schema {
            self.0.project.snapshot.redact_flaws(&mut schema.flaws);
        }
        Ok((running, outcome))
    }

    /// Does a part of another worker's job, and leaves its answer in the store.
    pub(crate) async fn perform_part(&self, job: Job, number: u64) -> Result<(), JobError> {
        let (around, key, life) = (
            self.0.clone(),
            WorkItem::Part(job.lease(), number).to_string(),
            StopOnDrop(Arc::default()),
        );
        let own = Arc::clone(&life.0);
        let perform = move || {
            let (
                JobEnv {
                    project,
                    store,
                    clock,
                    ..
                },
                seen,
            ) = (around.clone(), around.store.document(SHELF, &key)?);
            let (Some(Ok(Part::Asked(asked))), Some(handler)) = (
                seen.clone().map(serde_json::from_value),
                project.handler(&job.spec.node),
            ) else {
                return Ok(());
            };
            let answer = RunningJob::open(job, Arc::new(around), own, RunMode::Real)
                .and_then(|job| handler.part(job.context(), asked));
            let answer = serde_json::json!(Part::Answered(
                answer.map_err(|error| error.reworded(|cause| project.redact(cause)))
            ));
            Ok(store
                .edit(&[
                    Edit::new(SHELF, &key, seen, Some(answer)).until(PART_LIFE.after(clock.now()))
                ])
                .map(drop)?)
        };
        spawn_blocking(perform).await.map_err(JobError::permanent)?
    }

    /// Keeps the lease and the log, and passes on a request to stop. It returns if the job stalls.
    async fn tend(&self, job: &Job, life: &Heartbeat) -> JobError {
        let (lease, clock, patience) = (
            job.lease(),
            &self.0.clock,
            self.0.project.limits(&job.spec.node).stall_timeout(),
        );
        // A handler that keeps its own watch gets time to stop what has stalled.
        let (mut stirred_at, grace) = (clock.now(), Period::seconds(CANCEL_GRACE.as_secs() as u32));
        let mut turns = (0..TENDS_PER_PROGRESS).rev().cycle();
        loop {
            tokio::time::sleep(TEND).await;
            let now = clock.now();
            if life.take_beat() {
                stirred_at = now;
            } else if grace.after(patience.after(stirred_at)) <= now {
                return JobError::permanent(format!(
                    "it showed no sign of life for {patience}; if that is normal, raise its `stall_timeout`"
                ));
            }
            self.flush_log(lease, life).await;
            let progress = (turns.next() == Some(0))
                .then(|| life.take_progress())
                .flatten();
            let is_wanted = on_store(&self.0.store, move |store| {
                let own = store
                    .job(lease.job)?
                    .filter(|job| job.lease() == lease && job.cancel_requested_at.is_none());
                let Some(until) = own.and_then(|job| job.lease_until) else {
                    return Ok(false);
                };
                if let Some((done, total)) = progress {
                    return store.note_progress(lease, done, total).map(|()| true);
                }
                // A clock that was set back leaves a lease too long, which a renewal mends too.
                let left = until.duration_since(now).unsigned_abs();
                if (LEASE * 3 / 4..=LEASE * 5 / 4).contains(&left) {
                    Ok(true)
                } else {
                    store.renew(lease).map(|()| true)
                }
            });
            match is_wanted.await {
                Ok(true) => {}
                Ok(false) => life.stop(),
                Err(error) => tracing::warn!(job = %lease.job, %error, "the lease was not renewed"),
            }
        }
    }

    async fn flush_log(&self, lease: Lease, life: &Heartbeat) {
        let lines = life.take_log_lines();
        if !lines.is_empty()
            && let Err(error) =
                on_store(&self.0.store, move |store| store.log(lease.job, &lines)).await
        {
            tracing::warn!(job = %lease.job, %error, "part of the log is lost");
        }
    }
}

/// Tells the handler's threads to stop, however the launch ends.
struct StopOnDrop(Arc<Heartbeat>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

#[async_trait]
impl Launcher for InProcess {
    async fn launch(&self, job: Job) -> Result<(), JobError> {
        let (lease, life) = (job.lease(), StopOnDrop(Arc::default()));
        let performed = tokio::select! {
            performed = self.perform(job.clone(), Arc::clone(&life.0), RunMode::Real) => performed,
            stalled = self.tend(&job, &life.0) => Err(stalled),
        };
        self.flush_log(lease, &life.0).await;
        let (job, mut outcome) = performed
            .map_err(|error| error.reworded(|cause| self.0.project.snapshot.redact(cause)))?;
        let project = Arc::clone(&self.0.project);
        let commit = move || {
            let warnings = project.release_unused_resources(&job)?;
            outcome.warnings.extend(warnings);
            job.store().commit(lease, outcome)?;
            Ok(())
        };
        spawn_blocking(commit).await.map_err(JobError::permanent)?
    }
}
