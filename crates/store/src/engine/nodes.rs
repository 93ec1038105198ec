//! Reads and changes the state of nodes.
//!
//! A node's row is created when the node is first changed. Its *agenda* is a JSON value on that row
//! with what is asked of the node, such as a pause or a backfill, and how far it has come. Its
//! *revision* is the value of the account's counter of changes when the node last changed.

use std::collections::HashMap;

use plimsoll_contract::{
    Agenda, Control, Deployment, Job, JobId, NodeState, Record, Revision, Task, Version,
};

use super::SqlStore;
use super::transaction::Transaction;
use crate::db::{NodeId, Result, ResultRow, Value, parse_json, values};
use crate::sql::nodes as sql;
use crate::{CompletenessUpdate, NodeStore, StoreError};

impl NodeStore for SqlStore {
    fn revision(&self) -> Result<Revision, StoreError> {
        self.read(|tx| tx.revision())
    }

    fn nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>, StoreError> {
        self.read_with_liveness(|tx| tx.changed_nodes(since))
    }

    fn node(&self, name: &str) -> Result<NodeState, StoreError> {
        self.read_with_liveness(|tx| tx.node_state(name))
    }

    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError> {
        self.read(|tx| tx.cursor(node))
    }

    fn control(&self, node: &str, control: &Control) -> Result<NodeState, StoreError> {
        self.change_durably(|tx| tx.control(node, control))
    }

    fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError> {
        self.change_durably(|tx| {
            let node = tx.find_or_create_node(node)?.id;
            tx.execute(sql::SET_DEPLOYMENT, values![Value::json(deployment)?, node])?;
            tx.bump_revision(node)
        })
    }

    fn advance_completeness(&self, updates: &[CompletenessUpdate]) -> Result<(), StoreError> {
        self.change(|tx| {
            for update in updates {
                tx.advance_completeness(update)?;
            }
            Ok(())
        })
    }

    fn rename_node(&self, old: &str, new: &str) -> Result<(), StoreError> {
        self.change_durably(|tx| tx.rename_node(old, new))
    }

    fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<(), StoreError> {
        self.change_durably(|tx| tx.drop_node(name, retractions))?;
        // The node is gone either way. If the disk has no room to rewrite the store, later rows
        // reuse the node's pages.
        let _ = self.backend.reclaim_space();
        Ok(())
    }
}

/// The ids and counters on a node's row.
pub(super) struct NodeRow {
    pub(super) id: NodeId,
    pub(super) revision: Revision,
    /// The newest published version of the node's dataset.
    pub(super) version: Version,
    /// The job that holds the node's lock, for as long as that job is active.
    pub(super) last_job: Option<JobId>,
    pub(super) last_success: Option<JobId>,
    /// The latest job of a scan, until that takes the lock and so becomes `last_job`.
    pub(super) scan_job: Option<JobId>,
}

impl NodeRow {
    /// Reads the columns of `node_columns!`.
    fn read(row: &mut ResultRow) -> Result<Self> {
        Ok(Self {
            id: row.read()?,
            revision: row.read()?,
            version: row.read()?,
            last_job: row.read()?,
            last_success: row.read()?,
            scan_job: row.read()?,
        })
    }
}

impl Transaction<'_> {
    pub(super) fn find_or_create_node(&self, name: &str) -> Result<NodeRow> {
        let found = self.query_optional(sql::SELECT_BY_NAME, values![self.account, name])?;
        let mut row = match found {
            Some(row) => row,
            None => self.query_one(sql::INSERT, values![self.account, name])?,
        };
        NodeRow::read(&mut row)
    }

    pub(super) fn node_row(&self, id: NodeId) -> Result<NodeRow> {
        let mut row = self.query_one(sql::SELECT_BY_ID, values![id])?;
        NodeRow::read(&mut row)
    }

    pub(super) fn revision(&self) -> Result<Revision> {
        self.query_one(self.dialect().select_revision, values![self.account])
    }

    /// Gives a node the account's next revision. Other processes then read the node again, and no
    /// job that was planned on its earlier state can be queued.
    pub(super) fn bump_revision(&self, node: NodeId) -> Result<()> {
        self.execute(self.dialect().bump_revision, values![self.account, node])
    }

    pub(super) fn cursor(&self, name: &str) -> Result<Option<serde_json::Value>> {
        let cursor = self.query_optional(sql::SELECT_CURSOR, values![self.account, name])?;
        parse_json(cursor.flatten())
    }

    pub(super) fn agenda(&self, node: NodeId) -> Result<Agenda> {
        let json = self.query_one(sql::SELECT_AGENDA, values![node])?;
        Ok(parse_json(json)?.unwrap_or_default())
    }

    /// Edits a node's agenda, and stores it if it has changed. The revision stays as it is.
    pub(super) fn update_agenda(&self, node: NodeId, edit: impl FnOnce(&mut Agenda)) -> Result<()> {
        let previous = self.agenda(node)?;
        let mut agenda = previous.clone();
        edit(&mut agenda);
        if agenda == previous {
            return Ok(());
        }
        self.execute(sql::SET_AGENDA, values![Value::json(&agenda)?, node])
    }

    pub(super) fn node_state(&self, name: &str) -> Result<NodeState> {
        let Some(row) = self.query_optional(sql::SELECT_STATE, values![self.account, name])? else {
            return Ok(NodeState::default());
        };
        let (_name, state) = self.read_node_state(row)?;
        Ok(state)
    }

    fn changed_nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>> {
        let sql = self.dialect().select_changed_nodes;
        self.query_all(sql, values![self.account, since.0])?
            .into_iter()
            .map(|row| self.read_node_state(row))
            .collect()
    }

    /// Reads a row of `select_node_states!`, and fetches the rest of the node's state. Returns that
    /// with the node's name.
    fn read_node_state(&self, mut row: ResultRow) -> Result<(String, NodeState)> {
        let node = NodeRow::read(&mut row)?;
        let name = row.read()?;

        let mut state = NodeState::default();
        state.revision = node.revision;
        state.version = node.version;
        state.row_count = row.read::<i64>()?.unsigned_abs();

        state.last = self.optional_job_as_shown(node.last_job)?;
        state.scan_job = self.optional_job_as_shown(node.scan_job)?;
        state.last_success = if node.last_success == node.last_job {
            state.last.clone()
        } else {
            self.optional_job_as_shown(node.last_success)?
        };

        state.scans.sync = row.read_optional_json()?;
        state.scans.deployed = row.read_optional_json()?;
        state.agenda = row.read_optional_json()?.unwrap_or_default();
        let has_scans: bool = row.read()?;
        if has_scans {
            state.scans.active = self.active_scan(node.id)?;
            state.scans.latest = self.newest_started_scan(node.id)?;
        }

        let versions = self.query_all(sql::SELECT_VERSION_TIMES, values![node.id])?;
        state.retained_versions = versions.into_iter().collect();
        self.read_partitions_into(node.id, &mut state)?;
        Ok((name, state))
    }

    fn optional_job_as_shown(&self, id: Option<JobId>) -> Result<Option<Job>> {
        let Some(id) = id else {
            return Ok(None);
        };
        Ok(Some(self.job_as_shown(self.job_row(id)?)))
    }

    fn control(&self, name: &str, control: &Control) -> Result<NodeState> {
        let node = self.find_or_create_node(name)?;

        let mut is_updating = false;
        for id in [node.last_job, node.scan_job].into_iter().flatten() {
            if self.reap_if_lost(id)?.is_active() {
                let task = self.job_row(id)?.job.spec.task;
                is_updating |= matches!(task, Task::Update | Task::Scan(_));
            }
        }

        self.update_agenda(node.id, |agenda| {
            agenda.apply(control, is_updating, self.now());
        })?;
        self.bump_revision(node.id)?;
        self.node_state(name)
    }

    fn advance_completeness(&self, update: &CompletenessUpdate) -> Result<()> {
        let node = self.find_or_create_node(&update.node)?;
        if node.revision != update.seen {
            return Ok(());
        }
        self.update_agenda(node.id, |agenda| {
            agenda.completeness = update.completeness.clone();
        })?;
        self.bump_revision(node.id)
    }
}
