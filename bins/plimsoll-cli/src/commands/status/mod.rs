//! `plimsoll status`: shows a table of the nodes, and then a section for each check.

mod check;

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::NodeStatus;

use self::check::RuleList;
use super::Exit;
use crate::context::Context;
use crate::output::text::{self, printable};
use crate::output::{Output, Table, write_sorted_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only this node. For a check, this also lists all of its rules
    node: Option<String>,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let status = context.open()?.status(args.node.as_deref())?;
    if context.wants_json() {
        write_sorted_json(&mut context.out, &status)?;
        return Ok(Exit::Success);
    }

    let out = &mut context.out;
    write_node_table(&status.nodes, out)?;
    for departed in &status.departed {
        writeln!(out, "\n{}", printable(&departed.advice))?;
    }

    let rule_list = match args.node {
        Some(_) => RuleList::Full,
        None => RuleList::Short,
    };
    for node in &status.nodes {
        if let Some(check_status) = &node.check {
            check::write_section(&node.node, check_status, rule_list, out)?;
        }
    }
    Ok(Exit::Success)
}

fn write_node_table(nodes: &[NodeStatus], out: &mut Output) -> io::Result<()> {
    let header = [
        "node",
        "kind",
        "state",
        "rows",
        "last success",
        "complete through",
    ];
    let mut table = Table::new(out, &header);
    for status in nodes {
        let succeeded_at = status.last_success.as_ref().and_then(|job| job.ended_at);
        table.row(&[
            &status.node,
            &status.kind,
            status.state,
            &status.rows.map(text::number).unwrap_or_default(),
            &text::time_or_never(succeeded_at),
            &describe_completeness(status),
            &status.remarks.join("; "),
        ])?;
    }
    table.finish()
}

/// Writes the time through which a node is complete, with the source upstream that limits it.
fn describe_completeness(status: &NodeStatus) -> String {
    let Some(time) = status.complete_through else {
        return String::new();
    };
    match &status.held_back_by {
        Some(origin) if *origin != status.node => format!("{} ({origin})", text::time(time)),
        _ => text::time(time),
    }
}
