//! `plimsoll jobs`: lists jobs, or shows one with its log.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::contract::{Job, JobId, JobStatus, Timestamp};
use plimsoll::operations::{JobFilter, JobList, JobReport, LogEntry, summarize_job_outcome};
use serde_json::Value;

use super::Exit;
use crate::context::Context;
use crate::output::text::{self, printable};
use crate::output::{Listing, Output, log, write_json};

const STATUSES: [&str; 7] = [
    "queued",
    "pending",
    "running",
    "completed",
    "warning",
    "failed",
    "canceled",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show the job with this id in full, with its log
    #[arg(conflicts_with_all = ["status", "node"])]
    job: Option<i64>,
    /// List only the jobs with this status. Repeat it for more statuses
    #[arg(long, value_parser = STATUSES, ignore_case = true, value_delimiter = ',')]
    status: Vec<String>,
    /// List only the jobs of this node
    #[arg(long)]
    node: Option<String>,
    /// List at most this many jobs, newest first
    #[arg(long, default_value_t = 100)]
    limit: u32,
}

impl Args {
    fn filter(&self) -> Result<JobFilter> {
        let mut statuses = Vec::<JobStatus>::new();
        for name in &self.status {
            statuses.push(serde_json::from_value(Value::from(name.to_lowercase()))?);
        }
        Ok(JobFilter {
            statuses,
            node: self.node.clone(),
            limit: self.limit,
        })
    }
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open_for_store()?;
    let Some(id) = args.job else {
        print_list(&workspace.jobs(&args.filter()?)?, context)?;
        return Ok(Exit::Success);
    };

    let job = workspace.job(JobId(id))?;
    let detail = workspace.job_detail(&job)?;
    if context.wants_json() {
        write_json(&mut context.out, &detail)?;
    } else {
        write_fields(&job, &mut context.out)?;
        write_log(&detail.log, &mut context.out)?;
    }
    Ok(Exit::Success)
}

fn print_list(list: &JobList, context: &mut Context<'_>) -> Result<()> {
    let header = [
        "job", "node", "status", "trigger", "queued", "time", "read", "written",
    ];
    let mut listing = Listing::new(&mut context.out, context.format, "jobs", &header)?;
    for job in &list.jobs {
        let comment = match &job.error {
            Some(error) => error.to_string(),
            None => summarize_job_outcome(job),
        };
        let cells: &[&str] = &[
            &job.id.to_string(),
            &text::job_subject(job),
            &job.status.to_string(),
            &job.spec.cause.to_string(),
            &text::time(job.queued_at),
            &text::job_duration(job),
            &text::number(job.outcome.read),
            &text::number(job.outcome.written),
            &comment,
        ];
        listing.row(cells, &JobReport::from_job(job))?;
    }
    listing.finish()?;

    if list.has_older {
        context.out.flush()?;
        log::info("older jobs are not shown; raise --limit to see them");
    }
    Ok(())
}

fn write_fields(job: &Job, out: &mut Output) -> io::Result<()> {
    let spec = &job.spec;
    let mut fields = vec![
        ("job", format!("{} of {}", job.id, text::job_subject(job))),
        ("status", job.status.to_string()),
        ("trigger", format!("{}: {}", spec.cause, spec.reason)),
        ("queue", spec.queue().to_string()),
        ("inputs", text::versions(&spec.inputs)),
        ("attempts", job.attempt.to_string()),
        ("queued", precise_time(Some(job.queued_at))),
        ("started", precise_time(job.started_at)),
        ("next try", precise_time(job.not_before)),
        ("canceled", precise_time(job.cancel_requested_at)),
        ("ended", precise_time(job.ended_at)),
        ("took", text::job_duration(job)),
        ("read", text::number(job.outcome.read)),
        ("written", text::number(job.outcome.written)),
        ("found", summarize_job_outcome(job)),
    ];
    for warning in &job.outcome.warnings {
        fields.push(("warning", warning.clone()));
    }
    if let Some(error) = &job.error {
        fields.push(("error", error.to_string()));
    }

    for (label, value) in fields {
        if !value.is_empty() {
            writeln!(out, "{label:<10}{}", printable(&value))?;
        }
    }
    Ok(())
}

fn write_log(entries: &[LogEntry], out: &mut Output) -> io::Result<()> {
    // The store keeps only the last lines of a long log.
    match entries.first() {
        None => return Ok(()),
        Some(first) if first.line == 1 => writeln!(out, "\nLog:")?,
        Some(first) => writeln!(out, "\nLog, from line {}:", first.line)?,
    }
    for entry in entries {
        let time = entry.at.strftime("%H:%M:%S");
        writeln!(out, "{time}  {}", printable(&entry.text))?;
    }
    Ok(())
}

/// Writes a time with its milliseconds, or nothing if there is no time.
fn precise_time(time: Option<Timestamp>) -> String {
    match time {
        Some(time) => format!("{time:.3}"),
        None => String::new(),
    }
}
