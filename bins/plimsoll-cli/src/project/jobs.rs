//! `jobs` and `cancel`.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanCount;
use plimsoll::contract::{Job, JobId, JobStatus, Timestamp};
use plimsoll::operations::{JobDetail, JobReport, highlights};
use plimsoll::store::JobQuery;
use serde::Deserialize;
use serde_json::Value;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Listing, Out, printable, say};

const STATUSES: [&str; 7] = [
    "queued",
    "pending",
    "running",
    "completed",
    "warning",
    "failed",
    "canceled",
];
const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show this job in full, with its log
    #[arg(conflicts_with_all = ["status", "node"])]
    job: Option<i64>,
    /// Only those with this status; repeat it for more
    #[arg(long, value_parser = STATUSES, ignore_case = true, value_delimiter = ',')]
    status: Vec<String>,
    /// Only those of this node
    #[arg(long)]
    node: Option<String>,
    /// At most so many, newest first
    #[arg(long, default_value_t = 100)]
    limit: u32,
}

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    /// The job's id
    job: i64,
    /// Do not wait for it to stop
    #[arg(long)]
    detach: bool,
}

pub(crate) fn list(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    if let Some(id) = args.job {
        return show(opened, &find(opened, id)?, format, out).map(|()| Exit::Fine);
    }
    let mut query = JobQuery::default();
    let statuses = args
        .status
        .iter()
        .map(|name| JobStatus::deserialize(Value::from(name.to_lowercase())));
    (query.statuses, query.node, query.limit) = (
        statuses.collect::<Result<_, _>>()?,
        args.node.clone(),
        Some(args.limit.saturating_add(1)),
    );
    let jobs = if opened.project.has_store() {
        opened.store()?.jobs(&query)?
    } else {
        Vec::new()
    };
    // A node that has been removed may still have jobs.
    args.node
        .as_deref()
        .filter(|_| jobs.is_empty())
        .map(|name| opened.node(name))
        .transpose()?;
    let header = [
        "job", "node", "status", "trigger", "queued", "time", "read", "written",
    ];
    let mut listing = Listing::new(out, format, "jobs", &header)?;
    for job in jobs.iter().take(args.limit as usize) {
        let [read, written] =
            [job.outcome.read, job.outcome.written].map(|count| HumanCount(count).to_string());
        let remark = job
            .error
            .as_ref()
            .map_or_else(|| highlights(job), ToString::to_string);
        let [id, status, cause, queued] = [
            job.id.to_string(),
            job.status.to_string(),
            job.spec.cause.to_string(),
            format!("{:.0}", job.queued_at),
        ];
        listing.row(
            &[
                &id,
                &label(job),
                &status,
                &cause,
                &queued,
                &took(job),
                &read,
                &written,
                &remark,
            ],
            &JobReport::of(job),
        )?;
    }
    listing.finish()?;
    if jobs.len() > args.limit as usize {
        out.flush()?;
        say(format_args!("there are older ones: raise --limit"));
    }
    Ok(Exit::Fine)
}

pub(crate) fn cancel(
    opened: &Opened,
    args: &CancelArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let id = find(opened, args.job)?.id;
    let mut job = JobReport::cancel(&*opened.store()?, id)?;
    // After its grace the store counts it as canceled, whatever its worker does.
    while job.status.is_active() && !args.detach {
        std::thread::sleep(POLL);
        job = find(opened, args.job)?;
    }
    match job.status {
        _ if format == Format::Json => output::json(out, &JobReport::of(&job))?,
        JobStatus::Running => writeln!(
            out,
            "Job {} of {} has been asked to stop.",
            job.id, job.spec.node
        )?,
        status => writeln!(
            out,
            "Job {} of {} ended as {status}.",
            job.id, job.spec.node
        )?,
    }
    Ok(if job.status.is_success() {
        Exit::Found
    } else {
        Exit::Fine
    })
}

fn find(opened: &Opened, id: i64) -> Result<Job> {
    Ok(JobReport::find(
        opened.existing_store()?.as_deref(),
        JobId(id),
    )?)
}

fn show(opened: &Opened, job: &Job, format: Format, out: &mut Out) -> Result<()> {
    let detail = JobDetail::of(&*opened.store()?, job)?;
    if format == Format::Json {
        return output::json(out, &detail);
    }
    let log = detail.log;
    let time = |time: Option<Timestamp>| time.map(|time| format!("{time:.3}")).unwrap_or_default();
    let inputs = Vec::from_iter(
        job.spec
            .inputs
            .iter()
            .map(|(name, version)| format!("{name} v{version}")),
    );
    let fields = [
        ("job", format!("{} of {}", job.id, label(job))),
        ("status", job.status.to_string()),
        (
            "trigger",
            format!("{}: {}", job.spec.cause, job.spec.reason),
        ),
        ("queue", job.spec.queue().to_string()),
        ("inputs", inputs.join(", ")),
        ("attempts", job.attempt.to_string()),
        ("queued", time(Some(job.queued_at))),
        ("started", time(job.started_at)),
        ("next try", time(job.not_before)),
        ("canceled", time(job.cancel_requested_at)),
        ("ended", time(job.ended_at)),
        ("took", took(job)),
        ("read", HumanCount(job.outcome.read).to_string()),
        ("written", HumanCount(job.outcome.written).to_string()),
        ("found", highlights(job)),
    ];
    let warnings = job
        .outcome
        .warnings
        .iter()
        .map(|warning| ("warning", warning.clone()));
    for (label, text) in fields
        .into_iter()
        .chain(warnings)
        .chain(job.error.iter().map(|error| ("error", error.to_string())))
    {
        if !text.is_empty() {
            writeln!(out, "{label:<10}{}", printable(&text))?;
        }
    }
    match log.first().map(|line| line.line) {
        None => {}
        Some(1) => writeln!(out, "\nLog:")?,
        Some(number) => writeln!(out, "\nLog, from line {number}:")?,
    }
    Ok(log.iter().try_for_each(|line| {
        writeln!(
            out,
            "{}  {}",
            line.at.strftime("%H:%M:%S"),
            printable(&line.text)
        )
    })?)
}

/// Its node, and its partition if it has one.
pub(super) fn label(job: &Job) -> String {
    job.spec.scope.partition.as_ref().map_or_else(
        || job.spec.node.clone(),
        |own| format!("{} {}", job.spec.node, own.name),
    )
}

/// Of its latest attempt, once that has ended.
pub(super) fn took(job: &Job) -> String {
    let length = job
        .started_at
        .zip(job.ended_at)
        .map(|(start, end)| end.duration_since(start));
    length
        .map(|length| format!("{:.1} s", length.as_secs_f64()))
        .unwrap_or_default()
}
