//! Both ends of a dispatcher: offering the jobs that are queued, and asking for errands.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{JobId, JobStatus, Queue, Timestamp};
use plimsoll_graph::State;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::RECOVERY;
use crate::dispatch::{Dispatcher, Lane, Ticket, WorkItem};

/// A job that is still queued is offered again, in case its errand was lost.
const AGAIN: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Offers(HashMap<(JobId, u32), Instant>);

impl Offers {
    pub(super) fn send(&mut self, dispatcher: &Arc<dyn Dispatcher>, state: &State, now: Timestamp) {
        self.0.retain(|_, sent| sent.elapsed() < AGAIN);
        let queued = state
            .nodes
            .values()
            .flat_map(|node| node.active_jobs())
            .filter(|job| job.status == JobStatus::Queued && job.not_before <= Some(now));
        for job in queued {
            self.0.entry((job.id, job.attempt)).or_insert_with(|| {
                let (dispatcher, lane, errand) = (
                    Arc::clone(dispatcher),
                    Lane::Jobs(job.spec.queue()),
                    WorkItem::Job(job.id, job.attempt + 1),
                );
                tokio::spawn(async move {
                    dispatcher.send(lane, &errand).await.inspect_err(
                        |error| tracing::warn!(%errand, %error, "it could not be sent yet"),
                    )
                });
                Instant::now()
            });
        }
    }
}

type Taken = (WorkItem, Box<dyn Ticket>);

/// At most one request in each lane.
#[derive(Default)]
pub(super) struct Errands {
    requests: JoinSet<(Lane, Option<Taken>)>,
    asked: Vec<Lane>,
}

impl Errands {
    pub(super) fn ask(
        &mut self,
        dispatcher: &Arc<dyn Dispatcher>,
        has_room: impl Fn(Lane) -> bool,
    ) {
        for lane in [
            Lane::Jobs(Queue::Routine),
            Lane::Jobs(Queue::Backfill),
            Lane::Parts,
        ] {
            if !self.asked.contains(&lane) && has_room(lane) {
                self.asked.push(lane);
                let dispatcher = Arc::clone(dispatcher);
                self.requests.spawn(async move {
                    let taken = dispatcher.take(lane).await.inspect_err(
                        |error| tracing::warn!(%lane, %error, "no errand could be taken"),
                    );
                    sleep(if taken.is_err() {
                        RECOVERY
                    } else {
                        Duration::ZERO
                    })
                    .await;
                    (lane, taken.ok().flatten())
                });
            }
        }
    }

    /// Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Taken> {
        let (lane, taken) = self.requests.join_next().await?.ok()?;
        self.asked.retain(|own| *own != lane);
        taken
    }
}
