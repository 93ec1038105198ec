//! A reader's position in a stream of records.
//!
//! A records server can be read in two ways. Its *sync* endpoint hands out an opaque cursor. Its
//! *filter* endpoint lists the records since a time, and the reader keeps a [`Watermark`].
//! `plimsoll_records::Checkpoint` holds a [`StreamPosition`], and makes the requests.

use std::collections::BTreeSet;

use plimsoll_contract::{Period, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Cursor, kinds};

/// A server may show a record this long after its time, and after later records.
const SETTLING_TIME: Period = Period::seconds(30);

/// The watermark of a quiet stream is kept this recent, because a server filters only so far back.
const MAX_WATERMARK_AGE: Period = Period::days(1);

/// How far a stream has been read. `Start` is what the client gives the sync endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StreamPosition<Start> {
    /// The stream is read through the sync endpoint.
    Sync(Start),
    /// The stream is read through the filter endpoint.
    Filter(Watermark),
}

impl<Start: Serialize + DeserializeOwned> Cursor for StreamPosition<Start> {
    const KIND: &str = kinds::RECORDS;
}

/// A time before which every record has been read, and what has been read since.
///
/// More records may yet appear with the newest time, or with any recent one. So those times are
/// read again, and the records are told apart by their hashes. Times are milliseconds since 1970.
///
/// After a read, one of three methods moves the watermark:
///
/// | The read | Method | New watermark |
/// |---|---|---|
/// | Used a server that keeps order | [`advance_in_order`] | The last record's time |
/// | Stopped at its limit | [`settle_partial`] | The same, but 30 seconds ago at the latest |
/// | Reached the end | [`settle_at_end`] | As above, but a day ago at the earliest |
///
/// [`advance_in_order`]: Self::advance_in_order
/// [`settle_partial`]: Self::settle_partial
/// [`settle_at_end`]: Self::settle_at_end
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watermark {
    /// Every older record has been read.
    #[serde(rename = "ms")]
    since_ms: i64,
    /// The cursor of the last page. It outlasts a read only if the server keeps order.
    #[serde(rename = "after")]
    page_cursor: Option<String>,
    /// The time and hash of each record since the watermark that has been read.
    seen: BTreeSet<(i64, i64)>,
}

impl Watermark {
    /// Returns a watermark that reads the records from this time on.
    pub fn new(since_ms: i64) -> Self {
        Self {
            since_ms,
            page_cursor: None,
            seen: BTreeSet::new(),
        }
    }

    /// Returns the time to read from.
    pub fn since_ms(&self) -> i64 {
        self.since_ms
    }

    /// Returns the cursor with which to ask for the next page.
    pub fn page_cursor(&self) -> Option<&str> {
        self.page_cursor.as_deref()
    }

    /// Returns how many of the records since the watermark have been read, and will come again.
    pub fn seen_count(&self) -> usize {
        self.seen.len()
    }

    /// Notes a record as read. Returns whether it is new.
    pub fn mark_seen(&mut self, updated_ms: i64, hash: i64) -> bool {
        self.seen.insert((updated_ms, hash))
    }

    /// Notes the cursor of a page. Returns whether it differs from that of the page before.
    pub fn turn_page(&mut self, cursor: &str) -> bool {
        let has_moved = self.page_cursor() != Some(cursor);
        self.page_cursor = Some(cursor.into());
        has_moved
    }

    /// Ends a read from a server on which no record can appear before one that it has given.
    /// `last_ms` is the time of the last record that was read.
    pub fn advance_in_order(&mut self, last_ms: Option<i64>) {
        if let Some(last_ms) = last_ms {
            self.since_ms = last_ms;
        }
    }

    /// Ends a read that stopped at its limit. `last_ms` is the time of its last record.
    pub fn settle_partial(&mut self, last_ms: Option<i64>, now: Timestamp) {
        if let Some(last_ms) = last_ms {
            let settled_ms = SETTLING_TIME.before(now).as_millisecond();
            self.since_ms = self.since_ms.max(last_ms.min(settled_ms));
        }
        self.seen = self.seen.split_off(&(self.since_ms, i64::MIN));
        self.page_cursor = None;
    }

    /// Ends a read that reached the end of the stream.
    pub fn settle_at_end(&mut self, now: Timestamp) {
        let oldest_ms = MAX_WATERMARK_AGE.before(now).as_millisecond();
        self.since_ms = self.since_ms.max(oldest_ms);

        let newest_ms = self.seen.last().map(|(updated_ms, _)| *updated_ms);
        self.settle_partial(newest_ms, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(100, 0);

    #[test]
    fn recent_records_are_read_again_and_known_by_their_hashes() {
        let mut watermark = Watermark::new(0);
        assert!(watermark.mark_seen(10_000, 1));
        assert!(watermark.mark_seen(90_000, 2));
        assert!(watermark.turn_page("page 2"));
        assert!(!watermark.turn_page("page 2"));

        watermark.settle_at_end(NOW);

        assert_eq!(watermark.since_ms(), 70_000);
        assert_eq!(watermark.page_cursor(), None);
        assert_eq!(watermark.seen_count(), 1);
        assert!(!watermark.mark_seen(90_000, 2));
    }

    #[test]
    fn only_a_read_to_the_end_moves_the_watermark_of_a_quiet_stream() {
        let now = Period::days(3).after(NOW);
        let mut watermark = Watermark::new(0);
        watermark.settle_partial(None, now);
        assert_eq!(watermark.since_ms(), 0);

        watermark.settle_at_end(now);
        let day_ago = Period::days(1).before(now);
        assert_eq!(watermark.since_ms(), day_ago.as_millisecond());
    }

    #[test]
    fn a_server_that_keeps_order_keeps_its_page_cursor() {
        let mut watermark = Watermark::new(0);
        watermark.turn_page("page 2");
        watermark.advance_in_order(Some(99_000));
        assert_eq!(watermark.since_ms(), 99_000);
        assert_eq!(watermark.page_cursor(), Some("page 2"));
    }
}
