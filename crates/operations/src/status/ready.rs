//! Whether someone outside may go on with a dataset.

use std::collections::BTreeSet;

use plimsoll_contract::{Build, Timestamp};
use plimsoll_graph::{Action, Node, OnFailure};
use plimsoll_runtime::Product;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::{OperationError, Survey, counted};

/// Whether a dataset is complete and clean through a time.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Readiness {
    /// Whether it is.
    pub ready: bool,
    /// How far it is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// The checks that must pass.
    pub checks: Vec<String>,
    /// What it is not ready for.
    pub reasons: Vec<String>,
}

impl Survey {
    /// Like a gate, it fails closed: a check that is behind is no pass, and neither is having no check.
    pub fn readiness(
        &self,
        name: &str,
        through: Timestamp,
        must_be_clean: bool,
    ) -> Result<Readiness> {
        let ((node, decision), mut reasons) = (self.node(name)?, Vec::new());
        if node.is_view {
            return Err(OperationError::Invalid(format!(
                "{name} is a view; ask about what it reads, or what reads it"
            )));
        }
        let complete_through = decision.completeness.as_ref().and_then(|own| own.time());
        if complete_through < Some(through) {
            let (origin, reached) = (
                self.plan.laggard(name).unwrap_or(name),
                complete_through.map_or("no time yet".into(), |time| time.to_string()),
            );
            reasons.push(format!(
                "{name} is complete through {reached}, held back by {origin}"
            ));
        }
        let (checks, gates) = if must_be_clean {
            self.guards(name)
        } else {
            Default::default()
        };
        if must_be_clean && checks.is_empty() && gates.is_empty() {
            reasons.push(format!(
                "no check judges {name} or what it reads; ask with `clean=false` for completeness alone"
            ));
        }
        if must_be_clean {
            reasons.extend(
                self.plan
                    .dag
                    .leading_to(&[name.into()])
                    .nodes()
                    .iter()
                    .find_map(|own| self.unvouched(own, through)),
            );
        }
        for &check in checks.union(&gates) {
            let (decision, tally) = (
                self.node(check)?.1,
                self.state(check)
                    .last_success
                    .as_ref()
                    .and_then(|job| job.outcome.tally.as_ref()),
            );
            reasons.extend(
                match tally.filter(|_| decision.action == Action::UpToDate) {
                    None => Some(format!(
                        "{check} has not judged the latest rows: {}",
                        decision.reason
                    )),
                    Some(tally) if tally.whole > 0 => {
                        Some(format!("{check} fails its dataset as a whole"))
                    }
                    Some(_) if !checks.contains(check) => None,
                    Some(tally) if tally.failing > 0 => {
                        Some(format!("{check} fails {}", counted(tally.failing, "row")))
                    }
                    Some(tally) => (tally.unchecked > 0).then(|| {
                        format!(
                            "{check} has no verdict on {}",
                            counted(tally.unchecked, "row")
                        )
                    }),
                },
            );
        }
        Ok(Readiness {
            ready: reasons.is_empty(),
            complete_through,
            checks: checks.union(&gates).map(|&own| own.into()).collect(),
            reasons,
        })
    }

    /// Verdicts are on the data as it is now, so they say nothing of what was made from older data, or is yet to be loaded.
    fn unvouched(&self, node: &Node, through: Timestamp) -> Option<String> {
        let (name, state, decision) = (
            &node.name,
            self.state(&node.name),
            self.plan.decision(&node.name)?,
        );
        let is_judged = self
            .project
            .tables()
            .get(name)
            .is_some_and(|own| !own.checks.is_empty());
        let is_outdated = |build: &Build| {
            build.window.from < through && (!build.stale.is_empty() || build.logic != node.logic)
        };
        if node.is_source || node.scans.is_some() {
            state
                .agenda
                .pushed
                .map(|_| format!("{name} has pushes that it has not loaded"))
        } else if decision.action != Action::UpToDate {
            Some(format!("{name} is not up to date: {}", decision.reason))
        } else if !state.stale.is_empty() || state.builds.iter().any(is_outdated) {
            Some(format!(
                "some of {name} was made from older data or logic; see `plimsoll run --plan`"
            ))
        } else {
            (!self.project.tracks_deletions(name) && !is_judged)
                .then(|| format!("{name} keeps rows that have gone, and no check judges it"))
        }
    }

    /// The checks whose failing rows would reach a node, and those whose failing rows a quarantine keeps from it.
    fn guards<'s>(&'s self, name: &'s str) -> (BTreeSet<&'s str>, BTreeSet<&'s str>) {
        let judges = |dataset: &str| {
            self.project
                .tables()
                .get(dataset)
                .into_iter()
                .flat_map(|own| &own.checks)
                .map(String::as_str)
        };
        if let Some(Product::Verdicts(_)) = self.project.product(name) {
            return ([name].into(), BTreeSet::new());
        }
        let (mut checks, mut gates, mut seen, mut waiting) = (
            BTreeSet::from_iter(judges(name)),
            BTreeSet::new(),
            BTreeSet::new(),
            vec![name],
        );
        while let Some(node) = waiting.pop() {
            for input in self
                .plan
                .dag
                .node(node)
                .into_iter()
                .flat_map(|own| &own.inputs)
            {
                let quarantine = input
                    .gate
                    .as_ref()
                    .filter(|gate| {
                        gate.on_failure == OnFailure::Quarantine
                            && !self.project.reads_quarantine(node)
                    })
                    .map(|gate| gate.check.as_str());
                checks.extend(judges(&input.dataset).filter(|&check| Some(check) != quarantine));
                gates.extend(quarantine);
                waiting.extend(
                    seen.insert(&input.dataset)
                        .then_some(input.dataset.as_str()),
                );
            }
        }
        (checks, gates)
    }
}
