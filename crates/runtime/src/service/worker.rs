//! Claims jobs from both queues, each up to its own capacity, and sees them through.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_contract::{Job, JobError, JobStatus, Queue};
use plimsoll_store::Claim;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::sleep;

use super::children::Pool;
use super::{Backoff, RECOVERY, RELOAD, Service, Shutdown};
use crate::planner::on_store;
use crate::supervisor::Supervisor;
use crate::{Project, RunError};

struct Worker<'a> {
    service: &'a Service,
    pool: Arc<Pool>,
    tasks: JoinSet<Result<Job, RunError>>,
    queues: HashMap<Id, Queue>,
    /// Cuts the running jobs short.
    abort: Shutdown,
}

pub(super) async fn run(service: &Service, shutdown: &Shutdown) {
    let mut worker = Worker {
        service,
        pool: Arc::default(),
        tasks: JoinSet::new(),
        queues: HashMap::new(),
        abort: Shutdown::new(),
    };
    let (mut backoff, mut has_happened) = (Backoff::new(), true);
    while !shutdown.is_asked() {
        let wait = match worker.claim().await {
            Ok(has_claimed) => backoff.next(has_claimed || has_happened),
            Err(error) => {
                tracing::error!(%error, "no job could be claimed");
                RECOVERY
            }
        };
        has_happened = tokio::select! {
            Some(ended) = worker.tasks.join_next_with_id() => worker.end(ended),
            () = service.job_queued.notified() => true,
            () = sleep(wait) => false,
            () = shutdown.asked(1) => false,
        };
    }
    let patience = service.project.current().workers.drain();
    if !worker.tasks.is_empty() {
        tracing::info!(jobs = worker.tasks.len(), "draining for up to {patience}");
    }
    tokio::select! {
        () = worker.finish() => {}
        () = sleep(patience.duration()) => {}
        () = shutdown.asked(2) => {}
    }
    worker.abort.ask();
    worker.finish().await;
}

impl Worker<'_> {
    /// Returns whether it got any job.
    async fn claim(&mut self) -> Result<bool, RunError> {
        let (service, mut has_claimed) = (self.service, false);
        loop {
            let workers = &service.project.current().workers;
            let has_room = |queue: &Queue| {
                self.queues.values().filter(|&own| own == queue).count() < workers.capacity(*queue)
            };
            let open = Vec::from_iter([Queue::Routine, Queue::Backfill].into_iter().filter(has_room));
            let next = on_store(&service.store, move |store| {
                open.into_iter().find_map(|queue| store.claim(Claim::Next(queue)).transpose()).transpose()
            });
            let Some(job) = next.await? else { return Ok(has_claimed) };
            tracing::debug!(node = job.spec.node, job = %job.id, "claimed");
            let (project, abort, queue) =
                (self.project_for(&job).await, self.abort.clone(), job.spec.queue());
            let launcher =
                service.launcher.clone().unwrap_or_else(|| self.pool.launcher(&project, &service.store));
            let supervisor = Supervisor {
                project,
                store: Arc::clone(&service.store),
                clock: Arc::clone(&service.clock),
                launcher,
            };
            let abort = async move {
                abort.asked(1).await;
                JobError::interrupted("interrupted: its worker was shut down")
            };
            self.queues.insert(self.tasks.spawn(supervisor.see_through(job, abort)).id(), queue);
            has_claimed = true;
        }
    }

    /// The job's orchestrator may have seen an edit first.
    async fn project_for(&self, job: &Job) -> Arc<Project> {
        let knows = |project: &Project| {
            project.dag().node(&job.spec.node).is_some_and(|node| node.logic == job.spec.logic)
        };
        for rest in [None, Some(RELOAD)] {
            if !knows(&self.service.project.current()) {
                sleep(rest.unwrap_or_default()).await;
                self.service.reload().await;
            }
        }
        self.service.project.current()
    }

    fn end(&mut self, ended: Result<(Id, Result<Job, RunError>), JoinError>) -> bool {
        let (id, outcome) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.queues.remove(&id);
        self.service.job_ended.notify_one();
        match outcome {
            Ok(job) => log_end(&job),
            Err(error) => {
                tracing::error!(%error, "a job's end could not be stored, so it counts as interrupted")
            }
        }
        true
    }

    async fn finish(&mut self) {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.end(ended);
        }
    }
}

pub(super) fn log_end(job: &Job) {
    let (node, id, status) = (job.spec.node.as_str(), job.id.0, job.status);
    match (job.error.as_ref().map(JobError::to_string), &job.outcome.warnings[..]) {
        (Some(error), _) if status == JobStatus::Queued => {
            tracing::warn!(node, job = id, error, "to be tried again")
        }
        (Some(error), _) => tracing::error!(node, job = id, error, "{status}"),
        (None, []) => {
            tracing::info!(node, job = id, read = job.outcome.read, written = job.outcome.written, "{status}")
        }
        (None, warnings) => tracing::warn!(node, job = id, ?warnings, "{status}"),
    }
}
