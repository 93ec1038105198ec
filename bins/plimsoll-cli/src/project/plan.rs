//! `run --plan`.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::PlanReport;

use super::Opened;
use crate::output::{self, Format, Listing, Out, counted, say};

pub(super) fn show(opened: &Opened, format: Format, out: &mut Out) -> Result<()> {
    let survey = opened.survey_by(async |runner| runner.plan().await)?;
    let report = survey.report();
    for departed in survey.departed() {
        say(format_args!("warning: {}", departed.advice));
    }
    if format == Format::Json {
        return output::json(out, &report);
    }
    let PlanReport {
        runs,
        waiting,
        ignored,
        ..
    } = report;
    if runs.is_empty() && waiting.is_empty() {
        let is_complete = survey
            .plan
            .decisions
            .iter()
            .all(|decision| survey.shortfalls(decision).is_empty());
        writeln!(
            out,
            "Nothing is due{}.",
            if is_complete {
                ": every node is up to date"
            } else {
                ""
            }
        )?;
    } else {
        let mut table = Listing::new(
            out,
            format,
            "",
            &["node", "state", "last processed", "falls due", "reason"],
        )?;
        for entry in runs.iter().chain(&waiting) {
            let label = entry
                .partition
                .as_ref()
                .map_or(entry.node.clone(), |partition| {
                    format!("{} {partition}", entry.node)
                });
            let [last, due] = [entry.last_processed_at, entry.due_at]
                .map(|time| time.map(|time| format!("{time:.0}")));
            let reason = entry.code.as_ref().map_or(entry.reason.clone(), |code| {
                format!("{code}: {}", entry.reason)
            });
            table.row(
                &[
                    &label,
                    entry.state,
                    last.as_deref().unwrap_or("never"),
                    &due.unwrap_or_default(),
                    &reason,
                ],
                &(),
            )?;
        }
        table.finish()?;
    }
    for group in ignored.chunk_by(|a, b| a.node == b.node) {
        let node = &group[0].node;
        match group[0]
            .partition
            .as_ref()
            .zip(group[group.len() - 1].partition.as_ref())
        {
            Some((first, last)) => writeln!(
                out,
                "The rule `never` ignores changes to {} of {node}; to take them in: plimsoll backfill {node} --from {first} --to {last}",
                counted(group.len() as u64, "partition")
            )?,
            None => writeln!(
                out,
                "The rule `never` ignores changes to the inputs of {node}; to take them in: plimsoll sync {node}"
            )?,
        }
    }
    Ok(())
}
