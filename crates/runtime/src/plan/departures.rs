//! Finds the *departed* nodes: those that have left the project file while the store still has
//! their state.
//!
//! Such a node may have been removed or only renamed. If it was renamed, running its *successor*
//! from nothing could lose rows that no source still has, or send rows twice. So the nodes at risk
//! are *held*, which means paused, until an operator runs `plimsoll rename` or `plimsoll drop`.
//!
//! State is matched to nodes by its *signature*, which each successful job stores: the node's kind,
//! a digest of its options, and perhaps an *identity* that no other node can have.

use std::collections::HashMap;

use plimsoll_contract::{NodeState, Tally};
use plimsoll_graph::Node;
use plimsoll_handler::{Product, Resource};

use crate::Project;

/// A node whose state is still stored, although it has left the project or its name has been given
/// to another node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DepartedNode {
    /// The name that the state is stored under.
    pub node: String,
    /// How many of the node's rows, or of a check's verdicts, the store has.
    pub rows: u64,
    /// Whether another node has taken the name.
    pub is_name_reused: bool,
    /// The nodes that this one may have been renamed to.
    pub successors: Vec<String>,
    /// The nodes that may not run until this one is renamed or dropped, since what they deliver
    /// would change.
    pub held_nodes: Vec<String>,
    /// What the node still keeps outside the store, such as a replication slot, which can fill its
    /// server's disk.
    pub resources: Vec<Resource>,
    /// Whether any job of the node has succeeded, or a push waits for one.
    pub(super) has_data: bool,
    /// The new node that is surely the same as this one, because it has the same identity. It takes
    /// the state over without being told to.
    pub(super) heir: Option<String>,
}

impl DepartedNode {
    /// Returns a sentence that says what has happened, and what to do about it.
    pub fn advice(&self) -> String {
        let node = &self.node;
        let new_name = match self.successors.as_slice() {
            [only] => only,
            _ => "NEW",
        };
        let rename_or_drop = format!(
            "if it was renamed, run `plimsoll rename {node} {new_name}`, and otherwise \
             `plimsoll drop {node}`"
        );
        if self.is_name_reused {
            return format!(
                "`{node}` is no longer the node that made the state under that name; \
                 {rename_or_drop}"
            );
        }

        let holds_nodes = !self.held_nodes.is_empty();
        let what_remains = match self.resources.first() {
            Some(resource) => format!("it still keeps {resource}"),
            None if holds_nodes => "delivered data depends on its state".into(),
            None => "its state is still stored".into(),
        };
        let remedy = if holds_nodes {
            rename_or_drop
        } else {
            format!("`plimsoll drop {node}` removes that")
        };
        format!("`{node}` has left the project, and {what_remains}; {remedy}")
    }
}

/// Returns the departed nodes, in order of their names. Their `resources` are not filled in.
pub(super) fn find(project: &Project, states: &HashMap<String, NodeState>) -> Vec<DepartedNode> {
    if project.shares_account {
        return Vec::new();
    }
    let matcher = StateMatcher { project, states };
    let mut departures = Vec::new();
    for (name, state) in states {
        // Even a job that failed may have left a resource.
        if state.has_data() || state.last.is_some() {
            departures.extend(matcher.departure(name, state));
        }
    }
    departures.sort_by(|first, second| first.node.cmp(&second.node));
    departures
}

/// Returns whether running the node from scratch would recreate this state, so that nothing is lost
/// without it.
pub(crate) fn is_reproducible(state: &NodeState) -> bool {
    let signature = state.signature();
    let is_declared_reproducible = signature.is_some_and(|signature| signature.is_reproducible);
    let Some(tally) = last_tally(state) else {
        return is_declared_reproducible || !state.has_data();
    };
    // A new check would have neither the baseline for its volume rule nor the acceptances.
    let has_history = tally.baseline_volume.is_some() || tally.accepted > 0;
    !has_history && (is_declared_reproducible || state.row_count == 0)
}

/// Matches stored states to the nodes of a project.
struct StateMatcher<'a> {
    project: &'a Project,
    states: &'a HashMap<String, NodeState>,
}

impl StateMatcher<'_> {
    /// Returns the departed node that left the state under this name, or `None` if the state
    /// belongs to the project's node of that name.
    fn departure(&self, name: &str, state: &NodeState) -> Option<DepartedNode> {
        let is_name_reused = self.project.dag().node(name).is_some();
        if is_name_reused {
            let is_disposable = is_reproducible(state) && !has_identity(state);
            if self.may_belong_to(state, name) || is_disposable {
                return None;
            }
        }

        let successors = self.successors(name, state);
        let was_only_edited = is_name_reused && successors.is_empty();
        if was_only_edited {
            return None;
        }

        let heir = successors
            .iter()
            .find(|new| self.is_heir(new, state))
            .cloned();
        let held_nodes = if heir.is_some() {
            Vec::new()
        } else if is_name_reused {
            successors.iter().cloned().chain([name.into()]).collect()
        } else {
            self.nodes_to_hold(name, state, &successors)
        };
        Some(DepartedNode {
            node: name.into(),
            rows: state.row_count,
            is_name_reused,
            successors,
            held_nodes,
            resources: Vec::new(),
            has_data: state.has_data(),
            heir,
        })
    }

    /// Returns the nodes that the state under `name` may belong to: those that match its signature,
    /// or else the new nodes of its kind.
    fn successors(&self, name: &str, state: &NodeState) -> Vec<String> {
        let dag = self.project.dag();
        let candidates = dag
            .nodes()
            .iter()
            .filter(|node| node.name != name && !node.is_view);

        let matching: Vec<String> = candidates
            .clone()
            .filter(|node| self.matches_signature(state, &node.name))
            .filter(|node| !self.has_fitting_state(&node.name))
            .map(|node| node.name.clone())
            .collect();
        let namesake = dag.node(name);
        let has_kept_its_kind = namesake.is_some_and(|node| self.is_same_kind(node, state));
        if !matching.is_empty() || has_kept_its_kind {
            return matching;
        }

        candidates
            .filter(|node| !self.has_data(&node.name) && self.is_same_kind(node, state))
            .map(|node| node.name.clone())
            .collect()
    }

    /// Returns the nodes that would deliver something else if they ran without a departed node's
    /// state.
    fn nodes_to_hold(&self, name: &str, state: &NodeState, successors: &[String]) -> Vec<String> {
        let mut readers = Vec::new();
        for node in self.project.dag().nodes() {
            if self.has_read(&node.name, name, state) {
                readers.push(node.name.clone());
            }
        }

        let successors = successors.iter().cloned();
        if !is_reproducible(state) {
            return successors.chain(readers).collect();
        }

        // A check's findings can be made again, but its records would be doubled and its gates
        // would open.
        let is_check_with_findings = last_tally(state).is_some() && state.row_count > 0;
        if is_check_with_findings {
            let checks = successors.filter(|check| self.validates_same_dataset(check, state));
            return checks.chain(readers).collect();
        }

        // A reader's acceptances, and what it has sent, refer to the dataset by its old name.
        let mut reader_states = readers.iter().filter_map(|reader| self.states.get(reader));
        if reader_states.all(is_reproducible) {
            return Vec::new();
        }
        successors.collect()
    }

    /// Returns whether a node has the state's identity, and no data yet.
    fn is_heir(&self, node: &str, state: &NodeState) -> bool {
        let stored = state.signature().map(|signature| &signature.identity);
        let declared = self
            .project
            .signature(node)
            .map(|signature| &signature.identity);
        has_identity(state) && declared == stored && !self.has_data(node)
    }

    fn has_data(&self, node: &str) -> bool {
        self.states.get(node).is_some_and(NodeState::has_data)
    }

    /// Returns whether data is stored under a node's name, and no signature shows it to be another
    /// node's.
    fn has_fitting_state(&self, node: &str) -> bool {
        let stored = self.states.get(node);
        stored.is_some_and(|stored| stored.has_data() && self.may_belong_to(stored, node))
    }

    /// Returns whether a node's signature matches the one that is stored with this state.
    fn matches_signature(&self, state: &NodeState, node: &str) -> bool {
        match (state.signature(), self.project.signature(node)) {
            (Some(stored), Some(declared)) => stored.matches(declared),
            _ => false,
        }
    }

    /// Returns whether the state's signature matches the node's, or the state has no signature.
    fn may_belong_to(&self, state: &NodeState, node: &str) -> bool {
        state.signature().is_none() || self.matches_signature(state, node)
    }

    fn is_same_kind(&self, node: &Node, departed: &NodeState) -> bool {
        if let Some(signature) = departed.signature() {
            return self.project.kind(&node.name) == Some(&signature.kind);
        }
        // The first format of the store had no signatures, so only checks and sources can be told
        // apart.
        let was_check = last_tally(departed).is_some();
        let is_check = matches!(self.project.product(&node.name), Some(Product::Verdicts(_)));
        is_check == was_check && node.is_source == was_source(departed)
    }

    fn validates_same_dataset(&self, check: &str, departed: &NodeState) -> bool {
        match self.project.product(check) {
            Some(Product::Verdicts(dataset)) => had_input(departed, dataset),
            _ => false,
        }
    }

    /// Returns whether a reader's last success rests on the departed node.
    fn has_read(&self, reader: &str, departed_name: &str, departed: &NodeState) -> bool {
        let reader_state = self.states.get(reader);
        if !reader_state.is_some_and(|state| had_input(state, departed_name)) {
            return false;
        }
        // A subscriber to records is given every table, whether or not its rules look at it.
        let was_optional_input = self.project.subscribes(reader) && was_source(departed);
        !was_optional_input
    }
}

fn has_identity(state: &NodeState) -> bool {
    let signature = state.signature();
    signature.is_some_and(|signature| signature.identity.is_some())
}

/// Returns whether the node's last success had this dataset as an input.
fn had_input(state: &NodeState, dataset: &str) -> bool {
    let success = state.last_success.as_ref();
    success.is_some_and(|job| job.spec.inputs.contains_key(dataset))
}

/// Returns whether the state may be a source's. Only a source's job has an `as_of` time.
fn was_source(state: &NodeState) -> bool {
    let success = state.last_success.as_ref();
    success.is_none_or(|job| job.outcome.coverage.as_of.is_some())
}

/// Returns what a check last found. Other nodes have no tally.
fn last_tally(state: &NodeState) -> Option<&Tally> {
    state.last_success.as_ref()?.outcome.tally.as_ref()
}
