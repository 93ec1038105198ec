//! A store's records, through the client trait.

use std::sync::Arc;

use plimsoll_contract::{Clock, JobError, Record, Timestamp};
use plimsoll_records::{Item, MAX_PAGE, Page, Records, RecordsError, Selection, Source, Start};

use crate::{RecordPosition, RecordQuery, Store, StoreError};

/// The streams of one account. Each is made by its first write, gives the latest version of each record, and has cursors
/// that never expire.
pub struct StoreRecords {
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
}

impl StoreRecords {
    /// A client.
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock }
    }

    fn page(
        &self,
        Selection { source, filter, .. }: &Selection,
        since: Timestamp,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError> {
        let stream = self.store.stream(&source.stream, since)?;
        if !stream.containers.contains(&source.container) {
            return Err(if stream.containers.is_empty() {
                RecordsError::UnknownStream(source.stream.clone())
            } else {
                RecordsError::UnknownContainer(source.clone())
            });
        }
        let after = after
            .map_or(Some(stream.start), RecordPosition::parse)
            .ok_or_else(|| RecordsError::CursorExpired("it is not one of this store's".into()))?;
        let (stream_id, container, limit) = (
            Some(source.stream.clone()),
            Some(source.container.clone()),
            limit.clamp(1, MAX_PAGE) as usize,
        );
        let conditions = filter.conditions();
        let hint = conditions
            .iter()
            .find_map(|(_, values)| values.first()?.as_str().filter(|_| values.len() == 1));
        let query = RecordQuery {
            after,
            stream: stream_id,
            container,
            hint: hint.map(String::from),
            ..RecordQuery::default()
        };
        // Where many are ruled out, it pays to read more than is wanted.
        let size = if conditions.is_empty() {
            limit
        } else {
            (limit * 4).min(MAX_PAGE as usize)
        };
        let (stored, passes) = (
            self.store.records(&RecordQuery {
                limit: size as u32,
                ..query
            })?,
            filter.matcher(),
        );
        let (mut items, mut last, mut has_next) = (Vec::new(), after, stored.len() == size);
        for own in stored {
            if passes(&own.record) && items.len() == limit {
                has_next = true;
                break;
            }
            last = own.position;
            items.extend(
                passes(&own.record).then(|| Item::new(own.record, own.at.as_millisecond())),
            );
        }
        let next = if has_next { last } else { last.max(stream.end) };
        Ok(Page::new(items, next.to_string(), has_next))
    }
}

impl Records for StoreRecords {
    fn write(&self, target: &Source, records: &[Record]) -> Result<(), RecordsError> {
        let mut records = records.to_vec();
        records.iter_mut().for_each(|own| {
            (own.stream, own.container) = (target.stream.clone(), target.container.clone())
        });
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
        let since =
            Timestamp::from_millisecond(since_ms).map_err(|_| RecordsError::WindowRefused {
                since_ms,
                cause: "it is no time".into(),
            })?;
        self.page(selection, since, after, limit)
    }

    fn keeps_order(&self) -> bool {
        true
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
