use std::collections::BTreeSet;
use std::fmt;

use plimsoll_contract::{Deployment, Digest, Period, ScanTarget, Timestamp};
use plimsoll_invalidation::{Calendar, Policy, Reach, Schedule};

use crate::Gate;

/// Reads datasets, and writes the one of its own name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// Its name.
    pub name: String,
    /// Its options and rules.
    pub logic: Digest,
    /// What it reads.
    pub inputs: Vec<Input>,
    /// Set if it scans its inputs once for each version of its rules, and then follows their changes.
    pub scans: Option<Scans>,
    /// What makes it due.
    pub trigger: Trigger,
    /// Whether it brings data in from outside. It is so by default if it has no inputs.
    pub is_source: bool,
    /// Whether its data is pushed to it. It then waits for the first, and looks at nothing.
    pub takes_pushes: bool,
    /// How its dataset is partitioned.
    pub partitioning: Option<Partitioning>,
    /// Which origins count for its completeness.
    pub counting: Counting,
    /// Whether it only stands for what it reads, and never runs.
    pub is_view: bool,
    /// Set if it may not run, with the reason in words.
    pub paused: Option<(Pause, String)>,
}

/// When a node needs a historic scan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scans {
    /// Whether new logic needs one. If not, what was made under the older logic counts.
    pub reprocess_on_update: bool,
    /// The published rules that it runs. Their content may not change under one version, unless that is forced.
    pub release: Option<Deployment>,
    /// Which data it covers. A change to that always needs one.
    pub subject: Digest,
}

impl Scans {
    /// A policy.
    pub fn new(reprocess_on_update: bool, release: Option<Deployment>, subject: Digest) -> Self {
        Self {
            reprocess_on_update,
            release,
            subject,
        }
    }
}

impl Node {
    /// A node.
    pub fn new(name: impl Into<String>, logic: Digest, inputs: Vec<Input>) -> Self {
        Self {
            name: name.into(),
            logic,
            is_source: inputs.is_empty(),
            inputs,
            scans: None,
            trigger: Trigger::default(),
            paused: None,
            partitioning: None,
            counting: Counting::default(),
            is_view: false,
            takes_pushes: false,
        }
    }

    /// The name of its rules' version: that of their release, or else the start of its logic's digest.
    pub fn version(&self) -> &str {
        let release = self.scans.as_ref().and_then(|scans| scans.release.as_ref());
        let digest = self.logic.as_str();
        release.map_or(digest.get(..8).unwrap_or(digest), |release| {
            &release.version
        })
    }

    /// What a scan of it would now be of, if it makes scans.
    pub fn scan_target(&self) -> Option<ScanTarget> {
        Some(ScanTarget::new(
            self.version(),
            self.logic.clone(),
            self.scans.as_ref()?.subject.clone(),
        ))
    }

    /// Set if it runs once for each partition.
    pub fn builds(&self) -> Option<&Partitioning> {
        self.partitioning
            .as_ref()
            .filter(|own| own.column.is_none())
    }

    /// Whether what it does rests on how complete its inputs are.
    pub(crate) fn needs_completeness(&self) -> bool {
        self.counting.is_asked || self.builds().is_some() || self.inputs.iter().any(Input::holds)
    }

    /// The nodes that it depends on. A gate is an input on its check.
    pub fn upstream(&self) -> BTreeSet<&str> {
        let checks = self
            .inputs
            .iter()
            .filter_map(|input| Some(input.gate.as_ref()?.check.as_str()));
        self.inputs
            .iter()
            .map(|input| input.dataset.as_str())
            .chain(checks)
            .collect()
    }
}

/// An edge, with its options.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Input {
    /// The dataset read.
    pub dataset: String,
    /// The gate that its entities pass through.
    pub gate: Option<Gate>,
    /// Which of its partitions are read, if both nodes have them. The default is the same one.
    pub reach: Reach,
    /// When a change makes the reader due. The default is always.
    pub policy: Option<Policy>,
    /// Whether a period that is still open is waited for.
    pub waits_for_close: bool,
    /// Holds back the entities that are newer than the completeness of these upstream datasets, or if there are none,
    /// than the dataset's own.
    pub hold: Option<Vec<String>>,
    /// Holds back everything until each of these upstream datasets has a completeness.
    pub initial_hold: Vec<String>,
    /// Whether the reader means to get rows this way that a gate on another of its paths would stop.
    pub is_meant_ungated: bool,
}

/// How a dataset is partitioned.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partitioning {
    /// Its partitions.
    pub calendar: Calendar,
    /// The column that puts each row in one. Without it, the node runs once for each partition.
    pub column: Option<String>,
    /// The start of the first that it builds. The default is the first that its inputs have.
    pub start: Option<Timestamp>,
}

impl Partitioning {
    /// A partitioning.
    pub fn new(calendar: Calendar, column: Option<String>, start: Option<Timestamp>) -> Self {
        Self {
            calendar,
            column,
            start,
        }
    }

    /// What a dataset's [schema](plimsoll_contract::Schema::partitioning) says once its rows are partitioned so.
    pub fn stamp(&self) -> String {
        let column = self
            .column
            .as_ref()
            .map(|column| format!(" by {column}"))
            .unwrap_or_default();
        format!("{}{column}", self.calendar)
    }
}

/// What counts for a node's completeness. An upstream dataset stands for all of its origins.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counting {
    /// Only these, if it is set.
    pub include: Option<Vec<String>>,
    /// Never these.
    pub exclude: Vec<String>,
    /// How long a source's data takes to settle.
    pub lag: Period,
    /// Whether its jobs ask how complete their inputs are.
    pub is_asked: bool,
}

impl Input {
    /// An input.
    pub fn new(dataset: impl Into<String>, gate: Option<Gate>) -> Self {
        Self {
            dataset: dataset.into(),
            gate,
            reach: Reach::Range(0, 0),
            policy: None,
            waits_for_close: false,
            hold: None,
            initial_hold: Vec::new(),
            is_meant_ungated: false,
        }
    }

    /// Whether it may hold entities back for completeness.
    pub fn holds(&self) -> bool {
        self.hold.is_some() || !self.initial_hold.is_empty()
    }
}

/// What makes a node due. Under any but [`Manual`](Self::Manual), so does new logic.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Trigger {
    /// New data on any input, or for a source a change that it can see from outside.
    #[default]
    AnyUpstream,
    /// New data on every input since its last success.
    AllUpstreams,
    /// Each tick that does not fall during a run.
    Schedule(Schedule),
    /// Only a request.
    Manual,
}

impl Trigger {
    /// Whether news from upstream can make the node due.
    pub fn follows_upstream(&self) -> bool {
        matches!(self, Self::AnyUpstream | Self::AllUpstreams)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AnyUpstream => f.write_str("any_upstream"),
            Self::AllUpstreams => f.write_str("all_upstreams"),
            Self::Schedule(schedule) => schedule.fmt(f),
            Self::Manual => f.write_str("manual"),
        }
    }
}

/// Why a node starts no job. It displays as its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// Someone gave the order.
    Ordered,
    /// Its definition says so.
    Declared,
    /// It depends on itself.
    Cycle,
    /// Another node makes the same output.
    DuplicateProducer,
    /// It reads what no node writes.
    UnknownInput,
    /// Its own logic, such as its query, cannot be used.
    InvalidLogic,
    /// A node upstream is paused.
    MissingInputProducer,
    /// A node whose state it may need has left the project, and has been neither renamed nor dropped.
    DepartedNode,
}

impl Pause {
    /// Whether the node cannot be connected.
    pub fn is_fault(self) -> bool {
        !matches!(
            self,
            Self::Ordered | Self::Declared | Self::MissingInputProducer
        )
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ordered | Self::Declared => "paused",
            Self::Cycle => "cycle",
            Self::InvalidLogic => "invalid_logic",
            Self::DuplicateProducer => "duplicate_producer",
            Self::UnknownInput => "unknown_input",
            Self::MissingInputProducer => "missing_input_producer",
            Self::DepartedNode => "departed_node",
        })
    }
}
