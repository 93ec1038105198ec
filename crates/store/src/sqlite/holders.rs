//! Tells at once whether a job's process is alive: it keeps a file locked, which the system unlocks when it dies.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use plimsoll_contract::Lease;

use super::lock;

pub(super) struct Holders {
    store: OsString,
    held: Mutex<HashMap<Lease, File>>,
}

impl Holders {
    pub(super) fn beside(store: &Path) -> Self {
        Self {
            store: store.into(),
            held: Mutex::default(),
        }
    }

    pub(super) fn acquire(&self, lease: Lease) -> io::Result<()> {
        let file = File::create(self.path(lease))?;
        file.lock()
            .map(|()| drop(lock(&self.held).insert(lease, file)))
    }

    pub(super) fn release(&self, lease: Lease) {
        lock(&self.held).remove(&lease);
        // A file that stays behind is unlocked, which means the same.
        let _ = fs::remove_file(self.path(lease));
    }

    /// When in doubt it is not, and the lease decides.
    pub(super) fn is_gone(&self, lease: Lease) -> bool {
        match File::open(self.path(lease)) {
            Ok(file) => file.try_lock_shared().is_ok(),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    fn path(&self, lease: Lease) -> PathBuf {
        let mut path = self.store.clone();
        path.push(format!("-job-{}-{}.lock", lease.job, lease.attempt));
        path.into()
    }
}
