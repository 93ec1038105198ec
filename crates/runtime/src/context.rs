//! What a running job can reach: its pinned inputs behind their gates, and its own dataset.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll_contract::{Change, Entity, Job, JobError, Outcome, Row, Schema, Timestamp, Verdict, Version};
use plimsoll_graph::{Gate, Node, OnFailure};
use plimsoll_store::{Dataset, Store};

use crate::{Observer, Table};

const PAGE: u32 = 4096;
/// A batch holds the store's write lock, so it is bounded in rows and in bytes.
const BATCH_ROWS: usize = 50_000;
const BATCH_BYTES: usize = 16 << 20;

/// A running job. Apart from [`blocking`](Self::blocking), its methods block: call them inside that.
#[derive(Clone)]
pub struct JobContext(Arc<Inner>);

struct Inner {
    job: Job,
    store: Arc<dyn Store>,
    observer: Arc<dyn Observer>,
    tables: Arc<BTreeMap<String, Table>>,
    inputs: BTreeMap<String, InputReader>,
    previous: InputReader,
}

impl JobContext {
    pub(crate) fn open(
        job: Job,
        node: &Node,
        tables: Arc<BTreeMap<String, Table>>,
        store: Arc<dyn Store>,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, JobError> {
        let pinned = |name: &String| {
            job.spec
                .inputs
                .get(name)
                .copied()
                .ok_or_else(|| JobError::permanent(format!("the job pins no version of {name}")))
        };
        let mut inputs = BTreeMap::new();
        for input in &node.inputs {
            let mut reader = InputReader::open(Arc::clone(&store), &input.dataset, pinned(&input.dataset)?)?;
            if let Some(gate) = &input.gate {
                reader.gate = Some((gate.clone(), pinned(&gate.check)?));
            }
            inputs.insert(input.dataset.clone(), reader);
        }
        let previous = InputReader::open(Arc::clone(&store), &node.name, job.base)?;
        Ok(Self(Arc::new(Inner { job, store, observer, tables, inputs, previous })))
    }

    /// Runs `work` on a thread where it may block.
    ///
    /// # Errors
    /// If `work` fails or panics.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let job = self.clone();
        tokio::task::spawn_blocking(move || work(&job)).await.map_err(JobError::permanent)?
    }

    /// When the job started.
    pub fn started_at(&self) -> Timestamp {
        self.0.job.started_at
    }

    /// One of the node's inputs.
    ///
    /// # Errors
    /// If the handler did not say that it reads that dataset.
    pub fn input(&self, dataset: &str) -> Result<&InputReader, JobError> {
        self.0.inputs.get(dataset).ok_or_else(|| {
            JobError::permanent(format!("{dataset} is not an input of {}", self.0.job.spec.node))
        })
    }

    /// Every table of the project, by name, whether or not it is an input.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        &self.0.tables
    }

    /// All of the node's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &InputReader> {
        self.0.inputs.values()
    }

    /// The node's own dataset, as it was before this job.
    pub fn previous(&self) -> &InputReader {
        &self.0.previous
    }

    /// The cursor that the node last committed.
    ///
    /// # Errors
    /// If the store fails.
    pub fn cursor(&self) -> Result<Option<serde_json::Value>, JobError> {
        Ok(self.0.store.cursor(&self.0.job.spec.node)?)
    }

    /// Writes the node's own dataset through `work`. Keys that it does not mention stay as they are.
    ///
    /// # Errors
    /// If `work` or the store fails, or the job's lease has lapsed.
    pub fn write<T>(&self, work: impl FnOnce(&mut Output<'_>) -> Result<T, JobError>) -> Result<T, JobError> {
        let mut output = Output { context: self, batch: Vec::new(), bytes: 0 };
        let value = work(&mut output)?;
        output.flush().map(|()| value)
    }

    /// Confirms that the job still holds its lease. Call it just before an effect outside the store.
    ///
    /// # Errors
    /// If it does not.
    pub fn confirm_lease(&self) -> Result<(), JobError> {
        Ok(self.0.store.renew(self.0.job.id)?)
    }

    /// Says how far the job has come, in any unit.
    pub fn progress(&self, done: u64, total: u64) {
        self.0.observer.progressed(&self.0.job, done, total);
    }

    /// Adds what the gates did, which no handler can forget or hide.
    pub(crate) fn account_for_gates(&self, outcome: &mut Outcome) {
        for input in self.inputs() {
            match (&input.gate, input.failing.load(Ordering::Relaxed)) {
                (None, _) | (_, 0) => {}
                (Some((gate, _)), failing) if gate.on_failure == OnFailure::Warn => {
                    outcome.warnings.push(format!(
                        "passed on {failing} of the rows of {} although {} fails them",
                        input.name, gate.check
                    ));
                }
                (_, failing) => outcome.quarantined += failing,
            }
        }
    }
}

/// One version of a dataset, as seen through its gate.
pub struct InputReader {
    store: Arc<dyn Store>,
    name: String,
    version: Version,
    dataset: Dataset,
    gate: Option<(Gate, Version)>,
    /// The most failing entities that any one scan has met.
    failing: AtomicU64,
}

impl InputReader {
    /// Reads a version with no gate.
    ///
    /// # Errors
    /// If the store fails, or has no such version.
    pub fn open(store: Arc<dyn Store>, name: &str, version: Version) -> Result<Self, JobError> {
        let dataset = store.dataset(name, version)?;
        Ok(Self { store, name: name.into(), version, dataset, gate: None, failing: AtomicU64::new(0) })
    }

    /// The dataset's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its rows mean.
    pub fn schema(&self) -> &Schema {
        &self.dataset.schema
    }

    /// How many entities it has, before the gate.
    pub fn size(&self) -> u64 {
        self.dataset.len
    }

    /// The entities that the gate lets through, a page at a time, in byte order of their keys.
    pub fn pages(&self) -> impl Iterator<Item = Result<Vec<Entity>, JobError>> + Send {
        let (mut after, mut failing, mut ended) = (None, 0, false);
        let mut next = move || {
            if std::mem::replace(&mut ended, true) {
                return Ok(None);
            }
            let mut page = self.store.scan(&self.name, self.version, after.take(), PAGE)?;
            after = page.last().map(|entity| entity.key.clone());
            let is_last = page.len() < PAGE as usize;
            if self.gate.is_some() {
                let fails = self.fails(&Vec::from_iter(page.iter().map(|entity| entity.key.clone())))?;
                failing += fails.iter().filter(|&&fails| fails).count() as u64;
                self.failing.fetch_max(failing, Ordering::Relaxed);
                let mut fails = fails.into_iter();
                page.retain(|_| fails.next() == Some(false) || !self.holds_back());
            }
            ended = is_last;
            Ok(Some(page))
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// The row of each key, if it exists and the gate lets it through.
    ///
    /// # Errors
    /// If the store fails.
    pub fn get(&self, keys: &[String]) -> Result<Vec<Option<Row>>, JobError> {
        let rows = self.store.get(&self.name, self.version, keys)?;
        if !self.holds_back() {
            return Ok(rows);
        }
        Ok(rows.into_iter().zip(self.fails(keys)?).map(|(row, fails)| row.filter(|_| !fails)).collect())
    }

    fn holds_back(&self) -> bool {
        self.gate.as_ref().is_some_and(|(gate, _)| gate.on_failure != OnFailure::Warn)
    }

    /// The plan pins only verdicts that cover every entity, so one with no verdict has no findings.
    fn fails(&self, keys: &[String]) -> Result<Vec<bool>, JobError> {
        let Some((gate, version)) = &self.gate else { return Ok(vec![false; keys.len()]) };
        Ok(self
            .store
            .get(&gate.check, *version, keys)?
            .iter()
            .map(|row| row.as_ref().is_some_and(Verdict::row_fails))
            .collect())
    }
}

/// Writes a job's own dataset. Nobody sees the rows until the job has succeeded.
pub struct Output<'a> {
    context: &'a JobContext,
    batch: Vec<Change>,
    bytes: usize,
}

impl Output<'_> {
    /// Sets a key's row, or with `None` deletes it.
    ///
    /// # Errors
    /// If the store fails, or the job's lease has lapsed.
    pub fn put(&mut self, key: String, row: Option<Row>) -> Result<(), JobError> {
        self.bytes += key.len() + row.as_ref().map_or(0, |row| row.as_bytes().len());
        self.batch.push(Change::new(key, row));
        if self.batch.len() < BATCH_ROWS && self.bytes < BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    /// Deletes each key that the dataset had before this job, unless `keep` says otherwise.
    ///
    /// # Errors
    /// If the store fails, or the job's lease has lapsed.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) -> Result<(), JobError> {
        for page in self.context.previous().pages() {
            page?
                .into_iter()
                .filter(|entity| !keep(&entity.key))
                .try_for_each(|entity| self.put(entity.key, None))?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), JobError> {
        // Key order spares the index, and the sort is stable, so a key's last change stays last.
        self.batch.sort_by(|a, b| a.key.cmp(&b.key));
        self.context.0.store.write(self.context.0.job.id, &self.batch)?;
        self.batch.clear();
        self.bytes = 0;
        Ok(())
    }
}
