//! Reports on the nodes: their state and health, what is due, and why a node is late.

pub(crate) mod blockers;
pub(crate) mod calendar;
pub(crate) mod effective;
pub(crate) mod failures;
pub(crate) mod health;
pub(crate) mod health_graph;
pub(crate) mod ignored;
pub(crate) mod node;
pub(crate) mod overview;
pub(crate) mod plan;
pub(crate) mod ready;
pub(crate) mod why;
pub(crate) mod why_row;
