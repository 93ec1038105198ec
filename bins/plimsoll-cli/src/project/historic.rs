//! `historic` and `products`.

use std::io::Write;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::{ScanStatus, Timestamp};
use plimsoll::quality::historic::{self, Enqueued, Entry, Progress, Skip};
use plimsoll::quality::products;
use serde_json::json;

use super::{Opened, run};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the queue, and the scans that have ended (the default)
    List,
    /// Scan now, even under rules that have been scanned, and set the sync up afresh
    Run {
        /// The checks [default: all]
        checks: Vec<String>,
    },
    /// Queue a scan for each version that has had none; `run` takes them in turn
    Enqueue {
        /// The checks [default: all]
        checks: Vec<String>,
        /// Also for a completed version, and despite `historic_reprocess_on_update: false`
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Subcommand)]
pub(crate) enum Products {
    /// Deploy each data product that has a new version, and queue its checks' scans
    Sync {
        /// Deploy the others again as they now are, without a scan
        #[arg(long)]
        force: bool,
    },
}

pub(crate) fn historic(
    opened: &Opened,
    args: &Args,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let enqueue = |checks: &[String], force| -> Result<Enqueued> {
        let enqueued = historic::enqueue(&opened.project, &*opened.store()?, checks, force)?;
        warn(&enqueued);
        Ok(enqueued)
    };
    match &args.action {
        None | Some(Action::List) => list(opened, format, out)?,
        Some(Action::Run { checks }) => {
            let checks = opened.checks(checks)?;
            enqueue(&checks, true)?;
            return run::report(
                &run::execute(opened, opened.runner()?.only_for(&checks))?,
                run::Extent::Part,
                format,
                out,
            );
        }
        Some(Action::Enqueue { checks, force }) => {
            match enqueue(&opened.checks(checks)?, *force)? {
                enqueued if format == Format::Json => output::json(out, &enqueued)?,
                enqueued => enqueued
                    .scans
                    .iter()
                    .try_for_each(|entry| writeln!(out, "{}", in_words(entry)))?,
            }
        }
    }
    Ok(Exit::Fine)
}

pub(crate) fn products(
    opened: &Opened,
    Products::Sync { force }: &Products,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let results = products::sync(&opened.project, &*opened.store()?, *force)?;
    results.iter().for_each(|result| warn(&result.scans));
    let mut listing = Listing::new(
        out,
        format,
        "results",
        &["data product", "version", "status", "reason"],
    )?;
    for result in &results {
        let scans = Vec::from_iter(result.scans.scans.iter().map(in_words)).join("; ");
        listing.row(
            &[
                &result.data_product,
                &result.version,
                result.status,
                &result.reason.replace('_', " "),
                &scans,
            ],
            result,
        )?;
    }
    listing.finish().map(|()| Exit::Fine)
}

fn warn(enqueued: &Enqueued) {
    enqueued
        .warnings
        .iter()
        .for_each(|warning| say(format_args!("warning: {warning}")));
}

fn in_words(entry: &Entry) -> String {
    let outcome = match (entry.skipped, &entry.superseded) {
        (None, None) => "queued".into(),
        (None, Some(version)) => format!("queued in place of {version}"),
        (Some(Skip::AlreadyQueued), _) => "already queued".into(),
        (Some(Skip::AlreadyRunning), _) => "already running".into(),
        (Some(Skip::OptedOut), _) => {
            "skipped for `historic_reprocess_on_update: false`; --force queues it".into()
        }
        (Some(_), _) => "already completed; --force queues it again".into(),
    };
    output::printable(&format!("{} {}: {outcome}", entry.check, entry.version))
}

fn list(opened: &Opened, format: Format, out: &mut Out) -> Result<()> {
    let scans = if opened.project.has_store() {
        opened.store()?.scans()?
    } else {
        Vec::new()
    };
    let state = opened.survey()?.plan.state;
    let mut listing = Listing::new(
        out,
        format,
        "scans",
        &["check", "version", "status", "rows", "queued", "job_run_id"],
    )?;
    for (check, mut scan) in scans {
        // No worker has it yet, or its process has gone.
        if scan.status == ScanStatus::Running
            && state
                .nodes
                .get(&check)
                .is_none_or(|own| own.active_jobs().all(|job| job.lease_until.is_none()))
        {
            scan.status = ScanStatus::Queued;
        }
        let (progress, error) = (
            Progress::of(&scan),
            scan.error.as_ref().map(ToString::to_string),
        );
        let rows = progress
            .as_ref()
            .map(Progress::rows)
            .map(|(done, all)| format!("{} of {}", HumanCount(done), HumanCount(all)));
        let run = progress
            .as_ref()
            .map(|progress| progress.job_run_id.to_string());
        let started_at: Option<Timestamp> = scan.start.as_ref().map(|start| start.at);
        let as_json = json!({
            "id": historic::queue_id(&opened.project, &check, &scan.target.version),
            "check": check,
            "version": scan.target.version,
            "status": scan.status,
            "job_run_id": run,
            "partitions": progress.as_ref().map(|progress| &progress.partitions),
            "baseline": progress.as_ref().map(|progress| &progress.baseline),
            "sync_trigger_error": progress.as_ref().map(|progress| &progress.sync_trigger_error),
            "error": error,
            "created_at": scan.created_at,
            "started_at": started_at,
            "ended_at": scan.ended_at,
        });
        let [rows, run, error] = [rows, run, error].map(Option::unwrap_or_default);
        let cells = [
            &check,
            &scan.target.version,
            &scan.status.to_string(),
            &rows,
            &format!("{:.0}", scan.created_at),
            &run,
            &error,
        ];
        listing.row(&cells.map(String::as_str), &as_json)?;
    }
    listing.finish()
}
