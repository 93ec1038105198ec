//! `plimsoll verify`: compares a check's stored findings with a fresh validation of every row.
//!
//! The code calls the stored findings *standing*.

use std::io::{self, Write};

use anyhow::Result;
use plimsoll::operations::FindingDifference;
use serde_json::json;

use super::Exit;
use crate::context::Context;
use crate::output::text::counted;
use crate::output::{Output, Table, write_json};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the check
    check: String,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let difference = context.open()?.verify(&args.check)?;
    let missing_count = difference.only_fresh.len();
    let extra_count = difference.only_standing.len();

    if context.wants_json() {
        let counts = json!({ "missing": missing_count, "extra": extra_count });
        write_json(&mut context.out, &counts)?;
    } else {
        write_difference(&difference, "missing", "extra", &mut context.out)?;
        writeln!(
            context.out,
            "Against a fresh validation, {} has {} missing and {extra_count} extra.",
            args.check,
            counted(missing_count as u64, "finding")
        )?;
    }
    Ok(Exit::success_if(difference.is_empty()))
}

/// Writes a table of the findings that differ, each labelled with the side that has it.
pub(super) fn write_difference(
    difference: &FindingDifference,
    fresh_label: &str,
    standing_label: &str,
    out: &mut Output,
) -> io::Result<()> {
    if difference.is_empty() {
        return Ok(());
    }
    let sides = [
        (fresh_label, &difference.only_fresh),
        (standing_label, &difference.only_standing),
    ];

    let mut table = Table::new(out, &["", "key", "rule", "value", "severity"]);
    for (label, findings) in sides {
        for finding in findings {
            let value = finding.value_text.as_deref().unwrap_or_default();
            table.row(&[label, &finding.key, &finding.rule, value, &finding.severity])?;
        }
    }
    table.finish()?;
    writeln!(out)
}
