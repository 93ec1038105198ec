//! Tells an outside consumer whether a dataset is complete through a time, and has passed its
//! checks.
//!
//! Like a gate, the answer fails closed. A check that is behind is not a pass, and neither is
//! having no check at all. A dataset is *clean* if no row that fails a check can have reached it.

use std::collections::BTreeSet;

use plimsoll_contract::{Completeness, PartitionBuild, Timestamp};
use plimsoll_graph::{Action, Node};
use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::quarantine::quarantine_check;
use crate::error::Result;
use crate::survey::checked_dataset;
use crate::{OperationError, Survey, counted};

/// Whether a dataset is ready to be used.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Readiness {
    /// Whether the dataset meets every condition that was asked for.
    pub ready: bool,
    /// The time through which the dataset is complete.
    #[schemars(with = "Option<crate::schema::Time>")]
    pub complete_through: Option<Timestamp>,
    /// The names of the checks that the answer depends on.
    pub checks: Vec<String>,
    /// Why the dataset is not ready. It is empty if it is.
    pub reasons: Vec<String>,
}

/// What a dataset must be, to count as ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadyCondition {
    /// The dataset is complete through the time. Its checks are ignored.
    Complete,
    /// The dataset is complete through the time, and no row that fails a check can have reached it.
    CompleteAndClean,
}

/// The checks that decide whether a dataset is clean.
#[derive(Default)]
struct RelevantChecks<'a> {
    /// The checks whose failing rows would reach the dataset, so that they must have none.
    must_pass: BTreeSet<&'a str>,
    /// The checks whose failing rows a quarantine gate keeps from the dataset.
    quarantining: BTreeSet<&'a str>,
}

impl<'a> RelevantChecks<'a> {
    fn names(&self) -> impl Iterator<Item = &'a str> {
        self.must_pass.union(&self.quarantining).copied()
    }
}

impl Survey {
    /// Says whether a node's dataset meets `condition` through a time, and if not, why.
    pub fn readiness(
        &self,
        name: &str,
        through: Timestamp,
        condition: ReadyCondition,
    ) -> Result<Readiness> {
        let (node, decision) = self.node(name)?;
        if node.is_view {
            return Err(OperationError::Invalid(format!(
                "{name} is a view; ask about what it reads, or what reads it"
            )));
        }

        let mut reasons = Vec::new();
        let complete_through = decision.completeness.as_ref().and_then(Completeness::time);
        if complete_through.is_none_or(|time| time < through) {
            let origin = self.plan.slowest_origin(name).unwrap_or(name);
            let reached = match complete_through {
                Some(time) => time.to_string(),
                None => "no time yet".into(),
            };
            reasons.push(format!(
                "{name} is complete through {reached}, held back by {origin}"
            ));
        }

        let mut checks = RelevantChecks::default();
        if condition == ReadyCondition::CompleteAndClean {
            checks = self.relevant_checks(name);
            reasons.extend(self.why_not_clean(name, through, &checks)?);
        }
        Ok(Readiness {
            ready: reasons.is_empty(),
            complete_through,
            checks: checks.names().map(String::from).collect(),
            reasons,
        })
    }

    fn why_not_clean(
        &self,
        name: &str,
        through: Timestamp,
        checks: &RelevantChecks<'_>,
    ) -> Result<Vec<String>> {
        let mut reasons = Vec::new();
        if checks.names().next().is_none() {
            reasons.push(format!(
                "no check validates {name} or what it reads; ask with `clean=false` for \
                 completeness alone"
            ));
        }

        let upstream = self.plan.dag.upstream_subgraph(&[name.into()]);
        let mut nodes = upstream.nodes().iter();
        reasons.extend(nodes.find_map(|node| self.why_verdicts_do_not_cover(node, through)));

        for check in checks.names() {
            reasons.extend(self.why_check_objects(check, checks)?);
        }
        Ok(reasons)
    }

    /// Says why one of the relevant `checks` keeps the dataset from being clean, if it does.
    fn why_check_objects(
        &self,
        check: &str,
        checks: &RelevantChecks<'_>,
    ) -> Result<Option<String>> {
        let (_, decision) = self.node(check)?;
        let tally = match self.tally(check) {
            Some(tally) if decision.action == Action::UpToDate => tally,
            _ => {
                let why = &decision.reason;
                return Ok(Some(format!(
                    "{check} has not validated the latest rows: {why}"
                )));
            }
        };

        let must_pass = checks.must_pass.contains(check);
        let reason = if tally.dataset_violations > 0 {
            format!("a whole-dataset rule of {check} fails; see `plimsoll violations {check}`")
        } else if must_pass && tally.failing > 0 {
            format!("{check} fails {}", counted(tally.failing, "row"))
        } else if must_pass && tally.unchecked > 0 {
            let rows = counted(tally.unchecked, "row");
            format!("{check} has no verdict on {rows}")
        } else {
            return Ok(None);
        };
        Ok(Some(reason))
    }

    /// Says why the current verdicts do not speak for all of a node's data, if they do not.
    ///
    /// Verdicts are on the data as it is now. They say nothing of what was made from older data,
    /// or of what is yet to be loaded.
    fn why_verdicts_do_not_cover(&self, node: &Node, through: Timestamp) -> Option<String> {
        let name = &node.name;
        let state = self.state(name);
        let decision = self.plan.decision(name)?;

        let is_check = node.scan_policy.is_some();
        if node.is_source || is_check {
            if state.agenda.oldest_push_at.is_some() {
                return Some(format!("{name} has pushes that it has not loaded"));
            }
            return None;
        }
        if decision.action != Action::UpToDate {
            return Some(format!("{name} is not up to date: {}", decision.reason));
        }

        let is_outdated = |build: &PartitionBuild| {
            build.window.from < through
                && (!build.pending_changes.is_empty() || build.logic != node.logic)
        };
        if !state.pending_changes.is_empty() || state.builds.iter().any(is_outdated) {
            return Some(format!(
                "some of {name} was made from older data or logic; see `plimsoll run --plan`"
            ));
        }

        let has_check = self.checks_on(name).next().is_some();
        if !self.project.tracks_deletions(name) && !has_check {
            return Some(format!(
                "{name} keeps rows that have gone, and no check validates it"
            ));
        }
        None
    }

    /// Finds the checks on a node's dataset and on all that is upstream of it. For a check, the
    /// only relevant one is itself.
    fn relevant_checks<'s>(&'s self, name: &'s str) -> RelevantChecks<'s> {
        let mut checks = RelevantChecks::default();
        if checked_dataset(&self.project, name).is_some() {
            checks.must_pass.insert(name);
            return checks;
        }

        checks.must_pass.extend(self.checks_on(name));
        let mut visited = BTreeSet::new();
        let mut to_visit = vec![name];
        while let Some(reader) = to_visit.pop() {
            let Some(node) = self.plan.dag.node(reader) else {
                continue;
            };
            for input in &node.inputs {
                // A node that reads a quarantine gets exactly the rows that fail.
                let mut quarantining = None;
                if !self.project.reads_quarantine(reader) {
                    quarantining = quarantine_check(input);
                }
                checks.quarantining.extend(quarantining);
                for check in self.checks_on(&input.dataset) {
                    if Some(check) != quarantining {
                        checks.must_pass.insert(check);
                    }
                }
                if visited.insert(&input.dataset) {
                    to_visit.push(&input.dataset);
                }
            }
        }
        checks
    }
}
