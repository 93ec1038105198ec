//! `plimsoll historic`: lists, queues and runs the scans that validate every row of a check.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::ScanReport;
use plimsoll::quality::historic::{Enqueued, EnqueuedScan, ScanSkipReason};

use super::Exit;
use super::run::{RunExtent, print_run};
use crate::context::Context;
use crate::output::text::{self, printable};
use crate::output::{Listing, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the scans that are queued, running or ended. This is the default
    List,
    /// Scan every row now, even if these rules were scanned before, and restart the sync from there
    Run {
        /// The names of the checks [default: all]
        checks: Vec<String>,
    },
    /// Queue a scan for each check whose rules have not had one. `plimsoll run` then does them
    Enqueue {
        /// The names of the checks [default: all]
        checks: Vec<String>,
        /// Queue a scan even if the rules have had one, or the check has
        /// `historic_reprocess_on_update: false`
        #[arg(long)]
        force: bool,
    },
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    match &args.action {
        None | Some(Action::List) => print_scans(&workspace.scans()?, context),
        Some(Action::Run { checks }) => {
            let run = workspace.run_scans(checks)?;
            print_run(&run, RunExtent::SomeNodes, context)
        }
        Some(Action::Enqueue { checks, force }) => {
            let enqueued = workspace.enqueue_scans(checks, *force)?;
            print_enqueued(&enqueued, context)
        }
    }
}

fn print_scans(scans: &[ScanReport], context: &mut Context<'_>) -> Result<Exit> {
    let header = ["check", "version", "status", "rows", "queued", "job_run_id"];
    let mut listing = Listing::new(&mut context.out, context.format, "scans", &header)?;
    for scan in scans {
        let rows = match scan.rows {
            Some((done, total)) => format!("{} of {}", text::number(done), text::number(total)),
            None => String::new(),
        };
        let cells = [
            scan.check.as_str(),
            &scan.version,
            &scan.status.to_string(),
            &rows,
            &text::time(scan.created_at),
            scan.job_run_id.as_deref().unwrap_or_default(),
            scan.error.as_deref().unwrap_or_default(),
        ];
        listing.row_with_sorted_json(&cells, scan)?;
    }
    listing.finish()?;
    Ok(Exit::Success)
}

fn print_enqueued(enqueued: &Enqueued, context: &mut Context<'_>) -> Result<Exit> {
    if context.wants_json() {
        write_json(&mut context.out, enqueued)?;
        return Ok(Exit::Success);
    }
    for entry in &enqueued.scans {
        writeln!(context.out, "{}", describe_entry(entry))?;
    }
    Ok(Exit::Success)
}

/// Says whether a scan was queued for one check, and if not, why.
pub(super) fn describe_entry(entry: &EnqueuedScan) -> String {
    let outcome = match (entry.skipped, &entry.superseded) {
        (None, None) => "queued",
        (None, Some(version)) => &format!("queued in place of {version}"),
        (Some(ScanSkipReason::AlreadyQueued), _) => "already queued",
        (Some(ScanSkipReason::AlreadyRunning), _) => "already running",
        (Some(ScanSkipReason::OptedOut), _) => {
            "skipped for `historic_reprocess_on_update: false`; --force queues it"
        }
        (Some(_), _) => "already completed; --force queues it again",
    };
    printable(&format!("{} {}: {outcome}", entry.check, entry.version))
}
