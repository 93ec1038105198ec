//! Refuses a *bypass*: a node that gets a dataset's rows through a gate, and also by a path that
//! has no gate. The rows that the gate stops would reach the node all the same.
//!
//! A path is allowed if one of its inputs says `ungated: true`.

use std::collections::{BTreeMap, HashSet};

use plimsoll_graph::{Dag, Input, OnFailure};
use plimsoll_handler::ProjectError;

use super::{DeclaredNode, Locator};

/// Refuses the first bypass in the graph.
pub(super) fn validate(
    declared: &[DeclaredNode],
    dag: &Dag,
    locator: Locator<'_>,
) -> Result<(), ProjectError> {
    let edges = row_edges(declared, dag);
    for (&dataset, outgoing) in &edges {
        let Some(check) = outgoing.iter().find_map(RowEdge::guarding_check) else {
            continue;
        };
        let Some(bypass) = find_bypass(&edges, outgoing) else {
            continue;
        };

        let reader = bypass.reader;
        let input = &bypass.input.dataset;
        let path = if input == dataset {
            "directly".to_owned()
        } else {
            format!("through `{input}`")
        };
        let message = format!(
            "`{reader}` reads `{dataset}` through a gate, and also {path} with no gate, so rows \
             that fail `{check}` would reach it; gate that path too, or if you mean to, give \
             `{reader}` `inputs: {{ {input}: {{ ungated: true }} }}`"
        );
        return Err(locator.error(reader, &["inputs", input], message));
    }
    Ok(())
}

/// An input whose rows its node reads and may pass on.
#[derive(Clone, Copy)]
struct RowEdge<'a> {
    reader: &'a str,
    input: &'a Input,
}

impl RowEdge<'_> {
    /// Returns the check of the edge's gate, if that gate can stop rows.
    fn guarding_check(&self) -> Option<&str> {
        let gate = self.input.gate.as_ref()?;
        if gate.on_failure == OnFailure::Warn {
            return None;
        }
        Some(&gate.check)
    }

    /// Returns whether failing rows get over the edge, and nobody has said that they may.
    fn is_unguarded(&self) -> bool {
        self.guarding_check().is_none() && !self.input.is_deliberately_ungated
    }
}

/// The edges that carry rows, keyed by the dataset that they come from.
type RowEdges<'a> = BTreeMap<&'a str, Vec<RowEdge<'a>>>;

fn row_edges<'a>(declared: &'a [DeclaredNode], dag: &'a Dag) -> RowEdges<'a> {
    let mut edges = RowEdges::new();
    for node in declared {
        // A check passes no rows on, and a view's inputs have been copied to its readers.
        if node.is_check() || node.is_view() {
            continue;
        }
        let Some(graph_node) = dag.node(&node.name) else {
            continue;
        };
        for input in &graph_node.inputs {
            let is_read_as_listed =
                node.traits.inputs.reads_all && node.inputs.contains_key(&input.dataset);
            if node.handler_reads(&input.dataset) || is_read_as_listed {
                let reader = &node.name;
                let outgoing = edges.entry(&input.dataset).or_default();
                outgoing.push(RowEdge { reader, input });
            }
        }
    }
    edges
}

/// Given the edges that leave one dataset, returns the edge by which an unguarded path first joins
/// a gated one.
fn find_bypass<'a>(edges: &RowEdges<'a>, outgoing: &[RowEdge<'a>]) -> Option<RowEdge<'a>> {
    let mut unguarded = outgoing.to_vec();
    unguarded.retain(RowEdge::is_unguarded);
    if unguarded.is_empty() {
        return None;
    }
    let mut gated = outgoing.to_vec();
    gated.retain(|edge| edge.guarding_check().is_some());

    let behind_gate: HashSet<&str> = reachable_edges(edges, gated, |_| true)
        .iter()
        .map(|edge| edge.reader)
        .collect();
    reachable_edges(edges, unguarded, RowEdge::is_unguarded)
        .into_iter()
        .find(|edge| behind_gate.contains(edge.reader))
}

/// Returns the starting edges, and then every edge that is reached from them over allowed edges,
/// nearest first.
fn reachable_edges<'a>(
    edges: &RowEdges<'a>,
    start: Vec<RowEdge<'a>>,
    is_allowed: impl Fn(&RowEdge<'a>) -> bool,
) -> Vec<RowEdge<'a>> {
    let mut reached = start;
    let mut visited = HashSet::new();
    let mut index = 0;
    while let Some(&edge) = reached.get(index) {
        if visited.insert(edge.reader)
            && let Some(outgoing) = edges.get(edge.reader)
        {
            reached.extend(outgoing.iter().copied().filter(&is_allowed));
        }
        index += 1;
    }
    reached
}
