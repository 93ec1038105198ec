//! `plimsoll pause`: stops a node, and the nodes downstream of it, from starting jobs.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::PauseState;

use super::Exit;
use crate::context::Context;
use crate::output::text::{coded_reason, printable};
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node
    node: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let state = context.open()?.pause(&args.node)?;
    print_pause_state(&args.node, &state, context)
}

/// Prints which of `node` and the nodes downstream of it are paused, and why.
pub(super) fn print_pause_state(
    node: &str,
    state: &PauseState,
    context: &mut Context<'_>,
) -> Result<Exit> {
    let paused_nodes = &state.report.paused;
    if context.wants_json() {
        write_json(&mut context.out, &state.report)?;
    } else if !paused_nodes.is_empty() {
        for paused in paused_nodes {
            let reason = coded_reason(paused.code.as_deref(), &paused.reason);
            writeln!(context.out, "{}  {}", paused.node, printable(&reason))?;
        }
    } else if state.is_requested {
        writeln!(
            context.out,
            "{node} is paused, but its current job will finish first."
        )?;
    } else {
        writeln!(context.out, "{node} is not paused.")?;
    }
    Ok(Exit::Success)
}
