//! Queues historic scans, and shows how far one has come.
//!
//! A *historic scan* validates every row of a check's dataset under one version of its rules. Each
//! check has at most one active scan, and a scan of a newer version supersedes it. Use [`enqueue`]
//! to ask for scans, and [`Progress::from_scan`] to read a scan's checkpoint.

use plimsoll_contract::{ScanHistory, ScanStatus, ScanTarget};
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
    /// One entry for each check.
    pub scans: Vec<EnqueuedScan>,
    /// What went wrong without stopping the request.
    pub warnings: Vec<String>,
}

/// What became of the request to scan one check.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct EnqueuedScan {
    /// The name of the check.
    pub check: String,
    /// The version of the check's rules.
    pub version: String,
    /// Why no scan was queued, or `None` if one was.
    pub skipped: Option<ScanSkipReason>,
    /// The version whose active scan the new one replaced.
    pub superseded: Option<String>,
}

/// Why a scan was not queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScanSkipReason {
    /// A scan of this version is queued.
    AlreadyQueued,
    /// A scan of this version is running.
    AlreadyRunning,
    /// The check's stored verdicts come from a scan of this version.
    AlreadyCompleted,
    /// The check has verdicts, and the option `historic_reprocess_on_update: false`.
    OptedOut,
}

/// Queues a scan for each of the checks that needs one, or with `force` for each that has no active
/// scan of its current version. Names that are not those of checks are ignored.
///
/// If a check's queue cannot be read, that is a warning, and its scan is queued: one scan too many
/// only costs time.
///
/// # Errors
/// Fails if the store cannot be written.
pub fn enqueue(
    project: &Project,
    store: &dyn Store,
    checks: &[String],
    force: bool,
) -> Result<Enqueued, StoreError> {
    let mut enqueued = Enqueued::default();
    for name in checks {
        let Some(node) = project.dag().node(name) else {
            continue;
        };
        let Some(target) = node.scan_target() else {
            continue;
        };
        let scans = read_scans(store, name, &mut enqueued.warnings);

        let mut entry = EnqueuedScan {
            check: node.name.clone(),
            version: node.rules_version().into(),
            skipped: None,
            superseded: None,
        };
        if !force {
            entry.skipped = reason_to_skip(node, &target, &scans);
        }
        if entry.skipped.is_none() {
            let admission = store.enqueue_scan(&node.name, &target)?;
            if !admission.is_new {
                entry.skipped = Some(match admission.scan.status {
                    ScanStatus::Running => ScanSkipReason::AlreadyRunning,
                    _ => ScanSkipReason::AlreadyQueued,
                });
            }
            entry.superseded = admission.superseded.map(|scan| scan.target.version);
        }
        enqueued.scans.push(entry);
    }
    Ok(enqueued)
}

/// Returns a check's scans. If they cannot be read, it adds a warning and returns none.
fn read_scans(store: &dyn Store, check: &str, warnings: &mut Vec<String>) -> ScanHistory {
    match store.node(check) {
        Ok(state) => state.scans,
        Err(error) => {
            warnings.push(format!(
                "the queue of {check} could not be read, \
                 so its version may be scanned twice: {error}"
            ));
            ScanHistory::default()
        }
    }
}

/// Returns why the check's stored verdicts make a scan of `target` unnecessary, if they do.
fn reason_to_skip(node: &Node, target: &ScanTarget, scans: &ScanHistory) -> Option<ScanSkipReason> {
    let completed = scans.completed()?;
    let is_settled = scans.active.is_none() && scans.current_sync().is_some();
    let covers_same_data = completed.target.data_selection == target.data_selection;
    if !is_settled || !covers_same_data {
        return None;
    }

    // Deploying a data product with `force` declares that the stored verdicts count for its current
    // rules.
    let deployed = scans.deployed.as_ref();
    let forced_logic = deployed.and_then(|deployed| deployed.forced.as_ref());
    if completed.target.logic == target.logic || forced_logic == Some(&target.logic) {
        return Some(ScanSkipReason::AlreadyCompleted);
    }
    match &node.scan_policy {
        Some(policy) if !policy.reprocess_on_update => Some(ScanSkipReason::OptedOut),
        _ => None,
    }
}

/// Returns the name of a scan's entry in the queue: `hq_{view}_{version}`. It is not a job run id.
pub fn queue_id(project: &Project, check: &str, version: &str) -> String {
    let id = format!("hq_{}_{version}", view(project, check));
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Returns the name that a check goes by in ids: its view, or else its class, or else its dataset.
pub fn view<'a>(project: &'a Project, check: &'a str) -> &'a str {
    match project.handler_as::<Check>(check) {
        Some(handler) => handler.view(project.tables()),
        None => check,
    }
}
