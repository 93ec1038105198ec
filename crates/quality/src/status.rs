//! How a check stands: its pass rates, and the operator's checklist.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_contract::{
    Finding, JobError, JobRunId, NodeState, ScanStatus, Tally, Verdict, Version,
};
use plimsoll_cursor::check::SyncCursor;
use plimsoll_cursor::decode_for_node;
use plimsoll_runtime::Project;
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::historic::Progress;
use crate::jobs::sync::older_verdicts;
use crate::spec::{Check, DeclaredRule};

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
    /// Set if the figures are old. It says why the check has not judged today's rows by today's rules.
    pub outdated: Option<String>,
    /// The share of rows with no open violation. Warnings and accepted violations do not count against it.
    /// It is `None` until a scan has completed.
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
    /// A rule's severity, such as `Violation` or `Warning`.
    pub severity: Option<String>,
    /// The rows that are checked, malformed ones included.
    pub rows: u64,
    /// Those that do not pass.
    pub failing: u64,
    /// From 0 to 1. It is `None` without rows, and for what is only about the dataset as a whole.
    pub pass_rate: Option<f64>,
    /// Set if it says something of the dataset as a whole, such as of its row count.
    pub whole_dataset: Option<WholeDataset>,
}

/// How a dataset stands with a rule that is about all of it. The worst is the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WholeDataset {
    /// It has a finding of the rule.
    Fails,
    /// It has a violation of the rule, which someone has accepted.
    Accepted,
    /// It has no finding of the rule.
    Passes,
}

/// The rules of a check that are only about its dataset as a whole, each with its dimension.
pub fn whole_dataset_rules(project: &Project, check: &str) -> BTreeMap<String, Option<String>> {
    let Some(check) = project.handler_as::<Check>(check) else {
        return BTreeMap::new();
    };
    let rules = declared_rules(project, check);
    let is_also_about_rows =
        |name: &str| rules.iter().any(|rule| rule.name == name && !rule.is_whole);
    let whole = rules
        .iter()
        .filter(|rule| rule.is_whole && !is_also_about_rows(&rule.name));
    whole
        .map(|rule| (rule.name.clone(), rule.dimension.clone()))
        .collect()
}

fn declared_rules(project: &Project, check: &Check) -> Vec<DeclaredRule> {
    let class = check.class_iri(project.tables());
    let shapes = check
        .shapes
        .rules_for(class.as_deref())
        .into_iter()
        .map(|rule| DeclaredRule {
            name: check.rule_name(rule),
            dimension: rule.dimension().map(String::from),
            severity: rule.severity().to_string(),
            is_whole: false,
        });
    shapes
        .chain(check.expectations.iter().flat_map(|lines| lines.rules()))
        .collect()
}

/// `None` if the node is no check. Without a store, it has never run.
///
/// # Errors
/// If the store fails.
pub fn of(
    project: &Project,
    store: Option<&dyn Store>,
    name: &str,
) -> Result<Option<CheckStatus>, JobError> {
    let (Some(check), Some(node)) = (project.handler_as::<Check>(name), project.dag().node(name))
    else {
        return Ok(None);
    };
    let (state, stored_cursor) = match store {
        Some(store) => (store.node(name)?, store.cursor(name)?),
        None => (NodeState::default(), None),
    };
    // A status must be shown even when something is damaged, so the errors become notes.
    let mut damage = Vec::new();
    let decoded = decode_for_node(stored_cursor, &node.logic, || Ok(state.clone()));
    let cursor: Option<SyncCursor> = decoded.unwrap_or_else(|error| {
        damage.push(error.to_string());
        None
    });
    let history = &state.history;
    let scan = history.active.as_ref().or(history.latest.as_ref());
    let decoded = scan.map_or(Ok(None), Progress::from_scan);
    let progress = decoded.unwrap_or_else(|error| {
        damage.push(JobError::from(error).to_string());
        None
    });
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
            progress,
        }),
        outdated: None,
        overall: None,
        rules: Vec::new(),
        dimensions: Vec::new(),
        unchecked: 0,
        accepted: 0,
        notes: notes(check, name, &state, cursor.as_ref()),
    };
    status.notes.extend(damage);
    if let Some((store, job)) = store.zip(history.completed().and(state.last_success.as_ref()))
        && let Some(tally) = &job.outcome.tally
    {
        let whole = store
            .get(name, state.version, &[Verdict::WHOLE.into()])?
            .pop()
            .flatten();
        let whole = whole
            .map(|row| Verdict::from_row(&row))
            .transpose()?
            .unwrap_or_default();
        let rates = Rates {
            tally,
            rules: declared_rules(project, check),
            whole_findings: whole.findings,
            have_all_run: history
                .completed()
                .is_some_and(|scan| scan.target.logic == node.logic)
                && job.spec.logic == node.logic,
        };
        status.overall = Some(rates.overall());
        status.rules = rates.by_rule();
        status.dimensions = rates.by_dimension();
        status.unchecked = tally.unchecked;
        status.accepted = tally.accepted;
    }
    Ok(Some(status))
}

/// Works out pass rates from a check's standing verdicts.
struct Rates<'a> {
    tally: &'a Tally,
    rules: Vec<DeclaredRule>,
    /// The findings about the dataset as a whole. The tally counts their verdict as if it were a row's.
    whole_findings: Vec<Finding>,
    /// Whether every declared rule has run on every row. One that has not has no findings, and no pass rate.
    have_all_run: bool,
}

impl Rates<'_> {
    fn rate(&self, name: &str, failing: u64) -> PassRate {
        let rows = self.tally.rows.saturating_sub(self.tally.unchecked);
        PassRate {
            name: name.into(),
            dimension: None,
            severity: None,
            rows,
            failing,
            pass_rate: (rows > 0).then(|| rows.saturating_sub(failing) as f64 / rows as f64),
            whole_dataset: None,
        }
    }

    fn overall(&self) -> PassRate {
        let violations = self
            .whole_findings
            .iter()
            .filter(|finding| finding.is_violation);
        PassRate {
            whole_dataset: violations.map(whole_standing).min(),
            ..self.rate("all", self.tally.failing)
        }
    }

    fn by_rule(&self) -> Vec<PassRate> {
        let mut rates = self.grouped(
            &self.tally.by_rule,
            |rule| Some(&rule.name),
            |finding| Some(&finding.rule),
        );
        for rate in &mut rates {
            // Rules may share a name. The gravest of them then speaks for all.
            let declared = self.rules.iter().filter(|rule| rule.name == rate.name);
            let gravest = declared
                .min_by_key(|rule| (rule.severity != "Violation", rule.severity != "Warning"));
            let found = self
                .whole_findings
                .iter()
                .find(|finding| finding.rule == rate.name);
            rate.dimension = gravest.and_then(|rule| rule.dimension.clone());
            rate.severity = gravest
                .map(|rule| rule.severity.clone())
                .or_else(|| found.map(|finding| finding.severity.clone()))
                // What is found without being declared, such as a malformed row, is always a violation.
                .or_else(|| self.have_all_run.then(|| "Violation".into()));
        }
        rates
    }

    fn by_dimension(&self) -> Vec<PassRate> {
        self.grouped(
            &self.tally.by_dimension,
            |rule| rule.dimension.as_ref(),
            |finding| finding.dimension.as_ref(),
        )
    }

    /// A rate for each group of rules, the worst first. `counts` has the verdicts with findings in each.
    fn grouped(
        &self,
        counts: &BTreeMap<String, u64>,
        group_of_rule: impl Fn(&DeclaredRule) -> Option<&String>,
        group_of_finding: impl Fn(&Finding) -> Option<&String>,
    ) -> Vec<PassRate> {
        let mut groups = BTreeMap::from_iter(counts.keys().map(|name| (name, Vec::new())));
        for rule in &self.rules {
            if let Some(name) =
                group_of_rule(rule).filter(|name| self.have_all_run || counts.contains_key(*name))
            {
                groups.entry(name).or_default().push(rule);
            }
        }
        let mut rates = Vec::new();
        for (name, rules) in groups {
            let findings = self
                .whole_findings
                .iter()
                .filter(|finding| group_of_finding(finding) == Some(name));
            let found = findings.map(whole_standing).min();
            let failing = counts
                .get(name)
                .copied()
                .unwrap_or(0)
                .saturating_sub(u64::from(found.is_some()));
            let mut rate = self.rate(name, failing);
            rate.whole_dataset = found.or(rules
                .iter()
                .any(|rule| rule.is_whole)
                .then_some(WholeDataset::Passes));

            // A query is about rows until it returns something that is no row of the dataset.
            let is_about_rows = rules.iter().any(|rule| {
                !rule.is_whole
                    && !self
                        .whole_findings
                        .iter()
                        .any(|finding| finding.rule == rule.name)
            });
            if failing == 0 && !is_about_rows {
                rate.pass_rate = None;
            }
            rates.push(rate);
        }
        rates.sort_by_key(|rate| {
            Reverse((
                rate.whole_dataset == Some(WholeDataset::Fails),
                rate.failing,
            ))
        });
        rates
    }
}

fn whole_standing(finding: &Finding) -> WholeDataset {
    if finding.accepted.is_some() {
        WholeDataset::Accepted
    } else {
        WholeDataset::Fails
    }
}

fn notes(check: &Check, name: &str, state: &NodeState, cursor: Option<&SyncCursor>) -> Vec<String> {
    let (history, rescan, mut notes) = (
        &state.history,
        format!("`plimsoll historic run {name}`"),
        Vec::new(),
    );
    let error = match history.latest.as_ref().map(Progress::from_scan) {
        Some(Ok(progress)) => progress.and_then(|progress| progress.sync_trigger_error),
        // The caller notes a damaged checkpoint, unless a newer scan is about to replace it.
        Some(Err(_)) | None => None,
    };
    match (history.current_sync(), error) {
        (None, Some(error)) => notes.push(format!(
            "its sync could not be set up: {error}; repair it with {rescan}"
        )),
        (None, None) => notes.push(format!(
            "it has no sync; only a historic scan sets one up: `plimsoll run`, or {rescan}"
        )),
        (Some(sync), _) if sync.instance_spaces != check.scope() => {
            notes.push(format!(
                "its instance spaces have changed since its scan; {rescan} takes up the new ones"
            ));
        }
        _ => {}
    }
    let older = history.completed().filter(|scan| {
        state
            .last_success
            .as_ref()
            .is_some_and(|job| job.spec.logic != scan.target.logic)
    });
    notes.extend(older.map(|scan| older_verdicts(name, scan)));
    if cursor.is_some_and(|cursor| !cursor.is_tracked) {
        notes.push(
            "each verdict rests on a whole dataset or on the time, so any change validates every row".into(),
        );
    }
    notes
}
