//! Finds the shapes that refer to each other, and limits how deeply shapes are nested.
//!
//! Shapes and their references form a directed graph. Each strongly connected component of that
//! graph is a *group*. A group with a reference inside it is recursive.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::model::{Nesting, Shape, ShapeId, ShapeReference};

/// The longest chain of groups that is allowed, since evaluation uses the stack for each link. A
/// recursive group is solved without the stack, so it counts once, however far it runs in the data.
const MAX_DEPTH: usize = 128;

/// A shape starts a chain of references that is too long to evaluate.
#[derive(Debug, thiserror::Error)]
#[error("leads to shapes nested more than {MAX_DEPTH} deep")]
pub(super) struct NestingTooDeep {
    pub(super) shape: ShapeId,
}

/// Sets the [`Nesting`] of every shape.
pub(super) fn classify(shapes: &mut [Shape]) -> Result<(), NestingTooDeep> {
    let graph = reference_graph(shapes);
    // A group comes after every group that it refers to.
    let groups = kosaraju_scc(&graph);

    let mut group_of_shape = vec![0; shapes.len()];
    for (group, members) in groups.iter().enumerate() {
        for member in members {
            group_of_shape[member.index()] = group;
        }
    }

    let mut group_depths: Vec<usize> = Vec::new();
    for (group, members) in groups.iter().enumerate() {
        let mut depth = 1;
        let mut is_recursive = false;
        let mut has_negation = false;
        for edge in members.iter().flat_map(|&member| graph.edges(member)) {
            let referenced_group = group_of_shape[edge.target().index()];
            if referenced_group == group {
                is_recursive = true;
                has_negation |= edge.weight().is_negated;
            } else {
                depth = depth.max(group_depths[referenced_group] + 1);
            }
        }
        if depth > MAX_DEPTH {
            let shape = ShapeId(members[0].index());
            return Err(NestingTooDeep { shape });
        }
        group_depths.push(depth);

        let nesting = if is_recursive {
            Nesting::Recursive {
                group,
                has_negation,
            }
        } else if depth > 1 {
            Nesting::Branch
        } else {
            Nesting::Leaf
        };
        for member in members {
            shapes[member.index()].nesting = nesting;
        }
    }
    Ok(())
}

/// Builds the graph of references between shapes. A shape's node has the index of its [`ShapeId`].
fn reference_graph(shapes: &[Shape]) -> DiGraph<(), ShapeReference> {
    let mut graph = DiGraph::new();
    let nodes: Vec<NodeIndex> = shapes.iter().map(|_| graph.add_node(())).collect();
    for (shape, &node) in shapes.iter().zip(&nodes) {
        let by_constraints = shape
            .constraints
            .iter()
            .flat_map(|constraint| constraint.kind.shape_references());
        let by_properties = shape
            .properties
            .iter()
            .copied()
            .map(ShapeReference::positive);
        for reference in by_constraints.chain(by_properties) {
            graph.add_edge(node, nodes[reference.shape.0], reference);
        }
    }
    graph
}
