//! `violations`.

use anyhow::Result;
use plimsoll::contract::{Finding, Timestamp, Verdict};
use plimsoll::operations::FindingReport;
use plimsoll::runtime::InputReader;
use plimsoll::store::RecordQuery;
use serde_json::json;

use super::{Opened, records};
use crate::Exit;
use crate::output::{Format, Listing, Out};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The check
    check: String,
    /// Only findings of this severity
    #[arg(long, value_parser = ["violation", "warning", "info", "debug", "trace"], ignore_case = true)]
    severity: Option<String>,
    /// Leave out the accepted ones
    #[arg(long)]
    new: bool,
    /// List those that have been resolved, as far back as records are kept
    #[arg(long, conflicts_with = "new")]
    resolved: bool,
}

impl Args {
    fn wants(&self, severity: &str) -> bool {
        self.severity
            .as_ref()
            .is_none_or(|wanted| wanted.eq_ignore_ascii_case(severity))
    }
}

pub(crate) fn list(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let check = args.check.as_str();
    let dataset = opened.judged_by(check)?;
    let (job, state) = opened.last_success(check)?;
    if args.resolved {
        return list_resolved(opened, args, dataset, format, out);
    }
    let verdicts = InputReader::open(opened.store()?, check, state.nodes[check].version)?;
    let has_baseline = job.outcome.tally.is_some_and(|tally| tally.accepted > 0);
    let columns = if has_baseline || format == Format::Csv {
        7
    } else {
        6
    };
    let header = [
        "key",
        "rule",
        "value",
        "severity",
        "first_seen",
        "message",
        "accepted",
    ];
    let mut listing = Listing::new(out, format, "results", &header[..columns])?;
    let is_wanted = |finding: &&Finding| {
        args.wants(&finding.severity) && !(args.new && finding.accepted.is_some())
    };
    for page in verdicts.pages() {
        for entity in page? {
            for finding in Verdict::from_row(&entity.row)?
                .findings
                .iter()
                .filter(is_wanted)
            {
                let cells = [
                    entity.key.as_str(),
                    &finding.rule,
                    finding.value_text.as_deref().unwrap_or_default(),
                    &finding.severity,
                    &format!("{:.0}", finding.first_seen),
                    &finding.message,
                    finding
                        .accepted
                        .as_ref()
                        .map_or("", |acceptance| &acceptance.reason),
                ];
                listing.row(
                    &cells[..columns],
                    &FindingReport::new(dataset, &entity.key, finding),
                )?;
            }
        }
    }
    listing.finish().map(|()| Exit::Fine)
}

fn list_resolved(
    opened: &Opened,
    args: &Args,
    dataset: &str,
    format: Format,
    out: &mut Out,
) -> Result<Exit> {
    let mut query = RecordQuery::default();
    (query.node, query.history) = (Some(args.check.clone()), true);
    let header = [
        "key",
        "rule",
        "value",
        "severity",
        "first_seen",
        "resolved_at",
    ];
    let mut listing = Listing::new(out, format, "results", &header)?;
    for stored in records::read(opened, query) {
        let record = stored?.record;
        let resolved = record
            .properties
            .get("validationReport")
            .and_then(|report| report["resolved"].as_array());
        for finding in resolved.into_iter().flatten() {
            let text = |field: &str| finding[field].as_str().unwrap_or_default();
            if args.wants(text("resultSeverity")) {
                let [since, until] =
                    ["firstSeen", "resolvedAt"].map(|field| text(field).parse::<Timestamp>());
                let (since, until) = (since?, until?);
                let as_json = json!({
                    "dataset": dataset,
                    "key": record.subject,
                    "rule": finding["shaclName"],
                    "dimension": finding["dimension"],
                    "severity": finding["resultSeverity"],
                    "value_text": finding["value"],
                    "message": finding["resultMessage"],
                    "first_seen": since,
                    "resolved_at": until,
                });
                let [since, until] = [since, until].map(|time| format!("{time:.0}"));
                listing.row(
                    &[
                        &record.subject,
                        text("shaclName"),
                        text("value"),
                        text("resultSeverity"),
                        &since,
                        &until,
                    ],
                    &as_json,
                )?;
            }
        }
    }
    listing.finish().map(|()| Exit::Fine)
}
