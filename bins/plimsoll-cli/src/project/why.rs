//! `why`.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::WhyRow;

use super::Opened;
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
    let survey = opened.survey()?;
    if let Some(key) = &args.key {
        return row(&survey.why_row(&args.node, key)?, format, out).map(|()| Exit::Fine);
    }
    let why = survey.why(&args.node)?;
    if format == Format::Json {
        return output::json(out, &why).map(|()| Exit::Fine);
    }
    let mut table = Listing::new(
        out,
        format,
        "",
        &["node", "state", "last success", "reason"],
    )?;
    for step in &why.chain {
        let success = survey
            .state(&step.node)
            .last_success
            .as_ref()
            .and_then(|job| job.ended_at);
        let when = success.map_or("never".into(), |time| format!("{time:.0}"));
        let code = step
            .code
            .as_ref()
            .map(|code| format!("{code}: "))
            .unwrap_or_default();
        table.row(
            &[
                &step.node,
                step.state,
                &when,
                &format!("{code}{}", step.reason),
            ],
            &(),
        )?;
    }
    table.finish()?;
    writeln!(
        out,
        "\nCause: {}\nFix:   {}",
        printable(&why.cause),
        printable(&why.fix)
    )?;
    for other in &why.also {
        writeln!(
            out,
            "\nAlso:  {}\nFix:   {}",
            printable(&other.cause),
            printable(&other.fix)
        )?;
    }
    Ok(Exit::Fine)
}

fn row(why: &WhyRow, format: Format, out: &mut Out) -> Result<()> {
    if format == Format::Json {
        return output::json(out, why);
    }
    let WhyRow {
        chain: passages,
        cause,
        ..
    } = why;
    if !passages.is_empty() {
        let mut table = Listing::new(out, format, "", &["dataset", "reader", "state", "reason"])?;
        for own in passages {
            table.row(
                &[
                    &own.dataset,
                    &own.reader,
                    &format!("{:?}", own.fate).to_lowercase(),
                    &own.reason,
                ],
                &(),
            )?;
        }
        table.finish()?;
        writeln!(out)?;
    }
    Ok(writeln!(out, "Cause: {}", printable(cause))?)
}
