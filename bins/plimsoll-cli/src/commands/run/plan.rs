//! Prints what a run would do, for `plimsoll run --plan`.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::{PlanEntry, PlanOverview, PlanReport};

use crate::context::Context;
use crate::output::text::{self, counted};
use crate::output::{Output, Table, write_json};

pub(super) fn print_plan(overview: &PlanOverview, context: &mut Context<'_>) -> Result<()> {
    let report = &overview.report;
    if context.wants_json() {
        return write_json(&mut context.out, report);
    }

    let out = &mut context.out;
    if overview.is_up_to_date {
        writeln!(out, "Nothing is due: every node is up to date.")?;
    } else if report.runs.is_empty() && report.waiting.is_empty() {
        writeln!(out, "Nothing is due.")?;
    } else {
        write_table(report, out)?;
    }
    write_ignored_changes(&report.ignored, out)?;
    Ok(())
}

fn write_table(report: &PlanReport, out: &mut Output) -> io::Result<()> {
    let header = ["node", "state", "last processed", "falls due", "reason"];
    let mut table = Table::new(out, &header);
    for entry in report.runs.iter().chain(&report.waiting) {
        let subject = match &entry.partition {
            Some(partition) => format!("{} {partition}", entry.node),
            None => entry.node.clone(),
        };
        table.row(&[
            &subject,
            entry.state,
            &text::time_or_never(entry.last_processed_at),
            &entry.due_at.map(text::time).unwrap_or_default(),
            &text::coded_reason(entry.code.as_deref(), &entry.reason),
        ])?;
    }
    table.finish()
}

/// Writes a line for each node whose inputs have changes that the invalidation rule `never`
/// ignores, with the command that applies them. The entries of one node are next to each other, in
/// order of their partitions.
fn write_ignored_changes(ignored: &[PlanEntry], out: &mut Output) -> io::Result<()> {
    for entries in ignored.chunk_by(|a, b| a.node == b.node) {
        let node = &entries[0].node;
        let first_partition = &entries[0].partition;
        let last_partition = &entries[entries.len() - 1].partition;

        if let Some(first) = first_partition
            && let Some(last) = last_partition
        {
            let partitions = counted(entries.len() as u64, "partition");
            writeln!(
                out,
                "The rule `never` ignores changes to {partitions} of {node}; to apply them: \
                 plimsoll backfill {node} --from {first} --to {last}"
            )?;
        } else {
            writeln!(
                out,
                "The rule `never` ignores changes to the inputs of {node}; to apply them: \
                 plimsoll sync {node}"
            )?;
        }
    }
    Ok(())
}
