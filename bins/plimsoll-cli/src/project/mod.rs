//! The commands that work on a project.

pub(crate) mod accept;
mod checklist;
pub(crate) mod compare;
pub(crate) mod graph;
pub(crate) mod historic;
pub(crate) mod jobs;
mod lineage;
pub(crate) mod lint;
pub(crate) mod listen;
pub(crate) mod orders;
mod plan;
mod progress;
pub(crate) mod quarantine;
pub(crate) mod records;
pub(crate) mod renames;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod store;
pub(crate) mod tokens;
pub(crate) mod violations;
pub(crate) mod why;

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use plimsoll::contract::{Clock, Job};
use plimsoll::graph::{Action, Node, State};
use plimsoll::operations::Survey;
use plimsoll::runtime::{Plan, Product, Project, Registry, RunError, Runner, suggestion};
use plimsoll::store::Store;
use tokio::runtime::{Builder, Runtime};

use crate::output::say;

pub(crate) struct Opened {
    project: Arc<Project>,
    store: OnceCell<Arc<dyn Store>>,
    clock: Arc<dyn Clock>,
    tokio: &'static Runtime,
}

impl Opened {
    pub(crate) fn new(path: &Path, registry: &Registry, clock: Arc<dyn Clock>) -> Result<Self> {
        Self::of(Project::load(path, registry)?, clock)
    }

    /// With the views and data products that CDF has now. If it cannot say, the node that asks it fails too.
    pub(crate) fn refreshed(
        path: &Path,
        registry: &Registry,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let mut project = Project::load(path, registry)?;
        match plimsoll::cdf::refresh(&project) {
            Ok(true) => project = Project::load(path, registry)?,
            Ok(false) => {}
            Err(error) => say(format_args!(
                "warning: going by the data products as they were last read: {}",
                project.redact(&error.to_string())
            )),
        }
        project
            .warnings()
            .iter()
            .for_each(|warning| say(format_args!("warning: {warning}")));
        Self::of(project, clock)
    }

    /// For commands that need only the store, and so can do without a project file that is broken.
    pub(crate) fn for_jobs(
        path: &Path,
        registry: &Registry,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        let project =
            Project::load(path, registry).or_else(|error| match Project::as_last_served(path) {
                Some(last) => Ok(last).inspect(|_| {
                    say(format_args!(
                        "warning: {error}; going by the store that was last served"
                    ))
                }),
                None => Err(error),
            });
        Self::of(project?, clock)
    }

    fn of(project: Project, clock: Arc<dyn Clock>) -> Result<Self> {
        let project = Arc::new(project);
        // It is never dropped, since that would wait for a job's thread that has hung.
        let tokio = Box::leak(Box::new(
            Builder::new_current_thread().enable_all().build()?,
        ));
        Ok(Self {
            project,
            store: OnceCell::new(),
            clock,
            tokio,
        })
    }

    /// Opened when it is first needed, so that a command that only looks makes none.
    pub(crate) fn store(&self) -> Result<Arc<dyn Store>> {
        let store = self
            .store
            .get()
            .cloned()
            .map_or_else(|| self.project.open_store(Arc::clone(&self.clock)), Ok)?;
        Ok(Arc::clone(self.store.get_or_init(|| store)))
    }

    pub(crate) fn runner(&self) -> Result<Runner> {
        Ok(Runner::new(
            Arc::clone(&self.project),
            self.store()?,
            Arc::clone(&self.clock),
        ))
    }

    /// Its store, if that has been made.
    fn existing_store(&self) -> Result<Option<Arc<dyn Store>>> {
        self.project.has_store().then(|| self.store()).transpose()
    }

    /// How the nodes stand.
    fn survey(&self) -> Result<Survey> {
        self.survey_by(async |runner| runner.survey().await)
    }

    fn survey_by(
        &self,
        plan: impl AsyncFnOnce(Runner) -> Result<Plan, RunError>,
    ) -> Result<Survey> {
        let (store, now) = (self.existing_store()?, self.clock.now());
        let plan = if store.is_some() {
            self.block_on(plan(self.runner()?))?
        } else {
            Plan::first(&self.project, now)
        };
        Ok(Survey::new(Arc::clone(&self.project), store, plan, now))
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.tokio.block_on(work)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.project
            .dag()
            .nodes()
            .iter()
            .map(|node| node.name.as_str())
    }

    fn node(&self, name: &str) -> Result<&Node> {
        self.project.dag().node(name).with_context(|| {
            format!(
                "there is no node `{name}`; {}",
                suggestion(name, self.names())
            )
        })
    }

    /// The named checks, or with none named all of them.
    fn checks(&self, named: &[String]) -> Result<Vec<String>> {
        named
            .iter()
            .try_for_each(|check| self.judged_by(check).map(drop))?;
        let all = || {
            self.names()
                .filter(|name| matches!(self.project.product(name), Some(Product::Verdicts(_))))
        };
        Ok(if named.is_empty() {
            all().map(String::from).collect()
        } else {
            named.to_vec()
        })
    }

    /// The dataset that a check judges.
    fn judged_by(&self, check: &str) -> Result<&str> {
        Ok(Survey::judged_by(&self.project, check)?)
    }

    /// The node's last success and the state around it. It says so if that is no longer current.
    fn last_success(&self, node: &str) -> Result<(Job, State)> {
        let Plan {
            decisions, state, ..
        } = self.survey()?.plan;
        let success = state
            .nodes
            .get(node)
            .and_then(|state| state.last_success.clone());
        let success =
            success.with_context(|| format!("{node} has not succeeded yet; try `plimsoll run`"))?;
        if let Some(decision) = decisions
            .iter()
            .find(|decision| decision.node == node && decision.action != Action::UpToDate)
        {
            say(format_args!(
                "warning: this is from job {}, and {node} is not up to date: {}",
                success.id, decision.reason
            ));
        }
        Ok((success, state))
    }
}
