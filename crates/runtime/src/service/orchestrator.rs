//! Queues what the plan says is due. It keeps nothing that the store does not have, so it may be killed at any time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Period, Timestamp};
use plimsoll_graph::{Action, Decision, Pace};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::watcher::Watcher;
use super::{Backoff, RECOVERY, Service};
use crate::RunError;
use crate::planner::{Planner, on_store};

/// How often to look for jobs that have lost their process or their lease.
const REAP: Duration = Duration::from_millis(500);

/// How often to plan while something awaits completeness, which each look may advance.
const AWAITING: Period = Period::seconds(1);
/// How often to store the advances that no job has.
const ADVANCING: Period = Period::seconds(30);
/// With more nodes than this, only those plans work out all of their completeness.
const UNHURRIED: usize = 1000;

pub(super) struct Orchestrator {
    /// When advances were last stored.
    advanced_at: Timestamp,
    planner: Planner,
    /// Whether something outside the store has changed since the last plan.
    is_stale: bool,
    /// When time alone changes the last plan.
    due_at: Option<Timestamp>,
    /// Why each paused or blocked node was last said to be so.
    troubles: HashMap<String, String>,
}

pub(super) async fn run(service: &Service) {
    let (mut orchestrator, mut offers) = (
        Orchestrator::new(service),
        super::errands::Offers::default(),
    );
    let (mut watcher, mut backoff, mut reap) =
        (Watcher::new(service), Backoff::new(), interval(REAP));
    reap.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let wait = match orchestrator.step(service).await {
            Ok(has_planned) => backoff.next(has_planned),
            Err(error) => {
                tracing::error!(%error, "nothing could be planned");
                RECOVERY
            }
        };
        service
            .dispatcher
            .iter()
            .for_each(|own| offers.send(own, &orchestrator.planner.state, service.clock.now()));
        let until_due = orchestrator
            .due_at
            .and_then(|time| time.duration_since(service.clock.now()).try_into().ok());
        tokio::select! {
            () = sleep(until_due.map_or(wait, |until_due| wait.min(until_due))) => {}
            () = service.job_ended.notified() => {}
            has_news = watcher.turn(&mut orchestrator.planner) => orchestrator.is_stale |= has_news,
            _ = reap.tick() => match on_store(&service.store, |store| store.reap()).await {
                Ok(lost) => lost.iter().for_each(super::worker::log_end),
                Err(error) => tracing::error!(%error, "lost jobs could not be ended"),
            },
        }
    }
}

impl Orchestrator {
    pub(super) fn new(service: &Service) -> Self {
        let mut planner = Planner::new(service.project.current(), Arc::clone(&service.store), None);
        planner.state.pace = Pace::Serve;
        Self {
            advanced_at: Timestamp::MIN,
            planner,
            is_stale: true,
            due_at: None,
            troubles: HashMap::new(),
        }
    }

    /// Plans if anything has changed. Returns whether it did.
    pub(super) async fn step(&mut self, service: &Service) -> Result<bool, RunError> {
        let stepped = self.plan(service).await;
        self.is_stale |= stepped.is_err();
        stepped
    }

    async fn plan(&mut self, service: &Service) -> Result<bool, RunError> {
        let project = service.project.current();
        if !Arc::ptr_eq(&project, &self.planner.project) {
            self.planner.set_project(project);
            self.is_stale = true;
        }
        let (has_changed, now) = (self.planner.refresh().await?, service.clock.now());
        if !(has_changed | std::mem::take(&mut self.is_stale))
            && self.due_at.is_none_or(|time| now < time)
        {
            return Ok(false);
        }
        // The clock may have been set back.
        let advances = !(self.advanced_at..ADVANCING.after(self.advanced_at)).contains(&now);
        self.planner.state.is_hurried = !advances && self.planner.dag.nodes().len() > UNHURRIED;
        let decisions = self.planner.plan(now);
        self.advanced_at = if advances { now } else { self.advanced_at };
        let next = if self.planner.awaits_completeness(&decisions) {
            AWAITING.after(now)
        } else {
            ADVANCING.after(self.advanced_at)
        };
        self.due_at = decisions
            .iter()
            .filter_map(|decision| decision.due_at)
            .filter(|&time| time > now)
            .chain([next])
            .min();
        self.report(&decisions);
        for decision in &decisions {
            self.planner.prepare(decision).await?;
            if let Action::Run(spec) = &decision.action
                && let Some(job) = self.planner.enqueue((**spec).clone()).await?
            {
                tracing::debug!(node = job.spec.node, job = %job.id, reason = job.spec.reason, "queued");
                service.job_queued.notify_one();
            }
        }
        if advances {
            self.planner.advance(&decisions).await?;
        }
        Ok(true)
    }

    /// Logs each node that has become paused or blocked, and each that no longer is.
    fn report(&mut self, decisions: &[Decision]) {
        for Decision {
            node,
            action,
            reason,
            ..
        } in decisions
        {
            match action {
                Action::Paused(_) | Action::Blocked if self.troubles.get(node) == Some(reason) => {
                    continue;
                }
                Action::Paused(code) => tracing::warn!(node, %code, reason, "paused"),
                Action::Blocked => tracing::warn!(node, reason, "blocked"),
                Action::Wait => continue,
                _ => {
                    if !self.troubles.is_empty() && self.troubles.remove(node).is_some() {
                        tracing::info!(node, "free to run again");
                    }
                    continue;
                }
            }
            self.troubles.insert(node.clone(), reason.clone());
        }
    }
}
