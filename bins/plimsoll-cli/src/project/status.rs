//! `status`.

use anyhow::Result;
use indicatif::HumanCount;

use super::{Opened, checklist};
use crate::Exit;
use crate::output::{Format, Listing, Out};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this node, and in full
    node: Option<String>,
}

pub(crate) fn show(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    args.node.as_deref().map(|name| opened.node(name)).transpose()?;
    let (survey, mut checks) = (opened.survey()?, Vec::new());
    let mut table = Listing::new(
        out,
        format,
        "nodes",
        &["node", "kind", "state", "rows", "last success", "complete through"],
    )?;
    for name in survey.names().filter(|&name| args.node.as_ref().is_none_or(|own| own == name)) {
        let status = survey.status(name)?;
        let when = status
            .last_success
            .as_ref()
            .and_then(|job| job.ended_at)
            .map_or("never".into(), |time| format!("{time:.0}"));
        let count = status.rows.map(|rows| HumanCount(rows).to_string()).unwrap_or_default();
        let laggard = status
            .held_back_by
            .as_ref()
            .filter(|&origin| origin != name)
            .map(|origin| format!(" ({origin})"));
        let through = status.complete_through.map(|time| format!("{time:.0}{}", laggard.unwrap_or_default()));
        table.row(
            &[
                name,
                &status.kind,
                status.state,
                &count,
                &when,
                &through.unwrap_or_default(),
                &status.remarks.join("; "),
            ],
            &status,
        )?;
        checks.extend(status.check.filter(|_| format == Format::Text).map(|check| (name, check)));
    }
    table.finish()?;
    checks
        .iter()
        .try_for_each(|(name, check)| checklist::show(name, check, args.node.is_some(), out))
        .map(|()| Exit::Fine)
}
