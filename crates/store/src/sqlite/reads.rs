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
        let mut delete = self
            .db
            .prepare_cached("DELETE FROM reads WHERE node = ? AND fact BETWEEN ? AND ? AND job < ?")?;
        let mut between =
            |first: i64, last: i64| delete.execute([stored.node, first, last, stored.job.id.0]).map(drop);
        Ok(match outdated {
            Outdated::ReadsOf(facts) => facts.iter().try_for_each(|fact| between(fact.0, fact.0)),
            Outdated::AllReads => between(i64::MIN, i64::MAX),
            _ => Ok(()),
        }?)
    }
}
