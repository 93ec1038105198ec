//! The severities of validation results, and their order.

use std::fmt;

use crate::vocab::{SH, local_name};

/// How much a result matters. A severity is displayed as its local name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// `sh:Trace`. Data with such a result still conforms.
    Trace,
    /// `sh:Debug`. Data with such a result still conforms.
    Debug,
    /// `sh:Info`.
    Info,
    /// `sh:Warning`.
    Warning,
    /// `sh:Violation`, the default.
    Violation,
    /// Any other IRI. Its meaning is unknown, so it counts as being as severe as a violation.
    Other(String),
}

impl Severity {
    pub(crate) fn from_iri(iri: &str) -> Self {
        match iri.strip_prefix(SH) {
            Some("Trace") => Self::Trace,
            Some("Debug") => Self::Debug,
            Some("Info") => Self::Info,
            Some("Warning") => Self::Warning,
            Some("Violation") => Self::Violation,
            _ => Self::Other(iri.into()),
        }
    }

    pub(crate) fn iri(&self) -> String {
        match self {
            Self::Other(iri) => iri.clone(),
            standard => format!("{SH}{standard}"),
        }
    }

    /// Returns whether this is as severe as `other`, or more so.
    pub fn is_at_least(&self, other: &Self) -> bool {
        self.rank() >= other.rank()
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Trace => 0,
            Self::Debug => 1,
            Self::Info => 2,
            Self::Warning => 3,
            Self::Violation | Self::Other(_) => 4,
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Trace => "Trace",
            Self::Debug => "Debug",
            Self::Info => "Info",
            Self::Warning => "Warning",
            Self::Violation => "Violation",
            Self::Other(iri) => local_name(iri),
        })
    }
}
