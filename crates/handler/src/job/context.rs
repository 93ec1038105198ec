//! [`JobContext`], through which a handler reads its inputs and writes its output.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use plimsoll_contract::{Change, Job, JobError, Lease, Partition, Timestamp};
use plimsoll_cursor::Cursor;
use plimsoll_invalidation::{Calendar, Zone};
use plimsoll_store::{Push, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Deletions, Dependencies, Details, Env, HistoricScan, JobLease, Parts, Records, Resources,
    Streams, checkpoints, pushes,
};
use crate::host::{Heartbeat, JobHost, ProjectView};
use crate::{Columns, InputReader, Output, TableWriter};

/// A running job. It is cheap to clone, and may be shared between threads.
///
/// Its methods block. [`Handler::run_blocking`](crate::Handler::run_blocking) may call them
/// freely, and async code calls them inside [`blocking`](Self::blocking).
///
/// Every read and write fails once the job is canceled, so a handler that passes errors on with
/// `?` stops promptly. The common methods come first, and
/// [the rest are in groups](#less-common-services).
#[derive(Clone)]
pub struct JobContext {
    pub(crate) shared: Arc<SharedJob>,
}

/// The state that all clones of a [`JobContext`] share.
pub(crate) struct SharedJob {
    pub(crate) job: Job,
    pub(crate) host: Arc<dyn JobHost>,
    pub(crate) heartbeat: Arc<Heartbeat>,
    /// The zone of times that have no offset: that of the job's partition, or else the node's.
    pub(crate) zone: Zone,
    /// The calendar that the node's dataset is partitioned by, if it is partitioned.
    pub(crate) calendar: Option<Calendar>,
    pub(crate) tracks_deletions: bool,

    /// The stored datasets that the job reads, by name.
    pub(crate) inputs: BTreeMap<String, InputReader>,
    /// The views that the job reads, by name. Each is computed when it is first asked for.
    pub(crate) views: BTreeMap<String, OnceLock<InputReader>>,
    /// The node's dataset as it was before the job.
    pub(crate) previous: InputReader,

    /// The number of the latest checkpoint, once the handler has loaded or saved any.
    pub(crate) checkpoint_number: Mutex<Option<u64>>,
    /// How many rows the job has deleted past the circuit breaker's default limit.
    pub(crate) approved_deletions: AtomicU64,
    /// Whether a [`TableWriter`] has been made and not finished.
    pub(crate) has_unfinished_table: AtomicBool,
    /// In a dry run, the changes that would have been written. It is `None` in a real job.
    pub(crate) dry_run_changes: Option<Mutex<Vec<Change>>>,
}

/// # Reading and writing
impl JobContext {
    /// Returns one of the node's inputs.
    ///
    /// # Errors
    /// Fails if the handler did not [declare](crate::Description::reads) that it reads the dataset,
    /// or if the dataset is a view that cannot be computed.
    pub fn input(&self, dataset: &str) -> Result<&InputReader, JobError> {
        let Some(view) = self.shared.views.get(dataset) else {
            let input = self.shared.inputs.get(dataset);
            return input.ok_or_else(|| self.not_an_input(dataset));
        };
        if let Some(reader) = view.get() {
            return Ok(reader);
        }
        let reader = self.open_view(dataset)?;
        Ok(view.get_or_init(|| reader))
    }

    /// Returns all of the node's inputs, other than [views](Details::views).
    pub fn inputs(&self) -> impl Iterator<Item = &InputReader> {
        self.shared.inputs.values()
    }

    /// Returns the node's dataset, or the job's partition of it, as it was before this job.
    pub fn previous(&self) -> &InputReader {
        &self.shared.previous
    }

    /// Starts to write the node's dataset as a table with these columns.
    ///
    /// # Errors
    /// Fails if the node does not [make a table](crate::Description::makes_table), if no column is
    /// a key, or if two columns have the same name.
    pub fn table_writer(&self, columns: &Columns) -> Result<TableWriter<'_>, JobError> {
        TableWriter::new(self, columns)
    }

    /// Writes raw rows and records through `work`. Keys that it does not mention stay as they are.
    ///
    /// The handler must then set [`Outcome::schema`](crate::Outcome::schema) too. A
    /// [`table_writer`](Self::table_writer) does that by itself.
    ///
    /// # Errors
    /// Fails if `work` or the store does, or if the job's lease has lapsed.
    pub fn write<T>(
        &self,
        work: impl FnOnce(&mut Output<'_>) -> Result<T, JobError>,
    ) -> Result<T, JobError> {
        let mut output = Output::new(self);
        let value = work(&mut output)?;
        output.finish()?;
        Ok(value)
    }
}

/// # Carrying on from an earlier job
impl JobContext {
    /// Returns the cursor that the node's last success has [stored](crate::WithCursor).
    ///
    /// It is `None` on the first run, and if the cursor is that of a handler that the node had
    /// before it was edited.
    ///
    /// # Errors
    /// Fails if the store does, or if the cursor cannot be decoded. A damaged cursor never starts
    /// the work afresh.
    pub fn load_cursor<C: Cursor>(&self) -> Result<Option<C>, JobError> {
        let details = self.details();
        plimsoll_cursor::decode_for_node(self.cursor()?, details.logic(), || details.node_state())
    }

    /// Returns the node's cursor as raw JSON. Prefer [`load_cursor`](Self::load_cursor).
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn cursor(&self) -> Result<Option<Value>, JobError> {
        Ok(self.store().cursor(self.node())?)
    }

    /// Returns the value that was last [saved](Self::save_checkpoint) since the node's last
    /// success, under the same options and on the same inputs.
    ///
    /// # Errors
    /// Fails if the store does, or if the checkpoint is damaged or is not a `T`.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>, JobError> {
        checkpoints::load(self)
    }

    /// Stores a small value at once, for the next job to find if this one fails.
    ///
    /// The rows of a failed job are dropped, so this is for effects outside the store, such as the
    /// number of mails sent. Where to carry on after a success is the [cursor](crate::WithCursor).
    ///
    /// # Errors
    /// Fails if the store does, or if the job's lease has lapsed.
    pub fn save_checkpoint(&self, value: &impl Serialize) -> Result<(), JobError> {
        checkpoints::save(self, value)
    }
}

/// # Running
impl JobContext {
    /// Returns the node's name.
    pub fn node(&self) -> &str {
        &self.shared.job.spec.node
    }

    /// Returns the current time, from a clock that tests can move.
    pub fn now(&self) -> Timestamp {
        self.shared.host.clock().now()
    }

    /// Adds a line to the job's log, with the values of the project's variables masked.
    pub fn log(&self, line: &str) {
        self.shared.heartbeat.log(self.project().redact(line));
    }

    /// Reports how far the job has come, in any unit.
    pub fn progress(&self, done: u64, total: u64) {
        self.shared.heartbeat.set_progress(done, total);
        self.shared.host.progressed(&self.shared.job, done, total);
    }

    /// Shows that the job is alive, and checks that it is still wanted. Call it in any long loop
    /// that neither reads nor writes.
    ///
    /// A job fails if it shows no sign of life for its `stall_timeout`. Reading, writing, logging
    /// and reporting progress are such signs too.
    ///
    /// # Errors
    /// Fails if the job must stop, because it was canceled or has lost its lease.
    pub fn carry_on(&self) -> Result<(), JobError> {
        self.shared.heartbeat.beat()
    }

    /// Runs `work` on a thread where it may block. It is for [`run`](crate::Handler::run).
    ///
    /// # Errors
    /// Fails if `work` fails or panics.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let job = self.clone();
        tokio::task::spawn_blocking(move || work(&job))
            .await
            .map_err(JobError::permanent)?
    }
}

/// # Less common services
impl JobContext {
    /// Returns facts about the job: its id, task, start and logic, and its node's state.
    pub fn details(&self) -> Details<'_> {
        Details { job: self }
    }

    /// Returns the job's surroundings: scratch folders, redaction and the project's other tables.
    pub fn env(&self) -> Env<'_> {
        Env { job: self }
    }

    /// Returns the job's lease, to confirm before an effect outside the store.
    pub fn lease(&self) -> JobLease<'_> {
        JobLease { job: self }
    }

    /// Returns the means to delete the rows that a snapshot lacks, behind a circuit breaker.
    pub fn deletions(&self) -> Deletions<'_> {
        Deletions { job: self }
    }

    /// Returns what the node's rows depend on, for jobs that recompute only what has changed.
    pub fn dependencies(&self) -> Dependencies<'_> {
        Dependencies { job: self }
    }

    /// Returns the records that this node and others have written.
    pub fn records(&self) -> Records<'_> {
        Records { job: self }
    }

    /// Returns what nodes keep in other systems, such as replication slots.
    pub fn resources(&self) -> Resources<'_> {
        Resources { job: self }
    }

    /// Returns the loader for a source whose streams succeed and fail one by one.
    pub fn streams(&self) -> Streams<'_> {
        Streams { job: self }
    }

    /// Returns the steps of a historic scan, for a job whose [task](Details::task) is one.
    pub fn scan(&self) -> HistoricScan<'_> {
        HistoricScan { job: self }
    }

    /// Returns the means to have other workers do parts of the job.
    pub fn parts(&self) -> Parts<'_> {
        Parts { job: self }
    }

    /// Returns the partition that the job builds, with its calendar, if the node
    /// [runs once for each](crate::Description::builds_partitions).
    pub fn partition(&self) -> Option<(&Partition, &Calendar)> {
        let partition = self.shared.job.spec.scope.partition.as_ref()?;
        Some((partition, self.shared.calendar.as_ref()?))
    }

    /// Returns what had been [pushed](crate::Description::takes_pushes) to the node when the job
    /// started, oldest first.
    ///
    /// Each push comes with its position. Set `commit.last_consumed_push` in the
    /// [`Outcome`](crate::Outcome) to the position of the last one loaded, and the commit removes
    /// the pushes through that position.
    pub fn pushes(&self) -> impl Iterator<Item = Result<(u64, Push), JobError>> {
        pushes::waiting(self)
    }
}

impl JobContext {
    pub(crate) fn project(&self) -> &dyn ProjectView {
        self.shared.host.project()
    }

    pub(crate) fn store(&self) -> &dyn Store {
        self.shared.host.store().as_ref()
    }

    /// Returns the lease under which the store accepts the job's writes.
    pub(crate) fn store_lease(&self) -> Lease {
        self.shared.job.lease()
    }

    /// Has a view's handler compute its rows from this job's inputs.
    fn open_view(&self, name: &str) -> Result<InputReader, JobError> {
        let handler = self.project().handler(name);
        let handler = handler.ok_or_else(|| self.not_an_input(name))?;
        let (schema, rows) = handler
            .compute_view(self)
            .map_err(|error| error.map_message(|cause| format!("in the view {name}: {cause}")))?;

        let store = Arc::clone(self.shared.host.store());
        let reader = InputReader::from_rows(store, name, schema, rows)?;
        Ok(reader.for_job(&self.shared.heartbeat, &self.shared.zone))
    }

    fn not_an_input(&self, dataset: &str) -> JobError {
        JobError::permanent(format!(
            "{dataset} is not an input of {}; its handler must declare it with \
             `Description::reads`",
            self.node()
        ))
    }
}
