//! A loaded project with its store: the receiver of most operations.
//!
//! This file opens a workspace and has the look-ups that operations share. The operations
//! themselves are methods in the folder of their subject. Many start from a *survey*: a snapshot of
//! the nodes' stored state, with the plan for them.

use std::cell::OnceCell;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use plimsoll_contract::{Clock, Job, suggestion};
use plimsoll_graph::{Action, Node, State};
use plimsoll_handler::Registry;
use plimsoll_runtime::{Plan, Project, RunError, Runner};
use plimsoll_store::Store;
use tokio::runtime::{Builder, Runtime};

use crate::error::Result;
use crate::survey::require_check;
use crate::{Host, OperationError, Survey};

/// A loaded project, with its store, its clock and the [`Host`] that calls it.
///
/// The store is opened when an operation first needs it, so one that only looks at a project
/// that has never run creates no store. Every method blocks.
pub struct Workspace {
    pub(crate) project: Arc<Project>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) host: Arc<dyn Host>,
    store: OnceCell<Arc<dyn Store>>,
    runtime: &'static Runtime,
}

/// A node's last successful job, with the stored state of all nodes when it was looked up.
pub(crate) struct LastSuccess {
    pub(crate) job: Job,
    pub(crate) state: State,
}

impl Workspace {
    /// Loads the project at `path`, which is its folder or its file.
    pub fn open(
        path: &Path,
        registry: &Registry,
        clock: Arc<dyn Clock>,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let project = Project::load(path, registry)?;
        Self::new(project, clock, host)
    }

    /// Loads a project that is about to run: it [refreshes](Host::refresh) the parts that are
    /// defined in another system, and passes the project's warnings to the host.
    ///
    /// A failed refresh is only a warning here, because the node that depends on that system
    /// fails too.
    pub fn open_refreshed(
        path: &Path,
        registry: &Registry,
        clock: Arc<dyn Clock>,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let mut project = Project::load(path, registry)?;
        match host.refresh(&project) {
            Ok(has_changed) => {
                if has_changed {
                    project = Project::load(path, registry)?;
                }
            }
            Err(error) => {
                let cause = project.redact(&error.to_string());
                host.warn(&format!(
                    "using the data products as they were last read: {cause}"
                ));
            }
        }

        for warning in project.warnings() {
            host.warn(warning);
        }
        Self::new(project, clock, host)
    }

    /// Loads a project for operations that need only its store, such as those on jobs and tokens.
    ///
    /// If the project file is broken, this warns and uses the store that a server last used.
    pub fn open_for_store(
        path: &Path,
        registry: &Registry,
        clock: Arc<dyn Clock>,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let error = match Project::load(path, registry) {
            Ok(project) => return Self::new(project, clock, host),
            Err(error) => error,
        };
        let Some(last_served) = Project::as_last_served(path) else {
            return Err(error.into());
        };
        host.warn(&format!("{error}; using the store that was last served"));
        Self::new(last_served, clock, host)
    }

    fn new(project: Project, clock: Arc<dyn Clock>, host: Arc<dyn Host>) -> Result<Self> {
        Ok(Self {
            project: Arc::new(project),
            clock,
            host,
            store: OnceCell::new(),
            runtime: shared_runtime()?,
        })
    }

    /// Returns the project as it was loaded.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// Returns the project's store, and creates it if it does not exist.
    pub fn store(&self) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.store.get() {
            return Ok(Arc::clone(store));
        }
        let store = self.project.open_store(Arc::clone(&self.clock))?;
        Ok(Arc::clone(self.store.get_or_init(|| store)))
    }

    /// Returns the project's store, or `None` if it has not been created.
    pub(crate) fn existing_store(&self) -> Result<Option<Arc<dyn Store>>> {
        if !self.project.has_store() {
            return Ok(None);
        }
        self.store().map(Some)
    }

    /// Returns the current state of the nodes, after polling the sources for new data.
    pub fn survey(&self) -> Result<Survey> {
        self.survey_with(async |runner| runner.survey().await)
    }

    /// Returns the state of the nodes according to the store alone. It polls no source.
    pub(crate) fn survey_stored_state(&self) -> Result<Survey> {
        self.survey_with(async |runner| runner.without_observing().survey().await)
    }

    /// Builds a survey on the plan from `make_plan`, or on that of a project that has never run if
    /// there is no store.
    pub(crate) fn survey_with(
        &self,
        make_plan: impl AsyncFnOnce(Runner) -> Result<Plan, RunError>,
    ) -> Result<Survey> {
        let store = self.existing_store()?;
        let now = self.clock.now();
        let plan = if store.is_some() {
            self.block_on(make_plan(self.runner()?))?
        } else {
            Plan::first(&self.project, now)
        };
        Ok(Survey::new(Arc::clone(&self.project), store, plan, now))
    }

    pub(crate) fn runner(&self) -> Result<Runner> {
        Ok(Runner::new(
            Arc::clone(&self.project),
            self.store()?,
            Arc::clone(&self.clock),
        ))
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    pub(crate) fn node_names(&self) -> impl Iterator<Item = &str> {
        let nodes = self.project.dag().nodes();
        nodes.iter().map(|node| node.name.as_str())
    }

    /// Returns the node with this name, or an error that suggests a similar name.
    pub(crate) fn node(&self, name: &str) -> Result<&Node> {
        self.project.dag().node(name).ok_or_else(|| {
            let hint = suggestion(name, self.node_names());
            OperationError::NotFound(format!("there is no node `{name}`; {hint}"))
        })
    }

    /// Returns the name of the dataset that a check validates, or an error if it is not a check.
    pub(crate) fn checked_dataset(&self, check: &str) -> Result<&str> {
        require_check(&self.project, check)
    }

    /// Returns a node's last successful job, and warns if the node is not up to date.
    pub(crate) fn last_success(&self, node: &str) -> Result<LastSuccess> {
        let plan = self.survey()?.plan;
        let node_state = plan.state.nodes.get(node);
        let Some(job) = node_state.and_then(|state| state.last_success.clone()) else {
            return Err(OperationError::Conflict(format!(
                "{node} has not succeeded yet; try `plimsoll run`"
            )));
        };

        if let Some(decision) = plan.decision(node)
            && decision.action != Action::UpToDate
        {
            self.host.warn(&format!(
                "this is from job {}, and {node} is not up to date: {}",
                job.id, decision.reason
            ));
        }
        Ok(LastSuccess {
            job,
            state: plan.state,
        })
    }
}

/// Returns the async runtime that all workspaces share.
///
/// It is never dropped, because dropping a runtime waits for the thread of a job that has hung.
fn shared_runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();

    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}
