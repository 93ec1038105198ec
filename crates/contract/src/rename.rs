//! What lets a node's state outlive its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Agenda, Build, Digest, Job, Scan, SyncPayload, Version};

/// What a node was when it last succeeded. It is all that is known of a node that has left the project.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeSignature {
    /// The key that names its handler, such as `source`.
    pub kind: String,
    /// Stands for what only one node can have, such as a `listener_id` or the file that it writes.
    pub identity: Option<Digest>,
    /// Stands for its handler's options.
    pub options: Digest,
    /// Whether a first run would make the same state again.
    pub is_reproducible: bool,
}

impl NodeSignature {
    /// A signature.
    pub fn new(
        kind: String,
        identity: Option<Digest>,
        options: Digest,
        is_reproducible: bool,
    ) -> Self {
        Self {
            kind,
            identity,
            options,
            is_reproducible,
        }
    }

    /// Whether both are of one node, as far as can be told without a name.
    pub fn matches(&self, other: &Self) -> bool {
        let has_same_identity = self.identity.is_some() && self.identity == other.identity;
        self.kind == other.kind && (has_same_identity || self.options == other.options)
    }
}

/// Exchanges two nodes' names in stored state, whichever node that state belongs to.
///
/// Either name may go on to stand for other rows. So what read one of them is marked as made by other logic, and is
/// made again.
#[derive(Clone, Copy, Debug)]
pub struct Rename<'a> {
    /// The name that the node had.
    pub old: &'a str,
    /// The name that it gets.
    pub new: &'a str,
}

impl Rename<'_> {
    /// Exchanges the names in a job.
    pub fn job(self, job: &mut Job) {
        self.name(&mut job.spec.node);
        self.outdate(&mut job.spec.logic, &job.spec.inputs);
        self.keys(&mut job.spec.inputs);
        self.keys(&mut job.outcome.held);

        let scope = &mut job.spec.scope;
        self.keys(&mut scope.ranges);
        self.keys(&mut scope.watched);
        scope
            .watched
            .values_mut()
            .for_each(|input| self.name(input));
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

    /// Exchanges the names in a partition's build.
    pub fn build(self, build: &mut Build) {
        self.outdate(&mut build.logic, &build.read);
        self.keys(&mut build.read);
        self.keys(&mut build.gates);
        build
            .held
            .iter_mut()
            .for_each(|(input, _)| self.name(input));
    }

    /// Exchanges the names in an agenda.
    pub fn agenda(self, agenda: &mut Agenda) {
        let mut origins = BTreeMap::from(std::mem::take(&mut agenda.completeness));
        self.keys(&mut origins);
        agenda.completeness = origins.into();
        if let Some(lineage) = &mut agenda.lineage {
            lineage.reads.iter_mut().for_each(|input| self.name(input));
        }
    }

    /// Exchanges the names in a scan.
    pub fn scan(self, scan: &mut Scan) {
        if let Some(start) = &mut scan.start {
            self.keys(&mut start.inputs);
        }
    }

    /// Exchanges the names in a check's sync.
    pub fn sync(self, sync: &mut SyncPayload) {
        self.keys(&mut sync.initial_sync_cutoff);
    }

    fn outdate(self, logic: &mut Digest, read: &BTreeMap<String, Version>) {
        if read.contains_key(self.old) || read.contains_key(self.new) {
            *logic = Digest::of([logic.as_str(), "renamed"]);
        }
    }

    fn name(self, name: &mut String) {
        if name == self.old {
            *name = self.new.into();
        } else if name == self.new {
            *name = self.old.into();
        }
    }

    fn keys<V>(self, by_node: &mut BTreeMap<String, V>) {
        let of_old = by_node
            .remove(self.old)
            .map(|value| (self.new.into(), value));
        let of_new = by_node
            .remove(self.new)
            .map(|value| (self.old.into(), value));
        by_node.extend(of_old.into_iter().chain(of_new));
    }
}
