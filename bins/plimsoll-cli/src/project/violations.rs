//! `violations`.

use anyhow::Result;
use plimsoll::contract::{Finding, Timestamp, Verdict};
use plimsoll::runtime::InputReader;
use serde::Serialize;

use super::Opened;
use crate::Exit;
use crate::output::{Format, Listing, Out};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The check
    check: String,
    /// Only findings of this severity
    #[arg(long, value_parser = ["violation", "warning", "info", "debug", "trace"], ignore_case = true)]
    severity: Option<String>,
}

#[derive(Serialize)]
pub(super) struct FindingJson<'a> {
    dataset: &'a str,
    key: &'a str,
    rule: &'a str,
    focus_node: &'a str,
    component: &'a str,
    severity: &'a str,
    path: Option<&'a str>,
    value: Option<&'a str>,
    shape: &'a str,
    message: &'a str,
    first_seen: Timestamp,
}

impl<'a> FindingJson<'a> {
    pub(super) fn new(dataset: &'a str, key: &'a str, finding: &'a Finding) -> Self {
        let Finding {
            rule, focus_node, component, severity, path, value, shape, message, first_seen, ..
        } = finding;
        let (path, value) = (path.as_deref(), value.as_deref());
        Self {
            dataset,
            key,
            rule,
            focus_node,
            component,
            severity,
            path,
            value,
            shape,
            message,
            first_seen: *first_seen,
        }
    }
}

pub(crate) fn list(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let check = args.check.as_str();
    let dataset = opened.judged_by(check)?;
    let (_, state) = opened.last_success(check)?;
    let verdicts = InputReader::open(opened.store()?, check, state[check].version)?;
    let mut listing =
        Listing::new(out, format, "results", &["key", "rule", "value", "severity", "first_seen", "message"])?;
    for page in verdicts.pages() {
        for entity in page? {
            for finding in &Verdict::from_row(&entity.row)?.findings {
                if args.severity.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(&finding.severity))
                {
                    let (value, since) = (
                        finding.value_text.as_deref().unwrap_or_default(),
                        format!("{:.0}", finding.first_seen),
                    );
                    let cells = [
                        entity.key.as_str(),
                        &finding.rule,
                        value,
                        &finding.severity,
                        &since,
                        &finding.message,
                    ];
                    listing.row(&cells, &FindingJson::new(dataset, &entity.key, finding))?;
                }
            }
        }
    }
    listing.finish().map(|()| Exit::Fine)
}
