//! Streams of records. They are logs, compacted in time to the latest version of each record.

use std::collections::BTreeSet;

use plimsoll_contract::{Record, Timestamp};
use rusqlite::{OptionalExtension, params};

use super::jobs::Stored;
use super::{Fault, Result, Transaction};
use crate::{RecordPosition, RecordQuery, StoredRecord, Stream};

/// Joins the versions `old` and `new` of one record.
const SAME: &str = "old.external_id = new.external_id AND old.id < new.id AND (old.stream, old.space) = (new.stream, new.space)
    AND iif(old.node = new.node, new.owns_id OR old.subject = new.subject,
        new.owns_id AND (SELECT count(DISTINCT account) FROM nodes WHERE id IN (old.node, new.node)) = 1)";

impl Transaction<'_> {
    pub(super) fn append(&self, stored: &Stored, records: &[Record]) -> Result<()> {
        self.insert_records(stored.node, stored.job.id.0, records)
    }

    pub(super) fn put_records(&self, records: &[Record]) -> Result<()> {
        let (node, mut ids, mut new) = (self.node_named("")?.id, BTreeSet::new(), Vec::new());
        let mut latest = self.db.prepare_cached(
            "SELECT container = ?5 AND properties = ?6 FROM records INDEXED BY records_by_id
         WHERE node = ?1 AND external_id = ?2 AND stream = ?3 AND space = ?4 ORDER BY id DESC LIMIT 1",
        )?;
        for own in records.iter().rev().filter(|own| ids.insert((&own.stream, &own.space, &own.external_id)))
        {
            let values = params![
                node,
                own.external_id,
                own.stream,
                own.space,
                own.container,
                serde_json::to_string(&own.properties)?
            ];
            if latest.query_row(values, |row| row.get(0)).optional()? != Some(true) {
                let mut record = own.clone();
                record.subject.clone_from(&own.external_id);
                new.push(record);
            }
        }
        new.reverse();
        let job = self
            .db
            .query_row("SELECT min(coalesce(min(job), 0), 0) - 1 FROM batches", [], |row| row.get(0))?;
        self.insert_records(node, job, &new).and_then(|()| self.publish_records(node, job))
    }

    pub(super) fn stream(&self, name: &str, since: Timestamp) -> Result<Stream> {
        let mut containers =
            self.db.prepare_cached("SELECT container FROM streams WHERE account = ? AND stream = ?")?;
        let mut bounds = self.db.prepare_cached("SELECT coalesce((SELECT id FROM batches WHERE at < ? ORDER BY at DESC LIMIT 1), 0), coalesce(max(id), 0) FROM batches")?;
        let (before, last) = bounds.query_row([since.as_millisecond()], |row| row.try_into())?;
        let containers =
            containers.query_map([&self.store.account, name], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Stream {
            containers,
            start: RecordPosition(before, i64::MAX),
            end: RecordPosition(last, i64::MAX),
        })
    }

    fn insert_records(&self, node: i64, job: i64, records: &[Record]) -> Result<()> {
        for (stream, container) in
            BTreeSet::from_iter(records.iter().map(|own| (&own.stream, &own.container)))
        {
            self.execute(
                "INSERT OR IGNORE INTO streams VALUES (?, ?, ?)",
                [&self.store.account, stream, container],
            )?;
        }
        let mut insert = self.db.prepare_cached(
            "INSERT INTO records (node, job, subject, stream, space, external_id, container, closes, properties, owns_id)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        )?;
        for Record { subject, stream, space, external_id, container, closes, properties, owns_id, .. } in
            records
        {
            let properties = serde_json::to_string(properties)?;
            insert.execute(params![
                node,
                job,
                subject,
                stream,
                space,
                external_id,
                container,
                closes,
                properties,
                owns_id
            ])?;
        }
        Ok(())
    }

    pub(super) fn publish_records(&self, node: i64, job: i64) -> Result<()> {
        self.execute(
            "INSERT INTO batches (node, job, at) SELECT ?1, ?2, max(?3, (SELECT coalesce(max(at) + 1, ?3) FROM batches))
             WHERE EXISTS (SELECT 1 FROM records WHERE job = ?2)",
            [node, job, self.store.clock.now().as_millisecond()],
        )
    }

    pub(super) fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>> {
        let tables = if query.external_ids.is_empty() {
            "batches CROSS JOIN nodes ON nodes.id = batches.node CROSS JOIN records AS old INDEXED BY records_by_job ON ?9 NOT NULL"
        } else {
            "records AS old INDEXED BY records_by_id CROSS JOIN batches CROSS JOIN nodes
             ON nodes.id = batches.node AND external_id IN (SELECT value FROM json_each(?9))"
        };
        let mut select = self.db.prepare_cached(&format!(
            "SELECT batches.id, old.id, name, at, subject, stream, space, external_id, container, closes, properties, owns_id
             FROM {tables} AND old.job = batches.job AND old.id > iif(batches.id = ?1, ?2, 0)
             WHERE batches.id >= ?1 AND account = ?3 AND name = coalesce(?4, name)
             AND stream = coalesce(?7, stream) AND container = coalesce(?8, container)
             AND (?5 OR NOT EXISTS (
                 SELECT 1 FROM records AS new INDEXED BY records_by_id CROSS JOIN batches AS seen ON seen.job = new.job
                 WHERE {SAME}))
             ORDER BY batches.id, old.id LIMIT ?6"
        ))?;
        let RecordQuery { after, limit, node, history, stream, container, external_ids } = query;
        let rows = select.query_and_then(
            params![
                after.0,
                after.1,
                self.store.account,
                node,
                history,
                limit,
                stream,
                container,
                serde_json::to_string(external_ids)?
            ],
            |row| {
                let mut record = Record::default();
                (record.subject, record.stream, record.space) = (row.get(4)?, row.get(5)?, row.get(6)?);
                (record.external_id, record.container, record.closes) =
                    (row.get(7)?, row.get(8)?, row.get(9)?);
                (record.properties, record.owns_id) =
                    (serde_json::from_str(&row.get::<_, String>(10)?)?, row.get(11)?);
                let at = Timestamp::from_millisecond(row.get(3)?)
                    .map_err(|error| Fault::Other(error.to_string()))?;
                Ok(StoredRecord {
                    position: RecordPosition(row.get(0)?, row.get(1)?),
                    node: row.get(2)?,
                    at,
                    record,
                })
            },
        )?;
        rows.collect()
    }

    /// Drops what the node's oldest batch past the retention has made needless. Returns whether there was one.
    pub(super) fn compact(&self, node: i64, runs: u16, before: i64) -> Result<bool> {
        let mut oldest = self.db.prepare_cached(
            "SELECT job FROM (SELECT job, at FROM batches WHERE node = ?1 AND NOT compacted ORDER BY id LIMIT 1)
             WHERE at / 1000 <= ?3 / 1000 AND EXISTS (SELECT 1 FROM batches WHERE node = ?1 AND NOT compacted LIMIT 1 OFFSET ?2)",
        )?;
        let Some(job) =
            oldest.query_row(params![node, runs, before], |row| row.get::<_, i64>(0)).optional()?
        else {
            return Ok(false);
        };
        let mut delete = self.db.prepare_cached(&format!(
            "DELETE FROM records WHERE id IN (
                 SELECT old.id FROM records AS new INDEXED BY records_by_job
                 CROSS JOIN records AS old INDEXED BY records_by_id WHERE new.job = ?1 AND {SAME}
                 UNION ALL SELECT id FROM records WHERE job = ?1 AND closes)
             RETURNING job"
        ))?;
        let thinned: BTreeSet<i64> = delete.query_map([job], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for job in thinned {
            self.execute(
                "DELETE FROM batches WHERE job = ?1 AND NOT EXISTS (SELECT 1 FROM records WHERE job = ?1)",
                [job],
            )?;
        }
        self.execute("UPDATE batches SET compacted = 1 WHERE job = ?", [job]).map(|()| true)
    }
}
