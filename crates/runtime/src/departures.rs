//! Nodes that have left the project file while the store still has their state.

use std::collections::HashMap;

use plimsoll_contract::{NodeState, Tally};
use plimsoll_graph::Node;
use plimsoll_handler::Resource;

use crate::{Product, Project};

/// A node that has left the project, or whose name now stands for another node, while its state is still stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
// RENAME: DepartedNode
pub struct Departure {
    /// Its name.
    pub node: String,
    /// How many rows, or for a check how many verdicts, the store has of it.
    pub rows: u64,
    /// Whether another node has taken its name.
    pub is_name_reused: bool,
    /// The nodes that it may have been renamed to.
    pub successors: Vec<String>,
    /// The nodes that may not run until it is renamed or dropped, since what they deliver would change.
    // RENAME: held_nodes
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
        let choice = format!(
            "if it was renamed, run `plimsoll rename {node} {new_name}`, and otherwise `plimsoll drop {node}`"
        );
        if self.is_name_reused {
            return format!(
                "`{node}` is no longer the node that made the state under that name; {choice}"
            );
        }
        let left = match self.resources.first() {
            Some(resource) => format!("it still keeps {resource}"),
            None if !self.holds.is_empty() => "what is delivered rests on its state".into(),
            None => "its state is still stored".into(),
        };
        let remedy = if self.holds.is_empty() {
            format!("`plimsoll drop {node}` removes that")
        } else {
            choice
        };
        format!("`{node}` has left the project, and {left}; {remedy}")
    }
}

type States = HashMap<String, NodeState>;

/// The departures, in order of their names.
pub(crate) fn find(project: &Project, states: &States) -> Vec<Departure> {
    if project.shares_account {
        return Vec::new();
    }
    // Even a job that failed may have left a resource.
    let has_run = states
        .iter()
        .filter(|(_, state)| state.has_data() || state.last.is_some());
    let mut departures =
        Vec::from_iter(has_run.filter_map(|(name, _)| assess(project, states, name)));
    departures.sort_by(|a, b| a.node.cmp(&b.node));
    departures
}

/// `None` if the state under this name is that of the project's node.
fn assess(project: &Project, states: &States, name: &str) -> Option<Departure> {
    let state = states.get(name)?;
    let is_name_reused = project.dag().node(name).is_some();
    let has_identity = state
        .signature()
        .is_some_and(|signature| signature.identity.is_some());
    if is_name_reused && (fits(project, name, state) || is_reproducible(state) && !has_identity) {
        return None;
    }
    let successors = successors(project, states, name, state);
    if is_name_reused && successors.is_empty() {
        // It was only edited.
        return None;
    }
    let is_heir = |new: &&String| {
        let identity = state.signature().map(|signature| &signature.identity);
        let has_same_identity =
            has_identity && project.signature(new).map(|new| &new.identity) == identity;
        has_same_identity && !has_data(states, new)
    };
    let heir = successors.iter().find(is_heir).cloned();
    let holds = match heir {
        Some(_) => Vec::new(),
        None if is_name_reused => successors.iter().cloned().chain([name.into()]).collect(),
        None => holds(project, states, name, &successors),
    };
    Some(Departure {
        node: name.into(),
        rows: state.len,
        is_name_reused,
        successors,
        holds,
        resources: Vec::new(),
        has_data: state.has_data(),
        heir,
    })
}

fn has_data(states: &States, node: &str) -> bool {
    states.get(node).is_some_and(NodeState::has_data)
}

/// Whether the project's node is known to be like the one that made this state.
fn is_like(project: &Project, node: &str, state: &NodeState) -> bool {
    state
        .signature()
        .zip(project.signature(node))
        .is_some_and(|(stored, declared)| stored.matches(declared))
}

/// Whether nothing says that this state is another node's.
fn fits(project: &Project, node: &str, state: &NodeState) -> bool {
    state.signature().is_none() || is_like(project, node, state)
}

/// The nodes that the state under `name` may belong to: those that are like it, or else the new ones of its kind.
fn successors(project: &Project, states: &States, name: &str, state: &NodeState) -> Vec<String> {
    let others = || {
        project
            .dag()
            .nodes()
            .iter()
            .filter(|node| node.name != name && !node.is_view)
    };
    let lacks_its_state = |node: &&Node| {
        let stored = states.get(&node.name).filter(|stored| stored.has_data());
        stored.is_none_or(|stored| !fits(project, &node.name, stored))
    };
    let alike = others()
        .filter(|node| is_like(project, &node.name, state))
        .filter(lacks_its_state);
    let alike = Vec::from_iter(alike.map(|node| node.name.clone()));

    let has_kept_its_kind = project
        .dag()
        .node(name)
        .is_some_and(|node| is_same_kind(project, node, state));
    if !alike.is_empty() || has_kept_its_kind {
        return alike;
    }
    let new =
        others().filter(|node| !has_data(states, &node.name) && is_same_kind(project, node, state));
    new.map(|node| node.name.clone()).collect()
}

/// The nodes that would deliver something else if they ran without the state of a node that has left.
fn holds(project: &Project, states: &States, name: &str, successors: &[String]) -> Vec<String> {
    let Some(state) = states.get(name) else {
        return Vec::new();
    };
    let readers = project
        .dag()
        .nodes()
        .iter()
        .filter(|node| has_read(project, states, &node.name, name));
    let readers = Vec::from_iter(readers.map(|node| node.name.clone()));

    let successors = successors.iter().cloned();
    if !is_reproducible(state) {
        return successors.chain(readers).collect();
    }
    // A check's findings can be made again, but its records would be doubled and its gates would open.
    if tally(state).is_some() && state.len > 0 {
        return successors
            .filter(|check| judges_same_dataset(project, check, state))
            .chain(readers)
            .collect();
    }
    // A reader's acceptances, and what it has sent, are of the dataset under its old name.
    let has_lasting_state = |reader: &String| {
        states
            .get(reader)
            .is_some_and(|state| !is_reproducible(state))
    };
    if readers.iter().any(has_lasting_state) {
        successors.collect()
    } else {
        Vec::new()
    }
}

fn is_source(state: &NodeState) -> bool {
    state
        .last_success
        .as_ref()
        .is_none_or(|job| job.outcome.as_of.is_some())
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
    let says_so = state
        .signature()
        .is_some_and(|signature| signature.is_reproducible);
    match tally(state) {
        Some(tally) => tally.volume.is_none() && tally.accepted == 0 && (says_so || state.len == 0),
        None => says_so || !state.has_data(),
    }
}

fn judges_same_dataset(project: &Project, check: &str, departed: &NodeState) -> bool {
    let Some(Product::Verdicts(dataset)) = project.product(check) else {
        return false;
    };
    departed
        .last_success
        .as_ref()
        .is_some_and(|job| job.spec.inputs.contains_key(dataset))
}

/// Whether a reader's last success rests on the departed node.
fn has_read(project: &Project, states: &States, reader: &str, departed: &str) -> bool {
    let success = states
        .get(reader)
        .and_then(|state| state.last_success.as_ref());
    let was_input = success.is_some_and(|job| job.spec.inputs.contains_key(departed));
    // A listener is given every table, whether or not its rules look at it.
    let was_context = || project.subscribes(reader) && states.get(departed).is_some_and(is_source);
    was_input && !was_context()
}
