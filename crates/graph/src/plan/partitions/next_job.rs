//! Picks the partition that a node builds next from its *backlog* of partitions that are not up to
//! date, or says why there is none.

use plimsoll_contract::{Cause, JobSpec, Timestamp, Window};
use plimsoll_invalidation::Calendar;

use super::readiness::BuildKind;
use crate::plan::context::NodeContext;
use crate::plan::proposal::Proposal;
use crate::{Action, PendingPartition, PendingReason, PlanMode};

/// A decision lists at most this many jobs after its first.
const MAX_JOBS_AHEAD: usize = 128;

/// A partition that is to be built again though the backlog does not call for it.
struct Rebuild {
    window: Window,
    cause: Cause,
    reason: String,
}

impl NodeContext<'_> {
    /// Proposes the job of the oldest partition that is due, or says why none is.
    pub(in crate::plan) fn propose_partition(&self, calendar: &Calendar) -> Proposal {
        if let Some(partition) = self.due_partitions().next() {
            let mut job = self.job_for_partition(partition);
            // The job serves any pending request, which it clears by having it as its cause.
            if let Some(requested_at) = self.state.agenda.pending_request {
                job.cause = Cause::Request(requested_at);
            }
            return Proposal::run(job);
        }

        let rebuild = self
            .rebuild_for_request(calendar)
            .or_else(|| self.rebuild_for_retry(calendar));
        if let Some(Rebuild {
            window,
            cause,
            reason,
        }) = rebuild
            && self.find_obstacle(window, BuildKind::Repeat).is_none()
        {
            return Proposal::run(self.scoped_job(Some(window), cause, reason));
        }

        self.explain_idle_partitions(calendar)
            .with_due_at(self.backlog.changes_at)
    }

    /// Describes the jobs of the due partitions that follow the one that `action` starts.
    pub(in crate::plan) fn jobs_after(&self, action: &Action) -> Vec<JobSpec> {
        let Action::Run(first) = action else {
            return Vec::new();
        };
        if !self.can_plan_ahead(first) {
            return Vec::new();
        }
        let later = self.due_partitions().skip(1).take(MAX_JOBS_AHEAD);
        later
            .map(|partition| self.job_for_partition(partition))
            .collect()
    }

    fn can_plan_ahead(&self, first: &JobSpec) -> bool {
        // A server plans after every job anyway. The jobs after a retry would count its failures as
        // theirs. A job that may hold rows back depends on what the one before it saw. And a
        // backfill takes turns with routine jobs.
        self.mode != PlanMode::Serve
            && first.failure_streak.is_none()
            && first.scope.released_versions.is_empty()
            && self.state.agenda.pending_backfill.is_empty()
    }

    fn due_partitions(&self) -> impl Iterator<Item = &PendingPartition> {
        self.backlog
            .pending
            .iter()
            .filter(|partition| partition.is_due)
    }

    fn job_for_partition(&self, partition: &PendingPartition) -> JobSpec {
        let cause = match partition.reason {
            PendingReason::Provisional(_) => Cause::Deadline(partition.window.to),
            _ => Cause::Upstream,
        };
        let reason = partition.describe(self.dag, self.node);
        self.scoped_job(Some(partition.window), cause, reason)
    }

    /// A request that finds no partition due builds the latest one again.
    fn rebuild_for_request(&self, calendar: &Calendar) -> Option<Rebuild> {
        let requested_at = self.state.agenda.pending_request?;
        let latest = self.builds_under(calendar).last()?;
        Some(Rebuild {
            window: latest.window,
            cause: Cause::Request(requested_at),
            reason: "a run was requested".into(),
        })
    }

    /// The partition of a failed job is tried again, unless the calendar has changed since.
    fn rebuild_for_retry(&self, calendar: &Calendar) -> Option<Rebuild> {
        let job = self.failed_job()?;
        let window = job.spec.scope.partition.as_ref()?.window;
        if calendar.partition_at(window.from) != Some(window) {
            return None;
        }
        Some(Rebuild {
            window,
            cause: Cause::Retry,
            reason: format!("job {} {}", job.id, job.status),
        })
    }

    fn explain_idle_partitions(&self, calendar: &Calendar) -> Proposal {
        if let Some(blocked) = self.explain_shut_gate(calendar) {
            return blocked;
        }
        if let Some(waiting) = self.explain_waiting_partition(calendar) {
            return waiting;
        }
        if self.last_success().is_none() {
            return Proposal::new(Action::NotDue, "its inputs have no partition for it yet");
        }
        self.explain_old_logic(calendar)
            .unwrap_or_else(Proposal::up_to_date)
    }

    /// Explains the oldest partition for which a gate is shut.
    fn explain_shut_gate(&self, calendar: &Calendar) -> Option<Proposal> {
        let (window, input) = self
            .backlog
            .pending
            .iter()
            .find_map(|partition| match partition.reason {
                PendingReason::GateShut(input) => Some((partition.window, &self.inputs[input])),
                _ => None,
            })?;

        let block_reason = input.block_reason_for_partition(window).unwrap_or_default();
        let reason = if input.has_findings_outside_partitions() {
            format!("{block_reason}; a finding that is in no partition counts against all")
        } else {
            format!(
                "{block_reason} for {}",
                calendar.partition_name(window.from)
            )
        };

        let mut proposal = Proposal::new(Action::Blocked, reason);
        proposal.waits_for = input
            .options
            .gate_check()
            .and_then(|check| self.dag.index_of(check));
        Some(proposal)
    }

    /// If the node is behind, explains the waiting partition that falls due first.
    fn explain_waiting_partition(&self, calendar: &Calendar) -> Option<Proposal> {
        if !self.backlog.is_behind {
            return None;
        }
        let pending = self.backlog.pending.iter();
        let waiting =
            pending.filter(|partition| partition.reason != PendingReason::KeptWithOldLogic);
        let next = waiting.min_by_key(|partition| partition.due_at.unwrap_or(Timestamp::MAX))?;

        let name = calendar.partition_name(next.window.from);
        let reason = format!("{name}: {}", next.describe(self.dag, self.node));
        Some(Proposal::new(Action::NotDue, reason))
    }

    /// A node is not called up to date while `invalidate: never` keeps partitions of older logic.
    fn explain_old_logic(&self, calendar: &Calendar) -> Option<Proposal> {
        let pending = self.backlog.pending.iter();
        let kept: Vec<&PendingPartition> = pending
            .filter(|partition| partition.reason == PendingReason::KeptWithOldLogic)
            .collect();

        let first = calendar.partition_name(kept.first()?.window.from);
        let last = calendar.partition_name(kept.last()?.window.from);
        let command = format!(
            "plimsoll backfill {} --from {first} --to {last}",
            self.node.name
        );
        let reason = format!(
            "an earlier definition of the node built {} of its partitions, and `invalidate: never` \
             keeps them; to build them again, run `{command}`",
            kept.len()
        );
        Some(Proposal::new(Action::NotDue, reason).suggesting(command))
    }
}
