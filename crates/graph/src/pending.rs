//! What a plan says about each partition that is not up to date.
//!
//! A *policy* is an input's `invalidate` option, which says when a change to the input makes its
//! reader due. The *rule* is the part of a policy that applies, such as `never`. A verdict *flips*
//! when a row that was validated before gets another status.

use plimsoll_contract::{Provisional, Timestamp, Window};
use plimsoll_invalidation::AppliedRule;

use crate::{Dag, Node};

/// A partition that is due, or that waits for something.
///
/// It holds no text, since a plan may have a million of them. [`describe`](Self::describe) puts it
/// into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PendingPartition {
    /// The period that the partition covers.
    pub window: Window,
    /// Whether the partition is to be built now.
    pub is_due: bool,
    /// Why the partition is due, or what it waits for.
    pub reason: PendingReason,
    /// When the partition was last built.
    pub built_at: Option<Timestamp>,
    /// When a waiting partition falls due, if only time decides that.
    pub due_at: Option<Timestamp>,
}

/// Why a partition is due, or what it waits for.
///
/// Each `usize` is the index of an input in [`Node::inputs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PendingReason {
    /// The partition has never been built.
    Unbuilt,
    /// An input has changed since the partition was built.
    Changed {
        /// The index of the input.
        input: usize,
        /// The start of the input's partition that changed first.
        partition: Option<Timestamp>,
        /// When that change was committed.
        since: Timestamp,
        /// The part of the input's policy that decides when the change is taken in.
        rule: AppliedRule,
    },
    /// This input has lost all of its rows for the partition, which is to be removed.
    GoneFromInput(usize),
    /// The partition was built before its period was over, or its inputs were complete through it.
    Provisional(Provisional),
    /// This input holds back rows of the partition, or did when the partition was built.
    HeldBack(usize),
    /// This input has no rows for the partition yet.
    MissingFromInput(usize),
    /// The partition waits until this input's period is over, and the input is complete through it.
    InputIncomplete(usize),
    /// This input's gate is shut for the partition.
    GateShut(usize),
    /// The node's options or query have changed since the partition was built.
    NewLogic,
    /// The node's options or query have changed, but the rule `never` keeps the partition as it is
    /// until a backfill.
    KeptWithOldLogic,
    /// The partition was built without the gate that this input has now.
    NewGate(usize),
    /// A verdict on one of this input's rows has flipped since the partition was built.
    VerdictFlipped(usize),
    /// The partition lies before the node's `start`, and is to be removed.
    BeforeStart,
    /// The partition's rows depend on the time, and time has passed.
    TimePassed,
}

impl PendingPartition {
    /// Puts the reason into words that can follow the name of this partition of `node`.
    pub fn describe(&self, dag: &Dag, node: &Node) -> String {
        let name = |index: usize| match node.inputs.get(index) {
            Some(input) => input.dataset.as_str(),
            None => "an input",
        };
        match self.reason {
            PendingReason::Unbuilt => "it has never been built".into(),
            PendingReason::Changed {
                input,
                partition,
                since,
                rule,
            } => {
                let what = describe_changed_part(dag, name(input), partition);
                format!("{what} changed at {since:.0}; the rule is `{rule}`")
            }
            PendingReason::GoneFromInput(input) => {
                format!(
                    "{} no longer has this partition, so `invalidate: always` removes it",
                    name(input)
                )
            }
            PendingReason::Provisional(provisional) => {
                self.describe_provisional(provisional).into()
            }
            PendingReason::HeldBack(input) if self.is_due => {
                format!(
                    "it was built while {} held rows back for completeness",
                    name(input)
                )
            }
            PendingReason::HeldBack(input) => {
                format!("{} holds rows of it back for completeness", name(input))
            }
            PendingReason::MissingFromInput(input) => {
                format!("waits for {} to have this partition", name(input))
            }
            PendingReason::InputIncomplete(input) => {
                format!(
                    "waits for {} to be complete through the end of its period",
                    name(input)
                )
            }
            PendingReason::GateShut(input) => format!("the gate on {} is shut for it", name(input)),
            PendingReason::NewLogic => "its options or query changed".into(),
            PendingReason::KeptWithOldLogic => {
                "it was built before the node's definition changed, \
                 and `invalidate: never` keeps it"
                    .into()
            }
            PendingReason::NewGate(input) => {
                format!("it was built without the gate on {}", name(input))
            }
            PendingReason::VerdictFlipped(input) => {
                format!("a verdict on a row of {} flipped", name(input))
            }
            PendingReason::BeforeStart => "it lies before `start`".into(),
            PendingReason::TimePassed => "it reads the clock, and time has passed".into(),
        }
    }

    fn describe_provisional(&self, provisional: Provisional) -> &'static str {
        match provisional {
            Provisional::Open if self.is_due => "it was built while its period was open",
            Provisional::Open => "it is provisional until its period ends",
            _ if self.is_due => "its inputs are now complete through its end",
            _ => "it is provisional until its inputs are complete through its end",
        }
    }
}

/// Names a dataset, and the partition of it that starts at `start` if there is one.
fn describe_changed_part(dag: &Dag, dataset: &str, start: Option<Timestamp>) -> String {
    let partitioning = dag
        .node(dataset)
        .and_then(|node| node.partitioning.as_ref());
    match (partitioning, start) {
        (Some(partitioning), Some(start)) => {
            format!("{dataset} {}", partitioning.calendar.partition_name(start))
        }
        _ => dataset.into(),
    }
}
