//! Tells whether a job's process is alive, without waiting for its lease to lapse.
//!
//! The process that claims a job keeps a file beside the store locked. The operating system frees
//! the lock when the process dies.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use plimsoll_contract::Lease;

use crate::mutex::lock;

/// The lock files of one store.
pub(super) struct LockFiles {
    store_path: OsString,
    /// The files that this process has locked. Closing one frees its lock.
    held: Mutex<HashMap<Lease, File>>,
}

impl LockFiles {
    pub(super) fn beside(store_path: &Path) -> Self {
        Self {
            store_path: store_path.into(),
            held: Mutex::default(),
        }
    }

    pub(super) fn acquire(&self, lease: Lease) -> io::Result<()> {
        let file = File::create(self.path(lease))?;
        file.lock()?;
        lock(&self.held).insert(lease, file);
        Ok(())
    }

    pub(super) fn release(&self, lease: Lease) {
        lock(&self.held).remove(&lease);
        // A file that cannot be removed is unlocked, which means the same as a missing one.
        let _ = fs::remove_file(self.path(lease));
    }

    /// Returns whether the lease's file is missing or unlocked. If that cannot be found out, the
    /// answer is `false`, and the job is lost only when its lease lapses.
    pub(super) fn is_holder_gone(&self, lease: Lease) -> bool {
        match File::open(self.path(lease)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn path(&self, lease: Lease) -> PathBuf {
        let mut path = self.store_path.clone();
        path.push(format!("-job-{}-{}.lock", lease.job, lease.attempt));
        path.into()
    }
}
