//! Nodes that have left the project file while the store still has their state.

use std::collections::HashMap;

use plimsoll_contract::{NodeState, Tally};
use plimsoll_graph::Node;

use crate::{Product, Project, Resource};

/// A node that has left the project, and whose state is still stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Departure {
    /// Its name.
    pub node: String,
    /// How many rows, or for a check how many verdicts, the store has of it.
    pub rows: u64,
    /// The new nodes that it may have been renamed to.
    pub successors: Vec<String>,
    /// The nodes that may not run until it is renamed or dropped, since what they deliver would change.
    pub holds: Vec<String>,
    /// What it still keeps outside the store, such as a replication slot, which can fill its server's disk.
    pub resources: Vec<Resource>,
    /// Whether any job of it has succeeded, or a push waits for one.
    pub(crate) has_data: bool,
    /// The new node that is surely the same, such as a listener with its `listener_id`. That one takes its state over.
    pub(crate) heir: Option<String>,
}

impl Departure {
    /// What has happened and what to do about it, in a sentence.
    pub fn advice(&self) -> String {
        let node = &self.node;
        let new_name = match self.successors.as_slice() {
            [only] => only,
            _ => "NEW",
        };
        let left = match self.resources.first() {
            Some(resource) => format!("it still keeps {resource}"),
            None if !self.holds.is_empty() => "its state cannot be made again".into(),
            None => "its state is still stored".into(),
        };
        let remedy = if self.holds.is_empty() {
            format!("`plimsoll drop {node}` removes that")
        } else {
            format!(
                "if it was renamed, run `plimsoll rename {node} {new_name}`, and otherwise `plimsoll drop {node}`"
            )
        };
        format!("`{node}` has left the project, and {left}; {remedy}")
    }
}

/// The departures, in order of their names.
pub(crate) fn find(project: &Project, states: &HashMap<String, NodeState>) -> Vec<Departure> {
    if project.shares_account {
        return Vec::new();
    }
    // Even a job that failed may have left a resource.
    let has_run = |state: &NodeState| state.has_data() || state.last.is_some();
    let departed = states.iter().filter(|(name, state)| has_run(state) && project.dag().node(name).is_none());
    let mut departures = Vec::from_iter(departed.map(|(name, state)| assess(project, states, name, state)));
    departures.sort_by(|a, b| a.node.cmp(&b.node));
    departures
}

fn assess(
    project: &Project,
    states: &HashMap<String, NodeState>,
    name: &str,
    state: &NodeState,
) -> Departure {
    let is_new = |node: &&Node| !node.is_view && !states.get(&node.name).is_some_and(NodeState::has_data);
    let new_nodes = project.dag().nodes().iter().filter(is_new);
    let successors = new_nodes.filter(|node| is_same_kind(project, node, state));
    let successors = Vec::from_iter(successors.map(|node| node.name.clone()));

    let identity = state.signature().and_then(|signature| signature.identity.as_ref());
    let has_identity = |successor: &&String| {
        identity.is_some() && project.signature(successor).and_then(|new| new.identity).as_ref() == identity
    };
    let heir = successors.iter().find(has_identity).cloned();

    let is_irreplaceable = !is_reproducible(state);
    // A check's findings can be made again, but its records would be doubled and its gates would open.
    let has_findings = tally(state).is_some() && state.len > 0;
    let mut holds = Vec::new();
    if heir.is_none() && (is_irreplaceable || has_findings) {
        let would_replace = |new: &&String| is_irreplaceable || judges_same_dataset(project, new, state);
        holds.extend(successors.iter().filter(would_replace).cloned());
        let readers = project.dag().nodes().iter().filter(|node| has_read(project, states, &node.name, name));
        holds.extend(readers.map(|node| node.name.clone()));
    }
    Departure {
        node: name.into(),
        rows: state.len,
        successors,
        holds,
        resources: Vec::new(),
        has_data: state.has_data(),
        heir,
    }
}

fn is_source(state: &NodeState) -> bool {
    state.last_success.as_ref().is_none_or(|job| job.outcome.as_of.is_some())
}

fn is_same_kind(project: &Project, node: &Node, departed: &NodeState) -> bool {
    if let Some(signature) = departed.signature() {
        return project.kind(&node.name) == Some(&signature.kind);
    }
    // A store of format 1 has no signatures, so only the role can be told.
    let was_check = tally(departed).is_some();
    let is_check = matches!(project.product(&node.name), Some(Product::Verdicts(_)));
    is_check == was_check && node.is_source == is_source(departed)
}

/// What a check last found. Other nodes have none.
fn tally(state: &NodeState) -> Option<&Tally> {
    state.last_success.as_ref()?.outcome.tally.as_ref()
}

/// Whether a first run would make all that the state has.
pub(crate) fn is_reproducible(state: &NodeState) -> bool {
    let says_so = state.signature().is_some_and(|signature| signature.is_reproducible);
    match tally(state) {
        Some(tally) => tally.volume.is_none() && tally.accepted == 0 && (says_so || state.len == 0),
        None => says_so || !state.has_data(),
    }
}

fn judges_same_dataset(project: &Project, check: &str, departed: &NodeState) -> bool {
    let Some(Product::Verdicts(dataset)) = project.product(check) else { return false };
    departed.last_success.as_ref().is_some_and(|job| job.spec.inputs.contains_key(dataset))
}

/// Whether a reader's last success rests on the departed node.
fn has_read(project: &Project, states: &HashMap<String, NodeState>, reader: &str, departed: &str) -> bool {
    let success = states.get(reader).and_then(|state| state.last_success.as_ref());
    let was_input = success.is_some_and(|job| job.spec.inputs.contains_key(departed));
    // A listener is given every table, whether or not its rules look at it.
    let was_context = || project.subscribes(reader) && states.get(departed).is_some_and(is_source);
    was_input && !was_context()
}
