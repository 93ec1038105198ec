use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use plimsoll_contract::{
    Change, Clock, DependencyKey, Digest, Job, JobError, JobId, Lease, NodeState, Outcome, Period,
    Task, Timestamp,
};
use plimsoll_graph::Input;
use plimsoll_store::{RecordPosition, RecordQuery, Store, StoreRecords, StoredRecord};

use super::{Heartbeat, scope};
use crate::{InputReader, Observer, Output, Project, Table};

/// What every job of a process shares.
#[derive(Clone)]
pub(crate) struct JobEnv {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn Observer>,
    /// Set only in a worker, with the runtime that it works on.
    pub(crate) dispatcher: Option<(Arc<dyn crate::dispatch::Dispatcher>, tokio::runtime::Handle)>,
}

/// A running job. Apart from [`blocking`](Self::blocking), its methods block: call them inside that.
#[derive(Clone)]
pub struct JobContext(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) job: Job,
    pub(crate) around: JobEnv,
    pub(crate) life: Arc<Heartbeat>,
    inputs: BTreeMap<String, InputReader>,
    /// The views that it reads, each worked out when it is first asked for.
    views: BTreeMap<String, OnceLock<InputReader>>,
    previous: InputReader,
    /// The number of the latest checkpoint, once the handler has asked for one.
    pub(super) checkpoints: Mutex<Option<u64>>,
    /// The deletions that it has made past the circuit breaker's default limit.
    pub(super) approved_deletions: AtomicU64,
    /// In a rehearsal, what would have been written. The job then has no lease and no earlier dataset.
    rehearsed: Option<Mutex<Vec<Change>>>,
}

impl JobContext {
    pub(crate) fn open(
        job: Job,
        around: JobEnv,
        life: Arc<Heartbeat>,
        is_rehearsal: bool,
    ) -> Result<Self, JobError> {
        let name = &job.spec.node;
        let node = around
            .project
            .dag()
            .node(name)
            .filter(|node| node.logic == job.spec.logic);
        let node = node.ok_or_else(|| {
            JobError::interrupted(format!(
                "{name} was planned from another version of the project"
            ))
        })?;
        let is_table = |name: &String| around.project.tables().contains_key(name);
        // The plan adds what the node has said that it reads.
        let lineage = job.spec.inputs.keys().map(|name| Input::new(name, None));
        let (mut inputs, mut views) = (BTreeMap::new(), BTreeMap::new());
        for input in node
            .inputs
            .iter()
            .cloned()
            .chain(lineage)
            .filter(|input| is_table(&input.dataset))
        {
            if around
                .project
                .dag()
                .node(&input.dataset)
                .is_some_and(|own| own.is_view)
            {
                views.insert(input.dataset, OnceLock::new());
            } else if let Entry::Vacant(entry) = inputs.entry(input.dataset.clone()) {
                entry.insert(scope::input(&around, &job.spec, &input, &life)?);
            }
        }
        let previous = scope::previous(&around, &job)?.for_job(&life);
        Ok(Self(Arc::new(Inner {
            job,
            around,
            life,
            inputs,
            views,
            previous,
            checkpoints: Mutex::default(),
            approved_deletions: AtomicU64::default(),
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
        tokio::task::spawn_blocking(move || work(&job))
            .await
            .map_err(JobError::permanent)?
    }

    /// The job's id.
    pub fn id(&self) -> JobId {
        self.0.job.id
    }

    /// The node's name.
    pub fn node(&self) -> &str {
        &self.0.job.spec.node
    }

    /// What the job is to do.
    pub fn task(&self) -> &Task {
        &self.0.job.spec.task
    }

    /// The version of each dataset that it reads, those of its gates' checks included.
    pub fn versions(&self) -> &BTreeMap<String, plimsoll_contract::Version> {
        &self.0.job.spec.inputs
    }

    /// When the job started.
    pub fn started_at(&self) -> Timestamp {
        self.0.job.started_at.unwrap_or(self.0.job.queued_at)
    }

    /// The time now.
    pub fn now(&self) -> Timestamp {
        self.0.around.clock.now()
    }

    /// One of the node's inputs.
    ///
    /// # Errors
    /// If the handler did not say that it reads that dataset, or it is a view that cannot be worked out.
    pub fn input(&self, dataset: &str) -> Result<&InputReader, JobError> {
        let missing =
            || JobError::permanent(format!("{dataset} is not an input of {}", self.node()));
        let Some(view) = self.0.views.get(dataset) else {
            return self.0.inputs.get(dataset).ok_or_else(missing);
        };
        if let Some(reader) = view.get() {
            return Ok(reader);
        }
        let JobEnv { project, store, .. } = &self.0.around;
        let made = project.handler(dataset).ok_or_else(missing)?.view(self);
        let (schema, rows) = made
            .map_err(|error| error.reworded(|cause| format!("in the view {dataset}: {cause}")))?;
        let reader =
            InputReader::of_view(Arc::clone(store), dataset, schema, rows)?.for_job(&self.0.life);
        Ok(view.get_or_init(|| reader))
    }

    /// The names of the views among its inputs.
    pub fn views(&self) -> impl Iterator<Item = &str> {
        self.0.views.keys().map(String::as_str)
    }

    /// Every table of the project, by name, whether or not it is an input.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        self.0.around.project.tables()
    }

    /// All of the node's inputs, other than [views](Self::views).
    pub fn inputs(&self) -> impl Iterator<Item = &InputReader> {
        self.0.inputs.values()
    }

    /// The node's own dataset, or the job's partition of it, as it was before this job.
    pub fn previous(&self) -> &InputReader {
        &self.0.previous
    }

    /// What the store knows of the node now.
    ///
    /// # Errors
    /// If the store fails.
    pub fn state(&self) -> Result<NodeState, JobError> {
        Ok(self.store().node(self.node())?)
    }

    /// The names that a node had before it was renamed, oldest first. A cursor may still use them.
    ///
    /// # Errors
    /// If the store fails.
    pub fn former_names(&self, node: &str) -> Result<Vec<String>, JobError> {
        Ok(self.store().node(node)?.agenda.former_names)
    }

    /// The cursor that the node last committed.
    ///
    /// # Errors
    /// If the store fails.
    pub fn cursor(&self) -> Result<Option<serde_json::Value>, JobError> {
        Ok(self.store().cursor(self.node())?)
    }

    /// The node's options and rules. A cursor that was made under others may not hold.
    pub fn logic(&self) -> &Digest {
        &self.0.job.spec.logic
    }

    /// At least those keys of the node's dataset that were [noted](Output::note_reads) to rest on any of the facts.
    ///
    /// # Errors
    /// If the store fails.
    pub fn readers(&self, facts: &[DependencyKey]) -> Result<Vec<String>, JobError> {
        Ok(self
            .store()
            .readers(self.node(), facts)?
            .into_iter()
            .map(|(_, key)| key)
            .collect())
    }

    /// As [`readers`](Self::readers), for each of the facts apart.
    ///
    /// # Errors
    /// If the store fails.
    pub fn readers_of_each(
        &self,
        facts: &[DependencyKey],
    ) -> Result<BTreeMap<DependencyKey, Vec<String>>, JobError> {
        let mut all = BTreeMap::from_iter(facts.iter().map(|&fact| (fact, Vec::new())));
        if !facts.is_empty() {
            for (fact, key) in self.store().readers(self.node(), facts)? {
                all.entry(fact).or_default().push(key);
            }
        }
        Ok(all)
    }

    /// Writes the node's own dataset and its records through `work`. Keys that it does not mention stay as they are.
    ///
    /// # Errors
    /// If `work` or the store fails, or the job's lease has lapsed.
    pub fn write<T>(
        &self,
        work: impl FnOnce(&mut Output<'_>) -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        let mut output = Output::new(self);
        let value = work(&mut output)?;
        output.finish().map(|()| value)
    }

    /// The records of its account.
    pub fn records(&self) -> StoreRecords {
        StoreRecords::new(
            Arc::clone(&self.0.around.store),
            Arc::clone(&self.0.around.clock),
        )
    }

    /// Up to `limit` of the records that a node has written after a place, in order, with those that it has since replaced.
    ///
    /// # Errors
    /// If the store fails.
    pub fn records_of(
        &self,
        node: &str,
        after: RecordPosition,
        limit: u32,
    ) -> Result<Vec<StoredRecord>, JobError> {
        let mut query = RecordQuery::default();
        (query.node, query.after, query.limit, query.history) =
            (Some(node.into()), after, limit, true);
        Ok(self.store().records(&query)?)
    }

    /// All that other nodes publish on the channel that it [subscribes](crate::Description::subscribes) to, if any does.
    pub fn published(&self) -> Option<crate::Topic> {
        self.0.around.project.published(self.node())
    }

    /// Confirms that the job still holds its lease. Call it just before an effect outside the store.
    ///
    /// # Errors
    /// If it does not.
    pub fn confirm_lease(&self) -> Result<(), JobError> {
        Ok(self.store().renew(self.lease())?)
    }

    /// Says how far the job has come, in any unit.
    pub fn progress(&self, done: u64, total: u64) {
        // A stop is noticed at the next read or write.
        let _ = self.0.life.beat();
        self.0.life.set_progress(Some((done, total)));
        self.0.around.observer.progressed(&self.0.job, done, total);
    }

    /// Shows that the job is at work, as reading, writing, logging and progress do. One that shows nothing for its
    /// `stall_timeout` is failed.
    ///
    /// # Errors
    /// If the job is to stop, since it was canceled or has lost its lease.
    pub fn carry_on(&self) -> Result<(), JobError> {
        self.0.life.beat()
    }

    /// How long the job may show no sign of life.
    pub fn stall_timeout(&self) -> Period {
        self.0.around.project.limits(self.node()).stall_timeout()
    }

    /// Whether [`carry_on`](Self::carry_on) would fail. Asking is no sign of life.
    pub fn must_stop(&self) -> bool {
        self.0.life.must_stop()
    }

    /// The text, with `${NAME}` for the value of each variable that the project uses. Errors, warnings and the log get
    /// this anyway; it is for text that is about to be cut short.
    pub fn redact(&self, text: &str) -> String {
        self.0.around.project.snapshot.redact(text)
    }

    /// Adds a line to the job's log.
    pub fn log(&self, line: &str) {
        self.0.life.log(self.redact(line));
    }

    /// An empty folder for this job alone. It goes when the job ends, or if that is killed, with the node's next.
    ///
    /// # Errors
    /// If it cannot be made.
    pub fn scratch(&self) -> Result<tempfile::TempDir, JobError> {
        let all = self.0.around.project.scratch(self.node());
        let own = format!("{}-{}-", self.id(), self.0.job.attempt);
        let is_left_over = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| !name.to_string_lossy().starts_with(&own))
        };
        for path in std::fs::read_dir(&all)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(is_left_over)
        {
            // The next job tries again.
            let _ = std::fs::remove_dir_all(path);
        }
        let made = plimsoll_store::create_private_folder(&all)
            .and_then(|()| tempfile::Builder::new().prefix(&own).tempdir_in(&all));
        made.map_err(|error| JobError::temporary(format!("{}: {error}", all.display())))
    }

    pub(crate) fn lease(&self) -> Lease {
        self.0.job.lease()
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.around.store
    }

    /// Adds to, and takes, what a rehearsal has written. `None` if this is no rehearsal.
    pub(crate) fn rehearsed(&self) -> Option<MutexGuard<'_, Vec<Change>>> {
        Some(
            self.0
                .rehearsed
                .as_ref()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Adds what was held back, which no handler can forget or hide.
    pub(crate) fn account_for_inputs(&self, outcome: &mut Outcome) -> Result<(), JobError> {
        for input in self.inputs() {
            input.account_for(outcome);
            outcome.warnings.extend(input.waved_whole()?);
        }
        outcome.approved_deletions = self.0.approved_deletions.load(Ordering::Relaxed);
        let is_needed = |place: &usize| {
            self.inputs()
                .filter_map(|input| input.hold.as_ref())
                .any(|hold| hold.views.contains(place))
        };
        let sent = self.0.job.spec.scope.sent.iter().enumerate();
        outcome.sent = sent
            .filter(|(place, _)| is_needed(place))
            .map(|(_, view)| view.clone())
            .collect();
        Ok(())
    }
}
