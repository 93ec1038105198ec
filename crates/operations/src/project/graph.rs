//! The project's nodes and edges, for drawing: the operation behind `graph`.

use serde::Serialize;

use crate::Workspace;
use crate::error::Result;

/// A project's nodes, and the edges between them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProjectGraph {
    /// The nodes, each after those that it reads.
    pub nodes: Vec<GraphNode>,
    /// The edges, grouped by the node that they lead to.
    pub edges: Vec<GraphEdge>,
}

/// A node of the graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GraphNode {
    /// The node's name. It has only letters, digits, `_` and `-`.
    #[serde(rename = "node")]
    pub name: String,
    /// The key that names the node's handler, such as `source`.
    pub kind: String,
}

/// An edge from a dataset to a node that reads it, or from a check to a node that it gates.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GraphEdge {
    /// The name of the dataset or check.
    pub from: String,
    /// The name of the reader.
    pub to: String,
    /// For an edge from a check, what the gate does on a failure: `block`, `quarantine` or `warn`.
    pub gate: Option<String>,
    /// The index of `from` in [`ProjectGraph::nodes`].
    #[serde(skip)]
    pub from_index: usize,
    /// The index of `to` in [`ProjectGraph::nodes`].
    #[serde(skip)]
    pub to_index: usize,
}

impl Workspace {
    /// Returns the project's graph. An input that no node produces has no edge.
    pub fn graph(&self) -> Result<ProjectGraph> {
        let dag = self.survey()?.plan.dag;
        let mut nodes = Vec::new();
        let mut edges = Vec::new();

        for (to_index, node) in dag.nodes().iter().enumerate() {
            nodes.push(GraphNode {
                name: node.name.clone(),
                kind: self.project.kind(&node.name).unwrap_or_default().into(),
            });

            let edge_from = |from: &str, gate: Option<String>| {
                Some(GraphEdge {
                    from: from.into(),
                    to: node.name.clone(),
                    gate,
                    from_index: dag.index_of(from)?,
                    to_index,
                })
            };
            for input in &node.inputs {
                edges.extend(edge_from(&input.dataset, None));
                if let Some(gate) = &input.gate {
                    let on_failure = format!("{:?}", gate.on_failure).to_lowercase();
                    edges.extend(edge_from(&gate.check, Some(on_failure)));
                }
            }
        }
        Ok(ProjectGraph { nodes, edges })
    }
}
