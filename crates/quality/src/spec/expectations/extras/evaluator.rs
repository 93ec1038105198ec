//! Evaluates one assertion after another over the whole dataset, and makes their findings.
//!
//! Row counts are checked here. Freshness and queries have separate modules.
//!
//! An *expectation* is a one-line check in the project file. It makes one or more *assertions*,
//! each of which is one rule. The *tally* is the summary of a check's verdicts that is stored with
//! each job's outcome.

use std::collections::BTreeMap;

use plimsoll_contract::{Digest, Finding, JobError, Tally, Timestamp, Verdict};
use plimsoll_graph::Tolerance;
use plimsoll_handler::{InputReader, JobContext, Namespace};
use plimsoll_invalidation::Zone;
use plimsoll_rdf::Term;

use super::{Memory, QUERY_COMPONENT};
use crate::spec::expectations::assertion::{Assertion, Bounds};
use crate::spec::expectations::options::Severity;
use crate::spec::expectations::{Expectations, ParsedExpectation};

/// Collects the findings of one job's assertions that are not SHACL.
pub(super) struct Evaluator<'a> {
    pub(super) job: &'a JobContext,
    /// The checked dataset.
    pub(super) input: &'a InputReader,
    namespace: &'a Namespace,
    pub(super) zone: &'a Zone,
    pub(super) now: Timestamp,
    /// The tally of the check's last successful job.
    pub(super) previous: Tally,
    /// What this job leaves in the tally for the next one.
    pub(super) memory: Memory,
    /// The findings so far, by the key of their row.
    pub(super) findings: BTreeMap<String, Vec<Finding>>,
}

/// How the data fails an assertion.
pub(super) struct Failure {
    /// What was found, such as the number of rows.
    pub(super) value: Option<String>,
    /// The finding's message, unless the expectation gives one.
    pub(super) message: String,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        expectations: &'a Expectations,
        job: &'a JobContext,
        namespace: &'a Namespace,
        now: Timestamp,
    ) -> Result<Self, JobError> {
        let input = job.input(&expectations.dataset)?;
        let last_success = job.details().node_state()?.last_success;
        let previous = last_success.and_then(|success| success.outcome.tally);
        Ok(Self {
            job,
            input,
            namespace,
            zone: &expectations.zone,
            now,
            previous: previous.unwrap_or_default(),
            memory: Memory::default(),
            findings: BTreeMap::new(),
        })
    }

    /// Evaluates an assertion and adds its findings. One that becomes SHACL is skipped.
    pub(super) fn evaluate(
        &mut self,
        expectation: &ParsedExpectation,
        assertion: &Assertion,
    ) -> Result<(), JobError> {
        let failure = match assertion {
            Assertion::RowCount(bounds) => self.check_row_count(bounds),
            Assertion::VolumeChange(limit) => self.check_volume(expectation, limit),
            Assertion::Freshness { column, within } => {
                self.check_freshness(expectation, column, *within)?
            }
            Assertion::Query => return self.run_query(expectation),
            Assertion::Required { .. }
            | Assertion::Unique { .. }
            | Assertion::Value { .. }
            | Assertion::Compare(_) => None,
        };
        if let Some(failure) = failure {
            let finding = self.finding(expectation, assertion, Verdict::DATASET_KEY, failure);
            self.add(Verdict::DATASET_KEY, finding);
        }
        Ok(())
    }

    /// Returns the finding that the row with this key, or the whole dataset, fails an assertion.
    pub(super) fn finding(
        &self,
        expectation: &ParsedExpectation,
        assertion: &Assertion,
        key: &str,
        failure: Failure,
    ) -> Finding {
        let options = &expectation.options;
        let component = if key == Verdict::DATASET_KEY {
            Verdict::DATASET_COMPONENT
        } else {
            QUERY_COMPONENT
        };

        let mut finding = Finding::default();
        finding.rule = expectation.rule_name(assertion);
        finding.fingerprint = fingerprint(expectation, assertion, &failure);
        finding.dimension = Some(expectation.dimension(assertion));
        finding.component = component.into();
        finding.shape = Term::Iri(component).to_string();
        finding.severity = options.severity.name().into();
        finding.is_violation = options.severity == Severity::Violation;

        finding.focus_node = self.namespace.entity(self.input.name(), key).to_string();
        if let Assertion::Freshness { column, .. } = assertion {
            finding.column = Some(column.clone());
        }
        if let Some(value) = failure.value {
            finding.value = Some(Term::string(&value).to_string());
            finding.value_text = Some(value);
        }
        finding.message = options.message.clone().unwrap_or(failure.message);
        finding.first_seen = self.now;
        finding
    }

    pub(super) fn add(&mut self, key: &str, finding: Finding) {
        self.findings.entry(key.into()).or_default().push(finding);
    }

    fn check_row_count(&self, bounds: &Bounds<u64>) -> Option<Failure> {
        let count = self.input.size();
        let allowed = bounds.min.unwrap_or(0)..=bounds.max.unwrap_or(u64::MAX);
        if allowed.contains(&count) {
            return None;
        }
        Some(Failure {
            value: Some(count.to_string()),
            message: format!("must have {bounds} rows"),
        })
    }

    fn check_volume(
        &mut self,
        expectation: &ParsedExpectation,
        limit: &Tolerance,
    ) -> Option<Failure> {
        let count = self.input.size();
        let baseline = self.baseline_volume();
        self.memory.baseline_volume = Some(baseline);
        if baseline == 0 || limit.allows(count.abs_diff(baseline), baseline) {
            return None;
        }

        if expectation.options.severity == Severity::Violation {
            self.memory.is_volume_anomalous = true;
        }
        Some(Failure {
            value: Some(count.to_string()),
            message: format!("must not differ by more than {limit} from {baseline} rows"),
        })
    }

    /// Returns the row count that `volume_change` compares with.
    ///
    /// That is the last count that was let through, so a second load as bad as the first fails too.
    fn baseline_volume(&self) -> u64 {
        let count = self.input.size();
        let Some(previous_baseline) = self.previous.baseline_volume else {
            return count;
        };
        // This is read from the tally, since a dry run has no verdicts.
        let was_blocked = self.previous.dataset_violations > 0 && self.previous.is_volume_anomalous;
        let previous_count = self.previous.entities();
        if was_blocked || count == previous_count {
            previous_baseline
        } else {
            previous_count
        }
    }
}

/// Returns the fingerprint of an assertion's rule, which changes when the rule does.
fn fingerprint(
    expectation: &ParsedExpectation,
    assertion: &Assertion,
    failure: &Failure,
) -> String {
    // The message of `volume_change` has the baseline, which moves while the rule stays the same.
    if let Assertion::VolumeChange(limit) = assertion {
        return limit.to_string();
    }
    let definition = expectation.options.sql.as_ref().unwrap_or(&failure.message);
    Digest::from_parts([definition]).as_str().into()
}
