//! `quarantine`.

use anyhow::{Context, Result, ensure};
use plimsoll::contract::{Finding, Standing, Verdict};
use plimsoll::graph::OnFailure;
use plimsoll::operations::FindingReport;
use plimsoll::runtime::InputReader;
use serde_json::{Map, json};

use super::Opened;
use crate::Exit;
use crate::output::{Format, Listing, Out};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node that has the gate
    node: String,
}

/// As of the node's last success, so that these rows and its output make up its input. The last job of a
/// partitioned node speaks for one partition only, so there it goes by the standing verdicts.
pub(crate) fn list(opened: &Opened, args: &Args, format: Format, out: &mut Out) -> Result<Exit> {
    let name = args.node.as_str();
    let node = opened.node(name)?;
    let gates = node
        .inputs
        .iter()
        .filter_map(|input| Some((input, input.gate.as_ref()?)));
    let gates: Vec<_> = gates
        .filter(|(_, gate)| gate.on_failure == OnFailure::Quarantine)
        .collect();
    ensure!(
        !gates.is_empty(),
        "{name} has no gate with `on_failure: quarantine`"
    );
    let (job, _) = opened.last_success(name)?;
    let survey = opened.survey()?;
    let open = |dataset: &String| -> Result<InputReader> {
        let version = job.spec.inputs.get(dataset).with_context(|| {
            format!("{name} has not run with this gate yet; try `plimsoll run`")
        })?;
        let version = if node.builds().is_some() {
            survey.state(dataset).version
        } else {
            *version
        };
        Ok(InputReader::open(opened.store()?, dataset, version)?)
    };
    let inputs = gates
        .iter()
        .map(|(input, gate)| {
            Ok((
                open(&input.dataset)?,
                open(&gate.check)?,
                survey.first_read(node, input),
            ))
        })
        .collect::<Result<Vec<_>>>()?;

    // A CSV file is for fixing the rows, so it has their cells too.
    let mut columns: Vec<&str> = Vec::new();
    for (_, column) in inputs
        .iter()
        .flat_map(|(rows, ..)| rows.schema().current_columns())
        .filter(|_| format == Format::Csv)
    {
        columns.extend((!columns.contains(&column.name.as_str())).then_some(column.name.as_str()));
    }
    let header = if format == Format::Csv {
        ["_dataset", "_key", "_reasons"]
    } else {
        ["dataset", "key", "reasons"]
    };
    let mut listing = Listing::new(out, format, "rows", &[&header, &columns[..]].concat())?;
    for (rows, verdicts, first_read) in &inputs {
        for page in verdicts.pages() {
            let failing: Vec<_> = page?
                .into_iter()
                .filter(|verdict| Standing::of(&verdict.row) != Standing::Passes)
                .collect();
            let keys: Vec<_> = failing.iter().map(|verdict| verdict.key.clone()).collect();
            for (verdict, row) in failing.iter().zip(rows.get(&keys)?) {
                let (row, judged) = (row.unwrap_or_default(), Verdict::from_row(&verdict.row)?);
                if judged
                    .partition
                    .zip(*first_read)
                    .is_some_and(|(start, first)| start < first)
                {
                    continue;
                }
                let (reasons, mut findings) = (judged.reasons(), judged.findings);
                findings.retain(Finding::holds_back);
                let values: Map<_, _> = rows
                    .schema()
                    .current_columns()
                    .map(|(place, column)| (column.name.clone(), row.cell(place).into()))
                    .collect();
                let is_checked = Standing::of(&verdict.row) != Standing::Unchecked;
                let own = columns.iter().map(|&column| {
                    values
                        .get(column)
                        .and_then(|value| value.as_str())
                        .unwrap_or_default()
                });
                let cells: Vec<_> = [rows.name(), &verdict.key, &reasons]
                    .into_iter()
                    .chain(own)
                    .collect();
                let findings: Vec<_> = findings
                    .iter()
                    .map(|finding| FindingReport::new(rows.name(), &verdict.key, finding))
                    .collect();
                let as_json = json!({
                    "dataset": rows.name(),
                    "key": verdict.key,
                    "values": values,
                    "checked": is_checked,
                    "reasons": findings,
                });
                listing.row(&cells, &as_json)?;
            }
        }
    }
    listing.finish().map(|()| Exit::Fine)
}
