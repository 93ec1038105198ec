//! Compares a check's standing findings with a fresh validation: `verify` and `preview`.
//!
//! The *standing* findings are those in the store, which the check keeps up to date one change at
//! a time. The *fresh* validation is a dry run over every row, and stores nothing.

use std::collections::{BTreeMap, HashMap};

use plimsoll_contract::{Finding, JobSpec, Row, Task, Verdict, Version};
use plimsoll_graph::State;
use plimsoll_handler::InputReader;
use plimsoll_quality::Order;

use crate::error::Result;
use crate::workspace::LastSuccess;
use crate::{FindingReport, OperationError, Workspace};

/// The findings on which a fresh validation and the store disagree, in order of their rows' keys.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FindingDifference {
    /// The findings that only the fresh validation has.
    pub only_fresh: Vec<FindingReport>,
    /// The findings that only the store has.
    pub only_standing: Vec<FindingReport>,
}

impl Workspace {
    /// Validates every row again under the rules that the check last ran with. Any difference
    /// means that the standing findings are wrong.
    ///
    /// It reads the versions that the standing verdicts are about, so newer data does not matter.
    pub fn verify(&self, check: &str) -> Result<FindingDifference> {
        let dataset = self.checked_dataset(check)?;
        let LastSuccess { job, state } = self.last_success(check)?;
        if self.node(check)?.logic != job.spec.logic {
            return Err(OperationError::Conflict(format!(
                "the rules of {check} have changed since it ran; try `plimsoll preview {check}`, \
                 or run it first"
            )));
        }

        let last_scan = state.nodes[check].scans.completed();
        if last_scan.is_some_and(|scan| scan.target.logic != job.spec.logic) {
            self.host.warn(&format!(
                "{check} still has verdicts from older rules; `plimsoll historic run {check}` \
                 renews them"
            ));
        }
        self.compare_with_dry_run(dataset, job.spec, &Order::Verify, &state)
    }

    /// Validates the rows as last loaded under the check's present rules. The difference is what
    /// the next run would newly find, and what it would clear.
    pub fn preview(&self, check: &str) -> Result<FindingDifference> {
        let state = self.survey()?.plan.state;
        let dataset = self.checked_dataset(check)?;
        let node = self.node(check)?;

        let mut input_versions = BTreeMap::new();
        for input in node.upstream() {
            input_versions.insert(input.to_owned(), loaded_version(&state, input)?);
        }
        let spec = JobSpec::new(check, node.logic.clone(), input_versions, "preview");
        self.compare_with_dry_run(dataset, spec, &Order::Preview, &state)
    }

    fn compare_with_dry_run(
        &self,
        dataset: &str,
        mut spec: JobSpec,
        order: &Order,
        state: &State,
    ) -> Result<FindingDifference> {
        let check_state = state.nodes.get(&spec.node);
        let version = check_state.map_or(Version(0), |check| check.version);
        let standing_verdicts = InputReader::open(self.store()?, &spec.node, version)?;

        spec.task = Task::Order(serde_json::to_value(order)?);
        let changes = self.block_on(self.runner()?.dry_run(spec))?;
        let mut fresh_verdicts: BTreeMap<String, Row> = changes
            .into_iter()
            .filter_map(|change| Some((change.key, change.row?)))
            .collect();

        let mut difference = FindingDifference::default();
        for page in standing_verdicts.pages() {
            for standing in page? {
                let fresh = fresh_verdicts.remove(&standing.key);
                difference.add_row(dataset, &standing.key, fresh.as_ref(), Some(&standing.row))?;
            }
        }
        for (key, fresh) in &fresh_verdicts {
            difference.add_row(dataset, key, Some(fresh), None)?;
        }
        difference.only_fresh.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(difference)
    }
}

impl FindingDifference {
    /// Whether the fresh validation and the store agree.
    pub fn is_empty(&self) -> bool {
        self.only_fresh.is_empty() && self.only_standing.is_empty()
    }

    /// Adds the difference between the two verdicts on one row. A row that passes has none.
    fn add_row(
        &mut self,
        dataset: &str,
        key: &str,
        fresh_verdict: Option<&Row>,
        standing_verdict: Option<&Row>,
    ) -> Result<()> {
        let fresh = decode_findings(fresh_verdict)?;
        let standing = decode_findings(standing_verdict)?;

        for finding in subtract(&fresh, &standing) {
            let report = FindingReport::new(dataset, key, finding);
            self.only_fresh.push(report);
        }
        for finding in subtract(&standing, &fresh) {
            let report = FindingReport::new(dataset, key, finding);
            self.only_standing.push(report);
        }
        Ok(())
    }
}

fn loaded_version(state: &State, dataset: &str) -> Result<Version> {
    match state.nodes.get(dataset) {
        Some(node) if node.last_success.is_some() => Ok(node.version),
        _ => Err(OperationError::Conflict(format!(
            "{dataset} has not been loaded yet; try `plimsoll run`"
        ))),
    }
}

fn decode_findings(verdict: Option<&Row>) -> Result<Vec<Finding>> {
    match verdict {
        Some(row) => Ok(Verdict::from_row(row)?.findings),
        None => Ok(Vec::new()),
    }
}

/// Returns the `findings` that `others` lacks. Each of `others` cancels at most one of them.
fn subtract<'a>(findings: &'a [Finding], others: &'a [Finding]) -> Vec<&'a Finding> {
    let mut unmatched_counts = HashMap::<_, usize>::new();
    for other in others {
        *unmatched_counts.entry(other.identity()).or_default() += 1;
    }

    let mut remaining = Vec::new();
    for finding in findings {
        match unmatched_counts.get_mut(&finding.identity()) {
            Some(count) if *count > 0 => *count -= 1,
            _ => remaining.push(finding),
        }
    }
    remaining
}
