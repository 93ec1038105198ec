//! `plimsoll confirm`: allows the large deletion that a node's circuit breaker has held, and then
//! runs the node as `plimsoll sync` does.

use anyhow::Result;
use plimsoll::operations::SyncScope;

use super::run::{RunExtent, print_run};
use super::{Exit, sync};
use crate::context::Context;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the source or destination that is held
    node: String,
    /// Only store the confirmation, and leave the job to a server or a later run
    #[arg(long)]
    detach: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    workspace.confirm(&args.node)?;

    if args.detach {
        let requested = workspace.request_sync(&args.node)?;
        return sync::print_request(&requested, context);
    }
    let run = workspace.sync(&args.node, SyncScope::Downstream)?;
    print_run(&run, RunExtent::SomeNodes, context)
}
