//! Writes a job's verdicts and records.

mod changelog;
mod records;
mod retract;
mod verdict_writer;

pub(crate) use self::changelog::ResultChangelog;
pub use self::records::CONTAINER;
pub(crate) use self::records::Recorder;
pub use self::retract::retractions;
pub(crate) use self::verdict_writer::VerdictWriter;
