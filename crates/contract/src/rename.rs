//! Lets a node's stored state survive a change of its name.
//!
//! A [`NodeSignature`] recognises a node that has come back under another name, and a [`Rename`]
//! then rewrites the names in the stored state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Agenda, Digest, InputSnapshot, Job, PartitionBuild, Scan, Scope, SyncPayload, Version,
};

/// Swaps two node names wherever they occur in stored state, whichever node that state belongs to.
///
/// Afterwards either name may stand for other rows than before. So each job and build that read one
/// of them gets another logic digest, which makes its node run again.
#[derive(Clone, Copy, Debug)]
pub struct Rename<'a> {
    /// The name that the node had.
    pub old: &'a str,
    /// The name that the node gets.
    pub new: &'a str,
}

impl Rename<'_> {
    /// Swaps the names in a job.
    pub fn apply_to_job(self, job: &mut Job) {
        self.swap_name(&mut job.spec.node);
        self.invalidate_logic_if_read(&mut job.spec.logic, &job.spec.inputs);
        self.swap_keys(&mut job.spec.inputs);
        self.apply_to_scope(&mut job.spec.scope);

        self.swap_keys(&mut job.outcome.withheld.until_complete);
        for snapshot in &mut job.outcome.withheld.snapshots_in_use {
            self.apply_to_snapshot(snapshot);
        }
    }

    /// Swaps the names in a partition's build.
    pub fn apply_to_build(self, build: &mut PartitionBuild) {
        self.invalidate_logic_if_read(&mut build.logic, &build.read_versions);
        self.swap_keys(&mut build.read_versions);
        self.swap_keys(&mut build.gate_modes);
        for (input, _) in &mut build.held_inputs {
            self.swap_name(input);
        }
    }

    /// Swaps the names in an agenda.
    pub fn apply_to_agenda(self, agenda: &mut Agenda) {
        let mut origins = BTreeMap::from(std::mem::take(&mut agenda.completeness));
        self.swap_keys(&mut origins);
        agenda.completeness = origins.into();

        if let Some(lineage) = &mut agenda.lineage {
            for input in &mut lineage.reads {
                self.swap_name(input);
            }
        }
    }

    /// Swaps the names in a historic scan.
    pub fn apply_to_scan(self, scan: &mut Scan) {
        if let Some(start) = &mut scan.start {
            self.swap_keys(&mut start.inputs);
        }
    }

    /// Swaps the names in a check's sync.
    pub fn apply_to_sync(self, sync: &mut SyncPayload) {
        self.swap_keys(&mut sync.initial_sync_cutoff);
    }

    fn apply_to_scope(self, scope: &mut Scope) {
        self.swap_keys(&mut scope.ranges);
        self.swap_keys(&mut scope.watched);
        for input in scope.watched.values_mut() {
            self.swap_name(input);
        }
        self.swap_keys(&mut scope.released_versions);
        self.swap_keys(&mut scope.gate_rules);
        self.swap_keys(&mut scope.gate_modes);
        self.swap_keys(&mut scope.input_completeness);
        for snapshot in &mut scope.earlier_snapshots {
            self.apply_to_snapshot(snapshot);
        }
    }

    fn apply_to_snapshot(self, snapshot: &mut InputSnapshot) {
        self.swap_keys(&mut snapshot.inputs);
        self.swap_keys(&mut snapshot.released_versions);
        self.swap_keys(&mut snapshot.gate_rules);
    }

    /// Changes `logic` to a digest that no node has, if either name is among `inputs`.
    fn invalidate_logic_if_read(self, logic: &mut Digest, inputs: &BTreeMap<String, Version>) {
        if inputs.contains_key(self.old) || inputs.contains_key(self.new) {
            *logic = Digest::from_parts([logic.as_str(), "renamed"]);
        }
    }

    fn swap_name(self, name: &mut String) {
        if name == self.old {
            *name = self.new.into();
        } else if name == self.new {
            *name = self.old.into();
        }
    }

    fn swap_keys<V>(self, by_node: &mut BTreeMap<String, V>) {
        let under_old = by_node.remove(self.old);
        let under_new = by_node.remove(self.new);
        if let Some(value) = under_old {
            by_node.insert(self.new.into(), value);
        }
        if let Some(value) = under_new {
            by_node.insert(self.old.into(), value);
        }
    }
}

/// Identifies a node without its name, as it was when it last succeeded.
///
/// It is all that is known of a node that has left the project file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeSignature {
    /// The key that names the node's handler in the project file, such as `source`.
    pub kind: String,
    /// The digest of something that only one node can have, such as a `listener_id` or the file
    /// that the node writes.
    pub identity: Option<Digest>,
    /// The digest of the handler's options.
    pub options: Digest,
    /// Whether a first run would make the same state again, so that losing the state is harmless.
    pub is_reproducible: bool,
}

impl NodeSignature {
    /// Creates a signature from its fields.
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

    /// Whether both signatures belong to the same node, as far as can be told without a name.
    pub fn matches(&self, other: &Self) -> bool {
        let has_same_identity = self.identity.is_some() && self.identity == other.identity;
        self.kind == other.kind && (has_same_identity || self.options == other.options)
    }
}
