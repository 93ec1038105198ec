//! `sync`, `confirm`, `backfill`, `pause` and `resume`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use plimsoll::contract::{Control, JobId, Window};
use plimsoll::graph::Action;
use plimsoll::invalidation::{Calendar, Step};
use plimsoll::runtime::{RunReport, Runner, suggestion};
use plimsoll::store::JobQuery;
use serde_json::json;

use super::{Opened, reason, run};
use crate::Exit;
use crate::output::{self, Format, Out, counted, say};

const MAX_PARTS: usize = 10_000;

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
    /// The source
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
    part: Step,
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

pub(crate) fn sync(opened: &Opened, args: &SyncArgs, format: Format, out: &mut Out) -> Result<Exit> {
    let (name, before) = (&args.node, prepare(opened, &args.node)?);
    let state = opened.store()?.control(name, &Control::Request)?;
    let joined = state.active_jobs().next().filter(|_| state.agenda.request.is_none()).map(|job| job.id);
    if args.detach {
        match joined {
            _ if format == Format::Json => output::json(out, &json!({ "node": name, "joined": joined }))?,
            Some(job) => writeln!(out, "{name} has job {job} already.")?,
            None => writeln!(out, "{name} is asked to run; a server or `plimsoll run` will see to it.")?,
        }
        return Ok(Exit::Fine);
    }
    let (runner, goal) = (opened.runner()?, [name.clone()]);
    let runner = if args.only { runner.only_for(&goal) } else { runner.onwards_from(&goal) };
    let report = see_to(opened, runner, name, joined.map_or(before, |job| JobId(job.0 - 1)))?;
    // It would otherwise be served at some later time, when nobody expects it.
    let is_unserved = opened.store()?.node(name)?.agenda.request.is_some();
    if is_unserved {
        opened.store()?.control(name, &Control::Withdraw)?;
    }
    run::report(&report, format, out).map(|exit| if is_unserved { Exit::Found } else { exit })
}

pub(crate) fn confirm(opened: &Opened, args: &ConfirmArgs, format: Format, out: &mut Out) -> Result<Exit> {
    let (name, store) = (&args.node, prepare(opened, &args.node).and_then(|_| opened.store())?);
    let Some(deletions) = store.node(name)?.held() else {
        bail!("{name} holds nothing to confirm; see `plimsoll status`")
    };
    store.control(name, &Control::Confirm(deletions))?;
    sync(opened, &SyncArgs { node: name.clone(), only: false, detach: args.detach }, format, out)
}

pub(crate) fn backfill(opened: &Opened, args: &BackfillArgs, format: Format, out: &mut Out) -> Result<Exit> {
    let node = opened.node(&args.node)?;
    let (name, parts) = (
        &node.name,
        node.builds().map_or_else(|| cut(opened, args), |own| built(opened, args, &own.calendar))?,
    );
    let (before, store) = (prepare(opened, name)?, opened.store()?);
    if let Some((first, last)) =
        parts.first().zip(parts.last()).filter(|_| args.force || node.builds().is_some())
    {
        let range = Window::new(first.from, last.to);
        store.control(name, &Control::Unload(range))?;
    }
    let waiting = store.control(name, &Control::Backfill(parts.clone()))?.agenda.backfill;
    let skipped = parts.iter().filter(|part| waiting.binary_search(part).is_err()).count();
    let summary =
        format!("{} to load, and {skipped} loaded already", counted((parts.len() - skipped) as u64, "part"));
    if !args.detach {
        say(summary);
        let report = see_to(opened, opened.runner()?.onwards_from(std::slice::from_ref(name)), name, before)?;
        let loaded = store.node(name)?.agenda.loaded;
        let is_whole = parts.iter().all(|part| loaded.iter().any(|range| range.covers(part)));
        return run::report(&report, format, out).map(|exit| if is_whole { exit } else { Exit::Found });
    }
    if format == Format::Json {
        output::json(out, &json!({ "node": name, "parts": parts.len() - skipped, "skipped": skipped }))?;
    } else {
        writeln!(out, "{summary}; a server or `plimsoll run` will see to it.")?;
    }
    Ok(Exit::Fine)
}

/// The partitions of the range that have been built, or are yet to be.
fn built(opened: &Opened, args: &BackfillArgs, calendar: &Calendar) -> Result<Vec<Window>> {
    let [first, last] =
        [&args.from, &args.to].map(|text| calendar.parse(text).map_err(|cause| anyhow!(cause)));
    let (first, last) = (first?, last?);
    // A date is all of its hours.
    let range = Window::new(first.from, last.to.max(calendar.zone().end_of(&args.to).unwrap_or(last.to)));
    ensure!(range.from < range.to, "--from must not be after --to");
    let plan = opened.survey()?;
    let builds =
        plan.state.nodes.get(&args.node).into_iter().flat_map(|own| &own.builds).map(|own| own.window);
    let known =
        BTreeSet::from_iter(builds.chain(
            plan.decision(&args.node).into_iter().flat_map(|own| &own.partitions).map(|own| own.window),
        ));
    let parts = Vec::from_iter(
        known.into_iter().filter(|own| own.overlaps(&range) && calendar.at(own.from) == Some(*own)),
    );
    ensure!(!parts.is_empty(), "{} has no partition in that range; see `plimsoll run --plan`", args.node);
    ensure!(parts.len() <= MAX_PARTS, "a backfill has at most {MAX_PARTS} parts; give a shorter range");
    Ok(parts)
}

fn cut(opened: &Opened, args: &BackfillArgs) -> Result<Vec<Window>> {
    let name = &args.node;
    ensure!(
        opened.project.backfills(name),
        "{name} cannot load a range of time: only a partitioned model, or a node with `incremental`, can"
    );
    let zone = opened.project.zone(name).cloned().unwrap_or_default();
    let [from, to] =
        [zone.start_of(&args.from), zone.end_of(&args.to)].map(|time| time.map_err(|cause| anyhow!(cause)));
    let (from, to, now) = (from?, to?, opened.clock.now());
    ensure!(from < to, "--from must be before --to");
    ensure!(from < now, "--from is in the future");
    // A part that is not over would count as loaded for good.
    let range = Window::new(from, to.min(plimsoll::contract::Timestamp::from_second(now.as_second())?));
    let parts = Vec::from_iter(zone.cut(range, args.part).take(MAX_PARTS + 1));
    ensure!(parts.len() <= MAX_PARTS, "a backfill has at most {MAX_PARTS} parts; give a longer --part");
    Ok(parts)
}

pub(crate) fn pause(opened: &Opened, args: &PauseArgs, format: Format, out: &mut Out) -> Result<Exit> {
    opened.store()?.control(&opened.node(&args.node)?.name, &Control::Pause)?;
    show_pause(opened, &args.node, format, out)
}

pub(crate) fn resume(opened: &Opened, args: &ResumeArgs, format: Format, out: &mut Out) -> Result<Exit> {
    let (name, store) = (&opened.node(&args.node)?.name, opened.store()?);
    let failing = store.node(name)?.agenda.streams;
    match &args.stream {
        Some(stream) if !failing.contains_key(stream) => {
            bail!(
                "{name} has no failing stream `{stream}`; {}",
                suggestion(stream, failing.keys().map(String::as_str))
            );
        }
        Some(_) => {}
        None => {
            store.control(name, &Control::Resume)?;
            if opened
                .survey()?
                .dag
                .node(name)
                .is_some_and(|node| node.paused.as_ref().is_some_and(|(pause, _)| pause.is_fault()))
            {
                store.control(name, &Control::ForgetLineage)?;
            }
        }
    }
    store.control(name, &Control::Reactivate(args.stream.clone()))?;
    for stream in failing.keys().filter(|&own| args.stream.as_ref().is_none_or(|stream| stream == own)) {
        say(format_args!("the stream `{stream}` is reactivated"));
    }
    show_pause(opened, name, format, out)
}

/// Says which of the node and those below it are paused.
fn show_pause(opened: &Opened, name: &str, format: Format, out: &mut Out) -> Result<Exit> {
    let plan = opened.survey()?;
    let below = plan.dag.following_from(&[name.into()]);
    let decisions = below.iter().filter_map(|name| plan.decisions.get(plan.dag.place(name)?));
    let paused = Vec::from_iter(decisions.filter(|decision| matches!(decision.action, Action::Paused(_))));
    if format == Format::Json {
        output::json(out, &json!({ "paused": Vec::from_iter(paused.into_iter().map(run::decision_json)) }))?;
    } else if paused.is_empty() {
        writeln!(out, "{name} is not paused.")?;
    } else {
        paused
            .iter()
            .try_for_each(|own| writeln!(out, "{}  {}", own.node, output::printable(&reason(own))))?;
    }
    Ok(Exit::Fine)
}

/// Refuses a node that is paused. Returns the latest job so far.
fn prepare(opened: &Opened, name: &str) -> Result<JobId> {
    opened.node(name)?;
    let plan = opened.block_on(opened.runner()?.without_looking().survey())?;
    if let Some(paused) =
        plan.decisions.iter().find(|own| own.node == name && matches!(own.action, Action::Paused(_)))
    {
        bail!("{name} cannot run ({}); try `plimsoll why {name}`", reason(paused));
    }
    let jobs = plan.state.nodes.values().flat_map(|node| node.last.iter().chain(&node.scan_job));
    Ok(jobs.map(|job| job.id).max().unwrap_or(JobId(0)))
}

/// Runs what is due. A server may do some of it, so the report has every job since `after` at or below the node.
fn see_to(opened: &Opened, runner: Runner, name: &str, after: JobId) -> Result<RunReport> {
    let (mut report, mut query) = (run::execute(opened, runner.without_looking())?, JobQuery::default());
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
    Ok(report)
}
