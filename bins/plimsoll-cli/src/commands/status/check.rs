//! The section of `plimsoll status` for one check: its sync, its scan and its pass rates.
//!
//! The *scan* validates every row once, and the *sync* then validates what each change affects.

use std::io::{self, Write};

use plimsoll::quality::historic::Progress;
use plimsoll::quality::status::{CheckStatus, PassRate, SyncStatus, WholeDataset};

use crate::output::text::{self, counted, printable};
use crate::output::{Output, Table};

/// The number of rules in a [short](RuleList::Short) list.
const SHORT_LIST_RULES: usize = 10;

/// How many of a check's rules to list.
#[derive(Clone, Copy)]
pub(super) enum RuleList {
    Short,
    Full,
}

pub(super) fn write_section(
    check: &str,
    status: &CheckStatus,
    rule_list: RuleList,
    out: &mut Output,
) -> io::Result<()> {
    writeln!(out, "\n{check}, version {}", printable(&status.version))?;
    match &status.sync {
        Some(sync) => write_sync(sync, out)?,
        None => write_field("sync", "none", out)?,
    }
    if let Some(scan) = &status.scan {
        let summary = format!("{}, version {}", scan.status, scan.version);
        write_field("scan", &summary, out)?;
        if let Some(progress) = &scan.progress {
            write_scan_progress(progress, out)?;
        }
    }
    write_overall_rate(status, out)?;
    for note in &status.notes {
        write_field("note", note, out)?;
    }

    let dimension_header = ["  dimension", "pass rate", "rows with findings"];
    write_rate_table(&dimension_header, &status.dimensions, out)?;

    let listed_count = match rule_list {
        RuleList::Short => status.rules.len().min(SHORT_LIST_RULES),
        RuleList::Full => status.rules.len(),
    };
    let (listed, unlisted) = status.rules.split_at(listed_count);
    let rule_header = ["  rule", "pass rate", "rows with findings", "severity"];
    write_rate_table(&rule_header, listed, out)?;
    if !unlisted.is_empty() {
        let count = unlisted.len();
        writeln!(out, "  and {count} more: plimsoll status {check}")?;
    }
    Ok(())
}

fn write_field(label: &str, value: &str, out: &mut Output) -> io::Result<()> {
    writeln!(out, "  {label:<12}{}", printable(value))
}

fn write_sync(sync: &SyncStatus, out: &mut Output) -> io::Result<()> {
    let run_id = match &sync.job_run_id {
        Some(id) => id.to_string(),
        None => "without a job_run_id".to_owned(),
    };
    let start = text::versions(&sync.initial_sync_cutoff);
    let rows = counted(sync.processed_count, "row");
    let summary = format!("{run_id}, from {start}; {rows} processed");
    write_field("sync", &summary, out)?;

    match &sync.cursor {
        Some(cursor) => write_field("cursor", &text::versions(cursor), out),
        None => write_field("cursor", "none yet", out),
    }
}

fn write_scan_progress(progress: &Progress, out: &mut Output) -> io::Result<()> {
    let mut completed_count = 0;
    let mut restart_count = 0;
    for partition in &progress.partitions {
        completed_count += usize::from(partition.completed);
        restart_count += u64::from(partition.restarts);
    }
    let (rows_done, rows_in_all) = progress.rows();
    let mut partitions = format!(
        "{completed_count} of {} completed, {} of {}",
        progress.partitions.len(),
        text::number(rows_done),
        counted(rows_in_all, "row")
    );
    if restart_count > 0 {
        partitions += &format!(", {}", counted(restart_count, "restart"));
    }
    write_field("partitions", &partitions, out)?;

    // The baseline is the step of a scan that indexes the edges, for rules that count them.
    let Some(baseline) = &progress.baseline else {
        return write_field("baseline", "not needed: no edge rules", out);
    };
    let state = if baseline.completed {
        "completed"
    } else {
        "pending"
    };
    let edges = counted(baseline.edges, "edge");
    write_field("baseline", &format!("{state}, {edges}"), out)
}

fn write_overall_rate(status: &CheckStatus, out: &mut Output) -> io::Result<()> {
    let Some(overall) = &status.overall else {
        return Ok(());
    };
    if let Some(reason) = &status.outdated {
        write_field("old", &format!("these figures are old: {reason}"), out)?;
    }
    if overall.whole_dataset == Some(WholeDataset::Fails) {
        write_field("failing", "the dataset as a whole", out)?;
    }

    let rows = counted(overall.rows, "row");
    let passing = format!("{} of {rows} have no open violation", percentage(overall));
    write_field("passing", &passing, out)?;

    if status.accepted > 0 {
        let violations = counted(status.accepted, "violation");
        write_field("accepted", &format!("{violations}, not fixed"), out)?;
    }
    Ok(())
}

fn write_rate_table(header: &[&str], rates: &[PassRate], out: &mut Output) -> io::Result<()> {
    if rates.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let mut table = Table::new(out, header);
    for rate in rates {
        let severity = rate.severity.as_deref().unwrap_or_default();
        table.row(&[
            &format!("  {}", rate.name),
            &describe_result(rate),
            &describe_failing_rows(rate),
            &severity.to_lowercase(),
        ])?;
    }
    table.finish()
}

/// Returns the pass rate as a percentage, or a word such as `passes` for a rule that is only about
/// the dataset as a whole.
fn describe_result(rate: &PassRate) -> String {
    match (rate.whole_dataset, rate.pass_rate) {
        (Some(result), None) => format!("{result:?}").to_lowercase(),
        _ => percentage(rate),
    }
}

fn describe_failing_rows(rate: &PassRate) -> String {
    let failing = text::number(rate.failing);
    match (rate.whole_dataset, rate.pass_rate) {
        (Some(_), None) => "whole dataset".to_owned(),
        (None | Some(WholeDataset::Passes), _) => failing,
        (Some(_), Some(_)) => format!("{failing}, and the whole dataset"),
    }
}

/// Writes the share of rows that pass. It is rounded down, so 100% means that every row does.
fn percentage(rate: &PassRate) -> String {
    if rate.rows == 0 {
        return "-".to_owned();
    }
    let passing_count = rate.rows.saturating_sub(rate.failing);
    let hundredths = passing_count * 10_000 / rate.rows;
    format!("{}.{:02}%", hundredths / 100, hundredths % 100)
}
