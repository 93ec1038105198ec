//! What a running job can reach: its pinned inputs behind their gates, and its own dataset.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{
    Change, Digest, Entity, Fact, Job, JobError, Outcome, Row, Schema, Timestamp, Verdict, Version,
};
use plimsoll_graph::{Gate, Node, OnFailure};
use plimsoll_store::{Dataset, Position, Store};

use crate::{Observer, Table};

const PAGE: u32 = 4096;
/// A batch holds the store's write lock, so it is bounded in rows and in bytes.
const BATCH_ROWS: usize = 50_000;
const BATCH_BYTES: usize = 16 << 20;
/// Reads land all over their index, so a larger batch rewrites fewer pages.
const BATCH_READS: usize = 250_000;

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
    /// In a rehearsal, what would have been written. The job then has no lease, cursor or earlier dataset.
    rehearsed: Option<Mutex<Vec<Change>>>,
}

impl JobContext {
    pub(crate) fn open(
        job: Job,
        node: &Node,
        tables: Arc<BTreeMap<String, Table>>,
        store: Arc<dyn Store>,
        observer: Arc<dyn Observer>,
        is_rehearsal: bool,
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
        Ok(Self(Arc::new(Inner {
            job,
            store,
            observer,
            tables,
            inputs,
            previous,
            rehearsed: is_rehearsal.then(Mutex::default),
        })))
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
        Ok(if self.0.rehearsed.is_some() { None } else { self.0.store.cursor(&self.0.job.spec.node)? })
    }

    /// The node's options and rules. A cursor that was made under others may not hold.
    pub fn logic(&self) -> &Digest {
        &self.0.job.spec.logic
    }

    /// At least those keys of the node's dataset that were [noted](Output::note_reads) to rest on any of the facts.
    ///
    /// # Errors
    /// If the store fails.
    pub fn readers(&self, facts: &[Fact]) -> Result<Vec<String>, JobError> {
        Ok(self.0.store.readers(&self.0.job.spec.node, facts)?)
    }

    /// Adds to, and takes, what a rehearsal has written. `None` if this is no rehearsal.
    pub(crate) fn rehearsed(&self) -> Option<MutexGuard<'_, Vec<Change>>> {
        Some(self.0.rehearsed.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Writes the node's own dataset through `work`. Keys that it does not mention stay as they are.
    ///
    /// # Errors
    /// If `work` or the store fails, or the job's lease has lapsed.
    pub fn write<T>(&self, work: impl FnOnce(&mut Output<'_>) -> Result<T, JobError>) -> Result<T, JobError> {
        let mut output = Output { context: self, batch: Vec::new(), bytes: 0, reads: Vec::new() };
        let value = work(&mut output)?;
        output.flush_reads()?;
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

    /// The version that it reads.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The dataset at an earlier version. `None` behind a gate that judges rows one by one, since the feed does
    /// not tell when a verdict flips.
    ///
    /// # Errors
    /// If the store fails, or has no such version.
    pub fn earlier(&self, version: Version) -> Result<Option<Self>, JobError> {
        let is_in_feed = version <= self.version
            && self.gate.as_ref().is_none_or(|(gate, _)| gate.on_failure == OnFailure::Block);
        is_in_feed.then(|| Self::open(Arc::clone(&self.store), &self.name, version)).transpose()
    }

    /// The keys that changed after a version, a page at a time. A key comes once for each version that changed it.
    pub fn keys_changed_since(
        &self,
        earlier: Version,
    ) -> impl Iterator<Item = Result<Vec<String>, JobError>> {
        (earlier.0 + 1..=self.version.0).flat_map(move |version| {
            let mut after = Some(Position::default());
            std::iter::from_fn(move || {
                let page = self.store.changes(&self.name, Version(version), after.take()?, PAGE);
                after = page
                    .as_ref()
                    .ok()
                    .and_then(|page| page.get(PAGE as usize - 1))
                    .map(|(position, _)| *position);
                Some(
                    page.map(|page| page.into_iter().map(|(_, change)| change.key).collect())
                        .map_err(JobError::from),
                )
            })
        })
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
    reads: Vec<(Fact, String)>,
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

    /// Notes that each key rests on a fact, for later jobs to find through [`JobContext::readers`].
    ///
    /// # Errors
    /// If the store fails, or the job's lease has lapsed.
    pub fn note_reads(&mut self, reads: Vec<(Fact, String)>) -> Result<(), JobError> {
        self.reads.extend(reads);
        if self.reads.len() < BATCH_READS { Ok(()) } else { self.flush_reads() }
    }

    fn flush_reads(&mut self) -> Result<(), JobError> {
        let mut reads = std::mem::take(&mut self.reads);
        if reads.is_empty() || self.context.0.rehearsed.is_some() {
            return Ok(());
        }
        reads.sort_unstable();
        Ok(self.context.0.store.note_reads(self.context.0.job.id, &reads)?)
    }

    fn flush(&mut self) -> Result<(), JobError> {
        // Key order spares the index, and the sort is stable, so a key's last change stays last.
        self.batch.sort_by(|a, b| a.key.cmp(&b.key));
        match self.context.rehearsed() {
            Some(mut rehearsed) => rehearsed.append(&mut self.batch),
            None => self.context.0.store.write(self.context.0.job.id, &self.batch)?,
        }
        self.batch.clear();
        self.bytes = 0;
        Ok(())
    }
}
