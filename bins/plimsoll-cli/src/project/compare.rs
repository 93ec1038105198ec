//! `verify` and `preview`: a check's standing findings against a fresh validation, which changes nothing.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::{Context, Result, ensure};
use plimsoll::contract::{Finding, JobSpec, Row, Task, Verdict, Version};
use plimsoll::graph::State;
use plimsoll::quality::Order;
use plimsoll::runtime::InputReader;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Listing, Out, counted, say};
use plimsoll::operations::FindingReport;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The check
    check: String,
}

/// Findings with their keys.
#[derive(Default)]
struct Difference {
    /// Only the fresh validation has these.
    fresh: Vec<(String, Finding)>,
    /// Only the standing verdicts have these.
    standing: Vec<(String, Finding)>,
}

/// On the versions that the standing verdicts are of, so it holds even while the data moves on.
pub(crate) fn verify(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let check = args.check.as_str();
    opened.judged_by(check)?;
    let (job, state) = opened.last_success(check)?;
    let is_current = opened
        .project
        .dag()
        .node(check)
        .is_some_and(|node| node.logic == job.spec.logic);
    ensure!(
        is_current,
        "the rules of {check} have changed since it ran; try `plimsoll preview {check}`, or run it first"
    );
    if state.nodes[check]
        .history
        .completed()
        .is_some_and(|scan| scan.target.logic != job.spec.logic)
    {
        say(format_args!(
            "warning: verdicts under older rules stand in {check}; `plimsoll historic run {check}` renews them"
        ));
    }
    let difference = compare(opened, job.spec, &Order::Verify, &state)?;
    let [missing, extra] = [&difference.fresh, &difference.standing].map(Vec::len);
    if format == Format::Json {
        output::json(out, &json!({ "missing": missing, "extra": extra }))?;
    } else {
        list(out, &difference, ["missing", "extra"])?;
        writeln!(
            out,
            "Against a fresh validation, {check} has {} missing and {extra} extra.",
            counted(missing as u64, "finding")
        )?;
    }
    Ok(if missing + extra == 0 {
        Exit::Fine
    } else {
        Exit::Found
    })
}

/// Today's shapes on the rows as last loaded.
pub(crate) fn preview(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let (check, state) = (args.check.as_str(), opened.survey()?.plan.state);
    let (dataset, node) = (
        opened.judged_by(check)?,
        opened
            .project
            .dag()
            .node(check)
            .context("the check is not in the graph")?,
    );
    let pin = |input: &str| {
        let loaded = state
            .nodes
            .get(input)
            .filter(|state| state.last_success.is_some());
        Ok((
            input.to_owned(),
            loaded
                .with_context(|| format!("{input} has not been loaded yet; try `plimsoll run`"))?
                .version,
        ))
    };
    let inputs = node
        .upstream()
        .into_iter()
        .map(pin)
        .collect::<Result<_>>()?;
    let difference = compare(
        opened,
        JobSpec::new(check, node.logic.clone(), inputs, "preview"),
        &Order::Preview,
        &state,
    )?;
    if format == Format::Json {
        let [new, cleared] = [&difference.fresh, &difference.standing].map(|all| {
            Vec::from_iter(
                all.iter()
                    .map(|(key, finding)| FindingReport::new(dataset, key, finding)),
            )
        });
        output::json(out, &json!({ "new": new, "cleared": cleared }))?;
    } else {
        list(out, &difference, ["new", "cleared"])?;
        writeln!(
            out,
            "{} would be new, and {} would clear.",
            counted(difference.fresh.len() as u64, "finding"),
            difference.standing.len()
        )?;
    }
    Ok(Exit::Fine)
}

fn compare(opened: &Opened, mut spec: JobSpec, order: &Order, state: &State) -> Result<Difference> {
    let version = state
        .nodes
        .get(&spec.node)
        .map_or(Version(0), |state| state.version);
    let standing = InputReader::open(opened.store()?, &spec.node, version)?;
    spec.task = Task::Order(serde_json::to_value(order)?);
    let changes = opened.block_on(opened.runner()?.rehearse(spec))?;
    let mut fresh: BTreeMap<_, _> = changes
        .into_iter()
        .filter_map(|change| Some((change.key, change.row?)))
        .collect();
    let mut difference = Difference::default();
    for page in standing.pages() {
        for entity in page? {
            difference.add(
                &entity.key,
                fresh.remove(&entity.key).as_ref(),
                Some(&entity.row),
            )?;
        }
    }
    fresh
        .iter()
        .try_for_each(|(key, row)| difference.add(key, Some(row), None))?;
    difference.fresh.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(difference)
}

impl Difference {
    fn add(&mut self, key: &str, fresh: Option<&Row>, standing: Option<&Row>) -> Result<()> {
        let [fresh, standing] = [fresh, standing].map(|row| row.map(Verdict::from_row).transpose());
        let (fresh, standing) = (
            fresh?.unwrap_or_default().findings,
            standing?.unwrap_or_default().findings,
        );
        for (only, own, others) in [
            (&mut self.fresh, &fresh, &standing),
            (&mut self.standing, &standing, &fresh),
        ] {
            let mut unmatched = HashMap::<_, usize>::new();
            others
                .iter()
                .for_each(|other| *unmatched.entry(other.identity()).or_default() += 1);
            for finding in own {
                match unmatched.get_mut(&finding.identity()) {
                    Some(count @ 1..) => *count -= 1,
                    _ => only.push((key.into(), finding.clone())),
                }
            }
        }
        Ok(())
    }
}

fn list(out: &mut Out, difference: &Difference, labels: [&str; 2]) -> Result<()> {
    if difference.fresh.is_empty() && difference.standing.is_empty() {
        return Ok(());
    }
    let mut listing = Listing::new(
        out,
        Format::Text,
        "",
        &["", "key", "rule", "value", "severity"],
    )?;
    for (label, findings) in labels
        .into_iter()
        .zip([&difference.fresh, &difference.standing])
    {
        for (key, finding) in findings {
            listing.row(
                &[
                    label,
                    key,
                    &finding.rule,
                    finding.value_text.as_deref().unwrap_or_default(),
                    &finding.severity,
                ],
                &(),
            )?;
        }
    }
    listing.finish()?;
    Ok(writeln!(out)?)
}
