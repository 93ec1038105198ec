//! The circuit breaker: a job that would delete too much is held until someone confirms it.

use std::sync::atomic::Ordering;

use plimsoll_contract::{Cause, ErrorCode, Job, JobError, JobStatus, Row};
use plimsoll_graph::Tolerance;
use plimsoll_store::JobQuery;

use crate::JobContext;

/// Unless a limit is set, so many rows may go from a small dataset, even if they are over half.
const FEW: u64 = 10;

/// Whether it is too much to lose `lost` of `before` rows. `is_emptied` says that no row at all would be left.
///
/// Without a limit, that is all rows, or more than ten and more than half.
pub fn exceeds_limit(limit: Option<Tolerance>, lost: u64, before: u64, is_emptied: bool) -> bool {
    match limit {
        _ if lost == 0 => false,
        None => is_emptied || lost > FEW && lost * 2 > before,
        Some(limit @ Tolerance::Share(_)) => !limit.covers(lost, before),
        Some(limit) => is_emptied || !limit.covers(lost, before),
    }
}

impl JobContext {
    /// Whether someone has confirmed a job that was [held](ErrorCode::Held) for about this many rows.
    ///
    /// # Errors
    /// If the store fails.
    pub fn is_confirmed(&self, lost: u64) -> Result<bool, JobError> {
        // A live table goes on changing until the confirmed job reads it.
        Ok(self
            .state()?
            .agenda
            .confirmed
            .is_some_and(|count| lost <= count + count / 100))
    }

    /// How many deletions were approved upstream since this node's last success. They need no second approval.
    ///
    /// It is 0 if anything else has changed too, such as another source or a query, since that may be what loses rows.
    ///
    /// # Errors
    /// If the store fails.
    pub fn deletions_approved_upstream(&self) -> Result<u64, JobError> {
        let state = self.state()?;
        let Some(last) = state
            .last_success
            .filter(|job| job.spec.logic == *self.logic())
        else {
            return Ok(0);
        };
        let mut query = JobQuery::default();
        query.after = Some(last.id);
        query.statuses = vec![JobStatus::Completed, JobStatus::Warning];

        let mut approved = 0;
        for node in self
            .0
            .around
            .project
            .dag()
            .leading_to(&[self.node().into()])
            .nodes()
        {
            query.node = Some(node.name.clone());
            // This node gets complete without a job when a source's change does not reach it.
            let seen_through = state.agenda.completeness.time_of(&node.name);
            let is_unseen = |job: &Job| seen_through.is_none() || job.outcome.as_of > seen_through;
            for job in self.store().jobs(&query)?.into_iter().filter(is_unseen) {
                let is_new_data = node.is_source && job.outcome.written > 0;
                if job.outcome.approved_deletions == 0
                    && (is_new_data || job.spec.cause == Cause::Logic)
                {
                    return Ok(0);
                }
                approved += job.outcome.approved_deletions;
            }
        }
        Ok(approved)
    }

    /// Whether someone has confirmed this very hold, and not one with another reason.
    ///
    /// # Errors
    /// If the store fails.
    pub fn is_hold_confirmed(&self, hold: &JobError) -> Result<bool, JobError> {
        let Some(ErrorCode::Held(lost)) = hold.code() else {
            return Ok(false);
        };
        if !self.is_confirmed(lost)? {
            return Ok(false);
        }
        let mut query = JobQuery::default();
        query.node = Some(self.node().into());
        query.after = self.state()?.last_success.map(|job| job.id);
        let jobs = self.store().jobs(&query)?;
        // A job that is held spends any confirmation, so this one was given for the latest hold.
        let holds = jobs.iter().filter_map(|job| Some((job.id, job.failure()?)));
        let holds = holds.filter(|(_, error)| matches!(error.code(), Some(ErrorCode::Held(_))));
        let reason = self.redact(&hold.to_string());
        Ok(holds
            .max_by_key(|(id, _)| *id)
            .is_some_and(|(_, shown)| shown.to_string() == reason))
    }

    /// Deletes, through `put`, the rows whose keys start with `prefix` and are not kept. `found` is how many rows the snapshot has.
    ///
    /// # Errors
    /// If those are more than `limit`, or by default than half, and nobody has confirmed it.
    pub fn sweep(
        &self,
        limit: Option<Tolerance>,
        prefix: &str,
        found: u64,
        keep: impl Fn(&str) -> bool,
        mut put: impl FnMut(String, Option<Row>) -> Result<(), JobError>,
    ) -> Result<(), JobError> {
        if !self.tracks_deletions() {
            return Ok(());
        }
        // `0` follows `/`.
        let bounds = prefix
            .strip_suffix('/')
            .map(|name| (prefix.to_owned(), format!("{name}0")))
            .unzip();
        let (mut before, mut gone) = (0, 0);
        for page in self.previous().pages_between(bounds.0, bounds.1) {
            for key in page?.into_iter().map(|entity| entity.key) {
                let Some(own) = key.strip_prefix(prefix) else {
                    continue;
                };
                before += 1;
                if !keep(own) {
                    gone += 1;
                    put(key, None)?;
                }
            }
        }
        // What a node derives from its inputs is as they say. A destination's breaker guards what is delivered of it.
        if limit.is_none() && self.inputs().next().is_some() {
            return Ok(());
        }
        if !exceeds_limit(limit, gone, before, found == 0) || self.is_confirmed(gone)? {
            if exceeds_limit(None, gone, before, found == 0) {
                self.0.approved_deletions.fetch_add(gone, Ordering::Relaxed);
            }
            return Ok(());
        }
        let what = match found {
            0 => format!("is empty, and would delete all {before} rows"),
            _ if limit.is_none() => {
                format!("would delete {gone} of {before} rows, which is more than half")
            }
            _ => {
                format!("would delete {gone} of {before} rows, which is more than `max_deletions`")
            }
        };
        let cause = format!(
            "the snapshot {what}, so it is held; if it is right, run `plimsoll confirm {}`",
            self.node()
        );
        Err(JobError::permanent(cause).with_code(ErrorCode::Held(gone)))
    }
}
