//! Carries a node's state over to its new name, or removes it.

use plimsoll_runtime::{Resource, suggestion};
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
    /// The node.
    pub node: String,
    /// How many rows, or for a check how many verdicts, the store had of it.
    pub rows: u64,
    /// How many of its records were retracted.
    pub retracted: usize,
    /// A sentence on each thing outside the store that was released, such as a replication slot.
    pub released: Vec<String>,
    /// A sentence on each that could not be released, which says how to do that by hand.
    pub unreleased: Vec<String>,
}

impl Survey {
    /// Gives a node's state to another name, before or after the project file is edited.
    pub fn rename(&self, old: &str, new: &str) -> Result<()> {
        let store = self.store()?;
        let was_renamed = self
            .state(new)
            .agenda
            .former_names
            .last()
            .is_some_and(|name| name == old);
        if was_renamed && !self.state(old).has_data() {
            return Ok(());
        }
        self.require_state(old)?;
        match [old, new].map(|name| self.project.dag().node(name).is_some()) {
            [true, true] if !self.has_departed(old) => {
                return Err(Conflict(format!(
                    "the project has both `{old}` and `{new}`, so neither is renamed"
                )));
            }
            [false, false] => {
                return Err(NotFound(format!(
                    "there is no node `{new}`; {}",
                    suggestion(new, self.names())
                )));
            }
            _ if !plimsoll_runtime::is_node_name(new) => {
                return Err(Invalid(format!(
                    "`{new}` cannot name a node: use letters, digits, `_` and `-`"
                )));
            }
            _ => {}
        }
        let old_kind = self
            .state(old)
            .signature()
            .map(|signature| signature.kind.as_str());
        if let Some((old_kind, new_kind)) = old_kind.zip(self.project.kind(new))
            && old_kind != new_kind
        {
            return Err(Conflict(format!(
                "`{old}` was a {old_kind}, and `{new}` is a {new_kind}"
            )));
        }
        if self.state(new).has_data() && !self.has_departed(new) {
            return Err(Conflict(format!(
                "`{new}` has already run, so it cannot take the state of `{old}`"
            )));
        }
        store.rename_node(old, new).map_err(conflict_if_in_use)?;
        Ok(Resource::exchange(store, old, new)?)
    }

    /// Removes the state of a node that has left the project, and retracts its records. What it delivered stays.
    pub fn drop_node(&self, name: &str) -> Result<Dropped> {
        let store = self.store()?;
        let is_in_project = self.project.dag().node(name).is_some();
        if is_in_project && !self.has_departed(name) {
            return Err(Conflict(format!(
                "`{name}` is still in the project; remove it from the file first"
            )));
        }
        // An earlier drop may have removed the state and failed to release a resource.
        if Resource::kept_by(store, name)?.is_empty() {
            self.require_state(name)?;
        }
        let reader = self
            .plan
            .dag
            .nodes()
            .iter()
            .find(|node| node.upstream().contains(name));
        if let Some(reader) = reader.filter(|_| !is_in_project) {
            return Err(Conflict(format!(
                "`{}` still reads `{name}`; change that first",
                reader.name
            )));
        }

        let retractions = plimsoll_quality::retractions(store, name, self.now)?;
        store
            .drop_node(name, &retractions)
            .map_err(conflict_if_in_use)?;
        // A release cannot be undone, so it comes after all that can refuse.
        let releases = self.project.release_resources(store, name)?;
        let released = releases
            .released
            .iter()
            .map(|resource| format!("Released {resource}."));
        let unreleased = releases
            .failed
            .iter()
            .map(|(resource, error)| format!("Could not release {resource}: {error}"));
        Ok(Dropped {
            node: name.into(),
            rows: self.state(name).len,
            retracted: retractions.len(),
            released: released.collect(),
            unreleased: unreleased.collect(),
        })
    }

    /// Whether the state under this name is of a node that no longer has the name.
    fn has_departed(&self, name: &str) -> bool {
        self.plan
            .departed
            .iter()
            .any(|departure| departure.node == name)
    }

    fn require_state(&self, name: &str) -> Result<()> {
        let state = self.state(name);
        if state.has_data() || state.last.is_some() {
            return Ok(());
        }
        let departed = self
            .plan
            .departed
            .iter()
            .map(|departure| departure.node.as_str());
        let hint = match self.plan.departed.is_empty() {
            true => "no node with state has left the project".into(),
            false => suggestion(name, departed),
        };
        Err(NotFound(format!(
            "the store has no state of `{name}`; {hint}"
        )))
    }
}

fn conflict_if_in_use(error: StoreError) -> OperationError {
    match error {
        StoreError::InUse(..) => Conflict(error.to_string()),
        other => other.into(),
    }
}
