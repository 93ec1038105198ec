//! Drops the old versions, jobs and records that nothing needs.

use plimsoll_contract::{Job, JobId, Version};

use super::{Result, Transaction, values};

/// However young they are, a node keeps no more jobs than this, unless its retention counts more.
const MOST_JOBS: u32 = 1000;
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
            self.execute(sql, values![job.id.0, version, self.account, dataset])?;
        }
        Ok(())
    }

    pub(super) fn unpin(&self, job: JobId) -> Result<()> {
        self.execute("DELETE FROM pins WHERE job = ?", values![job.0])
    }

    /// Drops the node's old jobs and scans, and one version and one batch of records. Returns whether more may be left.
    pub(super) fn prune(&self, name: &str) -> Result<bool> {
        let (retention, sql) = (self.store.retention, "SELECT id, oldest, version, (SELECT min(version) FROM pins WHERE dataset = id),
            EXISTS (SELECT 1 FROM scans WHERE node = nodes.id), EXISTS (SELECT 1 FROM batches WHERE node = nodes.id AND NOT compacted)
            FROM nodes WHERE account = ? AND name = ?");
        let (node, Version(oldest), Version(newest), pinned, has_scans, has_records): (
            i64,
            _,
            _,
            Option<Version>,
            _,
            bool,
        ) = self.one(sql, values![self.account, name])?;
        let (runs, before) =
            (u32::from(retention.runs.get()), retention.time.before(self.store.clock.now()).as_millisecond());
        let sql = "DELETE FROM jobs WHERE node = ?1 AND ended_at IS NOT NULL
             AND id <= (SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
             AND id < coalesce((SELECT id FROM jobs WHERE node = ?1 AND ended_at > ?3
                 AND id > coalesce((SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?4), 0)
                 ORDER BY id LIMIT 1), ?6)
             AND (ended_at <= ?3 OR ended_at / ?5 = (SELECT ended_at / ?5 FROM jobs AS next WHERE node = ?1 AND id > jobs.id ORDER BY id LIMIT 1))
             AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = ?1 AND jobs.id IN (last_job, last_success, scan_job))
             RETURNING id";
        for job in self.all::<i64>(sql, values![node, runs, before, MOST_JOBS, DAY_MS, i64::MAX])? {
            self.execute("DELETE FROM logs WHERE job = ?", values![job])?;
        }
        if has_scans {
            self.execute(
                "DELETE FROM scans WHERE node = ?1 AND id <= (SELECT id FROM scans WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
                 AND id IS DISTINCT FROM (SELECT max(id) FROM scans WHERE node = ?1 AND job IS NOT NULL)",
                values![node, runs],
            )?;
        }
        let has_version = oldest < (newest + 1).saturating_sub(runs).min(pinned.map_or(newest, |own| own.0));
        if has_version {
            self.prune_version(node, Version(oldest + 1))?;
        }
        Ok(has_records && self.compact(node, runs, before)? || has_version)
    }

    fn prune_version(&self, node: i64, next: Version) -> Result<()> {
        let indexes = self.indexes(node)?;
        for (entity, row) in self.db.prune((node, next), !indexes.is_empty())? {
            self.drop_postings(&indexes, entity, &row)?;
        }
        self.execute("DELETE FROM versions WHERE node = ? AND version < ?", values![node, next])?;
        self.execute("UPDATE nodes SET oldest = ?2 WHERE id = ?1", values![node, next])
    }
}
