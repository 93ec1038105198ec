//! Supports *legacy* acceptances: those from a store of format 1 (the first release).
//!
//! An acceptance is normally stored with its *basis*: how strict its rule was, and digests of the
//! cells that the rule read (the *evidence*). A legacy one has no basis, so both parts are
//! recovered. The *tally* is the summary of a check's verdicts that is stored with each job's
//! outcome.
//!
//! - The strictness of their rules is saved by the first sync after the upgrade, before a rule can
//!   be edited. It goes into the tally, since rewriting a verdict would rerun every gated reader.
//! - Their evidence is collected when it is needed, from the inputs as they were last validated.

use std::collections::BTreeMap;

use plimsoll_contract::{Finding, JobError, Tally, Verdict};
use plimsoll_handler::JobContext;
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, EvidenceCollector, Violation};
use super::{Acceptances, lacks_basis};
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::spec::analysis::strictness::Strictness;

/// Saves in `tally` how strict the rules of legacy acceptances are.
///
/// Returns the keys for which that cannot be done, which must be validated again. Either the rule
/// has already changed, or the finding is of a query and lacks the rows that the query returned.
pub(crate) fn save_legacy_rules(
    check: &Check,
    job: &JobContext,
    tables: &Tables<'_>,
    tally: &mut Tally,
) -> Result<Vec<String>, JobError> {
    let state = job.details().node_state()?;
    let last_scan = state.scans.completed();
    let has_same_rules = last_scan.is_some_and(|scan| scan.target.logic == *job.details().logic());
    let collector = EvidenceCollector::new(check, job, tables);

    let mut rules = LegacyRules::default();
    let mut keys_to_validate = Vec::new();
    for page in job.previous().pages() {
        for entity in page? {
            for finding in &Verdict::from_row(&entity.row)?.findings {
                if !lacks_basis(finding) || rules.strictness(finding).is_some() {
                    continue;
                }
                if has_same_rules && let Some(strictness) = collector.strictness(finding) {
                    rules.insert(finding, strictness);
                } else {
                    keys_to_validate.push(entity.key.clone());
                }
            }
        }
    }

    tally.accepted_under = Some(serde_json::to_value(rules).map_err(JobError::permanent)?);
    tally.has_old_acceptances = false;
    Ok(keys_to_validate)
}

/// The strictness of the rules of legacy acceptances, by a rule's name and then its fingerprint.
///
/// It is stored as JSON in [`Tally::accepted_under`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LegacyRules(BTreeMap<String, BTreeMap<String, Strictness>>);

impl LegacyRules {
    /// Reads the rules from the tally of the check's last successful job.
    pub(super) fn load(job: &JobContext) -> Result<Self, JobError> {
        let last_success = job.details().node_state()?.last_success;
        let Some(stored) = last_success.and_then(|success| success.outcome.tally?.accepted_under)
        else {
            return Ok(Self::default());
        };
        serde_json::from_value(stored).map_err(|error| {
            let message = format!("the rules of stored acceptances are damaged: {error}");
            JobError::permanent(message)
        })
    }

    /// Returns the saved strictness of the finding's rule.
    pub(super) fn strictness(&self, finding: &Finding) -> Option<&Strictness> {
        self.0.get(&finding.rule)?.get(&finding.fingerprint)
    }

    fn insert(&mut self, finding: &Finding, strictness: Strictness) {
        let by_fingerprint = self.0.entry(finding.rule.clone()).or_default();
        by_fingerprint.insert(finding.fingerprint.clone(), strictness);
    }
}

impl Acceptances<'_> {
    /// Collects evidence from the versions of the inputs that the last successful job validated.
    pub(super) fn reconstruct_evidence(
        &self,
        violations: &[Violation<'_>],
    ) -> Result<Vec<Evidence>, JobError> {
        if violations.is_empty() {
            return Ok(Vec::new());
        }
        let last_success = self.job.details().node_state()?.last_success;
        let versions = last_success
            .map(|success| success.spec.inputs)
            .unwrap_or_default();

        let mut earlier_inputs = Vec::new();
        for input in self.job.inputs() {
            earlier_inputs.push(input.at_versions(&versions)?);
        }
        let inputs = self
            .job
            .inputs()
            .zip(&earlier_inputs)
            .map(|(current, earlier)| earlier.as_ref().unwrap_or(current));
        let tables = Tables::with_inputs(
            self.check,
            self.job,
            inputs,
            self.tables.scope,
            self.tables.heartbeat,
        )?;
        EvidenceCollector::new(self.check, self.job, &tables).collect(violations)
    }
}
