//! A job's way from its queue to a worker, and back.

use plimsoll_contract::{
    Job, JobError, JobId, JobSpec, JobStatus, Lease, Revision, Task, Timestamp,
};

use super::jobs::{CANCELED, JOB, LEASE_MS, Stored};
use super::{Result, Transaction, Value, values};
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
        let id = self.one(
            "INSERT INTO jobs (node, queue, status, record) VALUES (?, ?, '', '') RETURNING id",
            values![node.id, spec.queue().to_string()],
        )?;
        let job = Job::queued(
            JobId(id),
            spec.clone(),
            node.version,
            self.store.clock.now(),
        );
        self.pin(&job)?;
        self.watch(node.id, &job)?;
        match spec.task {
            Task::Scan(scan) => self.start_scan(node.id, scan, &job)?,
            _ => self.execute(
                "UPDATE nodes SET last_job = ? WHERE id = ?",
                values![job.id.0, node.id],
            )?,
        }
        self.amend_agenda(node.id, |agenda| agenda.job_queued(&job))?;
        self.save(node.id, &job).map(|()| Some(job))
    }

    pub(super) fn claimable(&self, claim: Claim) -> Result<Option<Stored>> {
        let (condition, value) = match claim {
            Claim::Next(queue) => ("queue", Value::from(queue.to_string())),
            Claim::Job(id) => ("jobs.id", id.0.into()),
        };
        let sql = format!(
            "{JOB} WHERE {condition} = ? AND not_before IS NOT NULL AND not_before <= ? AND account = ? ORDER BY jobs.id LIMIT 1"
        );
        self.first(&sql, values![value, self.now(), self.account])?
            .map(|cells| self.stored(cells))
            .transpose()
    }

    /// `held` is set to the lease that it holds, which must be released if the claim is not committed.
    pub(super) fn claim(&self, claim: Claim, held: &mut Option<Lease>) -> Result<Option<Job>> {
        let Some(Stored { mut job, node, .. }) = self.claimable(claim)? else {
            return Ok(None);
        };
        (job.status, job.attempt, job.not_before, job.error) =
            (JobStatus::Pending, job.attempt + 1, None, None);
        let holder = self
            .store
            .backend
            .hold(self.db, *held.insert(job.lease()))?;
        self.execute(
            "UPDATE jobs SET holder = ?, lease_until = lease_clock() + ? WHERE id = ?",
            values![holder, LEASE_MS, job.id.0],
        )?;
        self.save(node, &job).map(|()| Some(job))
    }

    pub(super) fn begin(&self, lease: Lease) -> Result<Job> {
        let Stored { mut job, node, .. } = self.renew(lease)?;
        (job.status, job.started_at) = (JobStatus::Running, Some(self.store.clock.now()));
        self.save(node, &job).map(|()| job)
    }

    pub(super) fn retry(
        &self,
        mut stored: Stored,
        error: JobError,
        not_before: Timestamp,
    ) -> Result<Job> {
        if stored.job.cancel_requested_at.is_some() {
            return self.fail(stored, error);
        }
        self.discard(&stored)?;
        let job = &mut stored.job;
        self.log(
            job.id,
            &[format!(
                "attempt {} failed: {error}; the next is at {not_before:.0}",
                job.attempt
            )],
        )?;
        (job.status, job.error, job.not_before, job.lease_until) =
            (JobStatus::Queued, Some(error), Some(not_before), None);
        self.save(stored.node, &stored.job).map(|()| stored.job)
    }

    pub(super) fn cancel(&self, id: JobId) -> Result<Option<Job>> {
        let Some(mut stored) = self.find_job(id)? else {
            return Ok(None);
        };
        match stored.job.status {
            JobStatus::Queued | JobStatus::Pending => {
                return self
                    .cancel_now(stored, JobError::permanent(CANCELED))
                    .map(Some);
            }
            JobStatus::Running => {
                stored
                    .job
                    .cancel_requested_at
                    .get_or_insert(self.store.clock.now());
                self.save(stored.node, &stored.job)?;
                self.is_alive(Some(id))?;
            }
            _ => {}
        }
        Ok(Some(self.job(id)?.job))
    }

    pub(super) fn withdraw(&self, id: JobId, reason: &str) -> Result<()> {
        let queued = self
            .find_job(id)?
            .filter(|stored| stored.job.status == JobStatus::Queued);
        queued.map_or(Ok(()), |stored| {
            self.cancel_now(
                stored,
                JobError::interrupted(format!("withdrawn: {reason}")),
            )
            .map(drop)
        })
    }

    /// The claimed jobs that are lost.
    pub(super) fn lost(&self) -> Result<Vec<JobId>> {
        let sql = format!(
            "{JOB} WHERE jobs.id IN (SELECT id FROM jobs INDEXED BY jobs_leased WHERE lease_until IS NOT NULL) AND account = ?"
        );
        let leased = self
            .all(&sql, values![self.account])?
            .into_iter()
            .map(|cells| self.stored(cells))
            .collect::<Result<Vec<_>>>()?;
        Ok(leased
            .iter()
            .filter(|own| self.loss(own).is_some())
            .map(|own| own.job.id)
            .collect())
    }

    pub(super) fn jobs(&self, query: &JobQuery) -> Result<Vec<Job>> {
        const PAGE: u32 = 200;
        let node = query
            .node
            .as_deref()
            .map(|name| self.id_of(name))
            .transpose()?;
        let sql = format!(
            "{JOB} WHERE jobs.id > ?1 AND jobs.id < ?2 AND account = ?3 AND node {} ?4
             AND (?5 = '' OR ?5 LIKE '%' || status || '%' OR lease_until IS NOT NULL) ORDER BY jobs.id DESC LIMIT ?6",
            if node.is_some() { "=" } else { "<>" }
        );
        let (statuses, limit) = (
            String::from_iter(query.statuses.iter().map(JobStatus::to_string)),
            query.limit.unwrap_or(u32::MAX),
        );
        let (mut jobs, mut before) = (Vec::new(), query.before.map_or(i64::MAX, |id| id.0));
        loop {
            let size = PAGE.min(limit - jobs.len() as u32);
            let page = self.all(
                &sql,
                values![
                    query.after.map_or(0, |id| id.0),
                    before,
                    self.account,
                    node.unwrap_or(0),
                    &statuses,
                    size
                ],
            )?;
            let is_last = page.len() < size.max(1) as usize;
            for cells in page {
                let job = self.as_seen(self.stored(cells)?);
                before = job.id.0;
                jobs.extend(
                    (query.statuses.is_empty() || query.statuses.contains(&job.status))
                        .then_some(job),
                );
            }
            if is_last {
                return Ok(jobs);
            }
        }
    }
}
