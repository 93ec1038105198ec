//! Tells whether someone is still writing a file.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use plimsoll_contract::{Period, Timestamp};
use plimsoll_runtime::{Stamp, resolve};

/// The first that is unfinished, and how that shows.
pub(super) fn first_unfinished(
    paths: &[PathBuf],
    settle: Option<Period>,
    now: Timestamp,
) -> Option<(&PathBuf, String)> {
    let resolved = Vec::from_iter(paths.iter().map(|path| resolve(path)));
    let mut open = if paths.is_empty() {
        HashSet::new()
    } else {
        open_for_writing()
    };
    if resolved.iter().any(|path| open.contains(path)) {
        // A process that is being started holds its parent's files for a moment.
        std::thread::sleep(Duration::from_millis(100));
        open = open_for_writing();
    }
    paths
        .iter()
        .zip(&resolved)
        .find_map(|(path, resolved)| match settle {
            _ if open.contains(resolved) => Some((path, "is open for writing".into())),
            Some(wait)
                if Stamp::of(path).is_some_and(|stamp| now < wait.after(stamp.changed_at())) =>
            {
                Some((path, format!("changed less than {wait} ago")))
            }
            _ => None,
        })
}

/// Only Linux tells, and only of the processes that this one may look into.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let processes = entries("/proc".into()).filter(|entry| {
        entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.parse::<u32>().is_ok())
    });
    // A descriptor's link has the permissions that it was opened with.
    let writable = processes
        .flat_map(|process| entries(process.path().join("fd")))
        .filter(|link| {
            link.metadata()
                .is_ok_and(|own| !own.permissions().readonly())
        });
    writable
        .filter_map(|link| std::fs::read_link(link.path()).ok())
        .collect()
}
