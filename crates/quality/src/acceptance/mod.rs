//! Decides which accepted violations stay accepted when a row is validated again.
//!
//! An *acceptance* is a person's decision to let one violation through. It covers one defect: that
//! row, with the same values in the cells that the rule read, under that rule or a looser one. So
//! each acceptance is stored with its [`Basis`], which has two parts:
//!
//! - the [`Evidence`]: digests of the cells that the rule read;
//! - the rule's [`Strictness`], which shows whether an edit has only loosened it.
//!
//! When a row gets a new verdict, [`matching`] pairs each new finding with the previous one for the
//! same defect. The acceptance is carried over if their evidence agrees.

mod evidence;
mod joins;
mod matching;
mod query_outline;
mod recording;
mod upgrade;

use foldhash::HashMap;
use plimsoll_contract::{Finding, JobError, Timestamp, Verdict};
use plimsoll_handler::JobContext;
use serde::{Deserialize, Serialize};

use self::evidence::{Evidence, EvidenceCollector, RuleKey, Violation};
use self::upgrade::LegacyRules;
pub(crate) use self::upgrade::save_legacy_rules;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::spec::analysis::strictness::{FormerNames, Strictness};

/// Keeps the acceptances of a check up to date during one job.
pub(crate) struct Acceptances<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    collector: EvidenceCollector<'a>,
    /// The earlier names of the inputs that have been renamed.
    former_names: FormerNames<'a>,
    strictness_cache: HashMap<RuleKey, Option<Strictness>>,
    legacy_rules: LegacyRules,
}

/// A row's stored verdict, and the one that is about to replace it.
pub(crate) struct VerdictReplacement<'v> {
    pub(crate) key: &'v str,
    pub(crate) before: &'v Verdict,
    pub(crate) after: &'v mut Verdict,
}

/// An accepted finding, and the new one that inherits the acceptance if their evidence agrees.
struct Candidate<'v> {
    key: &'v str,
    previous: &'v Finding,
    current: &'v mut Finding,
}

impl Candidate<'_> {
    fn violation(&self) -> Violation<'_> {
        Violation {
            key: self.key,
            finding: self.current,
        }
    }
}

impl<'a> Acceptances<'a> {
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        tables: &'a Tables<'a>,
    ) -> Result<Self, JobError> {
        Ok(Self {
            check,
            job,
            tables,
            former_names: former_input_names(job)?,
            collector: EvidenceCollector::new(check, job, tables),
            strictness_cache: HashMap::default(),
            legacy_rules: LegacyRules::load(job)?,
        })
    }

    /// Copies `first_seen` from each previous finding to the new one for the same defect. An
    /// acceptance is copied too, if the evidence is unchanged.
    pub(crate) fn carry_over(
        &mut self,
        replacements: Vec<VerdictReplacement<'_>>,
    ) -> Result<(), JobError> {
        let candidates = self.carry_over_ages(replacements)?;
        let violations: Vec<_> = candidates.iter().map(Candidate::violation).collect();
        let current_evidence = self.collector.collect(&violations)?;

        let without_basis: Vec<_> = candidates
            .iter()
            .filter(|candidate| lacks_basis(candidate.previous))
            .map(Candidate::violation)
            .collect();
        let mut reconstructed = self.reconstruct_evidence(&without_basis)?.into_iter();

        for (candidate, evidence) in candidates.into_iter().zip(current_evidence) {
            let accepted_evidence = match Basis::decode(candidate.previous)? {
                Some(basis) => Some(basis.evidence),
                None => reconstructed.next(),
            };
            if accepted_evidence.is_some_and(|accepted| accepted.agrees_with(&evidence)) {
                let acceptance = &candidate.previous.accepted;
                candidate.current.accepted.clone_from(acceptance);
                self.store_basis(candidate.current, evidence)?;
            }
        }
        Ok(())
    }

    /// Stores the basis of each acceptance that has just been given. Each of `verdicts` comes with
    /// its row's key.
    pub(crate) fn store_new_bases<'v>(
        &mut self,
        verdicts: impl Iterator<Item = (&'v str, &'v mut Verdict)>,
    ) -> Result<(), JobError> {
        let mut newly_accepted = Vec::new();
        for (key, verdict) in verdicts {
            for finding in &mut verdict.findings {
                if lacks_basis(finding) {
                    newly_accepted.push((key, finding));
                }
            }
        }
        let violations: Vec<_> = newly_accepted
            .iter()
            .map(|(key, finding)| Violation { key, finding })
            .collect();
        let evidence = self.collector.collect(&violations)?;

        for ((_, finding), evidence) in newly_accepted.into_iter().zip(evidence) {
            self.store_basis(finding, evidence)?;
        }
        Ok(())
    }

    /// Copies `first_seen` to the new findings, and returns those that may inherit an acceptance.
    fn carry_over_ages<'v>(
        &mut self,
        replacements: Vec<VerdictReplacement<'v>>,
    ) -> Result<Vec<Candidate<'v>>, JobError> {
        let now = self.job.details().started_at();
        let mut candidates = Vec::new();
        for VerdictReplacement { key, before, after } in replacements {
            let matches = self.match_findings(&before.findings, &after.findings)?;
            for (current, index) in after.findings.iter_mut().zip(matches) {
                let Some(index) = index else { continue };
                let previous = &before.findings[index];
                current.first_seen = previous.first_seen;
                if previous.accepted.is_some() && !has_expired(previous, now) {
                    candidates.push(Candidate {
                        key,
                        previous,
                        current,
                    });
                }
            }
        }
        Ok(candidates)
    }

    fn store_basis(&mut self, finding: &mut Finding, evidence: Evidence) -> Result<(), JobError> {
        let basis = Basis {
            evidence,
            strictness: self.strictness(finding),
        };
        finding.accepted_for = Some(serde_json::to_value(basis).map_err(JobError::permanent)?);
        Ok(())
    }

    /// Returns how much the finding's rule demands, or `None` if the check lacks that rule.
    fn strictness(&mut self, finding: &Finding) -> Option<Strictness> {
        // The fingerprint of a query's finding differs from row to row, so caching gains nothing.
        if finding.query_rows.is_some() {
            return self.collector.strictness(finding);
        }
        self.strictness_cache
            .entry(RuleKey::from_finding(finding))
            .or_insert_with(|| self.collector.strictness(finding))
            .clone()
    }
}

/// What an acceptance was given for. It is stored as JSON in [`Finding::accepted_for`].
#[derive(Serialize, Deserialize)]
struct Basis {
    evidence: Evidence,
    strictness: Option<Strictness>,
}

impl Basis {
    /// Returns `None` if the finding is not accepted, or was accepted in a store of format 1 (the
    /// first release), which kept no basis.
    fn decode(finding: &Finding) -> Result<Option<Self>, JobError> {
        let Some(stored) = &finding.accepted_for else {
            return Ok(None);
        };
        let basis = Self::deserialize(stored).map_err(|error| {
            JobError::permanent(format!("a stored acceptance is damaged: {error}"))
        })?;
        Ok(Some(basis))
    }
}

/// Removes the finding's acceptance if it has expired by `now`.
pub(crate) fn drop_expired(finding: &mut Finding, now: Timestamp) {
    if has_expired(finding, now) {
        finding.accepted = None;
        finding.accepted_for = None;
    }
}

fn has_expired(finding: &Finding, now: Timestamp) -> bool {
    let Some(acceptance) = &finding.accepted else {
        return false;
    };
    acceptance.expires_at.is_some_and(|expiry| expiry <= now)
}

/// Returns whether the finding is accepted and has no [`Basis`]. Such an acceptance has just been
/// given, or comes from a store of format 1.
fn lacks_basis(finding: &Finding) -> bool {
    finding.accepted.is_some() && finding.accepted_for.is_none()
}

fn former_input_names(job: &JobContext) -> Result<FormerNames<'_>, JobError> {
    let mut former_names = FormerNames::new();
    // Without stored verdicts there is nothing to carry over.
    if job.previous().size() == 0 {
        return Ok(former_names);
    }
    for input in job.inputs() {
        let names = job.details().former_names(input.name())?;
        if !names.is_empty() {
            former_names.insert(input.name(), names);
        }
    }
    Ok(former_names)
}
