//! Finds the shapes that name each other, and bounds how deep the rest nest.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::model::{Nesting, Shape, ShapeId};

/// Evaluation uses the stack for each level. A recursive group counts as one, however far it runs in the data.
const MAX_DEPTH: usize = 128;

pub(super) fn classify(shapes: &mut [Shape]) -> Result<(), (ShapeId, String)> {
    let mut graph = DiGraph::<(), bool>::new();
    let nodes: Vec<NodeIndex> = shapes.iter().map(|_| graph.add_node(())).collect();
    for (shape, &node) in shapes.iter().zip(&nodes) {
        let named = shape
            .constraints
            .iter()
            .flat_map(|constraint| constraint.test.references());
        for (other, negated) in
            named.chain(shape.properties.iter().map(|&property| (property, false)))
        {
            graph.add_edge(node, nodes[other.0], negated);
        }
    }
    // Groups come after all that they name.
    let mut group_of = vec![usize::MAX; shapes.len()];
    let mut depths: Vec<usize> = Vec::new();
    for (group, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        members
            .iter()
            .for_each(|member| group_of[member.index()] = group);
        let edges = members.iter().flat_map(|&member| graph.edges(member));
        let (inner, outer): (Vec<_>, Vec<_>) =
            edges.partition(|edge| group_of[edge.target().index()] == group);
        let depth = 1 + outer
            .iter()
            .map(|edge| depths[group_of[edge.target().index()]])
            .max()
            .unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err((
                ShapeId(members[0].index()),
                format!("leads to shapes nested more than {MAX_DEPTH} deep"),
            ));
        }
        depths.push(depth);
        let nesting = match (inner.is_empty(), outer.is_empty()) {
            (true, true) => Nesting::Leaf,
            (true, false) => Nesting::Branch,
            (false, _) => Nesting::Recursive {
                group,
                negated: inner.iter().any(|edge| *edge.weight()),
            },
        };
        members
            .iter()
            .for_each(|member| shapes[member.index()].nesting = nesting);
    }
    Ok(())
}
