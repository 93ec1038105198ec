//! Keeps a read from mistaking a job that has just succeeded for one whose process has died.
//!
//! The process that holds a job's lease also holds a *liveness lock*, which is freed if it dies.
//! But a job also frees that lock just after its commit. A read whose snapshot is older than that
//! commit still sees the job as running, but finds its lock free. So in a read, a lease's holder
//! counts as gone only if it had been found gone before the snapshot was taken. If a read finds a
//! holder gone, it is therefore repeated once.

use std::cell::RefCell;
use std::collections::HashSet;

use plimsoll_contract::Lease;

use super::SqlStore;
use super::transaction::Transaction;
use crate::StoreError;
use crate::db::Result;

/// The leases whose holders have been found gone, as known to one read.
#[derive(Default)]
pub(super) struct GoneHolders {
    before_snapshot: HashSet<Lease>,
    during_read: RefCell<HashSet<Lease>>,
}

impl SqlStore {
    /// Runs a read that shows jobs, and runs it again if it finds a holder gone.
    pub(super) fn read_with_liveness<T>(
        &self,
        work: impl Fn(&Transaction<'_>) -> Result<T>,
    ) -> Result<T, StoreError> {
        let read_with = |gone_holders: &GoneHolders| {
            self.read(|tx| {
                work(&Transaction {
                    gone_holders: Some(gone_holders),
                    ..*tx
                })
            })
        };

        let first = GoneHolders::default();
        let result = read_with(&first)?;
        let found_gone = first.during_read.into_inner();
        if found_gone.is_empty() {
            return Ok(result);
        }

        read_with(&GoneHolders {
            before_snapshot: found_gone,
            during_read: RefCell::default(),
        })
    }
}

impl Transaction<'_> {
    /// Records that a lease's liveness lock is free, and returns whether that proves that its
    /// holder is gone.
    pub(super) fn confirm_holder_gone(&self, lease: Lease) -> bool {
        let Some(gone_holders) = self.gone_holders else {
            return true;
        };
        gone_holders.during_read.borrow_mut().insert(lease);
        gone_holders.before_snapshot.contains(&lease)
    }
}
