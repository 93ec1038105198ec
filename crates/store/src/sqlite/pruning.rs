//! Drops the old versions and jobs that nothing needs.

use plimsoll_contract::{Job, JobId};
use rusqlite::params;

use super::{Result, Transaction};

/// How many of a node's versions, and of its jobs, are kept in any case.
const KEPT: u32 = 10;

impl Transaction<'_> {
    /// Keeps the versions that the job reads, while it runs and while it is its node's last success.
    pub(super) fn pin(&self, job: &Job) -> Result<()> {
        let sql = "INSERT INTO pins (job, dataset, version) SELECT ?, id, ? FROM nodes WHERE account = ? AND name = ?";
        for (dataset, &version) in &job.spec.inputs {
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
        Ok(self.db.execute("DELETE FROM pins WHERE job = ?", [job.0]).map(drop)?)
    }

    /// Drops the node's old jobs, and its oldest version if that can go. Returns whether it did the latter.
    pub(super) fn prune(&self, name: &str) -> Result<bool> {
        let (node, oldest, needed): (i64, i64, i64) = self.db.query_row(
            "SELECT id, oldest, min(version - ? + 1, coalesce((SELECT min(version) FROM pins WHERE dataset = id), version))
             FROM nodes WHERE account = ? AND name = ?",
            params![KEPT, self.store.account, name],
            |row| row.try_into(),
        )?;
        self.db.execute(
            "DELETE FROM jobs WHERE node = ?1 AND id IS NOT (SELECT last_success FROM nodes WHERE id = ?1)
             AND id <= (SELECT id FROM jobs WHERE node = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
            params![node, KEPT],
        )?;
        if oldest >= needed {
            return Ok(false);
        }
        for sql in [
            "DELETE FROM entities WHERE id IN (
                 SELECT old.id FROM entities AS new INDEXED BY entities_by_version
                 CROSS JOIN entities AS old INDEXED BY entities_by_key
                 WHERE new.node = ?1 AND new.version = ?2 AND ?2 > 1
                 AND old.node = ?1 AND old.key = new.key AND (old.version < ?2 OR old.id = new.id AND new.row IS NULL))",
            "DELETE FROM versions WHERE node = ?1 AND version < ?2",
            "UPDATE nodes SET oldest = ?2 WHERE id = ?1",
        ] {
            self.db.execute(sql, [node, oldest + 1])?;
        }
        Ok(true)
    }
}
