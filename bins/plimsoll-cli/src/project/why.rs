//! `why`.

use std::io::Write;

use anyhow::{Context, Result};
use plimsoll::graph;
use serde_json::json;

use super::run::decision_json;
use super::{Opened, reason, standing};
use crate::Exit;
use crate::output::{self, Format, Listing, Out, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node whose data is late
    node: String,
}

pub(crate) fn why(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let (name, plan) = (&opened.node(&args.node)?.name, opened.survey()?);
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
