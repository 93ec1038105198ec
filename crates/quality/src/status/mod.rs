//! Reports how a check stands: its sync and scan, its pass rates, and notes for an operator.
//!
//! All of it is worked out from the store, without running a job. Start at [`check_status`].

mod rates;

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, JobRunId, NodeState, ScanStatus, SyncPayload, Version};
use plimsoll_cursor::check::SyncCursor;
use plimsoll_cursor::decode_for_node;
use plimsoll_runtime::Project;
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::rates::{PassRate, WholeDataset};
use self::rates::{RateCalculator, whole_dataset_findings};
use crate::historic::Progress;
use crate::jobs::sync::older_verdicts_warning;
use crate::spec::Check;

/// How a check stands.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckStatus {
    /// The version of the check's rules in the project.
    pub version: String,
    /// The sync, which validates changes, if the check has one.
    pub sync: Option<SyncStatus>,
    /// The check's active scan, or else its latest.
    pub scan: Option<ScanSummary>,
    /// Set if the figures are old. It says why the current rows have not been validated under the
    /// current rules.
    pub outdated: Option<String>,
    /// The share of rows with no open violation. Warnings and accepted violations do not count
    /// against it. It is `None` until a scan has completed.
    pub overall: Option<PassRate>,
    /// For each rule, the share of rows with no finding of it.
    pub rules: Vec<PassRate>,
    /// For each dimension, the share of rows with no finding in it.
    pub dimensions: Vec<PassRate>,
    /// How many rows are outside the check's instance spaces.
    pub unchecked: u64,
    /// How many violations are accepted.
    pub accepted: u64,
    /// What an operator should know, and what to do about it.
    pub notes: Vec<String>,
}

/// How far a sync has come.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SyncStatus {
    /// The run id that the sync's records carry.
    #[schemars(with = "Option<String>")]
    pub job_run_id: Option<JobRunId>,
    /// The input versions from which the sync started.
    #[schemars(with = "BTreeMap<String, u32>")]
    pub initial_sync_cutoff: BTreeMap<String, Version>,
    /// The input versions that the sync has reached.
    #[schemars(with = "Option<BTreeMap<String, u32>>")]
    pub cursor: Option<BTreeMap<String, Version>>,
    /// How many rows the sync has validated.
    pub processed_count: u64,
}

/// How far a scan has come.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScanSummary {
    /// The version of the rules that the scan applies.
    pub version: String,
    /// The scan's status.
    #[schemars(with = "String")]
    pub status: ScanStatus,
    /// The scan's partitions and baseline, once it has started.
    #[serde(flatten)]
    pub progress: Option<Progress>,
}

/// Returns the status of the check with this name, or `None` if the node is no check.
///
/// Without a store, the check counts as never having run.
///
/// # Errors
/// Fails if the store does, or if the verdict about the whole dataset is damaged. A damaged cursor
/// or checkpoint is only a note.
pub fn check_status(
    project: &Project,
    store: Option<&dyn Store>,
    name: &str,
) -> Result<Option<CheckStatus>, JobError> {
    let check = project.handler_as::<Check>(name);
    let Some((check, node)) = check.zip(project.dag().node(name)) else {
        return Ok(None);
    };
    let mut state = NodeState::default();
    let mut stored_cursor = None;
    if let Some(store) = store {
        state = store.node(name)?;
        stored_cursor = store.cursor(name)?;
    }

    let mut damage_notes = Vec::new();
    let decoded = decode_for_node(stored_cursor, &node.logic, || Ok(state.clone()));
    let cursor: Option<SyncCursor> = decoded.unwrap_or_else(|error| {
        damage_notes.push(error.to_string());
        None
    });
    let sync = state.scans.current_sync();
    let mut status = CheckStatus {
        version: node.rules_version().into(),
        sync: sync.map(|sync| sync_status(sync, cursor.as_ref())),
        scan: scan_summary(&state, &mut damage_notes),
        outdated: None,
        overall: None,
        rules: Vec::new(),
        dimensions: Vec::new(),
        unchecked: 0,
        accepted: 0,
        notes: operator_notes(check, name, &state, cursor.as_ref()),
    };
    status.notes.extend(damage_notes);

    if let Some(store) = store
        && let Some(scan) = state.scans.completed()
        && let Some(last_job) = &state.last_success
        && let Some(tally) = &last_job.outcome.tally
    {
        let calculator = RateCalculator {
            tally,
            rules: check.declared_rules(project.tables()),
            whole_findings: whole_dataset_findings(store, name, state.version)?,
            have_all_rules_run: scan.target.logic == node.logic
                && last_job.spec.logic == node.logic,
        };
        status.overall = Some(calculator.overall());
        status.rules = calculator.by_rule();
        status.dimensions = calculator.by_dimension();
        status.unchecked = tally.unchecked;
        status.accepted = tally.accepted;
    }
    Ok(Some(status))
}

/// Returns the rules of a check that are only about its whole dataset, each with its dimension.
pub fn whole_dataset_rules(project: &Project, check: &str) -> BTreeMap<String, Option<String>> {
    let Some(check) = project.handler_as::<Check>(check) else {
        return BTreeMap::new();
    };
    let rules = check.declared_rules(project.tables());
    // Several rules may share a name.
    let is_about_rows = |name: &str| rules.iter().any(|rule| rule.name == name && !rule.is_whole);
    rules
        .iter()
        .filter(|rule| !is_about_rows(&rule.name))
        .map(|rule| (rule.name.clone(), rule.dimension.clone()))
        .collect()
}

fn sync_status(sync: &SyncPayload, cursor: Option<&SyncCursor>) -> SyncStatus {
    let cursor_run_id = cursor.and_then(|cursor| cursor.job_run_id.as_ref());
    SyncStatus {
        // A sync without a run id is shown without one. Its next job reports the error.
        job_run_id: JobRunId::for_sync(cursor_run_id, sync.job_run_id.as_ref()).ok(),
        initial_sync_cutoff: sync.initial_sync_cutoff.clone(),
        cursor: cursor.map(|cursor| cursor.inputs.clone()),
        processed_count: cursor.map_or(0, |cursor| cursor.processed_count),
    }
}

/// Summarises the active scan, or else the latest. A damaged checkpoint adds to `damage_notes`.
fn scan_summary(state: &NodeState, damage_notes: &mut Vec<String>) -> Option<ScanSummary> {
    let scans = &state.scans;
    let scan = scans.active.as_ref().or(scans.latest.as_ref())?;
    let progress = Progress::from_scan(scan).unwrap_or_else(|error| {
        damage_notes.push(JobError::from(error).to_string());
        None
    });
    Some(ScanSummary {
        version: scan.target.version.clone(),
        status: scan.status,
        progress,
    })
}

fn operator_notes(
    check: &Check,
    name: &str,
    state: &NodeState,
    cursor: Option<&SyncCursor>,
) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(sync_note(check, name, state));
    if let Some(scan) = state.scans.completed()
        && let Some(last_job) = &state.last_success
        && last_job.spec.logic != scan.target.logic
    {
        notes.push(older_verdicts_warning(name, scan));
    }
    if cursor.is_some_and(|cursor| !cursor.is_tracked) {
        let note = "each verdict rests on a whole dataset or on the time, \
                    so any change validates every row";
        notes.push(note.into());
    }
    notes
}

/// Returns a note if the check has no sync, or one that covers the wrong instance spaces.
fn sync_note(check: &Check, name: &str, state: &NodeState) -> Option<String> {
    let rescan = format!("`plimsoll historic run {name}`");
    if let Some(sync) = state.scans.current_sync() {
        if sync.instance_spaces == check.scope() {
            return None;
        }
        return Some(format!(
            "its instance spaces have changed since its scan; {rescan} applies the new ones"
        ));
    }

    // A damaged checkpoint is ignored here. It gets a separate note, unless a newer scan is about
    // to replace it.
    if let Some(scan) = &state.scans.latest
        && let Ok(Some(progress)) = Progress::from_scan(scan)
        && let Some(error) = progress.sync_trigger_error
    {
        return Some(format!(
            "its sync could not be set up: {error}; repair it with {rescan}"
        ));
    }
    Some(format!(
        "it has no sync; only a historic scan sets one up: `plimsoll run`, or {rescan}"
    ))
}
