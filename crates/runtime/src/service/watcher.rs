//! Has the sources without a schedule look at the outside world, without holding up the plan.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Clock, Digest, JobId, Timestamp};
use plimsoll_handler::{Handler, Look};
use plimsoll_store::Store;
use tokio::task::JoinSet;

use super::Service;
use crate::planner::{Planner, observe, on_store};

const SHORTEST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// The rest is so many times as long as a round of looks, so that very many sources still leave a server idle.
const REST_PER_LOOK: u32 = 400;

/// One source, since its last job.
#[derive(Clone)]
struct Watch {
    after: JobId,
    handler: Arc<dyn Handler>,
    cursor: Option<Arc<Option<serde_json::Value>>>,
    is_checked: bool,
    seen: Option<Digest>,
    /// Whether the last two looks agreed. A file that is still being written differs each time.
    is_steady: bool,
}

enum Stage {
    Rested,
    Looked(HashMap<String, Watch>, Timestamp, Duration),
}

pub(super) struct Watcher<'a> {
    service: &'a Service,
    watches: HashMap<String, Watch>,
    stage: JoinSet<Stage>,
    /// What the round before took. One round may be slow only because it had a new file to read.
    cost: Duration,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(service: &'a Service) -> Self {
        Self {
            service,
            watches: HashMap::new(),
            stage: JoinSet::new(),
            cost: Duration::ZERO,
        }
    }

    /// Waits for the end of a rest or of a round, and starts the other. Returns whether there is news for the plan.
    /// Nothing is lost if the future is dropped.
    pub(super) async fn turn(&mut self, planner: &mut Planner) -> bool {
        let Some(Ok(Stage::Looked(watches, start, cost))) = self.stage.join_next().await else {
            let round = look(
                self.targets(planner),
                Arc::clone(&self.service.store),
                Arc::clone(&self.service.clock),
            );
            self.stage.spawn(round);
            return false;
        };
        let mut has_news = false;
        for (node, watch) in watches.iter().filter(|(_, watch)| watch.is_steady) {
            // The project may have been edited meanwhile.
            let is_current = planner
                .project
                .handler(node)
                .is_some_and(|handler| Arc::ptr_eq(&handler, &watch.handler));
            has_news |=
                is_current && planner.note_look(node, watch.after, watch.seen.clone(), Some(start));
        }
        let rest = (cost.min(self.cost) * REST_PER_LOOK).clamp(SHORTEST_REST, LONGEST_REST);
        (self.watches, self.cost) = (watches, cost);
        self.stage.spawn(async move {
            tokio::time::sleep(rest).await;
            Stage::Rested
        });
        has_news
    }

    fn targets(&mut self, planner: &Planner) -> Vec<(String, Watch)> {
        let sources = planner.dag.nodes().iter().filter(|node| {
            node.is_source && node.trigger.follows_upstream() && node.paused.is_none()
        });
        let targets = sources.filter_map(|node| {
            let (job, handler) = (
                planner.ended_job(&node.name)?,
                planner.project.handler(&node.name)?,
            );
            let earlier = self
                .watches
                .remove(&node.name)
                .filter(|watch| watch.after == job.id && Arc::ptr_eq(&watch.handler, &handler));
            let watch = earlier.unwrap_or(Watch {
                after: job.id,
                handler,
                cursor: None,
                is_checked: planner
                    .project
                    .tables()
                    .get(&node.name)
                    .is_some_and(|table| !table.checks.is_empty()),
                seen: None,
                is_steady: false,
            });
            (!job.status.is_success() || job.outcome.observed.is_some())
                .then(|| (node.name.clone(), watch))
        });
        targets.collect()
    }
}

async fn look(
    targets: Vec<(String, Watch)>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
) -> Stage {
    let (start, mut watches) = (clock.now(), HashMap::new());
    for (node, mut watch) in targets {
        if watch.cursor.is_none() {
            let name = node.clone();
            watch.cursor = on_store(&store, move |store| store.cursor(&name))
                .await
                .ok()
                .map(Arc::new);
        }
        if let Some(cursor) = watch.cursor.clone() {
            let look = Look::new(cursor, clock.now(), watch.is_checked);
            let seen = observe(Arc::clone(&watch.handler), look).await;
            (watch.is_steady, watch.seen) = (seen == watch.seen, seen);
            watches.insert(node, watch);
        }
    }
    Stage::Looked(
        watches,
        start,
        clock
            .now()
            .duration_since(start)
            .try_into()
            .unwrap_or_default(),
    )
}
