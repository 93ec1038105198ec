//! A node of the pipeline, with those of its options that the plan needs.

use std::collections::BTreeSet;
use std::fmt;

use plimsoll_contract::{Deployment, Digest, Period, ScanTarget, Timestamp};
use plimsoll_invalidation::{Calendar, Schedule};

use crate::Input;

/// Rules that have no release are named by this many digits of their digest.
const SHORT_DIGEST_LENGTH: usize = 8;

/// One step of a pipeline. It reads datasets, and writes the dataset that has its name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// The name of the node, and of its dataset.
    pub name: String,
    /// The digest of the node's options and rules. The node is due when this changes.
    pub logic: Digest,
    /// The datasets that the node reads.
    pub inputs: Vec<Input>,
    /// For a check, when it needs a historic scan of all its rows.
    // RENAME: scan_policy
    pub scans: Option<Scans>,
    /// What makes the node due.
    pub trigger: Trigger,
    /// Whether the node brings data in from outside. By default a node without inputs does.
    pub is_source: bool,
    /// Whether data is pushed to the node. It then waits for the first push, and polls nothing.
    pub takes_pushes: bool,
    /// How the node's dataset is partitioned, if it is.
    pub partitioning: Option<Partitioning>,
    /// How the node's completeness is worked out.
    // RENAME: completeness
    pub counting: Counting,
    /// Whether the node is a view, which only stands for what it reads and never runs.
    pub is_view: bool,
    /// If the node may not run, the kind of pause and the reason in words.
    pub paused: Option<(Pause, String)>,
}

impl Node {
    /// Creates a node without partitions that is due whenever any input changes.
    pub fn new(name: impl Into<String>, logic: Digest, inputs: Vec<Input>) -> Self {
        let is_source = inputs.is_empty();
        Self {
            name: name.into(),
            logic,
            inputs,
            scans: None,
            trigger: Trigger::default(),
            is_source,
            takes_pushes: false,
            partitioning: None,
            counting: Counting::default(),
            is_view: false,
            paused: None,
        }
    }

    /// Returns the names of the nodes that this one depends on: its inputs and its gates' checks.
    pub fn upstream(&self) -> BTreeSet<&str> {
        let datasets = self.inputs.iter().map(|input| input.dataset.as_str());
        datasets.chain(self.gate_checks()).collect()
    }

    /// Returns the name of the version of the node's rules: that of their release, or else the
    /// start of the digest of the node's logic.
    // RENAME: rules_version
    pub fn version(&self) -> &str {
        if let Some(policy) = &self.scans
            && let Some(release) = &policy.release
        {
            return &release.version;
        }
        let digest = self.logic.as_str();
        digest.get(..SHORT_DIGEST_LENGTH).unwrap_or(digest)
    }

    /// Returns the target that a new historic scan would have, if the node makes scans.
    pub fn scan_target(&self) -> Option<ScanTarget> {
        let data_selection = self.scans.as_ref()?.subject.clone();
        Some(ScanTarget::new(
            self.version(),
            self.logic.clone(),
            data_selection,
        ))
    }

    /// Returns the partitioning if the node runs one job for each partition.
    ///
    /// A node that partitions its rows by a column runs as a whole, and so returns `None`.
    // RENAME: job_partitioning
    pub fn builds(&self) -> Option<&Partitioning> {
        self.partitioning
            .as_ref()
            .filter(|partitioning| partitioning.column.is_none())
    }

    /// Iterates over the names of the checks that gate the node's inputs.
    pub(crate) fn gate_checks(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().filter_map(Input::gate_check)
    }

    /// Whether the node's jobs, or the decision to start one, depend on its inputs' completeness.
    pub(crate) fn needs_completeness(&self) -> bool {
        self.counting.is_asked || self.builds().is_some() || self.inputs.iter().any(Input::holds)
    }
}

/// What makes a node due.
///
/// A request does under every trigger. New logic does under all but [`Manual`](Self::Manual).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Trigger {
    /// New data on any input, or for a source a change to its external data.
    #[default]
    AnyUpstream,
    /// New data on every input since the node's last success.
    AllUpstreams,
    /// Each tick of this schedule that does not fall during one of the node's jobs.
    Schedule(Schedule),
    /// Nothing but a request.
    Manual,
}

impl Trigger {
    /// Whether a change to an input can make the node due.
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

/// How a dataset is divided into partitions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Partitioning {
    /// The calendar whose hours, days or months are the partitions.
    pub calendar: Calendar,
    /// The column whose date or time puts each row in a partition. Without one, the node runs one
    /// job for each partition.
    pub column: Option<String>,
    /// The start of the first partition to build. The default is the first that the inputs have.
    pub start: Option<Timestamp>,
}

impl Partitioning {
    /// Creates a partitioning from its fields.
    pub fn new(calendar: Calendar, column: Option<String>, start: Option<Timestamp>) -> Self {
        Self {
            calendar,
            column,
            start,
        }
    }

    /// Returns the text that a dataset's [schema](plimsoll_contract::Schema::partitioning) has once
    /// its rows are partitioned in this way, such as `day in UTC by placed`.
    // RENAME: schema_label
    pub fn stamp(&self) -> String {
        match &self.column {
            Some(column) => format!("{} by {column}", self.calendar),
            None => self.calendar.to_string(),
        }
    }
}

/// When a check needs a historic scan, which validates all of its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
// RENAME: ScanPolicy
pub struct Scans {
    /// Whether new logic needs a new scan. If not, the verdicts under the older logic still count.
    pub reprocess_on_update: bool,
    /// The published rules that the check runs. Their content may not change under one version,
    /// unless an operator forces that.
    pub release: Option<Deployment>,
    /// The digest of the options that select the check's data. A change to it always needs a scan.
    // RENAME: data_selection
    pub subject: Digest,
}

impl Scans {
    /// Creates a policy from its fields.
    pub fn new(
        reprocess_on_update: bool,
        release: Option<Deployment>,
        data_selection: Digest,
    ) -> Self {
        Self {
            reprocess_on_update,
            release,
            subject: data_selection,
        }
    }
}

/// How a node's [completeness](plimsoll_contract::Completeness) is worked out.
///
/// The lists name datasets upstream, each of which stands for all of its origins.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
// RENAME: CompletenessOptions
pub struct Counting {
    /// If this is set, only these datasets count.
    pub include: Option<Vec<String>>,
    /// These datasets never count, and nor does an origin that is reached only through them.
    pub exclude: Vec<String>,
    /// For a source, how long after an event its data may still arrive.
    // RENAME: settling_lag
    pub lag: Period,
    /// Whether the node's jobs ask how complete their inputs are.
    // RENAME: is_read_by_jobs
    pub is_asked: bool,
}

/// Why a node starts no job. It displays as a code, such as `unknown_input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// An operator has paused the node.
    // RENAME: ByOperator
    Ordered,
    /// The node's definition says `paused: true`.
    // RENAME: ByProjectFile
    Declared,
    /// The node depends on itself.
    Cycle,
    /// Another node makes the same output.
    DuplicateProducer,
    /// The node reads a dataset that no node writes.
    UnknownInput,
    /// The node's logic, such as its query, cannot be used.
    InvalidLogic,
    /// A node upstream is paused.
    MissingInputProducer,
    /// Another node, whose state this one may need, has left the project file and has been neither
    /// renamed nor dropped.
    DepartedNode,
}

impl Pause {
    /// Whether the pause is an error in the node itself, and was neither asked for nor inherited.
    // RENAME: is_error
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
            Self::DuplicateProducer => "duplicate_producer",
            Self::UnknownInput => "unknown_input",
            Self::InvalidLogic => "invalid_logic",
            Self::MissingInputProducer => "missing_input_producer",
            Self::DepartedNode => "departed_node",
        })
    }
}
