#![doc = include_str!("../README.md")]
#![allow(
    clippy::missing_errors_doc,
    reason = "each fails as `OperationError` describes"
)]

mod calendar;
mod findings;
mod flow;
mod health;
mod holdups;
mod jobs;
mod orders;
mod plan;
mod quarantine;
mod rates;
mod ready;
mod records;
mod renames;
mod schema;
mod standing;
mod status;
mod survey;
mod why;
mod words;

pub use calendar::{CalendarPage, PartitionState};
pub use findings::{FindingReport, Search, Violations};
pub use flow::{Card, Edge, Flow};
pub use health::{Health, Issue, Trouble};
pub use jobs::{JobDetail, JobPart, JobReport, LogEntry};
pub use orders::{Backfill, Backfilled, Paused, Requested};
pub use plan::{Change, DecisionReport, PlanEntry, PlanReport};
pub use rates::Sample;
pub use ready::Readiness;
pub use records::{Lineage, RecordReport, RecordState};
pub use renames::Dropped;
pub use standing::{Departed, FailureReport, IgnoredChanges};
pub use status::{FailingStream, NodeStatus, Partitions};
pub use survey::{OperationError, Survey};
pub use why::{OtherCause, Why, WhyRow};
pub use words::{counted, highlights, reason, standing};
