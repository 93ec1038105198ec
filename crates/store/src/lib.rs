#![doc = include_str!("../README.md")]

mod client;
mod db;
mod engine;
mod error;
mod postgres;
mod private;
mod sqlite;
mod store;
mod values;

pub use client::StoreRecords;
pub use engine::SqlStore;
#[doc(hidden)]
pub use engine::Step;
pub use error::StoreError;
pub use postgres::PostgresUrl;
pub use private::create_private_folder;
pub use store::{CANCEL_GRACE, INBOX_BYTES, LEASE, LOG_LINES, Store};
pub use values::{
    Admission, Claim, Dataset, Edit, JobQuery, Location, LogLine, Position, Push, RecordPosition,
    RecordQuery, Retention, StoredRecord, Stream,
};
