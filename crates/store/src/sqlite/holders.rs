//! Tells at once whether a job's process is alive: it keeps a file locked, which the system unlocks when it dies.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use plimsoll_contract::JobId;

use super::lock;

pub(super) struct Holders {
    store: OsString,
    held: Mutex<HashMap<JobId, File>>,
}

impl Holders {
    pub(super) fn beside(store: &Path) -> Self {
        Self { store: store.into(), held: Mutex::default() }
    }

    pub(super) fn acquire(&self, job: JobId) -> io::Result<File> {
        let file = File::create(self.path(job))?;
        file.lock()?;
        Ok(file)
    }

    pub(super) fn keep(&self, job: JobId, file: File) {
        lock(&self.held).insert(job, file);
    }

    pub(super) fn release(&self, job: JobId) {
        lock(&self.held).remove(&job);
        // A file that stays behind is unlocked, which means the same.
        let _ = fs::remove_file(self.path(job));
    }

    /// When in doubt it is not, and the lease decides.
    pub(super) fn is_gone(&self, job: JobId) -> bool {
        match File::open(self.path(job)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn path(&self, job: JobId) -> PathBuf {
        let mut path = self.store.clone();
        path.push(format!("-job-{job}.lock"));
        path.into()
    }
}
