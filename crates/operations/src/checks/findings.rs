//! Searches a check's current findings, a page at a time.
//!
//! A check stores one *verdict* for each row that has findings, in the order of the rows' keys. A
//! page may end in the middle of a verdict, so its cursor has both a key and an index.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;

use plimsoll_contract::{Acceptance, Finding, Row, Timestamp, Verdict, Version};
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::survey::require_check;
use crate::{OperationError, Survey};

/// A page ends after this many verdicts, so that a search which matches little cannot take long.
const MAX_VERDICTS_PER_PAGE: usize = 10_000;

/// Verdicts are read from the store in batches of a page's size, but of at least `MIN_BATCH_SIZE`
/// and at most `MAX_BATCH_SIZE`.
const MIN_BATCH_SIZE: usize = 200;
const MAX_BATCH_SIZE: usize = 1000;

const STANDARD_SEVERITIES: [&str; 3] = ["Violation", "Warning", "Info"];

impl Survey {
    /// Returns up to `limit` of a check's findings, from a cursor or from the start.
    pub fn violations(
        &self,
        check: &str,
        search: &FindingSearch,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<FindingPage> {
        let dataset = require_check(&self.project, check)?;
        let (_, decision) = self.node(check)?;
        let state = self.state(check);
        if state.last_success.is_none() {
            return Err(OperationError::Conflict(format!(
                "{check} has not succeeded yet"
            )));
        }
        if let Some(severity) = &search.severity {
            self.require_severity(check, severity)?;
        }

        let start = cursor.map(PageCursor::parse).transpose()?;
        let mut verdicts = VerdictReader::new(self.store()?, check, state.version, limit);
        if let Some(start) = &start {
            verdicts.seek(&start.key)?;
        }

        let mut results = Vec::new();
        let next = fill_page(&mut results, verdicts, dataset, search, start, limit)?;
        Ok(FindingPage {
            results,
            next: next.map(|cursor| cursor.to_string()),
            outdated: self.outdated_reason(decision),
        })
    }

    /// Fails unless `severity` is a standard one, or a custom one that the check has findings of.
    fn require_severity(&self, check: &str, severity: &str) -> Result<()> {
        let mut known = BTreeSet::from(STANDARD_SEVERITIES);
        if let Some(tally) = self.tally(check) {
            known.extend(tally.by_severity.keys().map(String::as_str));
        }
        if known.iter().any(|name| name.eq_ignore_ascii_case(severity)) {
            return Ok(());
        }

        let known: Vec<&str> = known.into_iter().collect();
        Err(OperationError::Invalid(format!(
            "there is no severity `{severity}`; {check} has {}",
            known.join(", ")
        )))
    }
}

/// Adds up to `limit` matching findings to `results`. Returns where the next page starts, unless
/// this is the last.
fn fill_page(
    results: &mut Vec<FindingReport>,
    mut verdicts: VerdictReader<'_>,
    dataset: &str,
    search: &FindingSearch,
    start: Option<PageCursor>,
    limit: usize,
) -> Result<Option<PageCursor>> {
    let text = search.search.as_deref().unwrap_or_default();
    let text = text.trim().to_lowercase();

    let mut verdict_count = 0;
    while let Some((key, verdict)) = verdicts.read_next()? {
        if verdict_count == MAX_VERDICTS_PER_PAGE {
            return Ok(Some(PageCursor { key, index: 0 }));
        }
        verdict_count += 1;

        let first_index = match &start {
            Some(start) if start.key == key => start.index,
            _ => 0,
        };
        for (index, finding) in verdict.findings.iter().enumerate().skip(first_index) {
            if !search.allows_rule_and_severity(finding) || !has_text(&key, finding, &text) {
                continue;
            }
            if results.len() == limit {
                return Ok(Some(PageCursor { key, index }));
            }
            results.push(FindingReport::new(dataset, &key, finding));
        }
    }
    Ok(None)
}

/// Whether a finding's key, rule, message or value contains `text`, which is in lower case.
fn has_text(key: &str, finding: &Finding, text: &str) -> bool {
    if text.is_empty() {
        return true;
    }
    let value = finding.value_text.as_deref().unwrap_or_default();
    let parts = [key, &finding.rule, &finding.message, value];
    parts.iter().any(|part| part.to_lowercase().contains(text))
}

/// The conditions that a finding must meet to be listed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(rename = "Search")]
#[non_exhaustive]
pub struct FindingSearch {
    /// Only the findings whose key, value, rule or message has this text, in any letter case.
    pub search: Option<String>,
    /// Only the findings of this rule.
    pub rule: Option<String>,
    /// Only the findings of this severity.
    pub severity: Option<String>,
}

impl FindingSearch {
    fn allows_rule_and_severity(&self, finding: &Finding) -> bool {
        let rule = self.rule.as_ref();
        let severity = self.severity.as_ref();
        rule.is_none_or(|rule| *rule == finding.rule)
            && severity.is_none_or(|severity| severity.eq_ignore_ascii_case(&finding.severity))
    }
}

/// A page of findings, in the order of their rows' keys.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Violations")]
#[non_exhaustive]
pub struct FindingPage {
    /// The findings. A search may give a short page, or an empty one, before its end.
    pub results: Vec<FindingReport>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
    /// Why the check is not up to date, if it is not.
    pub outdated: Option<String>,
}

/// One validation result. RDF terms are in N-Triples syntax.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FindingReport {
    /// The dataset that is checked.
    pub dataset: String,
    /// The row's key.
    pub key: String,
    /// The rule's name.
    pub rule: String,
    /// The column that breaks the rule.
    pub column: Option<String>,
    /// The rule's quality dimension, such as `Completeness`.
    pub dimension: Option<String>,
    /// The RDF node that does not conform.
    pub focus_node: String,
    /// The local name of the SHACL constraint component.
    pub component: String,
    /// The local name of the severity, such as `Violation` or `Warning`.
    pub severity: String,
    /// The SHACL path from the focus node to the value.
    pub path: Option<String>,
    /// The value that breaks the rule, as an RDF term.
    pub value: Option<String>,
    /// The same value as plain text.
    pub value_text: Option<String>,
    /// The shape that declares the rule.
    pub shape: String,
    /// What is wrong.
    pub message: String,
    /// When the finding was first reported.
    #[schemars(with = "crate::schema::Time")]
    pub first_seen: Timestamp,
    /// The `reason` and `expires_at` of the finding's acceptance, if it is accepted.
    #[schemars(with = "Option<serde_json::Value>")]
    pub accepted: Option<Acceptance>,
}

impl FindingReport {
    /// Describes a finding about the row of `dataset` that has `key`.
    pub(crate) fn new(dataset: &str, key: &str, finding: &Finding) -> Self {
        Self {
            dataset: dataset.into(),
            key: key.into(),
            rule: finding.rule.clone(),
            column: finding.column.clone(),
            dimension: finding.dimension.clone(),
            focus_node: finding.focus_node.clone(),
            component: finding.component_name().into(),
            severity: finding.severity.clone(),
            path: finding.path.clone(),
            value: finding.value.clone(),
            value_text: finding.value_text.clone(),
            shape: finding.shape.clone(),
            message: finding.message.clone(),
            first_seen: finding.first_seen,
            accepted: finding.accepted.clone(),
        }
    }
}

/// The finding at which a page starts. It is written as `INDEX:KEY`.
struct PageCursor {
    key: String,
    /// The index of the finding in its row's verdict.
    index: usize,
}

impl PageCursor {
    fn parse(text: &str) -> Result<Self> {
        if let Some((index, key)) = text.split_once(':')
            && let Ok(index) = index.parse()
        {
            let key = key.into();
            return Ok(Self { key, index });
        }
        Err(OperationError::Invalid(
            "the cursor is not valid for this list; use the one that came with the previous page"
                .into(),
        ))
    }
}

impl fmt::Display for PageCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.index, self.key)
    }
}

/// Reads one version of a check's verdicts in key order, a batch at a time.
struct VerdictReader<'a> {
    store: &'a dyn Store,
    check: &'a str,
    version: Version,
    batch_size: u32,
    /// The keys and rows that have been fetched, and not yet returned.
    batch: VecDeque<(String, Row)>,
    /// The next batch starts after this key.
    last_fetched_key: Option<String>,
}

impl<'a> VerdictReader<'a> {
    fn new(store: &'a dyn Store, check: &'a str, version: Version, page_size: usize) -> Self {
        Self {
            store,
            check,
            version,
            // One verdict past the page shows whether another page follows.
            batch_size: page_size.clamp(MIN_BATCH_SIZE, MAX_BATCH_SIZE) as u32 + 1,
            batch: VecDeque::new(),
            last_fetched_key: None,
        }
    }

    /// Makes a new reader start at `key`, or after it if that row no longer has a verdict.
    fn seek(&mut self, key: &str) -> Result<()> {
        let mut rows = self.store.get(self.check, self.version, &[key.into()])?;
        if let Some(row) = rows.pop().flatten() {
            self.batch.push_back((key.into(), row));
        }
        self.last_fetched_key = Some(key.into());
        Ok(())
    }

    /// Returns the next verdict with its row's key, or `None` at the end.
    fn read_next(&mut self) -> Result<Option<(String, Verdict)>> {
        if self.batch.is_empty() {
            self.fetch_batch()?;
        }
        let Some((key, row)) = self.batch.pop_front() else {
            return Ok(None);
        };
        Ok(Some((key, Verdict::from_row(&row)?)))
    }

    fn fetch_batch(&mut self) -> Result<()> {
        let after = self.last_fetched_key.clone();
        let store = self.store;
        for entity in store.scan(self.check, self.version, after, self.batch_size)? {
            self.batch.push_back((entity.key, entity.row));
        }
        if let Some((key, _)) = self.batch.back() {
            self.last_fetched_key = Some(key.clone());
        }
        Ok(())
    }
}
