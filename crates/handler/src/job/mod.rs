//! The less common services of a running job, in groups.
//!
//! Each type here is a cheap handle that one method of [`JobContext`](crate::JobContext) returns,
//! as in `job.details().started_at()`.

mod checkpoints;
pub(crate) mod context;
pub(crate) mod cursors;
pub(crate) mod deletions;
mod dependencies;
mod details;
mod env;
mod lease;
mod open;
mod parts;
mod pushes;
mod records;
mod resources;
mod scan;
mod spool;
pub(crate) mod streams;

pub use deletions::Deletions;
pub use dependencies::Dependencies;
pub use details::Details;
pub use env::Env;
pub use lease::JobLease;
pub use parts::Parts;
pub use records::Records;
pub use resources::Resources;
pub use scan::HistoricScan;
pub use streams::Streams;
