//! `plimsoll backfill`: loads a past range of time, or rebuilds a range of partitions.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::Backfill;

use super::Exit;
use super::run::{RunExtent, print_run};
use crate::context::Context;
use crate::output::text::counted;
use crate::output::{log, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of an incremental source or a partitioned model
    node: String,
    /// The first date, or the time at which to start, in the node's time zone
    #[arg(long, value_name = "DATE")]
    from: String,
    /// The last date or partition to include, or the time before which to stop
    #[arg(long, value_name = "DATE")]
    to: String,
    /// How much time each job loads, such as "6 hours" or "1 month"
    #[arg(long, default_value = "1 day", value_name = "LENGTH")]
    part: String,
    /// Also load the parts that were loaded before
    #[arg(long)]
    force: bool,
    /// Only store the request, and leave the jobs to a server or a later run
    #[arg(long)]
    detach: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let mut backfill = Backfill::default();
    backfill.from = args.from.clone();
    backfill.to = args.to.clone();
    backfill.part = Some(args.part.clone());
    backfill.force = args.force;

    let workspace = context.open()?;
    let queued = workspace.queue_backfill(&args.node, &backfill)?;
    let summary = format!(
        "{} to load, and {} loaded already",
        counted(queued.report.parts as u64, "part"),
        queued.report.skipped
    );

    if !args.detach {
        log::info(summary);
        let run = workspace.run_backfill(&queued)?;
        return print_run(&run, RunExtent::SomeNodes, context);
    }
    if context.wants_json() {
        write_json(&mut context.out, &queued.report)?;
    } else {
        writeln!(
            context.out,
            "{summary}; a server or the next `plimsoll run` will start the work."
        )?;
    }
    Ok(Exit::Success)
}
