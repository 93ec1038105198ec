//! The queue of historic scans, and their progress.

use plimsoll_contract::{History, ScanStatus, ScanTarget};
pub use plimsoll_cursor::scan::{Baseline, Partition, Progress};
use plimsoll_graph::Node;
use plimsoll_runtime::Project;
use plimsoll_store::{Store, StoreError};
use serde::Serialize;

use crate::spec::Check;

/// What became of a request for scans.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Enqueued {
    /// One for each check.
    pub scans: Vec<Entry>,
    /// What went wrong without stopping it.
    pub warnings: Vec<String>,
}

/// What became of the request for one check.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The check.
    pub check: String,
    /// The version of its rules.
    pub version: String,
    /// Why nothing was queued.
    pub skipped: Option<Skip>,
    /// The version whose active scan it replaced.
    pub superseded: Option<String>,
}

/// Why a scan was not queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Skip {
    /// One of this version is queued.
    AlreadyQueued,
    /// One of this version is running.
    AlreadyRunning,
    /// The standing verdicts come from one of this version.
    AlreadyCompleted,
    /// The check has verdicts, and `historic_reprocess_on_update: false`.
    OptedOut,
}

/// Queues a scan for each of the checks that needs one, or with `force` for each that has none active.
///
/// If the queue cannot be read, that is a warning, and the scans are queued: one too many only costs time.
///
/// # Errors
/// If the store cannot be written.
pub fn enqueue(
    project: &Project,
    store: &dyn Store,
    checks: &[String],
    force: bool,
) -> Result<Enqueued, StoreError> {
    let mut result = Enqueued::default();
    for (node, target) in checks
        .iter()
        .filter_map(|name| project.dag().node(name))
        .filter_map(|node| Some((node, node.scan_target()?)))
    {
        let history = store
            .node(&node.name)
            .map(|state| state.history)
            .unwrap_or_else(|error| {
                result.warnings.push(format!(
                "the queue of {} could not be read, so its version may be scanned twice: {error}",
                node.name
            ));
                History::default()
            });
        let skipped = needless(node, &target, &history).filter(|_| !force);
        let mut entry = Entry {
            check: node.name.clone(),
            version: node.version().into(),
            skipped,
            superseded: None,
        };
        if skipped.is_none() {
            let admission = store.enqueue_scan(&node.name, &target)?;
            let active = if admission.scan.status == ScanStatus::Running {
                Skip::AlreadyRunning
            } else {
                Skip::AlreadyQueued
            };
            entry.skipped = (!admission.is_new).then_some(active);
            entry.superseded = admission.superseded.map(|scan| scan.target.version);
        }
        result.scans.push(entry);
    }
    Ok(result)
}

fn needless(node: &Node, target: &ScanTarget, history: &History) -> Option<Skip> {
    let completed = history
        .completed()
        .filter(|_| history.active.is_none() && history.current_sync().is_some())?;
    (completed.target.subject == target.subject).then_some(())?;
    let is_forced = history
        .deployed
        .as_ref()
        .is_some_and(|deployed| deployed.forced.as_ref() == Some(&target.logic));
    if completed.target.logic == target.logic || is_forced {
        return Some(Skip::AlreadyCompleted);
    }
    node.scans
        .as_ref()
        .is_some_and(|scans| !scans.reprocess_on_update)
        .then_some(Skip::OptedOut)
}

/// The name of a scan's entry in the queue: `hq_{view}_{version}`. It is no job run id.
pub fn queue_id(project: &Project, check: &str, version: &str) -> String {
    format!("hq_{}_{version}", view(project, check))
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// The name that a check goes by in ids: its view, its class, or its dataset.
pub fn view<'a>(project: &'a Project, check: &'a str) -> &'a str {
    project
        .handler_as::<Check>(check)
        .map_or(check, |check| check.view(project.tables()))
}
