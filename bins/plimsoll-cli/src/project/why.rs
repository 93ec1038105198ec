//! `why`.

use std::io::Write;

use anyhow::{Context, Result};
use plimsoll::graph;
use plimsoll::runtime::{Fate, Plan};
use serde_json::json;

use super::run::decision_json;
use super::{Opened, reason, standing};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node whose data is late
    node: String,
    /// Ask about this one row
    key: Option<String>,
}

pub(crate) fn why(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let (name, plan) = (&opened.node(&args.node)?.name, opened.survey()?);
    if let Some(key) = &args.key {
        return row(opened, &plan, name, key, format, out).map(|()| Exit::Fine);
    }
    let why =
        graph::why(&plan.dag, &plan.state, &plan.decisions, name).context("the node is not in the plan")?;
    if format == Format::Json {
        let chain = Vec::from_iter(why.chain.iter().copied().map(decision_json));
        let root = why.chain.last().map(|decision| &decision.node);
        output::json(out, &json!({ "chain": chain, "root": root, "cause": why.cause, "fix": why.remedy }))?;
        return Ok(Exit::Fine);
    }
    let mut table = Listing::new(out, format, "", &["node", "state", "last success", "reason"])?;
    for decision in &why.chain {
        let success =
            plan.state.nodes.get(&decision.node).and_then(|node| node.last_success.as_ref()?.ended_at);
        let when = success.map_or("never".into(), |time| format!("{time:.0}"));
        table.row(&[&decision.node, standing(&decision.action), &when, &reason(decision)], &())?;
    }
    table.finish()?;
    writeln!(out, "\nCause: {}\nFix:   {}", printable(&why.cause), printable(&why.remedy))?;
    Ok(Exit::Fine)
}

fn row(opened: &Opened, plan: &Plan, name: &str, key: &str, format: Format, out: &mut Out) -> Result<()> {
    let (mut passages, mut is_present) = (Vec::new(), false);
    if let Some(state) = plan.state.nodes.get(name).filter(|_| opened.project.tables().contains_key(name)) {
        is_present = opened.store()?.get(name, state.version, &[key.into()])?.pop().flatten().is_some();
    }
    if opened.project.has_store() {
        passages = plan.trace(&*opened.store()?, name, key)?;
    }
    let root =
        passages.iter().find(|own| !matches!(own.fate, Fate::Read | Fate::Deleted)).or(passages.first());
    let cause = match root {
        _ if is_present && root.is_none_or(|own| own.fate == Fate::Read) => {
            format!("{name} has the row, and nothing holds it up")
        }
        Some(own)
            if own.fate == Fate::Read
                && own.reader == name
                && !opened.project.tables().contains_key(name) =>
        {
            "the row has gone out".into()
        }
        Some(own) if own.fate == Fate::Read => format!("{}, and made no row of that key from it", own.reason),
        Some(own) => own.reason.clone(),
        None => format!(
            "no dataset at or above {name} has the key `{key}`; in a partitioned model a key starts with its partition"
        ),
    };
    if format == Format::Json {
        return output::json(
            out,
            &json!({ "node": name, "key": key, "chain": passages, "fate": root.map(|own| own.fate), "cause": cause }),
        );
    }
    if !passages.is_empty() {
        let mut table = Listing::new(out, format, "", &["dataset", "reader", "state", "reason"])?;
        for own in &passages {
            table.row(
                &[&own.dataset, &own.reader, &format!("{:?}", own.fate).to_lowercase(), &own.reason],
                &(),
            )?;
        }
        table.finish()?;
        writeln!(out)?;
    }
    Ok(writeln!(out, "Cause: {}", printable(&cause))?)
}
