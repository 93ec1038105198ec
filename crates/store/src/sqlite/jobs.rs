//! Jobs, their leases and their commits.

use std::fs::File;

use plimsoll_contract::{Job, JobError, JobId, JobSpec, JobStatus, Outcome, Task, Timestamp, Version};
use rusqlite::{OptionalExtension, params};

use super::{Fault, Result, Transaction};
use crate::{LEASE, Revision, StoreError};

/// A job's row.
pub(super) struct Stored {
    pub(super) job: Job,
    pub(super) node: i64,
    lease_until: Option<i64>,
    holds_lock: bool,
    changed: i64,
    growth: i64,
}

impl Stored {
    /// The version that its commit will publish.
    pub(super) fn pending(&self) -> Version {
        Version(self.job.base.0 + 1)
    }
}

impl Transaction<'_> {
    pub(super) fn job(&self, id: JobId) -> Result<Stored> {
        let mut query = self.db.prepare_cached(
            "SELECT record, node, lease_until, last_job IS jobs.id, changed, growth
             FROM jobs JOIN nodes ON nodes.id = node WHERE jobs.id = ? AND account = ?",
        )?;
        let row = query
            .query_row(params![id.0, self.store.account], |row| <(String, _, _, _, _, _)>::try_from(row))
            .optional()?;
        let (record, node, lease_until, holds_lock, changed, growth) =
            row.ok_or_else(|| Fault::Other(format!("there is no job {id}")))?;
        Ok(Stored { job: serde_json::from_str(&record)?, node, lease_until, holds_lock, changed, growth })
    }

    /// The file shows that the holder is alive. It is locked before anyone can see the job.
    pub(super) fn start(&self, spec: &JobSpec, seen: Revision) -> Result<Option<(Job, File)>> {
        let node = self.node_named(&spec.node)?;
        if node.revision != seen || self.is_alive(node.last_job)? {
            return Ok(None);
        }
        let is_free = match spec.task {
            Task::Scan(_) => self.is_queue_free()?,
            _ => !self.scan_wants_lock(&node)?,
        };
        if !is_free {
            return Ok(None);
        }
        self.execute("INSERT INTO jobs (node, record) VALUES (?, '')", [node.id])?;
        let id = JobId(self.db.last_insert_rowid());
        let job = Job::start(id, spec.clone(), node.version, self.store.clock.now());
        self.save(&job)?;
        self.extend_lease(id)?;
        self.pin(&job)?;
        match spec.task {
            Task::Scan(scan) => self.start_scan(node.id, scan, &job)?,
            _ => self.execute("UPDATE nodes SET last_job = ? WHERE id = ?", [id.0, node.id])?,
        }
        self.touch(node.id)?;
        Ok(Some((job, self.store.holders.acquire(id)?)))
    }

    /// Whether the job is running under a lease. One that has lost its lease is failed.
    pub(super) fn is_alive(&self, job: Option<JobId>) -> Result<bool> {
        let Some(running) = job.map(|id| self.job(id)).transpose()?.filter(|job| job.lease_until.is_some())
        else {
            return Ok(false);
        };
        if self.live_lease(&running).is_some_and(|until| until >= self.store.clock.now()) {
            return Ok(true);
        }
        let error = JobError::temporary("interrupted: its process ended, or its lease lapsed");
        self.abandon(running.job.id, JobStatus::Failed, error)?;
        self.store.holders.release(running.job.id);
        Ok(false)
    }

    /// The fence: every write and commit passes here first.
    pub(super) fn renew(&self, id: JobId) -> Result<Stored> {
        let stored = self.job(id)?;
        if stored.lease_until.is_none_or(|until| until < self.store.clock.now().as_millisecond()) {
            return Err(StoreError::LeaseLost(id).into());
        }
        self.extend_lease(id).map(|()| stored)
    }

    /// As [`renew`](Self::renew), for what needs the node's lock too.
    pub(super) fn locked(&self, id: JobId) -> Result<Stored> {
        Ok(Some(self.renew(id)?).filter(|stored| stored.holds_lock).ok_or(StoreError::NotLocked(id))?)
    }

    fn extend_lease(&self, id: JobId) -> Result<()> {
        let until = self.store.clock.now().as_millisecond() + LEASE.as_millis() as i64;
        self.execute("UPDATE jobs SET lease_until = ? WHERE id = ?", [until, id.0])
    }

    pub(super) fn commit(&self, id: JobId, mut outcome: Outcome) -> Result<Job> {
        let stored = self.locked(id)?;
        let (node, before) = (stored.node, self.dataset(stored.node, stored.job.base)?);
        let schema = outcome.schema.take().unwrap_or_else(|| before.schema.clone());
        if stored.changed > 0 || schema != before.schema {
            let (version, len) = (stored.pending().0, before.len.cast_signed() + stored.growth);
            self.execute(
                "INSERT INTO versions (node, version, job, as_of, len, schema) VALUES (?, ?, ?, ?, ?, ?)",
                params![
                    node,
                    version,
                    id.0,
                    stored.job.started_at.as_millisecond(),
                    len,
                    serde_json::to_string(&schema)?
                ],
            )?;
            self.execute("UPDATE nodes SET version = ? WHERE id = ?", params![version, node])?;
        }
        self.publish_records(&stored)?;
        self.execute("DELETE FROM pins WHERE job = (SELECT last_success FROM nodes WHERE id = ?)", [node])?;
        self.drop_reads(&stored, &std::mem::take(&mut outcome.outdated))?;
        let cursor = outcome.cursor.take().map(|cursor| cursor.to_string());
        self.execute(
            "UPDATE nodes SET last_success = ?, cursor = coalesce(?, cursor) WHERE id = ?",
            params![id.0, cursor, node],
        )?;
        outcome.written += stored.changed.unsigned_abs();
        let mut job = stored.job;
        (job.status, job.outcome) = (outcome.status(), outcome);
        self.end(node, job)
    }

    /// Ends a job without success.
    pub(super) fn abandon(&self, id: JobId, status: JobStatus, error: JobError) -> Result<Job> {
        let stored = self.job(id)?;
        if stored.lease_until.is_none() {
            return Ok(stored.job);
        }
        // The pending version is the lock holder's.
        if stored.holds_lock {
            self.execute(
                "DELETE FROM entities WHERE node = ? AND version = ?",
                params![stored.node, stored.pending().0],
            )?;
            self.execute("DELETE FROM records WHERE job = ?", [id.0])?;
        }
        let mut job = stored.job;
        if !matches!(job.spec.task, Task::Scan(_)) {
            self.unpin(id)?;
        }
        (job.status, job.error) = (status, Some(error));
        self.end(stored.node, job)
    }

    fn end(&self, node: i64, mut job: Job) -> Result<Job> {
        let now = self.store.clock.now();
        job.ended_at = Some(now);
        self.save(&job)?;
        self.execute(
            "UPDATE jobs SET lease_until = NULL, ended_at = ? WHERE id = ?",
            [now.as_millisecond(), job.id.0],
        )?;
        if let Task::Scan(_) = job.spec.task {
            self.end_scan(&job)?;
        }
        self.touch(node).map(|()| job)
    }

    pub(super) fn save(&self, job: &Job) -> Result<()> {
        self.execute(
            "UPDATE jobs SET record = ? WHERE id = ?",
            params![serde_json::to_string(job)?, job.id.0],
        )
    }

    pub(super) fn live_lease(&self, stored: &Stored) -> Option<Timestamp> {
        let until = stored.lease_until.filter(|_| !self.store.holders.is_gone(stored.job.id))?;
        Timestamp::from_millisecond(until).ok()
    }
}
