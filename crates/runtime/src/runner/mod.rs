//! The [`Runner`], which runs a project once, as `plimsoll run` does.
//!
//! A run first has each node *observe* the outside world, such as a source's files. It then does
//! what the plan says is due, until nothing is. The loop for that is in [`run`].

mod run;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{
    Cause, Change, Clock, Job, JobError, JobId, JobSpec, NodeState, Task, Version,
};
use plimsoll_graph::{Action, Decision, PlanMode};
use plimsoll_handler::host::RunMode;
use plimsoll_handler::{ObserveContext, Product};
use plimsoll_store::{Claim, Store};
use serde_json::Value;

use crate::error::on_store;
use crate::job::Supervisor;
use crate::plan::{Planner, Selection, observe};
use crate::{
    DepartedNode, InProcessLauncher, Launcher, Plan, Project, RunError, RunObserver, SilentObserver,
};

/// How often to look again at a job that another process holds.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs a project once.
///
/// It follows the same plan as a [server](crate::service), and may share its store with one.
pub struct Runner {
    project: Arc<Project>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    observer: Arc<dyn RunObserver>,
    /// Without a launcher, jobs run in this process.
    launcher: Option<Arc<dyn Launcher>>,
    selection: Selection,
    observes_outside: bool,
}

/// What a run did.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunReport {
    /// The jobs that the run did, in the order in which they were queued.
    pub jobs: Vec<Job>,
    /// The decisions about the nodes that the run left other than up to date.
    pub unsettled: Vec<Decision>,
    /// The nodes that have left the project, and still have state.
    pub departed: Vec<DepartedNode>,
}

impl RunReport {
    /// Returns whether no job failed, no gate is shut, every node could be connected, and no
    /// departed node has left a resource behind. A node may still be paused, or not due.
    pub fn is_success(&self) -> bool {
        let has_failed_job = self.jobs.iter().any(|job| !job.status.is_success());
        let has_stuck_node = self.unsettled.iter().any(|decision| match decision.action {
            Action::Failed | Action::Blocked => true,
            Action::Paused(pause) => pause.is_error(),
            _ => false,
        });
        let has_stray_resource = self.departed.iter().any(|node| !node.resources.is_empty());
        !has_failed_job && !has_stuck_node && !has_stray_resource
    }
}

/// # Setting up
impl Runner {
    /// Creates a runner that does the jobs of every node, in this process.
    pub fn new(project: Arc<Project>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self {
            project,
            store,
            clock,
            observer: Arc::new(SilentObserver),
            launcher: None,
            selection: Selection::All,
            observes_outside: true,
        }
    }

    /// Tells `observer` how the run goes.
    pub fn with_observer(mut self, observer: Arc<dyn RunObserver>) -> Self {
        self.observer = observer;
        self
    }

    /// Starts jobs through `launcher`.
    pub fn with_launcher(mut self, launcher: Arc<dyn Launcher>) -> Self {
        self.launcher = Some(launcher);
        self
    }

    /// Runs only these nodes, and those that they depend on.
    pub fn only_for(mut self, nodes: &[String]) -> Self {
        self.selection = Selection::Only(nodes.into());
        self
    }

    /// Runs only these nodes, those downstream of them, and those that any of them depends on.
    pub fn with_downstream_of(mut self, nodes: &[String]) -> Self {
        self.selection = Selection::WithDownstream(nodes.into());
        self
    }

    /// Does only what the stored state makes due. The run then observes no source, and tries no
    /// earlier failure again.
    pub fn without_observing(mut self) -> Self {
        self.observes_outside = false;
        self
    }
}

/// # Running
impl Runner {
    /// Observes every source, and runs what is due until nothing is.
    ///
    /// It waits for the jobs that other processes hold, and for those that are to be tried again.
    ///
    /// # Errors
    /// Fails if the store does, or if a node keeps falling due. A failed job is not an error, and
    /// is in the report.
    pub async fn run(&self) -> Result<RunReport, RunError> {
        run::run(self, self.new_planner().await?).await
    }

    /// Does one job for each of these nodes that is due, and none for any other node. It waits for
    /// no other process.
    ///
    /// # Errors
    /// Fails if the store does.
    pub async fn step(&self, nodes: &[String]) -> Result<RunReport, RunError> {
        on_store(&self.store, |store| store.reap()).await?;
        let mut planner = self.new_planner().await?;
        planner.state.mode = PlanMode::Serve;
        let mut report = RunReport {
            jobs: Vec::new(),
            unsettled: Vec::new(),
            departed: planner.departed().await?,
        };

        for decision in planner.decide(self.clock.now()) {
            if !nodes.contains(&decision.node) {
                continue;
            }
            planner.prepare(&decision).await?;
            let queued = queue_or_find_job(&planner, &decision).await?;
            if let Some(job) = self.claim(queued).await? {
                report
                    .jobs
                    .push(self.supervisor().run_job(job, pending()).await?);
            } else if decision.action != Action::UpToDate {
                report.unsettled.push(decision);
            }
        }
        Ok(report)
    }

    /// Has a node carry out an *order*: a request that its handler understands, such as to accept
    /// some findings. Returns the job once it has ended.
    ///
    /// The job reads the same versions as the node's last success. It waits for any job that the
    /// node has already.
    ///
    /// # Errors
    /// Fails if the store does, or if the node has not succeeded under its present options and
    /// rules.
    pub async fn order(&self, node: &str, order: Value, reason: &str) -> Result<Job, RunError> {
        let mut order_job = None;
        loop {
            let name = node.to_owned();
            let state = on_store(&self.store, move |store| {
                store.reap()?;
                store.node(&name)
            })
            .await?;

            if let Some(id) = order_job {
                let stored = on_store(&self.store, move |store| store.job(id)).await?;
                if let Some(ended) = stored.filter(|job| !job.status.is_active()) {
                    return Ok(ended);
                }
            } else if state.lock_holder().is_none() {
                order_job = self.enqueue_order(node, &state, &order, reason).await?;
            }

            // There may be no worker, so this process does the order's job itself, and any job that
            // is in its way.
            let next = order_job.or(state.last.map(|job| job.id));
            if let Some(job) = self.claim(next).await? {
                self.supervisor().run_job(job, pending()).await?;
            } else {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Queues the job for an order. Returns `None` if the node has changed since `state` was read.
    async fn enqueue_order(
        &self,
        node: &str,
        state: &NodeState,
        order: &Value,
        reason: &str,
    ) -> Result<Option<JobId>, RunError> {
        let current_logic = self.project.dag().node(node).map(|node| &node.logic);
        let last_spec = state.last_success.as_ref().map(|job| &job.spec);
        let Some(last_spec) = last_spec.filter(|spec| Some(&spec.logic) == current_logic) else {
            return Err(RunError::NotCurrent(node.into()));
        };

        let logic = last_spec.logic.clone();
        let mut spec = JobSpec::new(node, logic, last_spec.inputs.clone(), reason);
        spec.task = Task::Order(order.clone());
        spec.cause = Cause::Request(self.clock.now());

        let revision = state.revision;
        let job = on_store(&self.store, move |store| store.enqueue(&spec, revision)).await?;
        Ok(job.map(|job| job.id))
    }
}

/// # Looking without changing anything
impl Runner {
    /// Returns the plan that a run would start with.
    ///
    /// # Errors
    /// Fails if the store does.
    pub async fn plan(&self) -> Result<Plan, RunError> {
        self.observe_and_plan(self.new_planner().await?).await
    }

    /// Returns how the nodes stand.
    ///
    /// A run tries each failed node again, and runs each source ahead of its schedule. So this
    /// differs from the [plan](Self::plan) of a run in showing those as failed and as not due.
    ///
    /// # Errors
    /// Fails if the store does.
    pub async fn survey(&self) -> Result<Plan, RunError> {
        let mut planner = self.new_planner().await?;
        planner.state.mode = PlanMode::Settle;
        self.observe_and_plan(planner).await
    }

    /// Returns what a check would write for the job's input versions, if it had never run.
    ///
    /// # Errors
    /// Fails if the node is not a check, or if its job would fail.
    pub async fn dry_run(&self, spec: JobSpec) -> Result<Vec<Change>, JobError> {
        // Any other node may have effects outside the store.
        if !matches!(self.project.product(&spec.node), Some(Product::Verdicts(_))) {
            return Err(JobError::permanent(format!("{} is not a check", spec.node)));
        }
        let job = Job::queued(JobId(0), spec, Version(0), self.clock.now());
        let launcher = self.in_process_launcher();
        let (running, _) = launcher
            .run_handler(job, Arc::default(), RunMode::DryRun)
            .await?;
        Ok(running.take_dry_run_changes())
    }

    async fn observe_and_plan(&self, mut planner: Planner) -> Result<Plan, RunError> {
        self.observe_nodes(&mut planner).await?;
        planner.into_plan(self.clock.now()).await
    }
}

impl Runner {
    /// Returns a planner that has read the store, for a run that starts at this moment.
    async fn new_planner(&self) -> Result<Planner, RunError> {
        let project = Arc::clone(&self.project);
        let mut planner = Planner::new(project, Arc::clone(&self.store), self.selection.clone());
        planner.refresh().await?;

        let nodes = planner.state.nodes.values();
        let jobs = nodes.flat_map(|node| node.last.iter().chain(&node.scan_job));
        let last_job_before_run = jobs.map(|job| job.id).max().unwrap_or(JobId(0));
        planner.state.mode = if self.observes_outside {
            PlanMode::Run(last_job_before_run)
        } else {
            PlanMode::Settle
        };
        planner.state.due_cutoff = Some(self.clock.now());
        Ok(planner)
    }

    /// Has each node observe the outside world, if it has not done so since its last success.
    async fn observe_nodes(&self, planner: &mut Planner) -> Result<(), RunError> {
        if !self.observes_outside {
            return Ok(());
        }
        let dag = Arc::clone(&planner.dag);
        for node in dag.nodes() {
            if !planner.is_observed(&node.name) {
                self.observe_node(planner, &node.name).await?;
            }
        }
        Ok(())
    }

    async fn observe_node(&self, planner: &mut Planner, node: &str) -> Result<(), RunError> {
        let Some(last_job) = planner
            .ended_job(node)
            .filter(|job| job.status.is_success())
        else {
            return Ok(());
        };
        let Some(handler) = self.project.handler(node) else {
            return Ok(());
        };

        let now = self.clock.now();
        let mut digest = None;
        // If the job left no digest, there is nothing to compare another with.
        if last_job.outcome.validity.observed.is_some() {
            let name = node.to_owned();
            let cursor = on_store(&self.store, move |store| store.cursor(&name)).await?;
            let context = ObserveContext::new(Arc::new(cursor), now, self.project.is_checked(node));
            digest = observe(handler, context).await;
        }

        // `Runner::survey` reports how complete the data is, and not how complete a run would make
        // it.
        let advances_completeness = planner.state.mode != PlanMode::Settle;
        let after = last_job.id;
        planner.record_observation(node, after, digest, advances_completeness.then_some(now));
        Ok(())
    }

    /// Claims a job for this process. Returns `None` if there is none, or it is not in the queue.
    async fn claim(&self, job: Option<JobId>) -> Result<Option<Job>, RunError> {
        let Some(id) = job else {
            return Ok(None);
        };
        on_store(&self.store, move |store| store.claim(Claim::Job(id))).await
    }

    fn in_process_launcher(&self) -> InProcessLauncher {
        InProcessLauncher::new(
            Arc::clone(&self.project),
            Arc::clone(&self.store),
            Arc::clone(&self.clock),
            Arc::clone(&self.observer),
        )
    }

    fn supervisor(&self) -> Supervisor {
        let launcher = match &self.launcher {
            Some(launcher) => Arc::clone(launcher),
            None => Arc::new(self.in_process_launcher()),
        };
        Supervisor {
            project: Arc::clone(&self.project),
            store: Arc::clone(&self.store),
            clock: Arc::clone(&self.clock),
            launcher,
        }
    }
}

/// Queues the job that a decision asks for, or else returns the active job that the node has.
async fn queue_or_find_job(
    planner: &Planner,
    decision: &Decision,
) -> Result<Option<JobId>, RunError> {
    match &decision.action {
        Action::Run(spec) => {
            let queued = planner.enqueue(JobSpec::clone(spec)).await?;
            Ok(queued.map(|job| job.id))
        }
        Action::Running => {
            let state = planner.state.nodes.get(&decision.node);
            Ok(state.and_then(NodeState::lock_holder).map(|job| job.id))
        }
        _ => Ok(None),
    }
}
