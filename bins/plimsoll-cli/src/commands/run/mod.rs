//! `plimsoll run`: runs every job that is due, or with `--plan` shows what would run.

mod outcome;
mod plan;

use std::sync::Arc;

use anyhow::Result;
use plimsoll::contract::Timestamp;

pub(super) use self::outcome::{RunExtent, print_run, write_job_table};
use super::Exit;
use crate::context::Context;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what is due, what waits, and why, without running anything
    #[arg(long)]
    plan: bool,
    /// Plan as if it were this time, such as 2026-03-29T08:00:00Z
    #[arg(long, requires = "plan", value_name = "TIME")]
    now: Option<Timestamp>,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    if !args.plan {
        let workspace = context.open_refreshed()?;
        return print_run(&workspace.run()?, RunExtent::WholeProject, context);
    }

    if let Some(now) = args.now {
        context.clock = Arc::new(move || now);
    }
    let overview = context.open()?.plan()?;
    plan::print_plan(&overview, context)?;
    Ok(Exit::Success)
}
