use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use plimsoll_contract::{Deployment, Digest};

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
}

/// When a node needs a historic scan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scans {
    /// Whether new logic needs one. If not, what was made under the older logic counts.
    pub reprocess_on_update: bool,
    /// The published rules that it runs. Their content may not change under one version, unless that is forced.
    pub release: Option<Deployment>,
}

impl Scans {
    /// A policy.
    pub fn new(reprocess_on_update: bool, release: Option<Deployment>) -> Self {
        Self { reprocess_on_update, release }
    }
}

impl Node {
    /// A node.
    pub fn new(name: impl Into<String>, logic: Digest, inputs: Vec<Input>) -> Self {
        Self { name: name.into(), logic, inputs, scans: None }
    }

    /// The name of its rules' version: that of their release, or else the start of its logic's digest.
    pub fn version(&self) -> &str {
        let release = self.scans.as_ref().and_then(|scans| scans.release.as_ref());
        let digest = self.logic.as_str();
        release.map_or(digest.get(..8).unwrap_or(digest), |release| &release.version)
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
        Ok(Self::in_order(
            stable_order(&graph).into_iter().map(|index| nodes[index.index()].clone()).collect(),
        ))
    }

    /// The nodes, each after its inputs.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The named nodes, and all that they depend on.
    pub fn leading_to<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut wanted, mut nodes) = (BTreeSet::from_iter(names), Vec::new());
        for node in self.nodes.iter().rev() {
            if wanted.contains(node.name.as_str()) {
                wanted.extend(node.upstream());
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        Self::in_order(nodes)
    }

    fn in_order(nodes: Vec<Node>) -> Self {
        let places = nodes.iter().enumerate().map(|(place, node)| (node.name.clone(), place)).collect();
        Self { nodes, places }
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
