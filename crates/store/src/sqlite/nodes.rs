//! What is stored about each node beside its rows.

use std::collections::HashMap;

use plimsoll_contract::{Deployment, History, JobId, Version};
use rusqlite::{OptionalExtension, ToSql, params, params_from_iter};
use serde::de::DeserializeOwned;

use super::{Result, Transaction};
use crate::{NodeRecord, Revision};

/// A node's row.
pub(super) struct NodeRow {
    pub(super) id: i64,
    pub(super) revision: Revision,
    pub(super) version: Version,
    pub(super) last_job: Option<JobId>,
    pub(super) last_success: Option<JobId>,
    pub(super) scan_job: Option<JobId>,
}

const COLUMNS: &str = "id, revision, version, last_job, last_success, scan_job";

fn node_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<NodeRow> {
    let job = |column| row.get::<_, Option<i64>>(column).map(|id| id.map(JobId));
    Ok(NodeRow {
        id: row.get(0)?,
        revision: Revision(row.get(1)?),
        version: Version(row.get(2)?),
        last_job: job(3)?,
        last_success: job(4)?,
        scan_job: job(5)?,
    })
}

pub(super) fn parsed<T: DeserializeOwned>(json: Option<String>) -> Result<Option<T>> {
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

impl Transaction<'_> {
    /// `condition` may have one parameter.
    pub(super) fn nodes(
        &self,
        condition: &str,
        value: Option<&dyn ToSql>,
    ) -> Result<HashMap<String, NodeRecord>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT {COLUMNS}, name, coalesce(len, 0), sync, deployed
             FROM nodes LEFT JOIN (SELECT node AS id, version, len FROM versions) USING (id, version)
             WHERE account = ? {condition}"
        ))?;
        let values = params_from_iter([&self.store.account as &dyn ToSql].into_iter().chain(value));
        let (mut rows, mut nodes) = (query.query(values)?, HashMap::new());
        while let Some(row) = rows.next()? {
            let node = node_row(row)?;
            let job = |id: Option<JobId>| id.map(|id| self.job(id)).transpose();
            let (last, scan_job) = (job(node.last_job)?, job(node.scan_job)?);
            let mut history = History::default();
            (history.active, history.latest) = (self.active_scan(node.id)?, self.latest_scan(node.id)?);
            (history.sync, history.deployed) = (parsed(row.get(8)?)?, parsed(row.get(9)?)?);
            let record = NodeRecord {
                revision: node.revision,
                version: node.version,
                len: row.get::<_, i64>(7)?.unsigned_abs(),
                lease_until: last.as_ref().and_then(|stored| self.live_lease(stored)),
                last: last.map(|stored| stored.job),
                last_success: job(node.last_success)?.map(|stored| stored.job),
                scan_lease_until: scan_job.as_ref().and_then(|stored| self.live_lease(stored)),
                scan_job: scan_job.map(|stored| stored.job),
                history,
            };
            nodes.insert(row.get(6)?, record);
        }
        Ok(nodes)
    }

    /// The node is made if it is missing.
    pub(super) fn node_named(&self, name: &str) -> Result<NodeRow> {
        let sql = format!(
            "INSERT INTO nodes (account, name) VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING {COLUMNS}"
        );
        Ok(self.db.prepare_cached(&sql)?.query_row([&self.store.account, name], node_row)?)
    }

    pub(super) fn node(&self, id: i64) -> Result<NodeRow> {
        Ok(self
            .db
            .prepare_cached(&format!("SELECT {COLUMNS} FROM nodes WHERE id = ?"))?
            .query_row([id], node_row)?)
    }

    /// Voids every plan that was made before.
    pub(super) fn touch(&self, node: i64) -> Result<()> {
        self.execute("UPDATE nodes SET revision = revision + 1 WHERE id = ?", [node])
    }

    pub(super) fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>> {
        let mut query = self.db.prepare_cached("SELECT cursor FROM nodes WHERE account = ? AND name = ?")?;
        parsed(query.query_row([&self.store.account, node], |row| row.get(0)).optional()?.flatten())
    }

    pub(super) fn deploy(&self, name: &str, deployment: &Deployment) -> Result<()> {
        let node = self.node_named(name)?.id;
        self.execute(
            "UPDATE nodes SET deployed = ? WHERE id = ?",
            params![serde_json::to_string(deployment)?, node],
        )?;
        self.touch(node)
    }
}
