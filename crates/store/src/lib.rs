#![doc = include_str!("../README.md")]

mod client;
mod error;
mod sqlite;
mod store;
mod values;

pub use client::StoreRecords;
pub use error::StoreError;
pub use sqlite::SqliteStore;
pub use store::{CANCEL_GRACE, LEASE, LOG_LINES, Store};
pub use values::{
    Admission, Claim, Dataset, JobQuery, Location, LogLine, Position, RecordPosition, RecordQuery, Retention,
    StoredRecord, Stream,
};
