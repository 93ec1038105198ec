//! A check's part of `status`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::Version;
use plimsoll::quality::status::{CheckStatus, PassRate, ScanSummary, SyncStatus, WholeDataset};

use crate::output::{Format, Listing, Out, counted, printable};

/// Unless one check is asked about, the rules past so many are left out.
const BRIEF: usize = 10;

pub(super) fn show(name: &str, status: &CheckStatus, in_full: bool, out: &mut Out) -> Result<()> {
    writeln!(out, "\n{name}, version {}", printable(&status.version))?;
    let mut lines = vec![("sync", status.sync.as_ref().map_or("none".into(), sync))];
    lines.extend(status.sync.as_ref().map(|sync| {
        (
            "cursor",
            sync.cursor.as_ref().map_or("none yet".into(), versions),
        )
    }));
    lines.extend(status.scan.iter().flat_map(scan));
    if let Some(overall) = &status.overall {
        lines.extend(
            status
                .outdated
                .iter()
                .map(|reason| ("old", format!("these figures are old: {reason}"))),
        );
        lines.extend(headline(overall, status.accepted));
    }
    lines.extend(status.notes.iter().map(|note| ("note", note.clone())));
    lines
        .iter()
        .try_for_each(|(label, text)| writeln!(out, "  {label:<12}{}", printable(text)))?;

    let rules = if in_full {
        status.rules.len()
    } else {
        status.rules.len().min(BRIEF)
    };
    tabulate(
        &["  dimension", "pass rate", "rows with findings"],
        &status.dimensions,
        out,
    )?;
    tabulate(
        &["  rule", "pass rate", "rows with findings", "severity"],
        &status.rules[..rules],
        out,
    )?;
    if rules < status.rules.len() {
        writeln!(
            out,
            "  and {} more: plimsoll status {name}",
            status.rules.len() - rules
        )?;
    }
    Ok(())
}

fn headline(overall: &PassRate, accepted: u64) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if overall.whole_dataset == Some(WholeDataset::Fails) {
        lines.push(("failing", "the dataset as a whole".into()));
    }
    let share = format!("{} of {}", percent(overall), counted(overall.rows, "row"));
    lines.push(("passing", format!("{share} have no open violation")));
    if accepted > 0 {
        lines.push((
            "accepted",
            format!("{}, not mended", counted(accepted, "violation")),
        ));
    }
    lines
}

fn tabulate(header: &[&str], rates: &[PassRate], out: &mut Out) -> Result<()> {
    if rates.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let mut table = Listing::new(out, Format::Text, "", header)?;
    for rate in rates {
        let whole = rate
            .whole_dataset
            .map(|standing| format!("{standing:?}").to_lowercase());
        let failing = HumanCount(rate.failing).to_string();
        let (result, rows) = match (whole, rate.pass_rate) {
            (Some(whole), None) => (whole, "whole dataset".into()),
            (Some(_), Some(_)) if rate.whole_dataset != Some(WholeDataset::Passes) => {
                (percent(rate), format!("{failing}, and the whole dataset"))
            }
            _ => (percent(rate), failing),
        };
        let severity = rate.severity.as_deref().unwrap_or_default().to_lowercase();
        table.row(
            &[&format!("  {}", rate.name), &result, &rows, &severity],
            &(),
        )?;
    }
    table.finish()
}

fn sync(sync: &SyncStatus) -> String {
    let id = sync
        .job_run_id
        .as_ref()
        .map_or("without a job_run_id".into(), ToString::to_string);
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
        let restarts = all
            .iter()
            .map(|partition| u64::from(partition.restarts))
            .sum();
        let restarts = if restarts > 0 {
            format!(", {}", counted(restarts, "restart"))
        } else {
            String::new()
        };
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
            progress
                .baseline
                .as_ref()
                .map_or("not needed: no edge rules".into(), |baseline| {
                    format!(
                        "{}, {}",
                        if baseline.completed {
                            "completed"
                        } else {
                            "pending"
                        },
                        counted(baseline.edges, "edge")
                    )
                }),
        ));
    }
    lines
}

fn versions(versions: &BTreeMap<String, Version>) -> String {
    Vec::from_iter(
        versions
            .iter()
            .map(|(name, version)| format!("{name} v{version}")),
    )
    .join(", ")
}

/// Rounded down, so that only a clean sheet reads 100%.
fn percent(rate: &PassRate) -> String {
    let hundredths = (rate.rows.saturating_sub(rate.failing) * 10_000).checked_div(rate.rows);
    hundredths.map_or("-".into(), |share| {
        format!("{}.{:02}%", share / 100, share % 100)
    })
}
