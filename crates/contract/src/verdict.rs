//! A check's verdict on one entity, and the row that it is stored as.
//!
//! Verdicts are the dataset of their check, so they are versioned and committed like any other
//! rows. An entity that has no entry there passes.

use crate::{Finding, JobError, Record, Row, Timestamp};

// The columns of a stored verdict, in the order in which `Verdict::to_row` writes them.
const STATUS_COLUMN: usize = 0;
const FINDINGS_COLUMN: usize = 1;
const RULE_SET_COLUMN: usize = 2;
const SPACE_COLUMN: usize = 3;
const PARTITION_COLUMN: usize = 4;
const RESULTS_COLUMN: usize = 5;
const SUFFIX_COLUMN: usize = 6;

/// What a check found out about one entity.
///
/// A check's dataset holds a verdict, under the entity's key, for each entity that has findings or
/// rule results, or that was not checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The findings, in a stable order.
    pub findings: Vec<Finding>,
    /// Whether the entity is outside the check's instance spaces, and so was not validated.
    pub unchecked: bool,
    /// What the ids of the entity's records are made from.
    pub record_id_parts: RecordIdParts,
    /// The start of the entity's partition.
    pub partition: Option<Timestamp>,
    /// What the rules infer from the entity, as records that have no run id or time yet.
    pub results: Vec<Record>,
}

impl Verdict {
    /// The key of the verdict on a dataset as a whole.
    pub const DATASET_KEY: &str = "(dataset)";

    /// The constraint component of the findings about a dataset as a whole.
    pub const DATASET_COMPONENT: &str = "urn:plimsoll:DatasetConstraintComponent";

    /// Creates the verdict on an entity that was checked, and is in no partition.
    pub fn new(findings: Vec<Finding>, record_id_parts: RecordIdParts) -> Self {
        Self {
            findings,
            unchecked: false,
            record_id_parts,
            partition: None,
            results: Vec::new(),
        }
    }

    /// Returns what the verdict means to a gate.
    pub fn status(&self) -> VerdictStatus {
        if self.unchecked {
            VerdictStatus::Unchecked
        } else if self.findings.iter().any(Finding::is_blocking) {
            VerdictStatus::Fails
        } else {
            VerdictStatus::Passes
        }
    }

    /// Says in words why a gate stops the entity.
    pub fn reasons(&self) -> String {
        if self.unchecked {
            return "outside the check's instance spaces".into();
        }
        let blocking = self.findings.iter().filter(|finding| finding.is_blocking());
        let reasons: Vec<String> = blocking.map(describe_finding).collect();
        reasons.join("; ")
    }

    /// Converts the verdict to its stored form.
    ///
    /// # Errors
    /// Fails if a finding or a result cannot be serialised.
    pub fn to_row(&self) -> Result<Row, JobError> {
        let findings = serde_json::to_string(&self.findings).map_err(JobError::permanent)?;
        let partition = self.partition.map(|start| start.to_string());
        let results = if self.results.is_empty() {
            None
        } else {
            Some(serde_json::to_string(&self.results).map_err(JobError::permanent)?)
        };

        let cells = [
            Some(self.status().as_stored()),
            Some(findings.as_str()),
            Some(self.record_id_parts.rule_set.as_str()),
            Some(self.record_id_parts.space.as_str()),
            partition.as_deref(),
            results.as_deref(),
            self.record_id_parts.suffix.as_deref(),
        ];
        Ok(cells.into_iter().collect())
    }

    /// Reads the stored form of a verdict.
    ///
    /// # Errors
    /// Fails if the row's findings or results cannot be decoded.
    pub fn from_row(row: &Row) -> Result<Self, JobError> {
        let text_in = |column| row.cell(column).unwrap_or_default();
        let damaged = |error| JobError::permanent(format!("a stored verdict is damaged: {error}"));

        let findings = serde_json::from_str(text_in(FINDINGS_COLUMN)).map_err(damaged)?;
        let results = match row.cell(RESULTS_COLUMN) {
            Some(json) => serde_json::from_str(json).map_err(damaged)?,
            None => Vec::new(),
        };
        let mut record_id_parts =
            RecordIdParts::new(text_in(RULE_SET_COLUMN), text_in(SPACE_COLUMN));
        record_id_parts.suffix = row.cell(SUFFIX_COLUMN).map(String::from);
        // An unreadable start counts as no partition. A gate then counts the row against every
        // partition.
        let partition = row
            .cell(PARTITION_COLUMN)
            .and_then(|start| start.parse().ok());

        Ok(Self {
            findings,
            unchecked: VerdictStatus::from_row(row) == VerdictStatus::Unchecked,
            record_id_parts,
            partition,
            results,
        })
    }
}

fn describe_finding(finding: &Finding) -> String {
    let Finding { rule, message, .. } = finding;
    match &finding.value_text {
        Some(value) => format!("{rule}: {message} (found {value})"),
        None => format!("{rule}: {message}"),
    }
}

/// What a verdict means to a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VerdictStatus {
    /// The entity has no violation, or only accepted ones.
    Passes,
    /// The entity has a violation that nobody has accepted.
    Fails,
    /// Nothing is known about the entity, so no gate lets it through.
    Unchecked,
}

impl VerdictStatus {
    /// Reads the status of a stored verdict, without decoding its findings.
    ///
    /// A row with no readable status counts as unchecked, so that a gate fails closed.
    pub fn from_row(row: &Row) -> Self {
        let stored = row.cell(STATUS_COLUMN);
        if stored == Some(Self::Passes.as_stored()) {
            Self::Passes
        } else if stored == Some(Self::Fails.as_stored()) {
            Self::Fails
        } else {
            Self::Unchecked
        }
    }

    fn as_stored(self) -> &'static str {
        match self {
            Self::Passes => "passes",
            Self::Fails => "fails",
            Self::Unchecked => "unchecked",
        }
    }
}

/// What the ids of an entity's records are made from, in addition to the entity's key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordIdParts {
    /// The id of the rule set that the entity was validated with.
    pub rule_set: String,
    /// The entity's instance space.
    pub space: String,
    /// Text that ends each id, if the ids could otherwise be those of another entity.
    pub suffix: Option<String>,
}

impl RecordIdParts {
    /// Creates the parts of ids that need no suffix.
    pub fn new(rule_set: impl Into<String>, space: impl Into<String>) -> Self {
        Self {
            rule_set: rule_set.into(),
            space: space.into(),
            suffix: None,
        }
    }
}
