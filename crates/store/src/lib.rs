#![doc = include_str!("../README.md")]

mod client;
mod error;
mod sqlite;
mod store;
mod values;

pub use client::StoreRecords;
pub use error::StoreError;
pub use sqlite::SqliteStore;
pub use store::{CANCEL_GRACE, INBOX_BYTES, LEASE, LOG_LINES, Store};
pub use values::{
    Admission, Claim, Dataset, Edit, JobQuery, Location, LogLine, Position, Push, RecordPosition,
    RecordQuery, Retention, StoredRecord, Stream,
};
