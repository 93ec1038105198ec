//! Watches the sources that have no schedule, so that each runs when its data changes.
//!
//! The watcher alternates between a *round*, in which each such source observes the outside world
//! and returns a digest of it, and a *rest*. Both run as a separate task, so that a slow source
//! never holds up the plan.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Clock, Digest, JobId, Timestamp};
use plimsoll_graph::Node;
use plimsoll_handler::{Handler, ObserveContext};
use plimsoll_store::Store;
use serde_json::Value;
use tokio::task::JoinSet;

use super::Service;
use crate::error::on_store;
use crate::plan::{Planner, observe};

const MIN_REST: Duration = Duration::from_millis(500);
const MAX_REST: Duration = Duration::from_secs(60);
/// A rest is this many times as long as a round, so that a server with very many sources is still
/// idle most of the time.
const REST_TO_ROUND_RATIO: u32 = 400;

/// Observes a service's sources, and tells its planner what they have seen.
pub(super) struct Watcher<'a> {
    service: &'a Service,
    /// The watches as the last round left them, by node. They are moved into the next round.
    watches: HashMap<String, Watch>,
    /// The round or the rest that is under way.
    task: JoinSet<Ended>,
    previous_round_duration: Duration,
}

/// What is known about one source since its last job.
struct Watch {
    last_job: JobId,
    handler: Arc<dyn Handler>,
    /// The cursor that the source has stored, if any. The outer option is `None` until it is read.
    cursor: Option<Arc<Option<Value>>>,
    /// Whether any check validates the source's dataset.
    is_checked: bool,
    /// The digest from the last observation.
    digest: Option<Digest>,
    /// Whether the last two observations agreed. A file that is being written differs each time.
    is_steady: bool,
}

/// What the watcher's task has finished.
enum Ended {
    Rest,
    Round(Round),
}

struct Round {
    watches: HashMap<String, Watch>,
    started_at: Timestamp,
    duration: Duration,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(service: &'a Service) -> Self {
        Self {
            service,
            watches: HashMap::new(),
            task: JoinSet::new(),
            previous_round_duration: Duration::ZERO,
        }
    }

    /// Waits for the end of a rest or of a round, and starts the other. Returns whether a source
    /// has seen something new.
    ///
    /// Nothing is lost if the future is dropped.
    pub(super) async fn advance(&mut self, planner: &mut Planner) -> bool {
        let Some(Ok(Ended::Round(round))) = self.task.join_next().await else {
            self.start_round(planner);
            return false;
        };
        let has_changed = report_to_planner(&round, planner);

        // One round may be slow only because it had a new file to read, so the faster of two
        // counts.
        let usual_duration = round.duration.min(self.previous_round_duration);
        let rest = (usual_duration * REST_TO_ROUND_RATIO).clamp(MIN_REST, MAX_REST);
        self.previous_round_duration = round.duration;
        self.watches = round.watches;
        self.task.spawn(async move {
            tokio::time::sleep(rest).await;
            Ended::Rest
        });
        has_changed
    }

    fn start_round(&mut self, planner: &Planner) {
        let mut watches = Vec::new();
        for node in planner.dag.nodes() {
            if let Some(watch) = self.take_watch(node, planner) {
                watches.push((node.name.clone(), watch));
            }
        }
        let store = Arc::clone(&self.service.store);
        let clock = Arc::clone(&self.service.clock);
        self.task.spawn(run_round(watches, store, clock));
    }

    /// Returns a node's watch for the next round, or `None` if the node is not to be observed.
    fn take_watch(&mut self, node: &Node, planner: &Planner) -> Option<Watch> {
        if !node.is_source || !node.trigger.follows_upstream() || node.paused.is_some() {
            return None;
        }
        let last_job = planner.ended_job(&node.name)?;
        let handler = planner.project.handler(&node.name)?;
        let previous = self.watches.remove(&node.name);

        // A success that left no digest shows that the handler observes nothing.
        if last_job.status.is_success() && last_job.outcome.validity.observed.is_none() {
            return None;
        }
        if let Some(watch) = previous
            && watch.last_job == last_job.id
            && Arc::ptr_eq(&watch.handler, &handler)
        {
            return Some(watch);
        }
        Some(Watch {
            last_job: last_job.id,
            handler,
            cursor: None,
            is_checked: planner.project.is_checked(&node.name),
            digest: None,
            is_steady: false,
        })
    }
}

/// Has each source observe the outside world, one after another.
async fn run_round(
    watches: Vec<(String, Watch)>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
) -> Ended {
    let started_at = clock.now();
    let mut observed = HashMap::new();
    for (node, mut watch) in watches {
        let cursor = match &watch.cursor {
            Some(cursor) => Arc::clone(cursor),
            None => {
                let name = node.clone();
                // The orchestrator logs a failing store, and the next round tries again.
                let Ok(cursor) = on_store(&store, move |store| store.cursor(&name)).await else {
                    continue;
                };
                Arc::new(cursor)
            }
        };
        watch.cursor = Some(Arc::clone(&cursor));

        let context = ObserveContext::new(cursor, clock.now(), watch.is_checked);
        let digest = observe(Arc::clone(&watch.handler), context).await;
        watch.is_steady = digest == watch.digest;
        watch.digest = digest;
        observed.insert(node, watch);
    }

    // The time is negative if the clock was set back, and then counts as none.
    let elapsed = clock.now().duration_since(started_at);
    Ended::Round(Round {
        watches: observed,
        started_at,
        duration: elapsed.try_into().unwrap_or_default(),
    })
}

/// Records a round's steady observations. Returns whether any of them is new to the planner.
fn report_to_planner(round: &Round, planner: &mut Planner) -> bool {
    let started_at = Some(round.started_at);
    let mut has_changed = false;
    for (node, watch) in &round.watches {
        // The project may have been edited during the round.
        let handler = planner.project.handler(node);
        let is_current = handler.is_some_and(|handler| Arc::ptr_eq(&handler, &watch.handler));
        if watch.is_steady && is_current {
            let digest = watch.digest.clone();
            has_changed |= planner.record_observation(node, watch.last_job, digest, started_at);
        }
    }
    has_changed
}
