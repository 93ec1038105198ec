//! The [`Supervisor`] makes sure that a claimed job ends, whatever happens to it.
//!
//! A launcher commits a job that succeeds. In every other case (an error, a panic, a timeout, a
//! lost lease or a shutdown) the supervisor stops the work, and then fails the job or queues it for
//! another attempt.

use std::sync::Arc;

use plimsoll_contract::{Clock, ErrorKind, Job, JobError, Lease, Period, Task, Timestamp};
use plimsoll_store::Store;
use tokio::task::JoinSet;

use super::{Launcher, MONITOR_INTERVAL};
use crate::error::on_store;
use crate::{Project, RunError};

/// The delay before the second, the third and the last attempt.
const RETRY_DELAYS: [Period; 3] = [
    Period::seconds(10),
    Period::seconds(40),
    Period::seconds(120),
];
/// The longest delay that an error may ask for, as with a server's `Retry-After`.
const MAX_RETRY_DELAY: Period = Period::seconds(15 * 60);
/// How long a launcher may take to return after it has committed its job.
const CLEANUP_TIME: Period = Period::seconds(60);

/// Supervises one job.
pub(crate) struct Supervisor {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) launcher: Arc<dyn Launcher>,
}

impl Supervisor {
    /// Runs a claimed job. Returns it as it has ended, or as it is queued for another attempt.
    ///
    /// If `abort` completes first, the job is stopped with that error.
    pub(crate) async fn run_job(
        self,
        job: Job,
        abort: impl Future<Output = JobError>,
    ) -> Result<Job, RunError> {
        // The launcher runs as a separate task, so that a panic fails only this job. The set stops
        // the task even if this future is dropped.
        let mut task = JoinSet::new();
        let launcher = Arc::clone(&self.launcher);
        let launched = job.clone();
        task.spawn(async move { launcher.launch(launched).await });

        // The store leaves a committed job as it is. So the way to learn whether the job succeeded
        // is to fail it, and there is an error even when the launcher reports none.
        let error = tokio::select! {
            Some(ended) = task.join_next() => match ended {
                Ok(Ok(())) => {
                    JobError::permanent("the launcher returned without committing the job")
                }
                Ok(Err(error)) => error,
                Err(panic) => JobError::permanent(self.project.redact(&panic.to_string())),
            },
            error = self.wait_until_overdue(&job) => error,
            error = abort => error,
        };
        // A frozen process may hold the store's lock, so it is killed before anything is written.
        task.shutdown().await;

        let lease = job.lease();
        let delay = self.retry_delay(&job, &error);
        let retry_at = delay.map(|delay| delay.after(self.clock.now()));
        on_store(&self.store, move |store| match retry_at {
            Some(time) => store.retry(lease, error, time),
            None => store.fail(lease, error),
        })
        .await
    }

    /// Runs a part of a job that another worker holds, and so never ends that job. Returns whether
    /// the part was answered.
    pub(crate) async fn run_part(self, job: Job, abort: impl Future<Output = JobError>) -> bool {
        let result = tokio::select! {
            result = self.launcher.launch(job.clone()) => result,
            error = self.wait_until_overdue(&job) => Err(error),
            error = abort => Err(error),
        };
        if let Err(error) = &result {
            tracing::warn!(node = job.spec.node, job = %job.id, %error, "a part was cut short");
        }
        result.is_ok()
    }

    /// Returns when the work must be stopped by force, because the job has lost its lease or has
    /// run past its `timeout`.
    async fn wait_until_overdue(&self, job: &Job) -> JobError {
        let lease = job.lease();
        let timeout = self.project.limits(&job.spec.node).timeout;
        let claimed_at = self.clock.now();
        loop {
            tokio::time::sleep(MONITOR_INTERVAL).await;
            let lookup = on_store(&self.store, move |store| store.job(lease.job)).await;
            let now = self.clock.now();

            // If the store cannot be read, the next round tries again, and the timeout still holds.
            if let Ok(stored) = lookup {
                if stored.as_ref().is_some_and(|job| is_cleaning_up(job, now)) {
                    continue;
                }
                if !stored.as_ref().is_some_and(|job| holds_lease(job, lease)) {
                    let stored_error = stored.and_then(|job| job.error);
                    return stored_error
                        .unwrap_or_else(|| JobError::interrupted("it lost its lease"));
                }
            }
            if let Some(timeout) = timeout
                && timeout.after(claimed_at) <= now
            {
                return JobError::permanent(format!("it ran past its `timeout` of {timeout}"));
            }
        }
    }

    /// Returns how long to wait before a job's next attempt, or `None` if it gets no other.
    fn retry_delay(&self, job: &Job, error: &JobError) -> Option<Period> {
        // A source's failed job is not tried again, since its next job takes over.
        let node = self.project.dag().node(&job.spec.node)?;
        if node.is_source || error.kind() != ErrorKind::Temporary || job.spec.task != Task::Update {
            return None;
        }
        let earlier_retries = job.attempt.checked_sub(1)?;
        let usual_delay = *RETRY_DELAYS.get(earlier_retries as usize)?;
        match error.retry_after() {
            Some(requested) => Some(requested.min(MAX_RETRY_DELAY)),
            None => Some(usual_delay),
        }
    }
}

/// Returns whether a job was committed so recently that its launcher may still be at work.
fn is_cleaning_up(job: &Job, now: Timestamp) -> bool {
    job.status.is_success()
        && job
            .ended_at
            .is_some_and(|end| now < CLEANUP_TIME.after(end))
}

fn holds_lease(job: &Job, lease: Lease) -> bool {
    job.lease() == lease && job.lease_until.is_some()
}
