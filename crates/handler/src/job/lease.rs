//! A job's lease: its right to act for its node, which lapses if its worker stops renewing it.

use plimsoll_contract::{JobError, Period};

use crate::JobContext;

/// A job's right to act for its node, from [`JobContext::lease`].
///
/// The store refuses the writes of a job that has lost its lease. Other systems cannot, so a
/// handler [confirms](Self::confirm) the lease before it changes them.
#[derive(Clone, Copy)]
pub struct JobLease<'a> {
    pub(super) job: &'a JobContext,
}

impl JobLease<'_> {
    /// Renews the lease in the store. Call it just before an effect outside the store.
    ///
    /// # Errors
    /// Fails if the job has lost its lease, or if the store fails.
    pub fn confirm(self) -> Result<(), JobError> {
        Ok(self.job.store().renew(self.job.store_lease())?)
    }

    /// Returns whether [`JobContext::carry_on`] would fail. Asking is not a sign of life.
    pub fn must_stop(self) -> bool {
        self.job.shared.heartbeat.must_stop()
    }

    /// Returns how long the job may show no sign of life before it is failed.
    pub fn stall_timeout(self) -> Period {
        self.job.project().stall_timeout(self.job.node())
    }
}
