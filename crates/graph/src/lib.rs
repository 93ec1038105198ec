#![doc = include_str!("../README.md")]

mod dag;
mod gate;
mod plan;
mod scans;
mod state;

pub use dag::{Dag, DagError, Input, Node, Scans};
pub use gate::{Gate, OnFailure, Tolerance};
pub use plan::plan;
pub use state::{Action, Decision, NodeState, State};
