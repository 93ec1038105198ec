//! Both ends of a [`Dispatcher`]: an orchestrator sends a work item for each queued job, and a
//! worker asks for work items while it has room.
//!
//! A dispatcher is another system, such as Temporal, that carries work to workers. A *work item* is
//! the id of a job, or of a part of one.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Job, JobId, JobStatus, Queue, Timestamp};
use plimsoll_graph::State;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::WAIT_AFTER_ERROR;
use crate::dispatch::{DispatchQueue, Dispatcher, WorkClaim, WorkItem};

/// A job that is still queued after this long is sent again, in case its work item was lost.
const RESEND_INTERVAL: Duration = Duration::from_secs(3);

const ALL_QUEUES: [DispatchQueue; 3] = [
    DispatchQueue::Jobs(Queue::Routine),
    DispatchQueue::Jobs(Queue::Backfill),
    DispatchQueue::Parts,
];

/// The orchestrator's end.
#[derive(Default)]
pub(super) struct WorkSender {
    /// When a work item was last sent for each job and attempt.
    sent_at: HashMap<(JobId, u32), Instant>,
}

impl WorkSender {
    /// Sends a work item for each queued job that may start, unless one was sent lately. It does
    /// not wait for the dispatcher.
    pub(super) fn send_queued_jobs(
        &mut self,
        dispatcher: &Arc<dyn Dispatcher>,
        state: &State,
        now: Timestamp,
    ) {
        self.sent_at
            .retain(|_, time| time.elapsed() < RESEND_INTERVAL);
        for job in state.nodes.values().flat_map(|node| node.active_jobs()) {
            let may_start = job.not_before.is_none_or(|time| time <= now);
            if job.status == JobStatus::Queued
                && may_start
                && let Entry::Vacant(entry) = self.sent_at.entry((job.id, job.attempt))
            {
                send_in_background(Arc::clone(dispatcher), job);
                entry.insert(Instant::now());
            }
        }
    }
}

fn send_in_background(dispatcher: Arc<dyn Dispatcher>, job: &Job) {
    let queue = DispatchQueue::Jobs(job.spec.queue());
    let work_item = WorkItem::Job(job.id, job.attempt + 1);
    tokio::spawn(async move {
        if let Err(error) = dispatcher.send(queue, &work_item).await {
            tracing::warn!(%work_item, %error, "a work item could not be sent yet");
        }
    });
}

/// A work item, with the worker's claim on it.
type Received = (WorkItem, Box<dyn WorkClaim>);

/// The worker's end. It has at most one open request for each queue.
#[derive(Default)]
pub(super) struct WorkReceiver {
    requests: JoinSet<(DispatchQueue, Option<Received>)>,
    /// The queues that have an open request.
    requested: Vec<DispatchQueue>,
}

impl WorkReceiver {
    /// Opens a request on each queue that has none, if the worker has room for its work.
    pub(super) fn request(
        &mut self,
        dispatcher: &Arc<dyn Dispatcher>,
        has_room: impl Fn(DispatchQueue) -> bool,
    ) {
        for queue in ALL_QUEUES {
            if self.requested.contains(&queue) || !has_room(queue) {
                continue;
            }
            self.requested.push(queue);
            let dispatcher = Arc::clone(dispatcher);
            self.requests
                .spawn(async move { (queue, receive(&*dispatcher, queue).await) });
        }
    }

    /// Waits for a request to end, and returns its work item if it has one. Returns `None` at once
    /// if no request is open.
    ///
    /// Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Received> {
        // A request fails to join only if the dispatcher has panicked, which is printed already.
        let (ended_queue, received) = self.requests.join_next().await?.ok()?;
        self.requested.retain(|&queue| queue != ended_queue);
        received
    }
}

async fn receive(dispatcher: &dyn Dispatcher, queue: DispatchQueue) -> Option<Received> {
    match dispatcher.receive(queue).await {
        Ok(received) => received,
        Err(error) => {
            tracing::warn!(%queue, %error, "no work item could be received");
            sleep(WAIT_AFTER_ERROR).await;
            None
        }
    }
}
