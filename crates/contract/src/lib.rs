#![doc = include_str!("../README.md")]

mod cell;
mod digest;
mod entity;
mod fact;
mod job;
mod schema;
mod verdict;

pub use digest::{Digest, Digester};
pub use entity::{Change, Entity, Row, Version, join_key};
pub use fact::{Fact, Outdated};
pub use jiff::Timestamp;
pub use job::{Job, JobError, JobId, JobSpec, JobStatus, Outcome};
pub use schema::{Column, ColumnType, Schema};
pub use verdict::{Finding, Tally, Verdict};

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
