//! Rows that a source could not load. They are kept with the schema, for a check to report.

use serde::{Deserialize, Serialize};

use crate::Window;

/// A row of a source that is left out of its dataset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MalformedRow {
    /// The file that the row is in.
    pub file: String,
    /// The line on which the row starts.
    pub line: u64,
    /// What is wrong with the row, in words.
    pub cause: String,
    /// The start of the row, as it was written.
    pub text: String,
    /// The key that the row seems to have.
    pub key: Option<String>,
    /// Why the row is left out.
    #[serde(default)]
    pub kind: MalformedKind,
    /// How many earlier malformed rows have the same file and line, as JSON records can.
    #[serde(default)]
    pub ordinal: u32,
    /// The range of time that the source was fetching. Fetching it again replaces this row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

impl MalformedRow {
    /// The constraint component of the finding that a check reports for a malformed row.
    pub const COMPONENT: &str = "urn:plimsoll:WellFormedRowConstraintComponent";

    /// Returns `FILE:LINE`, which is the key of the row's verdict.
    ///
    /// Further rows on the same line are `FILE:LINE#2`, and so on.
    pub fn location(&self) -> String {
        match self.ordinal {
            0 => format!("{}:{}", self.file, self.line),
            earlier => format!("{}:{}#{}", self.file, self.line, earlier + 1),
        }
    }

    /// Returns the name of the rule under which a check reports the row.
    pub fn rule(&self) -> &'static str {
        match self.kind {
            MalformedKind::Malformed => "malformed row",
            MalformedKind::MissingKey => "missing key",
            MalformedKind::RepeatedKey => "repeated key",
        }
    }
}

/// Why a row is left out of its dataset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MalformedKind {
    /// The row cannot be split into its cells.
    #[default]
    Malformed,
    /// A column of the row's key has no value.
    MissingKey,
    /// Another row has the same key, and other values.
    RepeatedKey,
}
