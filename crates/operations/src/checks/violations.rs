//! Streams all findings of a check: the operations behind `violations`.
//!
//! *Standing* findings are those that hold now, and are read from the check's verdicts. *Resolved*
//! findings no longer hold, and are read from the history of the check's records.

use plimsoll_contract::{Record, Timestamp, Verdict};
use plimsoll_handler::InputReader;
use plimsoll_store::RecordQuery;
use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::workspace::LastSuccess;
use crate::{FindingReport, OperationError, Workspace};

/// Which findings to list. The default lists all.
#[derive(Clone, Debug, Default)]
pub struct FindingFilter {
    /// Only findings of this severity, in any letter case.
    pub severity: Option<String>,
    /// Whether to leave out the standing findings that are accepted.
    pub skip_accepted: bool,
}

impl FindingFilter {
    fn allows_severity(&self, severity: &str) -> bool {
        let wanted = self.severity.as_ref();
        wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(severity))
    }
}

impl Workspace {
    /// Opens a check's standing findings, and warns if the check is not up to date.
    pub fn standing_findings(&self, check: &str) -> Result<StandingFindings<'_>> {
        let dataset = self.checked_dataset(check)?;
        let LastSuccess { job, state } = self.last_success(check)?;
        let verdicts = InputReader::open(self.store()?, check, state.nodes[check].version)?;
        Ok(StandingFindings {
            dataset,
            verdicts,
            has_accepted: job.outcome.tally.is_some_and(|tally| tally.accepted > 0),
        })
    }

    /// Opens a check's resolved findings, as far back as its records are kept. It warns if the
    /// check is not up to date.
    pub fn resolved_findings<'a>(&'a self, check: &'a str) -> Result<ResolvedFindings<'a>> {
        let dataset = self.checked_dataset(check)?;
        self.last_success(check)?;
        Ok(ResolvedFindings {
            workspace: self,
            check,
            dataset,
        })
    }
}

/// A check's standing findings. They are read a page at a time.
pub struct StandingFindings<'a> {
    dataset: &'a str,
    verdicts: InputReader,
    has_accepted: bool,
}

impl StandingFindings<'_> {
    /// Whether any of the findings is accepted.
    pub fn has_accepted(&self) -> bool {
        self.has_accepted
    }

    /// Calls `visit` with each finding that passes `filter`, in order of the rows' keys. It stops
    /// at the first error.
    pub fn try_for_each<E: From<OperationError>>(
        &self,
        filter: &FindingFilter,
        mut visit: impl FnMut(FindingReport) -> Result<(), E>,
    ) -> Result<(), E> {
        for page in self.verdicts.pages() {
            for entity in page.map_err(OperationError::from)? {
                let verdict = Verdict::from_row(&entity.row).map_err(OperationError::from)?;
                for finding in &verdict.findings {
                    let is_skipped = filter.skip_accepted && finding.accepted.is_some();
                    if filter.allows_severity(&finding.severity) && !is_skipped {
                        visit(FindingReport::new(self.dataset, &entity.key, finding))?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// A check's resolved findings. They are read a page at a time.
pub struct ResolvedFindings<'a> {
    workspace: &'a Workspace,
    check: &'a str,
    dataset: &'a str,
}

/// A finding that no longer holds. A field is `None` if the record does not give it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResolvedFinding {
    /// The dataset that is checked.
    pub dataset: String,
    /// The row's key.
    pub key: String,
    /// The rule's name.
    pub rule: Option<String>,
    /// The rule's quality dimension.
    pub dimension: Option<String>,
    /// The finding's severity.
    pub severity: Option<String>,
    /// The value that broke the rule.
    pub value_text: Option<String>,
    /// What was wrong.
    pub message: Option<String>,
    /// When the finding first appeared.
    pub first_seen: Timestamp,
    /// When the finding stopped holding.
    pub resolved_at: Timestamp,
}

impl ResolvedFindings<'_> {
    /// Calls `visit` with each finding that passes `filter`, in the order in which they were
    /// resolved. It stops at the first error.
    pub fn try_for_each<E: From<OperationError>>(
        &self,
        filter: &FindingFilter,
        mut visit: impl FnMut(ResolvedFinding) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut query = RecordQuery::default();
        query.node = Some(self.check.into());
        query.history = true;

        self.workspace.for_each_record(query, |stored| {
            for entry in resolved_entries(&stored.record) {
                let severity = entry["resultSeverity"].as_str().unwrap_or_default();
                if filter.allows_severity(severity) {
                    visit(self.decode(&stored.record, entry)?)?;
                }
            }
            Ok(())
        })
    }

    fn decode(&self, record: &Record, entry: &Value) -> Result<ResolvedFinding> {
        let text = |field: &str| entry[field].as_str().map(String::from);
        let time = |field: &str| entry[field].as_str().unwrap_or_default().parse();
        Ok(ResolvedFinding {
            dataset: self.dataset.into(),
            key: record.subject.clone(),
            rule: text("shaclName"),
            dimension: text("dimension"),
            severity: text("resultSeverity"),
            value_text: text("value"),
            message: text("resultMessage"),
            first_seen: time("firstSeen")?,
            resolved_at: time("resolvedAt")?,
        })
    }
}

/// Returns the findings that a validation record lists as resolved since the record before it.
fn resolved_entries(record: &Record) -> &[Value] {
    let report = record.properties.get("validationReport");
    match report.and_then(|report| report["resolved"].as_array()) {
        Some(entries) => entries,
        None => &[],
    }
}
