//! What the job of a historic scan can do beyond other jobs.

use std::time::Duration;

use plimsoll_contract::{DependencyKey, JobError, Row, SyncPayload};

use super::input::PAGE;
use crate::JobContext;

/// How often to ask again for a lock that the sync holds.
const POLL: Duration = Duration::from_millis(20);

/// A job whose [task](JobContext::task) is a scan. It [stages](Self::stage) its rows while the node's sync goes on, and
/// at last [takes the lock](Self::take_lock) to write them.
#[allow(
    clippy::missing_errors_doc,
    reason = "each fails if the store does, or if the job's lease has lapsed"
)]
impl JobContext {
    /// Sets up the sync that follows the scan, and resets the node's cursor.
    pub fn set_up_sync(&self, payload: &SyncPayload) -> Result<(), JobError> {
        Ok(self.store().set_up_sync(self.lease(), payload)?)
    }

    /// Keeps rows, what they rest on, and a checkpoint from which a later job of the scan can carry on.
    pub fn stage(
        &self,
        mut rows: Vec<(String, Row)>,
        mut reads: Vec<(DependencyKey, String)>,
        checkpoint: &serde_json::Value,
    ) -> Result<(), JobError> {
        reads.sort_unstable();
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        // A read too many does no harm, so they go first.
        self.store().note_reads(self.lease(), &reads)?;
        Ok(self.store().stage(self.lease(), &rows, checkpoint)?)
    }

    /// The next page of the staged rows, in byte order of their keys. It is empty at the end.
    pub fn staged(&self, after: Option<String>) -> Result<Vec<(String, Row)>, JobError> {
        Ok(self.store().staged(self.lease(), after, PAGE)?)
    }

    /// Waits for the node's lock. The job that it returns may write, and reads the versions that the sync has reached.
    pub fn take_lock(&self) -> Result<Self, JobError> {
        loop {
            match self.store().take_lock(self.lease())? {
                Some(job) => {
                    return Self::open(job, self.0.around.clone(), self.0.life.clone(), false);
                }
                None => self.carry_on().map(|()| std::thread::sleep(POLL))?,
            }
        }
    }
}
