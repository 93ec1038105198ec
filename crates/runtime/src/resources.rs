//! What nodes keep outside the store, such as replication slots, and must give back when they stop using it.

use std::fmt;

use plimsoll_contract::{Cause, Digest, JobError, Task};
use plimsoll_store::{DatabaseError, Edit, Store, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{JobContext, Project};

const SHELF: &str = "resources";
/// So many jobs or drops try to release a resource and say that they could not. Its server may be gone for
/// good.
const MOST_ATTEMPTS: u32 = 5;

/// Releases a resource of one kind, if it still exists. An error says how to do that by hand.
pub(crate) type Releaser = fn(&Project, &Resource) -> Result<(), JobError>;

/// Something that a node has made in another system, and that costs that system until it is released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resource {
    /// The node that keeps it.
    pub node: String,
    /// What it is, in words. That [selects](crate::Registry::register_release) how it is released.
    pub kind: String,
    /// Its name in its system.
    pub name: String,
    /// The id of that system.
    pub system: String,
    /// How to reach the system once the node's options are gone. It is stored, so it must hold no secret.
    #[serde(default)]
    pub address: Value,
    /// The logic under which the node last used it.
    logic: Option<Digest>,
    /// How often releasing it has failed.
    #[serde(default)]
    attempts: u32,
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {} `{}`", self.kind, self.name)
    }
}

/// What came of releasing a node's resources.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Releases {
    /// Those that are gone.
    pub released: Vec<Resource>,
    /// Those that are left, each with an error that says how to release it by hand.
    pub failed: Vec<(Resource, JobError)>,
}

impl Resource {
    /// Those that a node keeps, whether or not it is still in the project.
    ///
    /// # Errors
    /// If the store fails.
    pub fn kept_by(store: &dyn Store, node: &str) -> Result<Vec<Self>, StoreError> {
        let mut resources = Self::all(store)?;
        resources.retain(|resource| resource.node == node);
        Ok(resources)
    }

    /// Gives a node's resources to its new name, and any that are under that name to the old one.
    ///
    /// # Errors
    /// If the store fails.
    pub fn exchange(store: &dyn Store, old: &str, new: &str) -> Result<(), StoreError> {
        for resource in Self::all(store)? {
            if resource.node == old {
                Self {
                    node: new.into(),
                    ..resource
                }
                .save(store)?;
            } else if resource.node == new {
                Self {
                    node: old.into(),
                    ..resource
                }
                .save(store)?;
            }
        }
        Ok(())
    }

    fn all(store: &dyn Store) -> Result<Vec<Self>, StoreError> {
        let decode = |(key, document)| {
            serde_json::from_value(document).map_err(|error| {
                let message = format!("the record of `{key}` is damaged: {error}");
                StoreError::Database(DatabaseError::new(message, error))
            })
        };
        store
            .documents(SHELF, "", u32::MAX)?
            .into_iter()
            .map(decode)
            .collect()
    }

    fn save(&self, store: &dyn Store) -> Result<(), StoreError> {
        self.set_record(store, Some(json!(self)))
    }

    fn forget(&self, store: &dyn Store) -> Result<(), StoreError> {
        self.set_record(store, None)
    }

    /// Keeps it for another attempt, unless that was the last.
    fn note_failed_release(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        self.attempts += 1;
        if self.attempts < MOST_ATTEMPTS {
            self.save(store)
        } else {
            self.forget(store)
        }
    }

    fn set_record(&self, store: &dyn Store, record: Option<Value>) -> Result<(), StoreError> {
        let key = format!("{}/{}", self.system, self.name);
        loop {
            let seen = store.document(SHELF, &key)?;
            if seen == record || store.edit(&[Edit::new(SHELF, &key, seen, record.clone())])? {
                return Ok(());
            }
        }
    }
}

impl Project {
    /// Releases all that a node keeps. It blocks. What cannot be released is kept for another call.
    ///
    /// # Errors
    /// If the store fails.
    pub fn release_resources(&self, store: &dyn Store, node: &str) -> Result<Releases, StoreError> {
        let mut releases = Releases::default();
        for mut resource in Resource::kept_by(store, node)? {
            match self.release(&resource) {
                Ok(()) => {
                    resource.forget(store)?;
                    releases.released.push(resource);
                }
                Err(error) => {
                    resource.note_failed_release(store)?;
                    releases.failed.push((resource, error));
                }
            }
        }
        Ok(releases)
    }

    /// An option as it was [written](crate::Setup::written), with today's value for each variable, if all are
    /// set.
    pub fn expand(&self, written: &str) -> Option<String> {
        let variable = |name: &str| {
            self.snapshot
                .variables
                .get(name)
                .cloned()
                .or_else(|| std::env::var(name).ok())
        };
        crate::yaml::expand_written(written, &variable)
    }

    fn release(&self, resource: &Resource) -> Result<(), JobError> {
        let releaser = self.releasers.get(&resource.kind);
        let releaser =
            releaser.ok_or_else(|| JobError::permanent("this program has no handler for it"))?;
        releaser(self, resource).map_err(|error| error.reworded(|cause| self.redact(cause)))
    }
}

impl JobContext {
    /// The resources that any node of the account keeps.
    ///
    /// # Errors
    /// If the store fails.
    pub fn resources(&self) -> Result<Vec<Resource>, JobError> {
        Ok(Resource::all(self.store())?)
    }

    /// Notes that the node uses a [resource](Resource). Call it in each job, and before making the resource,
    /// so that no crash can leave one unknown. It is released once the node has succeeded under other logic
    /// without this call, or is dropped.
    ///
    /// # Errors
    /// If the store fails.
    pub fn keep_resource(
        &self,
        kind: &str,
        name: &str,
        system: &str,
        address: Value,
    ) -> Result<(), JobError> {
        let resource = Resource {
            node: self.node().into(),
            kind: kind.into(),
            name: name.into(),
            system: system.into(),
            address,
            logic: Some(self.logic().clone()),
            attempts: 0,
        };
        Ok(resource.save(self.store())?)
    }

    /// Releases what the node used under earlier logic alone. Returns a warning for each resource that is
    /// left.
    ///
    /// It waits for a success, so that a mistake in the project file that is soon undone costs nothing.
    pub(crate) fn release_unused_resources(&self) -> Result<Vec<String>, JobError> {
        let project = &self.0.around.project;
        let is_source = project
            .dag()
            .node(self.node())
            .is_some_and(|node| node.is_source);
        let may_have_any = is_source || self.0.job.spec.cause == Cause::Logic;
        if !may_have_any || *self.task() != Task::Update {
            return Ok(Vec::new());
        }
        let mut warnings = Vec::new();
        for mut resource in Resource::kept_by(self.store(), self.node())? {
            if resource.logic.as_ref() == Some(self.logic()) {
                continue;
            }
            self.confirm_lease()?;
            let Err(error) = project.release(&resource) else {
                resource.forget(self.store())?;
                continue;
            };
            warnings.push(format!(
                "it no longer uses {resource}, and could not release it: {error}"
            ));
            resource.note_failed_release(self.store())?;
        }
        Ok(warnings)
    }
}
