//! The project file: its problems, its graph, and nodes that were renamed or removed.

pub(crate) mod graph;
pub(crate) mod lint;
mod removed_nodes;
pub(crate) mod renames;
