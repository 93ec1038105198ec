//! Drops the old versions, jobs and records that nothing needs.

use plimsoll_contract::{Job, JobId};
use rusqlite::params;

use super::entities::decode;
use super::{Result, Transaction};

/// However young they are, a node keeps no more jobs than this, unless its retention counts more.
const MOST_JOBS: u16 = 1000;
/// Beyond those the last of each day is kept, so that a busy check has a history too.
const DAY_MS: i64 = 86_400_000;

impl Transaction<'_> {
    /// Keeps the versions that the job reads, while it runs and while it is its node's last success.
    pub(super) fn pin(&self, job: &Job) -> Result<()> {
        let sql = "INSERT INTO pins (job, dataset, version) SELECT ?, id, ? FROM nodes WHERE account = ? AND name = ?";
        for (dataset, &version) in &job.spec.inputs {
            let views = job
                .spec
                .scope
                .sent
                .iter()
                .flat_map(|view| [&view.inputs, &view.horizons])
                .chain([&job.spec.scope.horizons]);
            let version = views.filter_map(|versions| versions.get(dataset).copied()).fold(version, Ord::min);
            self.db.prepare_cached(sql)?.execute(params![
                job.id.0,
                version.0,
                self.store.account,
                dataset
            ])?;
        }
        Ok(())
    }

    pub(super) fn unpin(&self, job: JobId) -> Result<()> {
        self.execute("DELETE FROM pins WHERE job = ?", [job.0])
    }

    /// Drops the node's old jobs and scans, and one version and one batch of records. Returns whether more may be left.
    pub(super) fn prune(&self, name: &str) -> Result<bool> {
        let (node, retention) = (self.node_named(name)?.id, self.store.retention);
        let (runs, before) =
            (retention.runs.get(), retention.time.before(self.store.clock.now()).as_millisecond());
        let mut old_jobs = self.db.prepare_cached(
            "DELETE FROM jobs WHERE node = ?1 AND ended_at NOT NULL
             AND id <= (SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
             AND id < coalesce((SELECT id FROM jobs WHERE node = ?1 AND ended_at > ?3
                 AND id > coalesce((SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?4), 0)
                 ORDER BY id LIMIT 1), id + 1)
             AND (ended_at <= ?3 OR ended_at / ?5 = (SELECT ended_at / ?5 FROM jobs AS next WHERE node = ?1 AND id > jobs.id ORDER BY id LIMIT 1))
             AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = ?1 AND jobs.id IN (last_job, last_success, scan_job))
             RETURNING id",
        )?;
        for job in
            old_jobs.query_map(params![node, runs, before, MOST_JOBS, DAY_MS], |row| row.get::<_, i64>(0))?
        {
            self.execute("DELETE FROM logs WHERE job = ?", [job?])?;
        }
        self.execute(
            "DELETE FROM scans WHERE node = ?1 AND id <= (SELECT id FROM scans WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
             AND id IS NOT (SELECT max(id) FROM scans WHERE node = ?1 AND job NOT NULL)",
            params![node, runs],
        )?;
        Ok(self.compact(node, runs, before)? | self.prune_version(node, runs)?)
    }

    fn prune_version(&self, node: i64, runs: u16) -> Result<bool> {
        let mut bounds = self.db.prepare_cached(
            "SELECT oldest + 1, min(version - ? + 1, coalesce((SELECT min(version) FROM pins WHERE dataset = id), version))
             FROM nodes WHERE id = ?",
        )?;
        let (next, needed): (i64, i64) = bounds.query_row(params![runs, node], |row| row.try_into())?;
        if next > needed {
            return Ok(false);
        }
        let indexes = self.indexes(node)?;
        let mut delete = self.db.prepare_cached(
            "DELETE FROM entities WHERE id IN (
                 SELECT old.id FROM entities AS new INDEXED BY entities_by_version
                 CROSS JOIN entities AS old INDEXED BY entities_by_key
                 WHERE new.node = ?1 AND new.version = ?2 AND ?2 > 1
                 AND old.node = ?1 AND old.key = new.key AND (old.version < ?2 OR old.id = new.id AND new.row IS NULL))
             RETURNING id, iif(?3, row, NULL)",
        )?;
        let mut dropped = delete.query(params![node, next, !indexes.is_empty()])?;
        while let Some(entity) = dropped.next()? {
            if let Some(row) = decode(entity.get(1)?)? {
                self.drop_postings(&indexes, entity.get(0)?, &row)?;
            }
        }
        self.execute("DELETE FROM versions WHERE node = ? AND version < ?", [node, next])?;
        self.execute("UPDATE nodes SET oldest = ?2 WHERE id = ?1", [node, next]).map(|()| true)
    }
}
