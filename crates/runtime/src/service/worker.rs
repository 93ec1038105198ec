//! Takes jobs from both queues, each up to its own capacity, and sees them through.

use std::collections::HashMap;
use std::sync::Arc;

use plimsoll_contract::{Job, JobError, JobStatus, Queue};
use plimsoll_store::Claim;
use tokio::task::{Id, JoinError, JoinSet};
use tokio::time::sleep;

use super::children::Pool;
use super::errands::Errands;
use super::{Backoff, RECOVERY, RELOAD, Service, Shutdown};
use crate::dispatch::{Lane, Ticket, WorkItem};
use crate::planner::on_store;
use crate::supervisor::Supervisor;
use crate::{Project, RunError};

struct Worker<'a> {
    service: &'a Service,
    pool: Arc<Pool>,
    /// Each gives its job, unless it is only a part of one.
    tasks: JoinSet<Result<Option<Job>, RunError>>,
    lanes: HashMap<Id, Lane>,
    /// Cuts the running jobs short.
    abort: Shutdown,
}

pub(super) async fn run(service: &Service, shutdown: &Shutdown) {
    let mut worker = Worker {
        service,
        pool: Arc::default(),
        tasks: JoinSet::new(),
        lanes: HashMap::new(),
        abort: Shutdown::new(),
    };
    let (mut backoff, mut has_happened, mut errands) = (Backoff::new(), true, Errands::default());
    while !shutdown.is_asked() {
        let claimed = match &service.dispatcher {
            Some(dispatcher) => {
                errands.ask(dispatcher, |lane| worker.has_room(lane));
                Ok(false)
            }
            None => worker.claim().await,
        };
        let wait = match claimed {
            Ok(has_claimed) => backoff.next(has_claimed || has_happened),
            Err(error) => {
                tracing::error!(%error, "no job could be claimed");
                RECOVERY
            }
        };
        has_happened = tokio::select! {
            Some(ended) = worker.tasks.join_next_with_id() => worker.end(ended),
            Some((errand, ticket)) = errands.next() => {
                // It is sent again if it is still wanted.
                worker.accept(errand, ticket).await.inspect_err(|error| tracing::error!(%error, "an errand could not be started")).is_ok()
            }
            () = service.job_queued.notified() => true,
            () = sleep(wait) => false,
            () = shutdown.asked(1) => false,
        };
    }
    drop(errands);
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
    fn has_room(&self, lane: Lane) -> bool {
        let queue = if let Lane::Jobs(queue) = lane {
            queue
        } else {
            Queue::Routine
        };
        self.lanes.values().filter(|&&own| own == lane).count()
            < self.service.project.current().workers.capacity(queue)
    }

    /// Returns whether it got any job.
    async fn claim(&mut self) -> Result<bool, RunError> {
        let mut has_claimed = false;
        loop {
            let open = Vec::from_iter(
                [Queue::Routine, Queue::Backfill]
                    .into_iter()
                    .filter(|&queue| self.has_room(Lane::Jobs(queue))),
            );
            let next = on_store(&self.service.store, move |store| {
                open.into_iter()
                    .find_map(|queue| store.claim(Claim::Next(queue)).transpose())
                    .transpose()
            });
            let Some(job) = next.await? else {
                return Ok(has_claimed);
            };
            self.start(job, None, None).await;
            has_claimed = true;
        }
    }

    async fn accept(&mut self, errand: WorkItem, ticket: Box<dyn Ticket>) -> Result<(), RunError> {
        let part = if let WorkItem::Part(_, number) = errand {
            Some(number)
        } else {
            None
        };
        let job = on_store(&self.service.store, move |store| match errand {
            WorkItem::Job(id, _) => store.claim(Claim::Job(id)),
            WorkItem::Part(lease, _) => Ok(store
                .job(lease.job)?
                .filter(|job| job.lease() == lease && job.lease_until.is_some())),
        });
        match job.await? {
            Some(job) => self.start(job, part, Some(ticket)).await,
            None => drop(tokio::spawn(ticket.close(true))),
        }
        Ok(())
    }

    async fn start(&mut self, job: Job, part: Option<u64>, ticket: Option<Box<dyn Ticket>>) {
        tracing::debug!(node = job.spec.node, job = %job.id, part, "taken");
        let (service, project, abort) = (
            self.service,
            self.project_for(&job).await,
            self.abort.clone(),
        );
        let lane = part.map_or(Lane::Jobs(job.spec.queue()), |_| Lane::Parts);
        let launcher = service
            .launcher
            .clone()
            .filter(|_| part.is_none())
            .unwrap_or_else(|| self.pool.launcher(&project, &service.store, part));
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
        let work = async move {
            let (has_succeeded, ended) = match part {
                Some(_) => (supervisor.see_part_through(job, abort).await, Ok(None)),
                None => match supervisor.see_through(job, abort).await {
                    Ok(job) => (job.status.is_success(), Ok(Some(job))),
                    Err(error) => (false, Err(error)),
                },
            };
            if let Some(ticket) = ticket {
                ticket.close(has_succeeded).await;
            }
            ended
        };
        self.lanes.insert(self.tasks.spawn(work).id(), lane);
    }

    /// The job's orchestrator may have seen an edit first.
    async fn project_for(&self, job: &Job) -> Arc<Project> {
        let knows = |project: &Project| {
            project
                .dag()
                .node(&job.spec.node)
                .is_some_and(|node| node.logic == job.spec.logic)
        };
        for rest in [None, Some(RELOAD)] {
            if !knows(&self.service.project.current()) {
                sleep(rest.unwrap_or_default()).await;
                self.service.reload().await;
            }
        }
        self.service.project.current()
    }

    fn end(&mut self, ended: Result<(Id, Result<Option<Job>, RunError>), JoinError>) -> bool {
        let (id, outcome) = ended.unwrap_or_else(|panic| (panic.id(), Err(panic.into())));
        self.lanes.remove(&id);
        self.service.job_ended.notify_one();
        match outcome {
            Ok(job) => job.iter().for_each(log_end),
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
    match (
        job.error.as_ref().map(JobError::to_string),
        &job.outcome.warnings[..],
    ) {
        (Some(error), _) if status == JobStatus::Queued => {
            tracing::warn!(node, job = id, error, "to be tried again")
        }
        (Some(error), _) => tracing::error!(node, job = id, error, "{status}"),
        (None, []) => {
            tracing::info!(
                node,
                job = id,
                read = job.outcome.read,
                written = job.outcome.written,
                "{status}"
            )
        }
        (None, warnings) => tracing::warn!(node, job = id, ?warnings, "{status}"),
    }
}
