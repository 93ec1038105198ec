//! Reads that tell whether a job's process has ended.
//!
//! A job that ends well lets go of its lease just after its commit, which a read that began earlier does not see. So a
//! holder counts as gone only if it had been found gone before the read began.

use std::cell::RefCell;
use std::collections::HashSet;

use plimsoll_contract::Lease;

use super::{Result, SqlStore, Transaction};
use crate::StoreError;

/// The leases whose holders have been found gone.
#[derive(Default)]
pub(super) struct Sightings {
    before: HashSet<Lease>,
    during: RefCell<HashSet<Lease>>,
}

impl Sightings {
    /// Notes one, and returns whether it counts.
    pub(super) fn confirm(&self, lease: Lease) -> bool {
        self.during.borrow_mut().insert(lease);
        self.before.contains(&lease)
    }
}

impl SqlStore {
    /// It reads once more if it finds a holder gone.
    pub(super) fn read_jobs<T>(
        &self,
        work: impl Fn(&Transaction<'_>) -> Result<T>,
    ) -> Result<T, StoreError> {
        let read = |seen: &Sightings| {
            self.read(|own| {
                work(&Transaction {
                    sightings: Some(seen),
                    ..*own
                })
            })
        };
        let first = Sightings::default();
        let (value, before) = (read(&first)?, first.during.take());
        if before.is_empty() {
            Ok(value)
        } else {
            read(&Sightings {
                before,
                ..Sightings::default()
            })
        }
    }
}
