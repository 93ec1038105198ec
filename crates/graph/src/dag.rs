use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use plimsoll_contract::Digest;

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
}

impl Node {
    /// A node.
    pub fn new(name: impl Into<String>, logic: Digest, inputs: Vec<Input>) -> Self {
        Self { name: name.into(), logic, inputs }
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

/// Lets a dataset through only on a check's current verdicts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gate {
    /// The check.
    pub check: String,
    /// What happens when entities fail it.
    pub on_failure: OnFailure,
}

impl Gate {
    /// A gate.
    pub fn new(check: impl Into<String>, on_failure: OnFailure) -> Self {
        Self { check: check.into(), on_failure }
    }
}

/// What a gate does when entities fail its check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The reader does not run.
    Block,
    /// The reader sees only the others.
    Quarantine,
    /// The reader sees them all, and ends with a warning.
    Warn,
}

/// Why nodes do not make a graph.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DagError {
    /// Two nodes have this name.
    #[error("there are two nodes named `{0}`")]
    Repeated(String),
    /// A node reads what no node writes.
    #[error("`{node}` reads `{input}`, which is not a node")]
    UnknownInput {
        /// The reader.
        node: String,
        /// What it reads.
        input: String,
    },
    /// These nodes depend on each other.
    #[error("these nodes depend on each other: {}", .0.join(", "))]
    Cycle(Vec<String>),
}

/// Nodes without a cycle.
#[derive(Debug)]
pub struct Dag {
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
}

impl Dag {
    /// Orders the nodes so that each follows its inputs, and otherwise stays as early as it was given.
    ///
    /// # Errors
    /// If a name is repeated or unknown, or there is a cycle.
    pub fn new(nodes: Vec<Node>) -> Result<Self, DagError> {
        let mut graph = DiGraph::<(), ()>::new();
        let mut indices = HashMap::new();
        for node in &nodes {
            if indices.insert(node.name.as_str(), graph.add_node(())).is_some() {
                return Err(DagError::Repeated(node.name.clone()));
            }
        }
        for node in &nodes {
            for input in node.upstream() {
                let unknown = || DagError::UnknownInput { node: node.name.clone(), input: input.into() };
                graph.add_edge(*indices.get(input).ok_or_else(unknown)?, indices[node.name.as_str()], ());
            }
        }
        let is_cycle = |group: &Vec<NodeIndex>| group.len() > 1 || graph.contains_edge(group[0], group[0]);
        if let Some(mut cycle) = kosaraju_scc(&graph).into_iter().find(is_cycle) {
            cycle.sort_unstable();
            return Err(DagError::Cycle(
                cycle.iter().map(|index| nodes[index.index()].name.clone()).collect(),
            ));
        }
        let nodes: Vec<_> =
            stable_order(&graph).into_iter().map(|index| nodes[index.index()].clone()).collect();
        let places = nodes.iter().enumerate().map(|(place, node)| (node.name.clone(), place)).collect();
        Ok(Self { nodes, places })
    }

    /// The nodes, each after its inputs.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node of that name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.places.get(name).map(|&place| &self.nodes[place])
    }
}

fn stable_order(graph: &DiGraph<(), ()>) -> Vec<NodeIndex> {
    let mut unmet: Vec<_> = graph
        .node_indices()
        .map(|node| graph.neighbors_directed(node, Direction::Incoming).count())
        .collect();
    let mut ready: BinaryHeap<_> = graph.externals(Direction::Incoming).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for reader in graph.neighbors(node) {
            unmet[reader.index()] -= 1;
            ready.extend((unmet[reader.index()] == 0).then_some(Reverse(reader)));
        }
    }
    order
}
