//! Moves a node's stored state to a new name, or removes it: the operations behind `rename` and
//! `drop`.
//!
//! State is stored under a node's name. A node has *departed* when the project file no longer has
//! that name, or has given it to another node. A *resource* is something that a node keeps in
//! another system, such as a replication slot.

use plimsoll_contract::suggestion;
use plimsoll_handler::Resource;
use plimsoll_runtime::is_node_name;
use plimsoll_store::StoreError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::OperationError::{Conflict, Invalid, NotFound};
use crate::error::Result;
use crate::{OperationError, Survey};

/// What was removed with a node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Dropped {
    /// The node's name.
    pub node: String,
    /// The number of rows that the store had for the node. For a check, they are its verdicts.
    pub rows: u64,
    /// The number of the node's records that were retracted.
    pub retracted: usize,
    /// A sentence for each outside resource that was released, such as a replication slot.
    pub released: Vec<String>,
    /// A sentence for each resource that could not be released, with how to do that by hand.
    pub unreleased: Vec<String>,
}

impl Survey {
    /// Moves a node's state to another name, before or after the project file is edited. It does
    /// nothing if the state has been moved already.
    pub fn rename(&self, old: &str, new: &str) -> Result<()> {
        let store = self.store()?;
        let previous_name = self.state(new).agenda.former_names.last();
        if previous_name.is_some_and(|name| name == old) && !self.state(old).has_data() {
            return Ok(());
        }

        self.require_state(old)?;
        self.validate_new_name(old, new)?;
        self.require_same_kind(old, new)?;
        if self.state(new).has_data() && !self.has_departed(new) {
            return Err(Conflict(format!(
                "`{new}` has already run, so it cannot take the state of `{old}`"
            )));
        }

        store.rename_node(old, new).map_err(conflict_if_in_use)?;
        Resource::swap_owners(store, old, new)?;
        Ok(())
    }

    /// Removes the state of a node that has left the project, and retracts its records. What the
    /// node has delivered to a destination stays there.
    pub fn drop_node(&self, name: &str) -> Result<Dropped> {
        let store = self.store()?;
        let is_in_project = self.is_in_project(name);
        if is_in_project && !self.has_departed(name) {
            return Err(Conflict(format!(
                "`{name}` is still in the project; remove it from the file first"
            )));
        }
        // An earlier drop may have removed the state, and then failed to release a resource.
        if Resource::kept_by(store, name)?.is_empty() {
            self.require_state(name)?;
        }
        if !is_in_project && let Some(reader) = self.first_reader(name) {
            return Err(Conflict(format!(
                "`{}` still reads `{name}`; change that first",
                reader.name
            )));
        }

        let retractions = plimsoll_quality::retractions(store, name, self.now)?;
        store
            .drop_node(name, &retractions)
            .map_err(conflict_if_in_use)?;

        // A release cannot be undone, so it comes after every step that can refuse.
        let releases = self.project.release_resources(store, name)?;
        let mut released = Vec::new();
        for resource in &releases.released {
            released.push(format!("Released {resource}."));
        }
        let mut unreleased = Vec::new();
        for (resource, error) in &releases.failed {
            unreleased.push(format!("Could not release {resource}: {error}"));
        }

        Ok(Dropped {
            node: name.into(),
            rows: self.state(name).row_count,
            retracted: retractions.len(),
            released,
            unreleased,
        })
    }

    /// Checks that `new` can name a node, and that the project file has one of the two names. It
    /// may have both only if `old` has gone to another node.
    fn validate_new_name(&self, old: &str, new: &str) -> Result<()> {
        let has_old = self.is_in_project(old);
        let has_new = self.is_in_project(new);
        if has_old && has_new && !self.has_departed(old) {
            return Err(Conflict(format!(
                "the project has both `{old}` and `{new}`, so neither is renamed"
            )));
        }
        if !has_old && !has_new {
            return Err(self.unknown_node(new));
        }
        if !is_node_name(new) {
            return Err(Invalid(format!(
                "`{new}` cannot name a node: use letters, digits, `_` and `-`"
            )));
        }
        Ok(())
    }

    fn require_same_kind(&self, old: &str, new: &str) -> Result<()> {
        if let Some(signature) = self.state(old).signature()
            && let Some(new_kind) = self.project.kind(new)
            && signature.kind != new_kind
        {
            return Err(Conflict(format!(
                "`{old}` was a {}, and `{new}` is a {new_kind}",
                signature.kind
            )));
        }
        Ok(())
    }

    fn require_state(&self, name: &str) -> Result<()> {
        let state = self.state(name);
        if state.has_data() || state.last.is_some() {
            return Ok(());
        }

        let hint = if self.plan.departed.is_empty() {
            "no node with state has left the project".into()
        } else {
            suggestion(name, self.departed_names())
        };
        Err(NotFound(format!(
            "the store has no state of `{name}`; {hint}"
        )))
    }

    fn is_in_project(&self, name: &str) -> bool {
        self.project.dag().node(name).is_some()
    }

    /// Whether the state under this name belongs to a node that no longer has the name.
    fn has_departed(&self, name: &str) -> bool {
        self.departed_names().any(|departed| departed == name)
    }

    fn departed_names(&self) -> impl Iterator<Item = &str> {
        let departed = self.plan.departed.iter();
        departed.map(|departed| departed.node.as_str())
    }
}

fn conflict_if_in_use(error: StoreError) -> OperationError {
    match error {
        StoreError::InUse(..) => Conflict(error.to_string()),
        other => other.into(),
    }
}
