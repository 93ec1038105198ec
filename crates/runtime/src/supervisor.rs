//! Sees a claimed job through, and makes sure that it ends whatever happens to it.

use std::sync::Arc;

use plimsoll_contract::{Clock, ErrorKind, Job, JobError, Period, Task};
use plimsoll_store::Store;

use crate::launcher::TEND;
use crate::planner::on_store;
use crate::{Launcher, Project, RunError};

/// The waits before each further attempt.
const WAITS: [Period; 3] = [
    Period::seconds(10),
    Period::seconds(40),
    Period::seconds(120),
];
/// The most that the other side may ask for.
const LONGEST_WAIT: Period = Period::seconds(15 * 60);
/// How long a launcher may take to return after its commit.
const TIDYING: Period = Period::seconds(60);

#[derive(Clone)]
pub(crate) struct Supervisor {
    pub(crate) project: Arc<Project>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) launcher: Arc<dyn Launcher>,
}

impl Supervisor {
    /// Returns the job as it ended, or queued for another attempt. `abort` cuts it short.
    pub(crate) async fn see_through(
        self,
        job: Job,
        abort: impl Future<Output = JobError>,
    ) -> Result<Job, RunError> {
        let (launcher, launched) = (Arc::clone(&self.launcher), job.clone());
        // A task of its own contains a panic. The set stops it even if this future is dropped.
        let mut work = tokio::task::JoinSet::new();
        work.spawn(async move { launcher.launch(launched).await });
        let error = tokio::select! {
            Some(ended) = work.join_next() => match ended {
                Ok(Ok(())) => JobError::permanent("the launcher returned without committing the job"),
                Ok(Err(error)) => error,
                Err(panic) => JobError::permanent(self.project.snapshot.redact(&panic.to_string())),
            },
            error = self.watch(&job) => error,
            error = abort => error,
        };
        // A frozen process may hold the store's lock, so it goes before anything is written.
        work.shutdown().await;
        let (lease, retry_at) = (
            job.lease(),
            self.wait_before_retry(&job, &error)
                .map(|wait| wait.after(self.clock.now())),
        );
        // A job that was committed stays as it is.
        on_store(&self.store, move |store| match retry_at {
            Some(time) => store.retry(lease, error, time),
            None => store.fail(lease, error),
        })
        .await
    }

    /// Of a job that another worker holds, and so never ends it. Returns whether the part was answered.
    pub(crate) async fn see_part_through(
        self,
        job: Job,
        abort: impl Future<Output = JobError>,
    ) -> bool {
        let ended = tokio::select! {
            ended = self.launcher.launch(job.clone()) => ended,
            error = self.watch(&job) => Err(error),
            error = abort => Err(error),
        };
        ended
            .inspect_err(
                |error| tracing::warn!(node = job.spec.node, job = %job.id, %error, "a part was cut short"),
            )
            .is_ok()
    }

    /// Returns when the work must be stopped by force.
    async fn watch(&self, job: &Job) -> JobError {
        let (lease, timeout, claimed_at) = (
            job.lease(),
            self.project.limits(&job.spec.node).timeout,
            self.clock.now(),
        );
        loop {
            tokio::time::sleep(TEND).await;
            let (seen, now) = (
                on_store(&self.store, move |store| store.job(lease.job)).await,
                self.clock.now(),
            );
            match seen {
                Ok(Some(seen))
                    if seen.status.is_success()
                        && seen.ended_at.is_some_and(|end| now < TIDYING.after(end)) => {}
                Ok(seen)
                    if seen
                        .as_ref()
                        .is_none_or(|seen| seen.lease() != lease || seen.lease_until.is_none()) =>
                {
                    return seen
                        .and_then(|seen| seen.error)
                        .unwrap_or_else(|| JobError::interrupted("it lost its lease"));
                }
                _ => {
                    if let Some(limit) = timeout.filter(|limit| limit.after(claimed_at) <= now) {
                        return JobError::permanent(format!(
                            "it ran past its `timeout` of {limit}"
                        ));
                    }
                }
            }
        }
    }

    fn wait_before_retry(&self, job: &Job, error: &JobError) -> Option<Period> {
        let is_source = self
            .project
            .dag()
            .node(&job.spec.node)
            .is_none_or(|node| node.is_source);
        let may_retry =
            error.kind() == ErrorKind::Temporary && job.spec.task == Task::Update && !is_source;
        let own = WAITS
            .get(job.attempt.checked_sub(1)? as usize)
            .filter(|_| may_retry)?;
        Some(
            error
                .retry_after()
                .map_or(*own, |asked| asked.min(LONGEST_WAIT)),
        )
    }
}
