//! Reads a stream from where the last read stopped, and gives each record once.
//!
//! This module makes the requests. The position that it keeps, and the rules for moving a
//! watermark, are in [`plimsoll_cursor::records`].

use plimsoll_contract::{DependencyKey, Timestamp};
use plimsoll_cursor::Cursor;
use plimsoll_cursor::records::{StreamPosition, Watermark};
use serde::{Deserialize, Serialize};

use crate::{Ago, Item, MAX_PAGE, Page, Records, RecordsError, Selection, Start};

/// A read fails when more pages than this in a row promise more records and get no further.
const MAX_IDLE_PAGES: u32 = 10;

/// How far a stream has been read. Store it once the records that were read have been dealt with.
///
/// Store it with serde, or with [`plimsoll_cursor::encode`], which adds its kind and version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint(StreamPosition<Start>);

impl Cursor for Checkpoint {
    const KIND: &str = StreamPosition::<Start>::KIND;
    const VERSION: u32 = StreamPosition::<Start>::VERSION;

    fn upgrade(version: u32, fields: serde_json::Value) -> serde_json::Result<Self> {
        StreamPosition::upgrade(version, fields).map(Self)
    }
}

/// The result of one [`Checkpoint::read`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// The records, in order.
    pub items: Vec<Item>,
    /// Whether the read stopped at its limit, so that more records may be waiting.
    pub has_more: bool,
}

impl Checkpoint {
    /// Returns a checkpoint that follows the server's cursor, and starts `start` before now.
    pub fn sync(start: Ago) -> Self {
        Self(StreamPosition::Sync(Start::Ago(start)))
    }

    /// Returns a checkpoint that keeps a watermark, and starts at a time in epoch milliseconds.
    pub fn filter(since_ms: i64) -> Self {
        Self(StreamPosition::Filter(Watermark::new(since_ms)))
    }

    /// Returns the server's cursor, once the checkpoint has one.
    pub fn cursor(&self) -> Option<&str> {
        match &self.0 {
            StreamPosition::Sync(Start::Cursor(cursor)) => Some(cursor),
            _ => None,
        }
    }

    /// Returns the watermark, if the checkpoint keeps one.
    pub fn watermark_ms(&self) -> Option<i64> {
        match &self.0 {
            StreamPosition::Filter(watermark) => Some(watermark.since_ms()),
            StreamPosition::Sync(_) => None,
        }
    }

    /// Reads up to `max_records` new records, in pages of up to `page_limit`, and moves past them.
    ///
    /// # Errors
    /// Fails if the client does, or if the server's cursor is stuck. The checkpoint is then as it
    /// was.
    pub fn read(
        &mut self,
        client: &dyn Records,
        selection: &Selection,
        page_limit: u32,
        max_records: usize,
        now: Timestamp,
    ) -> Result<Reading, RecordsError> {
        let pager = Pager {
            client,
            selection,
            page_limit: page_limit.clamp(1, MAX_PAGE),
        };
        let mut position = self.0.clone();
        let reading = pager.read(&mut position, max_records)?;

        if let StreamPosition::Filter(watermark) = &mut position {
            let last_ms = reading.items.last().map(|item| item.updated_ms);
            if client.keeps_order() {
                watermark.advance_in_order(last_ms);
            } else if reading.has_more {
                watermark.settle_partial(last_ms, now);
            } else {
                watermark.settle_at_end(now);
            }
        }
        self.0 = position;
        Ok(reading)
    }
}

/// Asks for the pages of one read.
struct Pager<'a> {
    client: &'a dyn Records,
    selection: &'a Selection,
    page_limit: u32,
}

struct FetchedPage {
    page: Page,
    /// Whether the page has another cursor than the one before it.
    has_moved: bool,
}

impl Pager<'_> {
    fn read(
        &self,
        position: &mut StreamPosition<Start>,
        max_records: usize,
    ) -> Result<Reading, RecordsError> {
        let mut items = Vec::new();
        let mut has_more = true;
        let mut idle_pages = 0;
        while has_more && items.len() < max_records {
            let room = max_records - items.len();
            let FetchedPage { page, has_moved } = match position {
                StreamPosition::Sync(start) => self.sync_page(start, room)?,
                StreamPosition::Filter(watermark) => self.filter_page(watermark, room)?,
            };
            has_more = page.has_next;

            // A page that is given again must not count twice.
            if has_moved {
                items.extend(page.items);
                idle_pages = 0;
            } else {
                idle_pages += 1;
            }
            if idle_pages > MAX_IDLE_PAGES {
                return Err(RecordsError::Unavailable(
                    "the server promises more records, and its cursor does not move".into(),
                ));
            }
        }
        Ok(Reading { items, has_more })
    }

    fn sync_page(&self, start: &mut Start, room: usize) -> Result<FetchedPage, RecordsError> {
        let page = self.client.sync(self.selection, start, self.limit(room))?;

        let next = Start::Cursor(page.cursor.clone());
        let has_moved = *start != next;
        *start = next;
        Ok(FetchedPage { page, has_moved })
    }

    fn filter_page(
        &self,
        watermark: &mut Watermark,
        room: usize,
    ) -> Result<FetchedPage, RecordsError> {
        // The records that were read since the watermark come again, and take up part of the page.
        let limit = self.limit(room + watermark.seen_count());
        let mut page = self.client.filter(
            self.selection,
            watermark.since_ms(),
            watermark.page_cursor(),
            limit,
        )?;

        if !self.client.keeps_order() {
            let mut new_items = Vec::new();
            for item in page.items {
                if new_items.len() < room && watermark.mark_seen(item.updated_ms, hash(&item)) {
                    new_items.push(item);
                }
            }
            page.has_next |= new_items.len() == room;
            page.items = new_items;
        }
        let has_moved = watermark.turn_page(&page.cursor);
        Ok(FetchedPage { page, has_moved })
    }

    /// Returns the size of page to ask for, if `wanted` records would be enough.
    fn limit(&self, wanted: usize) -> u32 {
        let wanted = u32::try_from(wanted).unwrap_or(MAX_PAGE);
        self.page_limit.min(wanted)
    }
}

/// Returns a hash of a record's id and properties. Checkpoints store it, so it must not change.
fn hash(item: &Item) -> i64 {
    let record = &item.record;
    let properties = serde_json::Value::from(record.properties.clone()).to_string();
    DependencyKey::from_parts(&[&record.space, &record.external_id, &properties]).0
}
