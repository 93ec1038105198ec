//! Why a node is late, or why one row has not reached it.

use std::collections::BTreeSet;

use plimsoll_contract::{Standing, Verdict};
use plimsoll_graph::{Action, Decision, Explanation};
use plimsoll_runtime::{Fate, Passage};
use plimsoll_store::Store;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Result;
use crate::status::holdups::Holdup;
use crate::{DecisionReport, OperationError, Survey};

/// Why a node's data is as old as it is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Why {
    /// From the node to the root of the matter.
    pub chain: Vec<DecisionReport>,
    /// The last of those.
    pub root: Option<String>,
    /// What is the matter there.
    pub cause: String,
    /// The command that mends it, or shows what to mend.
    pub fix: String,
    /// Every other cause at or above the node.
    pub also: Vec<OtherCause>,
}

/// One more reason why a node's data is old.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OtherCause {
    /// The node where the matter starts.
    pub root: String,
    /// What is the matter there.
    pub cause: String,
    /// The command that mends it, or shows what to mend.
    pub fix: String,
}

/// Why a row has, or has not, reached a node.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct WhyRow {
    /// The node.
    pub node: String,
    /// The row's key.
    pub key: String,
    /// For each edge above whose dataset has it: `dataset`, `reader`, `fate` and `reason`.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub chain: Vec<Passage>,
    /// What has become of it where it stopped.
    #[schemars(with = "Option<String>")]
    pub fate: Option<Fate>,
    /// The same in words.
    pub cause: String,
}

impl Survey {
    /// Follows the plan from a node to the root cause, and lists the other causes.
    pub fn why(&self, name: &str) -> Result<Why> {
        self.node(name)?;
        let Explanation {
            mut chain,
            mut cause,
            remedy: mut fix,
            is_calm,
            ..
        } = self.explain(name)?;
        let told = chain.last().copied().filter(|_| !is_calm);
        let mut also = self.other_holdups(name, told)?;
        also.extend(self.standing_causes(name, told, &also));
        if is_calm && !also.is_empty() {
            let first = also.remove(0);
            chain = self.path(name, &first.root);
            cause = first.cause;
            fix = first.fix;
        }
        Ok(Why {
            root: chain.last().map(|decision| decision.node.clone()),
            chain: chain
                .into_iter()
                .map(|decision| self.step(decision))
                .collect(),
            cause,
            fix,
            also,
        })
    }

    fn explain(&self, name: &str) -> Result<Explanation<'_>> {
        plimsoll_graph::why(&self.plan.dag, &self.plan.state, &self.plan.decisions, name)
            .ok_or_else(|| OperationError::NotFound(format!("{name} is not in the plan")))
    }

    /// What holds a node up, apart from the root that is `told` already.
    fn other_holdups(&self, name: &str, told: Option<&Decision>) -> Result<Vec<OtherCause>> {
        let nodes = self.plan.dag.nodes();
        let mut causes = Vec::new();
        for holdup in self.holdups(name) {
            let root = &nodes[holdup.root()].name;
            if told.is_some_and(|told| told.node == *root || told.waits_for.as_ref() == Some(root))
            {
                continue;
            }
            let (cause, fix) = match holdup {
                Holdup::Gate { reader, .. } => (
                    format!("the gate of {} on {root} is shut", nodes[reader].name),
                    format!("plimsoll violations {root} --new"),
                ),
                // One that failed and is itself held up is among the standing causes.
                Holdup::Node(place, _) if self.plan.decisions[place].waits_for.is_some() => {
                    continue;
                }
                Holdup::Node(..) => self
                    .explain(root)
                    .map(|found| (found.cause, found.remedy))?,
            };
            causes.push(OtherCause {
                root: root.clone(),
                cause,
                fix,
            });
        }
        Ok(causes)
    }

    /// The failures and the ignored changes at or above a node that no other cause has told of.
    fn standing_causes(
        &self,
        name: &str,
        told: Option<&Decision>,
        also: &[OtherCause],
    ) -> Vec<OtherCause> {
        let explained = also
            .iter()
            .map(|cause| &cause.root)
            .chain(told.map(|decision| &decision.node));
        let explained = BTreeSet::from_iter(explained);
        let mut failures = Vec::new();
        let mut ignored = Vec::new();
        for node in self.plan.dag.leading_to(&[name.into()]).nodes() {
            let root = &node.name;
            let has_failed = self
                .plan
                .decision(root)
                .is_some_and(|decision| decision.action == Action::Failed);
            let told_job = self
                .state(root)
                .latest()
                .filter(|_| has_failed && explained.contains(root));
            for failure in self.failures(root) {
                if told_job.is_none_or(|job| job.id != failure.job) {
                    let partition = failure
                        .partition
                        .map(|name| format!(" for {name}"))
                        .unwrap_or_default();
                    let cause = format!(
                        "job {} of {root}{partition} failed: {}",
                        failure.job, failure.error
                    );
                    failures.push(OtherCause {
                        root: root.clone(),
                        cause,
                        fix: failure.fix,
                    });
                }
            }
            ignored.extend(self.ignored(root).into_iter().map(|changes| OtherCause {
                root: root.clone(),
                cause: format!("{root} is out of date: {}", changes.reason),
                fix: changes.fix,
            }));
        }
        failures.extend(ignored);
        failures
    }

    /// The decisions on a way from a node up to one that it depends on.
    fn path(&self, name: &str, root: &str) -> Vec<&Decision> {
        let below = BTreeSet::from_iter(self.plan.dag.following_from(&[root.into()]));
        let next = |decision: &&Decision| {
            let node = self
                .plan
                .dag
                .node(&decision.node)
                .filter(|node| node.name != root)?;
            self.plan.decision(
                node.upstream()
                    .into_iter()
                    .find(|input| below.contains(*input))?,
            )
        };
        std::iter::successors(self.plan.decision(name), next)
            .take(below.len())
            .collect()
    }

    /// Follows one key over the edges above a node.
    pub fn why_row(&self, name: &str, key: &str) -> Result<WhyRow> {
        self.node(name)?;
        let mut why = WhyRow {
            node: name.into(),
            key: key.into(),
            chain: Vec::new(),
            fate: None,
            cause: String::new(),
        };
        let mut is_present = false;
        if let Some(store) = self.store.as_deref() {
            why.chain = self.plan.trace(&self.project, store, name, key)?;
            let version = self.state(name).version;
            if self.project.tables().contains_key(name) {
                is_present = store
                    .get(name, version, &[key.into()])?
                    .pop()
                    .flatten()
                    .is_some();
                if let Some(cause) = self.plan.malformed_row(store, name, key)? {
                    return Ok(WhyRow {
                        fate: Some(Fate::Malformed),
                        cause,
                        ..why
                    });
                }
            }
            if let Some((fate, cause)) = self.add_verdict(store, &mut why)? {
                return Ok(WhyRow {
                    fate: Some(fate),
                    cause,
                    ..why
                });
            }
        }
        let stopped = why
            .chain
            .iter()
            .find(|passage| !matches!(passage.fate, Fate::Read | Fate::Deleted));
        let root = stopped.or(why.chain.first());
        why.fate = root.map(|passage| passage.fate);
        why.cause = match root {
            _ if is_present && root.is_none_or(|passage| passage.fate == Fate::Read) => {
                format!("{name} has the row, and nothing holds it up")
            }
            Some(passage) if passage.fate == Fate::Read => self.after_reading(name, passage),
            Some(passage) => passage.reason.clone(),
            None => format!(
                "no dataset at or above {name} has the key `{key}`; in a partitioned model a key starts with \
                 its partition"
            ),
        };
        Ok(why)
    }

    /// What became of a row that was read, and that the node asked about does not have.
    fn after_reading(&self, name: &str, passage: &Passage) -> String {
        if passage.reader == name && self.project.target(name).is_some() {
            return "the row has gone out".into();
        }
        if !self.project.tables().contains_key(&passage.reader) {
            return passage.reason.clone();
        }
        let is_prefixed = self
            .plan
            .dag
            .node(&passage.reader)
            .is_some_and(|node| node.builds().is_some());
        let hint = if is_prefixed {
            "; its own keys start with their partition"
        } else {
            ""
        };
        format!(
            "{}, and made no row of that key from it{hint}",
            passage.reason
        )
    }

    /// If the node is a check that has read the row, puts its verdict in the chain and returns it.
    fn add_verdict(&self, store: &dyn Store, why: &mut WhyRow) -> Result<Option<(Fate, String)>> {
        let check = why.node.as_str();
        let Ok(dataset) = Self::judged_by(&self.project, check) else {
            return Ok(None);
        };
        let is_judged =
            |passage: &&mut Passage| passage.reader == check && passage.dataset == dataset;
        let Some(passage) = why
            .chain
            .iter_mut()
            .find(is_judged)
            .filter(|passage| passage.fate == Fate::Read)
        else {
            return Ok(None);
        };
        let row = store
            .get(
                check,
                self.state(check).version,
                std::slice::from_ref(&why.key),
            )?
            .pop()
            .flatten();
        let verdict = row
            .map(|row| Verdict::from_row(&row))
            .transpose()?
            .unwrap_or_default();
        let mut reason = match verdict.standing() {
            Standing::Passes => passing(check, &verdict),
            Standing::Fails => format!("it fails {check}: {}", verdict.reasons()),
            _ => format!("it is outside the instance spaces of {check}"),
        };
        if let Some(outdated) = self.outdated(self.node(check)?.1) {
            reason = format!("{reason}; that verdict is old: {outdated}");
        }
        if verdict.standing() != Standing::Passes {
            passage.fate = Fate::Fails;
        }
        passage.reason.clone_from(&reason);
        Ok(Some((passage.fate, reason)))
    }
}

/// A verdict that stops no row, with the findings that it has all the same.
fn passing(check: &str, verdict: &Verdict) -> String {
    let findings = verdict.findings.iter().map(|finding| {
        let kind = if finding.accepted.is_some() {
            "accepted".into()
        } else {
            finding.severity.to_lowercase()
        };
        format!("{}: {} ({kind})", finding.rule, finding.message)
    });
    match Vec::from_iter(findings).as_slice() {
        [] => format!("it passes every rule of {check}"),
        findings => format!(
            "gates on {check} let it through, but it has findings: {}",
            findings.join("; ")
        ),
    }
}
