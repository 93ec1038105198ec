#![doc = include_str!("../README.md")]

mod error;
mod sqlite;
mod store;
mod values;

pub use error::StoreError;
pub use sqlite::SqliteStore;
pub use store::{LEASE, Store};
pub use values::{
    Admission, Dataset, NodeRecord, Position, RecordPosition, RecordQuery, Retention, Revision, StoredRecord,
};
