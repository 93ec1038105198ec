//! `plimsoll why`: explains why a node is late, or why one row has not reached it.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::{Survey, Why, WhyRow};

use super::Exit;
use crate::context::Context;
use crate::output::text::{self, printable};
use crate::output::{Output, Table, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node whose data is late
    node: String,
    /// Explain what happened to the row with this key
    key: Option<String>,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let survey = context.open()?.survey()?;
    if let Some(key) = &args.key {
        let explanation = survey.why_row(&args.node, key)?;
        if context.wants_json() {
            write_json(&mut context.out, &explanation)?;
        } else {
            write_row_explanation(&explanation, &mut context.out)?;
        }
        return Ok(Exit::Success);
    }

    let explanation = survey.why(&args.node)?;
    if context.wants_json() {
        write_json(&mut context.out, &explanation)?;
    } else {
        write_node_explanation(&explanation, &survey, &mut context.out)?;
    }
    Ok(Exit::Success)
}

/// Writes the chain of nodes from the late one to the root cause, and then each cause.
fn write_node_explanation(why: &Why, survey: &Survey, out: &mut Output) -> io::Result<()> {
    let mut table = Table::new(out, &["node", "state", "last success", "reason"]);
    for step in &why.chain {
        let last_success = survey.state(&step.node).last_success.as_ref();
        table.row(&[
            &step.node,
            step.state,
            &text::time_or_never(last_success.and_then(|job| job.ended_at)),
            &text::coded_reason(step.code.as_deref(), &step.reason),
        ])?;
    }
    table.finish()?;

    writeln!(out, "\nCause: {}", printable(&why.cause))?;
    writeln!(out, "Fix:   {}", printable(&why.fix))?;
    for other in &why.also {
        writeln!(out, "\nAlso:  {}", printable(&other.cause))?;
        writeln!(out, "Fix:   {}", printable(&other.fix))?;
    }
    Ok(())
}

/// Writes what became of the row on each edge, from a dataset to its reader, that it reached, and
/// then the cause.
fn write_row_explanation(why: &WhyRow, out: &mut Output) -> io::Result<()> {
    if !why.chain.is_empty() {
        let mut table = Table::new(out, &["dataset", "reader", "state", "reason"]);
        for edge in &why.chain {
            let state = format!("{:?}", edge.fate).to_lowercase();
            table.row(&[&edge.dataset, &edge.reader, &state, &edge.reason])?;
        }
        table.finish()?;
        writeln!(out)?;
    }
    writeln!(out, "Cause: {}", printable(&why.cause))
}
