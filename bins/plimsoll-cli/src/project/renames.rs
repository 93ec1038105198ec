//! `rename` and `drop`.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::Survey;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted};

#[derive(clap::Args)]
pub(crate) struct RenameArgs {
    /// The name that the node had
    old: String,
    /// Its new name
    new: String,
}

#[derive(clap::Args)]
pub(crate) struct DropArgs {
    /// The node, which must have left the project file
    node: String,
}

pub(crate) fn rename(
    opened: &Opened,
    args: &RenameArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let RenameArgs { old, new } = args;
    stored_state(opened)?.rename(old, new)?;
    if format == Format::Json {
        output::json(out, &json!({ "old": old, "new": new }))?;
    } else if opened.node(new).is_ok() {
        writeln!(
            out,
            "{new} has the state of {old}. Go on with `plimsoll run`."
        )?;
    } else {
        writeln!(
            out,
            "{new} has the state of {old}. Rename the node in the project file before the next run."
        )?;
    }
    Ok(Exit::Fine)
}

pub(crate) fn drop_node(
    opened: &Opened,
    args: &DropArgs,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let dropped = stored_state(opened)?.drop_node(&args.node)?;
    let exit = if dropped.unreleased.is_empty() {
        Exit::Fine
    } else {
        Exit::Found
    };
    if format == Format::Json {
        output::json(out, &dropped)?;
        return Ok(exit);
    }
    writeln!(
        out,
        "Dropped {}, with {}.",
        dropped.node,
        counted(dropped.rows, "stored row")
    )?;
    if dropped.retracted > 0 {
        writeln!(
            out,
            "Retracted {}.",
            counted(dropped.retracted as u64, "record")
        )?;
    }
    for line in dropped.released.iter().chain(&dropped.unreleased) {
        writeln!(out, "{}", output::printable(line))?;
    }
    Ok(exit)
}

/// A survey that looks at no source.
fn stored_state(opened: &Opened) -> Result<Survey> {
    opened.survey_by(async |runner| runner.without_looking().survey().await)
}
