//! A job's way from its queue to a worker, and back.

use std::fs::File;

use plimsoll_contract::{Job, JobError, JobId, JobSpec, JobStatus, Lease, Revision, Task, Timestamp};
use rusqlite::{OptionalExtension, params};

use super::jobs::{CANCELED, Stored};
use super::{Result, Transaction};
use crate::{Claim, JobQuery};

impl Transaction<'_> {
    pub(super) fn enqueue(&self, spec: &JobSpec, seen: Revision) -> Result<Option<Job>> {
        let node = self.node_named(&spec.node)?;
        let is_next = spec.follows.is_some()
            && [node.last_job, node.last_success] == [spec.follows; 2]
            && !self.agenda(node.id)?.paused;
        if node.revision != seen && !is_next || self.is_alive(node.last_job)? {
            return Ok(None);
        }
        let is_free = match spec.task {
            Task::Scan(_) => self.is_queue_free()?,
            _ => !self.scan_wants_lock(&node)?,
        };
        if !is_free || !self.is_watchable(spec)? {
            return Ok(None);
        }
        self.execute(
            "INSERT INTO jobs (node, queue, status, record) VALUES (?, ?, '', '')",
            params![node.id, spec.queue().to_string()],
        )?;
        let job = Job::queued(
            JobId(self.db.last_insert_rowid()),
            spec.clone(),
            node.version,
            self.store.clock.now(),
        );
        self.pin(&job)?;
        self.watch(node.id, &job)?;
        match spec.task {
            Task::Scan(scan) => self.start_scan(node.id, scan, &job)?,
            _ => self.execute("UPDATE nodes SET last_job = ? WHERE id = ?", [job.id.0, node.id])?,
        }
        self.amend_agenda(node.id, |agenda| agenda.job_queued(&job))?;
        self.save(node.id, &job).map(|()| Some(job))
    }

    pub(super) fn claimable(&self, claim: Claim) -> Result<Option<JobId>> {
        let (condition, value) = match claim {
            Claim::Next(queue) => ("queue", rusqlite::types::Value::from(queue.to_string())),
            Claim::Job(id) => ("jobs.id", id.0.into()),
        };
        let mut query = self.db.prepare_cached(&format!(
            "SELECT jobs.id FROM jobs CROSS JOIN nodes ON nodes.id = node
             WHERE {condition} = ? AND not_before NOT NULL AND not_before <= ? AND account = ? ORDER BY jobs.id LIMIT 1"
        ))?;
        let values = params![value, self.store.clock.now().as_millisecond(), self.store.account];
        Ok(query.query_row(values, |row| row.get(0)).optional()?.map(JobId))
    }

    /// The file shows that the holder is alive. It is locked before anyone can see the claim.
    pub(super) fn claim(&self, claim: Claim) -> Result<Option<(Job, File)>> {
        let Some(id) = self.claimable(claim)? else { return Ok(None) };
        let Stored { mut job, node, .. } = self.job(id)?;
        (job.status, job.attempt, job.not_before, job.error) =
            (JobStatus::Pending, job.attempt + 1, None, None);
        self.extend_lease(id)?;
        self.save(node, &job)?;
        let file = self.store.holders.acquire(job.lease())?;
        Ok(Some((job, file)))
    }

    pub(super) fn begin(&self, lease: Lease) -> Result<Job> {
        let Stored { mut job, node, .. } = self.renew(lease)?;
        (job.status, job.started_at) = (JobStatus::Running, Some(self.store.clock.now()));
        self.save(node, &job).map(|()| job)
    }

    pub(super) fn retry(&self, mut stored: Stored, error: JobError, not_before: Timestamp) -> Result<Job> {
        if stored.job.cancel_requested_at.is_some() {
            return self.fail(stored, error);
        }
        self.discard(&stored)?;
        let job = &mut stored.job;
        self.log(
            job.id,
            &[format!("attempt {} failed: {error}; the next is at {not_before:.0}", job.attempt)],
        )?;
        (job.status, job.error, job.not_before, job.lease_until) =
            (JobStatus::Queued, Some(error), Some(not_before), None);
        self.save(stored.node, &stored.job).map(|()| stored.job)
    }

    pub(super) fn cancel(&self, id: JobId) -> Result<Option<Job>> {
        let Some(mut stored) = self.find_job(id)? else { return Ok(None) };
        match stored.job.status {
            JobStatus::Queued | JobStatus::Pending => {
                return self.cancel_now(stored, JobError::permanent(CANCELED)).map(Some);
            }
            JobStatus::Running => {
                stored.job.cancel_requested_at.get_or_insert(self.store.clock.now());
                self.save(stored.node, &stored.job)?;
                self.is_alive(Some(id))?;
            }
            _ => {}
        }
        Ok(Some(self.job(id)?.job))
    }

    pub(super) fn withdraw(&self, id: JobId, reason: &str) -> Result<()> {
        let queued = self.find_job(id)?.filter(|stored| stored.job.status == JobStatus::Queued);
        queued.map_or(Ok(()), |stored| {
            self.cancel_now(stored, JobError::interrupted(format!("withdrawn: {reason}"))).map(drop)
        })
    }

    /// The claimed jobs that are lost.
    pub(super) fn lost(&self) -> Result<Vec<JobId>> {
        let sql = "SELECT jobs.id FROM jobs INDEXED BY jobs_leased CROSS JOIN nodes ON nodes.id = node WHERE lease_until NOT NULL AND account = ?";
        let (mut query, mut lost) = (self.db.prepare_cached(sql)?, Vec::new());
        for id in query.query_map([&self.store.account], |row| row.get(0).map(JobId))? {
            let job = self.job(id?)?.job;
            lost.extend(self.loss(&job).map(|_| job.id));
        }
        Ok(lost)
    }

    pub(super) fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>> {
        let mut select = self.db.prepare_cached(
            "SELECT jobs.id FROM jobs CROSS JOIN nodes ON nodes.id = node WHERE jobs.id > ?1 AND jobs.id < ?5 AND account = ?2
             AND name = coalesce(?3, name) AND (?4 = '' OR instr(?4, status) OR lease_until NOT NULL) ORDER BY jobs.id DESC",
        )?;
        let statuses = String::from_iter(query.statuses.iter().map(JobStatus::to_string));
        let values = params![
            query.after.map_or(0, |id| id.0),
            self.store.account,
            query.node,
            statuses,
            query.before.map_or(i64::MAX, |id| id.0)
        ];
        let jobs =
            select.query_and_then(values, |row| Ok(self.as_seen(self.job(JobId(row.get(0)?))?.job)))?;
        let is_wanted = |job: &Job| query.statuses.is_empty() || query.statuses.contains(&job.status);
        let wanted = jobs.filter(|job: &Result<Job>| job.as_ref().map_or(true, is_wanted));
        wanted.take(query.limit.map_or(usize::MAX, |limit| limit as usize)).collect()
    }
}
