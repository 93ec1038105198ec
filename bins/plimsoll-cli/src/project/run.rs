//! `run`, and `run --plan`.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::Timestamp;
use plimsoll::graph::{Action, Decision};
use plimsoll::operations::{DecisionReport, JobReport, Survey, highlights, reason, standing};
use plimsoll::runtime::{RunReport, Runner};
use plimsoll::server::notify_once;
use serde_json::json;

use super::jobs::{label, took};
use super::progress::Bars;
use super::{Opened, plan};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, counted, printable, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show what is due and what waits, and why; run nothing
    #[arg(long)]
    pub(crate) plan: bool,
    /// Plan as if it were this time, such as 2026-03-29T08:00:00Z
    #[arg(long, requires = "plan", value_name = "TIME")]
    pub(crate) now: Option<Timestamp>,
}

pub(crate) fn run(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    if args.plan {
        return plan::show(opened, format, out).map(|()| Exit::Fine);
    }
    report(
        &execute(opened, opened.runner()?)?,
        Extent::Project,
        format,
        out,
    )
}

/// What a run did, and how its nodes stand after it.
pub(crate) struct Finished {
    pub(crate) report: RunReport,
    survey: Survey,
}

impl Finished {
    /// Counts the jobs of an earlier run as its own.
    pub(crate) fn after(mut self, earlier: Self) -> Self {
        self.report.jobs.splice(..0, earlier.report.jobs);
        self
    }

    /// The unsettled nodes, less those whose own failed job is listed.
    fn stopped(&self) -> impl Iterator<Item = &Decision> {
        let is_listed = |decision: &Decision| {
            decision.action == Action::Failed
                && self
                    .report
                    .jobs
                    .iter()
                    .any(|job| job.spec.node == decision.node)
        };
        self.report
            .unsettled
            .iter()
            .filter(move |decision| !is_listed(decision))
    }

    /// The decisions about the nodes for which the run had nothing left to do.
    fn settled(&self) -> impl Iterator<Item = &Decision> {
        let unsettled = HashSet::<&String>::from_iter(
            self.report.unsettled.iter().map(|decision| &decision.node),
        );
        self.survey
            .plan
            .decisions
            .iter()
            .filter(move |decision| !unsettled.contains(&decision.node))
    }

    /// The settled nodes with a held stream, or whose routine work or partition has a failure that this run
    /// did not mend.
    fn unretried(&self) -> impl Iterator<Item = DecisionReport> {
        let has_failure = |decision: &&Decision| {
            // A stopped backfill is resumed only on request, so it fails no later run.
            self.survey.state(&decision.node).agenda.gap().is_none()
                && decision.action == Action::UpToDate
                && !self.survey.failures(&decision.node).is_empty()
        };
        self.settled()
            .filter(move |decision| {
                has_failure(decision) || self.survey.stream_hold(&decision.node).is_some()
            })
            .map(|decision| self.survey.step(decision))
    }
}

/// Runs until nothing is due, and then sends the project's notifications.
pub(crate) fn execute(opened: &Opened, runner: Runner) -> Result<Finished> {
    let runner = runner.with_observer(Arc::new(Bars::default()));
    let report = opened.block_on(runner.run())?;
    let project = Arc::clone(&opened.project);
    opened.block_on(notify_once(
        Arc::clone(&project),
        opened.store()?,
        Arc::clone(&opened.clock),
    ));
    let plan = opened.block_on(runner.without_looking().survey())?;
    Ok(Finished {
        report,
        survey: Survey::new(project, Some(opened.store()?), plan, opened.clock.now()),
    })
}

/// What a run was to bring up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    Project,
    Part,
}

pub(crate) fn report(
    finished: &Finished,
    extent: Extent,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let Finished { report, survey } = finished;
    if format == Format::Json {
        let as_json = json!({
            "jobs": Vec::from_iter(report.jobs.iter().map(JobReport::of)),
            "waiting": Vec::from_iter(finished.stopped().map(DecisionReport::of).chain(finished.unretried())),
            "ignored": survey.report().ignored,
            "departed": survey.departed(),
        });
        output::json(out, &as_json)?;
    } else {
        summarise(finished, extent, out)?;
    }
    out.flush()?;
    for job in &report.jobs {
        job.outcome
            .warnings
            .iter()
            .for_each(|warning| say(format_args!("warning: {}: {warning}", label(job))));
        job.error
            .iter()
            .for_each(|error| say(format_args!("error: {}: {error}", label(job))));
    }
    for decision in report
        .unsettled
        .iter()
        .filter(|decision| matches!(decision.action, Action::Paused(pause) if pause.is_fault()))
    {
        say(format_args!(
            "error: {}: {}",
            decision.node,
            reason(decision)
        ));
    }
    for departed in survey.departed() {
        if report
            .unsettled
            .iter()
            .all(|decision| decision.reason != departed.advice)
        {
            say(format_args!("warning: {}", departed.advice));
        }
    }
    Ok(
        if report.is_fine() && finished.unretried().next().is_none() {
            Exit::Fine
        } else {
            Exit::Found
        },
    )
}

pub(crate) fn tabulate(finished: &Finished, out: &mut Out) -> Result<()> {
    let mut table = Listing::new(
        out,
        Format::Text,
        "",
        &["node", "status", "read", "written", "time"],
    )?;
    for job in &finished.report.jobs {
        let [read, written] =
            [job.outcome.read, job.outcome.written].map(|count| HumanCount(count).to_string());
        let time = took(job);
        table.row(
            &[
                &label(job),
                &job.status.to_string(),
                &read,
                &written,
                &time,
                &highlights(job),
            ],
            &(),
        )?;
    }
    for decision in finished.stopped() {
        table.row(
            &[
                &decision.node,
                standing(&decision.action),
                "",
                "",
                "",
                &reason(decision),
            ],
            &(),
        )?;
    }
    for step in finished.unretried() {
        table.row(&[&step.node, step.state, "", "", "", &step.reason], &())?;
    }
    table.finish()
}

fn summarise(finished: &Finished, extent: Extent, out: &mut Out) -> Result<()> {
    let Finished { report, survey } = finished;
    let nodes = if extent == Extent::Project {
        "node"
    } else {
        "node in this run"
    };
    let mut behind = HashSet::<String>::from_iter(
        report
            .unsettled
            .iter()
            .map(|decision| decision.node.clone()),
    );
    behind.extend(finished.unretried().map(|step| step.node));
    let has_table = !report.jobs.is_empty() || !behind.is_empty();
    let mut shortfalls = Vec::new();
    for decision in &survey.plan.decisions {
        for shortfall in survey.shortfalls(decision) {
            behind.insert(decision.node.clone());
            shortfalls.push(format!("{}: {shortfall}", decision.node));
        }
    }
    if !has_table && behind.is_empty() {
        return Ok(writeln!(
            out,
            "Nothing to do: every {nodes} is up to date."
        )?);
    }

    let ending = match behind.len() {
        0 => format!("Every {nodes} is up to date"),
        count => format!("{} not up to date", counted(count as u64, "node")),
    };
    if has_table {
        tabulate(finished, out)?;
        let failed = report
            .jobs
            .iter()
            .filter(|job| !job.status.is_success())
            .count();
        writeln!(
            out,
            "\n{} run, {failed} failed. {ending}.",
            counted(report.jobs.len() as u64, "job")
        )?;
    } else {
        writeln!(out, "Nothing is due. {ending}.")?;
    }
    for shortfall in shortfalls {
        writeln!(out, "{}", printable(&shortfall))?;
    }
    let mut named = HashSet::new();
    for job in report
        .jobs
        .iter()
        .rev()
        .filter(|job| named.insert(&job.spec.node))
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
    {
        if job
            .outcome
            .tally
            .as_ref()
            .is_some_and(|tally| !tally.by_severity.is_empty())
        {
            writeln!(
                out,
                "See the findings:       plimsoll violations {}",
                job.spec.node
            )?;
        } else if job.error.is_some() {
            writeln!(out, "See the log:            plimsoll jobs {}", job.id)?;
        } else if survey.quarantined(&job.spec.node) > 0 {
            writeln!(
                out,
                "See the rows held back: plimsoll quarantine {}",
                job.spec.node
            )?;
        }
    }
    Ok(())
}
