//! Drops the old versions, jobs and records that nothing needs.

use plimsoll_contract::{Job, JobId, Version};

use super::{Result, Transaction, values};

/// However young they are, a node keeps no more jobs than this, unless its retention counts more.
const MOST_JOBS: u32 = 1000;
/// Beyond those the last of each day is kept, so that a busy check has a history too.
const DAY_MS: i64 = 86_400_000;

/// What a node has beyond its retention.
struct Past {
    node: i64,
    runs: u32,
    before: i64,
    has_jobs: bool,
    has_scans: bool,
    /// The version that can become its oldest.
    next: Option<Version>,
    may_compact: bool,
}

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
            let version = views
                .filter_map(|versions| versions.get(dataset).copied())
                .fold(version, Ord::min);
            self.execute(sql, values![job.id.0, version, self.account, dataset])?;
        }
        Ok(())
    }

    pub(super) fn unpin(&self, job: JobId) -> Result<()> {
        self.execute("DELETE FROM pins WHERE job = ?", values![job.0])
    }

    /// Drops the node's old jobs and scans, which is quick. Returns whether it may have versions or records to drop.
    pub(super) fn prune_jobs(&self, name: &str) -> Result<bool> {
        let past = self.past(name)?;
        self.drop_jobs(&past)
            .map(|()| past.next.is_some() || past.may_compact)
    }

    /// As [`prune_jobs`](Self::prune_jobs), with one version and one batch of records. Returns whether more may be left.
    pub(super) fn prune(&self, name: &str) -> Result<bool> {
        let past = self.past(name)?;
        self.drop_jobs(&past)?;
        past.next
            .map_or(Ok(()), |next| self.prune_version(past.node, next))?;
        Ok(
            past.may_compact && self.compact(past.node, past.runs, past.before)?
                || past.next.is_some(),
        )
    }

    fn past(&self, name: &str) -> Result<Past> {
        let sql = "SELECT id, oldest, version, coalesce((SELECT min(version) FROM pins WHERE dataset = id), version),
            EXISTS (SELECT 1 FROM jobs WHERE node = nodes.id LIMIT 1 OFFSET ?3), EXISTS (SELECT 1 FROM scans WHERE node = nodes.id),
            EXISTS (SELECT 1 FROM batches WHERE node = nodes.id AND NOT compacted) FROM nodes WHERE account = ?1 AND name = ?2";
        let (retention, runs) = (
            self.store.retention,
            u32::from(self.store.retention.runs.get()),
        );
        let (
            node,
            Version(oldest),
            Version(newest),
            Version(pinned),
            has_jobs,
            has_scans,
            has_records,
        ): (_, _, _, _, _, _, bool) = self.one(sql, values![self.account, name, runs])?;
        Ok(Past {
            node,
            runs,
            before: retention
                .time
                .before(self.store.clock.now())
                .as_millisecond(),
            has_jobs,
            has_scans,
            next: (oldest < (newest + 1).saturating_sub(runs).min(pinned))
                .then_some(Version(oldest + 1)),
            // A reader that is far behind may have yet to see the oldest.
            may_compact: has_records && newest <= pinned + runs,
        })
    }

    fn drop_jobs(
        &self,
        &Past {
            node,
            runs,
            before,
            has_jobs,
            has_scans,
            ..
        }: &Past,
    ) -> Result<()> {
        let sql = "DELETE FROM jobs WHERE node = ?1 AND ended_at IS NOT NULL
             AND id <= (SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
             AND id < coalesce((SELECT id FROM jobs WHERE node = ?1 AND ended_at > ?3
                 AND id > coalesce((SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?4), 0)
                 ORDER BY id LIMIT 1), ?6)
             AND (ended_at <= ?3 OR ended_at / ?5 = (SELECT ended_at / ?5 FROM jobs AS next WHERE node = ?1 AND id > jobs.id ORDER BY id LIMIT 1))
             AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = ?1 AND jobs.id IN (last_job, last_success, scan_job))
             RETURNING id";
        let dropped = has_jobs
            .then(|| {
                self.all::<i64>(
                    sql,
                    values![node, runs, before, MOST_JOBS, DAY_MS, i64::MAX],
                )
            })
            .transpose()?;
        for job in dropped.into_iter().flatten() {
            self.execute("DELETE FROM logs WHERE job = ?", values![job])?;
        }
        if has_scans {
            self.execute(
                "DELETE FROM scans WHERE node = ?1 AND id <= (SELECT id FROM scans WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
                 AND id IS DISTINCT FROM (SELECT max(id) FROM scans WHERE node = ?1 AND job IS NOT NULL)",
                values![node, runs],
            )?;
        }
        Ok(())
    }

    fn prune_version(&self, node: i64, next: Version) -> Result<()> {
        let indexes = self.indexes(node)?;
        for (entity, row) in self.db.prune((node, next), !indexes.is_empty())? {
            self.drop_postings(&indexes, entity, &row)?;
        }
        self.execute(
            "DELETE FROM versions WHERE node = ? AND version < ?",
            values![node, next],
        )?;
        self.execute(
            "UPDATE nodes SET oldest = ?2 WHERE id = ?1",
            values![node, next],
        )
    }
}
