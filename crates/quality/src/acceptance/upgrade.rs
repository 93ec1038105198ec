//! Acceptances of store format 1, which do not say how strict their rule was.
//!
//! That has to be noted before the rule is edited. It goes into the tally, since a verdict that is written
//! again makes every gated reader run.

use std::collections::BTreeMap;

use plimsoll_contract::{Finding, JobError, Tally, Verdict};
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use super::evidence::Investigator;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::spec::analysis::strictness::Strictness;

/// By the name of a rule, and then by its fingerprint. It is stored as [`Tally::accepted_under`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct OldRules(BTreeMap<String, BTreeMap<String, Strictness>>);

impl OldRules {
    pub(super) fn of_last_success(job: &JobContext) -> Result<Self, JobError> {
        let stored = job
            .state()?
            .last_success
            .and_then(|last| last.outcome.tally?.accepted_under);
        let damaged = |error| {
            JobError::permanent(format!(
                "the rules of stored acceptances are damaged: {error}"
            ))
        };
        stored
            .map_or(Ok(Self::default()), serde_json::from_value)
            .map_err(damaged)
    }

    pub(super) fn strictness(&self, finding: &Finding) -> Option<&Strictness> {
        self.0.get(&finding.rule)?.get(&finding.fingerprint)
    }
}

/// Notes in the `tally` the rules of such acceptances, and returns the keys for which that is not enough.
/// Those must be validated again: a query's finding lacks the rows that it returned, and an older rule is not
/// at hand.
pub(crate) fn take_stock(
    check: &Check,
    job: &JobContext,
    tables: &Tables<'_>,
    tally: &mut Tally,
) -> Result<Vec<String>, JobError> {
    let has_same_rules = job
        .state()?
        .history
        .completed()
        .is_some_and(|scan| scan.target.logic == *job.logic());
    let investigator = Investigator::new(check, job, tables);
    let lacks_basis =
        |finding: &&Finding| finding.accepted.is_some() && finding.accepted_for.is_none();
    let mut rules = OldRules::default();
    let mut keys = Vec::new();
    for page in job.previous().pages() {
        for entity in page? {
            for finding in Verdict::from_row(&entity.row)?
                .findings
                .iter()
                .filter(lacks_basis)
            {
                if rules.strictness(finding).is_some() {
                    continue;
                }
                match investigator.strictness(finding).filter(|_| has_same_rules) {
                    Some(strictness) => {
                        let by_fingerprint = rules.0.entry(finding.rule.clone()).or_default();
                        by_fingerprint.insert(finding.fingerprint.clone(), strictness);
                    }
                    None => keys.push(entity.key.clone()),
                }
            }
        }
    }
    tally.accepted_under = Some(serde_json::to_value(rules).map_err(JobError::permanent)?);
    tally.has_old_acceptances = false;
    Ok(keys)
}
