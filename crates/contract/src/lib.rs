#![doc = include_str!("../README.md")]

mod cell;
mod digest;
mod entity;
mod fact;
mod job;
mod parsed;
mod period;
mod record;
mod run_id;
mod scan;
mod schema;
mod tally;
mod verdict;

pub use digest::{Digest, Digester};
pub use entity::{Change, Entity, Row, Version, join_key};
pub use fact::{Fact, Outdated};
pub use jiff::Timestamp;
pub use job::{Job, JobError, JobId, JobSpec, JobStatus, Outcome, Task};
pub use parsed::Parsed;
pub use period::Period;
pub use record::Record;
pub use run_id::JobRunId;
pub use scan::{Deployment, History, Scan, ScanId, ScanStart, ScanStatus, SyncPayload};
pub use schema::{Column, ColumnType, EdgeType, Edges, Schema};
pub use tally::Tally;
pub use verdict::{Acceptance, Filing, Finding, Standing, Verdict};

/// Tells the time. Only a binary's `main` chooses one, so that tests can.
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;
}

impl<F: Fn() -> Timestamp + Send + Sync> Clock for F {
    fn now(&self) -> Timestamp {
        self()
    }
}
