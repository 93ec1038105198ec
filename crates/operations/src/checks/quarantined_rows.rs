//! Lists the rows that a node's gates have held back: the operation behind `quarantine`.
//!
//! The rows are those of the node's last success, so that together with its output they make up its
//! input. The last job of a partitioned node has read only one partition, so for such a node the
//! list follows the checks' current verdicts instead.

use plimsoll_contract::{Entity, Finding, Job, Row, Timestamp, Verdict, VerdictStatus};
use plimsoll_graph::{Node, OnFailure};
use plimsoll_handler::InputReader;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::Result;
use crate::{FindingReport, OperationError, Survey, Workspace};

/// The rows that a node's gates have held back. They are read a page at a time.
pub struct QuarantinedRows {
    inputs: Vec<GatedInput>,
}

/// A row that a gate has held back.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QuarantinedRow {
    /// The dataset that has the row.
    pub dataset: String,
    /// The row's key.
    pub key: String,
    /// The row's cells by column name, each as text or null.
    pub values: Map<String, Value>,
    /// Whether the check validated the row. A gate also holds back rows that have no verdict.
    pub checked: bool,
    /// The findings for which the row is held back.
    pub reasons: Vec<FindingReport>,
    /// Why the row is held back, in one line of text.
    #[serde(skip)]
    pub summary: String,
}

/// An input with a quarantine gate.
struct GatedInput {
    rows: InputReader,
    verdicts: InputReader,
    /// The start of the first partition that the node reads, if it skips earlier ones.
    first_read: Option<Timestamp>,
}

impl Workspace {
    /// Opens the rows that the quarantine gates of a node have held back.
    pub fn quarantined_rows(&self, name: &str) -> Result<QuarantinedRows> {
        let node = self.node(name)?;
        let mut gated_inputs = Vec::new();
        for input in &node.inputs {
            if let Some(gate) = &input.gate
                && gate.on_failure == OnFailure::Quarantine
            {
                gated_inputs.push((input, gate));
            }
        }
        if gated_inputs.is_empty() {
            return Err(OperationError::Invalid(format!(
                "{name} has no gate with `on_failure: quarantine`"
            )));
        }

        let job = self.last_success(name)?.job;
        let survey = self.survey()?;
        let mut inputs = Vec::new();
        for (input, gate) in gated_inputs {
            inputs.push(GatedInput {
                rows: self.open_as_read(node, &job, &survey, &input.dataset)?,
                verdicts: self.open_as_read(node, &job, &survey, &gate.check)?,
                first_read: survey.first_read(node, input),
            });
        }
        Ok(QuarantinedRows { inputs })
    }

    /// Opens the version of `dataset` that the present output of `node` was made from.
    fn open_as_read(
        &self,
        node: &Node,
        last_success: &Job,
        survey: &Survey,
        dataset: &str,
    ) -> Result<InputReader> {
        let Some(&version_read) = last_success.spec.inputs.get(dataset) else {
            return Err(OperationError::Conflict(format!(
                "{} has not run with this gate yet; try `plimsoll run`",
                node.name
            )));
        };
        let is_partitioned = node.job_partitioning().is_some();
        let version = if is_partitioned {
            survey.state(dataset).version
        } else {
            version_read
        };
        Ok(InputReader::open(self.store()?, dataset, version)?)
    }
}

impl QuarantinedRows {
    /// Returns the columns of all gated inputs, each name once.
    pub fn column_names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for input in &self.inputs {
            for (_, column) in input.rows.schema().current_columns() {
                if !names.contains(&column.name.as_str()) {
                    names.push(column.name.as_str());
                }
            }
        }
        names
    }

    /// Calls `visit` with each row, input by input and in order of the keys. It stops at the
    /// first error.
    pub fn try_for_each<E: From<OperationError>>(
        &self,
        mut visit: impl FnMut(QuarantinedRow) -> Result<(), E>,
    ) -> Result<(), E> {
        for input in &self.inputs {
            for page in input.verdicts.pages() {
                let verdicts = page.map_err(OperationError::from)?;
                for row in input.held_rows(verdicts)? {
                    visit(row)?;
                }
            }
        }
        Ok(())
    }
}

impl GatedInput {
    /// Returns the rows that one page of verdicts holds back.
    fn held_rows(&self, mut verdicts: Vec<Entity>) -> Result<Vec<QuarantinedRow>> {
        verdicts.retain(|verdict| VerdictStatus::from_row(&verdict.row) != VerdictStatus::Passes);
        let keys: Vec<String> = verdicts.iter().map(|verdict| verdict.key.clone()).collect();
        let rows = self.rows.get(&keys)?;

        let dataset = self.rows.name();
        let mut held = Vec::new();
        for (stored, row) in verdicts.into_iter().zip(rows) {
            let verdict = Verdict::from_row(&stored.row)?;
            if self.is_in_skipped_partition(&verdict) {
                continue;
            }
            let reasons = verdict
                .findings
                .iter()
                .filter(|finding| Finding::is_blocking(finding))
                .map(|finding| FindingReport::new(dataset, &stored.key, finding))
                .collect();
            held.push(QuarantinedRow {
                dataset: dataset.into(),
                values: self.cells_by_name(&row.unwrap_or_default()),
                checked: VerdictStatus::from_row(&stored.row) != VerdictStatus::Unchecked,
                key: stored.key,
                reasons,
                summary: verdict.reasons(),
            });
        }
        Ok(held)
    }

    fn is_in_skipped_partition(&self, verdict: &Verdict) -> bool {
        match (verdict.partition, self.first_read) {
            (Some(partition_start), Some(first_read)) => partition_start < first_read,
            _ => false,
        }
    }

    fn cells_by_name(&self, row: &Row) -> Map<String, Value> {
        let columns = self.rows.schema().current_columns();
        columns
            .map(|(index, column)| (column.name.clone(), row.cell(index).into()))
            .collect()
    }
}
