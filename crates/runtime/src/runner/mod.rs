//! Runs what is due until nothing is.

mod run;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Cause, Change, Clock, Job, JobError, JobId, JobSpec, Task, Version};
use plimsoll_graph::{Action, Decision, Pace};
use plimsoll_handler::Look;
use plimsoll_handler::host::RunMode;
use plimsoll_store::{Claim, Store};

use crate::planner::{Goal, Planner, observe, on_store};
use crate::supervisor::Supervisor;
use crate::{Departure, InProcess, Launcher, Observer, Plan, Product, Project, RunError, Silent};

/// How often to look again at a job that another process holds.
const POLL: Duration = Duration::from_millis(50);

/// What a run did.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunReport {
    /// The jobs that it did, in the order in which they were queued.
    pub jobs: Vec<Job>,
    /// The nodes that it left other than up to date.
    pub unsettled: Vec<Decision>,
    /// The nodes that have left the project, and still have state.
    pub departed: Vec<Departure>,
}

impl RunReport {
    /// Whether no job failed, no gate is shut, every node could be connected, and none has left a resource behind.
    /// A node may still be paused, or not due.
    // RENAME: is_success
    pub fn is_fine(&self) -> bool {
        let is_trouble = |decision: &Decision| match decision.action {
            Action::Paused(pause) => pause.is_fault(),
            _ => matches!(decision.action, Action::Failed | Action::Blocked),
        };
        self.jobs.iter().all(|job| job.status.is_success())
            && !self.unsettled.iter().any(is_trouble)
            && self
                .departed
                .iter()
                .all(|departure| departure.resources.is_empty())
    }
}

/// Runs a project once. It follows the same plan as a [server](crate::service), and may share its store with one.
pub struct Runner {
    project: Arc<Project>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    observer: Arc<dyn Observer>,
    launcher: Option<Arc<dyn Launcher>>,
    goal: Option<Goal>,
    looks: bool,
}

impl Runner {
    /// A runner that does its jobs in this process.
    pub fn new(project: Arc<Project>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            project,
            store,
            clock,
            observer: Arc::new(Silent),
            launcher: None,
            goal: None,
            looks: true,
        }
    }

    /// Tells `observer` how the run goes.
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Starts jobs through `launcher`.
    pub fn with_launcher(self, launcher: Arc<dyn Launcher>) -> Self {
        Self {
            launcher: Some(launcher),
            ..self
        }
    }

    /// Runs only these nodes, and those that they depend on.
    pub fn only_for(self, nodes: &[String]) -> Self {
        Self {
            goal: Some(Goal {
                nodes: nodes.into(),
                with_downstream: false,
            }),
            ..self
        }
    }

    /// Runs only these nodes, those below them, and those that any of them depends on.
    // RENAME: with_downstream_of
    pub fn onwards_from(self, nodes: &[String]) -> Self {
        Self {
            goal: Some(Goal {
                nodes: nodes.into(),
                with_downstream: true,
            }),
            ..self
        }
    }

    /// Does only what the stored state makes due: it looks at no source, and tries no earlier failure again.
    // RENAME: without_observing
    pub fn without_looking(self) -> Self {
        Self {
            looks: false,
            ..self
        }
    }

    /// What a run would start with. It changes nothing.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn plan(&self) -> Result<Plan, RunError> {
        self.plan_from(self.begin().await?).await
    }

    /// How the nodes stand. Unlike the [plan](Self::plan) of a run, it has a failure stand and a schedule hold.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn survey(&self) -> Result<Plan, RunError> {
        let mut planner = self.begin().await?;
        planner.state.pace = Pace::Settle;
        self.plan_from(planner).await
    }

    async fn plan_from(&self, mut planner: Planner) -> Result<Plan, RunError> {
        self.look(&mut planner).await?;
        let decisions = planner.plan(self.clock.now());
        Ok(Plan {
            decisions,
            departed: planner.departed().await?,
            dag: planner.dag,
            state: planner.state,
        })
    }

    /// What a check would write for these input versions if it had never run. It changes nothing.
    ///
    /// # Errors
    /// If the node is no check, or its job would fail.
    // RENAME: dry_run
    pub async fn rehearse(&self, spec: JobSpec) -> Result<Vec<Change>, JobError> {
        // Any other node may have effects outside the store.
        if !matches!(self.project.product(&spec.node), Some(Product::Verdicts(_))) {
            return Err(JobError::permanent(format!("{} is not a check", spec.node)));
        }
        let job = Job::queued(JobId(0), spec, Version(0), self.clock.now());
        let launcher = self.in_process();
        let (job, _) = launcher
            .perform(job, Arc::default(), RunMode::DryRun)
            .await?;
        Ok(job.take_dry_run_changes())
    }

    /// Has a node carry out an order, on the versions that its last success read. It waits for the node's lock.
    ///
    /// # Errors
    /// If the store fails, or the node has not succeeded under its present options and rules.
    pub async fn order(
        &self,
        node: &str,
        order: serde_json::Value,
        reason: &str,
    ) -> Result<Job, RunError> {
        let (logic, mut queued) = (self.project.dag().node(node).map(|node| &node.logic), None);
        loop {
            let name = node.to_owned();
            let state = on_store(&self.store, move |store| {
                store.reap().and_then(|_| store.node(&name))
            })
            .await?;
            if let Some(id) = queued {
                if let Some(job) = on_store(&self.store, move |store| store.job(id))
                    .await?
                    .filter(|job| !job.status.is_active())
                {
                    return Ok(job);
                }
            } else if state.lock_holder().is_none() {
                let success = state
                    .last_success
                    .filter(|job| Some(&job.spec.logic) == logic);
                let success = success
                    .ok_or_else(|| RunError::NotCurrent(node.into()))?
                    .spec;
                let mut spec = JobSpec::new(node, success.logic, success.inputs, reason);
                (spec.task, spec.cause) =
                    (Task::Order(order.clone()), Cause::Request(self.clock.now()));
                queued = on_store(&self.store, move |store| {
                    store.enqueue(&spec, state.revision)
                })
                .await?
                .map(|job| job.id);
            }
            // There may be no worker for the job in its way, or for its own.
            let next = queued.or(state.last.map(|job| job.id));
            match on_store(&self.store, move |store| {
                next.map_or(Ok(None), |id| store.claim(Claim::Job(id)))
            })
            .await?
            {
                Some(job) => drop(self.supervisor().see_through(job, pending()).await?),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Looks at every source, and runs what is due until nothing is. It waits for jobs that other processes hold, and
    /// for those that are to be tried again.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn run(&self) -> Result<RunReport, RunError> {
        run::run(self, self.begin().await?).await
    }

    /// Does one job for each of these nodes that is due, and none for any other node. It waits for no other process.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn step(&self, nodes: &[String]) -> Result<RunReport, RunError> {
        on_store(&self.store, |store| store.reap()).await?;
        let mut planner = self.begin().await?;
        let mut report = RunReport {
            jobs: Vec::new(),
            unsettled: Vec::new(),
            departed: planner.departed().await?,
        };
        planner.state.pace = Pace::Serve;
        for decision in planner
            .plan(self.clock.now())
            .into_iter()
            .filter(|own| nodes.contains(&own.node))
        {
            planner.prepare(&decision).await?;
            let id = match &decision.action {
                Action::Run(spec) => planner.enqueue((**spec).clone()).await?.map(|job| job.id),
                Action::Running => planner
                    .state
                    .nodes
                    .get(&decision.node)
                    .and_then(|own| Some(own.lock_holder()?.id)),
                _ => None,
            };
            match on_store(&self.store, move |store| {
                id.map_or(Ok(None), |id| store.claim(Claim::Job(id)))
            })
            .await?
            {
                Some(job) => report
                    .jobs
                    .push(self.supervisor().see_through(job, pending()).await?),
                None => report
                    .unsettled
                    .extend((decision.action != Action::UpToDate).then_some(decision)),
            }
        }
        Ok(report)
    }

    async fn begin(&self) -> Result<Planner, RunError> {
        let mut planner = Planner::new(
            Arc::clone(&self.project),
            Arc::clone(&self.store),
            self.goal.clone(),
        );
        planner.refresh().await?;
        let jobs = planner
            .state
            .nodes
            .values()
            .flat_map(|node| node.last.iter().chain(&node.scan_job));
        let latest = jobs.map(|job| job.id).max().unwrap_or(JobId(0));
        planner.state.pace = if self.looks {
            Pace::Run(latest)
        } else {
            Pace::Settle
        };
        planner.state.horizon = Some(self.clock.now());
        Ok(planner)
    }

    /// Has each node look outside that has not since its last job.
    async fn look(&self, planner: &mut Planner) -> Result<(), RunError> {
        for node in Arc::clone(&planner.dag)
            .nodes()
            .iter()
            .filter(|_| self.looks)
        {
            let job = planner
                .ended_job(&node.name)
                .filter(|job| job.status.is_success() && !planner.looked.contains_key(&node.name));
            let Some(((after, observes), handler)) = job
                .map(|job| (job.id, job.outcome.observed.is_some()))
                .zip(self.project.handler(&node.name))
            else {
                continue;
            };
            let (name, now) = (node.name.clone(), self.clock.now());
            let seen = if observes {
                let cursor =
                    Arc::new(on_store(&self.store, move |store| store.cursor(&name)).await?);
                let is_checked = self
                    .project
                    .tables()
                    .get(&node.name)
                    .is_some_and(|table| !table.checks.is_empty());
                observe(handler, Look::new(cursor, now, is_checked)).await
            } else {
                None
            };
            // A survey tells how complete the data is, not how complete a run would make it.
            planner.note_look(
                &node.name,
                after,
                seen,
                (planner.state.pace != Pace::Settle).then_some(now),
            );
        }
        Ok(())
    }

    fn in_process(&self) -> InProcess {
        InProcess::new(
            self.project.clone(),
            self.store.clone(),
            self.clock.clone(),
            self.observer.clone(),
        )
    }

    fn supervisor(&self) -> Supervisor {
        let launcher = self
            .launcher
            .clone()
            .unwrap_or_else(|| Arc::new(self.in_process()));
        Supervisor {
            project: self.project.clone(),
            store: self.store.clone(),
            clock: self.clock.clone(),
            launcher,
        }
    }
}
