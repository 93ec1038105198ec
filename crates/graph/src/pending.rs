//! What a plan says about each partition that is not up to date.

use plimsoll_contract::{Provisional, Timestamp, Window};
use plimsoll_invalidation::AppliedRule;

use crate::{Dag, Node};

/// A partition that is due, or that waits for something.
///
/// It holds no text, since a plan may have a million of them. [`describe`](Self::describe) puts it
/// into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
// RENAME: PendingPartition
pub struct Pending {
    /// The period that the partition covers.
    pub window: Window,
    /// Whether the partition is to be built now.
    pub is_due: bool,
    /// Why the partition is due, or what it waits for.
    // RENAME: reason
    pub need: Need,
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
// RENAME: PendingReason
pub enum Need {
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
    // RENAME: GoneFromInput
    Vacated(usize),
    /// The partition was built provisionally.
    Provisional(Provisional),
    /// This input holds back rows of the partition, or did when the partition was built.
    // RENAME: HeldBack
    Held(usize),
    /// This input has no rows for the partition yet.
    // RENAME: MissingFromInput
    Missing(usize),
    /// The partition waits until this input's period is over, and the input is complete through it.
    // RENAME: InputIncomplete
    Open(usize),
    /// This input's gate is shut for the partition.
    // RENAME: GateShut
    Gate(usize),
    /// The node's options or query have changed since the partition was built.
    NewLogic,
    /// They have changed, but the rule `never` keeps the partition as it is until a backfill.
    // RENAME: KeptWithOldLogic
    OlderLogic,
    /// The partition was built without the gate that this input has now.
    NewGate(usize),
    /// A verdict on one of this input's rows has flipped since the partition was built.
    // RENAME: VerdictFlipped
    Flipped(usize),
    /// The partition lies before the node's `start`, and is to be removed.
    BeforeStart,
    /// The partition's rows depend on the time, and time has passed.
    // RENAME: TimePassed
    Clock,
}

impl Pending {
    /// Puts the reason into words that can follow the name of this partition of `node`.
    // RENAME: describe
    pub fn reason(&self, dag: &Dag, node: &Node) -> String {
        let name = |index: usize| match node.inputs.get(index) {
            Some(input) => input.dataset.as_str(),
            None => "an input",
        };
        match self.need {
            Need::Unbuilt => "it has never been built".into(),
            Need::Changed {
                input,
                partition,
                since,
                rule,
            } => {
                let what = describe_changed_part(dag, name(input), partition);
                format!("{what} changed at {since:.0}; the rule is `{rule}`")
            }
            Need::Vacated(input) => {
                format!("{} no longer has it; the rule is `always`", name(input))
            }
            Need::Provisional(provisional) => self.describe_provisional(provisional).into(),
            Need::Held(input) if self.is_due => {
                format!(
                    "it was built while {} held rows back for completeness",
                    name(input)
                )
            }
            Need::Held(input) => format!("{} holds rows of it back for completeness", name(input)),
            Need::Missing(input) => format!("waits for {} to have it", name(input)),
            Need::Open(input) => {
                format!(
                    "waits for {} to be complete through the end of its period",
                    name(input)
                )
            }
            Need::Gate(input) => format!("the gate on {} is shut for it", name(input)),
            Need::NewLogic => "its options or query changed".into(),
            Need::OlderLogic => "older logic made it, and the rule `never` keeps it".into(),
            Need::NewGate(input) => format!("it was built without the gate on {}", name(input)),
            Need::Flipped(input) => format!("a verdict on a row of {} flipped", name(input)),
            Need::BeforeStart => "it lies before `start`".into(),
            Need::Clock => "it reads the clock, and time has passed".into(),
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
            format!("{dataset} {}", partitioning.calendar.name(start))
        }
        _ => dataset.into(),
    }
}
