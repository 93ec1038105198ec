//! Verifies what must hold of any store, whatever has happened to its processes.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Cause, Verdict, Version};

use super::{Fault, Result, SqlStore, Transaction, values};
use crate::{JobQuery, RecordQuery, StoreError};

/// Each finds the nodes of which that can be said. An active job is one that has not ended.
const RULES: [(&str, &str); 10] = [
    ("has rows in a partition that is gone", "EXISTS (SELECT 1 FROM entities WHERE node = nodes.id AND part IS NOT NULL AND NOT EXISTS (SELECT 1 FROM partitions WHERE id = part))"),
    ("has lost all the records of a commit", "EXISTS (SELECT 1 FROM batches WHERE node = nodes.id AND NOT EXISTS (SELECT 1 FROM records WHERE job = batches.job))"),
    ("has the same record twice in one commit",
     "coalesce(id IN (SELECT node FROM records WHERE NOT owns_id GROUP BY node, job, stream, space, external_id, subject, properties HAVING count(*) > 1), false)"),
    ("has rows that no commit has published and no job is writing",
     "EXISTS (SELECT 1 FROM entities WHERE node = nodes.id AND version > nodes.version + (SELECT count(*) FROM jobs WHERE id = last_job AND ended_at IS NULL))"),
    ("lacks some of the versions that it should keep",
     "(SELECT count(*) FROM versions WHERE node = nodes.id AND version BETWEEN oldest AND nodes.version) <> version - CASE WHEN oldest > 0 THEN oldest - 1 ELSE 0 END"),
    ("has lost a version that a job reads", "EXISTS (SELECT 1 FROM pins WHERE dataset = nodes.id AND pins.version > 0 AND pins.version NOT BETWEEN oldest AND nodes.version)"),
    ("has an active job that does not hold its lock",
     "EXISTS (SELECT 1 FROM jobs WHERE node = nodes.id AND ended_at IS NULL AND id NOT IN (coalesce(last_job, 0), coalesce(scan_job, 0)))"),
    ("has a last success that is none", "last_success IS NOT NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = last_success AND status IN ('completed', 'warning'))"),
    ("has a version of a job that did not succeed",
     "EXISTS (SELECT 1 FROM versions CROSS JOIN jobs ON jobs.id = job WHERE versions.node = nodes.id AND status NOT IN ('completed', 'warning'))"),
    ("has records that no commit has published and no job is writing",
     "coalesce(id IN (SELECT DISTINCT node FROM records WHERE NOT EXISTS (SELECT 1 FROM batches WHERE job = records.job)
      AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = records.job AND ended_at IS NULL)), false)"),
];

impl SqlStore {
    /// What is wrong with any account of the store, as of one moment. It reads every row, and changes nothing.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn audit(&self) -> Result<Vec<String>, StoreError> {
        self.read(|own| {
            let mut faults = own.db.damage()?;
            for (fault, condition) in RULES {
                let nodes = own.all::<(String, String)>(
                    &format!("SELECT account, name FROM nodes WHERE {condition}"),
                    values![],
                )?;
                faults.extend(
                    nodes
                        .into_iter()
                        .map(|(account, name)| format!("{name} of {account} {fault}")),
                );
            }
            for (account, name) in own
                .all::<(String, String)>("SELECT account, name FROM nodes ORDER BY id", values![])?
            {
                let own = Transaction {
                    account: &account,
                    ..*own
                };
                let found = own.audit_rows(&name).and_then(|rows| {
                    Ok([rows, own.audit_jobs(&name)?, own.audit_inputs(&name)?].concat())
                });
                let found = found.unwrap_or_else(|fault| {
                    vec![format!("cannot be read: {}", fault.in_store(&self.label))]
                });
                faults.extend(
                    found
                        .into_iter()
                        .map(|fault| format!("{name} of {account} {fault}")),
                );
            }
            Ok(faults)
        })
    }
}

impl Transaction<'_> {
    fn audit_rows(&self, name: &str) -> Result<Vec<String>> {
        let (state, mut count, mut after) = (self.state(name)?, 0, None);
        let (at, is_check) = (
            self.published(name, state.version)?,
            state
                .last_success
                .as_ref()
                .is_some_and(|job| job.outcome.tally.is_some()),
        );
        while let page @ [.., last] = &self.db.scan(at, after.take(), 10_000)?[..] {
            if is_check {
                page.iter()
                    .try_for_each(|own| Verdict::from_row(&own.row).map(drop))
                    .map_err(|error| Fault::Other(error.to_string()))?;
            }
            (count, after) = (count + page.len() as u64, Some(last.key.clone()));
        }
        let (said, placed) = (
            self.dataset(at)?.len,
            state.filled.iter().map(|own| own.len).sum::<u64>(),
        );
        let faults = [
            (count != said).then(|| format!("has {count} rows, and its version says {said}")),
            (placed > count).then(|| format!("has {count} rows, and its partitions say {placed}")),
        ];
        Ok(faults.into_iter().flatten().collect())
    }

    /// It also reads the node's cursor and its records, and so fails if any is damaged.
    fn audit_inputs(&self, name: &str) -> Result<Vec<String>> {
        let mut query = RecordQuery {
            node: Some(name.into()),
            history: true,
            limit: 10_000,
            ..RecordQuery::default()
        };
        while let Some(last) = self.records(&query)?.pop() {
            query.after = last.position;
        }
        let (cursor, mut faults) = (self.cursor(name)?.unwrap_or_default(), Vec::new());
        for (input, version) in cursor["inputs"].as_object().into_iter().flatten() {
            if version.as_u64() > Some(self.state(input)?.version.0.into()) {
                faults.push(format!("has a cursor that is ahead of {input}"));
            }
        }
        if let Some(job) = self
            .state(name)?
            .last_success
            .filter(|job| job.spec.inputs.values().any(|own| own.0 > 0))
            && !self.one(
                "SELECT EXISTS (SELECT 1 FROM pins WHERE job = ?)",
                values![job.id.0],
            )?
        {
            faults.push("no longer keeps the versions that its last success read".into());
        }
        Ok(faults)
    }

    fn audit_jobs(&self, name: &str) -> Result<Vec<String>> {
        let jobs = self.jobs(&JobQuery {
            node: Some(name.into()),
            ..JobQuery::default()
        })?;
        let made = BTreeMap::<i64, Version>::from_iter(self.all(
            "SELECT job, version FROM versions WHERE node = ?",
            values![self.id_of(name)?],
        )?);
        let (mut faults, mut done) = (Vec::new(), BTreeSet::new());
        for job in jobs.iter().filter(|job| job.status.is_success()) {
            let spec = &job.spec;
            // Other causes may come again on the same inputs.
            if matches!(spec.cause, Cause::Upstream | Cause::Schedule(_))
                && !done.insert(serde_json::to_string(&(
                    &spec.logic,
                    &spec.inputs,
                    &spec.scope,
                    spec.cause,
                ))?)
            {
                faults.push(format!("has done the work of job {} twice", job.id));
            }
            if made
                .get(&job.id.0)
                .is_some_and(|version| version.0 != job.base.0 + 1)
            {
                faults.push(format!(
                    "has a version that job {} did not build on the one before",
                    job.id
                ));
            }
        }
        Ok(faults)
    }
}
