use std::collections::BTreeSet;

use plimsoll_contract::{DependencyKey, Period, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Ago, Item, MAX_PAGE, Records, RecordsError, Selection, Start};

/// A server may show a record this long after its time, and after later ones.
const SETTLING: Period = Period::seconds(30);
/// The watermark of a quiet stream is kept this recent, so that it stays within the window that a server will filter.
const OLDEST: Period = Period::days(1);
/// So many pages in a row may promise more and get no further.
const IDLE_PAGES: u32 = 10;

/// How far a stream has been read. Store it once what was read has been dealt with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint(Mode);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Sync(Start),
    Filter(Watermark),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Watermark {
    /// All that is older has been read.
    ms: i64,
    /// Where to go on, if the client keeps order.
    after: Option<String>,
    /// Otherwise, the time and hash of each record since that has been read.
    seen: BTreeSet<(i64, i64)>,
}

/// What one turn read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Reading {
    /// The records, in order.
    pub items: Vec<Item>,
    /// Whether it stopped at its limit.
    pub has_more: bool,
}

impl Checkpoint {
    /// One that keeps a cursor.
    pub fn sync(start: Ago) -> Self {
        Self(Mode::Sync(Start::Ago(start)))
    }

    /// One that keeps a watermark.
    pub fn filter(since_ms: i64) -> Self {
        Self(Mode::Filter(Watermark {
            ms: since_ms,
            after: None,
            seen: BTreeSet::new(),
        }))
    }

    /// Its cursor, once it has one.
    pub fn cursor(&self) -> Option<&str> {
        if let Mode::Sync(Start::Cursor(cursor)) = &self.0 {
            Some(cursor)
        } else {
            None
        }
    }

    /// Its watermark, if it keeps one.
    pub fn watermark_ms(&self) -> Option<i64> {
        if let Mode::Filter(own) = &self.0 {
            Some(own.ms)
        } else {
            None
        }
    }

    /// Reads up to `max_records` that it has not read, and moves past them.
    ///
    /// # Errors
    /// If the client fails. The checkpoint is then as it was.
    pub fn read(
        &mut self,
        client: &dyn Records,
        selection: &Selection,
        page_limit: u32,
        max_records: usize,
        now: Timestamp,
    ) -> Result<Reading, RecordsError> {
        let (mut mode, mut reading, mut idle) = (
            self.0.clone(),
            Reading {
                items: Vec::new(),
                has_more: true,
            },
            0,
        );
        while reading.has_more && reading.items.len() < max_records {
            let room = max_records - reading.items.len();
            let limit = |wanted: usize| {
                page_limit
                    .clamp(1, MAX_PAGE)
                    .min(wanted.try_into().unwrap_or(MAX_PAGE))
            };
            let (page, has_moved) = match &mut mode {
                Mode::Sync(start) => {
                    let page = client.sync(selection, start, limit(room))?;
                    let has_moved =
                        std::mem::replace(start, Start::Cursor(page.cursor.clone())) != *start;
                    (page, has_moved)
                }
                Mode::Filter(own) => {
                    let mut page = client.filter(
                        selection,
                        own.ms,
                        own.after.as_deref(),
                        limit(room + own.seen.len()),
                    )?;
                    if !client.keeps_order() {
                        let before = own.seen.len();
                        page.items.retain(|item| {
                            own.seen.len() - before < room
                                && own.seen.insert((item.updated_ms, hash(item)))
                        });
                        page.has_next |= page.items.len() == room;
                    }
                    let has_moved = own.after.replace(page.cursor.clone()) != own.after;
                    (page, has_moved)
                }
            };
            idle = if has_moved { 0 } else { idle + 1 };
            if idle > IDLE_PAGES {
                return Err(RecordsError::Unavailable(
                    "the server promises more records, and its cursor does not move".into(),
                ));
            }
            // A page that is given again must not count twice.
            reading
                .items
                .extend(page.items.into_iter().filter(|_| has_moved));
            reading.has_more = page.has_next;
        }
        if let Mode::Filter(own) = &mut mode {
            own.settle(&reading, client.keeps_order(), now);
        }
        self.0 = mode;
        Ok(reading)
    }
}

impl Watermark {
    /// More may come with the newest time, or with any recent one, so those are read again and told apart by their hashes.
    fn settle(&mut self, reading: &Reading, keeps_order: bool, now: Timestamp) {
        if keeps_order {
            self.ms = reading.items.last().map_or(self.ms, |item| item.updated_ms);
            return;
        }
        let newest = if reading.has_more {
            reading.items.last().map(|item| item.updated_ms)
        } else {
            self.seen.last().map(|(ms, _)| *ms)
        };
        let settled = newest.map(|ms| ms.min(SETTLING.before(now).as_millisecond()));
        self.ms = settled
            .into_iter()
            .chain((!reading.has_more).then(|| OLDEST.before(now).as_millisecond()))
            .fold(self.ms, i64::max);
        (self.seen, self.after) = (self.seen.split_off(&(self.ms, i64::MIN)), None);
    }
}

fn hash(Item { record, .. }: &Item) -> i64 {
    DependencyKey::of(&[
        &record.space,
        &record.external_id,
        &serde_json::Value::from(record.properties.clone()).to_string(),
    ])
    .0
}
