//! The store's role of keeping each node's state.

use std::collections::HashMap;

use plimsoll_contract::{Completeness, Control, Deployment, NodeState, Record, Revision};

use crate::StoreError;

/// Keeps the state of an account's nodes, from which the orchestrator plans.
///
/// The account has a *revision*: a counter that rises whenever something changes that a plan
/// depends on. Each node remembers the revision of its last change. So a process polls
/// [`revision`](Self::revision), and then reads only the [`nodes`](Self::nodes) that have changed.
pub trait NodeStore: Send + Sync {
    /// Returns the account's revision. The call is cheap enough for polling.
    fn revision(&self) -> Result<Revision, StoreError>;

    /// Returns the nodes that have changed after the revision `since`, by name, from one snapshot.
    fn nodes(&self, since: Revision) -> Result<HashMap<String, NodeState>, StoreError>;

    /// Returns one node's state. An unknown node has the state of one that has never run.
    fn node(&self, name: &str) -> Result<NodeState, StoreError>;

    /// Returns the cursor that the node last committed.
    fn cursor(&self, node: &str) -> Result<Option<serde_json::Value>, StoreError>;

    /// Applies an operator's command, such as a pause, to a node. Returns the node's new state.
    fn control(&self, node: &str, control: &Control) -> Result<NodeState, StoreError>;

    /// Stores which rules a node is to run.
    fn deploy(&self, node: &str, deployment: &Deployment) -> Result<(), StoreError>;

    /// Stores the completeness of nodes that have become more complete without running a job.
    ///
    /// An update is skipped if its node has changed since it was planned.
    fn advance_completeness(&self, updates: &[CompletenessUpdate]) -> Result<(), StoreError>;

    /// Moves all of a node's state to another name. If that name has state too, the two are
    /// exchanged.
    ///
    /// # Errors
    /// Fails with [`StoreError::InUse`] while a job writes or reads either node, and with
    /// [`StoreError::NameInUse`] if `new` has state and `old` has none.
    fn rename_node(&self, old: &str, new: &str) -> Result<(), StoreError>;

    /// Deletes all of a node's state, and publishes `retractions`, which withdraw its records, in
    /// their place.
    ///
    /// # Errors
    /// Fails with [`StoreError::InUse`] while a job writes or reads the node.
    fn drop_node(&self, name: &str, retractions: &[Record]) -> Result<(), StoreError>;
}

/// A node's new completeness, for [`NodeStore::advance_completeness`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompletenessUpdate {
    /// The node's name.
    pub node: String,
    /// The node's revision when the update was planned.
    pub seen: Revision,
    /// How far the node is complete.
    pub completeness: Completeness,
}

impl CompletenessUpdate {
    /// Creates an update that applies only while `node` is at the revision `seen`.
    pub fn new(node: impl Into<String>, seen: Revision, completeness: Completeness) -> Self {
        Self {
            node: node.into(),
            seen,
            completeness,
        }
    }
}
