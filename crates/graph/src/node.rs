use std::collections::BTreeSet;
use std::fmt;

use plimsoll_contract::{Deployment, Digest, ScanTarget};
use plimsoll_invalidation::Schedule;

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
        Self { reprocess_on_update, release, subject }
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
        }
    }

    /// The name of its rules' version: that of their release, or else the start of its logic's digest.
    pub fn version(&self) -> &str {
        let release = self.scans.as_ref().and_then(|scans| scans.release.as_ref());
        let digest = self.logic.as_str();
        release.map_or(digest.get(..8).unwrap_or(digest), |release| &release.version)
    }

    /// What a scan of it would now be of, if it makes scans.
    pub fn scan_target(&self) -> Option<ScanTarget> {
        Some(ScanTarget::new(self.version(), self.logic.clone(), self.scans.as_ref()?.subject.clone()))
    }

    /// The nodes that it depends on. A gate is an input on its check.
    pub fn upstream(&self) -> BTreeSet<&str> {
        let checks = self.inputs.iter().filter_map(|input| Some(input.gate.as_ref()?.check.as_str()));
        self.inputs.iter().map(|input| input.dataset.as_str()).chain(checks).collect()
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
}

impl Input {
    /// An input.
    pub fn new(dataset: impl Into<String>, gate: Option<Gate>) -> Self {
        Self { dataset: dataset.into(), gate }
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
    /// A node upstream is paused.
    MissingInputProducer,
}

impl Pause {
    /// Whether the node cannot be connected.
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Cycle | Self::DuplicateProducer | Self::UnknownInput)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ordered | Self::Declared => "paused",
            Self::Cycle => "cycle",
            Self::DuplicateProducer => "duplicate_producer",
            Self::UnknownInput => "unknown_input",
            Self::MissingInputProducer => "missing_input_producer",
        })
    }
}
