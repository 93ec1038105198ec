//! `plimsoll violations`: lists a check's current findings, or those that have been resolved.
//!
//! The code calls the current findings *standing*.

use anyhow::Result;
use plimsoll::operations::{FindingFilter, ResolvedFindings, StandingFindings};

use super::Exit;
use crate::context::Context;
use crate::output::{Format, Listing, text};

const SEVERITIES: [&str; 5] = ["violation", "warning", "info", "debug", "trace"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the check
    check: String,
    /// List only the findings of this severity
    #[arg(long, value_parser = SEVERITIES, ignore_case = true)]
    severity: Option<String>,
    /// Leave out the violations that are accepted
    #[arg(long)]
    new: bool,
    /// List the findings that no longer hold, as far back as records are kept
    #[arg(long, conflicts_with = "new")]
    resolved: bool,
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let filter = FindingFilter {
        severity: args.severity.clone(),
        skip_accepted: args.new,
    };
    let workspace = context.open()?;
    if args.resolved {
        print_resolved(&workspace.resolved_findings(&args.check)?, &filter, context)?;
    } else {
        print_standing(&workspace.standing_findings(&args.check)?, &filter, context)?;
    }
    Ok(Exit::Success)
}

fn print_standing(
    findings: &StandingFindings<'_>,
    filter: &FindingFilter,
    context: &mut Context<'_>,
) -> Result<()> {
    let mut header = vec!["key", "rule", "value", "severity", "first_seen", "message"];
    // A CSV file always has the same columns, since programs read it.
    if findings.has_accepted() || context.format == Format::Csv {
        header.push("accepted");
    }

    let mut listing = Listing::new(&mut context.out, context.format, "results", &header)?;
    findings.try_for_each(filter, |finding| {
        let acceptance = finding.accepted.as_ref();
        let cells = [
            finding.key.as_str(),
            &finding.rule,
            finding.value_text.as_deref().unwrap_or_default(),
            &finding.severity,
            &text::time(finding.first_seen),
            &finding.message,
            acceptance.map_or("", |acceptance| &acceptance.reason),
        ];
        listing.row(&cells[..header.len()], &finding)
    })?;
    listing.finish()
}

fn print_resolved(
    findings: &ResolvedFindings<'_>,
    filter: &FindingFilter,
    context: &mut Context<'_>,
) -> Result<()> {
    let header = [
        "key",
        "rule",
        "value",
        "severity",
        "first_seen",
        "resolved_at",
    ];
    let mut listing = Listing::new(&mut context.out, context.format, "results", &header)?;
    findings.try_for_each(filter, |finding| {
        let cells = [
            finding.key.as_str(),
            finding.rule.as_deref().unwrap_or_default(),
            finding.value_text.as_deref().unwrap_or_default(),
            finding.severity.as_deref().unwrap_or_default(),
            &text::time(finding.first_seen),
            &text::time(finding.resolved_at),
        ];
        listing.row_with_sorted_json(&cells, &finding)
    })?;
    listing.finish()
}
