//! A check's part of `status`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::Version;
use plimsoll::quality::status::{CheckStatus, PassRate, ScanSummary, SyncStatus};

use crate::output::{Format, Listing, Out, counted, printable};

/// Unless one check is asked about, the rules past so many are left out.
const BRIEF: usize = 10;

pub(super) fn show(name: &str, status: &CheckStatus, in_full: bool, out: &mut Out) -> Result<()> {
    writeln!(out, "\n{name}, version {}", printable(&status.version))?;
    let mut lines = vec![("sync", status.sync.as_ref().map_or("none".into(), sync))];
    lines.extend(
        status.sync.as_ref().map(|sync| ("cursor", sync.cursor.as_ref().map_or("none yet".into(), versions))),
    );
    lines.extend(status.scan.iter().flat_map(scan));
    lines.extend(
        status
            .overall
            .as_ref()
            .map(|all| ("passing", format!("{} of {}", percent(all), counted(all.rows, "row")))),
    );
    lines.extend(status.notes.iter().map(|note| ("note", note.clone())));
    lines.iter().try_for_each(|(label, text)| writeln!(out, "  {label:<12}{}", printable(text)))?;

    let rules = if in_full { status.rules.len() } else { status.rules.len().min(BRIEF) };
    for (kind, rates) in [("  dimension", &status.dimensions[..]), ("  rule", &status.rules[..rules])] {
        if !rates.is_empty() {
            writeln!(out)?;
            let mut table = Listing::new(out, Format::Text, "", &[kind, "pass rate", "rows with findings"])?;
            for rate in rates {
                table.row(
                    &[&format!("  {}", rate.name), &percent(rate), &HumanCount(rate.failing).to_string()],
                    &(),
                )?;
            }
            table.finish()?;
        }
    }
    if rules < status.rules.len() {
        writeln!(out, "  and {} more: plimsoll status {name}", status.rules.len() - rules)?;
    }
    Ok(())
}

fn sync(sync: &SyncStatus) -> String {
    let id = sync.job_run_id.as_ref().map_or("without a job_run_id".into(), ToString::to_string);
    format!(
        "{id}, from {}; {} processed",
        versions(&sync.initial_sync_cutoff),
        counted(sync.processed_count, "row")
    )
}

fn scan(scan: &ScanSummary) -> Vec<(&'static str, String)> {
    let mut lines = vec![("scan", format!("{}, version {}", scan.status, scan.version))];
    if let Some(progress) = &scan.progress {
        let (all, (done, rows)) = (&progress.partitions, progress.rows());
        let completed = all.iter().filter(|partition| partition.completed).count();
        let restarts = all.iter().map(|partition| u64::from(partition.restarts)).sum();
        let restarts =
            if restarts > 0 { format!(", {}", counted(restarts, "restart")) } else { String::new() };
        lines.push((
            "partitions",
            format!(
                "{completed} of {} completed, {} of {}{restarts}",
                all.len(),
                HumanCount(done),
                counted(rows, "row")
            ),
        ));
        lines.push((
            "baseline",
            progress.baseline.as_ref().map_or("not needed: no edge rules".into(), |baseline| {
                format!(
                    "{}, {}",
                    if baseline.completed { "completed" } else { "pending" },
                    counted(baseline.edges, "edge")
                )
            }),
        ));
    }
    lines
}

fn versions(versions: &BTreeMap<String, Version>) -> String {
    Vec::from_iter(versions.iter().map(|(name, version)| format!("{name} v{version}"))).join(", ")
}

/// Rounded down, so that only a clean sheet reads 100%.
fn percent(rate: &PassRate) -> String {
    let hundredths = (rate.rows.saturating_sub(rate.failing) * 10_000).checked_div(rate.rows);
    hundredths.map_or("-".into(), |share| format!("{}.{:02}%", share / 100, share % 100))
}
