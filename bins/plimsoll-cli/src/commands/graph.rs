//! `plimsoll graph`: prints the project's graph for a drawing tool.
//!
//! A gate is a dashed edge from its check. A node's name has only letters, digits, `_` and `-`,
//! so it needs no escapes inside quotes.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::{GraphEdge, GraphNode, ProjectGraph};

use super::Exit;
use crate::context::Context;
use crate::output::{Format, Output, write_sorted_json};

pub(super) fn execute(context: &mut Context<'_>) -> Result<Exit> {
    let graph = context.open()?.graph()?;
    match context.format {
        Format::Json => write_sorted_json(&mut context.out, &graph)?,
        Format::Dot => write_dot(&graph, &mut context.out)?,
        _ => write_mermaid(&graph, &mut context.out)?,
    }
    Ok(Exit::Success)
}

fn write_dot(graph: &ProjectGraph, out: &mut Output) -> io::Result<()> {
    writeln!(out, "digraph {{\n  rankdir=LR\n  node [shape=box]")?;
    for GraphNode { name, kind, .. } in &graph.nodes {
        writeln!(out, r#"  "{name}" [label="{name}\n{kind}"]"#)?;
    }
    for GraphEdge { from, to, gate, .. } in &graph.edges {
        write!(out, r#"  "{from}" -> "{to}""#)?;
        if let Some(gate) = gate {
            write!(out, r#" [style=dashed, label="{gate}"]"#)?;
        }
        writeln!(out)?;
    }
    writeln!(out, "}}")
}

/// Writes a Mermaid flowchart. Nodes get numbered ids, because a name such as `end` would be a
/// keyword.
fn write_mermaid(graph: &ProjectGraph, out: &mut Output) -> io::Result<()> {
    writeln!(out, "flowchart LR")?;
    for (index, node) in graph.nodes.iter().enumerate() {
        writeln!(out, r#"  n{index}["{}<br>{}"]"#, node.name, node.kind)?;
    }
    for edge in &graph.edges {
        let arrow = match &edge.gate {
            Some(gate) => format!("-. {gate} .->"),
            None => "-->".to_owned(),
        };
        writeln!(out, "  n{} {arrow} n{}", edge.from_index, edge.to_index)?;
    }
    Ok(())
}
