//! Which of a node's entities rest on which facts.
//!
//! A read that no longer holds only costs needless work. So reads are added at once, even by a job that then
//! fails, and are dropped only by a commit.

use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, Outdated};

use super::jobs::Stored;
use super::{Result, Transaction, Value, values};

impl Transaction<'_> {
    pub(super) fn note_reads(
        &self,
        stored: &Stored,
        reads: &[(DependencyKey, String)],
    ) -> Result<()> {
        let mut reads = Vec::from_iter(reads);
        reads.sort();
        reads.dedup();
        let mut rows = reads.into_iter().map(|(fact, reader)| {
            values![stored.node, fact.0, Value::key(reader), stored.job.id.0]
        });
        self.db.insert(
            "reads (node, fact, reader, job)",
            "ON CONFLICT (node, fact, reader) DO UPDATE SET job = excluded.job",
            &mut rows,
        )
    }

    pub(super) fn readers(
        &self,
        node: &str,
        facts: &[DependencyKey],
    ) -> Result<Vec<(DependencyKey, String)>> {
        let sql = "SELECT fact, reader FROM reads WHERE node = ? AND fact IN (SELECT value FROM json_each(?))";
        let facts = Value::Ints(facts.iter().map(|fact| fact.0).collect());
        Ok(self
            .all(sql, values![self.id_of(node)?, facts])?
            .into_iter()
            .map(|(fact, key)| (DependencyKey(fact), key))
            .collect())
    }

    pub(super) fn drop_reads(&self, stored: &Stored, outdated: &Outdated) -> Result<()> {
        let (node, job) = (stored.node, stored.job.id.0);
        match outdated {
            Outdated::Reads {
                facts,
                readers,
                sweep,
            } => {
                let sql = "DELETE FROM reads WHERE node = ? AND fact IN (SELECT value FROM json_each(?)) AND job < ?";
                self.execute(
                    sql,
                    values![
                        node,
                        Value::Ints(facts.iter().map(|fact| fact.0).collect()),
                        job
                    ],
                )?;
                let mut rows = BTreeSet::from_iter(readers)
                    .into_iter()
                    .map(|reader| values![node, Value::key(reader), job]);
                self.db.insert(
                    "rereads (node, reader, job)",
                    "ON CONFLICT (node, reader) DO UPDATE SET job = excluded.job",
                    &mut rows,
                )?;
                if !sweep {
                    return Ok(());
                }
                self.execute(
                    "DELETE FROM reads WHERE node = ?1
                     AND job < (SELECT job FROM rereads WHERE node = ?1 AND reader = reads.reader)",
                    values![node],
                )?;
            }
            Outdated::ReadsBefore(first) => self.execute(
                "DELETE FROM reads WHERE node = ? AND job < ?",
                values![node, first.0],
            )?,
            _ => return Ok(()),
        }
        self.execute("DELETE FROM rereads WHERE node = ?", values![node])
    }
}
