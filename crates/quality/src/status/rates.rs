//! Works out a check's pass rates from its *tally*: the counts of its verdicts, which are stored
//! with its last successful job.
//!
//! A *dimension* is an aspect of quality that rules are grouped under, such as completeness. Most
//! rules are about single rows. A *whole-dataset* rule, such as one on the row count, is about all
//! of them at once. Its findings are stored in one verdict under a special key, which the tally
//! counts as if it were a row's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_contract::{Finding, JobError, Tally, Verdict, Version};
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::spec::DeclaredRule;

/// How many of the checked rows pass a rule, a dimension, or the whole check.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PassRate {
    /// The name of the rule or the dimension.
    pub name: String,
    /// A rule's dimension.
    pub dimension: Option<String>,
    /// A rule's severity, such as `Violation` or `Warning`.
    pub severity: Option<String>,
    /// How many rows are checked, malformed ones included.
    pub rows: u64,
    /// How many of those do not pass.
    pub failing: u64,
    /// The share that passes, from 0 to 1. It is `None` without rows, and for a rule that is only
    /// about the dataset as a whole.
    pub pass_rate: Option<f64>,
    /// Set if a rule says something about the dataset as a whole, such as about its row count.
    pub whole_dataset: Option<WholeDataset>,
}

/// How a dataset stands with a rule that is about all of it. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WholeDataset {
    /// The dataset has a finding of the rule.
    Fails,
    /// The dataset has a violation of the rule, which someone has accepted.
    Accepted,
    /// The dataset has no finding of the rule.
    Passes,
}

/// All that the pass rates of one check are worked out from.
pub(super) struct RateCalculator<'a> {
    pub(super) tally: &'a Tally,
    pub(super) rules: Vec<DeclaredRule>,
    /// The findings about the dataset as a whole.
    pub(super) whole_findings: Vec<Finding>,
    /// Whether every declared rule has run on every row. If not, a rule without findings may just
    /// not have run, and gets no pass rate.
    pub(super) have_all_rules_run: bool,
}

impl RateCalculator<'_> {
    /// Returns the share of rows with no open violation.
    pub(super) fn overall(&self) -> PassRate {
        let findings = self.whole_findings.iter();
        let violations = findings.filter(|finding| finding.is_violation);
        PassRate {
            whole_dataset: violations.map(whole_dataset_status).min(),
            ..self.rate("all", self.tally.failing)
        }
    }

    /// Returns a rate for each rule, the worst first.
    pub(super) fn by_rule(&self) -> Vec<PassRate> {
        let mut rates = self.by_group(
            &self.tally.by_rule,
            |rule| Some(&rule.name),
            |finding| Some(&finding.rule),
        );
        for rate in &mut rates {
            // Rules may share a name. The most severe of them then speaks for all.
            let declared = self.rules.iter().filter(|rule| rule.name == rate.name);
            match declared.min_by_key(|rule| severity_rank(&rule.severity)) {
                Some(rule) => {
                    rate.dimension.clone_from(&rule.dimension);
                    rate.severity = Some(rule.severity.clone());
                }
                None => rate.severity = self.undeclared_severity(&rate.name),
            }
        }
        rates
    }

    /// Returns a rate for each dimension, the worst first.
    pub(super) fn by_dimension(&self) -> Vec<PassRate> {
        self.by_group(
            &self.tally.by_dimension,
            |rule| rule.dimension.as_ref(),
            |finding| finding.dimension.as_ref(),
        )
    }

    /// Returns the severity of a rule that has findings, but that the project does not declare.
    fn undeclared_severity(&self, rule: &str) -> Option<String> {
        let mut findings = self.whole_findings.iter();
        if let Some(finding) = findings.find(|finding| finding.rule == rule) {
            return Some(finding.severity.clone());
        }
        // What the current rules find without declaring it, such as a malformed row, is always a
        // violation. The severity of an older rule is not known.
        self.have_all_rules_run.then(|| "Violation".into())
    }

    /// Returns a rate for each group of rules, the worst first.
    ///
    /// `counts` says how many verdicts have a finding in each group.
    fn by_group(
        &self,
        counts: &BTreeMap<String, u64>,
        group_of_rule: impl Fn(&DeclaredRule) -> Option<&String>,
        group_of_finding: impl Fn(&Finding) -> Option<&String>,
    ) -> Vec<PassRate> {
        let mut groups: BTreeMap<&String, Vec<&DeclaredRule>> =
            counts.keys().map(|name| (name, Vec::new())).collect();
        for rule in &self.rules {
            if let Some(name) = group_of_rule(rule)
                && (self.have_all_rules_run || counts.contains_key(name))
            {
                groups.entry(name).or_default().push(rule);
            }
        }

        let mut rates = Vec::new();
        for (name, rules) in groups {
            let findings = self.whole_findings.iter();
            let in_group = findings.filter(|finding| group_of_finding(finding) == Some(name));
            let whole_status = in_group.map(whole_dataset_status).min();
            let verdict_count = counts.get(name).copied().unwrap_or(0);
            rates.push(self.group_rate(name, &rules, verdict_count, whole_status));
        }
        rates.sort_by_key(|rate| {
            let fails_as_whole = rate.whole_dataset == Some(WholeDataset::Fails);
            Reverse((fails_as_whole, rate.failing))
        });
        rates
    }

    /// Returns the rate of one group. `whole_status` is that of its worst whole-dataset finding.
    fn group_rate(
        &self,
        name: &str,
        rules: &[&DeclaredRule],
        verdict_count: u64,
        whole_status: Option<WholeDataset>,
    ) -> PassRate {
        // The verdict about the whole dataset does not count as a failing row.
        let failing = verdict_count.saturating_sub(u64::from(whole_status.is_some()));
        let mut rate = self.rate(name, failing);

        rate.whole_dataset = whole_status;
        if whole_status.is_none() && rules.iter().any(|rule| rule.is_whole) {
            rate.whole_dataset = Some(WholeDataset::Passes);
        }
        if failing == 0 && !rules.iter().any(|rule| self.is_about_rows(rule)) {
            rate.pass_rate = None;
        }
        rate
    }

    /// A query counts as being about rows until it returns something that is no row of the dataset.
    fn is_about_rows(&self, rule: &DeclaredRule) -> bool {
        let mut findings = self.whole_findings.iter();
        !rule.is_whole && !findings.any(|finding| finding.rule == rule.name)
    }

    fn rate(&self, name: &str, failing: u64) -> PassRate {
        let rows = self.tally.rows.saturating_sub(self.tally.unchecked);
        let passing = rows.saturating_sub(failing);
        PassRate {
            name: name.into(),
            dimension: None,
            severity: None,
            rows,
            failing,
            pass_rate: (rows > 0).then(|| passing as f64 / rows as f64),
            whole_dataset: None,
        }
    }
}

/// Reads the findings about the dataset as a whole from one version of a check's verdicts.
pub(super) fn whole_dataset_findings(
    store: &dyn Store,
    check: &str,
    version: Version,
) -> Result<Vec<Finding>, JobError> {
    let mut rows = store.get(check, version, &[Verdict::DATASET_KEY.into()])?;
    match rows.pop().flatten() {
        Some(row) => Ok(Verdict::from_row(&row)?.findings),
        None => Ok(Vec::new()),
    }
}

fn whole_dataset_status(finding: &Finding) -> WholeDataset {
    if finding.accepted.is_some() {
        WholeDataset::Accepted
    } else {
        WholeDataset::Fails
    }
}

/// Ranks severities, the most severe lowest.
fn severity_rank(severity: &str) -> u8 {
    match severity {
        "Violation" => 0,
        "Warning" => 1,
        _ => 2,
    }
}
