#![doc = include_str!("../README.md")]
#![allow(
    clippy::missing_errors_doc,
    reason = "the variants of each error type say when an operation fails"
)]

mod checks;
mod error;
mod host;
#[cfg(feature = "tables")]
pub mod init;
mod jobs;
mod project;
mod records;
mod runs;
mod schema;
mod status;
mod storage;
mod survey;
#[cfg(feature = "tables")]
pub mod validate;
mod words;
mod workspace;

pub use checks::baseline::{BaselineChange, BaselineReport, ViolationSelection};
pub use checks::compare::FindingDifference;
pub use checks::findings::{FindingReport, Search, Violations};
pub use checks::historic::ScanReport;
pub use checks::quarantined_rows::{QuarantinedRow, QuarantinedRows};
pub use checks::rates::Sample;
pub use checks::violations::{FindingFilter, ResolvedFinding, ResolvedFindings, StandingFindings};
pub use error::OperationError;
pub use host::{Host, Notifying, QuietHost};
pub use jobs::history::{CancelMode, JobFilter, JobList};
pub use jobs::report::{JobDetail, JobPart, JobReport, LogEntry};
pub use project::graph::{GraphEdge, GraphNode, ProjectGraph};
pub use project::lint::{LintLevel, LintProblem, LintReport, lint};
pub use project::renames::Dropped;
pub use records::report::{Lineage, RecordReport, RecordState};
pub use records::search::{FoundRecord, RecordCriterion, RecordFilter, RecordSearch};
pub use runs::listeners::{ListenMode, ListenOutcome, ListenerResponse, ListenerRunner};
pub use runs::orders::{Backfill, Backfilled, Paused, Requested};
pub use runs::requests::{PauseState, QueuedBackfill, SyncScope};
pub use runs::run::{FinishedRun, FollowUp, RunSummary};
pub use status::calendar::{CalendarPage, PartitionState};
pub use status::flow::{Card, Edge, Flow};
pub use status::health::{Health, Issue, Trouble};
pub use status::node::{FailingStream, NodeStatus, Partitions};
pub use status::overview::{PlanOverview, ProjectStatus};
pub use status::plan::{Change, DecisionReport, PlanEntry, PlanReport};
pub use status::ready::Readiness;
pub use status::standing::{Departed, FailureReport, IgnoredChanges};
pub use status::why::{OtherCause, Why, WhyRow};
pub use storage::error::BackupError;
pub use storage::restore::{Restored, TokenNotice};
pub use storage::tokens;
pub use survey::Survey;
pub use words::{counted, highlights, reason, standing};
pub use workspace::Workspace;
