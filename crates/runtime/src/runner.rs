//! Runs what is due until nothing is.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{Change, Clock, Digest, Job, JobError, JobId, JobSpec, JobStatus, Task, Version};
use plimsoll_graph::{Action, Dag, Decision, NodeState, State, plan};
use plimsoll_store::{Revision, Store, StoreError};
use tokio::task::{JoinError, JoinSet, spawn_blocking};

use crate::{InProcess, Launcher, Observer, Product, Project, Silent};

/// How often to look again at a job that another process holds.
const POLL: Duration = Duration::from_millis(50);
/// Two processes with different project files would undo each other's work for ever.
const MAX_STEPS_PER_NODE: usize = 30;

/// Why a run could not go on. A job that fails is not one of these: see [`RunReport`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node was due again after each of many jobs.
    #[error("{0} keeps falling due; is another process running a different project file on this store?")]
    Unsettled(String),
    /// The node has not succeeded under its present options and rules.
    #[error("{0} has not run under its present options and rules; try `plimsoll run`")]
    NotCurrent(String),
    /// A task panicked, or the async runtime is shutting down.
    #[error("the run was cut short: {0}")]
    Aborted(String),
}

impl From<JoinError> for RunError {
    fn from(error: JoinError) -> Self {
        Self::Aborted(error.to_string())
    }
}

/// What a run did.
#[derive(Debug)]
#[non_exhaustive]
pub struct RunReport {
    /// The jobs that it started, in that order.
    pub jobs: Vec<Job>,
    /// The nodes that it left failed, blocked or waiting. It is empty if all is up to date.
    pub unsettled: Vec<Decision>,
}

/// Runs a project.
pub struct Runner {
    project: Arc<Project>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    observer: Arc<dyn Observer>,
    launcher: Option<Arc<dyn Launcher>>,
    /// The part of the graph to run, if not all of it.
    part: Option<Dag>,
}

/// A node's latest job, and how far it had come.
type Mark = Option<(JobId, JobStatus)>;

fn mark(job: Option<&Job>) -> Mark {
    job.map(|job| (job.id, job.status))
}

/// What one run remembers between plans.
#[derive(Default)]
struct Memory {
    /// Each look at the outside world holds until the node has another job.
    observed: HashMap<String, (Mark, Option<Digest>)>,
    /// Those that had failed before the run are tried again, once.
    old_failures: Option<HashSet<JobId>>,
    revisions: HashMap<String, Revision>,
    steps: HashMap<String, usize>,
}

impl Memory {
    fn count_step(&mut self, node: &str) -> Result<(), RunError> {
        let steps = self.steps.entry(node.into()).or_default();
        *steps += 1;
        if *steps > MAX_STEPS_PER_NODE { Err(RunError::Unsettled(node.into())) } else { Ok(()) }
    }
}

impl Runner {
    /// A runner that does its jobs in this process.
    pub fn new(project: Arc<Project>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { project, store, clock, observer: Arc::new(Silent), launcher: None, part: None }
    }

    /// Tells `observer` how the run goes.
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Starts jobs through `launcher`.
    pub fn with_launcher(self, launcher: Arc<dyn Launcher>) -> Self {
        Self { launcher: Some(launcher), ..self }
    }

    /// Runs only these nodes, and those that they depend on.
    pub fn only_for(self, nodes: &[String]) -> Self {
        Self { part: Some(self.project.dag().leading_to(nodes.iter().map(String::as_str))), ..self }
    }

    fn dag(&self) -> &Dag {
        self.part.as_ref().unwrap_or(self.project.dag())
    }

    /// Has a node carry out an order, on the versions that its last success read. It waits for the node's lock.
    ///
    /// # Errors
    /// If the store fails, or the node has not succeeded under its present options and rules.
    pub async fn order(&self, node: &str, order: serde_json::Value, reason: &str) -> Result<Job, RunError> {
        let logic = self.project.dag().node(node).map(|node| &node.logic);
        loop {
            let name = node.to_owned();
            let record = on_store(&self.store, move |store| store.node(&name)).await?;
            let success = record.last_success.filter(|job| Some(&job.spec.logic) == logic);
            let mut spec = success.ok_or_else(|| RunError::NotCurrent(node.into()))?.spec;
            (spec.task, spec.reason) = (Task::Order(order.clone()), reason.into());
            match on_store(&self.store, move |store| store.start(&spec, record.revision)).await? {
                Some(job) => return see_through(job, self.launcher(), self.store.clone()).await,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// What a run would start with, and the state that says so. It changes nothing.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn plan(&self) -> Result<(Vec<Decision>, State), RunError> {
        let state = self.state(&mut Memory::default()).await?;
        Ok((plan(self.dag(), &state, self.clock.now()), state))
    }

    /// What a check would write for these input versions if it had never run. It changes nothing.
    ///
    /// # Errors
    /// If the node is no check, or its job would fail.
    pub async fn rehearse(&self, spec: JobSpec) -> Result<Vec<Change>, JobError> {
        // Any other node may have effects outside the store.
        if !matches!(self.project.product(&spec.node), Some(Product::Verdicts(_))) {
            return Err(JobError::permanent(format!("{} is not a check", spec.node)));
        }

        let (context, _) =
            self.in_process().perform(Job::start(JobId(0), spec, Version(0), self.clock.now()), true).await?;
        Ok(context.rehearsed().map(|mut changes| std::mem::take(&mut *changes)).unwrap_or_default())
    }

    /// Looks at every source, and runs what is due until nothing is. It waits for jobs that other processes hold.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn run(&self) -> Result<RunReport, RunError> {
        let capacity = std::thread::available_parallelism().map_or(1, usize::from);
        let (mut memory, mut jobs, mut tasks) = (Memory::default(), Vec::<Job>::new(), JoinSet::new());
        let (mut own, mut announced) = (HashSet::new(), HashSet::new());
        loop {
            let state = self.state(&mut memory).await?;
            let (now, mut elsewhere, mut prepared) = (self.clock.now(), false, false);
            let mut decisions = plan(self.dag(), &state, now);
            for decision in &decisions {
                if self.prepare(decision, &mut memory).await? {
                    prepared = true;
                } else if let Action::Run(spec) = &decision.action
                    && tasks.len() < capacity
                    && !own
                        .iter()
                        .any(|(_, node, task)| *node == spec.node && *task == mem::discriminant(&spec.task))
                {
                    match self.start(spec.clone(), &mut memory).await? {
                        Some(job) => {
                            own.insert((job.id, job.spec.node.clone(), mem::discriminant(&job.spec.task)));
                            self.observer.started(&job);
                            tasks.spawn(see_through(job, self.launcher(), self.store.clone()));
                        }
                        None => elsewhere = true,
                    }
                }
            }
            let is_held_up =
                decisions.iter().any(|decision| matches!(decision.action, Action::Running | Action::Wait));
            for job in state.values().flat_map(|node| [node.lock_holder(now), node.scanning(now)]).flatten() {
                let matters =
                    self.dag().node(&job.spec.node).is_some() || matches!(job.spec.task, Task::Scan(_));
                if is_held_up && matters && !own.iter().any(|(id, ..)| *id == job.id) {
                    elsewhere = true;
                    if announced.insert(job.id) {
                        self.observer.waits_for(job);
                    }
                }
            }
            if prepared {
                continue;
            }
            if tasks.is_empty() && !elsewhere {
                decisions.retain(|decision| decision.action != Action::UpToDate);
                jobs.sort_by_key(|job| job.id);
                return Ok(RunReport { jobs, unsettled: decisions });
            }
            let ended = tokio::select! {
                Some(ended) = tasks.join_next() => ended??,
                () = tokio::time::sleep(POLL), if elsewhere => continue,
            };
            tracing::debug!(node = ended.spec.node, job = %ended.id, status = %ended.status, "job ended");
            self.observer.ended(&ended);
            own.retain(|(id, ..)| *id != ended.id);
            memory.observed.insert(ended.spec.node.clone(), (mark(Some(&ended)), None));
            jobs.push(ended);
        }
    }

    fn in_process(&self) -> InProcess {
        InProcess::new(self.project.clone(), self.store.clone(), self.clock.clone(), self.observer.clone())
    }

    fn launcher(&self) -> Arc<dyn Launcher> {
        self.launcher.clone().unwrap_or_else(|| Arc::new(self.in_process()))
    }

    /// Deploys or enqueues, if that is the decision.
    async fn prepare(&self, decision: &Decision, memory: &mut Memory) -> Result<bool, RunError> {
        let (Some(node), action @ (Action::Deploy(_) | Action::Enqueue)) =
            (self.dag().node(&decision.node), decision.action.clone())
        else {
            return Ok(false);
        };
        memory.count_step(&node.name)?;
        let node = node.clone();
        on_store(&self.store, move |store| match action {
            Action::Deploy(release) => store.deploy(&node.name, &release),
            _ => store.enqueue_scan(&node.name, node.version(), &node.logic).map(drop),
        })
        .await
        .map(|()| true)
    }

    /// `None` if another process got there first.
    async fn start(&self, spec: JobSpec, memory: &mut Memory) -> Result<Option<Job>, RunError> {
        if memory.steps.get(&spec.node) == Some(&MAX_STEPS_PER_NODE) {
            return Err(RunError::Unsettled(spec.node));
        }
        let seen = memory.revisions.get(&spec.node).copied().unwrap_or_default();
        let job = on_store(&self.store, move |store| store.start(&spec, seen)).await?;
        job.as_ref().map_or(Ok(()), |job| memory.count_step(&job.spec.node)).map(|()| job)
    }

    async fn state(&self, memory: &mut Memory) -> Result<State, RunError> {
        let records = on_store(&self.store, |store| store.nodes()).await?;
        let failures = records
            .values()
            .flat_map(|record| record.last.iter().chain(&record.scan_job))
            .filter(|job| job.error.is_some());
        let old_failures = memory.old_failures.get_or_insert_with(|| failures.map(|job| job.id).collect());
        let mut state = State::new();
        for (name, record) in records {
            let mut node = NodeState::default();
            let latest = mark(record.last.as_ref());
            if latest.is_some_and(|(_, status)| status.is_success()) {
                if memory.observed.get(&name).is_none_or(|(seen_at, _)| *seen_at != latest) {
                    memory.observed.insert(name.clone(), (latest, self.observe(&name).await?));
                }
                node.observed = memory.observed.get(&name).and_then(|(_, digest)| digest.clone());
            }
            let mut errors = record.last.iter().chain(&record.scan_job).filter(|job| job.error.is_some());
            node.retry = errors.all(|job| old_failures.contains(&job.id));
            memory.revisions.insert(name.clone(), record.revision);
            (node.version, node.lease_until, node.scan_lease_until) =
                (record.version, record.lease_until, record.scan_lease_until);
            (node.last, node.last_success, node.scan_job, node.history) =
                (record.last, record.last_success, record.scan_job, record.history);
            state.insert(name, node);
        }
        Ok(state)
    }

    async fn observe(&self, node: &str) -> Result<Option<Digest>, RunError> {
        let Some(handler) = self.project.handler(node) else { return Ok(None) };
        let name = node.to_owned();
        let cursor = on_store(&self.store, move |store| store.cursor(&name)).await?;
        // No success has observed the empty digest, so the node falls due and its job says what is wrong.
        Ok(tokio::spawn(handler.observe(cursor))
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or(Some(Digest::default())))
    }
}

/// Launches a job, and makes sure that it has ended whatever happens to it.
async fn see_through(job: Job, launcher: Arc<dyn Launcher>, store: Arc<dyn Store>) -> Result<Job, RunError> {
    let id = job.id;
    let error = match tokio::spawn(async move { launcher.launch(job).await }).await {
        Ok(Ok(())) => JobError::permanent("the launcher returned without committing the job"),
        Ok(Err(error)) => error,
        Err(panic) => JobError::permanent(panic),
    };
    // A job that was committed stays as it is.
    on_store(&store, move |store| store.fail(id, error)).await
}

async fn on_store<T: Send + 'static>(
    store: &Arc<dyn Store>,
    work: impl FnOnce(&dyn Store) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, RunError> {
    let store = Arc::clone(store);
    Ok(spawn_blocking(move || work(&*store)).await??)
}
