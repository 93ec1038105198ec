//! The report as JSON, written without a copy of it.

use plimsoll::shacl::{Report, ValidationResult};
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(super) struct ReportJson<'a> {
    conforms: bool,
    #[serde(serialize_with = "results")]
    results: &'a [ValidationResult],
}

impl<'a> ReportJson<'a> {
    pub(super) fn new(report: &'a Report) -> Self {
        Self {
            conforms: report.conforms(),
            results: report.results(),
        }
    }
}

#[derive(Serialize)]
struct ResultJson<'a> {
    focus_node: String,
    component: &'a str,
    severity: String,
    path: Option<String>,
    value: Option<String>,
    shape: String,
    message: &'a str,
    #[serde(serialize_with = "results", skip_serializing_if = "<[_]>::is_empty")]
    details: &'a [ValidationResult],
}

fn results<S: Serializer>(results: &[ValidationResult], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(results.iter().map(|result| ResultJson {
        focus_node: result.focus_node().to_string(),
        component: result.rule().component_name(),
        severity: result.rule().severity().to_string(),
        path: result.path().map(ToString::to_string),
        value: result.value().map(|value| value.to_string()),
        shape: result.rule().shape().to_string(),
        message: result.message(),
        details: result.details(),
    }))
}
