//! Finds and deletes *leftovers*: stored rows that belong to none of a source's current streams.
//!
//! A stream's keys are stored as `STREAM/KEY`. Rows are left over when a stream is removed or
//! renamed, or when a source without streams gains some.

use std::collections::BTreeSet;

use plimsoll_contract::{ErrorCode, JobError, Row};
use plimsoll_cursor::StreamCursors;
use plimsoll_handler::JobContext;

use crate::tables::TableSpec;

/// A summary of a dataset's leftover rows. There is at least one.
pub(super) struct Leftovers<'a> {
    current_streams: BTreeSet<&'a str>,
    row_count: u64,
    /// The streams that the rows came from.
    former_streams: BTreeSet<String>,
    /// The columns in which only leftover rows have values.
    pub(super) exclusive_columns: Vec<String>,
}

impl<'a> Leftovers<'a> {
    /// Looks for leftovers in the node's dataset. `cursors` are those that its last job stored.
    pub(super) fn find(
        job: &JobContext,
        streams: &'a [String],
        cursors: &StreamCursors,
    ) -> Result<Option<Self>, JobError> {
        // A stream keeps its cursor as long as it has rows, so most jobs need not read the rows.
        if cursors.has_only(streams) || !job.deletions().are_tracked() {
            return Ok(None);
        }

        let mut leftovers = Self {
            current_streams: streams.iter().map(String::as_str).collect(),
            row_count: 0,
            former_streams: BTreeSet::new(),
            exclusive_columns: Vec::new(),
        };
        let mut kept_indexes = BTreeSet::new();
        let mut leftover_indexes = BTreeSet::new();
        for page in job.previous().pages() {
            for entity in page? {
                if leftovers.is_current(&entity.key) {
                    kept_indexes.extend(filled_indexes(&entity.row));
                    continue;
                }
                leftover_indexes.extend(filled_indexes(&entity.row));
                leftovers.row_count += 1;
                if let Some(stream) = stream_name(&entity.key)
                    && cursors.contains(stream)
                {
                    leftovers.former_streams.insert(stream.into());
                }
            }
        }
        if leftovers.row_count == 0 {
            return Ok(None);
        }

        let columns = &job.previous().schema().columns;
        leftovers.exclusive_columns = leftover_indexes
            .difference(&kept_indexes)
            .filter_map(|&index| columns.get(index))
            .map(|column| column.name.clone())
            .collect();
        Ok(Some(leftovers))
    }

    /// Deletes the rows, unless the circuit breaker holds that. `loaded_count` is how many rows the
    /// job has loaded.
    pub(super) fn delete(
        &self,
        job: &JobContext,
        spec: &TableSpec,
        loaded_count: u64,
    ) -> Result<(), JobError> {
        let remaining_count = loaded_count.max(job.previous().size() - self.row_count);
        let result = job.write(|output| {
            job.deletions().delete_missing(
                spec.max_deletions(),
                "",
                remaining_count,
                |key| self.is_current(key),
                |key, row| output.put(key, row),
            )
        });
        result.map_err(|error| self.explain_hold(job, error))
    }

    /// Names the rows, for a message.
    pub(super) fn describe(&self) -> String {
        let names: Vec<&str> = self.former_streams.iter().map(String::as_str).collect();
        match names[..] {
            [] => "the rows from before it had streams".into(),
            [name] => format!("the rows of the former stream `{name}`"),
            _ => format!("the rows of the former streams `{}`", names.join("`, `")),
        }
    }

    /// Replaces the circuit breaker's message, which speaks of a snapshot.
    fn explain_hold(&self, job: &JobContext, error: JobError) -> JobError {
        let Some(ErrorCode::Held(deleted_count)) = error.code() else {
            return error;
        };
        let message = format!(
            "deleting {} would take {deleted_count} of {} rows, so it is held; if it is right, run \
             `plimsoll confirm {}`",
            self.describe(),
            job.previous().size(),
            job.node()
        );
        error.map_message(|_| message)
    }

    fn is_current(&self, key: &str) -> bool {
        stream_name(key).is_some_and(|name| self.current_streams.contains(name))
    }
}

fn stream_name(stored_key: &str) -> Option<&str> {
    stored_key.split_once('/').map(|(stream, _)| stream)
}

/// Returns the indexes of the row's cells that have a value.
fn filled_indexes(row: &Row) -> impl Iterator<Item = usize> {
    row.cells()
        .enumerate()
        .filter(|(_, cell)| cell.is_some())
        .map(|(index, _)| index)
}
