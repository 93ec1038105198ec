//! Validation results, as a check stores them.

use plimsoll_contract::{Finding, MalformedRow, Timestamp};
use plimsoll_rdf::Term;
use plimsoll_shacl::{Path, Rule, Severity, ValidationResult};

use crate::spec::Check;

impl Check {
    /// Its `sh:name`, or else what it is about and its component.
    pub(crate) fn rule_name(&self, rule: &Rule) -> String {
        let unnamed = || {
            let about = match rule.path() {
                Some(Path::Predicate(iri)) => self.namespace.text(Term::Iri(iri)).into_owned(),
                Some(path) => path.shorten(self.shapes.prefixes()),
                None if rule.shape().is_iri() => self.namespace.text(rule.shape()).into_owned(),
                None => "row".into(),
            };
            format!(
                "{about} {}",
                rule.component_name()
                    .trim_end_matches("ConstraintComponent")
            )
        };
        rule.name().map_or_else(unnamed, String::from)
    }

    pub(crate) fn finding(&self, result: &ValidationResult, now: Timestamp) -> Finding {
        let (rule, mut finding) = (result.rule(), Finding::default());
        finding.rule = self.rule_name(rule);
        finding.fingerprint = format!("{:x}", rule.fingerprint());
        finding.dimension = rule.dimension().map(String::from);
        finding.focus_node = result.focus_node().to_string();
        finding.component = rule.component().into();
        finding.severity = rule.severity().to_string();
        finding.is_violation = *rule.severity() == Severity::Violation;
        // A column that a line reads as another type is still that column.
        let predicate = if let Some(Path::Predicate(iri)) = result.path() {
            iri.split('?')
                .next()
                .filter(|own| own.starts_with(self.namespace.as_str()))
        } else {
            None
        };
        let is_reading = matches!(result.path(), Some(Path::Predicate(iri)) if self.generated.readings.contains_key(iri));
        finding.path = predicate
            .filter(|_| is_reading)
            .map(|own| Term::Iri(own).to_string())
            .or_else(|| result.path().map(Path::to_string));
        finding.column = predicate.map(|own| self.namespace.text(Term::Iri(own)).into());
        finding.value = result.value().map(|value| value.to_string());
        finding.value_text = result
            .value()
            .map(|value| self.namespace.text(value).into());
        finding.shape = rule.shape().to_string();
        let named = [rule.shape(), result.targeting_shape()]
            .into_iter()
            .find(Term::is_iri);
        finding.named_shape = named.map(|shape| shape.text().into());
        finding.message = result.message().into();
        finding.first_seen = now;
        finding
    }
}

pub(crate) fn malformed(flaw: &MalformedRow, focus: &Term, now: Timestamp) -> Finding {
    let mut finding = Finding::default();
    finding.rule = flaw.rule().into();
    finding.component = MalformedRow::COMPONENT.into();
    (finding.focus_node, finding.shape) = (
        focus.to_string(),
        Term::Iri(MalformedRow::COMPONENT).to_string(),
    );
    (finding.severity, finding.is_violation) = (Severity::Violation.to_string(), true);
    (finding.value, finding.value_text) = (
        Some(Term::string(&flaw.text).to_string()),
        Some(flaw.text.clone()),
    );
    (finding.message, finding.first_seen) = (format!("{}: {}", flaw.place(), flaw.cause), now);
    finding
}
