//! The [`Records`] trait, and the values that go in and out of its methods.

use plimsoll_contract::Record;
use serde::{Deserialize, Serialize};

use crate::{Filter, RecordsError, Start};

/// The most records in one page.
pub const MAX_PAGE: u32 = 1000;

/// A client of something that keeps streams of records: the store, or a server. Its methods block.
pub trait Records: Send + Sync {
    /// Adds records to a stream. If several have the same id, the last one counts. Writing the same
    /// record again changes nothing.
    ///
    /// # Errors
    /// Fails if the stream or the container does not exist, or the write is refused or lost. Some
    /// of the records may have been written even then.
    fn write(&self, target: &Source, records: &[Record]) -> Result<(), RecordsError>;

    /// Returns up to `limit` of the records that were written after `start`, in that order.
    ///
    /// # Errors
    /// Fails if the stream cannot be read, or the cursor in `start` has expired.
    fn sync(&self, selection: &Selection, start: &Start, limit: u32) -> Result<Page, RecordsError>;

    /// Returns up to `limit` of the records that were last updated at or after `since_ms`, oldest
    /// first. `after` is the cursor of the previous page.
    ///
    /// # Errors
    /// Fails if the stream cannot be read, or cannot be filtered so far back.
    fn filter(
        &self,
        selection: &Selection,
        since_ms: i64,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Page, RecordsError>;

    /// Returns whether a new record always sorts after those that [`filter`](Self::filter) has
    /// returned. If so, a reader can go on from a cursor of `filter` at any later time.
    fn keeps_order(&self) -> bool {
        false
    }
}

/// The records of one container in one stream. A container defines the properties of its records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The id of the stream.
    pub stream: String,
    /// The space that the container is in.
    pub space: String,
    /// The id of the container.
    pub container: String,
}

impl Source {
    /// Returns the source with these ids.
    pub fn new(
        stream: impl Into<String>,
        space: impl Into<String>,
        container: impl Into<String>,
    ) -> Self {
        Self {
            stream: stream.into(),
            space: space.into(),
            container: container.into(),
        }
    }
}

/// Which records to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// Where the records are.
    pub source: Source,
    /// The values that the records must have.
    pub filter: Filter,
}

impl Selection {
    /// Selects all records of a source.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            filter: Filter::default(),
        }
    }
}

/// One page of records. It may be empty even though more records follow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The records, in order.
    pub items: Vec<Item>,
    /// Where the next page starts.
    pub cursor: String,
    /// Whether more records may be there to read right away.
    pub has_next: bool,
}

impl Page {
    /// Returns a page with these parts.
    pub fn new(items: Vec<Item>, cursor: String, has_next: bool) -> Self {
        Self {
            items,
            cursor,
            has_next,
        }
    }
}

/// A record as it was read from a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// The record. A deleted record has no properties.
    pub record: Record,
    /// When the record was last updated, in milliseconds since 1970.
    pub updated_ms: i64,
    /// Whether the record has been deleted.
    pub is_deleted: bool,
}

impl Item {
    /// Returns the item of a record that has not been deleted.
    pub fn new(record: Record, updated_ms: i64) -> Self {
        Self {
            record,
            updated_ms,
            is_deleted: false,
        }
    }
}
