//! Why one row has, or has not, reached a node.

use std::collections::BTreeSet;

use plimsoll_contract::{JobError, NodeState, Standing, Verdict, Version};
use plimsoll_graph::{Action, Decision, Gate, Input, Node};
use plimsoll_store::{Location, Store};
use serde::Serialize;

use crate::{Plan, Project};

/// How a row stands on one edge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
// RENAME: TraceStep
pub struct Passage {
    /// The dataset that has the row, or had it.
    pub dataset: String,
    /// The node that reads it.
    pub reader: String,
    /// What has become of it.
    pub fate: Fate,
    /// The same in words.
    pub reason: String,
}

/// What has become of a row's latest state on an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
// RENAME: RowStatus
pub enum Fate {
    /// The reader has processed it.
    Read,
    /// The reader has processed its deletion.
    Deleted,
    /// It is newer than the input's completeness.
    Held,
    /// The gate does not let it through.
    Gated,
    /// The reader is a check, and does not pass it.
    Fails,
    /// Its source could not load it.
    Malformed,
    /// It is in no partition that the reader builds.
    Unplaced,
    /// The input's policy ignores its change.
    Ignored,
    /// The reader has yet to run.
    Waiting,
}

impl Plan {
    /// Why a source could not load the row of a key, if it could not. The key may also be `FILE:LINE`.
    ///
    /// # Errors
    /// If the store fails.
    pub fn malformed_row(
        &self,
        store: &dyn Store,
        dataset: &str,
        key: &str,
    ) -> Result<Option<String>, JobError> {
        let Some(state) = self.state.nodes.get(dataset) else {
            return Ok(None);
        };
        let flaws = store.dataset(dataset, state.version)?.schema.flaws;
        let mut found = flaws
            .iter()
            .filter(|flaw| flaw.key.as_deref() == Some(key) || flaw.place() == key);
        let Some(first) = found.next() else {
            return Ok(None);
        };
        let more = match found.count() {
            0 => String::new(),
            count => format!(", and {count} more with that key"),
        };
        Ok(Some(format!(
            "{dataset} could not load the {} at {}{more}: {}",
            first.rule(),
            first.place(),
            first.cause
        )))
    }

    /// Follows a key over the edges above a node whose datasets have it, nearest first.
    ///
    /// # Errors
    /// If the store fails.
    pub fn trace(
        &self,
        project: &Project,
        store: &dyn Store,
        node: &str,
        key: &str,
    ) -> Result<Vec<Passage>, JobError> {
        let (above, never_run, mut passages) = (
            self.dag.leading_to(&[node.into()]),
            NodeState::default(),
            Vec::new(),
        );
        let checks = BTreeSet::from_iter(
            above
                .nodes()
                .iter()
                .filter(|own| own.scans.is_some() && own.name != node)
                .map(|own| &own.name),
        );
        for reader in above
            .nodes()
            .iter()
            .rev()
            .filter(|own| !own.is_view && !checks.contains(&own.name))
        {
            let Some(decision) = self.decision(&reader.name) else {
                continue;
            };
            let state = self.state.nodes.get(&reader.name).unwrap_or(&never_run);
            for input in &reader.inputs {
                let Some(theirs) = self.state.nodes.get(&input.dataset) else {
                    continue;
                };
                let passage = |(fate, reason)| Passage {
                    dataset: input.dataset.clone(),
                    reader: reader.name.clone(),
                    fate,
                    reason,
                };
                if let Some(reason) = self.malformed_row(store, &input.dataset, key)? {
                    passages.push(passage((Fate::Malformed, reason)));
                    continue;
                }
                let Some(location) = store
                    .locate(&input.dataset, theirs.version, &[key.into()])?
                    .pop()
                    .flatten()
                else {
                    continue;
                };
                let exists = store
                    .get(&input.dataset, theirs.version, &[key.into()])?
                    .pop()
                    .flatten()
                    .is_some();
                let edge = Edge {
                    plan: self,
                    reader,
                    decision,
                    state,
                    input,
                    theirs,
                    location,
                    exists,
                };
                passages.push(passage(edge.fate(
                    store,
                    key,
                    project.reads_quarantine(&reader.name),
                )?));
            }
        }
        Ok(passages)
    }
}

struct Edge<'a> {
    plan: &'a Plan,
    reader: &'a Node,
    decision: &'a Decision,
    state: &'a NodeState,
    input: &'a Input,
    theirs: &'a NodeState,
    location: Location,
    exists: bool,
}

impl Edge<'_> {
    fn held(&self) -> Option<(Fate, String)> {
        let dataset = &self.input.dataset;
        self.decision
            .horizons
            .get(dataset)
            .filter(|&&horizon| horizon < self.location.version)?;
        let as_of = self
            .theirs
            .versions
            .iter()
            .find(|(version, _)| *version >= self.location.version)?
            .1;
        let (all, listed) = (
            self.plan.decision(dataset)?.completeness.as_ref()?,
            self.input.hold.as_deref().unwrap_or_default(),
        );
        let of = |names: &[String]| {
            let above = self.plan.dag.leading_to(names);
            all.only(|origin| above.node(origin).is_some())
        };
        let initial = Some(of(&self.input.initial_hold))
            .filter(|own| !self.input.initial_hold.is_empty() && own.time().is_none());
        let counted = initial.unwrap_or_else(|| {
            if listed.is_empty() {
                all.clone()
            } else {
                of(listed)
            }
        });
        let lag = match (counted.laggard(), counted.time()) {
            (Some(origin), Some(time)) => format!("{origin} is complete only through {time:.3}"),
            (Some(origin), None) => format!("{origin} has no completeness yet"),
            (None, _) => {
                format!("none of the listed datasets counts for the completeness of {dataset}")
            }
        };
        Some((
            Fate::Held,
            format!(
                "its {} is as of {as_of:.3}, and {lag}",
                if self.exists {
                    "latest state"
                } else {
                    "deletion"
                }
            ),
        ))
    }

    fn fate(
        &self,
        store: &dyn Store,
        key: &str,
        reads_quarantine: bool,
    ) -> Result<(Fate, String), JobError> {
        if let Some(held) = self.held() {
            return Ok(held);
        }
        let gate = self.input.gate.as_ref().filter(|_| self.exists);
        let Some((gate, check)) =
            gate.and_then(|gate| Some((gate, self.plan.state.nodes.get(&gate.check)?)))
        else {
            return Ok(self.processing());
        };
        let judged = check
            .last_success
            .as_ref()
            .and_then(|job| job.spec.inputs.get(&self.input.dataset));
        if judged.is_none_or(|&version| version < self.location.version) {
            return Ok((
                Fate::Gated,
                format!("{} has not judged its latest state", gate.check),
            ));
        }
        let keys = [key.to_owned()];
        let row = store
            .get(&gate.check, check.version, &keys)?
            .pop()
            .flatten();
        let verdict = row
            .map(|row| Verdict::from_row(&row))
            .transpose()?
            .unwrap_or_default();
        let name = &self.reader.name;
        let obstacle = match (objection(gate, &verdict), reads_quarantine) {
            (objection, false) => objection,
            (None, true) => Some(format!(
                "it passes {}, and {name} takes only quarantined rows",
                gate.check
            )),
            (Some(_), true) => None,
        };
        if let Some(reason) = obstacle {
            return Ok((Fate::Gated, reason));
        }

        // An acceptance, or a change to another row, gives a row a new verdict without a new version.
        let judged_at = store
            .locate(&gate.check, check.version, &keys)?
            .pop()
            .flatten();
        let is_unread =
            judged_at.is_some_and(|location| !self.has_read(&gate.check, location.version));
        Ok(match self.processing() {
            (Fate::Read, _) if is_unread => (
                Fate::Waiting,
                format!(
                    "{name} has not run on its latest verdict: {}",
                    self.decision.reason
                ),
            ),
            passage => passage,
        })
    }

    /// Whether the reader has taken in a version of its gate's verdicts, as far as they bear on the row.
    fn has_read(&self, check: &str, version: Version) -> bool {
        let Some(partitioning) = self.reader.builds() else {
            let seen = self
                .state
                .last_success
                .as_ref()
                .and_then(|job| job.spec.inputs.get(check));
            return self.decision.action == Action::UpToDate
                || seen.is_some_and(|&seen| seen >= version);
        };
        let reads_row = |window| {
            let range = partitioning
                .calendar
                .reach(window, self.input.reach)
                .zip(self.location.partition);
            range.is_none_or(|(range, partition)| range.overlaps(&partition))
        };
        let mut pending = self
            .decision
            .partitions
            .iter()
            .filter(|pending| reads_row(pending.window));
        pending.all(|pending| {
            let build = self
                .state
                .builds
                .iter()
                .find(|build| build.window == pending.window);
            build
                .and_then(|build| build.read.get(check))
                .is_some_and(|&seen| seen >= version)
        })
    }

    fn processing(&self) -> (Fate, String) {
        let (name, dataset) = (&self.reader.name, &self.input.dataset);
        let done = || {
            if self.exists {
                (Fate::Read, format!("{name} has read its latest state"))
            } else {
                (Fate::Deleted, format!("it is deleted from {dataset}"))
            }
        };
        let ignored = || {
            (
                Fate::Ignored,
                format!(
                    "{name} was built before {dataset} last changed there, and the rule is `never`"
                ),
            )
        };
        let Some(partitioning) = self.reader.builds() else {
            let seen = self.state.last_success.as_ref().and_then(|job| {
                job.spec
                    .scope
                    .horizons
                    .get(dataset)
                    .or(job.spec.inputs.get(dataset))
            });
            return match seen.is_some_and(|&version| version >= self.location.version) {
                true => done(),
                false if self.decision.action == Action::UpToDate => ignored(),
                false => (
                    Fate::Waiting,
                    format!("{name} has not run on it: {}", self.decision.reason),
                ),
            };
        };
        let is_cut = self
            .plan
            .dag
            .node(dataset)
            .is_some_and(|own| own.partitioning.is_some())
            && self.exists;
        let reads = |window| {
            let range = partitioning
                .calendar
                .reach(window, self.input.reach)
                .filter(|_| is_cut);
            range.is_none_or(|range| {
                self.location
                    .partition
                    .is_some_and(|own| own.overlaps(&range))
            })
        };
        if let Some(pending) = self
            .decision
            .partitions
            .iter()
            .find(|own| reads(own.window) && (own.is_due || self.is_stale(own.window)))
        {
            let until = pending
                .due_at
                .map(|time| format!(", and it falls due at {time:.0}"))
                .unwrap_or_default();
            return (
                Fate::Waiting,
                format!(
                    "{name} {}: {}{until}",
                    partitioning.calendar.name(pending.window.from),
                    pending.reason(&self.plan.dag, self.reader)
                ),
            );
        }
        let builds = Vec::from_iter(self.state.builds.iter().filter(|own| reads(own.window)));
        match self.location.partition {
            None if builds.is_empty() => {
                (Fate::Unplaced, "it has no usable partition value".into())
            }
            _ if builds.is_empty() => (
                Fate::Unplaced,
                format!("its partition is before the `start` of {name}, or has not begun"),
            ),
            _ if builds.iter().any(|build| self.is_stale(build.window)) => ignored(),
            _ => done(),
        }
    }

    /// Whether the partition has not been built since the row last changed.
    fn is_stale(&self, window: plimsoll_contract::Window) -> bool {
        let build = self
            .state
            .builds
            .iter()
            .find(|build| build.window == window);
        build.is_none_or(|build| {
            build
                .read
                .get(&self.input.dataset)
                .is_none_or(|&version| version < self.location.version)
        })
    }
}

/// Why a gate does not let a row with this verdict through, if it does not.
fn objection(gate: &Gate, verdict: &Verdict) -> Option<String> {
    match verdict.standing() {
        Standing::Unchecked => Some(format!(
            "it is outside the instance spaces of {}",
            gate.check
        )),
        Standing::Fails if !gate.passes_failures() => {
            let violations = verdict
                .findings
                .iter()
                .filter(|finding| finding.holds_back());
            let faults = violations.map(|finding| format!("{}: {}", finding.rule, finding.message));
            Some(format!(
                "it fails {}: {}",
                gate.check,
                Vec::from_iter(faults).join("; ")
            ))
        }
        _ => None,
    }
}
