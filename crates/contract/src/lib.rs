#![doc = include_str!("../README.md")]

mod cell;
mod completeness;
mod credentials;
mod digest;
mod entity;
mod error;
mod fact;
mod failure;
mod flips;
mod job;
mod node;
mod outcome;
mod parsed;
mod period;
mod record;
mod redaction;
mod rename;
mod run_id;
mod scan;
mod schema;
mod scope;
mod stream;
mod suggestion;
mod tally;
mod verdict;
mod window;

pub use cell::spreadsheet_text;
pub use completeness::Completeness;
pub use credentials::CredentialName;
pub use digest::{Digest, Digester};
pub use entity::{Change, Entity, Row, Version, join_key, split_key};
pub use error::{ErrorCode, ErrorKind, JobError};
pub use fact::{DependencyKey, Outdated};
pub use failure::{Failure, Work};
pub use flips::{FlippedPartitions, Flips};
pub use jiff::Timestamp;
pub use job::{Cause, Job, JobId, JobSpec, JobStatus, Lease, Queue, Task};
pub use node::{Agenda, Control, Lineage, NodeState, Revision};
pub use outcome::{ClockReading, Outcome};
pub use parsed::Parsed;
pub use period::Period;
pub use record::Record;
pub use redaction::{Redactor, mask_secret};
pub use rename::{NodeSignature, Rename};
pub use run_id::JobRunId;
pub use scan::{Deployment, History, Scan, ScanId, ScanStart, ScanStatus, ScanTarget, SyncPayload};
pub use schema::{
    Column, ColumnType, EdgeType, Edges, Gap, MalformedKind, MalformedRow, Schema, fold_name,
};
pub use scope::{Build, Filled, Partition, Provisional, Scope, Stale, View};
pub use stream::StreamHealth;
pub use suggestion::suggestion;
pub use tally::Tally;
pub use verdict::{Acceptance, Filing, Finding, Standing, Verdict};
pub use window::Window;

/// Tells the time. Only a binary's `main` chooses one, so that tests can.
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&self) -> Timestamp;

    /// Says that a run has nothing to do before this time. A simulated clock may jump there.
    fn idle_until(&self, _time: Timestamp) {}
}

impl<F: Fn() -> Timestamp + Send + Sync> Clock for F {
    fn now(&self) -> Timestamp {
        self()
    }
}
