//! Finds and cancels a project's jobs: the operations behind `jobs` and `cancel`.

use std::thread;
use std::time::Duration;

use plimsoll_contract::{Job, JobId, JobStatus};
use plimsoll_store::{JobQuery, Store};

use crate::error::Result;
use crate::{JobDetail, OperationError, Workspace};

/// How often to ask the store whether a canceled job has stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Which jobs to list.
#[derive(Clone, Debug)]
pub struct JobFilter {
    /// If not empty, only the jobs with one of these statuses.
    pub statuses: Vec<JobStatus>,
    /// Only the jobs of this node.
    pub node: Option<String>,
    /// The largest number of jobs to return.
    pub limit: u32,
}

/// The newest jobs that pass a filter.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobList {
    /// The jobs, newest first.
    pub jobs: Vec<Job>,
    /// Whether the limit left older jobs out.
    pub has_older: bool,
}

/// Whether [`Workspace::cancel_job`] waits for the job to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CancelMode {
    /// Return when the job has ended.
    Wait,
    /// Return as soon as the job has been asked to stop.
    Detach,
}

impl Workspace {
    /// Returns the newest jobs that pass `filter`.
    pub fn jobs(&self, filter: &JobFilter) -> Result<JobList> {
        let mut query = JobQuery::default();
        query.statuses.clone_from(&filter.statuses);
        query.node.clone_from(&filter.node);
        // One job past the limit shows whether there are older ones.
        query.limit = Some(filter.limit.saturating_add(1));
        let mut jobs = match self.existing_store()? {
            Some(store) => store.jobs(&query)?,
            None => Vec::new(),
        };

        // A node that has left the project may still have jobs, so an unknown name is an error
        // only if none was found.
        if let Some(name) = &filter.node
            && jobs.is_empty()
        {
            self.node(name)?;
        }

        let limit = filter.limit as usize;
        let has_older = jobs.len() > limit;
        jobs.truncate(limit);
        Ok(JobList { jobs, has_older })
    }

    /// Returns the job with this id.
    pub fn job(&self, id: JobId) -> Result<Job> {
        find_job(self.existing_store()?.as_deref(), id)
    }

    /// Reads a job's parts and its log.
    pub fn job_detail(&self, job: &Job) -> Result<JobDetail> {
        JobDetail::read(&*self.store()?, job)
    }

    /// Cancels a job, and returns it as it then stands. It may still have succeeded, if it
    /// committed before it saw the request.
    pub fn cancel_job(&self, id: JobId, mode: CancelMode) -> Result<Job> {
        // Looking the job up first keeps a wrong id from creating a store.
        self.job(id)?;
        let mut job = cancel_job(&*self.store()?, id)?;

        // The wait is bounded: after a grace period the store counts the job as canceled,
        // whatever its worker does.
        while mode == CancelMode::Wait && job.status.is_active() {
            thread::sleep(POLL_INTERVAL);
            job = self.job(id)?;
        }
        Ok(job)
    }
}

/// Returns the job with this id, unless it has been pruned. For a project that has never run,
/// `store` is `None`.
pub fn find_job(store: Option<&dyn Store>, id: JobId) -> Result<Job> {
    if let Some(store) = store
        && let Some(job) = store.job(id)?
    {
        return Ok(job);
    }
    Err(OperationError::NotFound(format!(
        "there is no job {id}, or it has been pruned; try `plimsoll jobs`"
    )))
}

/// Ends a job that has not started, or asks a running one to stop. It returns the job at once.
pub fn cancel_job(store: &dyn Store, id: JobId) -> Result<Job> {
    let status = find_job(Some(store), id)?.status;
    if !status.is_active() {
        return Err(OperationError::Conflict(format!(
            "job {id} has ended already, as {status}"
        )));
    }
    store.cancel(id)?;
    find_job(Some(store), id)
}
