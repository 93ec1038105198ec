//! What is stored about each node beside its rows.

use std::collections::HashMap;

use plimsoll_contract::{
    Agenda, Completeness, Control, Deployment, JobId, NodeState, Revision, Task, Version,
};
use rusqlite::{OptionalExtension, ToSql, params};
use serde::de::DeserializeOwned;

use super::{Result, Transaction};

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
    pub(super) fn revision(&self) -> Result<Revision> {
        let mut query =
            self.db.prepare_cached("SELECT coalesce(max(revision), 0) FROM nodes WHERE account = ?")?;
        Ok(Revision(query.query_row([&self.store.account], |row| row.get(0))?))
    }

    /// `condition` has one parameter.
    pub(super) fn nodes(&self, condition: &str, value: &dyn ToSql) -> Result<HashMap<String, NodeState>> {
        let mut query = self.db.prepare_cached(&format!(
            "SELECT {COLUMNS}, name, coalesce((SELECT len FROM versions WHERE node = id AND version = nodes.version), 0), sync, deployed, agenda
             FROM nodes WHERE account = ? AND {condition}"
        ))?;
        let (mut rows, mut nodes) = (query.query(params![self.store.account, value])?, HashMap::new());
        while let Some(row) = rows.next()? {
            let (node, mut state) = (node_row(row)?, NodeState::default());
            let job = |id: Option<JobId>| {
                id.map(|id| self.job(id).map(|stored| self.as_seen(stored.job))).transpose()
            };
            (state.revision, state.version, state.len) =
                (node.revision, node.version, row.get::<_, i64>(7)?.unsigned_abs());
            (state.last, state.scan_job) = (job(node.last_job)?, job(node.scan_job)?);
            state.last_success =
                if node.last_success == node.last_job { state.last.clone() } else { job(node.last_success)? };
            (state.history.active, state.history.latest) =
                (self.active_scan(node.id)?, self.latest_scan(node.id)?);
            (state.history.sync, state.history.deployed) = (parsed(row.get(8)?)?, parsed(row.get(9)?)?);
            state.agenda = parsed(row.get(10)?)?.unwrap_or_default();
            self.read_partitions(node.id, &mut state)?;
            nodes.insert(row.get(6)?, state);
        }
        Ok(nodes)
    }

    pub(super) fn state(&self, name: &str) -> Result<NodeState> {
        Ok(self.nodes("name = ?", &name)?.remove(name).unwrap_or_default())
    }

    pub(super) fn control(&self, name: &str, control: &Control) -> Result<NodeState> {
        let (node, mut is_updating) = (self.node_named(name)?, false);
        for id in [node.last_job, node.scan_job].into_iter().flatten() {
            is_updating |= self.is_alive(Some(id))?
                && matches!(self.job(id)?.job.spec.task, Task::Update | Task::Scan(_));
        }
        self.amend_agenda(node.id, |agenda| agenda.obey(control, is_updating, self.store.clock.now()))?;
        self.touch(node.id)?;
        self.state(name)
    }

    pub(super) fn advance(&self, name: &str, seen: Revision, completeness: &Completeness) -> Result<()> {
        let node = self.node_named(name)?;
        if node.revision != seen {
            return Ok(());
        }
        self.amend_agenda(node.id, |agenda| agenda.completeness = completeness.clone())?;
        self.touch(node.id)
    }

    pub(super) fn agenda(&self, node: i64) -> Result<Agenda> {
        let stored = self
            .db
            .prepare_cached("SELECT agenda FROM nodes WHERE id = ?")?
            .query_row([node], |row| row.get(0))?;
        Ok(parsed(stored)?.unwrap_or_default())
    }

    pub(super) fn amend_agenda(&self, node: i64, amend: impl FnOnce(&mut Agenda)) -> Result<()> {
        let mut agenda = self.agenda(node)?;
        amend(&mut agenda);
        self.execute(
            "UPDATE nodes SET agenda = ? WHERE id = ?",
            params![serde_json::to_string(&agenda)?, node],
        )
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
        self.execute("UPDATE nodes SET revision = ? WHERE id = ?", [self.revision()?.0 + 1, node])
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
