//! The steps that only the job of a historic scan takes.
//!
//! A *scan* goes through all existing rows under a new version of a node's rules. Meanwhile the
//! node's *sync* goes on handling changes, and so holds the node's lock. The scan therefore
//! *stages* its rows apart from the dataset, and takes the lock only at its end, to write them.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_contract::{DependencyKey, JobError, Row, SyncPayload};
use serde_json::Value;

use crate::JobContext;
use crate::host::RunMode;
use crate::input::PAGE_SIZE;

/// How often to ask again for a lock that the sync holds.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The steps of a historic scan, from [`JobContext::scan`].
///
/// A scan [sets up the sync](Self::set_up_sync), [stages](Self::stage) its rows while that sync
/// runs, and at last [takes the lock](Self::take_lock) to write them. Each step fails if the store
/// does, or if the job's lease has lapsed.
#[derive(Clone, Copy)]
pub struct HistoricScan<'a> {
    pub(super) job: &'a JobContext,
}

#[allow(
    clippy::missing_errors_doc,
    reason = "the type's documentation says it"
)]
impl HistoricScan<'_> {
    /// Sets up the sync that follows the scan, and resets the node's cursor.
    pub fn set_up_sync(self, payload: &SyncPayload) -> Result<(), JobError> {
        let store = self.job.store();
        Ok(store.set_up_sync(self.job.store_lease(), payload)?)
    }

    /// Keeps keyed rows, the keys' [dependencies](super::Dependencies), and a checkpoint from
    /// which a later job of the scan can carry on. They outlast this job.
    pub fn stage(
        self,
        mut rows: Vec<(String, Row)>,
        mut dependencies: Vec<(DependencyKey, String)>,
        checkpoint: &Value,
    ) -> Result<(), JobError> {
        dependencies.sort_unstable();
        rows.sort_by(|a, b| a.0.cmp(&b.0));

        // Dependencies go first: after a crash, one too many does no harm and a missing one would.
        let store = self.job.store();
        let lease = self.job.store_lease();
        store.add_dependencies(lease, &dependencies)?;
        Ok(store.stage(lease, &rows, checkpoint)?)
    }

    /// Returns the page of staged rows after a key, in byte order of their keys. The page is empty
    /// at the end.
    pub fn staged(self, after: Option<String>) -> Result<Vec<(String, Row)>, JobError> {
        let store = self.job.store();
        Ok(store.staged(self.job.store_lease(), after, PAGE_SIZE)?)
    }

    /// Waits for the node's lock. The context that it returns may write the node's dataset, and
    /// reads the versions of the inputs that the sync has reached.
    pub fn take_lock(self) -> Result<JobContext, JobError> {
        let shared = &self.job.shared;
        loop {
            if let Some(job) = self.job.store().take_lock(self.job.store_lease())? {
                let host = Arc::clone(&shared.host);
                let heartbeat = Arc::clone(&shared.heartbeat);
                return JobContext::open(job, host, heartbeat, RunMode::Real);
            }
            self.job.carry_on()?;
            std::thread::sleep(LOCK_POLL_INTERVAL);
        }
    }
}
