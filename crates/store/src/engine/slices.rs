//! Splits a job's bulk write into several transactions.
//!
//! SQLite has one writer at a time and no queue for it. So a bulk write goes in slices, with gaps
//! in which other writers can take the lock. A backfill, which is in no hurry, gives way the most.

use std::thread;
use std::time::Duration;

use plimsoll_contract::{Lease, Queue};

use super::SqlStore;
use super::jobs::JobRow;
use super::transaction::Transaction;
use crate::StoreError;
use crate::db::Result;

/// How many items go in one transaction. Each slice costs a commit, and keeps other writers waiting
/// for as long as it takes.
const SLICE_LEN: usize = 16_384;

/// As [`SLICE_LEN`], for a backfill in a database with one writer.
const BACKFILL_SLICE_LEN: usize = 1024;

/// The pause between slices, which is long enough for a waiting writer to take the lock.
const GAP: Duration = Duration::from_micros(200);

/// The pause between a backfill's slices while other jobs start and end. A backfill never waits
/// for them to finish.
const BACKFILL_REST: Duration = Duration::from_millis(25);

/// Whether a write needs the lock of the job's node, in addition to the job's lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeLock {
    Required,
    NotRequired,
}

impl SqlStore {
    /// Calls `write` on each slice of `items`, in a transaction that first renews the lease.
    /// Even without items there is one such transaction, so a lost lease is always reported.
    pub(super) fn write_in_slices<T>(
        &self,
        lease: Lease,
        node_lock: NodeLock,
        items: &[T],
        write: impl Fn(&Transaction<'_>, &JobRow, &[T]) -> Result<()>,
    ) -> Result<(), StoreError> {
        let mut remaining = items;
        let mut previous_revision = None;
        loop {
            // Only a backfill that gives way reads the account's revision. That changes when
            // another job starts or ends.
            let revision = self.change_rows(|tx| {
                let row = tx.renew_lease(lease)?;
                if node_lock == NodeLock::Required {
                    row.require_node_lock()?;
                }

                let gives_way =
                    self.backend.has_one_writer() && row.job.spec.queue() == Queue::Backfill;
                let slice_len = if gives_way {
                    BACKFILL_SLICE_LEN
                } else {
                    SLICE_LEN
                };
                let (slice, rest) = remaining.split_at(slice_len.min(remaining.len()));
                write(tx, &row, slice)?;
                remaining = rest;

                gives_way.then(|| tx.revision()).transpose()
            })?;
            if remaining.is_empty() {
                return Ok(());
            }

            let are_others_busy = previous_revision.is_some() && previous_revision != revision;
            previous_revision = revision;
            thread::sleep(if are_others_busy { BACKFILL_REST } else { GAP });
        }
    }
}
