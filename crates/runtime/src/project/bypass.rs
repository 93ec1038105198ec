//! Refuses a node that gets a dataset's rows through a gate, and also by a path that has none.

use std::collections::{BTreeMap, HashSet};

use plimsoll_graph::{Dag, Input, OnFailure};

use super::node::Declared;
use super::wiring::Blame;
use crate::{Product, ProjectError};

/// An input whose rows a node reads.
struct Edge<'a> {
    reader: &'a str,
    input: &'a Input,
}

impl Edge<'_> {
    /// The check of the edge's gate, if that gate can stop rows.
    fn check(&self) -> Option<&str> {
        let gate = self
            .input
            .gate
            .as_ref()
            .filter(|gate| gate.on_failure != OnFailure::Warn)?;
        Some(&gate.check)
    }

    fn is_open(&self) -> bool {
        self.check().is_none() && !self.input.is_meant_ungated
    }
}

/// The edges that carry rows, by the dataset that they come from.
type Edges<'a> = BTreeMap<&'a str, Vec<Edge<'a>>>;

pub(super) fn check(
    declared: &[Declared],
    dag: &Dag,
    blame: Blame<'_>,
) -> Result<(), ProjectError> {
    let edges = row_edges(declared, dag);
    for (&dataset, outgoing) in &edges {
        let Some(check) = outgoing.iter().find_map(Edge::check) else {
            continue;
        };
        if !outgoing.iter().any(Edge::is_open) {
            continue;
        }
        let behind_gate = follow(
            &edges,
            outgoing.iter().filter(|edge| edge.check().is_some()),
            |_| true,
        );
        let behind_gate = HashSet::<&str>::from_iter(behind_gate.iter().map(|edge| edge.reader));
        let ungated = follow(
            &edges,
            outgoing.iter().filter(|edge| edge.is_open()),
            |edge| edge.is_open(),
        );
        let Some(bypass) = ungated
            .iter()
            .find(|edge| behind_gate.contains(edge.reader))
        else {
            continue;
        };

        let reader = bypass.reader;
        let input = &bypass.input.dataset;
        let path = if input == dataset {
            "directly".to_owned()
        } else {
            format!("through `{input}`")
        };
        let cause = format!(
            "`{reader}` reads `{dataset}` through a gate, and also {path} with no gate, so rows that fail \
             `{check}` would reach it; gate that path too, or if you mean to, give `{reader}` \
             `inputs: {{ {input}: {{ ungated: true }} }}`"
        );
        return Err(blame(&[reader, "inputs", input], cause));
    }
    Ok(())
}

fn row_edges<'a>(declared: &'a [Declared], dag: &'a Dag) -> Edges<'a> {
    let mut edges = Edges::new();
    // A check passes no rows on, and a view's readers have its inputs as theirs.
    let passes_rows = |node: &&Declared| {
        !node.description.jobs.is_view
            && !matches!(node.description.output.product, Product::Verdicts(_))
    };
    for node in declared.iter().filter(passes_rows) {
        let is_read = |input: &&Input| {
            node.description.inputs.datasets.contains(&input.dataset)
                || node.description.inputs.reads_all && node.inputs.contains_key(&input.dataset)
        };
        let inputs = dag
            .node(&node.name)
            .into_iter()
            .flat_map(|wired| &wired.inputs);
        for input in inputs.filter(is_read) {
            edges.entry(&input.dataset).or_default().push(Edge {
                reader: &node.name,
                input,
            });
        }
    }
    edges
}

/// The first edges, and then all that can be reached from them by edges that are allowed, nearest first.
fn follow<'a>(
    edges: &'a Edges<'a>,
    first: impl Iterator<Item = &'a Edge<'a>>,
    is_allowed: impl Fn(&Edge<'a>) -> bool,
) -> Vec<&'a Edge<'a>> {
    let mut reached = Vec::from_iter(first);
    let mut visited = HashSet::new();
    let mut next = 0;
    while let Some(reader) = reached.get(next).map(|edge| edge.reader) {
        if visited.insert(reader) {
            reached.extend(
                edges
                    .get(reader)
                    .into_iter()
                    .flatten()
                    .filter(|edge| is_allowed(edge)),
            );
        }
        next += 1;
    }
    reached
}
