//! When a node whose last job failed is tried again.
//!
//! A failure stays *in force*, and the node starts no job, until someone asks for a run, something
//! changes that could mend it, or it is time for a retry. These retries are new jobs. The quick
//! retries within one job are the worker's business, and have already been used up.

use plimsoll_contract::{
    Cause, ErrorKind, FailureStreak, Job, JobError, JobSpec, Period, Task, Timestamp,
};

use super::context::NodeContext;
use super::earliest;
use super::proposal::Proposal;
use crate::Action;

/// This many interrupted jobs in a row are replaced at once. After that there is a backoff, since
/// the work itself may be what kills its process.
const IMMEDIATE_REPLACEMENTS: u32 = 3;

const FIRST_INTERRUPTION_BACKOFF_SECONDS: u32 = 1;
const FIRST_TEMPORARY_BACKOFF_SECONDS: u32 = 300;
const MAX_BACKOFF_SECONDS: u32 = 3600;

/// Any backoff has reached its maximum after this many doublings. More would overflow the shift.
const MAX_DOUBLINGS: u32 = 20;

impl<'a> NodeContext<'a> {
    /// Returns the node's latest job, if it ended without success.
    ///
    /// A check's failure is forgotten once a new scan has been queued for it.
    pub(super) fn failed_job(&self) -> Option<&'a Job> {
        let latest = if self.node.scan_policy.is_some() {
            let active_scan = self.state.scans.active.as_ref();
            if active_scan.is_some_and(|scan| scan.start.is_none()) {
                return None;
            }
            self.state.latest_job()
        } else {
            self.state.last.as_ref()
        };
        latest.filter(|job| job.failure().is_some())
    }

    /// Proposes [`Action::Failed`] while the failure of the node's latest job is in force.
    pub(super) fn failure_in_force(&self) -> Option<Proposal> {
        let job = self.failed_job()?;
        let error = job.failure()?;
        if self.is_retry_requested(error) || self.may_have_been_mended(job, error) {
            return None;
        }

        let retry_at = self.retry_time(job, error);
        let next_tick = self.next_tick();
        let is_time_to_retry = retry_at.is_some_and(|time| time <= self.now)
            || next_tick.is_some_and(|tick| tick <= self.due_cutoff);
        if is_time_to_retry {
            return None;
        }

        let proposal = Proposal::new(Action::Failed, error.to_string());
        Some(proposal.with_due_at(earliest(retry_at, next_tick)))
    }

    /// Returns the job that takes the place of a failed one whose failure is no longer in force.
    pub(super) fn job_for_retry(&self) -> Option<JobSpec> {
        let job = self.failed_job()?;
        let reason = if job.failure()?.kind() == ErrorKind::Interrupted {
            format!("job {} was interrupted", job.id)
        } else {
            format!("job {} {}", job.id, job.status)
        };
        Some(self.job(Cause::Retry, reason))
    }

    /// Returns the failures that lead up to the node's next job, so that the backoff can grow.
    pub(super) fn failure_streak(&self) -> Option<FailureStreak> {
        let job = self.failed_job()?;
        let kind = job.failure()?.kind();
        Some(FailureStreak {
            kind,
            count: earlier_failures(job, kind).saturating_add(1),
        })
    }

    /// Whether someone has asked for a run or a backfill since the failure.
    fn is_retry_requested(&self, error: &JobError) -> bool {
        let agenda = &self.state.agenda;
        // An interruption leaves its backfill pending, so then a pending one is no new request.
        let has_new_backfill =
            !agenda.pending_backfill.is_empty() && error.kind() != ErrorKind::Interrupted;
        agenda.pending_request.is_some() || has_new_backfill
    }

    /// Whether anything has changed since the job that could make another succeed.
    fn may_have_been_mended(&self, job: &Job, error: &JobError) -> bool {
        if self.is_manual() {
            return false;
        }
        // Someone may have mended anything between two runs, so each run tries once.
        job.spec.logic != self.node.logic
            || self.predates_this_run(job.id)
            || self.has_new_inputs_since(job)
            || self.has_new_external_data_since(job, error)
    }

    fn has_new_inputs_since(&self, job: &Job) -> bool {
        self.node.trigger.follows_upstream()
            && self.changed_since(&job.spec.inputs).next().is_some()
    }

    fn has_new_external_data_since(&self, job: &Job, error: &JobError) -> bool {
        if !self.reacts_to_external_data() {
            return false;
        }
        // An error with a code, such as a held deletion, needs a specific remedy that another push
        // does not supply.
        let has_new_push =
            error.code().is_none() && self.state.agenda.repeated_push_at > Some(job.queued_at);
        let has_new_files = self.observed.is_some() && self.observed != job.spec.observed.as_ref();
        has_new_push || has_new_files
    }

    /// Returns when the passing of time alone gets a failed job tried again, apart from its
    /// schedule.
    fn retry_time(&self, job: &Job, error: &JobError) -> Option<Timestamp> {
        let earlier_failures = earlier_failures(job, error.kind());

        // After a temporary error, a scheduled node waits for its next scheduled time, and a manual
        // one for a request. A historic scan is tried again under any trigger.
        let retries_temporary_errors =
            self.node.trigger.follows_upstream() || matches!(job.spec.task, Task::Scan(_));

        let wait = match error.kind() {
            ErrorKind::Interrupted if earlier_failures < IMMEDIATE_REPLACEMENTS => {
                Period::default()
            }
            ErrorKind::Interrupted => {
                let doublings = earlier_failures - IMMEDIATE_REPLACEMENTS;
                backoff(FIRST_INTERRUPTION_BACKOFF_SECONDS, doublings)
            }
            ErrorKind::Temporary if retries_temporary_errors => {
                backoff(FIRST_TEMPORARY_BACKOFF_SECONDS, earlier_failures)
            }
            _ => return None,
        };
        Some(wait.after(job.ended_at?))
    }
}

fn backoff(first_seconds: u32, doublings: u32) -> Period {
    let seconds = first_seconds.saturating_mul(1 << doublings.min(MAX_DOUBLINGS));
    Period::seconds(seconds.min(MAX_BACKOFF_SECONDS))
}

/// Counts the jobs directly before this one that failed with this kind of error.
fn earlier_failures(job: &Job, kind: ErrorKind) -> u32 {
    match job.spec.failure_streak {
        Some(streak) if streak.kind == kind => streak.count,
        _ => 0,
    }
}
