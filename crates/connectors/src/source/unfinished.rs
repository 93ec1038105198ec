//! Tells whether someone is still writing a file, so that half of it is never loaded.
//!
//! A file is *unfinished* if a process has it open for writing, or if it changed more recently than
//! the source's option `settle` allows.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::Duration;

use plimsoll_contract::{Period, Timestamp};
use plimsoll_handler::{FileStamp, resolve_path};

/// How long to wait before looking again at a file that seems to be open.
const RECHECK_DELAY: Duration = Duration::from_millis(100);

/// A file that someone is still writing. It displays as a message for the user.
pub(super) struct UnfinishedFile<'a> {
    pub(super) path: &'a Path,
    evidence: Evidence,
}

enum Evidence {
    OpenForWriting,
    ChangedWithin(Period),
}

impl fmt::Display for UnfinishedFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        match self.evidence {
            Evidence::OpenForWriting => write!(f, "{path} is open for writing")?,
            Evidence::ChangedWithin(period) => write!(f, "{path} changed less than {period} ago")?,
        }
        f.write_str(", so it is not loaded yet")
    }
}

/// Returns the first of the files that is unfinished.
pub(super) fn first_unfinished(
    paths: &[PathBuf],
    settle: Option<Period>,
    now: Timestamp,
) -> Option<UnfinishedFile<'_>> {
    if paths.is_empty() {
        return None;
    }
    let resolved_paths: Vec<PathBuf> = paths.iter().map(|path| resolve_path(path)).collect();
    let mut open_files = files_open_for_writing();
    if resolved_paths.iter().any(|path| open_files.contains(path)) {
        // A process that is being started holds its parent's files for a moment.
        std::thread::sleep(RECHECK_DELAY);
        open_files = files_open_for_writing();
    }

    for (path, resolved_path) in paths.iter().zip(&resolved_paths) {
        if open_files.contains(resolved_path) {
            let evidence = Evidence::OpenForWriting;
            return Some(UnfinishedFile { path, evidence });
        }
        if let Some(period) = settle
            && let Some(stamp) = FileStamp::read(path)
            && now < period.after(stamp.changed_at())
        {
            let evidence = Evidence::ChangedWithin(period);
            return Some(UnfinishedFile { path, evidence });
        }
    }
    None
}

/// Returns the files that processes have open for writing, according to `/proc`.
///
/// Only Linux has that, and it shows only the processes that this one may inspect. Processes and
/// their descriptors also come and go meanwhile, so whatever cannot be read is skipped.
fn files_open_for_writing() -> HashSet<PathBuf> {
    let mut paths = HashSet::new();
    for process in readable_entries("/proc".into()).filter(is_process) {
        for descriptor in readable_entries(process.path().join("fd")) {
            // A descriptor's link has the permissions that the file was opened with.
            if let Ok(link) = descriptor.metadata()
                && !link.permissions().readonly()
                && let Ok(path) = fs::read_link(descriptor.path())
            {
                paths.insert(path);
            }
        }
    }
    paths
}

fn readable_entries(folder: PathBuf) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_process(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    name.to_str().is_some_and(|id| id.parse::<u32>().is_ok())
}
