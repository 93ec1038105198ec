//! Writes what a job has found: verdicts, their tally, and records of what changed.
//!
//! A check's output is a dataset of verdicts, which gates read. Its *records* are for people and
//! other systems, and are committed together with the verdicts. The *tally* counts the verdicts,
//! and the *standing* verdicts are those that the last successful job left.
//!
//! - [`VerdictWriter`] replaces the standing verdicts, and keeps the tally.
//! - [`Recorder`] makes the validation records for each replaced verdict.
//! - [`ResultChangelog`] does the same for the results of inference rules.

mod changelog;
mod records;
mod retract;
mod verdict_writer;

pub(crate) use self::changelog::ResultChangelog;
pub(crate) use self::records::Recorder;
pub use self::records::VALIDATION_CONTAINER;
pub use self::retract::retractions;
pub(crate) use self::verdict_writer::VerdictWriter;
