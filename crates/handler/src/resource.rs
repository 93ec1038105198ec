//! Resources: what a node makes in another system, such as a replication slot, and must release
//! when it stops using it.
//!
//! A job [notes](crate::job::Resources::keep) each resource in the store before it makes it. The
//! *host*, which is the runtime that runs the project, calls the
//! [registered](crate::Registry::register_release) function to release it once the node has been
//! dropped, or has succeeded under other logic without noting the resource again.

use std::any::Any;
use std::fmt;

use plimsoll_contract::Digest;
use plimsoll_store::{DatabaseError, DocumentEdit, Store, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Handler;
use crate::host::ProjectView;

/// The store's collection of documents that has one for each resource.
const COLLECTION: &str = "resources";

/// A resource is forgotten after this many failed releases, since its server may be gone for good.
const MAX_RELEASE_ATTEMPTS: u32 = 5;

/// Something that a node has made in another system, and that costs that system until it is
/// released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// The node that keeps the resource.
    pub node: String,
    /// What the resource is, in words, such as `replication slot`. This selects its releaser.
    pub kind: String,
    /// The resource's name in its system.
    pub name: String,
    /// The id of that system.
    pub system: String,
    /// How to reach the system once the node's options are gone. It is stored, so it must hold no
    /// secret.
    #[serde(default)]
    pub address: Value,
    /// The logic under which the node last used the resource.
    pub(crate) logic: Option<Digest>,
    /// How often releasing the resource has failed.
    #[serde(default)]
    pub(crate) attempts: u32,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.kind, self.name)
    }
}

/// # For hosts
///
/// These keep the store's list of resources. Each fails if the store does.
#[allow(clippy::missing_errors_doc, reason = "it is said once, above")]
impl Resource {
    /// Returns the resources that a node keeps, whether or not the node is still in the project.
    pub fn kept_by(store: &dyn Store, node: &str) -> Result<Vec<Self>, StoreError> {
        let mut resources = Self::all(store)?;
        resources.retain(|resource| resource.node == node);
        Ok(resources)
    }

    /// Gives the resources of a renamed node to its new name, and any that are under the new name
    /// to the old one.
    pub fn swap_owners(store: &dyn Store, old: &str, new: &str) -> Result<(), StoreError> {
        for mut resource in Self::all(store)? {
            if resource.node == old {
                resource.node = new.into();
            } else if resource.node == new {
                resource.node = old.into();
            } else {
                continue;
            }
            resource.save(store)?;
        }
        Ok(())
    }

    /// Returns whether the node last used the resource under this logic.
    pub fn is_used_under(&self, logic: &Digest) -> bool {
        self.logic.as_ref() == Some(logic)
    }

    /// Removes the resource from the store's list.
    pub fn forget(&self, store: &dyn Store) -> Result<(), StoreError> {
        self.set_document(store, None)
    }

    /// Counts a failed release. The resource stays listed, unless that was the last attempt.
    pub fn note_failed_release(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        self.attempts += 1;
        if self.attempts < MAX_RELEASE_ATTEMPTS {
            self.save(store)
        } else {
            self.forget(store)
        }
    }

    pub(crate) fn all(store: &dyn Store) -> Result<Vec<Self>, StoreError> {
        let mut resources = Vec::new();
        for (key, document) in store.documents(COLLECTION, "", u32::MAX)? {
            let resource = serde_json::from_value(document).map_err(|error| {
                let message = format!("the record of `{key}` is damaged: {error}");
                StoreError::Database(DatabaseError::new(message, error))
            })?;
            resources.push(resource);
        }
        Ok(resources)
    }

    pub(crate) fn save(&self, store: &dyn Store) -> Result<(), StoreError> {
        self.set_document(store, Some(json!(self)))
    }

    /// Sets or deletes the resource's document, and tries again if another process edits it first.
    fn set_document(&self, store: &dyn Store, document: Option<Value>) -> Result<(), StoreError> {
        let key = format!("{}/{}", self.system, self.name);
        loop {
            let stored = store.document(COLLECTION, &key)?;
            if stored == document {
                return Ok(());
            }
            if store.edit_documents(&[DocumentEdit::new(
                COLLECTION,
                &key,
                stored,
                document.clone(),
            )])? {
                return Ok(());
            }
        }
    }
}

/// What a [releaser](crate::Registry::register_release) may ask of the project as it currently is.
pub struct ReleaseContext<'a> {
    project: &'a dyn ProjectView,
}

impl<'a> ReleaseContext<'a> {
    /// Creates the context for releasing a resource of this project.
    pub fn new(project: &'a dyn ProjectView) -> Self {
        Self { project }
    }

    /// Puts the variables' current values into an option that was stored [with the names of its
    /// variables](crate::Setup::option_with_variable_names).
    ///
    /// Returns `None` if a variable is not set.
    pub fn expand(&self, text: &str) -> Option<String> {
        self.project.expand_variables(text)
    }

    /// Returns the project's handlers of this type, in the order of the graph. One of them may be
    /// able to reach the resource's system.
    pub fn handlers<H: Handler>(&self) -> impl Iterator<Item = &'a H> + use<'a, H> {
        let project = self.project;
        project.dag().nodes().iter().filter_map(move |node| {
            let handler: &dyn Any = project.handler(&node.name)?;
            handler.downcast_ref()
        })
    }
}
