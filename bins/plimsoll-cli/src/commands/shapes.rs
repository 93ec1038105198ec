//! `plimsoll shapes`: prints the SHACL that a check's one-line `checks` become.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the check
    check: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let turtle = context.open()?.generated_shapes(&args.check)?;
    if context.wants_json() {
        write_json(&mut context.out, &json!({ "turtle": turtle }))?;
    } else {
        write!(context.out, "{turtle}")?;
    }
    Ok(Exit::Success)
}
