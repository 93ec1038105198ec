//! `status`.

use std::io::Write;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::operations::NodeStatus;
use serde_json::json;

use super::{Opened, checklist};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this node, and in full
    node: Option<String>,
}

pub(crate) fn show(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    args.node
        .as_deref()
        .map(|name| opened.node(name))
        .transpose()?;
    let survey = opened.survey()?;
    let names = survey
        .names()
        .filter(|&name| args.node.as_ref().is_none_or(|asked| asked == name));
    let nodes = names
        .map(|name| survey.status(name))
        .collect::<Result<Vec<_>, _>>()?;
    if format == Format::Json {
        output::json(
            out,
            &json!({ "nodes": nodes, "departed": survey.departed() }),
        )?;
        return Ok(Exit::Fine);
    }
    tabulate(&nodes, out)?;
    for departed in survey.departed() {
        writeln!(out, "\n{}", printable(&departed.advice))?;
    }
    for status in &nodes {
        if let Some(check) = &status.check {
            checklist::show(&status.node, check, args.node.is_some(), out)?;
        }
    }
    Ok(Exit::Fine)
}

fn tabulate(nodes: &[NodeStatus], out: &mut Out) -> Result<()> {
    let header = [
        "node",
        "kind",
        "state",
        "rows",
        "last success",
        "complete through",
    ];
    let mut table = Listing::new(out, Format::Text, "", &header)?;
    for status in nodes {
        let succeeded_at = status.last_success.as_ref().and_then(|job| job.ended_at);
        let when = succeeded_at.map_or("never".into(), |time| format!("{time:.0}"));
        let count = status
            .rows
            .map(|rows| HumanCount(rows).to_string())
            .unwrap_or_default();
        let laggard = status
            .held_back_by
            .as_ref()
            .filter(|&origin| *origin != status.node);
        let laggard = laggard
            .map(|origin| format!(" ({origin})"))
            .unwrap_or_default();
        let through = status
            .complete_through
            .map(|time| format!("{time:.0}{laggard}"))
            .unwrap_or_default();
        let remarks = status.remarks.join("; ");
        table.row(
            &[
                &status.node,
                &status.kind,
                status.state,
                &count,
                &when,
                &through,
                &remarks,
            ],
            &(),
        )?;
    }
    table.finish()
}
