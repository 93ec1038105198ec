use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use petgraph::Direction;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{Node, Pause};

/// A cycle's reason names so many of its nodes.
const NAMED: usize = 10;

/// Nodes in dependency order. One that cannot be connected is paused, and has no edges into it.
#[derive(Clone, Debug)]
pub struct Dag {
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
    /// By place: the places of the nodes that it depends on, all of them earlier.
    pub(crate) upstream: Vec<Vec<usize>>,
}

impl Dag {
    /// Orders the nodes so that each follows its inputs, and otherwise stays as early as it was given.
    pub fn new(given: Vec<Node>) -> Self {
        let (mut graph, mut nodes, mut indices) = (
            DiGraph::<(), ()>::new(),
            Vec::<Node>::new(),
            HashMap::<String, NodeIndex>::new(),
        );
        for node in given {
            match indices.get(&node.name) {
                Some(first) => {
                    nodes[first.index()].paused =
                        Some((Pause::DuplicateProducer, "two nodes have this name".into()))
                }
                None => {
                    indices.insert(node.name.clone(), graph.add_node(()));
                    nodes.push(node);
                }
            }
        }
        for node in &mut nodes {
            let (known, unknown): (Vec<_>, Vec<_>) = node
                .upstream()
                .into_iter()
                .partition(|&input| indices.contains_key(input));
            graph.extend_with_edges(
                known
                    .into_iter()
                    .map(|input| (indices[input], indices[&node.name])),
            );
            if let Some(input) = unknown.first().filter(|_| {
                node.paused
                    .as_ref()
                    .is_none_or(|(pause, _)| !pause.is_fault())
            }) {
                node.paused = Some((
                    Pause::UnknownInput,
                    format!("it reads `{input}`, which no node writes"),
                ));
            }
        }
        let mut in_cycles = HashSet::new();
        for mut cycle in kosaraju_scc(&graph)
            .into_iter()
            .filter(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]))
        {
            cycle.sort_unstable();
            let names = Vec::from_iter(
                cycle
                    .iter()
                    .take(NAMED)
                    .map(|index| nodes[index.index()].name.as_str()),
            )
            .join(", ");
            let reason = format!(
                "these nodes depend on each other: {names}{}",
                if cycle.len() > NAMED { " and more" } else { "" }
            );
            cycle.iter().for_each(|index| {
                nodes[index.index()].paused = Some((Pause::Cycle, reason.clone()))
            });
            in_cycles.extend(cycle);
        }
        graph.retain_edges(|graph, edge| {
            graph
                .edge_endpoints(edge)
                .is_some_and(|(_, reader)| !in_cycles.contains(&reader))
        });

        let order = stable_order(&graph);
        let mut place_of = vec![0; order.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(place, index)| place_of[index.index()] = place);
        let upstream = order.iter().map(|&index| {
            let mut places = Vec::from_iter(
                graph
                    .neighbors_directed(index, Direction::Incoming)
                    .map(|input| place_of[input.index()]),
            );
            places.sort_unstable();
            places
        });
        let (upstream, mut nodes) = (
            upstream.collect(),
            Vec::from_iter(nodes.into_iter().map(Some)),
        );
        Self {
            nodes: order
                .iter()
                .filter_map(|index| nodes[index.index()].take())
                .collect(),
            places: indices
                .into_iter()
                .map(|(name, index)| (name, place_of[index.index()]))
                .collect(),
            upstream,
        }
    }

    /// The nodes, each after its inputs.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The node of that name.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.place(name).map(|place| &self.nodes[place])
    }

    /// Where the node of that name is among [the nodes](Self::nodes), and so among a plan's decisions.
    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// The named nodes, and all that they depend on.
    pub fn leading_to(&self, names: &[String]) -> Self {
        let mut wanted = self.marks(names);
        for place in (0..self.nodes.len()).rev() {
            if wanted[place] {
                // By name, since a cycle has lost its edges.
                let inputs = self.nodes[place]
                    .upstream()
                    .into_iter()
                    .filter_map(|input| self.place(input));
                inputs.for_each(|input| wanted[input] = true);
            }
        }
        Self::new(
            self.nodes
                .iter()
                .zip(wanted)
                .filter(|(_, wanted)| *wanted)
                .map(|(node, _)| node.clone())
                .collect(),
        )
    }

    /// The names of the named nodes, and of all that depend on them.
    pub fn following_from(&self, names: &[String]) -> Vec<String> {
        let mut reached = self.marks(names);
        for place in 0..self.nodes.len() {
            reached[place] |= self.upstream[place].iter().any(|&input| reached[input]);
        }
        self.nodes
            .iter()
            .zip(reached)
            .filter(|(_, reached)| *reached)
            .map(|(node, _)| node.name.clone())
            .collect()
    }

    fn marks(&self, names: &[String]) -> Vec<bool> {
        let mut marks = vec![false; self.nodes.len()];
        names
            .iter()
            .filter_map(|name| self.place(name))
            .for_each(|place| marks[place] = true);
        marks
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
