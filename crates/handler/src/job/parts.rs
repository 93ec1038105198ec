//! Spreads a long job over several workers. A *part* is a piece of the job that another worker
//! does under the job's lease.

use plimsoll_contract::JobError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::JobContext;
use crate::host::RunningJob;

/// The means to have other workers do parts of a job, from [`JobContext::parts`].
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub(super) job: &'a JobContext,
}

impl Parts<'_> {
    /// Returns whether other workers can be reached. If not, the job must do all of its work.
    pub fn can_dispatch(self) -> bool {
        self.job.shared.host.can_dispatch()
    }

    /// Has some worker call [`Handler::run_part`](crate::Handler::run_part) with `request`, and
    /// waits for the answer.
    ///
    /// `number` must differ from those of the attempt's other parts. A part may be done twice, or
    /// after this call has failed.
    ///
    /// # Errors
    /// Fails if the part does, or if the job must stop. Losing the worker is a temporary error.
    pub fn dispatch<T: DeserializeOwned>(
        self,
        number: u64,
        request: &impl Serialize,
    ) -> Result<T, JobError> {
        let request = serde_json::to_value(request).map_err(JobError::permanent)?;
        let job = RunningJob {
            context: self.job.clone(),
        };
        let answer = self.job.shared.host.dispatch(&job, number, request)?;
        serde_json::from_value(answer).map_err(JobError::permanent)
    }
}
