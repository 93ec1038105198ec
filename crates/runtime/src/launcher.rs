use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_contract::{Clock, Job, JobError, Outcome};
use plimsoll_store::{LEASE, Store};
use tokio::task::spawn_blocking;

use crate::context::Surroundings;
use crate::{JobContext, Project};

/// Gets a job done somewhere.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Returns when the job has been committed.
    ///
    /// # Errors
    /// If it has not. The caller then fails it.
    async fn launch(&self, job: Job) -> Result<(), JobError>;
}

/// Follows a run, to show it.
pub trait Observer: Send + Sync {
    /// A job has started.
    fn started(&self, _job: &Job) {}

    /// A job has done `done` of `total`, in a unit of its own.
    fn progressed(&self, _job: &Job, _done: u64, _total: u64) {}

    /// A job has succeeded or failed.
    fn ended(&self, _job: &Job) {}

    /// The run has to wait for a job that another process holds.
    fn waits_for(&self, _job: &Job) {}
}

/// An [`Observer`] that shows nothing.
pub struct Silent;

impl Observer for Silent {}

/// Runs jobs in this process.
pub struct InProcess(pub(crate) Surroundings);

impl InProcess {
    /// A launcher for a project's jobs.
    pub fn new(
        project: Arc<Project>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        observer: Arc<dyn Observer>,
    ) -> Self {
        Self(Surroundings { project, store, clock, observer })
    }

    /// Runs the job's handler, and commits nothing.
    pub(crate) async fn perform(
        &self,
        job: Job,
        is_rehearsal: bool,
    ) -> Result<(JobContext, Outcome), JobError> {
        let (handler, around) = (self.0.project.handler(&job.spec.node), self.0.clone());
        let context = spawn_blocking(move || JobContext::open(job, around, is_rehearsal))
            .await
            .map_err(JobError::permanent)??;
        let handler = handler.ok_or_else(|| JobError::permanent("the node has no handler"))?;
        let mut outcome = handler.run(context.clone()).await?;
        context.account_for_gates(&mut outcome);
        Ok((context, outcome))
    }

    async fn work(&self, job: Job) -> Result<(), JobError> {
        let id = job.id;
        let (context, outcome) = self.perform(job, false).await?;
        context.blocking(move |job| Ok(job.store().commit(id, outcome).map(drop)?)).await
    }
}

#[async_trait]
impl Launcher for InProcess {
    async fn launch(&self, job: Job) -> Result<(), JobError> {
        let id = job.id;
        let mut work = std::pin::pin!(self.work(job));
        loop {
            if let Ok(outcome) = tokio::time::timeout(LEASE / 4, &mut work).await {
                return outcome;
            }
            let store = Arc::clone(&self.0.store);
            // A lost lease needs no handling here: the job's next write or its commit fails.
            if let Ok(Err(error)) = spawn_blocking(move || store.renew(id)).await {
                tracing::warn!(job = %id, %error, "lease not renewed");
            }
        }
    }
}
