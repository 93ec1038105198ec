//! Prints what a run did. Every command that runs jobs ends with this.
//!
//! A node is *unsettled* if the run ended with work left for it, and *departed* if it has left the
//! project file while its state is still stored. A *shortfall* is data that a node lacks although
//! nothing is due for it.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::{
    FinishedRun, FollowUp, action_state_name, reason_with_pause_code, summarize_job_outcome,
};

use crate::commands::Exit;
use crate::context::Context;
use crate::output::text::{self, counted, printable};
use crate::output::{Output, Table, log, write_sorted_json};

/// What a run was meant to bring up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunExtent {
    WholeProject,
    SomeNodes,
}

/// Prints the outcome of a run to standard output, and then its problems to standard error.
pub(crate) fn print_run(
    run: &FinishedRun,
    extent: RunExtent,
    context: &mut Context<'_>,
) -> Result<Exit> {
    if context.wants_json() {
        write_sorted_json(&mut context.out, &run.summary())?;
    } else {
        write_summary(run, extent, &mut context.out)?;
    }
    context.out.flush()?;
    log_problems(run);
    Ok(Exit::success_if(run.is_success()))
}

/// Writes a row for each job, and then one for each node that could not run, or whose failure in an
/// earlier run still stands.
pub(crate) fn write_job_table(run: &FinishedRun, out: &mut Output) -> io::Result<()> {
    let mut table = Table::new(out, &["node", "status", "read", "written", "time"]);
    for job in &run.report().jobs {
        table.row(&[
            &text::job_subject(job),
            &job.status.to_string(),
            &text::number(job.outcome.read),
            &text::number(job.outcome.written),
            &text::job_duration(job),
            &summarize_job_outcome(job),
        ])?;
    }
    for decision in run.stopped_nodes() {
        let state = action_state_name(&decision.action);
        table.row(&[
            &decision.node,
            state,
            "",
            "",
            "",
            &reason_with_pause_code(decision),
        ])?;
    }
    for failure in run.earlier_failures() {
        table.row(&[&failure.node, failure.state, "", "", "", &failure.reason])?;
    }
    table.finish()
}

fn write_summary(run: &FinishedRun, extent: RunExtent, out: &mut Output) -> io::Result<()> {
    let report = run.report();
    let has_table = !report.jobs.is_empty()
        || !report.unsettled.is_empty()
        || !run.earlier_failures().is_empty();
    let outdated_count = run.outdated_node_count();
    let node_in_extent = match extent {
        RunExtent::WholeProject => "node",
        RunExtent::SomeNodes => "node in this run",
    };
    if !has_table && outdated_count == 0 {
        return writeln!(out, "Nothing to do: every {node_in_extent} is up to date.");
    }

    if has_table {
        write_job_table(run, out)?;
        let jobs = counted(report.jobs.len() as u64, "job");
        let failed_jobs = report.jobs.iter().filter(|job| !job.status.is_success());
        write!(out, "\n{jobs} run, {} failed. ", failed_jobs.count())?;
    } else {
        write!(out, "Nothing is due. ")?;
    }
    if outdated_count == 0 {
        writeln!(out, "Every {node_in_extent} is up to date.")?;
    } else {
        let nodes = counted(outdated_count as u64, "node");
        writeln!(out, "{nodes} not up to date.")?;
    }

    for shortfall in run.shortfalls() {
        writeln!(out, "{}", printable(&shortfall))?;
    }
    write_follow_ups(run, out)
}

fn write_follow_ups(run: &FinishedRun, out: &mut Output) -> io::Result<()> {
    for follow_up in run.follow_ups() {
        match follow_up {
            FollowUp::Findings(check) => {
                writeln!(out, "See the findings:       plimsoll violations {check}")?;
            }
            FollowUp::Log(job) => {
                writeln!(out, "See the log:            plimsoll jobs {job}")?;
            }
            FollowUp::Quarantine(node) => {
                writeln!(out, "See the rows held back: plimsoll quarantine {node}")?;
            }
        }
    }
    Ok(())
}

fn log_problems(run: &FinishedRun) {
    for job in &run.report().jobs {
        let subject = text::job_subject(job);
        for warning in &job.outcome.warnings {
            log::warning(format_args!("{subject}: {warning}"));
        }
        if let Some(error) = &job.error {
            log::error(format_args!("{subject}: {error}"));
        }
    }
    for decision in run.broken_nodes() {
        log::error(format_args!(
            "{}: {}",
            decision.node,
            reason_with_pause_code(decision)
        ));
    }
    for departed in run.unexplained_departures() {
        log::warning(departed.advice);
    }
}
