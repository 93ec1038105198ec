//! How a check stands: its pass rates, and the operator's checklist.

use std::collections::BTreeMap;

use plimsoll_contract::{JobError, JobRunId, NodeState, ScanStatus, Tally, Version};
use plimsoll_runtime::Project;
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::check::Check;
use crate::historic::Progress;
use crate::sync::{Cursor, older_verdicts};

/// How a check stands.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CheckStatus {
    /// The version of its rules in the project.
    pub version: String,
    /// The sync, if it has one.
    pub sync: Option<SyncStatus>,
    /// Its active scan, or else its latest.
    pub scan: Option<ScanSummary>,
    /// The share of rows with no violation that gates stop for. It is `None` until a scan has completed.
    pub overall: Option<PassRate>,
    /// For each rule, the share of rows with no finding of it.
    pub rules: Vec<PassRate>,
    /// The same for each dimension.
    pub dimensions: Vec<PassRate>,
    /// The rows outside its instance spaces.
    pub unchecked: u64,
    /// The violations that are accepted.
    pub accepted: u64,
    /// What an operator should know, and what to do about it.
    pub notes: Vec<String>,
}

/// How far a sync has come.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SyncStatus {
    /// The id that its records carry.
    #[schemars(with = "Option<String>")]
    pub job_run_id: Option<JobRunId>,
    /// The versions from which it started.
    #[schemars(with = "BTreeMap<String, u32>")]
    pub initial_sync_cutoff: BTreeMap<String, Version>,
    /// The versions that it has reached.
    #[schemars(with = "Option<BTreeMap<String, u32>>")]
    pub cursor: Option<BTreeMap<String, Version>>,
    /// The rows that it has validated.
    pub processed_count: u64,
}

/// How far a scan has come.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ScanSummary {
    /// The version of the rules.
    pub version: String,
    /// Its status.
    #[schemars(with = "String")]
    pub status: ScanStatus,
    /// Its partitions and baseline, once it has started.
    #[serde(flatten)]
    pub progress: Option<Progress>,
}

/// How many of the checked rows pass.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PassRate {
    /// The rule or the dimension.
    pub name: String,
    /// A rule's dimension.
    pub dimension: Option<String>,
    /// The rows that are checked.
    pub rows: u64,
    /// Those that do not pass.
    pub failing: u64,
    /// From 0 to 1. It is `None` without rows.
    pub pass_rate: Option<f64>,
}

/// `None` if the node is no check. Without a store, it has never run.
///
/// # Errors
/// If the store fails.
pub fn of(project: &Project, store: Option<&dyn Store>, name: &str) -> Result<Option<CheckStatus>, JobError> {
    let (Some(check), Some(node)) = (project.handler_as::<Check>(name), project.dag().node(name)) else {
        return Ok(None);
    };
    let (state, cursor) = match store {
        Some(store) => (store.node(name)?, Cursor::read(store.cursor(name)?).ok().flatten()),
        None => (NodeState::default(), None),
    };
    let history = &state.history;
    let scan = history.active.as_ref().or(history.latest.as_ref());
    let mut status = CheckStatus {
        version: node.version().into(),
        sync: history.current_sync().map(|sync| SyncStatus {
            job_run_id: JobRunId::for_sync(
                cursor.as_ref().and_then(|own| own.job_run_id.as_ref()),
                sync.job_run_id.as_ref(),
            )
            .ok(),
            initial_sync_cutoff: sync.initial_sync_cutoff.clone(),
            cursor: cursor.as_ref().map(|cursor| cursor.inputs.clone()),
            processed_count: cursor.as_ref().map_or(0, |cursor| cursor.processed_count),
        }),
        scan: scan.map(|scan| ScanSummary {
            version: scan.target.version.clone(),
            status: scan.status,
            progress: Progress::of(scan),
        }),
        overall: None,
        rules: Vec::new(),
        dimensions: Vec::new(),
        unchecked: 0,
        accepted: 0,
        notes: notes(check, name, &state, cursor.as_ref()),
    };
    if let Some(job) = history.completed().and(state.last_success.as_ref()) {
        // A rule that has not run has no findings, and no pass rate either.
        let has_run_everywhere = history.completed().is_some_and(|scan| scan.target.logic == node.logic)
            && job.spec.logic == node.logic;
        let class = check.class_iri(project.tables());
        let rules = check.shapes.rules_for(class.as_deref()).into_iter().filter(|_| has_run_everywhere);
        let lines = check.lines.iter().flat_map(|own| own.rules()).filter(|_| has_run_everywhere);
        let rules = rules
            .map(|rule| (check.rule_name(rule), rule.dimension().map(String::from)))
            .chain(lines)
            .collect();
        job.outcome.tally.as_ref().inspect(|tally| status.add_rates(tally, rules));
    }
    Ok(Some(status))
}

impl CheckStatus {
    /// The worst come first.
    fn add_rates(&mut self, tally: &Tally, rules: Vec<(String, Option<String>)>) {
        let rows = tally.rows.saturating_sub(tally.unchecked);
        let rate = |name: &str, dimension, failing: u64| {
            let pass_rate = (rows > 0).then(|| rows.saturating_sub(failing) as f64 / rows as f64);
            PassRate { name: name.into(), dimension, rows, failing, pass_rate }
        };
        let rates = |counts: &BTreeMap<String, u64>, mut known: BTreeMap<String, Option<String>>| {
            for name in counts.keys() {
                known.entry(name.clone()).or_default();
            }
            let each = known
                .into_iter()
                .map(|(name, dimension)| rate(&name, dimension, counts.get(&name).copied().unwrap_or(0)));
            let mut rates = Vec::from_iter(each);
            rates.sort_by_key(|rate| std::cmp::Reverse(rate.failing));
            rates
        };
        self.dimensions = rates(
            &tally.by_dimension,
            rules.iter().filter_map(|(_, dimension)| Some((dimension.clone()?, None))).collect(),
        );
        self.rules = rates(&tally.by_rule, rules.into_iter().collect());
        (self.overall, self.unchecked, self.accepted) =
            (Some(rate("all", None, tally.failing)), tally.unchecked, tally.accepted);
    }
}

fn notes(check: &Check, name: &str, state: &NodeState, cursor: Option<&Cursor>) -> Vec<String> {
    let (history, rescan, mut notes) =
        (&state.history, format!("`plimsoll historic run {name}`"), Vec::new());
    let error =
        history.latest.as_ref().and_then(Progress::of).and_then(|progress| progress.sync_trigger_error);
    match (history.current_sync(), error) {
        (None, Some(error)) => {
            notes.push(format!("its sync could not be set up: {error}; repair it with {rescan}"))
        }
        (None, None) => notes
            .push(format!("it has no sync; only a historic scan sets one up: `plimsoll run`, or {rescan}")),
        (Some(sync), _) if sync.instance_spaces != check.scope() => {
            notes.push(format!(
                "its instance spaces have changed since its scan; {rescan} takes up the new ones"
            ));
        }
        _ => {}
    }
    let older = history
        .completed()
        .filter(|scan| state.last_success.as_ref().is_some_and(|job| job.spec.logic != scan.target.logic));
    notes.extend(older.map(|scan| older_verdicts(name, scan)));
    if cursor.is_some_and(|cursor| !cursor.tracked) {
        notes.push(
            "each verdict rests on a whole dataset or on the time, so any change validates every row".into(),
        );
    }
    notes
}
