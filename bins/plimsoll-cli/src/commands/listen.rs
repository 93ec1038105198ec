//! `plimsoll listen`: runs a listener once, or shows what it would read.
//!
//! As text, standard output has the ids of the records that were read, and standard error has a
//! summary.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::ListenMode;
use serde_json::Value;

use super::Exit;
use crate::context::Context;
use crate::output::text::{counted, printable};
use crate::output::{log, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the listener
    node: String,
    /// Only show what the listener would read, and do not move its checkpoint
    #[arg(long)]
    probe: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let mode = if args.probe {
        ListenMode::Probe
    } else {
        ListenMode::Execute
    };
    let response = match context.open()?.listen(&args.node, mode)? {
        Ok(response) => response,
        Err(error) => {
            log::error(format_args!("{}: {error}", args.node));
            return Ok(Exit::ProblemsFound);
        }
    };

    if context.wants_json() {
        write_json(&mut context.out, &response)?;
        return Ok(Exit::Success);
    }
    for id in strings(&response["record_external_ids"]) {
        writeln!(context.out, "{}", printable(id))?;
    }
    context.out.flush()?;
    for warning in strings(&response["warnings"]) {
        log::warning(warning);
    }
    log::info(summarize(&args.node, mode, &response));
    Ok(Exit::Success)
}

fn summarize(listener: &str, mode: ListenMode, response: &Value) -> String {
    if response["status"] == "skipped" {
        return format!("{listener} is running already");
    }
    if let Some(filter) = response["ruled_out_by"].as_str() {
        return format!("no new record matches: `{filter}` excluded all that were left");
    }

    let records = |field: &str| counted(response[field].as_u64().unwrap_or_default(), "record");
    let read = records("records_read");
    let written = records("records_written");
    let mut summary = match mode {
        ListenMode::Probe => format!("{listener} would read {read}"),
        ListenMode::Execute => format!("{listener} read {read}, and wrote {written}"),
    };
    if response["has_more"].as_bool() == Some(true) {
        summary += "; more are waiting";
    }
    summary
}

/// Returns the strings in a JSON array. A missing array has none.
fn strings(array: &Value) -> impl Iterator<Item = &str> {
    let items = array.as_array().into_iter().flatten();
    items.filter_map(Value::as_str)
}
