#![doc = include_str!("../README.md")]

mod schedule;
mod zone;

pub use schedule::Schedule;
pub use zone::{Step, Zone};
