//! A job's access to the list of what nodes keep in other systems. See [`Resource`].

use plimsoll_contract::JobError;
use serde_json::Value;

use crate::{JobContext, Resource};

/// What the nodes of a job's account keep in other systems, from [`JobContext::resources`].
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    pub(super) job: &'a JobContext,
}

impl Resources<'_> {
    /// Notes that the node uses a resource. The arguments are the fields of [`Resource`].
    ///
    /// Call it in every job, and before making the resource, so that no crash can leave one
    /// unknown. The resource is released once the node is dropped, or has succeeded under other
    /// logic without this call.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn keep(
        self,
        kind: &str,
        name: &str,
        system: &str,
        address: Value,
    ) -> Result<(), JobError> {
        let resource = Resource {
            node: self.job.node().into(),
            kind: kind.into(),
            name: name.into(),
            system: system.into(),
            address,
            logic: Some(self.job.details().logic().clone()),
            attempts: 0,
        };
        Ok(resource.save(self.job.store())?)
    }

    /// Returns the resources that any node of the account keeps.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn all(self) -> Result<Vec<Resource>, JobError> {
        Ok(Resource::all(self.job.store())?)
    }
}
