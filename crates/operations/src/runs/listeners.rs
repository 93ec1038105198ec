//! Runs listeners on demand: the operations behind `listen` and `plimsoll-listener`.
//!
//! A *listener* is a node that reads new records and writes the results of its rules as further
//! records. Its *response* is a JSON object in the form that `cognite-data-quality` defines.

use std::path::Path;
use std::sync::Arc;

use plimsoll_contract::{Clock, JobError};
use plimsoll_handler::Registry;
use plimsoll_quality::listener;
use plimsoll_runtime::{LiveProject, Project, Runner};
use plimsoll_store::Store;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::error::Result;
use crate::{OperationError, Workspace};

/// What to do with a listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListenMode {
    /// Run it now, whether or not it is due.
    Execute,
    /// Only find out what it would read, and leave its checkpoint alone.
    Probe,
}

/// A listener's response, or why it failed.
pub type ListenOutcome = Result<Value, JobError>;

impl Workspace {
    /// Runs or probes one listener.
    ///
    /// The outer error means that `node` could not be tried, for example because it is not a
    /// listener. The inner one means that the listener failed.
    pub fn listen(&self, node: &str, mode: ListenMode) -> Result<ListenOutcome> {
        let store = self.store()?;
        let name = &self.node(node)?.name;
        let outcome = self.block_on_listener(&store, name, mode);

        let is_listener = listener::names(&self.project).contains(name);
        match outcome {
            Err(error) if !is_listener => Err(error.into()),
            outcome => Ok(outcome),
        }
    }

    fn block_on_listener(
        &self,
        store: &Arc<dyn Store>,
        node: &str,
        mode: ListenMode,
    ) -> ListenOutcome {
        match mode {
            ListenMode::Probe => listener::probe(&self.project, store, &self.clock, node),
            ListenMode::Execute => {
                self.block_on(listener::execute(&self.project, store, &self.clock, node))
            }
        }
    }
}

/// Runs a project's listeners and no other nodes, for a process that follows the project's edits.
///
/// Its methods take the names of some listeners. An empty list stands for all of them.
pub struct ListenerRunner {
    project: LiveProject,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    runtime: Runtime,
}

/// The outcome of one listener.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListenerResponse {
    /// The listener's name.
    pub node: String,
    /// Its response, or why it failed.
    pub outcome: ListenOutcome,
}

impl ListenerRunner {
    /// Loads the project at `path`, and opens its store.
    pub fn open(path: &Path, registry: Registry, clock: Arc<dyn Clock>) -> Result<Self> {
        let project = LiveProject::load(path, registry)?;
        let store = project.current().open_store(Arc::clone(&clock))?;
        let runtime = Builder::new_current_thread().enable_time().build()?;
        Ok(Self {
            project,
            store,
            clock,
            runtime,
        })
    }

    /// Runs or probes each listener once, whether or not it is due.
    pub fn run_once(&self, names: &[String], mode: ListenMode) -> Result<Vec<ListenerResponse>> {
        let project = self.project.current();
        let mut responses = Vec::new();
        for node in select_listeners(&project, names)? {
            let outcome = match mode {
                ListenMode::Probe => listener::probe(&project, &self.store, &self.clock, &node),
                ListenMode::Execute => {
                    let job = listener::execute(&project, &self.store, &self.clock, &node);
                    self.runtime.block_on(job)
                }
            };
            responses.push(ListenerResponse { node, outcome });
        }
        Ok(responses)
    }

    /// Runs the listeners that are due. It returns an empty list at once if none is.
    pub fn run_due(&self, names: &[String]) -> Result<Vec<ListenerResponse>> {
        let project = self.project.current();
        let nodes = select_listeners(&project, names)?;
        let runner = Runner::new(project, Arc::clone(&self.store), Arc::clone(&self.clock));
        let report = self.runtime.block_on(runner.step(&nodes))?;

        let responses = report.jobs.iter().map(|job| ListenerResponse {
            node: job.spec.node.clone(),
            outcome: listener::response(&*self.store, job),
        });
        Ok(responses.collect())
    }

    /// Loads the project again if its files have changed.
    pub fn refresh(&self) {
        self.project.refresh();
    }
}

fn select_listeners(project: &Project, names: &[String]) -> Result<Vec<String>> {
    let listeners = listener::names(project);
    let has_unknown_name = names.iter().any(|name| !listeners.contains(name));
    if listeners.is_empty() || has_unknown_name {
        return Err(OperationError::Invalid(format!(
            "name some of the project's listeners, which are [{}]",
            listeners.join(", ")
        )));
    }

    if names.is_empty() {
        return Ok(listeners);
    }
    Ok(names.to_vec())
}
