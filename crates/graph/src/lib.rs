#![doc = include_str!("../README.md")]

mod dag;
mod plan;

pub use dag::{Dag, DagError, Gate, Input, Node, OnFailure};
pub use plan::{Action, Decision, NodeState, State, plan};
