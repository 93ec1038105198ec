use serde::{Deserialize, Serialize};

use crate::{JobError, Record, Row, Timestamp};

/// What a check found wrong with one entity.
///
/// A check's dataset holds one, under the entity's key, for each entity that has findings or rule results, or was not checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The findings, in a stable order.
    pub findings: Vec<Finding>,
    /// Whether the entity is outside the check's instance spaces.
    pub unchecked: bool,
    /// Where its records go.
    pub filing: Filing,
    /// The start of the entity's partition.
    pub partition: Option<Timestamp>,
    /// What the rules derive from it, as records without a run or a time.
    pub results: Vec<Record>,
}

/// What the ids of an entity's records are made from, beside its key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filing {
    /// The rule set's id.
    pub rule_set: String,
    /// The entity's instance space.
    pub space: String,
    /// How the ids end, if they could otherwise be those of another entity.
    pub suffix: Option<String>,
}

impl Filing {
    /// The filing of an entity in a space, under a rule set.
    pub fn new(rule_set: impl Into<String>, space: impl Into<String>) -> Self {
        Self {
            rule_set: rule_set.into(),
            space: space.into(),
            suffix: None,
        }
    }
}

/// What a verdict means to a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// Nothing holds the entity back.
    Passes,
    /// It has a violation that nobody has accepted.
    Fails,
    /// Nothing is known about it, so no gate lets it through.
    Unchecked,
}

impl Standing {
    /// Of the verdict stored as `row`, without reading its findings.
    pub fn of(row: &Row) -> Self {
        [Self::Passes, Self::Fails]
            .into_iter()
            .find(|own| row.cell(0) == Some(own.word()))
            .unwrap_or(Self::Unchecked)
    }

    fn word(self) -> &'static str {
        match self {
            Self::Passes => "passes",
            Self::Fails => "fails",
            Self::Unchecked => "unchecked",
        }
    }
}

impl Verdict {
    /// The key of the verdict on a dataset as a whole.
    pub const WHOLE: &str = "(dataset)";
    /// The constraint component of its findings.
    pub const WHOLE_COMPONENT: &str = "urn:plimsoll:DatasetConstraintComponent";

    /// A verdict of these findings.
    pub fn new(findings: Vec<Finding>, filing: Filing) -> Self {
        Self {
            findings,
            unchecked: false,
            filing,
            partition: None,
            results: Vec::new(),
        }
    }

    /// What it means to a gate.
    pub fn standing(&self) -> Standing {
        if self.unchecked {
            Standing::Unchecked
        } else if self.findings.iter().any(Finding::holds_back) {
            Standing::Fails
        } else {
            Standing::Passes
        }
    }

    /// Why a gate holds the entity back, in words.
    pub fn reasons(&self) -> String {
        if self.unchecked {
            return "outside the check's instance spaces".into();
        }
        let reason = |finding: &Finding| {
            let value = finding
                .value_text
                .as_ref()
                .map(|value| format!(" (found {value})"))
                .unwrap_or_default();
            format!("{}: {}{value}", finding.rule, finding.message)
        };
        Vec::from_iter(
            self.findings
                .iter()
                .filter(|finding| finding.holds_back())
                .map(reason),
        )
        .join("; ")
    }

    /// The stored form.
    ///
    /// # Errors
    /// If a finding cannot be serialised.
    pub fn to_row(&self) -> Result<Row, JobError> {
        let findings = serde_json::to_string(&self.findings).map_err(JobError::permanent)?;
        let partition = self.partition.map(|start| start.to_string());
        let cells = [
            self.standing().word(),
            &findings,
            &self.filing.rule_set,
            &self.filing.space,
        ]
        .map(Some);
        let results = (!self.results.is_empty())
            .then(|| serde_json::to_string(&self.results))
            .transpose()
            .map_err(JobError::permanent)?;
        let optional = [
            partition.as_deref(),
            results.as_deref(),
            self.filing.suffix.as_deref(),
        ];
        Ok(cells.into_iter().chain(optional).collect())
    }

    /// Reads the stored form.
    ///
    /// # Errors
    /// If the row is not a verdict.
    pub fn from_row(row: &Row) -> Result<Self, JobError> {
        let [findings, rule_set, space] = [1, 2, 3].map(|cell| row.cell(cell).unwrap_or_default());
        let damaged = |error| JobError::permanent(format!("a stored verdict is damaged: {error}"));
        Ok(Self {
            findings: serde_json::from_str(findings).map_err(damaged)?,
            results: row
                .cell(5)
                .map_or(Ok(Vec::new()), serde_json::from_str)
                .map_err(damaged)?,
            unchecked: Standing::of(row) == Standing::Unchecked,
            filing: Filing {
                suffix: row.cell(6).map(String::from),
                ..Filing::new(rule_set, space)
            },
            partition: row.cell(4).and_then(|start| start.parse().ok()),
        })
    }
}

/// Someone's decision to live with a violation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acceptance {
    /// Why.
    pub reason: String,
    /// When it stops counting.
    pub expires_at: Option<Timestamp>,
}

impl Acceptance {
    /// An acceptance.
    pub fn new(reason: impl Into<String>, expires_at: Option<Timestamp>) -> Self {
        Self {
            reason: reason.into(),
            expires_at,
        }
    }
}

/// One validation result. Terms are in N-Triples syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's name for people.
    pub rule: String,
    /// Stands for what the constraint says, since rules may share a name.
    pub fingerprint: String,
    /// The node that does not conform: the entity, or one of its values.
    pub focus_node: String,
    /// The rule's `dq:dimension`.
    pub dimension: Option<String>,
    /// The IRI of the constraint component.
    pub component: String,
    /// The local name of the severity.
    pub severity: String,
    /// Whether the severity is `sh:Violation`.
    pub is_violation: bool,
    /// The path to the value.
    pub path: Option<String>,
    /// The column that it is, if it is one.
    pub column: Option<String>,
    /// The value at fault.
    pub value: Option<String>,
    /// That value for people: a literal's text, or the key that a reference names.
    pub value_text: Option<String>,
    /// The shape that declares the rule.
    pub shape: String,
    /// That shape's IRI, or if it is blank that of the shape whose target led to it.
    pub named_shape: Option<String>,
    /// What is wrong.
    pub message: String,
    /// When the job that first found it started.
    pub first_seen: Timestamp,
    /// Set while it is part of a baseline.
    pub accepted: Option<Acceptance>,
    /// What that acceptance was given for, in a form that only the check reads. A store of format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_for: Option<serde_json::Value>,
    /// For the finding of a query, stands for the rows that it returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query_rows: Option<String>,
}

impl Finding {
    /// Whether a gate holds the entity back for it.
    pub fn holds_back(&self) -> bool {
        self.is_violation && self.accepted.is_none()
    }

    /// The local name of the constraint component.
    pub fn component_name(&self) -> &str {
        let name = self.component.rsplit(['#', '/', ':']).next();
        name.filter(|name| !name.is_empty())
            .unwrap_or(&self.component)
    }

    /// What is equal for the same fault at different times. A blank shape's label changes when its file is edited,
    /// so it is no part of that.
    pub fn identity(&self) -> [Option<&str>; 6] {
        let [rule, fingerprint, focus, severity] = [
            &self.rule,
            &self.fingerprint,
            &self.focus_node,
            &self.severity,
        ]
        .map(|text| Some(text.as_str()));
        [
            rule,
            fingerprint,
            focus,
            severity,
            self.path.as_deref(),
            self.value.as_deref(),
        ]
    }
}
