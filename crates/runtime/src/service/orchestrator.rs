//! The orchestrator, which queues the jobs that the plan says are due.
//!
//! It plans whenever the store, the project or an observed source has changed, and whenever time
//! alone could change a decision. It keeps nothing that the store does not have, so it may be
//! killed at any time.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{JobSpec, Period, Timestamp};
use plimsoll_graph::{Action, Decision, PlanMode};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::backoff::Backoff;
use super::watcher::Watcher;
use super::work_items::WorkSender;
use super::worker::log_job_end;
use super::{Service, WAIT_AFTER_ERROR};
use crate::RunError;
use crate::error::on_store;
use crate::plan::{Planner, Selection};

/// How often to *reap*: to fail the jobs that have lost their process or their lease.
const REAP_INTERVAL: Duration = Duration::from_millis(500);
/// How often to plan while something waits for completeness, which each observation may advance.
const PLAN_INTERVAL_WHILE_WAITING: Period = Period::seconds(1);
/// How often to store the advances in completeness that no job has committed.
const COMPLETENESS_INTERVAL: Period = Period::seconds(30);
/// In a graph with more nodes than this, a plan works out only the completeness that its decisions
/// need, unless it is about to store completeness.
const LARGE_GRAPH_NODES: usize = 1000;

/// Orchestrates a service's project until the future is dropped.
pub(super) async fn run(service: &Service) {
    let mut orchestrator = Orchestrator::new(service);
    let mut work_sender = WorkSender::default();
    let mut watcher = Watcher::new(service);
    let mut backoff = Backoff::new();
    let mut reap_timer = interval(REAP_INTERVAL);
    reap_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);

    loop {
        let mut wait = match orchestrator.step(service).await {
            Ok(has_planned) => backoff.next_wait(has_planned),
            Err(error) => {
                tracing::error!(%error, "nothing could be planned");
                WAIT_AFTER_ERROR
            }
        };
        if let Some(dispatcher) = &service.dispatcher {
            let state = &orchestrator.planner.state;
            work_sender.send_queued_jobs(dispatcher, state, service.clock.now());
        }
        // The conversion fails for a time in the past, which does not shorten the wait.
        if let Some(time) = orchestrator.next_plan_at
            && let Ok(until_next_plan) = time.duration_since(service.clock.now()).try_into()
        {
            wait = wait.min(until_next_plan);
        }

        tokio::select! {
            () = sleep(wait) => {}
            () = service.job_ended.notified() => {}
            has_changed = watcher.advance(&mut orchestrator.planner) => {
                orchestrator.needs_plan |= has_changed;
            }
            _ = reap_timer.tick() => reap(service).await,
        }
    }
}

async fn reap(service: &Service) {
    match on_store(&service.store, |store| store.reap()).await {
        Ok(lost_jobs) => lost_jobs.iter().for_each(log_job_end),
        Err(error) => tracing::error!(%error, "lost jobs could not be ended"),
    }
}

/// What an orchestrator remembers from one plan to the next.
pub(super) struct Orchestrator {
    planner: Planner,
    /// Whether something outside the store has changed since the last plan, or that plan failed.
    needs_plan: bool,
    /// When to plan again even if nothing changes.
    next_plan_at: Option<Timestamp>,
    /// When advances in completeness were last stored.
    completeness_stored_at: Timestamp,
    /// The reason that was last logged for each node that is paused or blocked.
    logged_reasons: HashMap<String, String>,
}

impl Orchestrator {
    pub(super) fn new(service: &Service) -> Self {
        let store = Arc::clone(&service.store);
        let mut planner = Planner::new(service.project.current(), store, Selection::All);
        planner.state.mode = PlanMode::Serve;
        Self {
            planner,
            needs_plan: true,
            next_plan_at: None,
            completeness_stored_at: Timestamp::MIN,
            logged_reasons: HashMap::new(),
        }
    }

    /// Makes a plan and carries it out, if anything has changed. Returns whether it planned.
    pub(super) async fn step(&mut self, service: &Service) -> Result<bool, RunError> {
        let result = self.plan_if_needed(service).await;
        self.needs_plan |= result.is_err();
        result
    }

    async fn plan_if_needed(&mut self, service: &Service) -> Result<bool, RunError> {
        let project = service.project.current();
        if !Arc::ptr_eq(&project, &self.planner.project) {
            self.planner.set_project(project);
            self.needs_plan = true;
        }

        let has_store_changed = self.planner.refresh().await?;
        let now = service.clock.now();
        let needs_plan = mem::take(&mut self.needs_plan);
        let is_time = self.next_plan_at.is_some_and(|time| time <= now);
        if !has_store_changed && !needs_plan && !is_time {
            return Ok(false);
        }
        self.plan(service, now).await?;
        Ok(true)
    }

    async fn plan(&mut self, service: &Service, now: Timestamp) -> Result<(), RunError> {
        // This is a range, and not only a deadline, since the clock may have been set back.
        let stored_at = self.completeness_stored_at;
        let is_recent = (stored_at..COMPLETENESS_INTERVAL.after(stored_at)).contains(&now);
        let stores_completeness = !is_recent;
        if stores_completeness {
            self.completeness_stored_at = now;
        }

        let is_large_graph = self.planner.dag.nodes().len() > LARGE_GRAPH_NODES;
        self.planner.state.skips_unneeded_completeness = is_large_graph && !stores_completeness;
        let decisions = self.planner.decide(now);
        self.next_plan_at = Some(self.next_plan_time(&decisions, now));

        for decision in &decisions {
            self.log_if_changed(decision);
        }
        for decision in &decisions {
            self.carry_out(service, decision).await?;
        }
        if stores_completeness {
            self.planner.store_completeness(&decisions).await?;
        }
        Ok(())
    }

    async fn carry_out(&self, service: &Service, decision: &Decision) -> Result<(), RunError> {
        self.planner.prepare(decision).await?;
        if let Action::Run(spec) = &decision.action
            && let Some(job) = self.planner.enqueue(JobSpec::clone(spec)).await?
        {
            let spec = &job.spec;
            tracing::debug!(node = spec.node, job = %job.id, reason = spec.reason, "queued");
            service.job_queued.notify_one();
        }
        Ok(())
    }

    /// Returns when time alone calls for the next plan.
    fn next_plan_time(&self, decisions: &[Decision], now: Timestamp) -> Timestamp {
        let latest = if self.planner.awaits_completeness(decisions) {
            PLAN_INTERVAL_WHILE_WAITING.after(now)
        } else {
            COMPLETENESS_INTERVAL.after(self.completeness_stored_at)
        };
        let due_times = decisions.iter().filter_map(|decision| decision.due_at);
        let first_due = due_times.filter(|&time| time > now).min();
        first_due.map_or(latest, |time| time.min(latest))
    }

    /// Logs a node that has become paused or blocked, is so for a new reason, or is free again.
    fn log_if_changed(&mut self, decision: &Decision) {
        let node = &decision.node;
        let reason = &decision.reason;
        match &decision.action {
            Action::Paused(_) | Action::Blocked => {
                if self.logged_reasons.get(node) == Some(reason) {
                    return;
                }
                if let Action::Paused(code) = &decision.action {
                    tracing::warn!(node, %code, reason, "paused");
                } else {
                    tracing::warn!(node, reason, "blocked");
                }
                self.logged_reasons.insert(node.clone(), reason.clone());
            }
            // A blocked node waits while its check runs, and may well be blocked again after that.
            Action::Wait => {}
            _ => {
                // In a healthy graph, the first test spares hashing every node's name.
                if !self.logged_reasons.is_empty() && self.logged_reasons.remove(node).is_some() {
                    tracing::info!(node, "free to run again");
                }
            }
        }
    }
}
