//! What a running job can reach.

mod context;
mod input;
mod life;
mod output;
mod scanning;
mod streams;

pub use context::JobContext;
pub(crate) use context::Surroundings;
pub use input::InputReader;
pub(crate) use life::Life;
pub use output::Output;
pub use streams::Stream;
