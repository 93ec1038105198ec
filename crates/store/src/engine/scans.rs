//! The historic queue, and a scan's way from its first job to its node's lock.

use std::collections::BTreeMap;

use plimsoll_contract::{
    Deployment, Job, JobError, JobId, Row, Scan, ScanId, ScanStart, ScanStatus, ScanTarget,
    SyncPayload, Task,
};

use super::jobs::Stored;
use super::nodes::{NodeRow, parsed};
use super::{Fault, Result, Transaction, Value, values};
use crate::Admission;
use crate::db::decode;

impl Transaction<'_> {
    pub(super) fn scans(&self) -> Result<Vec<(String, Scan)>> {
        let sql = "SELECT name, record FROM scans JOIN nodes ON nodes.id = node WHERE account = ? ORDER BY scans.id";
        self.all::<(_, String)>(sql, values![self.account])?
            .into_iter()
            .map(|(name, record)| Ok((name, serde_json::from_str(&record)?)))
            .collect()
    }

    pub(super) fn active_scan(&self, node: i64) -> Result<Option<Scan>> {
        Ok(self
            .scan_where("node = ? ORDER BY id DESC", node)?
            .filter(Scan::is_active))
    }

    pub(super) fn latest_scan(&self, node: i64) -> Result<Option<Scan>> {
        self.scan_where("node = ? AND job IS NOT NULL ORDER BY id DESC", node)
    }

    fn scan_where(&self, condition: &str, value: i64) -> Result<Option<Scan>> {
        parsed(self.first(
            &format!("SELECT record FROM scans WHERE {condition} LIMIT 1"),
            values![value],
        )?)
    }

    fn scan_of(&self, job: &Job) -> Result<Scan> {
        let Task::Scan(id) = job.spec.task else {
            return Err(Fault::Other(format!("job {} is no scan", job.id)));
        };
        self.scan_where("id = ?", id.0)?
            .ok_or_else(|| Fault::Other(format!("job {} has lost its scan", job.id)))
    }

    fn save_scan(&self, scan: &Scan) -> Result<()> {
        let values = values![
            serde_json::to_string(scan)?,
            scan.status == ScanStatus::Running,
            scan.id.0
        ];
        self.execute(
            "UPDATE scans SET record = ?, running = ?, waiting = false WHERE id = ?",
            values,
        )
    }

    fn latest_job_of(&self, scan: ScanId) -> Result<Option<JobId>> {
        Ok(self
            .one::<Option<i64>>("SELECT job FROM scans WHERE id = ?", values![scan.0])?
            .map(JobId))
    }

    pub(super) fn enqueue_scan(&self, name: &str, target: &ScanTarget) -> Result<Admission> {
        let node = self.node_named(name)?.id;
        let mut superseded = self.active_scan(node)?;
        if let Some(active) = &superseded {
            // A scan whose process has gone is not running.
            self.is_alive(
                self.latest_job_of(active.id)?
                    .filter(|_| active.status == ScanStatus::Running),
            )?;
            superseded = self.active_scan(node)?;
        }
        if let Some(scan) = superseded.take_if(|scan| scan.target.logic == target.logic) {
            return Ok(Admission {
                scan,
                is_new: false,
                superseded: None,
            });
        }
        if let Some(scan) = &mut superseded {
            if let Some(job) = self
                .latest_job_of(scan.id)?
                .filter(|_| scan.status == ScanStatus::Running)
            {
                self.cancel_now(
                    self.job(job)?,
                    JobError::interrupted(format!("superseded by version {}", target.version)),
                )?;
            }
            self.close(scan, ScanStatus::Superseded)?;
        }
        let id = self.one(
            "INSERT INTO scans (node, record) VALUES (?, '') RETURNING id",
            values![node],
        )?;
        let scan = Scan::queued(ScanId(id), target.clone(), self.store.clock.now());
        self.save_scan(&scan)?;
        self.touch(node).map(|()| Admission {
            scan,
            is_new: true,
            superseded,
        })
    }

    /// Whether none of the account's scans is running.
    pub(super) fn is_queue_free(&self) -> Result<bool> {
        let sql = "SELECT job FROM scans CROSS JOIN nodes ON nodes.id = node WHERE running AND account = ?";
        let running = self.first(sql, values![self.account])?;
        Ok(!self.is_alive(running.map(JobId))?)
    }

    pub(super) fn scan_wants_lock(&self, node: &NodeRow) -> Result<bool> {
        Ok(node.scan_job.is_some()
            && self.one(
                "SELECT EXISTS (SELECT 1 FROM scans WHERE node = ? AND waiting)",
                values![node.id],
            )?
            && self.is_alive(node.scan_job)?)
    }

    pub(super) fn start_scan(&self, node: i64, id: ScanId, job: &Job) -> Result<()> {
        let is_right = |scan: &Scan| {
            scan.id == id
                && scan.target.logic == job.spec.logic
                && scan
                    .start
                    .as_ref()
                    .is_none_or(|start| start.inputs == job.spec.inputs)
        };
        let mut scan = self.active_scan(node)?.filter(is_right).ok_or_else(|| {
            Fault::Other(format!(
                "{} has no queued scan of this logic and these versions",
                job.spec.node
            ))
        })?;
        self.latest_job_of(id)?
            .map_or(Ok(()), |earlier| self.unpin(earlier))?;
        scan.start.get_or_insert_with(|| ScanStart::by(job));
        (scan.status, scan.error) = (ScanStatus::Running, None);
        self.save_scan(&scan)?;
        self.execute(
            "UPDATE scans SET job = ? WHERE id = ?",
            values![job.id.0, id.0],
        )?;
        let mut deployed = parsed::<Deployment>(
            self.one("SELECT deployed FROM nodes WHERE id = ?", values![node])?,
        )?;
        deployed
            .iter_mut()
            .for_each(|own| own.forced = Default::default());
        let deployed = deployed.as_ref().map(serde_json::to_string).transpose()?;
        self.execute(
            "UPDATE nodes SET scan_job = ?, deployed = ? WHERE id = ?",
            values![job.id.0, deployed, node],
        )
    }

    pub(super) fn end_scan(&self, job: &Job) -> Result<()> {
        let mut scan = self.scan_of(job)?;
        scan.error.clone_from(&job.error);
        match &job.error {
            None => self.close(&mut scan, ScanStatus::Completed),
            Some(error) if error.is_temporary() => {
                scan.status = ScanStatus::Queued;
                self.save_scan(&scan)
            }
            Some(_) => self.close(&mut scan, ScanStatus::Failed),
        }
    }

    fn close(&self, scan: &mut Scan, status: ScanStatus) -> Result<()> {
        (scan.status, scan.ended_at) = (status, Some(self.store.clock.now()));
        self.execute("DELETE FROM staged WHERE scan = ?", values![scan.id.0])?;
        if let Some(job) = self
            .latest_job_of(scan.id)?
            .filter(|_| status != ScanStatus::Completed)
        {
            self.unpin(job)?;
        }
        self.save_scan(scan)
    }

    pub(super) fn set_up_sync(&self, stored: &Stored, payload: &SyncPayload) -> Result<()> {
        if stored.job.spec.task != Task::Scan(payload.scan) {
            return Err(Fault::Other("only a scan can set up its sync".into()));
        }
        let values = values![serde_json::to_string(payload)?, stored.node];
        self.execute(
            "UPDATE nodes SET sync = ?, cursor = NULL WHERE id = ?",
            values,
        )?;
        self.touch(stored.node)
    }

    pub(super) fn stage(&self, stored: &Stored, rows: &[(String, Row)]) -> Result<()> {
        let scan = self.scan_of(&stored.job)?.id;
        let mut rows = BTreeMap::from_iter(rows.iter().map(|(key, row)| (key, row)))
            .into_iter()
            .map(|(key, row)| values![scan.0, Value::key(key), row.as_bytes()]);
        self.db.insert(
            "staged (scan, key, row)",
            "ON CONFLICT (scan, key) DO UPDATE SET row = excluded.row",
            &mut rows,
        )
    }

    pub(super) fn set_checkpoint(
        &self,
        stored: &Stored,
        checkpoint: &serde_json::Value,
    ) -> Result<()> {
        let mut scan = self.scan_of(&stored.job)?;
        scan.checkpoint = Some(checkpoint.clone());
        self.save_scan(&scan)
    }

    pub(super) fn staged(
        &self,
        job: JobId,
        after: Option<String>,
        limit: u32,
    ) -> Result<Vec<(String, Row)>> {
        let scan = self.scan_of(&self.job(job)?.job)?;
        let from = after.map(|key| key + "\0").unwrap_or_default();
        let rows = self.all(
            "SELECT key, row FROM staged WHERE scan = ? AND key >= ? ORDER BY key LIMIT ?",
            values![scan.id.0, Value::key(&from), limit],
        )?;
        rows.into_iter()
            .map(|(key, row)| Ok((key, decode(row)?.unwrap_or_default())))
            .collect()
    }

    pub(super) fn take_lock(&self, stored: Stored) -> Result<Option<Job>> {
        let (node, scan, mut job) = (
            self.node(stored.node)?,
            self.scan_of(&stored.job)?,
            stored.job,
        );
        if node.last_job == Some(job.id) {
            return Ok(Some(job));
        }
        if self.is_alive(node.last_job)? {
            return self
                .execute(
                    "UPDATE scans SET waiting = true WHERE id = ?",
                    values![scan.id.0],
                )
                .map(|()| None);
        }
        if let Some(sync) = node
            .last_success
            .filter(|&id| scan.start.as_ref().is_some_and(|start| id > start.job))
        {
            job.spec.inputs = self.job(sync)?.job.spec.inputs;
        }
        job.base = node.version;
        self.execute(
            "UPDATE nodes SET last_job = ?, scan_job = NULL WHERE id = ?",
            values![job.id.0, node.id],
        )?;
        self.save(node.id, &job).map(|()| Some(job))
    }
}
