//! Which of a node's entities rest on which facts.
//!
//! A read that no longer holds only costs needless work. So reads are added at once, even by a job that then
//! fails, and are dropped only by a commit.

use plimsoll_contract::{Fact, Outdated, Version};
use rusqlite::params;

use super::jobs::Stored;
use super::{Result, Transaction};

impl Transaction<'_> {
    pub(super) fn note_reads(&self, stored: &Stored, reads: &[(Fact, String)]) -> Result<()> {
        let mut insert = self
            .db
            .prepare_cached("INSERT OR REPLACE INTO reads (node, fact, reader, job) VALUES (?, ?, ?, ?)")?;
        Ok(reads.iter().try_for_each(|(fact, reader)| {
            insert.execute(params![stored.node, fact.0, reader, stored.job.id.0]).map(drop)
        })?)
    }

    pub(super) fn readers(&self, node: &str, facts: &[Fact]) -> Result<Vec<String>> {
        let (node, mut readers) = (self.published(node, Version(0))?, Vec::new());
        let mut query = self.db.prepare_cached("SELECT reader FROM reads WHERE node = ? AND fact = ?")?;
        for fact in facts {
            for reader in query.query_map([node, fact.0], |row| row.get(0))? {
                readers.push(reader?);
            }
        }
        Ok(readers)
    }

    pub(super) fn drop_reads(&self, stored: &Stored, outdated: &Outdated) -> Result<()> {
        let (node, job) = (stored.node, stored.job.id.0);
        match outdated {
            Outdated::Reads { facts, readers, sweep } => {
                for fact in facts {
                    self.execute(
                        "DELETE FROM reads WHERE node = ? AND fact = ? AND job < ?",
                        [node, fact.0, job],
                    )?;
                }
                for reader in readers {
                    self.execute(
                        "INSERT OR REPLACE INTO rereads (node, reader, job) VALUES (?, ?, ?)",
                        params![node, reader, job],
                    )?;
                }
                if !sweep {
                    return Ok(());
                }
                self.execute(
                    "DELETE FROM reads WHERE node = ?1
                     AND job < (SELECT job FROM rereads WHERE node = ?1 AND reader = reads.reader)",
                    [node],
                )?;
            }
            Outdated::ReadsBefore(first) => {
                self.execute("DELETE FROM reads WHERE node = ? AND job < ?", [node, first.0])?
            }
            _ => return Ok(()),
        }
        self.execute("DELETE FROM rereads WHERE node = ?", [node])
    }
}
