//! `records`.

use anyhow::Result;
use plimsoll::contract::JobRunId;
use plimsoll::operations::{RecordReport, RecordState};
use plimsoll::quality::is_retraction;
use plimsoll::store::{RecordQuery, StoredRecord};
use serde_json::Value;

use super::Opened;
use crate::Exit;
use crate::output::{Format, Listing, Out, say};

/// A filter may be repeated, and then any of its values will do. A record must pass every filter.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only those that this node wrote
    node: Option<String>,
    /// Only those of this stream
    #[arg(long, value_name = "ID")]
    stream_id: Vec<String>,
    /// Only those that name this rule
    #[arg(long, value_name = "ID")]
    rule_id: Vec<String>,
    /// Only those of this rule set
    #[arg(long, value_name = "ID")]
    rule_set_id: Vec<String>,
    /// Only those of this version of their rule set
    #[arg(long, value_name = "VERSION")]
    rule_set_version: Vec<String>,
    /// Only those about this node
    #[arg(long, value_name = "IRI")]
    focus_node: Vec<String>,
    /// Only those about this instance
    #[arg(long, value_name = "SPACE:KEY")]
    focus_node_instance: Vec<String>,
    /// Only those of this data product
    #[arg(long, value_name = "ID")]
    data_domain_external_id: Vec<String>,
    /// Only those of this scan and its sync
    #[arg(long, value_name = "ID")]
    job_run_id: Vec<JobRunId>,
    /// Only those that did not pass
    #[arg(long)]
    failed: bool,
    /// Also the versions that later ones have replaced, and retractions
    #[arg(long)]
    history: bool,
    /// Draw what caused the record with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["node", "history", "failed", "rule_id"])]
    lineage: Option<String>,
}

type Filter<'a> = (&'static str, Box<dyn Fn(&StoredRecord) -> bool + 'a>);

fn field<'r>(stored: &'r StoredRecord, name: &str) -> &'r Value {
    stored.record.properties.get(name).unwrap_or(&Value::Null)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn rules(stored: &StoredRecord) -> Vec<String> {
    let violations = field(stored, "validationReport")["violations"]
        .as_array()
        .into_iter()
        .flatten();
    let mut names: Vec<_> = violations
        .map(|violation| &violation["shaclName"])
        .chain([field(stored, "ruleId")])
        .filter_map(Value::as_str)
        .collect();
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(String::from).collect()
}

impl Args {
    fn filters(&self) -> Vec<Filter<'_>> {
        fn among<'a>(
            flag: &'static str,
            wanted: &'a [String],
            own: impl Fn(&StoredRecord) -> Vec<String> + 'a,
        ) -> Option<Filter<'a>> {
            (!wanted.is_empty()).then(|| -> Filter<'a> {
                (
                    flag,
                    Box::new(move |stored| own(stored).iter().any(|own| wanted.contains(own))),
                )
            })
        }
        let property = |name| {
            move |stored: &StoredRecord| {
                Vec::from_iter(field(stored, name).as_str().map(String::from))
            }
        };
        let instance = |stored: &StoredRecord| {
            let instance = field(stored, "focusNodeInstance");
            vec![format!(
                "{}:{}",
                text(&instance["space"]),
                text(&instance["externalId"])
            )]
        };
        let run = |stored: &StoredRecord| {
            self.job_run_id.iter().any(|id| {
                ["jobRunId", "runId"]
                    .iter()
                    .any(|name| id.matches(text(field(stored, name))))
            })
        };
        let all = [
            among("--stream-id", &self.stream_id, |stored| {
                vec![stored.record.stream.clone()]
            }),
            among("--rule-id", &self.rule_id, rules),
            among("--rule-set-id", &self.rule_set_id, property("ruleSetId")),
            among(
                "--rule-set-version",
                &self.rule_set_version,
                property("ruleSetVersion"),
            ),
            among("--focus-node", &self.focus_node, property("focusNode")),
            among("--focus-node-instance", &self.focus_node_instance, instance),
            among(
                "--data-domain-external-id",
                &self.data_domain_external_id,
                property("dataDomainExternalId"),
            ),
            (!self.job_run_id.is_empty())
                .then(|| -> Filter<'_> { ("--job-run-id", Box::new(run)) }),
            self.failed.then(|| -> Filter<'_> {
                (
                    "--failed",
                    Box::new(|stored| *field(stored, "passedValidation") == false),
                )
            }),
        ];
        all.into_iter().flatten().collect()
    }
}

pub(super) fn read(
    opened: &Opened,
    query: RecordQuery,
) -> impl Iterator<Item = Result<StoredRecord>> {
    let (mut query, mut page) = (
        opened.project.has_store().then_some(query),
        Vec::new().into_iter(),
    );
    let mut next = move || {
        if page.len() == 0
            && let Some(mut asked) = query.take()
        {
            page = opened.store()?.records(&asked)?.into_iter();
            query = page.as_slice().last().map(|last: &StoredRecord| {
                asked.after = last.position;
                asked
            });
        }
        Ok(page.next())
    };
    std::iter::from_fn(move || next().transpose())
}

pub(crate) fn list(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    if let Some(id) = &args.lineage {
        return super::lineage::show(opened, id, format, out).map(|()| Exit::Fine);
    }
    args.node
        .as_deref()
        .map(|name| opened.node(name))
        .transpose()?;
    for legacy in args.job_run_id.iter().filter(|id| id.is_legacy()) {
        say(format_args!(
            "warning: {legacy} names an entry of the queue, which no record carries; `plimsoll historic` shows its run's id"
        ));
    }
    let mut query = RecordQuery::default();
    (query.node, query.history) = (args.node.clone(), args.history);
    let (filters, mut furthest) = (args.filters(), None);
    let mut listing = Listing::new(
        out,
        format,
        "items",
        &[
            "external_id",
            "passed",
            "time",
            "job_run_id",
            "rules",
            "result",
        ],
    )?;
    for stored in read(opened, query) {
        let stored = stored?;
        if is_retraction(&stored.record) && !args.history {
            continue;
        }
        let passed = filters
            .iter()
            .take_while(|(_, passes)| passes(&stored))
            .count();
        furthest = furthest.max(Some(passed));
        if passed == filters.len() {
            let record = &stored.record;
            let time = format!("{:.0}", stored.at);
            let as_json = RecordReport::of(stored.clone());
            let verdict = match as_json.state {
                RecordState::Passed => "yes",
                RecordState::Warning => "with warnings",
                RecordState::Failed => "no",
                RecordState::Deleted => "deleted",
                RecordState::NotChecked => "not checked",
                _ => "",
            };
            let result = ["resultType", "resultValue"]
                .map(|name| text(field(&stored, name)))
                .join(" ");
            let run = record
                .properties
                .get("runId")
                .unwrap_or(field(&stored, "jobRunId"));
            listing.row(
                &[
                    &record.external_id,
                    verdict,
                    &time,
                    text(run),
                    &rules(&stored).join(", "),
                    result.trim(),
                ],
                &as_json,
            )?;
        }
    }
    listing.finish()?;
    if let Some((flag, _)) = furthest.and_then(|passed| filters.get(passed)) {
        say(format_args!(
            "no record matches: {flag} ruled out the last of them"
        ));
    }
    Ok(Exit::Fine)
}
