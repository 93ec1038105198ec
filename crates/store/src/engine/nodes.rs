//! What is stored about each node beside its rows.

use std::collections::HashMap;

use plimsoll_contract::{
    Agenda, Completeness, Control, Deployment, JobId, NodeState, Revision, Task, Version,
};
use serde::de::DeserializeOwned;

use super::{Cells, Result, Transaction, Value, values};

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

fn node_row(cells: &mut Cells) -> Result<NodeRow> {
    let (id, revision, version) = (cells.take()?, Revision(cells.take()?), cells.take()?);
    let mut job = || cells.take::<Option<i64>>().map(|id| id.map(JobId));
    Ok(NodeRow {
        id,
        revision,
        version,
        last_job: job()?,
        last_success: job()?,
        scan_job: job()?,
    })
}

pub(super) fn parsed<T: DeserializeOwned>(json: Option<String>) -> Result<Option<T>> {
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

impl Transaction<'_> {
    pub(super) fn revision(&self) -> Result<Revision> {
        self.one(
            "SELECT coalesce(max(revision), 0) FROM nodes WHERE account COLLATE BINARY = ?",
            values![self.account],
        )
        .map(Revision)
    }

    /// `condition` takes the account and the value.
    pub(super) fn nodes(
        &self,
        condition: &str,
        value: Value<'_>,
    ) -> Result<HashMap<String, NodeState>> {
        let sql = format!(
            "SELECT {COLUMNS}, name, coalesce((SELECT len FROM versions WHERE node = id AND version = nodes.version), 0), sync, deployed, agenda,
             EXISTS (SELECT 1 FROM scans WHERE node = nodes.id) FROM nodes WHERE {condition}"
        );
        let read = |mut cells: Cells| {
            let (node, name, mut state) =
                (node_row(&mut cells)?, cells.take()?, NodeState::default());
            let job = |id: Option<JobId>| {
                id.map(|id| self.job(id).map(|stored| self.as_seen(stored)))
                    .transpose()
            };
            (state.revision, state.version, state.len) = (
                node.revision,
                node.version,
                cells.take::<i64>()?.unsigned_abs(),
            );
            (state.last, state.scan_job) = (job(node.last_job)?, job(node.scan_job)?);
            state.last_success = if node.last_success == node.last_job {
                state.last.clone()
            } else {
                job(node.last_success)?
            };
            (state.history.sync, state.history.deployed) =
                (parsed(cells.take()?)?, parsed(cells.take()?)?);
            state.agenda = parsed(cells.take()?)?.unwrap_or_default();
            if cells.take()? {
                (state.history.active, state.history.latest) =
                    (self.active_scan(node.id)?, self.latest_scan(node.id)?);
            }
            self.read_partitions(node.id, &mut state)
                .map(|()| (name, state))
        };
        self.all(&sql, values![self.account, value])?
            .into_iter()
            .map(read)
            .collect()
    }

    pub(super) fn state(&self, name: &str) -> Result<NodeState> {
        Ok(self
            .nodes("account = ? AND name = ?", name.into())?
            .remove(name)
            .unwrap_or_default())
    }

    pub(super) fn control(&self, name: &str, control: &Control) -> Result<NodeState> {
        let (node, mut is_updating) = (self.node_named(name)?, false);
        for id in [node.last_job, node.scan_job].into_iter().flatten() {
            is_updating |= self.is_alive(Some(id))?
                && matches!(self.job(id)?.job.spec.task, Task::Update | Task::Scan(_));
        }
        self.amend_agenda(node.id, |agenda| {
            agenda.obey(control, is_updating, self.store.clock.now())
        })?;
        self.touch(node.id)?;
        self.state(name)
    }

    pub(super) fn advance(
        &self,
        name: &str,
        seen: Revision,
        completeness: &Completeness,
    ) -> Result<()> {
        let node = self.node_named(name)?;
        if node.revision != seen {
            return Ok(());
        }
        self.amend_agenda(node.id, |agenda| agenda.completeness = completeness.clone())?;
        self.touch(node.id)
    }

    pub(super) fn agenda(&self, node: i64) -> Result<Agenda> {
        Ok(
            parsed(self.one("SELECT agenda FROM nodes WHERE id = ?", values![node])?)?
                .unwrap_or_default(),
        )
    }

    pub(super) fn amend_agenda(&self, node: i64, amend: impl FnOnce(&mut Agenda)) -> Result<()> {
        let before = self.agenda(node)?;
        let mut agenda = before.clone();
        amend(&mut agenda);
        if agenda == before {
            Ok(())
        } else {
            self.execute(
                "UPDATE nodes SET agenda = ? WHERE id = ?",
                values![Value::json(&agenda)?, node],
            )
        }
    }

    /// The node is made if it is missing.
    pub(super) fn node_named(&self, name: &str) -> Result<NodeRow> {
        let found = self.first(
            &format!("SELECT {COLUMNS} FROM nodes WHERE account = ? AND name = ?"),
            values![self.account, name],
        )?;
        let make = || {
            self.one(
                &format!("INSERT INTO nodes (account, name) VALUES (?, ?) RETURNING {COLUMNS}"),
                values![self.account, name],
            )
        };
        node_row(&mut found.map_or_else(make, Ok)?)
    }

    pub(super) fn node(&self, id: i64) -> Result<NodeRow> {
        node_row(&mut self.one(
            &format!("SELECT {COLUMNS} FROM nodes WHERE id = ?"),
            values![id],
        )?)
    }

    /// Voids every plan that was made before.
    pub(super) fn touch(&self, node: i64) -> Result<()> {
        self.execute("UPDATE nodes SET revision = (SELECT revision + 1 FROM nodes WHERE account COLLATE BINARY = ? ORDER BY revision DESC LIMIT 1) WHERE id = ?", values![self.account, node])
    }

    pub(super) fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>> {
        parsed(
            self.first(
                "SELECT cursor FROM nodes WHERE account = ? AND name = ?",
                values![self.account, node],
            )?
            .flatten(),
        )
    }

    pub(super) fn deploy(&self, name: &str, deployment: &Deployment) -> Result<()> {
        let node = self.node_named(name)?.id;
        self.execute(
            "UPDATE nodes SET deployed = ? WHERE id = ?",
            values![serde_json::to_string(deployment)?, node],
        )?;
        self.touch(node)
    }
}
