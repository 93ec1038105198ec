//! `plimsoll sync`: runs a node now, whether or not it is due.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::{Requested, SyncScope};

use super::Exit;
use super::run::{RunExtent, print_run};
use crate::context::Context;
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the node
    node: String,
    /// Do not run the nodes downstream of it
    #[arg(long)]
    only: bool,
    /// Only store the request, and leave the job to a server or a later run
    #[arg(long, conflicts_with = "only")]
    detach: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    if args.detach {
        return print_request(&workspace.request_sync(&args.node)?, context);
    }

    let scope = if args.only {
        SyncScope::NodeOnly
    } else {
        SyncScope::Downstream
    };
    let run = workspace.sync(&args.node, scope)?;
    print_run(&run, RunExtent::SomeNodes, context)
}

/// Prints a request whose job is left to another process.
pub(super) fn print_request(requested: &Requested, context: &mut Context<'_>) -> Result<Exit> {
    let node = &requested.node;
    if context.wants_json() {
        write_json(&mut context.out, requested)?;
    } else if let Some(job) = requested.joined {
        writeln!(context.out, "{node} has job {job} already.")?;
    } else {
        writeln!(
            context.out,
            "{node} is asked to run; a server or the next `plimsoll run` will start the work."
        )?;
    }
    Ok(Exit::Success)
}
