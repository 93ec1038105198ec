//! How the nodes stand: their state and health, what is due, and why a node is late.

pub(crate) mod calendar;
pub(crate) mod flow;
pub(crate) mod health;
pub(crate) mod holdups;
pub(crate) mod node;
pub(crate) mod overview;
pub(crate) mod plan;
pub(crate) mod ready;
pub(crate) mod standing;
pub(crate) mod why;
