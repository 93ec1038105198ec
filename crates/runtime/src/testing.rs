//! Runs handlers in tests: in process, on a real store in a temporary folder, and on a clock that the test moves.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{Clock, Control, Entity, Job, Period, Timestamp};
use plimsoll_handler::InputReader;
use plimsoll_store::Store;

use crate::{Observer, Project, Registry, Runner};

/// Whatever has gone wrong, for a test to return.
pub type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// A project in a temporary folder. Its methods block, so use it outside any async runtime.
pub struct TestProject {
    folder: tempfile::TempDir,
    registry: Registry,
    clock: Arc<Manual>,
}

struct Manual(Mutex<Timestamp>);

impl Manual {
    fn time(&self) -> MutexGuard<'_, Timestamp> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for Manual {
    fn now(&self) -> Timestamp {
        *self.time()
    }

    fn idle_until(&self, time: Timestamp) {
        let mut own = self.time();
        *own = time.max(*own);
    }
}

/// Cancels a node's job once that has said that it has come so far.
struct Canceler {
    store: Arc<dyn Store>,
    at: Option<(String, u64)>,
}

impl Observer for Canceler {
    fn progressed(&self, job: &Job, done: u64, _total: u64) {
        if self
            .at
            .as_ref()
            .is_some_and(|(node, at)| *node == job.spec.node && done >= *at)
        {
            // The test sees a job that was not canceled.
            let _ = self.store.cancel(job.id);
        }
    }
}

#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the project cannot be used, or the disk fails"
)]
impl TestProject {
    /// `yaml` is its project file. Its clock stands at the start of 2026.
    pub fn new(registry: Registry, yaml: &str) -> Result<Self> {
        let own = Self {
            folder: tempfile::tempdir()?,
            registry,
            clock: Arc::new(Manual(Mutex::new("2026-01-01T00:00Z".parse()?))),
        };
        own.write("plimsoll.yaml", yaml)?;
        Ok(own)
    }

    /// Its folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file there.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<&Self> {
        let path = self.path().join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        Ok(std::fs::write(path, content).map(|()| self)?)
    }

    /// Moves its clock on.
    pub fn wait(&self, period: Period) -> &Self {
        self.clock.idle_until(period.after(self.clock.now()));
        self
    }

    /// Asks for a node to be run by the next [`run`](Self::run), whatever its trigger.
    pub fn request(&self, node: &str) -> Result<&Self> {
        Ok(self
            .open()?
            .1
            .control(node, &Control::Request)
            .map(|_| self)?)
    }

    /// A second later, runs what is due, with no wait between tries. Returns the jobs, failed ones included.
    pub fn run(&self) -> Result<Vec<Job>> {
        self.run_with(None)
    }

    /// As [`run`](Self::run), but cancels the node's job once its [progress](crate::JobContext::progress) reaches `done`.
    pub fn run_and_cancel(&self, node: &str, done: u64) -> Result<Vec<Job>> {
        self.run_with(Some((node.into(), done)))
    }

    /// A dataset's rows by key, each with its values by column.
    pub fn rows(&self, dataset: &str) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
        let store = self.open()?.1;
        let reader = InputReader::open(Arc::clone(&store), dataset, store.node(dataset)?.version)?;
        let named = |Entity { key, row, .. }| {
            let cells = reader
                .schema()
                .current_columns()
                .filter_map(|(place, column)| Some((column.name.clone(), row.cell(place)?.into())));
            (key, cells.collect())
        };
        Ok(reader
            .pages()
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .map(named)
            .collect())
    }

    fn open(&self) -> Result<(Arc<Project>, Arc<dyn Store>)> {
        let project = Project::load(self.path(), &self.registry)?;
        let store = project.open_store(self.clock.clone())?;
        Ok((Arc::new(project), store))
    }

    fn run_with(&self, at: Option<(String, u64)>) -> Result<Vec<Job>> {
        let (project, store) = self.wait(Period::seconds(1)).open()?;
        let runner = Runner::new(project, Arc::clone(&store), self.clock.clone())
            .with_observer(Arc::new(Canceler { store, at }));
        Ok(tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(runner.run())?
            .jobs)
    }
}
