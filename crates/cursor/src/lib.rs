#![doc = include_str!("../README.md")]

mod codec;
mod error;
mod incremental;
mod job_checkpoint;
mod kinds;
mod streams;

pub use codec::{Cursor, decode, decode_for_node, decode_strict, encode};
pub use error::CursorError;
pub use incremental::Incremental;
pub use job_checkpoint::JobCheckpoint;
pub use streams::StreamCursors;
