//! Checks and renews leases, and ends the jobs that are lost.
//!
//! A claimed job is *lost* if its process has died, if its lease has lapsed, or if it has ignored a
//! cancellation for too long. To *reap* it is to store it as ended. Any change that finds a lost
//! job in its way reaps it, and any read shows it as if it had been reaped.

use plimsoll_contract::{Job, JobError, JobId, JobStatus, Lease};

use super::jobs::{JobRow, canceled_error, mark_failed};
use super::transaction::Transaction;
use crate::db::{Result, values};
use crate::sql::jobs as sql;
use crate::{CANCEL_GRACE, LEASE_DURATION, StoreError};

/// A lease lapses when no time is left, so one more millisecond makes it last its full duration.
const LEASE_MS: i64 = LEASE_DURATION.as_millis() as i64 + 1;

impl JobRow {
    /// Returns whether `lease` is that of the job's current attempt, even if it has lapsed.
    pub(super) fn has_lease(&self, lease: Lease) -> bool {
        self.job.lease() == lease && self.job.lease_until.is_some()
    }

    pub(super) fn require_node_lock(&self) -> Result<()> {
        if !self.holds_node_lock {
            return Err(StoreError::NotLocked(self.job.id).into());
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Starts a lease that this process holds.
    pub(super) fn grant_lease(&self, lease: Lease) -> Result<()> {
        let holder = self.store.backend.acquire_liveness_lock(self.db, lease)?;
        self.execute(sql::GRANT_LEASE, values![holder, LEASE_MS, lease.job])
    }

    /// Locks a job's row, and returns it if the lease still allows writing.
    ///
    /// Every write and every commit calls this first, so a worker that has lost its job can change
    /// nothing.
    pub(super) fn verify_lease(&self, lease: Lease) -> Result<JobRow> {
        let row = match self.lock_job(lease.job)? {
            Some(row) if row.has_lease(lease) && !row.has_lease_lapsed && !row.is_holder_gone => {
                row
            }
            _ => return Err(StoreError::LeaseLost(lease.job).into()),
        };
        if row.job.cancel_requested_at.is_some() {
            return Err(StoreError::Canceled(lease.job).into());
        }
        Ok(row)
    }

    /// [Verifies](Self::verify_lease) a lease, and extends it.
    pub(super) fn renew_lease(&self, lease: Lease) -> Result<JobRow> {
        let row = self.verify_lease(lease)?;
        self.execute(sql::RENEW_LEASE, values![LEASE_MS, lease.job])?;
        Ok(row)
    }

    /// Returns why a job is lost, or `None` if it is not.
    fn reason_if_lost(&self, row: &JobRow) -> Option<JobError> {
        // Only a job that a worker has claimed can be lost.
        row.job.lease_until?;

        let now = self.now();
        let has_ignored_cancel = row.job.cancel_requested_at.is_some_and(|requested_at| {
            now.duration_since(requested_at).as_millis() >= CANCEL_GRACE.as_millis().cast_signed()
        });
        if has_ignored_cancel {
            Some(canceled_error())
        } else if row.is_holder_gone {
            Some(JobError::interrupted("interrupted: its process ended"))
        } else if row.has_lease_lapsed {
            let seconds = LEASE_DURATION.as_secs();
            Some(JobError::interrupted(format!(
                "interrupted: it gave no heartbeat for {seconds} seconds"
            )))
        } else {
            None
        }
    }

    /// Returns a job as readers are shown it: if it is lost, as it will be once it is reaped.
    pub(super) fn job_as_shown(&self, row: JobRow) -> Job {
        let reason = self.reason_if_lost(&row);
        let mut job = row.job;
        if let Some(error) = reason {
            mark_failed(&mut job, error);
            job.ended_at = Some(self.now());
            job.lease_until = None;
        }
        job
    }

    /// Returns the account's jobs that are lost and have not been reaped.
    pub(super) fn lost_jobs(&self) -> Result<Vec<JobId>> {
        let mut lost = Vec::new();
        for row in self.query_all(self.dialect().select_leased_jobs, values![self.account])? {
            let row = self.read_job_row(row)?;
            if self.reason_if_lost(&row).is_some() {
                lost.push(row.job.id);
            }
        }
        Ok(lost)
    }

    /// Ends a job if it is lost. Returns the status that the job then has.
    pub(super) fn reap_if_lost(&self, id: JobId) -> Result<JobStatus> {
        let row = self.job_row(id)?;
        let Some(error) = self.reason_if_lost(&row) else {
            return Ok(row.job.status);
        };
        self.store.backend.release_liveness_lock(row.job.lease());
        Ok(self.end_as_failed(row, error)?.status)
    }

    /// Returns whether `job` is given and is active. A job that is lost is reaped first.
    pub(super) fn is_active_after_reaping(&self, job: Option<JobId>) -> Result<bool> {
        match job {
            Some(id) => Ok(self.reap_if_lost(id)?.is_active()),
            None => Ok(false),
        }
    }
}
