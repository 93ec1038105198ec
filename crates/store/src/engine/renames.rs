//! Gives a node's state to another name, or removes it.

use std::collections::BTreeSet;

use plimsoll_contract::{Build, Job, JobId, Record, Rename, Scan, Schema, SyncPayload, Version};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::nodes::NodeRow;
use super::{Result, SqlStore, Transaction, values};
use crate::StoreError;

/// Each deletes one kind of a node's rows. A table comes before those that it finds its rows through.
const DELETIONS: [&str; 16] = [
    "DELETE FROM postings WHERE idx IN (SELECT id FROM indexes WHERE node = ?)",
    "DELETE FROM indexes WHERE node = ?",
    "DELETE FROM logs WHERE job IN (SELECT id FROM jobs WHERE node = ?)",
    "DELETE FROM pins WHERE job IN (SELECT id FROM jobs WHERE node = ?)",
    "DELETE FROM jobs WHERE node = ?",
    "DELETE FROM staged WHERE scan IN (SELECT id FROM scans WHERE node = ?)",
    "DELETE FROM scans WHERE node = ?",
    "DELETE FROM records WHERE job IN (SELECT job FROM batches WHERE node = ?)",
    "DELETE FROM batches WHERE node = ?",
    "DELETE FROM entities WHERE node = ?",
    "DELETE FROM versions WHERE node = ?",
    "DELETE FROM partitions WHERE node = ?",
    "DELETE FROM watches WHERE node = ?",
    "DELETE FROM reads WHERE node = ?",
    "DELETE FROM rereads WHERE node = ?",
    "DELETE FROM pushes WHERE node = ?",
];

/// No node can have this name, since it has a `/`.
const SPARE_NAME: &str = "/renaming";

impl SqlStore {
    /// If this account has never had a job, another that has run a node of one of these names.
    ///
    /// # Errors
    /// If the store fails.
    pub fn likely_former_account(
        &self,
        has_node: impl Fn(&str) -> bool,
    ) -> Result<Option<String>, StoreError> {
        self.read(|transaction| {
            let sql = "SELECT EXISTS (SELECT 1 FROM nodes WHERE account = ? AND last_job IS NOT NULL)";
            if transaction.one(sql, values![transaction.account])? {
                return Ok(None);
            }
            let sql =
                "SELECT account, name FROM nodes WHERE last_success IS NOT NULL ORDER BY last_success DESC";
            let nodes = transaction.all::<(String, String)>(sql, values![])?;
            Ok(nodes.into_iter().find(|(_, name)| has_node(name)).map(|(account, _)| account))
        })
    }
}

impl Transaction<'_> {
    pub(super) fn rename_node(&self, old: &str, new: &str) -> Result<()> {
        let is_exchange = self.state(new)?.has_data();
        if is_exchange && !self.state(old)?.has_data() {
            return Err(StoreError::NameInUse(new.into()).into());
        }
        let renamed = self.idle_node(old)?;
        let replaced = self.idle_node(new)?;
        if is_exchange {
            self.amend_agenda(replaced.id, |agenda| agenda.former_names.push(new.into()))?;
        } else {
            self.clear(&replaced, renamed.version)?;
        }
        self.amend_agenda(renamed.id, |agenda| agenda.former_names.push(old.into()))?;

        // The two rows always trade names, so that whoever has read the old name sees that it has changed.
        for (id, name) in [
            (replaced.id, SPARE_NAME),
            (renamed.id, new),
            (replaced.id, old),
        ] {
            self.execute("UPDATE nodes SET name = ? WHERE id = ?", values![name, id])?;
        }
        self.rename_everywhere(Rename { old, new })?;
        for (id, name) in [(renamed.id, new), (replaced.id, old)] {
            self.rewrite("jobs", "record", "node = ?", id, |job: &mut Job| {
                job.spec.node = name.into()
            })?;
        }
        Ok(())
    }

    fn rename_everywhere(&self, rename: Rename<'_>) -> Result<()> {
        let nodes = self.all::<i64>(
            "SELECT id FROM nodes WHERE account = ?",
            values![self.account],
        )?;
        nodes
            .into_iter()
            .try_for_each(|node| self.rename_within(node, rename))
    }

    /// Exchanges the names in what is stored about one node, which may be any of the account's.
    fn rename_within(&self, node: i64, rename: Rename<'_>) -> Result<()> {
        let row = self.node(node)?;
        for job in BTreeSet::from([row.last_job, row.last_success, row.scan_job])
            .into_iter()
            .flatten()
        {
            self.rewrite("jobs", "record", "id = ?", job.0, |job: &mut Job| {
                rename.job(job)
            })?;
        }
        self.rewrite(
            "partitions",
            "build",
            "node = ?",
            node,
            |build: &mut Build| rename.build(build),
        )?;
        self.rewrite("scans", "record", "node = ?", node, |scan: &mut Scan| {
            rename.scan(scan)
        })?;
        self.rewrite("nodes", "sync", "id = ?", node, |sync: &mut SyncPayload| {
            rename.sync(sync)
        })?;
        self.amend_agenda(node, |agenda| rename.agenda(agenda))?;
        self.execute(
            "UPDATE watches SET input = CASE WHEN input = ?2 THEN ?3 ELSE ?2 END
             WHERE node = ?1 AND (input = ?2 OR input = ?3)",
            values![node, rename.old, rename.new],
        )?;
        self.touch(node)
    }

    /// Edits the JSON in a column, in the rows that a condition on one id selects.
    fn rewrite<T: Serialize + DeserializeOwned>(
        &self,
        table: &str,
        column: &str,
        condition: &str,
        id: i64,
        edit: impl Fn(&mut T),
    ) -> Result<()> {
        let select =
            format!("SELECT id, {column} FROM {table} WHERE {condition} AND {column} IS NOT NULL");
        let update = format!("UPDATE {table} SET {column} = ? WHERE id = ?");
        for (row, before) in self.all::<(i64, String)>(&select, values![id])? {
            let mut value = serde_json::from_str(&before)?;
            edit(&mut value);
            let after = serde_json::to_string(&value)?;
            if after != before {
                self.execute(&update, values![after, row])?;
            }
        }
        Ok(())
    }

    pub(super) fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<()> {
        let node = self.idle_node(name)?;
        self.clear(&node, Version(0))?;
        self.publish_without_job(node.id, retractions)?;
        // The name stays, and its readers start again.
        self.rename_everywhere(Rename {
            old: name,
            new: name,
        })
    }

    /// The node's row, once no job is at work on it or reads it. Those that are only queued are withdrawn.
    fn idle_node(&self, name: &str) -> Result<NodeRow> {
        let node = self.node_named(name)?;
        let sql = "SELECT id FROM jobs WHERE ended_at IS NULL
                   AND (node = ?1 OR id IN (SELECT job FROM pins WHERE dataset = ?1))";
        for id in self.all::<i64>(sql, values![node.id])? {
            let job = JobId(id);
            self.withdraw(job, &format!("{name} was renamed or dropped"))?;
            if self.is_alive(Some(job))? {
                return Err(StoreError::InUse(name.into(), job).into());
            }
        }
        Ok(node)
    }

    /// Leaves the node as if it had never run, with an empty dataset.
    ///
    /// That dataset's version is above its own last and above `used`. So a reader that remembers a version under the
    /// node's name cannot take later rows for those that it has seen.
    fn clear(&self, node: &NodeRow, used: Version) -> Result<()> {
        for deletion in DELETIONS {
            self.execute(deletion, values![node.id])?;
        }
        let version = Version(node.version.max(used).0 + 1);
        self.execute(
            "INSERT INTO versions (node, version, job, as_of, len, schema) VALUES (?, ?, 0, 0, 0, ?)",
            values![node.id, version, serde_json::to_string(&Schema::default())?],
        )?;
        self.execute(
            "UPDATE nodes SET version = ?2, oldest = ?2, cursor = NULL, last_job = NULL, last_success = NULL,
             scan_job = NULL, sync = NULL, deployed = NULL, agenda = NULL WHERE id = ?1",
            values![node.id, version],
        )?;
        self.execute(
            "UPDATE pins SET version = ? WHERE dataset = ?",
            values![version, node.id],
        )?;
        self.execute(
            "UPDATE watches SET since = ?, version = ? WHERE dataset = ? AND since IS NULL",
            values![self.now(), version, node.id],
        )
    }
}
