//! The JSON form of a validation report.
//!
//! A report can be large, so each result is converted as it is written.

use plimsoll_shacl::ValidationResult;
use serde::{Serialize, Serializer};

use super::Validation;

impl Serialize for Validation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let report = ReportJson {
            conforms: self.report.conforms(),
            results: self.report.results(),
        };
        report.serialize(serializer)
    }
}

#[derive(Serialize)]
struct ReportJson<'a> {
    conforms: bool,
    #[serde(serialize_with = "serialize_results")]
    results: &'a [ValidationResult],
}

/// One result, with its terms in N-Triples syntax.
#[derive(Serialize)]
struct ResultJson<'a> {
    focus_node: String,
    component: &'a str,
    severity: String,
    path: Option<String>,
    value: Option<String>,
    shape: String,
    message: &'a str,
    /// The results of nested shapes that explain this one.
    #[serde(
        serialize_with = "serialize_results",
        skip_serializing_if = "<[_]>::is_empty"
    )]
    details: &'a [ValidationResult],
}

impl<'a> ResultJson<'a> {
    fn new(result: &'a ValidationResult) -> Self {
        let rule = result.rule();
        Self {
            focus_node: result.focus_node().to_string(),
            component: rule.component_name(),
            severity: rule.severity().to_string(),
            path: result.path().map(ToString::to_string),
            value: result.value().map(|value| value.to_string()),
            shape: rule.shape().to_string(),
            message: result.message(),
            details: result.details(),
        }
    }
}

fn serialize_results<S: Serializer>(
    results: &[ValidationResult],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(results.iter().map(ResultJson::new))
}
