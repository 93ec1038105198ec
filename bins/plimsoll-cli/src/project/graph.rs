//! `graph`.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out};

pub(crate) fn draw(opened: &Opened, format: Format, out: &mut Out) -> Result<Exit> {
    let dag = opened.survey()?.plan.dag;
    let nodes = Vec::from_iter(dag.nodes().iter().map(|node| {
        (
            node.name.as_str(),
            opened.project.kind(&node.name).unwrap_or_default(),
        )
    }));
    // From and to, by their places; and for a gate, what it does.
    let mut edges = Vec::new();
    for (to, input) in dag
        .nodes()
        .iter()
        .enumerate()
        .flat_map(|(to, node)| node.inputs.iter().map(move |input| (to, input)))
    {
        let gate = input.gate.as_ref().map(|gate| {
            (
                &gate.check,
                Some(format!("{:?}", gate.on_failure).to_lowercase()),
            )
        });
        edges.extend(
            [(&input.dataset, None)]
                .into_iter()
                .chain(gate)
                .filter_map(|(from, gate)| Some((dag.place(from)?, to, gate))),
        );
    }
    // A node's name has only letters, digits, `_` and `-`, so in quotes it needs no escapes.
    match format {
        Format::Json => {
            let edges = edges
                .iter()
                .map(|(from, to, gate)| json!({ "from": nodes[*from].0, "to": nodes[*to].0, "gate": gate }));
            let nodes = nodes
                .iter()
                .map(|(name, kind)| json!({ "node": name, "kind": kind }));
            output::json(
                out,
                &json!({ "nodes": Vec::from_iter(nodes), "edges": Vec::from_iter(edges) }),
            )?;
        }
        Format::Dot => {
            writeln!(out, "digraph {{\n  rankdir=LR\n  node [shape=box]")?;
            nodes.iter().try_for_each(|(name, kind)| {
                writeln!(out, "  \"{name}\" [label=\"{name}\\n{kind}\"]")
            })?;
            for (from, to, gate) in edges {
                let style = gate
                    .map(|gate| format!(" [style=dashed, label=\"{gate}\"]"))
                    .unwrap_or_default();
                writeln!(out, "  \"{}\" -> \"{}\"{style}", nodes[from].0, nodes[to].0)?;
            }
            writeln!(out, "}}")?;
        }
        _ => {
            writeln!(out, "flowchart LR")?;
            nodes
                .iter()
                .enumerate()
                .try_for_each(|(at, (name, kind))| {
                    writeln!(out, "  n{at}[\"{name}<br>{kind}\"]")
                })?;
            for (from, to, gate) in edges {
                writeln!(
                    out,
                    "  n{from} {} n{to}",
                    gate.map_or("-->".into(), |gate| format!("-. {gate} .->"))
                )?;
            }
        }
    }
    Ok(Exit::Fine)
}
