//! A node of the pipeline, with those of its options that the plan needs.

use std::collections::BTreeSet;
use std::fmt;

use plimsoll_contract::{Deployment, Digest, Period, ScanTarget, Timestamp};
use plimsoll_invalidation::{Calendar, Schedule};

use crate::Input;

/// Rules that are not a published release of a data product are named by this many digits of their
/// digest.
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
    pub scan_policy: Option<ScanPolicy>,
    /// What makes the node due.
    pub trigger: Trigger,
    /// Whether the node brings data in from outside. By default a node without inputs does.
    pub is_source: bool,
    /// Whether data is pushed to the node. It then waits for the first push, and polls nothing.
    pub takes_pushes: bool,
    /// How the node's dataset is partitioned, if it is.
    pub partitioning: Option<Partitioning>,
    /// How the node's completeness is worked out.
    pub completeness: CompletenessOptions,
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
            scan_policy: None,
            trigger: Trigger::default(),
            is_source,
            takes_pushes: false,
            partitioning: None,
            completeness: CompletenessOptions::default(),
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
    pub fn rules_version(&self) -> &str {
        if let Some(policy) = &self.scan_policy
            && let Some(release) = &policy.release
        {
            return &release.version;
        }
        let digest = self.logic.as_str();
        digest.get(..SHORT_DIGEST_LENGTH).unwrap_or(digest)
    }

    /// Returns the target that a new historic scan would have, if the node makes scans.
    pub fn scan_target(&self) -> Option<ScanTarget> {
        let data_selection = self.scan_policy.as_ref()?.data_selection.clone();
        Some(ScanTarget::new(
            self.rules_version(),
            self.logic.clone(),
            data_selection,
        ))
    }

    /// Returns the partitioning if the node runs one job for each partition.
    ///
    /// A node that partitions its rows by a column runs as a whole, and so returns `None`.
    pub fn job_partitioning(&self) -> Option<&Partitioning> {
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
        self.completeness.is_read_by_jobs
            || self.job_partitioning().is_some()
            || self.inputs.iter().any(Input::may_hold_back)
    }
}

/// What makes a node due.
///
/// A request makes a node due under every trigger, and new logic under all but
/// [`Manual`](Self::Manual).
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
    pub fn schema_label(&self) -> String {
        match &self.column {
            Some(column) => format!("{} by {column}", self.calendar),
            None => self.calendar.to_string(),
        }
    }
}

/// When a check needs a historic scan, which validates all of its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanPolicy {
    /// Whether new logic needs a new scan. If not, the verdicts under the older logic still count.
    pub reprocess_on_update: bool,
    /// The published rules that the check runs. Their content may not change under one version,
    /// unless an operator forces that.
    pub release: Option<Deployment>,
    /// The digest of the options that select the check's data. A change to it always needs a scan.
    pub data_selection: Digest,
}

impl ScanPolicy {
    /// Creates a policy from its fields.
    pub fn new(
        reprocess_on_update: bool,
        release: Option<Deployment>,
        data_selection: Digest,
    ) -> Self {
        Self {
            reprocess_on_update,
            release,
            data_selection,
        }
    }
}

/// How a node's [completeness](plimsoll_contract::Completeness) is worked out.
///
/// The lists name datasets upstream, each of which stands for all of its origins.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CompletenessOptions {
    /// If this is set, only these datasets count.
    pub include: Option<Vec<String>>,
    /// These datasets never count, and nor does an origin that is reached only through them.
    pub exclude: Vec<String>,
    /// For a source, how long after an event its data may still arrive.
    pub settling_lag: Period,
    /// Whether the node's jobs ask how complete their inputs are.
    pub is_read_by_jobs: bool,
}

/// Why a node starts no job. It displays as a code, such as `unknown_input`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// An operator has paused the node.
    ByOperator,
    /// The node's definition says `paused: true`.
    ByProjectFile,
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
    pub fn is_error(self) -> bool {
        !matches!(
            self,
            Self::ByOperator | Self::ByProjectFile | Self::MissingInputProducer
        )
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ByOperator | Self::ByProjectFile => "paused",
            Self::Cycle => "cycle",
            Self::DuplicateProducer => "duplicate_producer",
            Self::UnknownInput => "unknown_input",
            Self::InvalidLogic => "invalid_logic",
            Self::MissingInputProducer => "missing_input_producer",
            Self::DepartedNode => "departed_node",
        })
    }
}
