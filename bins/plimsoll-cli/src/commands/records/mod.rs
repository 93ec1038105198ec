//! `plimsoll records`: lists validation records and rule results, or shows what caused one.

mod lineage;

use anyhow::Result;
use plimsoll::contract::JobRunId;
use plimsoll::operations::{FoundRecord, RecordCriterion, RecordFilter, RecordState, Workspace};
use serde_json::Value;

use super::Exit;
use crate::context::Context;
use crate::output::{Listing, log, text, write_json};

/// A record must pass every filter. A filter that is repeated is passed by any of its values.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// List only the records that this node wrote
    node: Option<String>,
    /// List only the records in this stream
    #[arg(long, value_name = "ID")]
    stream_id: Vec<String>,
    /// List only the records that name this rule
    #[arg(long, value_name = "ID")]
    rule_id: Vec<String>,
    /// List only the records of this rule set
    #[arg(long, value_name = "ID")]
    rule_set_id: Vec<String>,
    /// List only the records of this version of a rule set
    #[arg(long, value_name = "VERSION")]
    rule_set_version: Vec<String>,
    /// List only the records about this RDF node
    #[arg(long, value_name = "IRI")]
    focus_node: Vec<String>,
    /// List only the records about this instance
    #[arg(long, value_name = "SPACE:KEY")]
    focus_node_instance: Vec<String>,
    /// List only the records of this data product
    #[arg(long, value_name = "ID")]
    data_domain_external_id: Vec<String>,
    /// List only the records of this historic scan, and of the sync that follows it
    #[arg(long, value_name = "ID")]
    job_run_id: Vec<JobRunId>,
    /// List only the records of rows that did not pass
    #[arg(long)]
    failed: bool,
    /// Also list retractions, and the versions of records that later ones have replaced
    #[arg(long)]
    history: bool,
    /// Draw the tree of records that caused the record with this id
    #[arg(long, value_name = "ID", conflicts_with_all = ["node", "history", "failed", "rule_id"])]
    lineage: Option<String>,
}

impl Args {
    fn filter(&self) -> RecordFilter {
        RecordFilter {
            node: self.node.clone(),
            streams: self.stream_id.clone(),
            rules: self.rule_id.clone(),
            rule_sets: self.rule_set_id.clone(),
            rule_set_versions: self.rule_set_version.clone(),
            focus_nodes: self.focus_node.clone(),
            focus_instances: self.focus_node_instance.clone(),
            data_products: self.data_domain_external_id.clone(),
            job_runs: self.job_run_id.clone(),
            only_failed: self.failed,
            include_history: self.history,
        }
    }
}

pub(super) fn execute(args: &Args, context: &mut Context<'_>) -> Result<Exit> {
    let workspace = context.open()?;
    let Some(id) = &args.lineage else {
        print_records(&workspace, &args.filter(), context)?;
        return Ok(Exit::Success);
    };

    let lineage = workspace.lineage(id)?;
    if context.wants_json() {
        write_json(&mut context.out, &lineage)?;
    } else {
        lineage::write_tree(id, &lineage, &mut context.out)?;
    }
    Ok(Exit::Success)
}

fn print_records(
    workspace: &Workspace,
    filter: &RecordFilter,
    context: &mut Context<'_>,
) -> Result<()> {
    let search = workspace.search_records(filter)?;
    let header = [
        "external_id",
        "passed",
        "time",
        "job_run_id",
        "rules",
        "result",
    ];
    let mut listing = Listing::new(&mut context.out, context.format, "items", &header)?;
    let ruled_out_by = search.try_for_each(|record| add_row(&mut listing, &record))?;
    listing.finish()?;

    if let Some(criterion) = ruled_out_by {
        let flag = flag_for(criterion);
        log::info(format_args!(
            "no record matches: {flag} excluded all that were left"
        ));
    }
    Ok(())
}

fn add_row(listing: &mut Listing<'_>, record: &FoundRecord) -> Result<()> {
    let report = &record.report;
    let property = |name: &str| {
        let value = report.properties.get(name).and_then(Value::as_str);
        value.unwrap_or_default()
    };
    let passed = match report.state {
        RecordState::Passed => "yes",
        RecordState::Warning => "with warnings",
        RecordState::Failed => "no",
        RecordState::Deleted => "deleted",
        RecordState::NotChecked => "not checked",
        _ => "",
    };
    // A rule result names its run in `runId`, and a validation record in `jobRunId`.
    let run_id = if report.properties.contains_key("runId") {
        property("runId")
    } else {
        property("jobRunId")
    };
    let result = format!("{} {}", property("resultType"), property("resultValue"));

    let cells = [
        report.external_id.as_str(),
        passed,
        &text::time(record.committed_at),
        run_id,
        &record.rules.join(", "),
        result.trim(),
    ];
    listing.row(&cells, report)
}

fn flag_for(criterion: RecordCriterion) -> &'static str {
    match criterion {
        RecordCriterion::Stream => "--stream-id",
        RecordCriterion::Rule => "--rule-id",
        RecordCriterion::RuleSet => "--rule-set-id",
        RecordCriterion::RuleSetVersion => "--rule-set-version",
        RecordCriterion::FocusNode => "--focus-node",
        RecordCriterion::FocusInstance => "--focus-node-instance",
        RecordCriterion::DataProduct => "--data-domain-external-id",
        RecordCriterion::JobRun => "--job-run-id",
        RecordCriterion::Failed => "--failed",
    }
}
