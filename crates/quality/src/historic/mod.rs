//! Historic scans: their queue, and their progress.

mod monitor;
mod orchestrate;
mod progress;
mod queue;
mod slice;

pub(crate) use orchestrate::run;
pub use progress::{Baseline, Partition, Progress};
pub use queue::{Enqueued, Entry, Skip, enqueue, queue_id, view};
pub(crate) use slice::Slice;
