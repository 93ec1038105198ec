//! `plimsoll accept`: accepts a check's violations, or takes that back.

use std::io::Write;

use anyhow::Result;
use plimsoll::operations::{BaselineChange, ViolationSelection};

use super::Exit;
use crate::context::Context;
use crate::output::text::counted;
use crate::output::write_sorted_json;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the check
    check: String,
    /// Why the violations are accepted
    #[arg(long, required_unless_present = "revoke")]
    reason: Option<String>,
    /// When the acceptance ends: a time, a date (at its start in UTC), or a length such as
    /// "30 days"
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// Select only the violations of this rule. Repeat it for more rules
    #[arg(long, value_name = "NAME")]
    rule: Vec<String>,
    /// Select only the violations of the row with this key. Repeat it for more rows
    #[arg(long)]
    key: Vec<String>,
    /// Take back the acceptance of the selected violations
    #[arg(long, conflicts_with_all = ["reason", "expires"])]
    revoke: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let selection = ViolationSelection {
        rules: args.rule.clone(),
        keys: args.key.clone(),
    };
    // Clap requires exactly one of `--reason` and `--revoke`.
    let change = match &args.reason {
        Some(reason) => BaselineChange::Accept {
            reason: reason.clone(),
            expires: args.expires.clone(),
        },
        None => BaselineChange::Revoke,
    };
    let workspace = context.open()?;
    let report = workspace.change_baseline(&args.check, &selection, &change)?;

    if context.wants_json() {
        write_sorted_json(&mut context.out, &report)?;
        return Ok(Exit::Success);
    }
    let verb = if args.revoke {
        "Took back the acceptance of"
    } else {
        "Accepted"
    };
    let violations = counted(report.changed, "violation");
    let until = match report.expires_at {
        Some(time) => format!(" until {time:.0}"),
        None => String::new(),
    };
    let blocked_rows = counted(report.failing_rows, "row");
    writeln!(
        context.out,
        "{verb} {violations}{until}. Gates now block {blocked_rows}. Run `plimsoll run` to update \
         the nodes downstream."
    )?;
    Ok(Exit::Success)
}
