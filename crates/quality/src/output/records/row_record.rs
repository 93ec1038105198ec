//! Builds one validation record about one row.
//!
//! A row may have several records, each for some of its findings. Each has a *slot*, and a new
//! record replaces the one before it in that slot. A *view* here is a type of instance in Cognite
//! Data Fusion.

use std::collections::BTreeSet;

use plimsoll_contract::{Finding, JobError, Record};
use plimsoll_records::Instance;
use serde_json::{Map, Value, json};

use super::violations::describe;
use super::{Recorder, Slot, Subject, Transition, VALIDATION_CONTAINER, is_dqs_constraint, object};
use crate::spec::binding::{BASE, instance_of};

/// What a record says about its row.
struct Report<'a> {
    /// The findings that stand.
    findings: &'a [&'a Finding],
    /// The findings that the record's predecessor had, and that have gone.
    resolved: &'a [&'a Finding],
    /// Whether the row passes, or `None` if the record claims nothing about that.
    passed: Option<bool>,
    summary: String,
}

impl<'a> Report<'a> {
    /// Creates the report. `findings` is `None` if the row's new verdict has no record in this
    /// slot.
    fn new(
        transition: &Transition<'_>,
        findings: Option<&'a [&'a Finding]>,
        resolved: &'a [&'a Finding],
    ) -> Self {
        // Findings that go on under another id are not resolved, and the row does not pass.
        let has_moved = findings.is_none() && has_findings_under_new_id(transition);
        let resolved = if has_moved { &[] } else { resolved };

        // Nothing is claimed about a row that was not validated, unless a finding has gone with it.
        let is_unchecked = transition.after.is_some_and(|verdict| verdict.unchecked);
        let has_verdict = findings.is_some() || (!is_unchecked && !resolved.is_empty());

        let findings = findings.unwrap_or_default();
        let summary = match findings.len() {
            0 if transition.is_deleted => "Deleted".into(),
            0 if has_moved => "Moved to another record".into(),
            0 if !has_verdict => "Not checked".into(),
            0 => "Passed all constraints".into(),
            count => format!("{count} violation(s)"),
        };
        let has_violation = findings.iter().any(|finding| finding.is_violation);
        Self {
            findings,
            resolved,
            passed: has_verdict.then_some(!has_violation),
            summary,
        }
    }

    /// Returns the values that `field` gives for the findings, sorted and each once.
    fn distinct(&self, field: impl Fn(&Finding) -> Option<String>) -> Vec<String> {
        let values = self.findings.iter().filter_map(|finding| field(finding));
        let distinct: BTreeSet<String> = values.collect();
        distinct.into_iter().collect()
    }
}

impl Recorder<'_> {
    /// Returns the new record of one slot of a row.
    ///
    /// `findings` is `None` if the row has left the slot. The record is then marked as the last one
    /// of that slot.
    pub(super) fn row_record(
        &mut self,
        transition: &Transition<'_>,
        slot: &Slot<'_>,
        findings: Option<&[&Finding]>,
        resolved: &[&Finding],
    ) -> Result<Record, JobError> {
        let key = transition.key;
        // The keys of a view are the IRIs of its instances.
        let instance = self.view_style.as_ref().and_then(|_| instance_of(key));
        let space = if self.check.options.use_instance_space {
            slot.space
        } else {
            self.check.record_space()
        };

        let mut record = Record::default();
        record.stream = self.check.record_stream().into();
        record.space = space.into();
        record.container = VALIDATION_CONTAINER.into();
        record.external_id = external_id(slot, key, instance.as_ref());
        record.subject = key.into();
        record.is_closing = findings.is_none();

        let report = Report::new(transition, findings, resolved);
        let rule_id = rule_id(&slot.subject, report.findings, resolved);
        let focus_node = self.focus_node(&slot.subject, key, instance);
        let focus_instance = self.tables.instance(slot.space, key);
        record.properties = self.report_properties(report)?;
        record.properties.extend(object([
            ("ruleSetId", slot.rule_set.into()),
            ("ruleSetVersion", self.rule_set_version.into()),
            ("jobRunId", self.job_run_id.to_string().into()),
            ("dataDomainExternalId", self.check.domain().cloned().into()),
            ("validationType", "single_violation".into()),
            ("ruleId", rule_id.into()),
            ("focusNode", focus_node.into()),
            ("focusNodeInstance", focus_instance.into()),
        ]));

        if let Some(style) = &self.view_style {
            style.restyle_record(&mut record, &slot.subject);
        }
        Ok(record)
    }

    /// Returns a record's `focusNode`. For a view's instance its parts are not percent-encoded,
    /// except in a uniqueness record.
    fn focus_node(&self, subject: &Subject, key: &str, instance: Option<Instance>) -> String {
        if let Some(instance) = instance
            && !matches!(subject, Subject::Unique(_))
        {
            return format!("{BASE}{}/{}", instance.space, instance.external_id);
        }
        self.tables.checked_entity(key).as_ref().text().into()
    }

    /// Returns the properties that state the row's verdict and findings.
    fn report_properties(&mut self, report: Report<'_>) -> Result<Map<String, Value>, JobError> {
        let findings = report.findings;
        let severities = findings.iter().map(|finding| finding.severity.as_str());
        let constraints = findings.iter().map(|finding| self.constraint_id(finding));
        let constraints: Value = constraints.collect();
        let names = report.distinct(|finding| self.constraint_name(finding));
        let shapes = report.distinct(|finding| finding.named_shape.clone());
        let dimensions = report.distinct(|finding| finding.dimension.clone());
        Ok(object([
            ("passedValidation", report.passed.into()),
            ("resultSeverity", severities.collect()),
            ("failedConstraints", constraints),
            ("failedConstraintNames", names.into()),
            ("sourceShape", null_if_empty(shapes)),
            ("dimensions", null_if_empty(dimensions)),
            ("validationReport", self.validation_report(report)?),
        ]))
    }

    /// Returns the property `validationReport`, which describes each finding in full.
    fn validation_report(&mut self, report: Report<'_>) -> Result<Value, JobError> {
        let mut violations = Vec::with_capacity(report.findings.len());
        for finding in report.findings {
            violations.push(self.describe_standing(finding)?);
        }
        let mut resolved = Vec::with_capacity(report.resolved.len());
        for finding in report.resolved {
            let mut description = describe(finding);
            description.insert("resolvedAt".into(), json!(self.now));
            resolved.push(description);
        }
        Ok(Value::Object(object([
            ("violationCount", violations.len().into()),
            ("violations", violations.into()),
            ("summary", report.summary.into()),
            ("resolved", null_if_empty(resolved)),
        ])))
    }
}

fn has_findings_under_new_id(transition: &Transition<'_>) -> bool {
    let Some((before, after)) = transition.before.zip(transition.after) else {
        return false;
    };
    before.record_id_parts != after.record_id_parts && !after.findings.is_empty()
}

/// Returns a record's id. A view's row goes by the external id of its instance.
fn external_id(slot: &Slot<'_>, key: &str, instance: Option<&Instance>) -> String {
    let subject = match &slot.subject {
        Subject::Shapes => String::new(),
        Subject::Edges(property) => format!("edge_{property}_"),
        Subject::Unique(property) => format!("unique_{property}_"),
    };
    let name = instance.map_or(key, |instance| &instance.external_id);
    let mut id = format!("dq_{}_{subject}{}_{name}", slot.rule_set, slot.space);
    if let Some(suffix) = slot.suffix {
        id.push('_');
        id.push_str(suffix);
    }
    id
}

/// Returns a record's `ruleId`, which it has only for an edge rule or a uniqueness rule.
fn rule_id(subject: &Subject, findings: &[&Finding], resolved: &[&Finding]) -> Option<String> {
    let mut findings = findings.iter();
    if let Some(finding) = findings.find(|finding| is_dqs_constraint(&finding.component)) {
        return Some(finding.rule.clone());
    }
    match subject {
        Subject::Shapes => None,
        Subject::Edges(property) => Some(format!("edge_exists_{property}")),
        Subject::Unique(_) => resolved.first().map(|finding| finding.rule.clone()),
    }
}

fn null_if_empty<T: Into<Value>>(values: Vec<T>) -> Value {
    if values.is_empty() {
        return Value::Null;
    }
    values.into()
}
