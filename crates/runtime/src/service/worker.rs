//! The worker, which claims queued jobs and supervises each until it has ended.
//!
//! Routine jobs and backfills each have a separate capacity, so neither can starve the other. A
//! worker finds its jobs by polling the store, or is told of them if the project has a dispatcher.
//!
//! A *dispatcher* is another system, such as Temporal, that delivers *work items*. Each names a
//! job, or a *part*: a piece of a job that another worker holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Job, JobError, JobStatus, Queue};
use plimsoll_store::{Claim, Store, StoreError};
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::sleep;

use super::backoff::Backoff;
use super::child_pool::{ChildLauncher, ChildPool};
use super::work_items::WorkReceiver;
use super::{RELOAD_INTERVAL, Service, Shutdown, WAIT_AFTER_ERROR};
use crate::dispatch::{DispatchQueue, WorkClaim, WorkItem};
use crate::error::on_store;
use crate::job::Supervisor;
use crate::{Launcher, Project, RunError};

/// Works for a service until it is shut down, and its running jobs have ended.
pub(super) async fn run(service: &Service, shutdown: &Shutdown) {
    let mut worker = Worker {
        service,
        pool: Arc::default(),
        tasks: JoinSet::new(),
        task_queues: HashMap::new(),
        abort: Shutdown::new(),
    };
    worker.work_until_draining(shutdown).await;
    worker.drain(shutdown).await;
}

/// The job as it has ended, or `None` if the task did only a part of another worker's job.
type TaskResult = Result<Option<Job>, RunError>;

struct Worker<'a> {
    service: &'a Service,
    pool: Arc<ChildPool>,
    /// A supervisor's task for each running job or part.
    tasks: JoinSet<TaskResult>,
    /// The queue whose capacity each task uses.
    task_queues: HashMap<task::Id, DispatchQueue>,
    /// One request to this handle cuts all running jobs short.
    abort: Shutdown,
}

impl Worker<'_> {
    async fn work_until_draining(&mut self, shutdown: &Shutdown) {
        let service = self.service;
        let mut receiver = WorkReceiver::default();
        let mut backoff = Backoff::new();
        let mut was_active = true;

        while !shutdown.is_draining() {
            let wait = if let Some(dispatcher) = &service.dispatcher {
                receiver.request(dispatcher, |queue| self.has_room(queue));
                backoff.next_wait(was_active)
            } else {
                match self.claim_from_store().await {
                    Ok(has_claimed) => backoff.next_wait(has_claimed || was_active),
                    Err(error) => {
                        tracing::error!(%error, "no job could be claimed");
                        WAIT_AFTER_ERROR
                    }
                }
            };

            was_active = tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.finish_task(ended);
                    true
                }
                Some((item, claim)) = receiver.next() => self.accept(item, claim).await,
                () = service.job_queued.notified() => true,
                () = sleep(wait) => false,
                () = shutdown.draining() => false,
            };
        }
    }

    /// Gives the running jobs time to end, and then cuts short those that have not.
    async fn drain(&mut self, shutdown: &Shutdown) {
        let drain_time = self.service.project.current().workers.drain_time();
        if !self.tasks.is_empty() {
            tracing::info!(jobs = self.tasks.len(), "draining for up to {drain_time}");
        }
        tokio::select! {
            () = self.wait_for_all_tasks() => {}
            () = sleep(drain_time.duration()) => {}
            () = shutdown.aborting() => {}
        }
        self.abort.ask();
        self.wait_for_all_tasks().await;
    }

    fn has_room(&self, queue: DispatchQueue) -> bool {
        let workers = &self.service.project.current().workers;
        let capacity = match queue {
            DispatchQueue::Jobs(queue) => workers.capacity(queue),
            DispatchQueue::Parts => workers.capacity(Queue::Routine),
        };
        let running = self.task_queues.values().filter(|&&other| other == queue);
        running.count() < capacity
    }

    /// Starts queued jobs until there are no more, or there is no room. Returns whether it started
    /// any.
    async fn claim_from_store(&mut self) -> Result<bool, RunError> {
        let mut has_claimed = false;
        loop {
            let mut queues = vec![Queue::Routine, Queue::Backfill];
            queues.retain(|&queue| self.has_room(DispatchQueue::Jobs(queue)));
            let store = &self.service.store;
            let Some(job) = on_store(store, move |store| claim_next(store, &queues)).await? else {
                return Ok(has_claimed);
            };
            self.start(job, None, None).await;
            has_claimed = true;
        }
    }

    /// Starts the work that a dispatcher has delivered. Returns `false` if the store failed.
    async fn accept(&mut self, item: WorkItem, claim: Box<dyn WorkClaim>) -> bool {
        let part = match item {
            WorkItem::Job(..) => None,
            WorkItem::Part(_, number) => Some(number),
        };
        match on_store(&self.service.store, move |store| job_for_item(store, &item)).await {
            Ok(Some(job)) => self.start(job, part, Some(claim)).await,
            Ok(None) => {
                // The item has come late or twice, so there is nothing to do.
                tokio::spawn(claim.close(true));
            }
            Err(error) => {
                // The item is sent again if it is still wanted.
                tracing::error!(%error, "a work item could not be started");
                return false;
            }
        }
        true
    }

    /// Starts a claimed job, or the part with this number of another worker's job. `claim` is
    /// closed when the work is over.
    async fn start(&mut self, job: Job, part: Option<u64>, claim: Option<Box<dyn WorkClaim>>) {
        tracing::debug!(node = job.spec.node, job = %job.id, part, "taken");
        let project = self.project_for(&job).await;
        let supervisor = Supervisor {
            launcher: self.launcher(&project, part),
            project,
            store: Arc::clone(&self.service.store),
            clock: Arc::clone(&self.service.clock),
        };

        let queue = match part {
            Some(_) => DispatchQueue::Parts,
            None => DispatchQueue::Jobs(job.spec.queue()),
        };
        let work = supervise(supervisor, job, queue, claim, self.abort.clone());
        self.task_queues.insert(self.tasks.spawn(work).id(), queue);
    }

    /// Returns the service's launcher, or else one for a child. A part always goes to a child, as
    /// other launchers know only whole jobs.
    fn launcher(&self, project: &Arc<Project>, part: Option<u64>) -> Arc<dyn Launcher> {
        if part.is_none()
            && let Some(launcher) = &self.service.launcher
        {
            return Arc::clone(launcher);
        }
        Arc::new(ChildLauncher {
            pool: Arc::clone(&self.pool),
            project: Arc::clone(project),
            store: Arc::clone(&self.service.store),
            part,
        })
    }

    /// Returns the project to run a job under. If the job's orchestrator has seen an edit before
    /// this process, it first catches up, which takes two polls of the files.
    async fn project_for(&self, job: &Job) -> Arc<Project> {
        for delay in [Duration::ZERO, RELOAD_INTERVAL] {
            if !has_logic_of(&self.service.project.current(), job) {
                sleep(delay).await;
                self.service.refresh_project().await;
            }
        }
        self.service.project.current()
    }

    fn finish_task(&mut self, ended: Result<(task::Id, TaskResult), JoinError>) {
        let (id, result) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.task_queues.remove(&id);
        self.service.job_ended.notify_one();
        match result {
            Ok(Some(job)) => log_job_end(&job),
            Ok(None) => {}
            Err(error) => tracing::error!(
                %error,
                "a job's end could not be stored, so it counts as interrupted"
            ),
        }
    }

    async fn wait_for_all_tasks(&mut self) {
        while let Some(ended) = self.tasks.join_next_with_id().await {
            self.finish_task(ended);
        }
    }
}

/// Runs a job, or a part if `queue` is that of parts, and then closes the dispatcher's claim.
async fn supervise(
    supervisor: Supervisor,
    job: Job,
    queue: DispatchQueue,
    claim: Option<Box<dyn WorkClaim>>,
    abort: Shutdown,
) -> TaskResult {
    let aborted = async move {
        abort.draining().await;
        JobError::interrupted("interrupted: its worker was shut down")
    };

    let has_succeeded;
    let result = if queue == DispatchQueue::Parts {
        has_succeeded = supervisor.run_part(job, aborted).await;
        Ok(None)
    } else {
        let ended = supervisor.run_job(job, aborted).await;
        has_succeeded = ended.as_ref().is_ok_and(|job| job.status.is_success());
        ended.map(Some)
    };
    if let Some(claim) = claim {
        claim.close(has_succeeded).await;
    }
    result
}

/// Claims the next job of the first of these queues that has one.
fn claim_next(store: &dyn Store, queues: &[Queue]) -> Result<Option<Job>, StoreError> {
    for &queue in queues {
        if let Some(job) = store.claim(Claim::Next(queue))? {
            return Ok(Some(job));
        }
    }
    Ok(None)
}

/// Claims a work item's job, or for a part only reads it. Returns `None` if the item is obsolete.
fn job_for_item(store: &dyn Store, item: &WorkItem) -> Result<Option<Job>, StoreError> {
    match *item {
        WorkItem::Job(id, _) => store.claim(Claim::Job(id)),
        WorkItem::Part(lease, _) => {
            let job = store.job(lease.job)?;
            Ok(job.filter(|job| job.lease() == lease && job.lease_until.is_some()))
        }
    }
}

/// Returns whether a project defines a job's node as it was defined when the job was planned.
fn has_logic_of(project: &Project, job: &Job) -> bool {
    let node = project.dag().node(&job.spec.node);
    node.is_some_and(|node| node.logic == job.spec.logic)
}

/// Logs how a job's attempt has ended.
pub(super) fn log_job_end(job: &Job) {
    let node = job.spec.node.as_str();
    let id = job.id.0;
    let status = job.status;
    let warnings = &job.outcome.warnings;

    if let Some(error) = &job.error {
        let error = error.to_string();
        if status == JobStatus::Queued {
            tracing::warn!(node, job = id, error, "to be tried again");
        } else {
            tracing::error!(node, job = id, error, "{status}");
        }
    } else if warnings.is_empty() {
        let read = job.outcome.read;
        let written = job.outcome.written;
        tracing::info!(node, job = id, read, written, "{status}");
    } else {
        tracing::warn!(node, job = id, ?warnings, "{status}");
    }
}
