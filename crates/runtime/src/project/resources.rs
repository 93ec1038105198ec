//! Releases what nodes keep outside the store, such as replication slots, once they stop using it.

use plimsoll_contract::{Cause, JobError, Task};
use plimsoll_handler::host::RunningJob;
use plimsoll_handler::{ReleaseContext, Resource};
use plimsoll_store::{Store, StoreError};

use crate::Project;

/// What came of releasing a node's resources.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ReleaseReport {
    /// The resources that are gone.
    pub released: Vec<Resource>,
    /// The resources that are left, each with an error that says how to release it by hand.
    pub failed: Vec<(Resource, JobError)>,
}

impl Project {
    /// Releases all of a node's resources. It blocks. What cannot be released stays listed, so
    /// that a later call can try again.
    ///
    /// # Errors
    /// Fails if the store does.
    pub fn release_resources(
        &self,
        store: &dyn Store,
        node: &str,
    ) -> Result<ReleaseReport, StoreError> {
        let mut releases = ReleaseReport::default();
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

    /// Releases what a job's node has used only under earlier logic. Returns a warning for each
    /// resource that is left.
    ///
    /// It is called only for a job that has succeeded, so that a mistake in the project file that
    /// is soon undone costs nothing.
    pub(crate) fn release_unused_resources(
        &self,
        job: &RunningJob,
    ) -> Result<Vec<String>, JobError> {
        let spec = &job.job().spec;
        let node = self.dag().node(&spec.node);
        let may_have_any = node.is_some_and(|node| node.is_source) || spec.cause == Cause::Logic;
        if !may_have_any || spec.task != Task::Update {
            return Ok(Vec::new());
        }

        let mut warnings = Vec::new();
        for mut resource in Resource::kept_by(job.store(), &spec.node)? {
            if resource.is_used_under(&spec.logic) {
                continue;
            }
            job.context().lease().confirm()?;
            let Err(error) = self.release(&resource) else {
                resource.forget(job.store())?;
                continue;
            };
            warnings.push(format!(
                "it no longer uses {resource}, and could not release it: {error}"
            ));
            resource.note_failed_release(job.store())?;
        }
        Ok(warnings)
    }

    fn release(&self, resource: &Resource) -> Result<(), JobError> {
        let Some(releaser) = self.releasers.get(&resource.kind) else {
            return Err(JobError::permanent("this program has no handler for it"));
        };
        releaser(&ReleaseContext::new(self), resource)
            .map_err(|error| error.map_message(|cause| self.redact(cause)))
    }
}
