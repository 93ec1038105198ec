//! Offers a store's records through the [`Records`] trait, as a remote service's would be.

use std::sync::Arc;

use plimsoll_contract::{Clock, JobError, Record, Timestamp};
use plimsoll_records::{Item, MAX_PAGE, Page, Records, RecordsError, Selection, Source, Start};

use crate::{RecordPosition, RecordQuery, Store, StoreError};

/// With a filter, this many records are read for each one that is wanted, since many will not
/// match.
const FILTER_READ_AHEAD: u32 = 4;

/// A [`Records`] client for the streams of one account.
///
/// A stream is created by its first write. It gives the latest version of each record, in the order
/// of their commits, and its cursors never expire.
pub struct StoreRecords {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
}

impl StoreRecords {
    /// Creates a client. `clock` resolves a start that is given as a time ago.
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock }
    }

    /// Returns the page after `cursor`, or without one the first page from the time `since`.
    fn page(
        &self,
        selection: &Selection,
        since: Timestamp,
        cursor: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError> {
        let source = &selection.source;
        let stream = self.store.stream_info(&source.stream, since)?;
        if stream.containers.is_empty() {
            return Err(RecordsError::UnknownStream(source.stream.clone()));
        }
        if !stream.containers.contains(&source.container) {
            return Err(RecordsError::UnknownContainer(source.clone()));
        }
        let after = match cursor {
            Some(cursor) => parse_cursor(cursor)?,
            None => stream.start,
        };

        let limit = limit.clamp(1, MAX_PAGE);
        let query = build_query(selection, after, limit);
        let candidates = self.store.records(&query)?;
        let matches_filter = selection.filter.matcher();

        let mut has_next = candidates.len() == query.limit as usize;
        let mut position = after;
        let mut items = Vec::new();
        for candidate in candidates {
            if matches_filter(&candidate.record) {
                if items.len() == limit as usize {
                    has_next = true;
                    break;
                }
                items.push(Item::new(candidate.record, candidate.at.as_millisecond()));
            }
            position = candidate.position;
        }

        // At the end, the cursor also skips the batches that hold only other streams' records.
        if !has_next {
            position = position.max(stream.end);
        }
        Ok(Page::new(items, position.to_string(), has_next))
    }
}

impl Records for StoreRecords {
    fn write(&self, target: &Source, records: &[Record]) -> Result<(), RecordsError> {
        let mut records = records.to_vec();
        for record in &mut records {
            record.stream.clone_from(&target.stream);
            record.container.clone_from(&target.container);
        }
        Ok(self.store.put_records(&records)?)
    }

    fn sync(&self, selection: &Selection, start: &Start, limit: u32) -> Result<Page, RecordsError> {
        match start {
            Start::Ago(ago) => self.page(selection, ago.0.before(self.clock.now()), None, limit),
            Start::Cursor(cursor) => self.page(selection, Timestamp::MIN, Some(cursor), limit),
        }
    }

    fn filter(
        &self,
        selection: &Selection,
        since_ms: i64,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError> {
        let Ok(since) = Timestamp::from_millisecond(since_ms) else {
            return Err(RecordsError::WindowRefused {
                since_ms,
                cause: "it is outside the range of valid times".into(),
            });
        };
        self.page(selection, since, after, limit)
    }

    fn keeps_order(&self) -> bool {
        true
    }
}

fn parse_cursor(cursor: &str) -> Result<RecordPosition, RecordsError> {
    RecordPosition::parse(cursor)
        .ok_or_else(|| RecordsError::CursorExpired("it is not one of this store's".into()))
}

/// Builds the query for the candidates of a page. The selection's filter must still be applied.
fn build_query(selection: &Selection, after: RecordPosition, wanted: u32) -> RecordQuery {
    let conditions = selection.filter.conditions();
    let limit = if conditions.is_empty() {
        wanted
    } else {
        (wanted * FILTER_READ_AHEAD).min(MAX_PAGE)
    };
    // If a condition allows just one string, every matching record has that string.
    let hint = conditions.iter().find_map(|(_, values)| match &values[..] {
        [only_value] => only_value.as_str(),
        _ => None,
    });

    RecordQuery {
        after,
        limit,
        stream: Some(selection.source.stream.clone()),
        container: Some(selection.source.container.clone()),
        hint: hint.map(String::from),
        ..RecordQuery::default()
    }
}

impl From<StoreError> for RecordsError {
    fn from(error: StoreError) -> Self {
        let error = JobError::from(error);
        if error.is_temporary() {
            Self::Unavailable(error.to_string())
        } else {
            Self::Refused(error.to_string())
        }
    }
}
