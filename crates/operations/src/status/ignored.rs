//! Lists the changes to a node's inputs that no job will process, because the input's invalidation
//! rule (which says what a change causes to be rebuilt) is `never`.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_contract::{PartitionBuild, PendingChange, Timestamp};
use plimsoll_graph::{Action, Decision, Node, PendingReason};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Survey, counted};

/// The changes to one input that a node leaves out, because the input's rule is `never`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct IgnoredChanges {
    /// The name of the input.
    pub dataset: String,
    /// When the first of the changes was committed.
    #[schemars(with = "crate::schema::Time")]
    pub since: Timestamp,
    /// The node's partitions that lack the changes, in order. It is empty if it has no partitions.
    pub partitions: Vec<String>,
    /// A sentence that sums up the other fields.
    pub reason: String,
    /// The command that applies the changes.
    pub fix: String,
}

impl IgnoredChanges {
    fn new(node: &str, dataset: &str, since: Timestamp, partitions: Vec<String>) -> Self {
        let location = match partitions.as_slice() {
            [] => String::new(),
            [only] => format!(" in {only}"),
            [first, .., last] => {
                let count = counted(partitions.len() as u64, "partition");
                format!(" in {count} from {first} to {last}")
            }
        };
        let fix = match partitions.first().zip(partitions.last()) {
            Some((first, last)) => format!("plimsoll backfill {node} --from {first} --to {last}"),
            None => format!("plimsoll sync {node}"),
        };
        let reason = format!(
            "the rule `never` ignores changes to {dataset}{location}, the first at {since:.0}"
        );
        Self {
            dataset: dataset.into(),
            since,
            partitions,
            reason,
            fix,
        }
    }
}

impl fmt::Display for IgnoredChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; to apply them, run `{}`", self.reason, self.fix)
    }
}

/// One change to an input that a node leaves out.
pub(crate) struct IgnoredChange<'a> {
    /// For a partitioned node, the latest build of the partition that lacks the change.
    pub(crate) build: Option<&'a PartitionBuild>,
    pub(crate) change: &'a PendingChange,
}

impl IgnoredChange<'_> {
    /// Returns the name of the partition of `node` that lacks the change.
    pub(crate) fn partition_name(&self, node: &Node) -> Option<String> {
        let calendar = &node.job_partitioning()?.calendar;
        Some(calendar.partition_name(self.build?.window.from))
    }
}

impl Survey {
    /// Returns the changes that a node ignores, grouped by input. An unknown node has none.
    pub(crate) fn ignored_by_input(&self, name: &str) -> Vec<IgnoredChanges> {
        let Ok((node, decision)) = self.node(name) else {
            return Vec::new();
        };

        // Each input has the time of its first ignored change, and the partitions that lack any.
        let mut by_input = BTreeMap::<&str, (Timestamp, Vec<String>)>::new();
        for ignored in self.ignored_changes(node, decision) {
            let change = ignored.change;
            let entry = by_input.entry(&change.input);
            let (since, partitions) = entry.or_insert((change.changed_at, Vec::new()));
            *since = change.changed_at.min(*since);
            partitions.extend(ignored.partition_name(node));
        }

        let mut groups = Vec::new();
        for (dataset, (since, mut partitions)) in by_input {
            partitions.dedup();
            groups.push(IgnoredChanges::new(name, dataset, since, partitions));
        }
        groups
    }

    /// Returns each change that a node ignores, in the order of its partitions.
    pub(crate) fn ignored_changes(
        &self,
        node: &Node,
        decision: &Decision,
    ) -> Vec<IgnoredChange<'_>> {
        if node.paused.is_some() {
            return Vec::new();
        }

        // Collect all changes for which no job is planned, then keep those that a rule may ignore.
        let state = self.state(&node.name);
        let mut changes = Vec::new();
        if node.job_partitioning().is_some() {
            for build in &state.builds {
                if build.pending_changes.is_empty() || will_be_rebuilt(build, decision) {
                    continue;
                }
                for change in &build.pending_changes {
                    let build = Some(build);
                    changes.push(IgnoredChange { build, change });
                }
            }
        } else if decision.action == Action::UpToDate {
            for change in &state.pending_changes {
                let build = None;
                changes.push(IgnoredChange { build, change });
            }
        }

        changes.retain(|ignored| may_ignore(node, ignored.change));
        changes
    }
}

fn will_be_rebuilt(build: &PartitionBuild, decision: &Decision) -> bool {
    let pending = &decision.partitions;
    match pending.binary_search_by_key(&build.window, |pending| pending.window) {
        // A partition that was made by older logic is listed, but kept as it is.
        Ok(index) => pending[index].reason != PendingReason::KeptWithOldLogic,
        Err(_) => false,
    }
}

/// Whether the invalidation policy of a node's input can ignore this change.
fn may_ignore(node: &Node, change: &PendingChange) -> bool {
    // A change without a version is a change of verdicts. Flips between pass and fail reach the
    // node under any rule, and other changes of verdicts do not matter to it.
    if change.version.is_none() {
        return false;
    }
    let mut inputs = node.inputs.iter();
    let input = inputs.find(|input| input.dataset == change.input);
    let policy = input.and_then(|input| input.policy.as_ref());
    policy.is_some_and(|policy| policy.may_ignore())
}
