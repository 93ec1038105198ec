//! SQLite has one writer at a time and no queue for it, so bulk writes go in slices and give way.

use std::thread;
use std::time::Duration;

use plimsoll_contract::{Lease, Queue};

use super::jobs::Stored;
use super::{Result, SqlStore, Transaction};
use crate::StoreError;

/// Rows in one transaction. Each costs a commit, and keeps others waiting for as long as it takes.
const ROUTINE_SLICE: usize = 16_384;
const BACKFILL_SLICE: usize = 1024;
/// Long enough for a waiting writer to take the lock.
const GAP: Duration = Duration::from_micros(200);
/// While other jobs come and go, a backfill rests this long between slices. It never waits for them to end.
const REST: Duration = Duration::from_millis(25);

impl SqlStore {
    /// `fence` is passed for each slice, and at least once.
    pub(super) fn in_slices<T>(
        &self,
        lease: Lease,
        fence: impl Fn(&Transaction<'_>, Lease) -> Result<Stored>,
        mut items: &[T],
        work: impl Fn(&Transaction<'_>, &Stored, &[T]) -> Result<()>,
    ) -> Result<(), StoreError> {
        let mut seen = None;
        loop {
            let gives_way = self.work(|transaction| {
                let stored = fence(transaction, lease)?;
                let is_backfill =
                    self.backend.has_one_writer() && stored.job.spec.queue() == Queue::Backfill;
                let slice;
                (slice, items) = items.split_at(items.len().min(if is_backfill {
                    BACKFILL_SLICE
                } else {
                    ROUTINE_SLICE
                }));
                work(transaction, &stored, slice)?;
                let revision = is_backfill.then(|| transaction.revision()).transpose()?;
                Ok(std::mem::replace(&mut seen, revision)
                    .is_some_and(|before| Some(before) != revision))
            })?;
            if items.is_empty() {
                return Ok(());
            }
            thread::sleep(if gives_way { REST } else { GAP });
        }
    }
}
