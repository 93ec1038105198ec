//! What the nodes downstream need to know of a node that has been planned.
//!
//! A summary includes what it inherits from the node's inputs. So a reader learns of a failure or a
//! gap anywhere upstream from the summaries of its direct inputs alone.

use plimsoll_contract::{JobStatus, Timestamp, Window};

use super::decide::Decider;
use crate::{Action, PendingReason};

/// How a planned node looks to its readers.
#[derive(Clone, Copy)]
pub(super) struct NodeSummary {
    /// Whether the node's dataset is about to change.
    pub(super) activity: Activity,
    /// The node, at or upstream of this one, that stops everything below it.
    pub(super) stop: Option<Stop>,
    pub(super) is_paused: bool,
    /// Whether this node, or one that it follows, has yet to process a committed change.
    pub(super) is_catching_up: bool,
    /// When the node last caught up with what is upstream. It is `Timestamp::MAX` for a settled
    /// node.
    pub(super) caught_up_at: Option<Timestamp>,
    /// Whether a gate may rely on the node: it has validated the current version of all that it
    /// reads, under its current rules.
    pub(super) has_current_verdicts: bool,
    /// The range of time that covers what stopped backfills have left unloaded, in sources at or
    /// upstream of the node.
    pub(super) backfill_gap: Option<Window>,
}

/// Whether a node's dataset is about to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// The node will do nothing for now.
    Settled,
    /// The node is due, or may become due when its inputs are done.
    Pending,
    /// The node has an active job, or an unfinished backfill.
    Busy,
}

/// A node below which nothing may run.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    /// The index of that node.
    pub(super) node: usize,
    /// What is wrong with the node, in words that follow "which".
    pub(super) description: &'static str,
}

impl Decider<'_> {
    /// Summarizes the node, given the action that has been decided for it.
    pub(super) fn summarize(&self, action: &Action) -> NodeSummary {
        let activity = self.activity(action);
        let is_current = self.context.is_current();

        // A check that reads through a closed gate may have validated rows that it should not see.
        let has_current_verdicts = is_current
            && self.context.is_covered_by_scan()
            && self.check_of_closed_gate().is_none();

        NodeSummary {
            activity,
            stop: self.stop(action),
            is_paused: self.is_paused,
            is_catching_up: activity != Activity::Settled && self.has_changes_coming(is_current),
            caught_up_at: match activity {
                Activity::Settled => Some(Timestamp::MAX),
                // A node that is current, and only waits, is as fresh as its stalest input.
                Activity::Pending if is_current && *action == Action::Wait => {
                    self.inputs_caught_up_at().max(self.succeeded_at())
                }
                Activity::Pending | Activity::Busy => self.succeeded_at(),
            },
            has_current_verdicts,
            backfill_gap: self.backfill_gap(),
        }
    }

    fn activity(&self, action: &Action) -> Activity {
        let state = self.context.state;
        let has_active_job = state.active_jobs().any(|job| !self.is_for_later_tick(job));
        if has_active_job || !state.agenda.pending_backfill.is_empty() {
            return Activity::Busy;
        }
        match action {
            Action::Run(_) | Action::Deploy(_) | Action::EnqueueScan | Action::Wait => {
                Activity::Pending
            }
            _ => Activity::Settled,
        }
    }

    /// A stop further upstream comes first, since that is the root cause.
    fn stop(&self, action: &Action) -> Option<Stop> {
        if let Some((_, stop)) = self.upstream_stop() {
            return Some(stop);
        }
        let description = self.reason_to_stop_readers(action)?;
        Some(Stop {
            node: self.context.index,
            description,
        })
    }

    fn reason_to_stop_readers(&self, action: &Action) -> Option<&'static str> {
        if self.has_failed {
            return match self.context.failed_job()?.status {
                JobStatus::Canceled => Some("was canceled"),
                _ => Some("failed"),
            };
        }
        let has_succeeded = self.context.last_success().is_some();
        match action {
            Action::Blocked if has_succeeded && self.are_built_partitions_good() => None,
            Action::Blocked => Some("is blocked"),
            Action::NotDue if !has_succeeded => Some("has not run yet"),
            _ => None,
        }
    }

    /// Whether a gate is shut for some partition, but no built partition has rows that it would
    /// stop.
    ///
    /// Readers may then use the built partitions, whatever stops another.
    fn are_built_partitions_good(&self) -> bool {
        let backlog = &self.context.backlog;
        let mut pending = backlog.pending.iter();
        !backlog.has_unchecked_build
            && pending.any(|partition| matches!(partition.reason, PendingReason::GateShut(_)))
    }

    /// Whether a committed change has yet to reach the node's dataset.
    ///
    /// A source's next job brings new data, which is not a change that anyone has seen yet.
    fn has_changes_coming(&self, is_current: bool) -> bool {
        let node = self.context.node;
        if node.is_source {
            return false;
        }
        if !is_current {
            return true;
        }
        node.trigger.follows_upstream()
            && self.upstream_summaries().any(|input| input.is_catching_up)
    }

    fn inputs_caught_up_at(&self) -> Option<Timestamp> {
        self.upstream_summaries()
            .map(|input| input.caught_up_at)
            .min()
            .flatten()
    }

    /// Returns the end of the node's last success. One part of a backfill does not count as one.
    fn succeeded_at(&self) -> Option<Timestamp> {
        if !self.context.state.agenda.pending_backfill.is_empty() {
            return None;
        }
        self.context.last_success()?.ended_at
    }

    fn backfill_gap(&self) -> Option<Window> {
        let context = self.context;
        let source_gap = if context.node.is_source {
            context.state.agenda.backfill_gap()
        } else {
            None
        };
        let upstream_gaps = self
            .upstream_summaries()
            .filter_map(|input| input.backfill_gap);
        upstream_gaps.chain(source_gap).reduce(span_both)
    }
}

/// Returns the shortest window that covers both.
fn span_both(first: Window, second: Window) -> Window {
    Window::new(first.from.min(second.from), first.to.max(second.to))
}
