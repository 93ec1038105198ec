//! `plimsoll preview`: shows which findings a check's edited rules would add or clear.
//!
//! It compares a fresh validation under the edited rules with the *standing* findings, which are
//! those in the store.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::Exit;
use super::verify::write_difference;
use crate::context::Context;
use crate::output::text::counted;
use crate::output::write_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the check
    check: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let difference = context.open()?.preview(&args.check)?;
    let new = &difference.only_fresh;
    let cleared = &difference.only_standing;

    if context.wants_json() {
        write_json(&mut context.out, &json!({ "new": new, "cleared": cleared }))?;
        return Ok(Exit::Success);
    }
    write_difference(&difference, "new", "cleared", &mut context.out)?;
    writeln!(
        context.out,
        "{} would be new, and {} would clear.",
        counted(new.len() as u64, "finding"),
        cleared.len()
    )?;
    Ok(Exit::Success)
}
