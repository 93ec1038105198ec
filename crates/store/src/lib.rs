#![doc = include_str!("../README.md")]

mod client;
mod db;
mod engine;
mod error;
mod postgres;
mod private;
mod retention;
mod sqlite;
mod store;

pub use client::StoreRecords;
#[doc(hidden)]
pub use engine::Step;
pub use engine::{CopyMode, SqlStore};
pub use error::{DatabaseError, StoreError};
pub use postgres::{PostgresUrl, PostgresUrlError};
pub use private::create_private_folder;
pub use retention::Retention;
pub use store::Store;
pub use store::dataset_reader::{Dataset, DatasetReader, Location, Position};
pub use store::dataset_writer::DatasetWriter;
pub use store::dependencies::DependencyStore;
pub use store::documents::{DocumentStore, Edit};
pub use store::monitor::{JobMonitor, JobQuery, LOG_LINES, LogLine};
pub use store::nodes::{CompletenessUpdate, NodeStore};
pub use store::pushes::{MAX_INBOX_BYTES, Push, PushInbox, StoredPush};
pub use store::queue::{CANCEL_GRACE, Claim, JobQueue, LEASE};
pub use store::records::{RecordPosition, RecordQuery, RecordStore, StoredRecord, Stream};
pub use store::scans::{Admission, ScanQueue};
