//! Answers a [`RecordQuery`].
//!
//! A query for certain external ids goes through the index of those. Any other walks the *batches*,
//! each of which holds the records of one commit, in order, until it has found enough records.

use plimsoll_contract::{JobId, Record, Timestamp};

use super::transaction::Transaction;
use crate::db::{Result, ResultRow, Value, values};
use crate::{RecordPosition, RecordQuery, StoredRecord};

/// How many batches are fetched at a time.
const BATCHES_PER_PAGE: u32 = 100;

/// Only this much of a hint is used, since the database limits the length of a pattern.
const MAX_HINT_BYTES: usize = 200;

/// The records of one commit.
struct Batch {
    id: i64,
    node: String,
    committed_at: Timestamp,
}

impl Transaction<'_> {
    pub(super) fn query_records(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>> {
        if query.external_ids.is_empty() {
            self.walk_batches(query)
        } else {
            self.look_up_external_ids(query)
        }
    }

    fn look_up_external_ids(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>> {
        let RecordPosition(after_batch, after_record) = query.after;
        let values = values![
            Value::optional_key(query.stream.as_deref()),
            Value::optional_key(query.container.as_deref()),
            query.history,
            Value::Keys(query.external_ids.clone()),
            after_batch,
            after_record,
            self.account,
            query.node.as_deref(),
            query.limit,
        ];

        let mut found = Vec::new();
        for mut row in self.query_all(self.dialect().select_records_by_external_id, values)? {
            let batch = read_batch(&mut row)?;
            found.push(read_record(&batch, row)?);
        }
        Ok(found)
    }

    fn walk_batches(&self, query: &RecordQuery) -> Result<Vec<StoredRecord>> {
        let RecordPosition(after_batch, after_record) = query.after;
        let pattern = query.hint.as_deref().map(like_pattern).unwrap_or_default();

        let mut found = Vec::new();
        let mut next_batch = after_batch;
        loop {
            let node = query.node.as_deref();
            let page: Vec<ResultRow> = self.query_all(
                self.dialect().select_batches,
                values![next_batch, self.account, node, BATCHES_PER_PAGE],
            )?;
            let is_last_page = page.len() < BATCHES_PER_PAGE as usize;

            for mut row in page {
                let batch = read_batch(&mut row)?;
                let job: JobId = row.read()?;
                next_batch = batch.id + 1;

                let after_id = if batch.id == after_batch {
                    after_record
                } else {
                    0
                };
                let room = query.limit - found.len() as u32;
                let values = values![
                    Value::optional_key(query.stream.as_deref()),
                    Value::optional_key(query.container.as_deref()),
                    query.history,
                    job,
                    after_id,
                    room,
                    &pattern,
                ];
                for row in self.query_all(self.dialect().select_records_in_batch, values)? {
                    found.push(read_record(&batch, row)?);
                }
                if found.len() >= query.limit as usize {
                    return Ok(found);
                }
            }
            if is_last_page {
                return Ok(found);
            }
        }
    }
}

fn read_batch(row: &mut ResultRow) -> Result<Batch> {
    Ok(Batch {
        id: row.read()?,
        node: row.read()?,
        committed_at: row.read()?,
    })
}

/// Reads the columns of `record_columns!`.
fn read_record(batch: &Batch, mut row: ResultRow) -> Result<StoredRecord> {
    let id = row.read()?;
    let mut record = Record::default();
    record.subject = row.read()?;
    record.stream = row.read()?;
    record.space = row.read()?;
    record.external_id = row.read()?;
    record.container = row.read()?;
    record.is_closing = row.read()?;
    record.properties = row.read_json()?;
    record.replaces_by_id = row.read()?;

    Ok(StoredRecord {
        position: RecordPosition(batch.id, id),
        node: batch.node.clone(),
        at: batch.committed_at,
        record,
    })
}

/// Returns a `LIKE` pattern that matches at least all JSON that holds `text` as a string.
///
/// A backslash is an escape in PostgreSQL's patterns but not in SQLite's, so it becomes a wildcard.
fn like_pattern(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string().replace('\\', "_");
    let prefix = &json[..json.floor_char_boundary(MAX_HINT_BYTES)];
    format!("%{prefix}%")
}
