#![doc = include_str!("../README.md")]

mod calendar;
mod policy;
mod schedule;
mod zone;

pub use calendar::{Calendar, Grain, Reach};
pub use policy::{Policy, Rule, Ruling};
pub use schedule::Schedule;
pub use zone::{Step, Zone};
