use std::thread::{self, JoinHandle};

use plimsoll_contract::{Change, DependencyKey, JobError, Record, Row, Window};
use plimsoll_store::StoreError;

use crate::JobContext;

/// A batch holds the store's write lock, so it is bounded in rows and in bytes.
const BATCH_ROWS: usize = 50_000;
const BATCH_BYTES: usize = 16 << 20;
/// Reads land all over their index, so a larger batch rewrites fewer pages.
const BATCH_READS: usize = 250_000;
const BATCH_RECORDS: usize = 2000;

/// Writes a job's own dataset, and its records. Nobody sees them until the job has succeeded.
pub struct Output<'a> {
    context: &'a JobContext,
    rows: Vec<Change>,
    bytes: usize,
    reads: Vec<(DependencyKey, String)>,
    records: Vec<Record>,
    /// Stores the batch of records before, with its rows, while the next is being made.
    storing: Option<JoinHandle<Result<(), StoreError>>>,
}

/// No write outlasts its output.
impl Drop for Output<'_> {
    fn drop(&mut self) {
        // The job has failed already.
        let _ = self.await_batch();
    }
}

#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the store does, or if the job's lease has lapsed"
)]
impl<'a> Output<'a> {
    pub(crate) fn new(context: &'a JobContext) -> Self {
        Self {
            context,
            rows: Vec::new(),
            bytes: 0,
            reads: Vec::new(),
            records: Vec::new(),
            storing: None,
        }
    }

    /// Sets a key's row, or with `None` deletes it.
    pub fn put(&mut self, key: String, row: Option<Row>) -> Result<(), JobError> {
        self.push(
            self.context.partition().map(|(own, _)| own.window),
            self.context.stored_key(key),
            row,
        )
    }

    /// Sets a key's row in a partition. It is for verdicts, which go where their entities are.
    pub fn put_in(
        &mut self,
        partition: Option<Window>,
        key: String,
        row: Row,
    ) -> Result<(), JobError> {
        self.push(partition, key, Some(row))
    }

    pub(super) fn push(
        &mut self,
        partition: Option<Window>,
        key: String,
        row: Option<Row>,
    ) -> Result<(), JobError> {
        self.context.carry_on()?;
        self.bytes += key.len() + row.as_ref().map_or(0, |row| row.as_bytes().len());
        let mut change = Change::new(key, row);
        change.partition = partition;
        self.rows.push(change);
        if self.rows.len() < BATCH_ROWS && self.bytes < BATCH_BYTES {
            Ok(())
        } else {
            self.flush_batch()
        }
    }

    /// Deletes each key that the dataset, or the job's partition of it, had before, unless `keep` says otherwise of its
    /// [stored form](JobContext::stored_key) or the node does not [track deletions](JobContext::tracks_deletions).
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) -> Result<(), JobError> {
        for page in self
            .context
            .previous()
            .pages()
            .take_while(|_| self.context.tracks_deletions())
        {
            page?
                .into_iter()
                .filter(|entity| !keep(&entity.key))
                .try_for_each(|entity| self.push(None, entity.key, None))?;
        }
        Ok(())
    }

    /// Adds a record to its stream.
    pub fn append(&mut self, record: Record) -> Result<(), JobError> {
        self.records.push(record);
        if self.records.len() < BATCH_RECORDS {
            Ok(())
        } else {
            self.send_batch()
        }
    }

    /// Notes that each key rests on a fact, for later jobs to find through [`JobContext::readers`].
    pub fn note_reads(&mut self, reads: Vec<(DependencyKey, String)>) -> Result<(), JobError> {
        self.reads.extend(reads);
        if self.reads.len() < BATCH_READS {
            Ok(())
        } else {
            self.flush_reads()
        }
    }

    pub(crate) fn finish(mut self) -> Result<(), JobError> {
        self.flush_reads()?;
        self.flush_batch()
    }

    fn flush_reads(&mut self) -> Result<(), JobError> {
        let mut reads = std::mem::take(&mut self.reads);
        if reads.is_empty() || self.context.rehearsed().is_some() {
            return Ok(());
        }
        reads.sort_unstable();
        Ok(self
            .context
            .store()
            .note_reads(self.context.lease(), &reads)?)
    }

    fn take_batch(&mut self) -> Batch {
        self.bytes = 0;
        Batch {
            rows: std::mem::take(&mut self.rows),
            records: std::mem::take(&mut self.records),
        }
    }

    /// Rows alone are made far faster than they are stored, so going on meanwhile would only keep other jobs from the lock.
    fn flush_batch(&mut self) -> Result<(), JobError> {
        self.await_batch()?;
        Ok(self.take_batch().store(self.context)?)
    }

    fn send_batch(&mut self) -> Result<(), JobError> {
        self.await_batch()?;
        let (job, batch) = (self.context.clone(), self.take_batch());
        self.storing = Some(
            thread::Builder::new()
                .spawn(move || batch.store(&job))
                .map_err(JobError::temporary)?,
        );
        Ok(())
    }

    fn await_batch(&mut self) -> Result<(), JobError> {
        let Some(storing) = self.storing.take() else {
            return Ok(());
        };
        Ok(storing
            .join()
            .map_err(|_| JobError::permanent("storing its output panicked"))??)
    }
}

struct Batch {
    rows: Vec<Change>,
    records: Vec<Record>,
}

impl Batch {
    fn store(mut self, job: &JobContext) -> Result<(), StoreError> {
        // Key order spares the index, and the sort is stable, so a key's last change stays last.
        self.rows.sort_by(|a, b| a.key.cmp(&b.key));
        if let Some(mut rehearsed) = job.rehearsed() {
            rehearsed.append(&mut self.rows);
            return Ok(());
        }
        if !self.rows.is_empty() {
            job.store().write(job.lease(), &self.rows)?;
        }
        if self.records.is_empty() {
            Ok(())
        } else {
            job.store().append(job.lease(), &self.records)
        }
    }
}
