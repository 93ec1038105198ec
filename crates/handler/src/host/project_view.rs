//! [`ProjectView`], through which jobs and reviews see the project that they belong to.
//!
//! A *review* is what `plimsoll lint` runs. A *releaser* frees something that a node has kept in
//! another system, such as a replication slot.

use std::collections::BTreeMap;
use std::path::PathBuf;

use plimsoll_contract::Period;
use plimsoll_graph::Dag;
use plimsoll_invalidation::Zone;

use crate::{Handler, RecordTopic, Table};

/// What jobs, reviews and releasers need to know about a loaded project.
pub trait ProjectView: Send + Sync {
    /// Returns the graph, as the project file declares it.
    fn dag(&self) -> &Dag;

    /// Returns the project's datasets of rows, by name.
    fn tables(&self) -> &BTreeMap<String, Table>;

    /// Returns a node's handler.
    fn handler(&self, node: &str) -> Option<&dyn Handler>;

    /// Returns a node's time zone.
    fn zone(&self, node: &str) -> Option<&Zone>;

    /// Returns whether a node deletes the rows that have gone from what it reads.
    fn tracks_deletions(&self, node: &str) -> bool;

    /// Returns how long a node's job may show no sign of life.
    fn stall_timeout(&self, node: &str) -> Period;

    /// Returns the folder that holds the scratch folders of a node's jobs. It need not exist.
    fn scratch_root(&self, node: &str) -> PathBuf;

    /// Returns the rules whose records other nodes write to the channel that a node subscribes to,
    /// or `None` if there are no such nodes. A *channel* is a place that records go to.
    fn published(&self, node: &str) -> Option<RecordTopic>;

    /// Returns the text with `${NAME}` in place of the value of each of the project's variables.
    fn redact(&self, text: &str) -> String;

    /// Returns the text with the current value in place of each `${NAME}`, if all of them are set.
    fn expand_variables(&self, text: &str) -> Option<String>;
}
