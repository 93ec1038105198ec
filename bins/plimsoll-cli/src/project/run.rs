//! `run`, and `run --plan`.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::Timestamp;
use plimsoll::graph::{Action, Decision};
use plimsoll::runtime::{RunReport, Runner};
use serde_json::{Value, json};

use super::jobs::{job_json, took};
use super::progress::Bars;
use super::{Opened, code, highlights, reason, standing};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, counted, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what is due and what waits, and why; run nothing
    #[arg(long)]
    plan: bool,
    /// Plan as if it were this time, such as 2026-03-29T08:00:00Z
    #[arg(long, requires = "plan", value_name = "TIME")]
    pub(crate) now: Option<Timestamp>,
}

pub(crate) fn run(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    if args.plan {
        return show_plan(opened, format, out).map(|()| Exit::Fine);
    }
    report(&execute(opened, opened.runner()?)?, format, out)
}

/// Runs until nothing is due.
pub(super) fn execute(opened: &Opened, runner: Runner) -> Result<RunReport> {
    Ok(opened.block_on(runner.with_observer(Arc::new(Bars::default())).run())?)
}

pub(super) fn report(report: &RunReport, format: Format, out: &mut Out) -> Result<Exit> {
    if format == Format::Json {
        let jobs = Vec::from_iter(report.jobs.iter().map(job_json));
        output::json(
            out,
            &json!({ "jobs": jobs, "waiting": Vec::from_iter(stopped(report).map(decision_json)) }),
        )?;
    } else {
        summarise(report, out)?;
    }
    out.flush()?;
    for job in &report.jobs {
        job.outcome
            .warnings
            .iter()
            .for_each(|warning| say(format_args!("warning: {}: {warning}", job.spec.node)));
        job.error.iter().for_each(|error| say(format_args!("error: {}: {error}", job.spec.node)));
    }
    for decision in report
        .unsettled
        .iter()
        .filter(|decision| matches!(decision.action, Action::Paused(pause) if pause.is_fault()))
    {
        say(format_args!("error: {}: {}", decision.node, reason(decision)));
    }
    Ok(if report.is_fine() { Exit::Fine } else { Exit::Found })
}

/// The unsettled nodes, less those whose own failed job is listed.
fn stopped(report: &RunReport) -> impl Iterator<Item = &Decision> {
    let is_listed = |decision: &Decision| {
        decision.action == Action::Failed && report.jobs.iter().any(|job| job.spec.node == decision.node)
    };
    report.unsettled.iter().filter(move |decision| !is_listed(decision))
}

fn summarise(report: &RunReport, out: &mut Out) -> Result<()> {
    if report.jobs.is_empty() && report.unsettled.is_empty() {
        return Ok(writeln!(out, "Nothing to do: every node is up to date.")?);
    }
    let mut table = Listing::new(out, Format::Text, "", &["node", "status", "read", "written", "time"])?;
    for job in &report.jobs {
        let [read, written] =
            [job.outcome.read, job.outcome.written].map(|count| HumanCount(count).to_string());
        let time = took(job);
        table
            .row(&[&job.spec.node, &job.status.to_string(), &read, &written, &time, &highlights(job)], &())?;
    }
    for decision in stopped(report) {
        table.row(&[&decision.node, standing(&decision.action), "", "", "", &reason(decision)], &())?;
    }
    table.finish()?;

    let failed = report.jobs.iter().filter(|job| !job.status.is_success()).count();
    let ending = if report.unsettled.is_empty() {
        "Every node is up to date".into()
    } else {
        format!("{} not up to date", counted(report.unsettled.len() as u64, "node"))
    };
    writeln!(out, "\n{} run, {failed} failed. {ending}.", counted(report.jobs.len() as u64, "job"))?;
    for job in &report.jobs {
        if job.outcome.tally.as_ref().is_some_and(|tally| !tally.by_severity.is_empty()) {
            writeln!(out, "See the findings:       plimsoll violations {}", job.spec.node)?;
        } else if job.error.is_some() {
            writeln!(out, "See the log:            plimsoll jobs {}", job.id)?;
        } else if job.outcome.quarantined > 0 {
            writeln!(out, "See the rows held back: plimsoll quarantine {}", job.spec.node)?;
        }
    }
    Ok(())
}

fn show_plan(opened: &Opened, format: Format, out: &mut Out) -> Result<()> {
    let plan = if opened.project.has_store() {
        opened.block_on(opened.runner()?.plan())?
    } else {
        opened.survey()?
    };
    let pending = plan.decisions.into_iter().filter(|decision| decision.action != Action::UpToDate);
    let (runs, waiting): (Vec<_>, Vec<_>) = pending.partition(|decision| standing(&decision.action) == "due");
    if format == Format::Json {
        let [runs, waiting] =
            [runs, waiting].map(|decisions| Vec::from_iter(decisions.iter().map(decision_json)));
        return output::json(out, &json!({ "runs": runs, "waiting": waiting }));
    }
    if runs.is_empty() && waiting.is_empty() {
        return Ok(writeln!(out, "Nothing is due: every node is up to date.")?);
    }
    let mut table = Listing::new(out, format, "", &["node", "state", "reason"])?;
    for decision in runs.iter().chain(&waiting) {
        table.row(&[&decision.node, standing(&decision.action), &reason(decision)], &())?;
    }
    table.finish()
}

pub(super) fn decision_json(decision: &Decision) -> Value {
    json!({
        "node": decision.node,
        "partition": null,
        "state": standing(&decision.action),
        "reason": decision.reason,
        "code": code(&decision.action),
        "waits_for": decision.waits_for,
        "due_at": decision.due_at,
    })
}
