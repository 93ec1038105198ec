//! Historic scans: their queue, and their progress.

mod monitor;
mod orchestrate;
mod progress;
mod queue;
mod slice;

pub(crate) use orchestrate::run;
pub use plimsoll_cursor::scan::{Baseline, Partition, Progress};
pub use queue::{Enqueued, Entry, Skip, enqueue, queue_id, view};
pub(crate) use slice::Slice;
