//! Streams of records. They are logs, compacted in time to the latest version of each record.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_contract::{Record, Timestamp};

use super::jobs::Stored;
use super::{Cells, Result, Transaction, Value, time, values};
use crate::{RecordPosition, RecordQuery, StoredRecord, Stream};

/// Joins the versions `old` and `new` of one record.
const SAME: &str = "old.external_id = new.external_id AND old.id < new.id AND (old.stream, old.space) = (new.stream, new.space)
    AND CASE WHEN old.node = new.node THEN new.owns_id OR old.subject = new.subject
        ELSE new.owns_id AND (SELECT count(DISTINCT account) FROM nodes WHERE id IN (old.node, new.node)) = 1 END";
const COLUMNS: &str =
    "old.id, subject, stream, space, external_id, container, closes, properties, owns_id";

impl Transaction<'_> {
    pub(super) fn append(&self, stored: &Stored, records: &[Record]) -> Result<()> {
        self.insert_records(stored.node, stored.job.id.0, records)
    }

    pub(super) fn put_records(&self, records: &[Record]) -> Result<()> {
        let (node, mut latest, mut ids, mut new) = (
            self.node_named("")?.id,
            BTreeMap::new(),
            BTreeSet::new(),
            Vec::new(),
        );
        let sql = "SELECT stream, space, external_id, container, properties, id FROM records INDEXED BY records_by_id
                   WHERE external_id IN (SELECT value FROM json_each(?)) AND node = ? ORDER BY id + 0";
        for (stream, space, id, container, properties) in
            self.all::<(String, String, String, String, String)>(
                sql,
                values![
                    Value::Keys(records.iter().map(|own| own.external_id.clone()).collect()),
                    node
                ],
            )?
        {
            latest.insert([stream, space, id], [container, properties]);
        }
        for own in records
            .iter()
            .rev()
            .filter(|own| ids.insert((&own.stream, &own.space, &own.external_id)))
        {
            if latest.get(&[&own.stream, &own.space, &own.external_id].map(String::clone))
                != Some(&[
                    own.container.clone(),
                    serde_json::to_string(&own.properties)?,
                ])
            {
                let mut record = own.clone();
                record.subject.clone_from(&own.external_id);
                new.push(record);
            }
        }
        new.reverse();
        self.publish_without_job(node, &new)
    }

    /// Publishes records in a batch of their own, which has a negative number in place of a job's.
    pub(super) fn publish_without_job(&self, node: i64, records: &[Record]) -> Result<()> {
        self.db.take_turn()?;
        let job = self
            .one::<i64>("SELECT coalesce(min(job), 0) FROM batches", values![])?
            .min(0)
            - 1;
        self.insert_records(node, job, records)
            .and_then(|()| self.publish_records(node, job))
    }

    pub(super) fn stream(&self, name: &str, since: Timestamp) -> Result<Stream> {
        let sql = "SELECT coalesce((SELECT id FROM batches WHERE at < ? ORDER BY at DESC LIMIT 1), 0), (SELECT coalesce(max(id), 0) FROM batches)";
        let (before, last) = self.one(sql, values![since.as_millisecond()])?;
        let containers = self.all(
            "SELECT container FROM streams WHERE account = ? AND stream = ?",
            values![self.account, Value::key(name)],
        )?;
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
                "INSERT INTO streams VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                values![self.account, Value::key(stream), Value::key(container)],
            )?;
        }
        let rows = records.iter().map(
            |Record {
                 subject,
                 stream,
                 space,
                 external_id,
                 container,
                 closes,
                 properties,
                 owns_id,
                 ..
             }| {
                let [subject, stream, space, external_id, container] =
                    [subject, stream, space, external_id, container]
                        .map(|text: &String| Value::key(text));
                Ok(values![
                    node,
                    job,
                    subject,
                    stream,
                    space,
                    external_id,
                    container,
                    *closes,
                    Value::json(properties)?,
                    *owns_id
                ])
            },
        );
        let rows = rows.collect::<Result<Vec<_>>>()?;
        self.db.insert("records (node, job, subject, stream, space, external_id, container, closes, properties, owns_id)", "", &mut rows.into_iter())
    }

    /// A reader's cursor is a batch, so none may appear after a later one has, in any account.
    pub(super) fn publish_records(&self, node: i64, job: i64) -> Result<()> {
        if !self.one(
            "SELECT EXISTS (SELECT 1 FROM records WHERE job = ?)",
            values![job],
        )? {
            return Ok(());
        }
        self.db.take_turn()?;
        let next: Option<i64> = self.one("SELECT max(at) + 1 FROM batches", values![])?;
        self.execute(
            "INSERT INTO batches (node, job, at) VALUES (?, ?, ?)",
            values![node, job, next.max(Some(self.now()))],
        )
    }

    pub(super) fn records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>> {
        const BATCHES: u32 = 100;
        let RecordQuery {
            after,
            limit,
            node,
            history,
            stream,
            container,
            external_ids,
            hint,
        } = query;
        let named = |column, number, wanted: &Option<String>| {
            format!("AND ({column} = ?{number} OR {})", wanted.is_none())
        };
        let wanted = format!(
            "{} {} AND (?3 OR NOT EXISTS (SELECT 1 FROM records AS new INDEXED BY records_by_id CROSS JOIN batches AS seen ON seen.job = new.job WHERE {SAME} LIMIT 1 OFFSET 0))",
            named("stream", 1, stream),
            named("container", 2, container)
        );
        let given = |more| {
            let [stream, container] =
                [stream, container].map(|own| Value::key(own.as_deref().unwrap_or_default()));
            [values![stream, container, *history], more].concat()
        };
        if !external_ids.is_empty() {
            let sql = format!(
                "SELECT batches.id, name, at, {COLUMNS} FROM records AS old INDEXED BY records_by_id CROSS JOIN batches ON old.job = batches.job
                 CROSS JOIN nodes ON nodes.id = batches.node WHERE external_id IN (SELECT value FROM json_each(?4)) AND (batches.id, old.id) > (?5, ?6)
                 AND account = ?7 AND name = coalesce(?8, name) {wanted} ORDER BY batches.id, old.id LIMIT ?9"
            );
            let found = self.all(
                &sql,
                given(values![
                    Value::Keys(external_ids.clone()),
                    after.0,
                    after.1,
                    self.account,
                    node.clone(),
                    *limit
                ]),
            )?;
            return found
                .into_iter()
                .map(|mut cells: Cells| {
                    stored(&(cells.take()?, cells.take()?, cells.take()?), cells)
                })
                .collect();
        }
        let batches = "SELECT batches.id, name, at, job FROM batches CROSS JOIN nodes ON nodes.id = node
                       WHERE batches.id >= ? AND account = ? AND name = coalesce(?, name) ORDER BY batches.id LIMIT ?";
        let sql = format!(
            "SELECT {COLUMNS} FROM records AS old INDEXED BY records_by_job WHERE job = ?4 AND old.id > ?5
             AND (?7 = '' OR old.properties LIKE ?7) {wanted} ORDER BY old.id LIMIT ?6"
        );
        let pattern = hint.as_deref().map(pattern_for).unwrap_or_default();
        let (mut found, mut next) = (Vec::new(), Some(after.0));
        while let Some(first) = next {
            let page = self.all::<(i64, String, i64, i64)>(
                batches,
                values![first, self.account, node.clone(), BATCHES],
            )?;
            next = page.get(BATCHES as usize - 1).map(|last| last.0 + 1);
            for (id, name, at, job) in page {
                let (batch, room) = ((id, name, at), limit - found.len() as u32);
                for cells in self.all(
                    &sql,
                    given(values![
                        job,
                        if id == after.0 { after.1 } else { 0 },
                        room,
                        &pattern
                    ]),
                )? {
                    found.push(stored(&batch, cells)?);
                }
                if found.len() >= *limit as usize {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// Drops what the node's oldest batch past the retention has made needless. Returns whether there was one.
    pub(super) fn compact(&self, node: i64, runs: u32, before: i64) -> Result<bool> {
        let sql = "SELECT job FROM (SELECT job, at FROM batches WHERE node = ?1 AND NOT compacted ORDER BY id LIMIT 1) AS oldest
                   WHERE at / 1000 <= ?3 / 1000 AND EXISTS (SELECT 1 FROM batches WHERE node = ?1 AND NOT compacted LIMIT 1 OFFSET ?2)";
        let Some(job) = self.first::<i64>(sql, values![node, runs, before])? else {
            return Ok(false);
        };
        let sql = format!(
            "SELECT old.job, old.id FROM records AS new INDEXED BY records_by_job CROSS JOIN records AS old INDEXED BY records_by_id ON {SAME}
             WHERE new.job = ?1 UNION ALL SELECT job, id FROM records WHERE job = ?1 AND closes"
        );
        let mut thinned = BTreeMap::<i64, Vec<i64>>::new();
        self.all(&sql, values![job])?
            .into_iter()
            .for_each(|(job, id)| thinned.entry(job).or_default().push(id));
        for (job, ids) in thinned {
            self.execute(
                "DELETE FROM records WHERE job = ? AND id IN (SELECT value FROM json_each(?))",
                values![job, Value::Ints(ids)],
            )?;
            self.execute(
                "DELETE FROM batches WHERE job = ?1 AND NOT EXISTS (SELECT 1 FROM records WHERE job = ?1)",
                values![job],
            )?;
        }
        self.execute(
            "UPDATE batches SET compacted = true WHERE job = ?",
            values![job],
        )
        .map(|()| true)
    }
}

/// From its batch's id, node and time, and its [`COLUMNS`].
fn stored((batch, node, at): &(i64, String, i64), mut cells: Cells) -> Result<StoredRecord> {
    let (position, mut record) = (RecordPosition(*batch, cells.take()?), Record::default());
    (record.subject, record.stream, record.space) = (cells.take()?, cells.take()?, cells.take()?);
    (record.external_id, record.container, record.closes) =
        (cells.take()?, cells.take()?, cells.take()?);
    (record.properties, record.owns_id) = (
        serde_json::from_str(&cells.take::<String>()?)?,
        cells.take()?,
    );
    Ok(StoredRecord {
        position,
        node: node.clone(),
        at: time(*at),
        record,
    })
}

/// Matches any JSON that has the text in it, and more. Only PostgreSQL takes a backslash for an escape.
fn pattern_for(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string().replace('\\', "_");
    format!("%{}%", &json[..json.floor_char_boundary(200)])
}
