//! `verify` and `preview`: a check's standing findings against a fresh validation, which changes nothing.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use plimsoll::contract::{Finding, JobSpec, Verdict, Version};
use plimsoll::graph::State;
use plimsoll::runtime::InputReader;
use serde_json::json;

use super::Opened;
use super::violations::FindingJson;
use crate::Exit;
use crate::output::{self, Format, Listing, Out, counted};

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
    let is_current = opened.project.dag().node(check).is_some_and(|node| node.logic == job.spec.logic);
    ensure!(
        is_current,
        "the rules of {check} have changed since it ran; try `plimsoll preview {check}`, or run it first"
    );
    let difference = compare(opened, job.spec, &state)?;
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
    Ok(if missing + extra == 0 { Exit::Fine } else { Exit::Found })
}

/// Today's shapes on the rows as last loaded.
pub(crate) fn preview(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let (check, (_, state)) = (args.check.as_str(), opened.plan()?);
    let (dataset, node) = (
        opened.judged_by(check)?,
        opened.project.dag().node(check).context("the check is not in the graph")?,
    );
    let pin = |input: &str| {
        let loaded = state.get(input).filter(|state| state.last_success.is_some());
        Ok((
            input.to_owned(),
            loaded.with_context(|| format!("{input} has not been loaded yet; try `plimsoll run`"))?.version,
        ))
    };
    let inputs = node.upstream().into_iter().map(pin).collect::<Result<_>>()?;
    let difference = compare(opened, JobSpec::new(check, node.logic.clone(), inputs, "preview"), &state)?;
    if format == Format::Json {
        let [new, cleared] = [&difference.fresh, &difference.standing].map(|all| {
            Vec::from_iter(all.iter().map(|(key, finding)| FindingJson::new(dataset, key, finding)))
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

fn compare(opened: &Opened, spec: JobSpec, state: &State) -> Result<Difference> {
    let version = state.get(&spec.node).map_or(Version(0), |state| state.version);
    let standing = InputReader::open(opened.store()?, &spec.node, version)?;
    let changes = opened.tokio.block_on(opened.runner()?.rehearse(spec))?;
    let mut fresh: BTreeMap<_, _> =
        changes.into_iter().filter_map(|change| Some((change.key, change.row?))).collect();
    let mut difference = Difference::default();
    for page in standing.pages() {
        for entity in page? {
            let mut others = fresh
                .remove(&entity.key)
                .map(|row| Verdict::from_row(&row))
                .transpose()?
                .unwrap_or_default()
                .findings;
            for finding in Verdict::from_row(&entity.row)?.findings {
                match others
                    .iter()
                    .position(|other| other.is_same(&finding) && other.severity == finding.severity)
                {
                    Some(at) => drop(others.remove(at)),
                    None => difference.standing.push((entity.key.clone(), finding)),
                }
            }
            difference.fresh.extend(others.into_iter().map(|finding| (entity.key.clone(), finding)));
        }
    }
    for (key, row) in fresh {
        difference
            .fresh
            .extend(Verdict::from_row(&row)?.findings.into_iter().map(|finding| (key.clone(), finding)));
    }
    difference.fresh.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(difference)
}

fn list(out: &mut Out, difference: &Difference, labels: [&str; 2]) -> Result<()> {
    if difference.fresh.is_empty() && difference.standing.is_empty() {
        return Ok(());
    }
    let mut listing = Listing::new(out, Format::Text, "", &["", "key", "rule", "value", "severity"])?;
    for (label, findings) in labels.into_iter().zip([&difference.fresh, &difference.standing]) {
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
