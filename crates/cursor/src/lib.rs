#![doc = include_str!("../README.md")]

pub mod cdf;
pub mod check;
pub mod destination;
pub mod files;
pub mod listener;
pub mod model;
pub mod postgres;
pub mod pull;
pub mod push;
pub mod records;
pub mod scan;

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
