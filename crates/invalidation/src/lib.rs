#![doc = include_str!("../README.md")]

mod calendar;
#[cfg(feature = "schema")]
mod json_schema;
mod policy;
mod policy_syntax;
mod schedule;
mod step;
mod zone;

pub use calendar::{Calendar, Grain, PartitionRange};
pub use policy::{AppliedRule, Policy, PolicyDecision};
pub use schedule::{Schedule, ScheduleError};
pub use step::{CalendarStep, ParseStepError};
pub use zone::{ParseTimeError, ParseZoneError, Zone};
