//! A decision about a node, while a later rule of the plan may still overrule it.

use plimsoll_contract::{JobSpec, Timestamp};

use crate::Action;

/// What one rule of the plan would do about a node. The one that prevails becomes the node's
/// [`Decision`](crate::Decision), whose fields have the same meanings.
pub(super) struct Proposal {
    pub(super) action: Action,
    pub(super) reason: String,
    pub(super) suggested_command: Option<String>,
    /// The index of the node that holds this one up.
    pub(super) waits_for: Option<usize>,
    pub(super) due_at: Option<Timestamp>,
}

impl Proposal {
    pub(super) fn new(action: Action, reason: impl Into<String>) -> Self {
        Self {
            action,
            reason: reason.into(),
            suggested_command: None,
            waits_for: None,
            due_at: None,
        }
    }

    pub(super) fn up_to_date() -> Self {
        Self::new(Action::UpToDate, "up to date")
    }

    /// Proposes to queue a job, for the reason that the job gives.
    pub(super) fn run(job: JobSpec) -> Self {
        let reason = job.reason.clone();
        Self::new(Action::Run(Box::new(job)), reason)
    }

    pub(super) fn waiting_for(self, node_index: usize) -> Self {
        Self {
            waits_for: Some(node_index),
            ..self
        }
    }

    pub(super) fn with_due_at(self, due_at: Option<Timestamp>) -> Self {
        Self { due_at, ..self }
    }

    pub(super) fn suggesting(self, command: String) -> Self {
        Self {
            suggested_command: Some(command),
            ..self
        }
    }

    /// Returns the job that this proposes to queue.
    pub(super) fn job(&self) -> Option<&JobSpec> {
        match &self.action {
            Action::Run(job) => Some(job),
            _ => None,
        }
    }

    /// Whether the node has nothing to do, even if nothing stands in its way.
    pub(super) fn is_idle(&self) -> bool {
        matches!(
            self.action,
            Action::UpToDate | Action::NotDue | Action::Failed
        )
    }
}
