//! One result of validating an entity, and an operator's acceptance of it.
//!
//! *Store format 1* is the first version of the store's format, whose data can still be read.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// One SHACL validation result. Its RDF terms are in N-Triples syntax.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the rule, as it is shown to people.
    pub rule: String,
    /// A hash of what the constraint says. It tells apart rules that share a name.
    pub fingerprint: String,
    /// The RDF node that does not conform: the entity, or one of its values.
    pub focus_node: String,
    /// The rule's quality dimension, from its `dq:dimension`.
    pub dimension: Option<String>,
    /// The IRI of the constraint component.
    pub component: String,
    /// The local name of the severity, such as `Warning`.
    pub severity: String,
    /// Whether the severity is `sh:Violation`.
    pub is_violation: bool,
    /// The property path from the focus node to the value.
    pub path: Option<String>,
    /// The name of the column, if the path is a single column.
    pub column: Option<String>,
    /// The value that breaks the rule.
    pub value: Option<String>,
    /// That value as it is shown to people: a literal's text, or the key that a reference names.
    pub value_text: Option<String>,
    /// The shape that declares the rule.
    pub shape: String,
    /// That shape's IRI. For a shape that is a blank node, it is the IRI of the shape whose target
    /// led to it.
    pub named_shape: Option<String>,
    /// What is wrong, in words.
    pub message: String,
    /// The start of the job that first reported the finding.
    pub first_seen: Timestamp,
    /// The acceptance, if an operator has accepted this violation.
    pub accepted: Option<Acceptance>,
    /// The values and the rule that the acceptance was given for, in a form that only the check
    /// reads. A finding from store format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted_for: Option<serde_json::Value>,
    /// For the finding of a query, a hash of the rows that the query returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query_rows: Option<String>,
}

impl Finding {
    /// Whether the finding makes its entity fail: it is a violation that nobody has accepted.
    pub fn is_blocking(&self) -> bool {
        self.is_violation && self.accepted.is_none()
    }

    /// Returns the local name of the constraint component, or its whole IRI if it has none.
    pub fn component_name(&self) -> &str {
        match self.component.rsplit(['#', '/', ':']).next() {
            Some(name) if !name.is_empty() => name,
            _ => &self.component,
        }
    }

    /// Returns the fields that are equal when two jobs report the same problem.
    ///
    /// The shape is not among them, since the label of a shape that is a blank node changes when
    /// its file is edited.
    pub fn identity(&self) -> [Option<&str>; 6] {
        [
            Some(self.rule.as_str()),
            Some(self.fingerprint.as_str()),
            Some(self.focus_node.as_str()),
            Some(self.severity.as_str()),
            self.path.as_deref(),
            self.value.as_deref(),
        ]
    }
}

/// An operator's decision to live with a violation, so that gates let its entity through.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Acceptance {
    /// The operator's reason.
    pub reason: String,
    /// When the acceptance stops counting, if it ever does.
    pub expires_at: Option<Timestamp>,
}

impl Acceptance {
    /// Creates an acceptance from its fields.
    pub fn new(reason: impl Into<String>, expires_at: Option<Timestamp>) -> Self {
        Self {
            reason: reason.into(),
            expires_at,
        }
    }
}
