//! The stored rows that belong to none of a source's streams, since one was removed or renamed.

use std::collections::BTreeSet;

use plimsoll_contract::{ErrorCode, JobError};
use plimsoll_cursor::StreamCursors;
use plimsoll_runtime::JobContext;

use crate::tables::Layout;

pub(super) struct Leftovers<'a> {
    streams: BTreeSet<&'a str>,
    count: u64,
    /// The former streams that they are from.
    origins: BTreeSet<String>,
    /// The columns in which only they have values.
    pub(super) columns: Vec<String>,
}

impl<'a> Leftovers<'a> {
    /// `cursors` are those that the node's last job left.
    pub(super) fn find(
        job: &JobContext,
        streams: &'a [String],
        cursors: &StreamCursors,
    ) -> Result<Option<Self>, JobError> {
        // A stream keeps its cursor for as long as its rows, so most jobs need not look at them.
        if cursors.has_only(streams) || !job.tracks_deletions() {
            return Ok(None);
        }
        let mut found = Self {
            streams: streams.iter().map(String::as_str).collect(),
            count: 0,
            origins: BTreeSet::new(),
            columns: Vec::new(),
        };
        let mut places_of_kept = BTreeSet::new();
        let mut places_of_left = BTreeSet::new();
        for page in job.previous().pages() {
            for entity in page? {
                let places = entity
                    .row
                    .cells()
                    .enumerate()
                    .filter_map(|(place, cell)| cell.map(|_| place));
                if found.keeps(&entity.key) {
                    places_of_kept.extend(places);
                    continue;
                }
                places_of_left.extend(places);
                found.count += 1;
                let origin = stream_of(&entity.key).filter(|name| cursors.contains(name));
                found.origins.extend(origin.map(String::from));
            }
        }
        let columns = &job.previous().schema().columns;
        let only_left = places_of_left
            .difference(&places_of_kept)
            .filter_map(|&place| columns.get(place));
        found.columns = only_left.map(|column| column.name.clone()).collect();
        Ok((found.count > 0).then_some(found))
    }

    /// Deletes them, unless the breaker holds that. `read` is how many rows the job has loaded.
    pub(super) fn delete(
        &self,
        job: &JobContext,
        layout: &Layout,
        read: u64,
    ) -> Result<(), JobError> {
        let size = job.previous().size();
        let remaining = read.max(size - self.count);
        let swept = job.write(|output| {
            job.sweep(
                layout.max_deletions(),
                "",
                remaining,
                |key| self.keeps(key),
                |key, row| output.put(key, row),
            )
        });
        swept.map_err(|error| match error.code() {
            Some(ErrorCode::Held(gone)) => error.reworded(|_| {
                format!(
                    "deleting {} would take {gone} of {size} rows, so it is held; \
                     if it is right, run `plimsoll confirm {}`",
                    self.describe(),
                    job.node()
                )
            }),
            _ => error,
        })
    }

    pub(super) fn describe(&self) -> String {
        let names = Vec::from_iter(self.origins.iter().map(String::as_str));
        match names[..] {
            [] => "the rows from before it had streams".into(),
            [name] => format!("the rows of the former stream `{name}`"),
            _ => format!("the rows of the former streams `{}`", names.join("`, `")),
        }
    }

    fn keeps(&self, key: &str) -> bool {
        stream_of(key).is_some_and(|name| self.streams.contains(name))
    }
}

fn stream_of(key: &str) -> Option<&str> {
    key.split_once('/').map(|(stream, _)| stream)
}
