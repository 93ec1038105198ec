#![doc = include_str!("../README.md")]

mod dag;
mod decision;
mod gate;
mod input;
mod node;
mod pending;
mod plan;
mod state;
mod tolerance;
mod why;

pub use dag::Dag;
pub use decision::{Action, Decision};
pub use gate::{Gate, OnFailure};
pub use input::Input;
pub use node::{CompletenessOptions, Node, Partitioning, Pause, ScanPolicy, Trigger};
pub use pending::{PendingPartition, PendingReason};
pub use plan::plan;
pub use plimsoll_contract as contract;
pub use state::{PlanMode, State};
pub use tolerance::{ParseToleranceError, Tolerance};
pub use why::{Explanation, why};
