//! Each call to the store as a transaction.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use plimsoll_contract::{
    Change, Control, DependencyKey, Deployment, Entity, Job, JobError, JobId, JobSpec, Lease,
    NodeState, Outcome, Record, Revision, Row, Scan, ScanTarget, StreamHealth, SyncPayload,
    Timestamp, Version, Window,
};

use super::{SqlStore, values};
use crate::{
    Admission, Claim, CompletenessUpdate, Dataset, DatasetReader, DatasetWriter, DependencyStore,
    DocumentStore, Edit, JobMonitor, JobQuery, JobQueue, Location, LogLine, NodeStore, Position,
    Push, PushInbox, RecordQuery, RecordStore, ScanQueue, StoreError, StoredPush, StoredRecord,
};

impl NodeStore for SqlStore {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.read(|transaction| transaction.revision())
    }

    fn nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>, StoreError> {
        self.read_jobs(|transaction| {
            transaction.nodes(
                "account COLLATE BINARY = ? AND revision > ?",
                since.0.into(),
            )
        })
    }

    fn node(&self, name: &str) -> Result<NodeState, StoreError> {
        self.read_jobs(|transaction| transaction.state(name))
    }

    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError> {
        self.read(|transaction| transaction.cursor(node))
    }

    fn control(&self, node: &str, control: &Control) -> Result<NodeState, StoreError> {
        self.change(true, |transaction| transaction.control(node, control))
    }

    fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError> {
        self.change(true, |transaction| transaction.deploy(node, deployment))
    }

    fn advance_completeness(&self, nodes: &[CompletenessUpdate]) -> Result<(), StoreError> {
        self.change(false, |own| {
            nodes
                .iter()
                .try_for_each(|update| own.advance(&update.node, update.seen, &update.completeness))
        })
    }

    fn rename_node(&self, old: &str, new: &str) -> Result<(), StoreError> {
        self.change(true, |transaction| transaction.rename_node(old, new))
    }

    fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<(), StoreError> {
        self.change(true, |transaction| transaction.drop_node(name, retractions))?;
        // The node is gone either way. If the disk has no room for a rewrite, later rows use its pages.
        let _ = self.backend.reclaim_space();
        Ok(())
    }
}

impl JobQueue for SqlStore {
    fn enqueue(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>, StoreError> {
        self.change(false, |transaction| transaction.enqueue(spec, seen))
    }

    fn claim(&self, claim: Claim) -> Result<Option<Job>, StoreError> {
        // An idle worker takes no lock.
        if !self.is_busy.load(Ordering::Relaxed)
            && self
                .read(|transaction| transaction.claimable(claim))?
                .is_none()
        {
            return Ok(None);
        }
        let mut held = None;
        self.change(false, |own| own.claim(claim, &mut held))
            .inspect(|job| self.is_busy.store(job.is_some(), Ordering::Relaxed))
            .inspect_err(|_| {
                held.into_iter()
                    .for_each(|lease| self.backend.release(lease))
            })
    }

    fn begin(&self, lease: Lease) -> Result<Job, StoreError> {
        self.change(false, |transaction| transaction.begin(lease))
    }

    fn renew(&self, lease: Lease) -> Result<(), StoreError> {
        self.work(|transaction| transaction.renew(lease).map(drop))
    }

    fn commit(&self, lease: Lease, outcome: Outcome) -> Result<Job, StoreError> {
        let (ended, has_more) = self.change(true, |own| {
            let ended = own.commit(lease, outcome)?;
            own.prune_jobs(&ended.spec.node)
                .map(|has_more| (ended, has_more))
        })?;
        self.backend.release(lease);
        if has_more {
            self.prune(&ended.spec.node);
        }
        Ok(ended)
    }

    fn fail(&self, lease: Lease, error: JobError) -> Result<Job, StoreError> {
        self.give_up(lease, |transaction, stored| transaction.fail(stored, error))
    }

    fn retry(
        &self,
        lease: Lease,
        error: JobError,
        not_before: Timestamp,
    ) -> Result<Job, StoreError> {
        self.give_up(lease, |transaction, stored| {
            transaction.retry(stored, error, not_before)
        })
    }

    fn cancel(&self, job: JobId) -> Result<Option<Job>, StoreError> {
        self.change(true, |transaction| transaction.cancel(job))
    }

    fn withdraw(&self, job: JobId, reason: &str) -> Result<(), StoreError> {
        self.change(false, |transaction| transaction.withdraw(job, reason))
    }

    fn reap(&self) -> Result<Vec<Job>, StoreError> {
        let mut reaped = Vec::new();
        for id in self.read(|transaction| transaction.lost())? {
            let job = self
                .change(false, |transaction| {
                    transaction
                        .is_alive(Some(id))
                        .and_then(|_| transaction.job(id))
                })?
                .job;
            // What was read may have been older than a commit.
            if job.failure().is_some() {
                self.prune(&job.spec.node);
                reaped.push(job);
            }
        }
        Ok(reaped)
    }
}

impl JobMonitor for SqlStore {
    fn job(&self, job: JobId) -> Result<Option<Job>, StoreError> {
        self.read_jobs(|transaction| {
            Ok(transaction
                .find_job(job)?
                .map(|stored| transaction.as_seen(stored)))
        })
    }

    fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>, StoreError> {
        self.read_jobs(|transaction| transaction.jobs(query))
    }

    fn logs(&self, job: JobId) -> Result<Vec<LogLine>, StoreError> {
        self.read(|transaction| transaction.logs(job))
    }

    fn log(&self, job: JobId, lines: &[String]) -> Result<(), StoreError> {
        self.work(|transaction| transaction.log(job, lines))
    }

    fn note_progress(&self, lease: Lease, done: u64, total: u64) -> Result<(), StoreError> {
        self.work(|own| {
            own.renew(lease).and_then(|_| {
                own.execute(
                    "UPDATE jobs SET progress = ? WHERE id = ?",
                    values![format!("[{done},{total}]"), lease.job.0],
                )
            })
        })
    }

    fn note_stream(
        &self,
        lease: Lease,
        stream: &str,
        health: Option<StreamHealth>,
    ) -> Result<(), StoreError> {
        self.change(false, |transaction| {
            transaction.amend_agenda(transaction.renew(lease)?.node, |agenda| {
                agenda.streams.remove(stream);
                agenda
                    .streams
                    .extend(health.map(|health| (stream.into(), health)));
            })
        })
    }
}

impl DatasetReader for SqlStore {
    fn dataset(&self, name: &str, version: Version) -> Result<Dataset, StoreError> {
        self.read(|transaction| transaction.dataset(transaction.published(name, version)?))
    }

    fn scan(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>, StoreError> {
        self.read(|transaction| {
            transaction
                .db
                .scan(transaction.published(name, version)?, after, limit)
        })
    }

    fn skip(
        &self,
        name: &str,
        version: Version,
        after: Option<String>,
        count: u32,
    ) -> Result<Option<String>, StoreError> {
        self.read(|transaction| {
            transaction
                .db
                .skip(transaction.published(name, version)?, after, count)
        })
    }

    fn get(
        &self,
        name: &str,
        version: Version,
        keys: &[String],
    ) -> Result<Vec<Option<Row>>, StoreError> {
        self.read(|transaction| {
            transaction
                .db
                .get(transaction.published(name, version)?, keys)
        })
    }

    fn locate(
        &self,
        name: &str,
        version: Version,
        keys: &[String],
    ) -> Result<Vec<Option<Location>>, StoreError> {
        self.read(|own| own.db.locate(own.published(name, version)?, keys))
    }

    fn changes(
        &self,
        name: &str,
        version: Version,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError> {
        self.read(|transaction| {
            transaction
                .db
                .changes(transaction.with_feed(name, version)?, after, limit)
        })
    }

    fn partitions(&self, name: &str, range: Window) -> Result<Vec<Window>, StoreError> {
        self.read(|own| own.partitions(own.id_of(name)?, range))
    }

    fn scan_partition(
        &self,
        name: &str,
        version: Version,
        partition: Window,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<Entity>, StoreError> {
        self.read(|own| own.scan_partition(own.published(name, version)?, partition, after, limit))
    }

    fn index(&self, name: &str, version: Version, column: usize) -> Result<bool, StoreError> {
        let ready = self.read(|transaction| {
            transaction.ready_index(transaction.published(name, version)?, column)
        })?;
        Ok(ready.is_some()
            || self.work(|transaction| {
                transaction.extend_index(transaction.published(name, version)?, column)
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
            transaction.find(transaction.published(name, version)?, column, values, limit)
        })
    }
}

impl DatasetWriter for SqlStore {
    fn write(&self, lease: Lease, changes: &[Change]) -> Result<(), StoreError> {
        self.in_slices(
            lease,
            |own, lease| own.locked(lease),
            changes,
            |own, job, slice| own.write(job, slice),
        )
    }

    fn assign(&self, lease: Lease, keys: &[(String, Option<Window>)]) -> Result<(), StoreError> {
        self.in_slices(
            lease,
            |own, lease| own.locked(lease),
            keys,
            |own, job, slice| own.assign(job, slice),
        )
    }

    fn pending(
        &self,
        lease: Lease,
        after: Position,
        limit: u32,
    ) -> Result<Vec<(Position, Change)>, StoreError> {
        self.read(|own| {
            own.db.changes(
                own.leased(lease)?
                    .ok_or(StoreError::LeaseLost(lease.job))?
                    .pending(),
                after,
                limit,
            )
        })
    }
}

impl DependencyStore for SqlStore {
    fn note_reads(
        &self,
        lease: Lease,
        reads: &[(DependencyKey, String)],
    ) -> Result<(), StoreError> {
        self.in_slices(
            lease,
            |own, lease| own.renew(lease),
            reads,
            |own, job, slice| own.note_reads(job, slice),
        )
    }

    fn readers(
        &self,
        node: &str,
        facts: &[DependencyKey],
    ) -> Result<Vec<(DependencyKey, String)>, StoreError> {
        self.read(|transaction| transaction.readers(node, facts))
    }
}

impl ScanQueue for SqlStore {
    fn enqueue_scan(&self, node: &str, target: &ScanTarget) -> Result<Admission, StoreError> {
        self.change(true, |transaction| transaction.enqueue_scan(node, target))
    }

    fn scans(&self) -> Result<Vec<(String, Scan)>, StoreError> {
        self.read(|transaction| transaction.scans())
    }

    fn set_up_sync(&self, lease: Lease, payload: &SyncPayload) -> Result<(), StoreError> {
        self.change(false, |transaction| {
            transaction.set_up_sync(&transaction.renew(lease)?, payload)
        })
    }

    fn stage(
        &self,
        lease: Lease,
        rows: &[(String, Row)],
        checkpoint: &serde_json::Value,
    ) -> Result<(), StoreError> {
        // Rows past the checkpoint are only staged again.
        self.in_slices(
            lease,
            |own, lease| own.renew(lease),
            rows,
            |own, job, slice| own.stage(job, slice),
        )?;
        if checkpoint.is_null() {
            return Ok(());
        }
        self.change(false, |transaction| {
            transaction.set_checkpoint(&transaction.renew(lease)?, checkpoint)
        })
    }

    fn staged(
        &self,
        lease: Lease,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<(String, Row)>, StoreError> {
        self.read(|transaction| transaction.staged(lease.job, after, limit))
    }

    fn take_lock(&self, lease: Lease) -> Result<Option<Job>, StoreError> {
        self.change(false, |transaction| {
            transaction.take_lock(transaction.renew(lease)?)
        })
    }
}

impl RecordStore for SqlStore {
    fn append(&self, lease: Lease, records: &[Record]) -> Result<(), StoreError> {
        self.in_slices(
            lease,
            |own, lease| own.locked(lease),
            records,
            |own, job, slice| own.append(job, slice),
        )
    }

    fn put_records(&self, records: &[Record]) -> Result<(), StoreError> {
        self.change(true, |transaction| transaction.put_records(records))
            .inspect(|()| self.prune(""))
    }

    fn stream(&self, name: &str, since: Timestamp) -> Result<crate::Stream, StoreError> {
        self.read(|transaction| transaction.stream(name, since))
    }

    fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>, StoreError> {
        self.read(|transaction| transaction.records(query))
    }
}

impl DocumentStore for SqlStore {
    fn documents(
        &self,
        shelf: &str,
        from: &str,
        limit: u32,
    ) -> Result<Vec<(String, serde_json::Value)>, StoreError> {
        self.read(|own| own.documents(shelf, from, limit))
    }

    fn edit(&self, edits: &[Edit]) -> Result<bool, StoreError> {
        self.change(true, |own| own.edit(edits))
    }
}

impl PushInbox for SqlStore {
    fn push(&self, node: &str, push: &Push, edits: &[Edit]) -> Result<bool, StoreError> {
        self.change(true, |own| own.push(node, push, edits))
    }

    fn next_push(&self, node: &str, after: u64) -> Result<Option<StoredPush>, StoreError> {
        self.read(|own| {
            Ok(own
                .pushed(node, after)?
                .map(|(position, received_at, push)| StoredPush {
                    position,
                    received_at,
                    push,
                }))
        })
    }
}
