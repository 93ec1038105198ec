//! A job's row, its lease, and its end.

use plimsoll_contract::{
    FlippedPartitions, Flips, Job, JobError, JobId, JobStatus, Lease, Outcome, Task, Timestamp,
    Version,
};

use super::nodes::parsed;
use super::{Cells, Fault, Result, Transaction, time, values};
use crate::db::At;
use crate::{CANCEL_GRACE, LEASE, StoreError};

pub(super) const CANCELED: &str = "someone canceled it";
pub(super) const LEASE_MS: i64 = LEASE.as_millis() as i64 + 1;

/// A job's row.
pub(super) struct Stored {
    pub(super) job: Job,
    pub(super) node: i64,
    holds_lock: bool,
    changed: i64,
    growth: i64,
    has_lapsed: bool,
    /// Whether its holder's process has ended. The fence and those who watch the job go by the same answer.
    is_gone: bool,
}

impl Stored {
    fn with_lock(self) -> Result<Self> {
        if self.holds_lock {
            Ok(self)
        } else {
            Err(StoreError::NotLocked(self.job.id).into())
        }
    }

    /// The version that its commit will publish.
    pub(super) fn pending(&self) -> At {
        (self.node, Version(self.job.base.0 + 1))
    }
}

/// What [`Transaction::stored`] reads. A lease is on the database's clock.
pub(super) const JOB: &str = "SELECT record, node, lease_until - lease_clock(), last_job IS NOT DISTINCT FROM jobs.id, changed, growth, progress,
    CASE WHEN lease_until IS NULL THEN false ELSE is_gone(holder) END FROM jobs CROSS JOIN nodes ON nodes.id = node";

impl Transaction<'_> {
    pub(super) fn stored(&self, mut cells: Cells) -> Result<Stored> {
        let (mut job, node, left): (Job, _, Option<i64>) = (
            serde_json::from_str(&cells.take::<String>()?)?,
            cells.take()?,
            cells.take()?,
        );
        let (holds_lock, changed, growth) = (cells.take()?, cells.take()?, cells.take()?);
        (job.lease_until, job.progress) = (
            left.map(|left| time(self.now().saturating_add(left))),
            parsed(cells.take()?)?.filter(|_| left.is_some()),
        );
        let is_gone = cells.take()? || left.is_some() && self.store.backend.is_gone(job.lease());
        let is_gone = is_gone && self.sightings.is_none_or(|own| own.confirm(job.lease()));
        Ok(Stored {
            job,
            node,
            holds_lock,
            changed,
            growth,
            has_lapsed: left.is_some_and(|left| left <= 0),
            is_gone,
        })
    }

    /// `ending` may lock it.
    fn select_job(&self, id: JobId, ending: &str) -> Result<Option<Stored>> {
        self.first(
            &format!("{JOB} WHERE jobs.id = ? AND account = ? {ending}"),
            values![id.0, self.account],
        )?
        .map(|cells| self.stored(cells))
        .transpose()
    }

    pub(super) fn find_job(&self, id: JobId) -> Result<Option<Stored>> {
        self.select_job(id, "")
    }

    /// Keeps others from changing a job, or adding to its log.
    pub(super) fn lock_job(&self, id: JobId) -> Result<Option<Stored>> {
        self.select_job(id, self.db.locking())
    }

    pub(super) fn job(&self, id: JobId) -> Result<Stored> {
        self.find_job(id)?
            .ok_or_else(|| Fault::Other(format!("there is no job {id}")))
    }

    /// Why a job that a worker has claimed is lost, if it is.
    pub(super) fn loss(&self, stored: &Stored) -> Option<JobError> {
        let (job, now) = (
            stored.job.lease_until.and(Some(&stored.job))?,
            self.store.clock.now(),
        );
        if job.cancel_requested_at.is_some_and(|time| {
            now.duration_since(time).as_millis() >= CANCEL_GRACE.as_millis().cast_signed()
        }) {
            Some(JobError::permanent(CANCELED))
        } else if stored.is_gone {
            Some(JobError::interrupted("interrupted: its process ended"))
        } else {
            stored.has_lapsed.then(|| {
                JobError::interrupted(format!(
                    "interrupted: it gave no heartbeat for {} seconds",
                    LEASE.as_secs()
                ))
            })
        }
    }

    /// The job as it will be once it is reaped.
    pub(super) fn as_seen(&self, stored: Stored) -> Job {
        let (loss, mut job) = (self.loss(&stored), stored.job);
        if let Some(error) = loss {
            mark_failed(&mut job, error);
            (job.ended_at, job.lease_until) = (Some(self.store.clock.now()), None);
        }
        job
    }

    /// Whether the job is active. One that is lost is ended.
    pub(super) fn is_alive(&self, job: Option<JobId>) -> Result<bool> {
        let Some(stored) = job.map(|id| self.job(id)).transpose()? else {
            return Ok(false);
        };
        let Some(error) = self.loss(&stored) else {
            return Ok(stored.job.status.is_active());
        };
        self.store.backend.release(stored.job.lease());
        self.fail(stored, error).map(|_| false)
    }

    /// The job, if it is still the lease's.
    pub(super) fn leased(&self, lease: Lease) -> Result<Option<Stored>> {
        Ok(self
            .lock_job(lease.job)?
            .filter(|stored| stored.job.lease() == lease && stored.job.lease_until.is_some()))
    }

    /// The fence: every write and commit passes here first.
    fn fence(&self, lease: Lease) -> Result<Stored> {
        let stored = self
            .leased(lease)?
            .filter(|stored| !stored.has_lapsed && !stored.is_gone)
            .ok_or(StoreError::LeaseLost(lease.job))?;
        if stored.job.cancel_requested_at.is_some() {
            return Err(StoreError::Canceled(lease.job).into());
        }
        Ok(stored)
    }

    pub(super) fn renew(&self, lease: Lease) -> Result<Stored> {
        let stored = self.fence(lease)?;
        self.execute(
            "UPDATE jobs SET lease_until = lease_clock() + ? WHERE id = ?",
            values![LEASE_MS, lease.job.0],
        )
        .map(|()| stored)
    }

    /// As [`renew`](Self::renew), for what needs the node's lock too.
    pub(super) fn locked(&self, lease: Lease) -> Result<Stored> {
        self.renew(lease)?.with_lock()
    }

    pub(super) fn commit(&self, lease: Lease, mut outcome: Outcome) -> Result<Job> {
        let (stored, id) = (self.fence(lease)?.with_lock()?, lease.job.0);
        let (node, before) = (stored.node, self.dataset((stored.node, stored.job.base))?);
        let schema = outcome
            .schema
            .take()
            .unwrap_or_else(|| before.schema.clone());
        let is_outside = std::mem::take(&mut outcome.is_news);
        if is_outside || stored.changed > 0 || schema != before.schema {
            let (version, len) = (stored.pending().1, before.len.cast_signed() + stored.growth);
            let as_of = self.as_of(&stored, &outcome)?;
            self.note_changes(&stored, !before.schema.reads_alike(&schema))?;
            self.execute(
                "INSERT INTO versions (node, version, job, as_of, len, schema) VALUES (?, ?, ?, ?, ?, ?)",
                values![node, version, id, as_of, len, serde_json::to_string(&schema)?],
            )?;
            self.execute(
                "UPDATE nodes SET version = ? WHERE id = ?",
                values![version, node],
            )?;
        }
        self.note_flips(&stored, outcome.flipped.take())?;
        self.note_build(
            &stored,
            &outcome,
            before.schema.partitioning != schema.partitioning,
        )?;
        self.publish_records(node, id)?;
        outcome
            .taken
            .take()
            .map_or(Ok(()), |through| self.take_pushes(node, through))?;
        self.execute(
            "DELETE FROM pins WHERE job = (SELECT last_success FROM nodes WHERE id = ?)",
            values![node],
        )?;
        self.drop_reads(&stored, &std::mem::take(&mut outcome.outdated))?;
        let cursor = outcome.cursor.take().map(|cursor| cursor.to_string());
        self.execute(
            "UPDATE nodes SET last_success = ?, cursor = coalesce(?, cursor) WHERE id = ?",
            values![id, cursor, node],
        )?;
        if let Some(lineage) = outcome.lineage.take() {
            self.amend_agenda(node, |agenda| agenda.lineage = Some(lineage))?;
        }
        outcome.written += if is_outside {
            0
        } else {
            stored.changed.unsigned_abs()
        };
        let mut job = stored.job;
        (job.status, job.outcome, job.error) = (outcome.status(), outcome, None);
        self.end(node, job)
    }

    /// A job that changes rows and does not say where verdicts flipped leaves that unknown.
    fn note_flips(&self, stored: &Stored, flipped: Option<FlippedPartitions>) -> Result<()> {
        if stored.changed == 0 {
            return Ok(());
        }
        self.amend_agenda(stored.node, |agenda| match &flipped {
            Some(partitions) => {
                let flips = agenda
                    .flips
                    .get_or_insert(Flips::known_after(stored.job.base));
                flips.record(stored.pending().1, partitions);
            }
            None => agenda.flips = None,
        })
    }

    /// A source says. Any other node's entities are as of the newest that it read. It never goes back.
    fn as_of(&self, stored: &Stored, outcome: &Outcome) -> Result<i64> {
        let (spec, own) = (
            &stored.job.spec,
            outcome.as_of.map(Timestamp::as_millisecond),
        );
        let read = spec
            .inputs
            .iter()
            .filter(|_| own.is_none())
            .map(|(name, version)| (name, *spec.scope.horizons.get(name).unwrap_or(version)));
        let (sql, mut newest) = (
            "SELECT as_of FROM nodes JOIN versions ON node = id WHERE account = ? AND name = ? AND versions.version = ?",
            own,
        );
        for (name, version) in read.chain([(&spec.node, stored.job.base)]) {
            newest = newest.max(self.first(sql, values![self.account, name, version])?);
        }
        Ok(newest.unwrap_or(0))
    }

    pub(super) fn fail(&self, mut stored: Stored, error: JobError) -> Result<Job> {
        mark_failed(&mut stored.job, error);
        self.abandon(stored)
    }

    /// Ends a job as canceled.
    pub(super) fn cancel_now(&self, mut stored: Stored, why: JobError) -> Result<Job> {
        (stored.job.status, stored.job.error) = (JobStatus::Canceled, Some(why));
        self.abandon(stored)
    }

    fn abandon(&self, stored: Stored) -> Result<Job> {
        self.discard(&stored)?;
        self.unwatch(&stored)?;
        if !matches!(stored.job.spec.task, Task::Scan(_)) {
            self.unpin(stored.job.id)?;
        }
        self.end(stored.node, stored.job)
    }

    /// Drops what the job has written.
    pub(super) fn discard(&self, stored: &Stored) -> Result<()> {
        // First, since it waits for a write that is under way.
        self.execute(
            "UPDATE jobs SET changed = 0, growth = 0, progress = NULL WHERE id = ?",
            values![stored.job.id.0],
        )?;
        // The pending version is the lock holder's.
        if stored.holds_lock {
            self.db.discard(stored.pending())?;
            self.execute(
                "DELETE FROM records WHERE job = ?",
                values![stored.job.id.0],
            )?;
        }
        Ok(())
    }

    fn end(&self, node: i64, mut job: Job) -> Result<Job> {
        (job.ended_at, job.not_before, job.lease_until) =
            (Some(self.store.clock.now()), None, None);
        if let Task::Scan(_) = job.spec.task {
            self.end_scan(&job)?;
        }
        self.amend_agenda(node, |agenda| agenda.job_ended(&job))?;
        self.save(node, &job).map(|()| job)
    }

    /// Stores the job. It keeps its lease only while it is pending or running.
    pub(super) fn save(&self, node: i64, job: &Job) -> Result<()> {
        let is_queued = job.status == JobStatus::Queued;
        let not_before =
            is_queued.then(|| job.not_before.map_or(i64::MIN, Timestamp::as_millisecond));
        self.execute(
            "UPDATE jobs SET record = ?, status = ?, not_before = ?, ended_at = ?, lease_until = CASE WHEN ? THEN lease_until END WHERE id = ?",
            values![
                serde_json::to_string(job)?,
                job.status.to_string(),
                not_before,
                job.ended_at.map(Timestamp::as_millisecond),
                job.status.is_active() && !is_queued,
                job.id.0
            ],
        )?;
        self.touch(node)
    }
}

/// Whatever goes wrong after a request to stop, the job was canceled.
fn mark_failed(job: &mut Job, error: JobError) {
    (job.status, job.error) = match job.cancel_requested_at {
        Some(_) => (JobStatus::Canceled, Some(JobError::permanent(CANCELED))),
        None => (JobStatus::Failed, Some(error)),
    };
}
