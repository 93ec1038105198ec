//! The loop of one run.

use std::collections::{HashMap, HashSet, VecDeque};
use std::future::pending;

use plimsoll_contract::{Cause, Job, JobId, JobSpec, JobStatus, Period, Queue, Timestamp};
use plimsoll_graph::{Action, Decision};
use plimsoll_store::Claim;
use tokio::task::JoinSet;

use super::{POLL, RunReport, Runner};
use crate::RunError;
use crate::planner::{Planner, on_store};

/// How long the jobs of one plan go on being started. A new plan for each would make a wide graph quadratic.
const PLAN_LASTS: Period = Period::seconds(1);
/// Two processes with different project files would undo each other's work for ever.
const MAX_STEPS_PER_NODE: usize = 30;

pub(super) async fn run(runner: &Runner, planner: Planner) -> Result<RunReport, RunError> {
    let (tasks, own, jobs, steps, announced, following) = Default::default();
    let mut run = Run {
        runner,
        planner,
        following,
        tasks,
        own,
        jobs,
        steps,
        announced,
    };
    let ended = run.until_settled().await;
    run.tasks.shutdown().await;
    run.jobs.sort_by_key(|job| job.id);
    Ok(RunReport {
        jobs: run.jobs,
        unsettled: ended?,
        departed: run.planner.departed().await?,
    })
}

/// What a plan has for this process to do.
enum Work {
    New(Box<JobSpec>),
    Queued(JobId),
}

struct Run<'a> {
    runner: &'a Runner,
    planner: Planner,
    tasks: JoinSet<Result<Job, RunError>>,
    own: HashMap<JobId, (String, Queue)>,
    jobs: Vec<Job>,
    steps: HashMap<String, usize>,
    announced: HashSet<JobId>,
    /// By node, the jobs that were planned to follow the one that this run does for it.
    following: HashMap<String, VecDeque<JobSpec>>,
}

impl Run<'_> {
    async fn until_settled(&mut self) -> Result<Vec<Decision>, RunError> {
        let (Runner { store, clock, .. }, mut may_look_again) = (self.runner, self.runner.looks);
        loop {
            on_store(store, |store| store.reap()).await?;
            self.planner.refresh().await?;
            self.runner.look(&mut self.planner).await?;
            let planned_at = clock.now();
            let (mut decisions, mut is_prepared) = (self.planner.plan(planned_at), false);
            for decision in &decisions {
                if self.planner.prepare(decision).await? {
                    is_prepared = true;
                    self.count_step(&decision.node)?;
                }
            }
            if is_prepared {
                continue;
            }
            let (mut work, mut elsewhere, retry_at) = self.sort_out(&decisions, planned_at);
            loop {
                elsewhere |= self.start_some(&mut work).await?;
                if self.tasks.is_empty() && !elsewhere {
                    let Some(time) = retry_at else {
                        // Sources start one after another, so the rows of the last are newer than the first is complete.
                        if self.planner.awaits_completeness(&decisions)
                            && std::mem::take(&mut may_look_again)
                        {
                            self.planner.looked.clear();
                            break;
                        }
                        self.planner.advance(&decisions).await?;
                        decisions.retain(|decision| decision.action != Action::UpToDate);
                        return Ok(decisions);
                    };
                    clock.idle_until(time);
                }
                let is_ripe = retry_at.is_some_and(|time| time <= clock.now());
                let has_ended = !is_ripe
                    && self
                        .wait(elsewhere || retry_at.is_some(), &mut work)
                        .await?;
                if !has_ended
                    || work.iter().all(VecDeque::is_empty)
                    || PLAN_LASTS.after(planned_at) < clock.now()
                {
                    break;
                }
            }
        }
    }

    /// The work of each queue; whether another process holds a job that matters; and when a job is next tried again.
    fn sort_out(
        &mut self,
        decisions: &[Decision],
        now: Timestamp,
    ) -> ([VecDeque<Work>; 2], bool, Option<Timestamp>) {
        let (mut work, mut elsewhere, mut retry_at) =
            (<[VecDeque<Work>; 2]>::default(), false, None::<Timestamp>);
        self.following.clear();
        let awaited = HashSet::<&str>::from_iter(
            decisions
                .iter()
                .filter_map(|decision| decision.waits_for.as_deref()),
        );
        let is_unsettled = |name: &str| {
            self.planner
                .dag
                .place(name)
                .is_some_and(|place| decisions[place].action != Action::UpToDate)
        };
        let nodes = self
            .planner
            .state
            .nodes
            .iter()
            .filter(|(name, _)| is_unsettled(name) || awaited.contains(name.as_str()));
        for job in nodes
            .flat_map(|(_, node)| node.active_jobs())
            .filter(|job| !self.own.contains_key(&job.id))
        {
            match (job.status, job.not_before.filter(|&time| time > now)) {
                (JobStatus::Queued, Some(time)) => {
                    retry_at = Some(retry_at.map_or(time, |earlier| earlier.min(time)))
                }
                (JobStatus::Queued, None) => {
                    work[job.spec.queue() as usize].push_back(Work::Queued(job.id))
                }
                _ => {
                    elsewhere = true;
                    if self.announced.insert(job.id) {
                        self.runner.observer.waits_for(job);
                    }
                }
            }
        }
        let busy = HashSet::<(&str, Queue)>::from_iter(
            self.own
                .values()
                .map(|(node, queue)| (node.as_str(), *queue)),
        );
        for decision in decisions {
            if let Action::Run(spec) = &decision.action
                && !busy.contains(&(spec.node.as_str(), spec.queue()))
            {
                work[spec.queue() as usize].push_back(Work::New(spec.clone()));
                self.following.insert(
                    spec.node.clone(),
                    decision.following.iter().cloned().collect(),
                );
            }
        }
        (work, elsewhere, retry_at)
    }

    /// Starts as much as there is room for. Returns whether another process got to any of it first.
    async fn start_some(&mut self, work: &mut [VecDeque<Work>; 2]) -> Result<bool, RunError> {
        let mut was_beaten = false;
        for (queue, work) in [Queue::Routine, Queue::Backfill].into_iter().zip(work) {
            let capacity = self.runner.project.workers.capacity(queue);
            while self.own.values().filter(|(_, own)| *own == queue).count() < capacity
                && let Some(next) = work.pop_front()
            {
                let id = match next {
                    Work::Queued(id) => Some(id),
                    Work::New(spec) => self.planner.enqueue(*spec).await?.map(|job| job.id),
                };
                let Some(job) = on_store(&self.runner.store, move |store| {
                    id.map_or(Ok(None), |id| store.claim(Claim::Job(id)))
                })
                .await?
                else {
                    was_beaten = true;
                    continue;
                };
                self.own.insert(job.id, (job.spec.node.clone(), queue));
                self.runner.observer.started(&job);
                let counted = (job.spec.cause == Cause::Logic).then(|| job.spec.node.clone());
                self.tasks
                    .spawn(self.runner.supervisor().see_through(job, pending()));
                counted.map_or(Ok(()), |node| self.count_step(&node))?;
            }
        }
        Ok(was_beaten)
    }

    /// Waits for a job of its own to end, or if it `polls` for a while at most. Returns whether one did.
    async fn wait(
        &mut self,
        polls: bool,
        work: &mut [VecDeque<Work>; 2],
    ) -> Result<bool, RunError> {
        let ended = tokio::select! {
            Some(ended) = self.tasks.join_next() => ended??,
            () = tokio::time::sleep(POLL), if polls => return Ok(false),
        };
        tracing::debug!(node = ended.spec.node, job = %ended.id, status = %ended.status, "an attempt ended");
        self.runner.observer.ended(&ended);
        self.own.remove(&ended.id);
        if let Some(mut next) = self
            .following
            .get_mut(&ended.spec.node)
            .and_then(VecDeque::pop_front)
            .filter(|_| ended.status.is_success())
        {
            next.follows = Some(ended.id);
            work[next.queue() as usize].push_back(Work::New(Box::new(next)));
        }
        // It has just seen the outside world.
        self.planner.state.observed.remove(&ended.spec.node);
        self.planner
            .looked
            .insert(ended.spec.node.clone(), ended.id);
        self.jobs
            .extend((!ended.status.is_active()).then_some(ended));
        Ok(true)
    }

    fn count_step(&mut self, node: &str) -> Result<(), RunError> {
        let steps = self.steps.entry(node.into()).or_default();
        *steps += 1;
        if *steps > MAX_STEPS_PER_NODE {
            Err(RunError::Unsettled(node.into()))
        } else {
            Ok(())
        }
    }
}
