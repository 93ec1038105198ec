use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{JobError, Row, Timestamp};

/// What a check found wrong with one entity.
///
/// A check's dataset holds one for each entity with findings, under that entity's key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The findings, in a stable order.
    pub findings: Vec<Finding>,
}

const PASSES: &str = "passes";

impl Verdict {
    /// A verdict of these findings.
    pub fn new(findings: Vec<Finding>) -> Self {
        Self { findings }
    }

    /// Whether a gate holds the entity back.
    pub fn fails(&self) -> bool {
        self.findings.iter().any(|finding| finding.holds_back)
    }

    /// Whether the verdict stored as `row` fails, without reading its findings. Anything but a stored pass does.
    pub fn row_fails(row: &Row) -> bool {
        row.cell(0) != Some(PASSES)
    }

    /// The stored form.
    ///
    /// # Errors
    /// If a finding cannot be serialised.
    pub fn to_row(&self) -> Result<Row, JobError> {
        let findings = serde_json::to_string(&self.findings).map_err(JobError::permanent)?;
        Ok([Some(if self.fails() { "fails" } else { PASSES }), Some(findings.as_str())].into_iter().collect())
    }

    /// Reads the stored form.
    ///
    /// # Errors
    /// If the row is not a verdict.
    pub fn from_row(row: &Row) -> Result<Self, JobError> {
        let findings = serde_json::from_str(row.cell(1).unwrap_or_default());
        findings
            .map(Self::new)
            .map_err(|error| JobError::permanent(format!("a stored verdict is damaged: {error}")))
    }
}

/// One validation result. Terms are in N-Triples syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name for people.
    pub rule: String,
    /// The node that does not conform: the entity, or one of its values.
    pub focus_node: String,
    /// The local name of the constraint component.
    pub component: String,
    /// The local name of the severity.
    pub severity: String,
    /// Whether it is severe enough for a gate to hold the entity back.
    pub holds_back: bool,
    /// The path to the value.
    pub path: Option<String>,
    /// The value at fault.
    pub value: Option<String>,
    /// That value for people: a literal's text, or the key that a reference names.
    pub value_text: Option<String>,
    /// The shape that declares the rule.
    pub shape: String,
    /// What is wrong.
    pub message: String,
    /// When the job that first found it started.
    pub first_seen: Timestamp,
}

impl Finding {
    /// Whether both are the same fault, seen at different times. A blank shape's label changes when its file is
    /// edited, so it is no part of that.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.rule, &self.focus_node, &self.component, &self.path, &self.value)
            == (&other.rule, &other.focus_node, &other.component, &other.path, &other.value)
    }
}

/// A check's findings, counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// The entities that a gate holds back.
    pub failing: u64,
    /// The findings of each severity.
    pub by_severity: BTreeMap<String, u64>,
}

impl Tally {
    /// Takes back a verdict that was counted.
    pub fn remove(&mut self, verdict: &Verdict) {
        self.failing = self.failing.saturating_sub(verdict.fails().into());
        for finding in &verdict.findings {
            self.by_severity
                .entry(finding.severity.clone())
                .and_modify(|count| *count = count.saturating_sub(1));
        }
        self.by_severity.retain(|_, count| *count > 0);
    }

    /// Counts one entity's verdict.
    pub fn add(&mut self, verdict: &Verdict) {
        self.failing += u64::from(verdict.fails());
        for finding in &verdict.findings {
            *self.by_severity.entry(finding.severity.clone()).or_default() += 1;
        }
    }
}
