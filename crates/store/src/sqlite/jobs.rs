//! Jobs, their leases and their commits.

use std::collections::HashMap;
use std::fs::File;

use plimsoll_contract::{Job, JobError, JobId, JobSpec, JobStatus, Outcome, Timestamp, Version};
use rusqlite::{OptionalExtension, params};

use super::{Fault, Result, Transaction};
use crate::{LEASE, NodeRecord, StoreError};

/// A job's row.
pub(super) struct Stored {
    pub(super) job: Job,
    pub(super) node: i64,
    lease_until: Option<i64>,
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
    pub(super) fn nodes(&self) -> Result<HashMap<String, NodeRecord>> {
        let mut query = self.db.prepare_cached(
            "SELECT name, version, coalesce(len, 0), last_job, last_success
             FROM nodes LEFT JOIN (SELECT node AS id, version, len FROM versions) USING (id, version) WHERE account = ?",
        )?;
        let mut nodes = HashMap::new();
        for row in query.query_map([&self.store.account], |row| {
            <(String, u32, i64, Option<i64>, Option<i64>)>::try_from(row)
        })? {
            let (name, version, len, last, last_success) = row?;
            let [last, last_success] =
                [last, last_success].map(|id| id.map(|id| self.job(JobId(id))).transpose());
            let (last, last_success) = (last?, last_success?.map(|stored| stored.job));
            let lease_until = last.as_ref().and_then(|stored| self.live_lease(stored));
            let last = last.map(|stored| stored.job);
            nodes.insert(
                name,
                NodeRecord {
                    version: Version(version),
                    len: len.unsigned_abs(),
                    last,
                    last_success,
                    lease_until,
                },
            );
        }
        Ok(nodes)
    }

    pub(super) fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>> {
        let sql = "SELECT cursor FROM nodes WHERE account = ? AND name = ? AND cursor IS NOT NULL";
        let cursor: Option<String> =
            self.db.query_row(sql, [&self.store.account, node], |row| row.get(0)).optional()?;
        Ok(cursor.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub(super) fn job(&self, id: JobId) -> Result<Stored> {
        let mut query = self.db.prepare_cached(
            "SELECT record, node, lease_until, changed, growth FROM jobs JOIN nodes ON nodes.id = node WHERE jobs.id = ? AND account = ?",
        )?;
        let row = query
            .query_row(params![id.0, self.store.account], |row| <(String, _, _, _, _)>::try_from(row))
            .optional()?;
        let (record, node, lease_until, changed, growth) =
            row.ok_or_else(|| Fault::Other(format!("there is no job {id}")))?;
        Ok(Stored { job: serde_json::from_str(&record)?, node, lease_until, changed, growth })
    }

    /// The file shows that the holder is alive. It is locked before anyone can see the job.
    pub(super) fn start(
        &self,
        spec: &JobSpec,
        after: Option<(JobId, JobStatus)>,
    ) -> Result<Option<(Job, File)>> {
        let (node, version, last): (i64, u32, Option<i64>) = self.db.query_row(
            "INSERT INTO nodes (account, name) VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING id, version, last_job",
            [&self.store.account, &spec.node],
            |row| row.try_into(),
        )?;
        let (last, now) = (last.map(|id| self.job(JobId(id))).transpose()?, self.store.clock.now());
        if last.as_ref().map(|last| (last.job.id, last.job.status)) != after {
            return Ok(None);
        }
        if let Some(running) = last.filter(|last| last.lease_until.is_some()) {
            if self.live_lease(&running).is_some_and(|until| until >= now) {
                return Ok(None);
            }
            self.fail(
                running.job.id,
                JobError::temporary("interrupted: its process ended, or its lease lapsed"),
            )?;
            self.store.holders.release(running.job.id);
        }
        self.db.execute("INSERT INTO jobs (node, record) VALUES (?, '')", [node])?;
        let job = Job::start(JobId(self.db.last_insert_rowid()), spec.clone(), Version(version), now);
        self.save(&job, Some(lease_from(now)))?;
        self.db.execute("UPDATE nodes SET last_job = ? WHERE id = ?", [job.id.0, node])?;
        self.pin(&job)?;
        let file = self.store.holders.acquire(job.id)?;
        Ok(Some((job, file)))
    }

    /// The fence: every write and commit passes here first.
    pub(super) fn renew(&self, id: JobId) -> Result<Stored> {
        let (stored, now) = (self.job(id)?, self.store.clock.now());
        if stored.lease_until.is_none_or(|until| until < now.as_millisecond()) {
            return Err(StoreError::LeaseLost(id).into());
        }
        self.db
            .prepare_cached("UPDATE jobs SET lease_until = ? WHERE id = ?")?
            .execute([lease_from(now), id.0])?;
        Ok(stored)
    }

    pub(super) fn commit(&self, id: JobId, mut outcome: Outcome) -> Result<Job> {
        let stored = self.renew(id)?;
        let (node, before) = (stored.node, self.dataset(stored.node, stored.job.base)?);
        let schema = outcome.schema.take().unwrap_or_else(|| before.schema.clone());
        if stored.changed > 0 || schema != before.schema {
            let (version, len) = (stored.pending().0, before.len.cast_signed() + stored.growth);
            self.db.execute(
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
            self.db.execute("UPDATE nodes SET version = ? WHERE id = ?", params![version, node])?;
        }
        self.db
            .execute("DELETE FROM pins WHERE job = (SELECT last_success FROM nodes WHERE id = ?)", [node])?;
        self.drop_reads(&stored, &std::mem::take(&mut outcome.outdated))?;
        let cursor = outcome.cursor.take().map(|cursor| cursor.to_string());
        self.db.execute(
            "UPDATE nodes SET last_success = ?, cursor = coalesce(?, cursor) WHERE id = ?",
            params![id.0, cursor, node],
        )?;
        outcome.written += stored.changed.unsigned_abs();
        let mut job = stored.job;
        (job.status, job.outcome) = (outcome.status(), outcome);
        self.end(job)
    }

    pub(super) fn fail(&self, id: JobId, error: JobError) -> Result<Job> {
        let stored = self.job(id)?;
        if stored.lease_until.is_none() {
            return Ok(stored.job);
        }
        self.db.execute(
            "DELETE FROM entities WHERE node = ? AND version = ?",
            params![stored.node, stored.pending().0],
        )?;
        self.unpin(id)?;
        let mut job = stored.job;
        (job.status, job.error) = (JobStatus::Failed, Some(error));
        self.end(job)
    }

    fn end(&self, mut job: Job) -> Result<Job> {
        job.ended_at = Some(self.store.clock.now());
        self.save(&job, None).map(|()| job)
    }

    fn save(&self, job: &Job, lease_until: Option<i64>) -> Result<()> {
        let record = serde_json::to_string(job)?;
        self.db.execute(
            "UPDATE jobs SET record = ?, lease_until = ? WHERE id = ?",
            params![record, lease_until, job.id.0],
        )?;
        Ok(())
    }

    fn live_lease(&self, stored: &Stored) -> Option<Timestamp> {
        Timestamp::from_millisecond(
            stored.lease_until.filter(|_| !self.store.holders.is_gone(stored.job.id))?,
        )
        .ok()
    }
}

fn lease_from(now: Timestamp) -> i64 {
    now.as_millisecond() + LEASE.as_millis() as i64
}
