//! What lets a node's state outlive its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Agenda, Build, Digest, Job, Scan, SyncPayload};

/// What a node was when it last succeeded. It is all that is known of a node that has left the project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeSignature {
    /// The key that names its handler, such as `source`.
    pub kind: String,
    /// Stands for what only one node can have, such as a `listener_id` or the file that it writes.
    pub identity: Option<Digest>,
    /// Whether a first run would make the same state again.
    pub is_reproducible: bool,
}

impl NodeSignature {
    /// A signature.
    pub fn new(kind: String, identity: Option<Digest>, is_reproducible: bool) -> Self {
        Self { kind, identity, is_reproducible }
    }
}

/// Replaces a node's name in stored state, whichever node that state belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Rename<'a> {
    /// The name that the node had.
    pub old: &'a str,
    /// The name that it gets.
    pub new: &'a str,
}

impl Rename<'_> {
    /// Replaces the name in a job.
    pub fn job(self, job: &mut Job) {
        self.name(&mut job.spec.node);
        self.keys(&mut job.spec.inputs);
        self.keys(&mut job.outcome.held);

        let scope = &mut job.spec.scope;
        self.keys(&mut scope.ranges);
        self.keys(&mut scope.watched);
        scope.watched.values_mut().for_each(|input| self.name(input));
        self.keys(&mut scope.horizons);
        self.keys(&mut scope.rules);
        self.keys(&mut scope.gates);
        self.keys(&mut scope.completeness);
        for view in scope.sent.iter_mut().chain(&mut job.outcome.sent) {
            self.keys(&mut view.inputs);
            self.keys(&mut view.horizons);
            self.keys(&mut view.rules);
        }
    }

    /// Replaces the name in a partition's build.
    pub fn build(self, build: &mut Build) {
        self.keys(&mut build.read);
        self.keys(&mut build.gates);
        build.held.iter_mut().for_each(|(input, _)| self.name(input));
    }

    /// Replaces the name in an agenda.
    pub fn agenda(self, agenda: &mut Agenda) {
        let mut origins = BTreeMap::from(std::mem::take(&mut agenda.completeness));
        self.keys(&mut origins);
        agenda.completeness = origins.into();
        if let Some(lineage) = &mut agenda.lineage {
            lineage.reads.iter_mut().for_each(|input| self.name(input));
        }
    }

    /// Replaces the name in a scan.
    pub fn scan(self, scan: &mut Scan) {
        if let Some(start) = &mut scan.start {
            self.keys(&mut start.inputs);
        }
    }

    /// Replaces the name in a check's sync.
    pub fn sync(self, sync: &mut SyncPayload) {
        self.keys(&mut sync.initial_sync_cutoff);
    }

    fn name(self, name: &mut String) {
        if name == self.old {
            *name = self.new.into();
        }
    }

    fn keys<V>(self, by_node: &mut BTreeMap<String, V>) {
        if let Some(value) = by_node.remove(self.old) {
            by_node.insert(self.new.into(), value);
        }
    }
}
