//! `sync`, `confirm`, `backfill`, `pause` and `resume`.

use std::io::Write;

use anyhow::Result;
use plimsoll::contract::{Control, JobId};
use plimsoll::operations::{Backfill, Survey, reason};
use plimsoll::runtime::Runner;
use plimsoll::store::JobQuery;

use super::run::{Extent, Finished};
use super::{Opened, run};
use crate::Exit;
use crate::output::{self, Format, Out, counted, say};

#[derive(clap::Args)]
pub(crate) struct SyncArgs {
    /// The node
    node: String,
    /// Run nothing downstream
    #[arg(long)]
    only: bool,
    /// Only ask, and leave the work to a server
    #[arg(long, conflicts_with = "only")]
    detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct ConfirmArgs {
    /// The source or destination
    node: String,
    /// Only ask, and leave the work to a server
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct BackfillArgs {
    /// The node, which must be incremental or a partitioned model
    node: String,
    /// The first date, or a time, in the node's time zone
    #[arg(long, value_name = "DATE")]
    from: String,
    /// The last date or partition, or the time before which it stops
    #[arg(long, value_name = "DATE")]
    to: String,
    /// The length of a part, such as "6 hours" or "1 month"
    #[arg(long, default_value = "1 day", value_name = "LENGTH")]
    part: String,
    /// Load the parts again that are loaded
    #[arg(long)]
    force: bool,
    /// Only ask, and leave the work to a server
    #[arg(long)]
    detach: bool,
}

#[derive(clap::Args)]
pub(crate) struct PauseArgs {
    /// The node
    node: String,
}

#[derive(clap::Args)]
pub(crate) struct ResumeArgs {
    /// The node
    node: String,
    /// Only reactivate this stream
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
}

pub(crate) fn sync(
    opened: &Opened,
    args: &SyncArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let (name, (survey, before)) = (&args.node, prepare(opened, &args.node)?);
    let requested = survey.request(name)?;
    let joined = requested.joined;
    if args.detach {
        match joined {
            _ if format == Format::Json => output::json(out, &requested)?,
            Some(job) => writeln!(out, "{name} has job {job} already.")?,
            None => writeln!(
                out,
                "{name} is asked to run; a server or `plimsoll run` will see to it."
            )?,
        }
        return Ok(Exit::Fine);
    }
    let (runner, goal) = (opened.runner()?, [name.clone()]);
    let runner = if args.only {
        runner.only_for(&goal)
    } else {
        runner.onwards_from(&goal)
    };
    let report = see_to(
        opened,
        runner,
        name,
        joined.map_or(before, |job| JobId(job.0 - 1)),
    )?;
    // It would otherwise be served at some later time, when nobody expects it.
    let is_unserved = opened.store()?.node(name)?.agenda.request.is_some();
    if is_unserved {
        opened.store()?.control(name, &Control::Withdraw)?;
    }
    run::report(&report, Extent::Part, format, out)
        .map(|exit| if is_unserved { Exit::Found } else { exit })
}

pub(crate) fn confirm(
    opened: &Opened,
    args: &ConfirmArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    prepare(opened, &args.node)?.0.confirm(&args.node)?;
    sync(
        opened,
        &SyncArgs {
            node: args.node.clone(),
            only: false,
            detach: args.detach,
        },
        format,
        out,
    )
}

pub(crate) fn backfill(
    opened: &Opened,
    args: &BackfillArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let (name, (survey, before), mut order) = (
        &args.node,
        prepare(opened, &args.node)?,
        Backfill::default(),
    );
    (order.from, order.to, order.part, order.force) = (
        args.from.clone(),
        args.to.clone(),
        Some(args.part.clone()),
        args.force,
    );
    let asked = survey.backfill(name, &order)?;
    let summary = format!(
        "{} to load, and {} loaded already",
        counted(asked.parts as u64, "part"),
        asked.skipped
    );
    if !args.detach {
        say(summary);
        let report = see_to(
            opened,
            opened.runner()?.onwards_from(std::slice::from_ref(name)),
            name,
            before,
        )?;
        let loaded = opened.store()?.node(name)?.agenda.loaded;
        let is_whole = asked
            .windows
            .iter()
            .all(|part| loaded.iter().any(|range| range.covers(part)));
        return run::report(&report, Extent::Part, format, out)
            .map(|exit| if is_whole { exit } else { Exit::Found });
    }
    if format == Format::Json {
        output::json(out, &asked)?;
    } else {
        writeln!(out, "{summary}; a server or `plimsoll run` will see to it.")?;
    }
    Ok(Exit::Fine)
}

pub(crate) fn pause(
    opened: &Opened,
    args: &PauseArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    prepare(opened, &args.node)?.0.pause(&args.node)?;
    show_pause(opened, &args.node, format, out)
}

pub(crate) fn resume(
    opened: &Opened,
    args: &ResumeArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    for stream in prepare(opened, &args.node)?
        .0
        .resume(&args.node, args.stream.as_deref())?
    {
        say(format_args!("the stream `{stream}` is reactivated"));
    }
    show_pause(opened, &args.node, format, out)
}

fn show_pause(opened: &Opened, name: &str, format: Format, out: &mut Out) -> Result<Exit> {
    let survey = opened.survey()?;
    match survey.paused(name) {
        all if format == Format::Json => output::json(out, &all)?,
        all if all.paused.is_empty() && opened.store()?.node(name)?.agenda.paused => {
            writeln!(out, "{name} is paused, once its job has ended.")?
        }
        all if all.paused.is_empty() => writeln!(out, "{name} is not paused.")?,
        all => {
            for own in all.paused {
                writeln!(
                    out,
                    "{}  {}",
                    own.node,
                    output::printable(&reason(survey.node(&own.node)?.1))
                )?;
            }
        }
    }
    Ok(Exit::Fine)
}

/// A survey to give orders through, and the latest job so far.
fn prepare(opened: &Opened, name: &str) -> Result<(Survey, JobId)> {
    opened.node(name).and_then(|_| opened.store())?;
    let survey = opened.survey_by(async |runner| runner.without_looking().survey().await)?;
    let jobs = survey
        .plan
        .state
        .nodes
        .values()
        .flat_map(|node| node.last.iter().chain(&node.scan_job));
    let latest = jobs.map(|job| job.id).max().unwrap_or(JobId(0));
    Ok((survey, latest))
}

/// Runs what is due. A server may do some of it, so the report has every job since `after` at or below the node.
fn see_to(opened: &Opened, runner: Runner, name: &str, after: JobId) -> Result<Finished> {
    let mut finished = run::execute(opened, runner.without_looking())?;
    let report = &mut finished.report;
    let mut query = JobQuery::default();
    query.after = Some(after);
    let below = opened.project.dag().following_from(&[name.into()]);
    report.jobs.extend(
        opened
            .store()?
            .jobs(&query)?
            .into_iter()
            .filter(|job| !job.status.is_active() && below.contains(&job.spec.node)),
    );
    report.jobs.sort_by_key(|job| job.id);
    report.jobs.dedup_by_key(|job| job.id);
    Ok(finished)
}
