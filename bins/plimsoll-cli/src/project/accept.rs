//! `accept`.

use std::io::Write;

use anyhow::{Result, anyhow, bail, ensure};
use plimsoll::contract::{Acceptance, Period, Timestamp};
use plimsoll::quality::{Order, Selection};
use plimsoll::runtime::suggestion;
use serde_json::json;

use super::Opened;
use crate::Exit;
use crate::output::{self, Format, Out, counted};

/// It is stored with each violation.
const MAX_REASON: usize = 500;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The check
    check: String,
    /// Why they are accepted
    #[arg(long, required_unless_present = "revoke")]
    reason: Option<String>,
    /// When they count again: a time, a date (from its start in UTC), or a length such as "30 days"
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// Only the violations of this rule; repeat it for more
    #[arg(long, value_name = "NAME")]
    rule: Vec<String>,
    /// Only those of this row; repeat it for more
    #[arg(long)]
    key: Vec<String>,
    /// Take acceptances back
    #[arg(long, conflicts_with_all = ["reason", "expires"])]
    revoke: bool,
}

pub(crate) fn accept(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let check = args.check.as_str();
    opened.judged_by(check)?;
    let expires_at = args
        .expires
        .as_deref()
        .map(|text| expiry(text, opened.clock.now()))
        .transpose()?;
    let standing = opened
        .last_success(check)?
        .0
        .outcome
        .tally
        .unwrap_or_default();
    if let Some(rule) = args
        .rule
        .iter()
        .find(|&rule| !standing.by_rule.contains_key(rule))
    {
        bail!(
            "{check} has no findings of a rule `{rule}`; {}",
            suggestion(rule, standing.by_rule.keys().map(String::as_str))
        );
    }
    let mut selection = Selection::default();
    (selection.rules, selection.keys) = (args.rule.clone(), args.key.clone());
    let (order, why) = match args.reason.as_deref().map(str::trim) {
        Some(reason) => {
            ensure!(
                (1..=MAX_REASON).contains(&reason.chars().count()),
                "the reason must have 1 to {MAX_REASON} characters"
            );
            (
                Order::Accept(selection, Acceptance::new(reason, expires_at)),
                format!("accept: {reason}"),
            )
        }
        None => (Order::Revoke(selection), "revoke acceptances".into()),
    };
    let job = opened.block_on(
        opened
            .runner()?
            .order(check, serde_json::to_value(order)?, &why),
    )?;
    job.error.map_or(Ok(()), Err)?;
    let (changed, tally) = (job.outcome.read, job.outcome.tally.unwrap_or_default());
    ensure!(
        changed > 0 || args.key.is_empty(),
        "nothing was changed: {check} has no such violation in `{}`",
        args.key.join("`, `")
    );
    if format == Format::Json {
        let as_json = json!({ "changed": changed, "accepted": tally.accepted, "failing_rows": tally.failing, "expires_at": expires_at });
        output::json(out, &as_json)?;
    } else {
        let verb = if args.revoke {
            "Took back the acceptance of"
        } else {
            "Accepted"
        };
        let until = expires_at
            .map(|time| format!(" until {time:.0}"))
            .unwrap_or_default();
        let held = counted(tally.failing, "row");
        writeln!(
            out,
            "{verb} {}{until}. Gates now stop for {held}; `plimsoll run` passes that on.",
            counted(changed, "violation")
        )?;
    }
    Ok(Exit::Fine)
}

fn expiry(text: &str, now: Timestamp) -> Result<Timestamp> {
    let time = text
        .parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse());
    let time = time.or_else(|_| text.parse::<Period>().map(|period| period.after(now))).map_err(|_| {
        anyhow!("`{text}` is no expiry; write one such as 2027-01-31, 2027-01-31T08:00:00Z or \"30 days\"")
    })?;
    ensure!(time > now, "the expiry {time:.0} has passed");
    Ok(time)
}
