//! Validation results, as a check stores them.

use plimsoll_contract::{Finding, Row, Timestamp, Verdict};
use plimsoll_rdf::Term;
use plimsoll_shacl::{Path, Severity, ValidationResult};

use crate::check::Check;

impl Check {
    /// `before` is the entity's last verdict. A finding that it had too keeps its `first_seen`.
    pub(crate) fn verdict(
        &self,
        results: &[ValidationResult],
        before: Option<&Row>,
        now: Timestamp,
    ) -> Verdict {
        // The node may have been something other than a check.
        let before = before.and_then(|row| Verdict::from_row(row).ok()).unwrap_or_default();
        let findings = results.iter().map(|result| {
            let mut finding = self.finding(result);
            let earlier = before.findings.iter().find(|earlier| earlier.is_same(&finding));
            finding.first_seen = earlier.map_or(now, |earlier| earlier.first_seen);
            finding
        });
        Verdict::new(findings.collect())
    }

    fn finding(&self, result: &ValidationResult) -> Finding {
        let rule = result.rule();
        let unnamed = || {
            let about = match result.path() {
                Some(Path::Predicate(iri)) => self.namespace.text(Term::Iri(iri)).into_owned(),
                Some(path) => path.shorten(self.shapes.prefixes()),
                None if rule.shape().is_iri() => self.namespace.text(rule.shape()).into_owned(),
                None => "row".into(),
            };
            format!("{about} {}", rule.component_name().trim_end_matches("ConstraintComponent"))
        };
        let mut finding = Finding::default();
        finding.rule = rule.name().map_or_else(unnamed, String::from);
        finding.focus_node = result.focus_node().to_string();
        finding.component = rule.component_name().into();
        finding.severity = rule.severity().to_string();
        finding.holds_back = *rule.severity() == Severity::Violation;
        finding.path = result.path().map(Path::to_string);
        finding.value = result.value().map(|value| value.to_string());
        finding.value_text = result.value().map(|value| self.namespace.text(value).into());
        finding.shape = rule.shape().to_string();
        finding.message = result.message().into();
        finding
    }
}
