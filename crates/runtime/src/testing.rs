//! The test kit for handlers. It runs them in this process, on a real store in a temporary folder,
//! and on a clock that the test moves.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{Clock, Control, Job, Period, Timestamp};
use plimsoll_handler::InputReader;
use plimsoll_store::Store;
use tempfile::TempDir;

use crate::{Project, Registry, RunObserver, Runner};

/// A result with any error, for a test to return.
pub type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// A project in a temporary folder, which is removed when this is dropped.
///
/// Its methods block, so use it outside any async runtime. They load the project file afresh each
/// time, so a test may [write](Self::write) another.
pub struct TestProject {
    folder: TempDir,
    registry: Registry,
    clock: Arc<ManualClock>,
}

#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the project cannot be used, or the disk fails"
)]
impl TestProject {
    /// Creates a project whose file has the text `yaml`. Its clock stands at the start of 2026.
    pub fn new(registry: Registry, yaml: &str) -> Result<Self> {
        let start = "2026-01-01T00:00Z".parse()?;
        let project = Self {
            folder: tempfile::tempdir()?,
            registry,
            clock: Arc::new(ManualClock(Mutex::new(start))),
        };
        project.write("plimsoll.yaml", yaml)?;
        Ok(project)
    }

    /// Returns the project's folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the project's folder, and makes any folders that it needs.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<&Self> {
        let path = self.path().join(name);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        fs::write(path, content)?;
        Ok(self)
    }

    /// Moves the project's clock on.
    pub fn wait(&self, period: Period) -> &Self {
        self.clock.idle_until(period.after(self.clock.now()));
        self
    }

    /// Asks for a node to be run by the next [`run`](Self::run), whatever its trigger.
    pub fn request(&self, node: &str) -> Result<&Self> {
        let (_, store) = self.open()?;
        store.control(node, &Control::Request)?;
        Ok(self)
    }

    /// Moves the clock on by a second, and runs what is due with no wait between attempts. Returns
    /// the jobs, failed ones included.
    pub fn run(&self) -> Result<Vec<Job>> {
        self.run_with(None)
    }

    /// Like [`run`](Self::run), but cancels the node's job once its
    /// [progress](crate::JobContext::progress) reaches `done`.
    pub fn run_and_cancel(&self, node: &str, done: u64) -> Result<Vec<Job>> {
        let node = node.into();
        self.run_with(Some(CancelPoint { node, done }))
    }

    /// Returns a dataset's rows by key. Each row has its cells by column name, without the nulls.
    pub fn rows(&self, dataset: &str) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
        let (_, store) = self.open()?;
        let version = store.node(dataset)?.version;
        let reader = InputReader::open(store, dataset, version)?;

        let mut rows = BTreeMap::new();
        for page in reader.pages() {
            for entity in page? {
                let mut cells = BTreeMap::new();
                for (index, column) in reader.schema().current_columns() {
                    if let Some(cell) = entity.row.cell(index) {
                        cells.insert(column.name.clone(), cell.into());
                    }
                }
                rows.insert(entity.key, cells);
            }
        }
        Ok(rows)
    }

    fn open(&self) -> Result<(Arc<Project>, Arc<dyn Store>)> {
        let project = Project::load(self.path(), &self.registry)?;
        let store = project.open_store(self.clock.clone())?;
        Ok((Arc::new(project), store))
    }

    fn run_with(&self, cancel_point: Option<CancelPoint>) -> Result<Vec<Job>> {
        self.wait(Period::seconds(1));
        let (project, store) = self.open()?;
        let mut runner = Runner::new(project, Arc::clone(&store), self.clock.clone());
        if let Some(point) = cancel_point {
            runner = runner.with_observer(Arc::new(Canceler { store, point }));
        }

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        Ok(runtime.block_on(runner.run())?.jobs)
    }
}

/// A clock that stands still, and jumps ahead when someone would wait for a time.
struct ManualClock(Mutex<Timestamp>);

impl ManualClock {
    fn time(&self) -> MutexGuard<'_, Timestamp> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.time()
    }

    fn idle_until(&self, time: Timestamp) {
        let mut current = self.time();
        *current = time.max(*current);
    }
}

/// The progress at which a node's job is to be canceled.
struct CancelPoint {
    node: String,
    done: u64,
}

/// Cancels a job when it reaches a [`CancelPoint`].
struct Canceler {
    store: Arc<dyn Store>,
    point: CancelPoint,
}

impl RunObserver for Canceler {
    fn progressed(&self, job: &Job, done: u64, _total: u64) {
        if job.spec.node == self.point.node && done >= self.point.done {
            // If this fails, the test sees a job that was not canceled.
            let _ = self.store.cancel(job.id);
        }
    }
}
