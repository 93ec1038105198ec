//! `plimsoll rename`: moves a node's stored state to its new name.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name that the node had
    old: String,
    /// The node's new name
    new: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let Args { old, new } = args;
    let workspace = context.open()?;
    workspace.rename_node(old, new)?;

    if context.wants_json() {
        write_json(&mut context.out, &json!({ "old": old, "new": new }))?;
        return Ok(Exit::Success);
    }
    let file_has_new_name = workspace.project().dag().node(new).is_some();
    let next_step = if file_has_new_name {
        "Go on with `plimsoll run`."
    } else {
        "Rename the node in the project file before the next run."
    };
    writeln!(context.out, "{new} has the state of {old}. {next_step}")?;
    Ok(Exit::Success)
}
