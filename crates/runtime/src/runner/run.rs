//! The loop of one run: make a plan, do the work that it has, and plan again until it has none.
//!
//! The store may be shared, so a run also takes jobs that others have queued, and waits for the
//! jobs that others are running if its nodes depend on them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::future::pending;
use std::mem;

use plimsoll_contract::{Cause, Job, JobId, JobSpec, JobStatus, Period, Queue, Timestamp};
use plimsoll_graph::{Action, Decision};
use tokio::task::JoinSet;

use super::{POLL_INTERVAL, RunReport, Runner};
use crate::RunError;
use crate::error::on_store;
use crate::plan::Planner;

/// How long the run keeps starting jobs from one plan before it plans again. A new plan after each
/// job would take quadratic time in a wide graph.
const PLAN_LIFETIME: Period = Period::seconds(1);

/// How often a run acts on changed logic for one node before it gives up. Two processes with
/// different project files would otherwise undo each other's work for ever.
const MAX_STEPS_PER_NODE: usize = 30;

/// Runs what is due until nothing is.
pub(super) async fn run(runner: &Runner, planner: Planner) -> Result<RunReport, RunError> {
    let mut run = Run {
        runner,
        planner,
        tasks: JoinSet::new(),
        running: HashMap::new(),
        ended: Vec::new(),
        step_counts: HashMap::new(),
        announced: HashSet::new(),
    };
    let unsettled = run.run_until_settled().await;
    run.tasks.shutdown().await;
    run.ended.sort_by_key(|job| job.id);
    Ok(RunReport {
        jobs: run.ended,
        unsettled: unsettled?,
        departed: run.planner.departed().await?,
    })
}

/// The state of a run that outlasts its plans.
struct Run<'a> {
    runner: &'a Runner,
    planner: Planner,
    /// A supervisor's task for each running job.
    tasks: JoinSet<Result<Job, RunError>>,
    /// The node and the queue of each job that this run has started and not seen end.
    running: HashMap<JobId, (String, Queue)>,
    ended: Vec<Job>,
    /// How often the run has acted on changed logic for each node. See [`MAX_STEPS_PER_NODE`].
    step_counts: HashMap<String, usize>,
    /// The jobs of other processes that the observer has been told about.
    announced: HashSet<JobId>,
}

/// What one plan has for this process to do, and to wait for.
#[derive(Default)]
struct Backlog {
    routine: VecDeque<NextJob>,
    backfill: VecDeque<NextJob>,
    /// For each node, the jobs that were planned to follow its next one, if that succeeds.
    follow_ups: HashMap<String, VecDeque<JobSpec>>,
    /// Whether another process holds a job that matters to this run.
    awaits_other_process: bool,
    /// When the first job that is queued for another attempt may start.
    retry_at: Option<Timestamp>,
}

enum NextJob {
    /// The job has yet to be queued in the store.
    Planned(Box<JobSpec>),
    Queued(JobId),
}

impl Backlog {
    fn queue(&mut self, queue: Queue) -> &mut VecDeque<NextJob> {
        match queue {
            Queue::Routine => &mut self.routine,
            Queue::Backfill => &mut self.backfill,
        }
    }

    fn push_planned(&mut self, spec: Box<JobSpec>) {
        self.queue(spec.queue()).push_back(NextJob::Planned(spec));
    }

    fn is_empty(&self) -> bool {
        self.routine.is_empty() && self.backfill.is_empty()
    }
}

/// How the work on one plan has ended.
#[derive(PartialEq)]
enum PlanEnd {
    /// Something has happened, or may have, so a new plan is needed.
    Outdated,
    /// There is nothing to do, and nothing to wait for.
    Idle,
}

impl Run<'_> {
    /// Returns the decisions about the nodes that are left other than up to date.
    async fn run_until_settled(&mut self) -> Result<Vec<Decision>, RunError> {
        let mut may_observe_again = self.runner.observes_outside;
        loop {
            on_store(&self.runner.store, |store| store.reap()).await?;
            self.planner.refresh().await?;
            self.runner.observe_nodes(&mut self.planner).await?;

            let planned_at = self.runner.clock.now();
            let mut decisions = self.planner.decide(planned_at);
            if self.prepare(&decisions).await? {
                continue;
            }
            let backlog = self.collect_backlog(&decisions, planned_at);
            if self.work_through(backlog, planned_at).await? == PlanEnd::Outdated {
                continue;
            }

            // Sources start one after another, so the last one's rows are newer than the first
            // one's completeness, and may be held back. Observing every source once more advances
            // its completeness, which releases those rows.
            if self.planner.awaits_completeness(&decisions) && mem::take(&mut may_observe_again) {
                self.planner.expire_observations();
                continue;
            }
            self.planner.store_completeness(&decisions).await?;
            decisions.retain(|decision| decision.action != Action::UpToDate);
            return Ok(decisions);
        }
    }

    /// Carries out the decisions that need no job. Returns whether there were any.
    async fn prepare(&mut self, decisions: &[Decision]) -> Result<bool, RunError> {
        let mut has_prepared = false;
        for decision in decisions {
            if self.planner.prepare(decision).await? {
                has_prepared = true;
                self.count_step(&decision.node)?;
            }
        }
        Ok(has_prepared)
    }

    /// Lists the jobs that are in the store already, and then those that the plan asks for.
    fn collect_backlog(&mut self, decisions: &[Decision], now: Timestamp) -> Backlog {
        let mut backlog = Backlog::default();
        for job in relevant_active_jobs(&self.planner, decisions) {
            if self.running.contains_key(&job.id) {
                continue;
            }
            if job.status != JobStatus::Queued {
                backlog.awaits_other_process = true;
                if self.announced.insert(job.id) {
                    self.runner.observer.waits_for(job);
                }
            } else if let Some(time) = job.not_before.filter(|&time| time > now) {
                backlog.retry_at = Some(backlog.retry_at.map_or(time, |other| other.min(time)));
            } else {
                backlog
                    .queue(job.spec.queue())
                    .push_back(NextJob::Queued(job.id));
            }
        }

        let busy: HashSet<(&str, Queue)> = self
            .running
            .values()
            .map(|(node, queue)| (node.as_str(), *queue))
            .collect();
        for decision in decisions {
            if let Action::Run(spec) = &decision.action
                && !busy.contains(&(spec.node.as_str(), spec.queue()))
            {
                backlog.push_planned(spec.clone());
                let follow_ups = decision.next_jobs.iter().cloned().collect();
                backlog.follow_ups.insert(spec.node.clone(), follow_ups);
            }
        }
        backlog
    }

    /// Starts a plan's jobs as room comes free, for as long as the plan can be trusted.
    async fn work_through(
        &mut self,
        mut backlog: Backlog,
        planned_at: Timestamp,
    ) -> Result<PlanEnd, RunError> {
        let clock = &self.runner.clock;
        loop {
            self.start_jobs(&mut backlog, Queue::Routine).await?;
            self.start_jobs(&mut backlog, Queue::Backfill).await?;
            if self.tasks.is_empty() && !backlog.awaits_other_process {
                let Some(retry_at) = backlog.retry_at else {
                    return Ok(PlanEnd::Idle);
                };
                clock.idle_until(retry_at);
            }
            if backlog.retry_at.is_some_and(|time| time <= clock.now()) {
                return Ok(PlanEnd::Outdated);
            }

            let must_poll = backlog.awaits_other_process || backlog.retry_at.is_some();
            let ended = tokio::select! {
                Some(ended) = self.tasks.join_next() => ended??,
                () = tokio::time::sleep(POLL_INTERVAL), if must_poll => {
                    return Ok(PlanEnd::Outdated);
                }
            };
            self.finish_job(ended, &mut backlog);
            if backlog.is_empty() || PLAN_LIFETIME.after(planned_at) < clock.now() {
                return Ok(PlanEnd::Outdated);
            }
        }
    }

    /// Starts as many of a queue's jobs as there is room for.
    async fn start_jobs(&mut self, backlog: &mut Backlog, queue: Queue) -> Result<(), RunError> {
        let capacity = self.runner.project.workers.capacity(queue);
        while self.running_count(queue) < capacity
            && let Some(next) = backlog.queue(queue).pop_front()
        {
            let queued = match next {
                NextJob::Queued(id) => Some(id),
                NextJob::Planned(spec) => self.planner.enqueue(*spec).await?.map(|job| job.id),
            };
            let Some(job) = self.runner.claim(queued).await? else {
                // Another process has got to the node first.
                backlog.awaits_other_process = true;
                continue;
            };

            let node = job.spec.node.clone();
            let is_for_new_logic = job.spec.cause == Cause::Logic;
            self.running.insert(job.id, (node.clone(), queue));
            self.runner.observer.started(&job);
            self.tasks
                .spawn(self.runner.supervisor().run_job(job, pending()));
            if is_for_new_logic {
                self.count_step(&node)?;
            }
        }
        Ok(())
    }

    fn running_count(&self, queue: Queue) -> usize {
        let queues = self.running.values().map(|(_, queue)| *queue);
        queues.filter(|&other| other == queue).count()
    }

    /// Takes note of an attempt that has ended, and adds the job that was planned to follow it.
    fn finish_job(&mut self, job: Job, backlog: &mut Backlog) {
        let node = &job.spec.node;
        tracing::debug!(node, job = %job.id, status = %job.status, "an attempt ended");
        self.runner.observer.ended(&job);
        self.running.remove(&job.id);

        if let Some(mut next) = backlog
            .follow_ups
            .get_mut(node)
            .and_then(VecDeque::pop_front)
            && job.status.is_success()
        {
            next.follows = Some(job.id);
            backlog.push_planned(Box::new(next));
        }
        self.planner.count_job_as_observation(&job);
        if !job.status.is_active() {
            self.ended.push(job);
        }
    }

    fn count_step(&mut self, node: &str) -> Result<(), RunError> {
        let count = self.step_counts.entry(node.into()).or_default();
        *count += 1;
        if *count > MAX_STEPS_PER_NODE {
            return Err(RunError::Unsettled(node.into()));
        }
        Ok(())
    }
}

/// Returns the queued and running jobs of the nodes that are not up to date, or that another node
/// waits for.
fn relevant_active_jobs<'a>(planner: &'a Planner, decisions: &[Decision]) -> Vec<&'a Job> {
    debug_assert_eq!(
        decisions.len(),
        planner.dag.nodes().len(),
        "each node has a decision"
    );
    let awaited: HashSet<&str> = decisions
        .iter()
        .filter_map(|decision| decision.waits_for.as_deref())
        .collect();

    let mut jobs = Vec::new();
    for (name, state) in &planner.state.nodes {
        let index = planner.dag.index_of(name);
        let is_unsettled = index.is_some_and(|index| decisions[index].action != Action::UpToDate);
        if is_unsettled || awaited.contains(name.as_str()) {
            jobs.extend(state.active_jobs());
        }
    }
    jobs
}
