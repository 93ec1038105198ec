//! What a running job can reach: its pinned inputs behind their gates, and its own dataset.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use plimsoll_contract::{Change, Clock, Digest, Fact, Job, JobError, JobId, Outcome, Task, Timestamp};
use plimsoll_store::{NodeRecord, Store};

use crate::{InputReader, Observer, Output, Project, Table};

/// What every job of a process shares.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) observer: Arc<dyn Observer>,
}

/// A running job. Apart from [`blocking`](Self::blocking), its methods block: call them inside that.
#[derive(Clone)]
pub struct JobContext(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) job: Job,
    pub(crate) around: Surroundings,
    inputs: BTreeMap<String, InputReader>,
    previous: InputReader,
    /// In a rehearsal, what would have been written. The job then has no lease, cursor or earlier dataset.
    rehearsed: Option<Mutex<Vec<Change>>>,
}

impl JobContext {
    pub(crate) fn open(job: Job, around: Surroundings, is_rehearsal: bool) -> Result<Self, JobError> {
        let name = &job.spec.node;
        let node = around.project.dag().node(name).filter(|node| node.logic == job.spec.logic);
        let node = node.ok_or_else(|| {
            JobError::temporary(format!("{name} was planned from another version of the project"))
        })?;
        let mut inputs = BTreeMap::new();
        for input in &node.inputs {
            inputs.insert(
                input.dataset.clone(),
                InputReader::pinned(Arc::clone(&around.store), input, &job.spec.inputs)?,
            );
        }
        let previous = InputReader::open(Arc::clone(&around.store), name, job.base)?;
        Ok(Self(Arc::new(Inner {
            job,
            around,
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
        self.0.job.started_at
    }

    /// The time now.
    pub fn now(&self) -> Timestamp {
        self.0.around.clock.now()
    }

    /// One of the node's inputs.
    ///
    /// # Errors
    /// If the handler did not say that it reads that dataset.
    pub fn input(&self, dataset: &str) -> Result<&InputReader, JobError> {
        self.0
            .inputs
            .get(dataset)
            .ok_or_else(|| JobError::permanent(format!("{dataset} is not an input of {}", self.node())))
    }

    /// Every table of the project, by name, whether or not it is an input.
    pub fn tables(&self) -> &BTreeMap<String, Table> {
        self.0.around.project.tables()
    }

    /// All of the node's inputs.
    pub fn inputs(&self) -> impl Iterator<Item = &InputReader> {
        self.0.inputs.values()
    }

    /// The node's own dataset, as it was before this job.
    pub fn previous(&self) -> &InputReader {
        &self.0.previous
    }

    /// What the store knows of the node now.
    ///
    /// # Errors
    /// If the store fails.
    pub fn state(&self) -> Result<NodeRecord, JobError> {
        Ok(self.store().node(self.node())?)
    }

    /// The cursor that the node last committed.
    ///
    /// # Errors
    /// If the store fails.
    pub fn cursor(&self) -> Result<Option<serde_json::Value>, JobError> {
        Ok(if self.0.rehearsed.is_some() { None } else { self.store().cursor(self.node())? })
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
        Ok(self.store().readers(self.node(), facts)?)
    }

    /// Writes the node's own dataset and its records through `work`. Keys that it does not mention stay as they are.
    ///
    /// # Errors
    /// If `work` or the store fails, or the job's lease has lapsed.
    pub fn write<T>(&self, work: impl FnOnce(&mut Output<'_>) -> Result<T, JobError>) -> Result<T, JobError> {
        let mut output = Output::new(self);
        let value = work(&mut output)?;
        output.finish().map(|()| value)
    }

    /// Confirms that the job still holds its lease. Call it just before an effect outside the store.
    ///
    /// # Errors
    /// If it does not.
    pub fn confirm_lease(&self) -> Result<(), JobError> {
        Ok(self.store().renew(self.id())?)
    }

    /// Says how far the job has come, in any unit.
    pub fn progress(&self, done: u64, total: u64) {
        self.0.around.observer.progressed(&self.0.job, done, total);
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.around.store
    }

    /// Adds to, and takes, what a rehearsal has written. `None` if this is no rehearsal.
    pub(crate) fn rehearsed(&self) -> Option<MutexGuard<'_, Vec<Change>>> {
        Some(self.0.rehearsed.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Adds what the gates did, which no handler can forget or hide.
    pub(crate) fn account_for_gates(&self, outcome: &mut Outcome) {
        self.inputs().for_each(|input| input.account_for_gate(outcome));
    }
}
