//! Each call to the store as a transaction.

use std::collections::HashMap;

use plimsoll_contract::{
    Change, Deployment, Digest, Entity, Fact, Job, JobError, JobId, JobSpec, JobStatus, Outcome, Record, Row,
    Scan, SyncPayload, Version,
};

use super::SqliteStore;
use crate::{
    Admission, Dataset, NodeRecord, Position, RecordQuery, Revision, Store, StoreError, StoredRecord,
};

impl Store for SqliteStore {
    fn nodes(&self) -> Result<HashMap<String, NodeRecord>, StoreError> {
        self.read(|transaction| transaction.nodes("", None))
    }

    fn node(&self, name: &str) -> Result<NodeRecord, StoreError> {
        self.read(|transaction| {
            Ok(transaction.nodes("AND name = ?", Some(&name))?.remove(name).unwrap_or_default())
        })
    }

    fn start(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError> {
        let started = self.change(false, |transaction| transaction.start(spec, seen))?;
        Ok(started.map(|(job, lock)| {
            self.holders.keep(job.id, lock);
            job
        }))
    }

    fn renew(&self, job: JobId) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.renew(job).map(drop))
    }

    fn write(&self, job: JobId, changes: &[Change]) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.write(&transaction.locked(job)?, changes))
    }

    fn note_reads(&self, job: JobId, reads: &[(Fact, String)]) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.note_reads(&transaction.renew(job)?, reads))
    }

    fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>, StoreError> {
        self.read(|transaction| transaction.readers(node, facts))
    }

    fn commit(&self, job: JobId, outcome: Outcome) -> Result<Job, StoreError> {
        self.change(true, |transaction| transaction.commit(job, outcome)).inspect(|ended| {
            self.holders.release(job);
            self.prune(&ended.spec.node);
        })
    }

    fn fail(&self, job: JobId, error: JobError) -> Result<Job, StoreError> {
        let failed = self.change(false, |transaction| transaction.abandon(job, JobStatus::Failed, error));
        // Even if the failure could not be stored, others need not wait for this job.
        self.holders.release(job);
        failed.inspect(|ended| self.prune(&ended.spec.node))
    }

    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError> {
        self.read(|transaction| transaction.cursor(node))
    }

    fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError> {
        self.read(|transaction| transaction.dataset(transaction.published(name, version)?, version))
    }

    fn scan(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>, StoreError> {
        self.read(|transaction| {
            transaction.scan(transaction.published(name, version)?, version, after, limit)
        })
    }

    fn get(&self, name: &str, version: Version, keys: &[String]) -> Result<Vec<Option<Row>>, StoreError> {
        self.read(|transaction| transaction.get(transaction.published(name, version)?, version, keys))
    }

    fn changes(
        &self,
        name: &str,
        version: Version,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError> {
        self.read(|transaction| {
            transaction.changes(transaction.with_feed(name, version)?, version, after, limit)
        })
    }

    fn append(&self, job: JobId, records: &[Record]) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.append(&transaction.locked(job)?, records))
    }

    fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>, StoreError> {
        self.read(|transaction| transaction.records(query))
    }

    fn enqueue_scan(&self, node: &str, version: &str, logic: &Digest) -> Result<Admission, StoreError> {
        self.change(true, |transaction| transaction.enqueue_scan(node, version, logic))
    }

    fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError> {
        self.read(|transaction| transaction.scans())
    }

    fn set_up_sync(&self, job: JobId, payload: &SyncPayload) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.set_up_sync(&transaction.renew(job)?, payload))
    }

    fn stage(
        &self,
        job: JobId,
        rows: &[(String, Row)],
        checkpoint: &serde_json::Value,
    ) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.stage(&transaction.renew(job)?, rows, checkpoint))
    }

    fn staged(
        &self,
        job: JobId,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<(String, Row)>, StoreError> {
        self.read(|transaction| transaction.staged(job, after, limit))
    }

    fn take_lock(&self, job: JobId) -> Result<Option<Job>, StoreError> {
        self.change(false, |transaction| transaction.take_lock(transaction.renew(job)?))
    }

    fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError> {
        self.change(true, |transaction| transaction.deploy(node, deployment))
    }

    fn skip(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>, StoreError> {
        self.read(|transaction| {
            transaction.skip(transaction.published(name, version)?, version, after, count)
        })
    }

    fn index(&self, name: &str, version: Version, column: usize) -> Result<bool, StoreError> {
        let ready = self.read(|transaction| {
            transaction.ready_index(transaction.published(name, version)?, version, column)
        })?;
        Ok(ready.is_some()
            || self.change(false, |transaction| {
                transaction.extend_index(transaction.published(name, version)?, version, column)
            })?)
    }

    fn find(
        &self,
        name: &str,
        version: Version,
        column: usize,
        values: &[String],
        limit: usize,
    ) -> Result<Vec<Vec<Entity>>, StoreError> {
        self.read(|transaction| {
            transaction.find(transaction.published(name, version)?, version, column, values, limit)
        })
    }
}
