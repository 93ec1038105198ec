//! What a running job can reach.

mod breaker;
mod checkpoints;
mod clock;
mod context;
mod flips;
mod holding;
mod input;
mod life;
mod output;
mod partitions;
mod quarantine;
mod scanning;
mod scope;
mod streams;

pub use breaker::exceeds_limit;
pub use context::JobContext;
pub(crate) use context::JobEnv;
pub use input::InputReader;
pub(crate) use life::Heartbeat;
pub use output::Output;
pub use quarantine::Withheld;
pub use streams::Stream;
