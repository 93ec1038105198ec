//! Connects nodes into a directed acyclic graph, and puts them in dependency order.
//!
//! Building the graph never fails. A node that cannot be connected is paused with a reason, so that
//! the rest of the pipeline keeps running.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Node, Pause};

/// The reason for a cycle's pause names at most this many of its nodes.
const MAX_NAMES_IN_REASON: usize = 10;

/// The edges, from each input to its reader. Vertices are numbered as the nodes were given.
type Edges = DiGraph<(), ()>;

/// The nodes of a pipeline, in dependency order.
///
/// A node's position in that order is its *index*, which is also that of its decision in a plan.
#[derive(Clone, Debug)]
pub struct Dag {
    nodes: Vec<Node>,
    index_by_name: HashMap<String, usize>,
    /// For each node, the sorted indexes of the nodes that it depends on.
    upstream: Vec<Vec<usize>>,
}

impl Dag {
    /// Orders the nodes so that each follows its inputs, and otherwise comes as early as it was
    /// given.
    ///
    /// A node is paused if another has its name, if it reads a dataset that no node writes, or if
    /// it is part of a cycle. A node in a cycle also loses the edges that lead into it.
    pub fn new(nodes: Vec<Node>) -> Self {
        let (mut nodes, mut index_by_name) = drop_duplicates(nodes);
        let mut edges = connect(&mut nodes, &index_by_name);
        break_cycles(&mut nodes, &mut edges);

        // Until here, a node's index is its position as given. Renumber them in dependency order.
        let order = dependency_order(&edges);
        debug_assert_eq!(order.len(), nodes.len(), "no cycle is left");
        let mut new_index = vec![0; order.len()];
        for (index, vertex) in order.iter().enumerate() {
            new_index[vertex.index()] = index;
        }
        for index in index_by_name.values_mut() {
            *index = new_index[*index];
        }

        let mut unordered: Vec<Option<Node>> = nodes.into_iter().map(Some).collect();
        let mut nodes = Vec::with_capacity(order.len());
        let mut upstream = Vec::with_capacity(order.len());
        for vertex in order {
            let inputs = edges.neighbors_directed(vertex, Direction::Incoming);
            let mut inputs: Vec<usize> = inputs.map(|input| new_index[input.index()]).collect();
            inputs.sort_unstable();
            upstream.push(inputs);
            nodes.extend(unordered[vertex.index()].take());
        }
        Self {
            nodes,
            index_by_name,
            upstream,
        }
    }

    /// Returns the nodes, each after its inputs.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Returns the node with this name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.index_of(name).map(|index| &self.nodes[index])
    }

    /// Returns the index of the named node among [the nodes](Self::nodes), and so among a plan's
    /// decisions.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.index_by_name.get(name).copied()
    }

    /// Returns the graph of the named nodes and all that they depend on.
    pub fn upstream_subgraph(&self, names: &[String]) -> Self {
        let mut is_selected = self.select(names);
        for index in (0..self.nodes.len()).rev() {
            if !is_selected[index] {
                continue;
            }
            // The inputs are found by name, since a node in a cycle has lost its edges.
            for input in self.nodes[index].upstream() {
                if let Some(input) = self.index_of(input) {
                    is_selected[input] = true;
                }
            }
        }
        Self::new(self.selected_nodes(&is_selected).cloned().collect())
    }

    /// Returns the names of the named nodes and of all that depend on them, in dependency order.
    pub fn downstream_names(&self, names: &[String]) -> Vec<String> {
        let mut is_selected = self.select(names);
        for (index, inputs) in self.upstream.iter().enumerate() {
            if inputs.iter().any(|&input| is_selected[input]) {
                is_selected[index] = true;
            }
        }
        self.selected_nodes(&is_selected)
            .map(|node| node.name.clone())
            .collect()
    }

    /// Returns the sorted indexes of the nodes that a node depends on. All are less than `index`.
    pub(crate) fn upstream_of(&self, index: usize) -> &[usize] {
        &self.upstream[index]
    }

    /// Returns the name of the node with this index.
    pub(crate) fn name_of(&self, index: usize) -> &str {
        &self.nodes[index].name
    }

    /// Returns the index of the named node, if it comes before the node at `reader`.
    ///
    /// A node's inputs and checks do, unless the node is in a cycle.
    pub(crate) fn index_before(&self, name: &str, reader: usize) -> Option<usize> {
        self.index_of(name).filter(|&index| index < reader)
    }

    /// Returns for each node whether it is among `names`. Unknown names are ignored.
    fn select(&self, names: &[String]) -> Vec<bool> {
        let mut is_selected = vec![false; self.nodes.len()];
        for index in names.iter().filter_map(|name| self.index_of(name)) {
            is_selected[index] = true;
        }
        is_selected
    }

    fn selected_nodes(&self, is_selected: &[bool]) -> impl Iterator<Item = &Node> {
        let nodes = self.nodes.iter().enumerate();
        nodes
            .filter(|(index, _)| is_selected[*index])
            .map(|(_, node)| node)
    }
}

/// Keeps the first node of each name, and pauses it if there were more.
///
/// Returns those nodes, and the position of each among them by its name.
fn drop_duplicates(given: Vec<Node>) -> (Vec<Node>, HashMap<String, usize>) {
    let mut nodes: Vec<Node> = Vec::new();
    let mut index_by_name: HashMap<String, usize> = HashMap::new();
    for node in given {
        if let Some(&first) = index_by_name.get(&node.name) {
            let reason = "two nodes have this name".into();
            nodes[first].paused = Some((Pause::DuplicateProducer, reason));
        } else {
            index_by_name.insert(node.name.clone(), nodes.len());
            nodes.push(node);
        }
    }
    (nodes, index_by_name)
}

/// Makes an edge for each input that exists, and pauses the nodes that read one that does not.
fn connect(nodes: &mut [Node], index_by_name: &HashMap<String, usize>) -> Edges {
    let mut edges = Edges::new();
    for _ in 0..nodes.len() {
        edges.add_node(());
    }

    for (reader, node) in nodes.iter_mut().enumerate() {
        let mut first_unknown = None;
        for name in node.upstream() {
            if let Some(&input) = index_by_name.get(name) {
                edges.add_edge(NodeIndex::new(input), NodeIndex::new(reader), ());
            } else {
                first_unknown.get_or_insert(name);
            }
        }

        // An earlier error stays, but this one outranks a pause that someone asked for.
        let has_error = node
            .paused
            .as_ref()
            .is_some_and(|(pause, _)| pause.is_error());
        if let Some(name) = first_unknown
            && !has_error
        {
            let reason = format!("it reads `{name}`, which no node writes");
            node.paused = Some((Pause::UnknownInput, reason));
        }
    }
    edges
}

/// Pauses every node that is part of a cycle, and removes the edges that lead into it.
fn break_cycles(nodes: &mut [Node], edges: &mut Edges) {
    let mut in_cycles = HashSet::new();
    for mut component in kosaraju_scc(&*edges) {
        let is_cycle = component.len() > 1 || edges.contains_edge(component[0], component[0]);
        if !is_cycle {
            continue;
        }
        component.sort_unstable();
        let reason = describe_cycle(nodes, &component);
        for vertex in component {
            nodes[vertex.index()].paused = Some((Pause::Cycle, reason.clone()));
            in_cycles.insert(vertex);
        }
    }

    edges.retain_edges(|edges, edge| {
        let endpoints = edges.edge_endpoints(edge);
        endpoints.is_some_and(|(_, reader)| !in_cycles.contains(&reader))
    });
}

fn describe_cycle(nodes: &[Node], cycle: &[NodeIndex]) -> String {
    let named = cycle.iter().take(MAX_NAMES_IN_REASON);
    let names: Vec<&str> = named
        .map(|vertex| nodes[vertex.index()].name.as_str())
        .collect();
    let rest = if cycle.len() > MAX_NAMES_IN_REASON {
        " and more"
    } else {
        ""
    };
    format!(
        "these nodes depend on each other: {}{rest}",
        names.join(", ")
    )
}

/// Sorts the vertices topologically. Of those whose inputs are all done, the lowest goes first.
fn dependency_order(edges: &Edges) -> Vec<NodeIndex> {
    let mut inputs_left: Vec<usize> = edges
        .node_indices()
        .map(|vertex| {
            edges
                .neighbors_directed(vertex, Direction::Incoming)
                .count()
        })
        .collect();
    let mut ready: BinaryHeap<_> = edges.externals(Direction::Incoming).map(Reverse).collect();

    let mut order = Vec::new();
    while let Some(Reverse(vertex)) = ready.pop() {
        order.push(vertex);
        for reader in edges.neighbors(vertex) {
            inputs_left[reader.index()] -= 1;
            if inputs_left[reader.index()] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    order
}
