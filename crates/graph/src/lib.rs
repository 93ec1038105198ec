#![doc = include_str!("../README.md")]

mod dag;
mod flow;
mod gate;
mod node;
mod plan;
mod scans;
mod state;
mod why;
mod wish;

pub use dag::Dag;
pub use gate::{Gate, OnFailure, Tolerance};
pub use node::{Input, Node, Pause, Scans, Trigger};
pub use plan::plan;
pub use state::{Action, Decision, Pace, State};
pub use why::{Explanation, why};
