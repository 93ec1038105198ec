//! Nodes that are renamed or removed.
