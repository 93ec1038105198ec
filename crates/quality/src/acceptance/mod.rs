//! Decides which acceptances go on when a row is validated again.
//!
//! An acceptance is of one fault: one row, the cells that its rule read, and that rule or any looser one.

mod evidence;
mod joins;
mod recording;
mod upgrade;

use foldhash::HashMap;
use plimsoll_contract::{Finding, JobError, Timestamp, Verdict};
use plimsoll_rdf::Term;
use plimsoll_runtime::JobContext;
use serde::{Deserialize, Serialize};

use self::evidence::{Evidence, Investigator};
use self::upgrade::OldRules;
pub(crate) use self::upgrade::take_stock;
use crate::row_graph::Tables;
use crate::spec::Check;
use crate::spec::analysis::strictness::{FormerNames, Strictness};

/// What an acceptance was given for. It is stored as [`Finding::accepted_for`].
#[derive(Serialize, Deserialize)]
struct Basis {
    evidence: Evidence,
    strictness: Option<Strictness>,
}

impl Basis {
    /// `None` if the finding is not accepted, or was accepted in a store of format 1.
    fn of(finding: &Finding) -> Result<Option<Self>, JobError> {
        let damaged =
            |error| JobError::permanent(format!("a stored acceptance is damaged: {error}"));
        finding
            .accepted_for
            .as_ref()
            .map(Self::deserialize)
            .transpose()
            .map_err(damaged)
    }
}

/// A row's standing verdict, and the one that is to replace it.
pub(crate) struct Succession<'v> {
    pub(crate) key: &'v str,
    pub(crate) before: &'v Verdict,
    pub(crate) after: &'v mut Verdict,
}

/// An accepted finding, and the new one that would take its acceptance over.
struct Claim<'v> {
    key: &'v str,
    old: &'v Finding,
    new: &'v mut Finding,
}

/// The acceptances of one job.
pub(crate) struct Acceptances<'a> {
    check: &'a Check,
    job: &'a JobContext,
    tables: &'a Tables<'a>,
    investigator: Investigator<'a>,
    /// Of the inputs that have had another name.
    former_names: FormerNames<'a>,
    /// By the name and the fingerprint of a rule.
    strictness: HashMap<[String; 2], Option<Strictness>>,
    old_rules: OldRules,
}

impl<'a> Acceptances<'a> {
    pub(crate) fn new(
        check: &'a Check,
        job: &'a JobContext,
        tables: &'a Tables<'a>,
    ) -> Result<Self, JobError> {
        let mut former_names = FormerNames::new();
        // Without standing verdicts there is nothing to carry over.
        for input in job.inputs().filter(|_| job.previous().size() > 0) {
            let names = job.former_names(input.name())?;
            if !names.is_empty() {
                former_names.insert(input.name(), names);
            }
        }
        let investigator = Investigator::new(check, job, tables);
        Ok(Self {
            check,
            job,
            tables,
            investigator,
            former_names,
            strictness: HashMap::default(),
            old_rules: OldRules::of_last_success(job)?,
        })
    }

    /// Gives each finding that stands on its age and, if all that it rests on is the same, its acceptance.
    pub(crate) fn carry_over(&mut self, successions: Vec<Succession<'_>>) -> Result<(), JobError> {
        let mut claims = Vec::new();
        for Succession { key, before, after } in successions {
            let predecessors = self.predecessors(&before.findings, &after.findings)?;
            for (new, old) in after.findings.iter_mut().zip(predecessors) {
                let Some(old) = old else { continue };
                new.first_seen = old.first_seen;
                if old.accepted.is_some() && !has_expired(old, self.job.started_at()) {
                    claims.push(Claim { key, old, new });
                }
            }
        }
        let violations = Vec::from_iter(claims.iter().map(|claim| (claim.key, &*claim.new)));
        let evidence = self.investigator.investigate(&violations)?;
        let without_basis = claims
            .iter()
            .filter(|claim| claim.old.accepted_for.is_none());
        let without_basis = Vec::from_iter(without_basis.map(|claim| (claim.key, &*claim.new)));
        let mut earlier_evidence = self.evidence_as_last_judged(&without_basis)?.into_iter();
        for (claim, evidence) in claims.into_iter().zip(evidence) {
            let accepted_for = Basis::of(claim.old)?.map(|basis| basis.evidence);
            let accepted_for = accepted_for.or_else(|| earlier_evidence.next());
            let holds = accepted_for.is_some_and(|earlier| earlier.agrees_with(&evidence));
            if holds {
                claim.new.accepted.clone_from(&claim.old.accepted);
                self.keep_basis(claim.new, evidence)?;
            }
        }
        Ok(())
    }

    /// Notes what each of the verdicts' new acceptances is for.
    pub(crate) fn note_bases<'v>(
        &mut self,
        verdicts: impl Iterator<Item = (&'v str, &'v mut Verdict)>,
    ) -> Result<(), JobError> {
        let findings = verdicts.flat_map(|(key, verdict)| {
            verdict
                .findings
                .iter_mut()
                .map(move |finding| (key, finding))
        });
        let is_new =
            |finding: &Finding| finding.accepted.is_some() && finding.accepted_for.is_none();
        let accepted = Vec::from_iter(findings.filter(|(_, finding)| is_new(finding)));
        let violations = Vec::from_iter(accepted.iter().map(|(key, finding)| (*key, &**finding)));
        let evidence = self.investigator.investigate(&violations)?;
        for ((_, finding), evidence) in accepted.into_iter().zip(evidence) {
            self.keep_basis(finding, evidence)?;
        }
        Ok(())
    }

    fn keep_basis(&mut self, finding: &mut Finding, evidence: Evidence) -> Result<(), JobError> {
        let basis = Basis {
            evidence,
            strictness: self.strictness_of(finding),
        };
        finding.accepted_for = Some(serde_json::to_value(basis).map_err(JobError::permanent)?);
        Ok(())
    }

    fn strictness_of(&mut self, finding: &Finding) -> Option<Strictness> {
        let rule = [finding.rule.clone(), finding.fingerprint.clone()];
        // The fingerprint of a query's finding differs from row to row.
        if finding.query_rows.is_some() {
            return self.investigator.strictness(finding);
        }
        self.strictness
            .entry(rule)
            .or_insert_with(|| self.investigator.strictness(finding))
            .clone()
    }

    /// A store of format 1 has no evidence, so it is gathered from the inputs as they were last judged.
    fn evidence_as_last_judged(
        &self,
        violations: &[(&str, &Finding)],
    ) -> Result<Vec<Evidence>, JobError> {
        if violations.is_empty() {
            return Ok(Vec::new());
        }
        let versions = self
            .job
            .state()?
            .last_success
            .map(|last| last.spec.inputs)
            .unwrap_or_default();
        let earlier = self.job.inputs().map(|input| input.earlier(&versions));
        let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
        let inputs = self
            .job
            .inputs()
            .zip(&earlier)
            .map(|(now, earlier)| earlier.as_ref().unwrap_or(now));
        let tables = Tables::with_inputs(
            self.check,
            self.job,
            inputs,
            self.tables.scope,
            self.tables.heartbeat,
        )?;
        Investigator::new(self.check, self.job, &tables).investigate(violations)
    }

    /// For each new finding, the earlier one of the same fault. Each earlier one stands for one new one, so a
    /// second of the same fault is new.
    fn predecessors<'v>(
        &mut self,
        before: &'v [Finding],
        after: &[Finding],
    ) -> Result<Vec<Option<&'v Finding>>, JobError> {
        let mut by_identity = HashMap::<_, Vec<_>>::default();
        for (place, finding) in before.iter().enumerate().rev() {
            by_identity
                .entry(finding.identity())
                .or_default()
                .push(place);
        }
        let mut places = Vec::from_iter(
            after
                .iter()
                .map(|finding| by_identity.get_mut(&finding.identity())?.pop()),
        );

        // What is left may be the same fault under a looser rule, or in a dataset that has been renamed.
        let mut left = HashMap::<_, Vec<_>>::default();
        for place in by_identity.into_values().flatten() {
            left.entry(self.location(&before[place]))
                .or_default()
                .push(place);
        }
        for (new, place) in after
            .iter()
            .zip(&mut places)
            .filter(|(_, place)| place.is_none())
        {
            let Some(candidates) = left.get_mut(&self.location(new)) else {
                continue;
            };
            candidates.sort_unstable();
            for at in 0..candidates.len() {
                if self.is_same_rule_or_looser(&before[candidates[at]], new)? {
                    *place = Some(candidates.remove(at));
                    break;
                }
            }
        }
        Ok(places
            .into_iter()
            .map(|place| Some(&before[place?]))
            .collect())
    }

    /// Where a finding is and what it found there, whatever its rule and whichever name its dataset had.
    fn location(&self, finding: &Finding) -> [Option<String>; 4] {
        let namespace = &self.tables.namespace;
        let focus = Term::from_ntriples(&finding.focus_node);
        let renamed = focus.as_ref().and_then(|focus| {
            let (dataset, key) = namespace.parse_entity(focus.as_ref())?;
            let is_former = self
                .former_names
                .get(self.check.options.dataset.as_str())?
                .iter()
                .any(|name| name == dataset);
            is_former.then(|| {
                namespace
                    .entity(&self.check.options.dataset, &key)
                    .to_string()
            })
        });
        let focus = renamed.unwrap_or_else(|| finding.focus_node.clone());
        [
            Some(focus),
            Some(finding.severity.clone()),
            finding.path.clone(),
            finding.value_text.clone(),
        ]
    }

    fn is_same_rule_or_looser(&mut self, old: &Finding, new: &Finding) -> Result<bool, JobError> {
        if old.rule == new.rule && old.fingerprint == new.fingerprint {
            return Ok(true);
        }
        let accepted_under = match Basis::of(old)? {
            Some(basis) => basis.strictness,
            None => self
                .old_rules
                .strictness(old)
                .filter(|_| old.accepted.is_some())
                .cloned(),
        };
        if let Some(strictness) = accepted_under {
            return Ok(self
                .strictness_of(new)
                .is_some_and(|new| strictness.implies(&new, &self.former_names)));
        }
        // An acceptance of format 1 knows its line only by a fingerprint, which a zone or a new name changes.
        let renamed_inputs = Vec::from_iter(self.former_names.keys().copied());
        let is_rewritten = self.check.expectations.as_ref().is_some_and(|lines| {
            lines.uses_zone_for(new) || lines.names_dataset_for(new, &renamed_inputs)
        });
        Ok(old.accepted.is_some() && old.rule == new.rule && is_rewritten)
    }
}

fn has_expired(finding: &Finding, now: Timestamp) -> bool {
    finding
        .accepted
        .as_ref()
        .and_then(|acceptance| acceptance.expires_at)
        .is_some_and(|time| time <= now)
}

pub(crate) fn drop_expired(finding: &mut Finding, now: Timestamp) {
    if has_expired(finding, now) {
        finding.accepted = None;
        finding.accepted_for = None;
    }
}
