#![doc = include_str!("../README.md")]

mod clock;
mod completeness;
mod dag;
mod feed;
mod flow;
mod gate;
mod node;
mod outdated;
mod partitions;
mod plan;
mod scans;
mod scope;
mod state;
mod why;
mod wish;

pub use dag::Dag;
pub use gate::{Gate, OnFailure, Tolerance};
pub use node::{Counting, Input, Node, Partitioning, Pause, Scans, Trigger};
pub use partitions::{Need, Pending};
pub use plan::plan;
pub use plimsoll_contract as contract;
pub use state::{Action, Decision, Pace, State};
pub use why::{Explanation, why};
