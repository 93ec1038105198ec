//! Reads the state of a scratch project, in forms that are short to assert on.
//!
//! No method here runs a job or moves the clock.

use plimsoll_contract::{Entity, Finding, Record, Verdict};
use plimsoll_handler::InputReader;
use plimsoll_operations::Survey;
use plimsoll_quality::status::{self, CheckStatus};
use plimsoll_quality::{RESULTS, is_retraction};
use plimsoll_runtime::{Plan, RowStatus};
use plimsoll_store::RecordQuery;
use serde_json::Value;

use crate::{Scratch, block_on};

impl Scratch {
    /// Returns what is due and what waits.
    pub fn survey(&self) -> Plan {
        block_on(self.runner().survey()).unwrap()
    }

    /// Returns the entry point to what an operator can ask and order.
    pub fn operations(&self) -> Survey {
        let opened = self.open();
        let now = opened.clock.now();
        Survey::new(opened.project, Some(opened.store), self.survey(), now)
    }

    /// Returns each row of a dataset, with its cells joined by commas.
    pub fn rows(&self, dataset: &str) -> Vec<String> {
        let reader = self.reader(dataset);
        let mut rows = Vec::new();
        for entity in entities(&reader) {
            let columns = reader.schema().current_columns();
            let cells: Vec<&str> = columns
                .map(|(index, _)| entity.row.cell(index).unwrap_or_default())
                .collect();
            rows.push(cells.join(","));
        }
        rows
    }

    /// Returns a dataset's columns, as in `id integer, note ?`. A `?` is a type that is not known.
    pub fn columns(&self, dataset: &str) -> String {
        let store = self.store();
        let version = store.node(dataset).unwrap().version;
        let schema = store.dataset(dataset, version).unwrap().schema;
        let columns: Vec<String> = schema
            .current_columns()
            .map(|(_, column)| match &column.kind {
                Some(kind) => format!("{} {kind}", column.name),
                None => format!("{} ?", column.name),
            })
            .collect();
        columns.join(", ")
    }

    /// Returns what has become of a row on each edge above `node`, with the nearest edge first.
    pub fn fates(&self, node: &str, key: &str) -> Vec<RowStatus> {
        let opened = self.open();
        let plan = self.survey();
        let passages = plan
            .trace(&opened.project, &*opened.store, node, key)
            .unwrap();
        passages.iter().map(|passage| passage.fate).collect()
    }

    /// Returns a check's pass rates, and how its sync and its scan stand.
    pub fn status(&self, check: &str) -> CheckStatus {
        let opened = self.open();
        let status = status::check_status(&opened.project, Some(&*opened.store), check);
        status.unwrap().unwrap()
    }

    /// Returns a check's current findings, each after the key of its row.
    pub fn findings(&self, check: &str) -> Vec<(String, Finding)> {
        let mut findings = Vec::new();
        for entity in entities(&self.reader(check)) {
            for finding in Verdict::from_row(&entity.row).unwrap().findings {
                findings.push((entity.key.clone(), finding));
            }
        }
        findings
    }

    /// Returns each of a check's current findings as `KEY RULE VALUE`.
    pub fn finding_lines(&self, check: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, finding) in self.findings(check) {
            let value = finding.value_text.unwrap_or_default();
            lines.push(format!("{key} {} {value}", finding.rule).trim().to_owned());
        }
        lines
    }

    /// Returns each entry of the historic queue as `CHECK STATUS`.
    pub fn scans(&self) -> Vec<String> {
        let scans = self.store().scans().unwrap();
        scans
            .iter()
            .map(|(check, scan)| format!("{check} {}", scan.status))
            .collect()
    }

    /// Returns the latest version of each record.
    pub fn records(&self) -> Vec<Record> {
        self.query_records(RecordQuery::default())
    }

    /// Returns every version of every record.
    pub fn record_history(&self) -> Vec<Record> {
        let mut query = RecordQuery::default();
        query.history = true;
        self.query_records(query)
    }

    /// Returns the rule results that stand, sorted.
    ///
    /// Each is `RULE KEY VALUE`, followed by ` < ID` for each record that caused it.
    pub fn results(&self) -> Vec<String> {
        let mut lines: Vec<String> = self
            .records()
            .iter()
            .filter(|record| record.container == RESULTS && !is_retraction(record))
            .map(result_line)
            .collect();
        lines.sort();
        lines
    }

    /// Opens the latest version of a dataset.
    fn reader(&self, dataset: &str) -> InputReader {
        let store = self.store();
        let version = store.node(dataset).unwrap().version;
        InputReader::open(store, dataset, version).unwrap()
    }

    fn query_records(&self, mut query: RecordQuery) -> Vec<Record> {
        query.limit = u32::MAX;
        let stored = self.store().records(&query).unwrap();
        stored.into_iter().map(|stored| stored.record).collect()
    }
}

fn entities(reader: &InputReader) -> Vec<Entity> {
    reader.pages().flat_map(Result::unwrap).collect()
}

fn result_line(record: &Record) -> String {
    let text = |name: &str| {
        let property = record.properties.get(name);
        property.and_then(Value::as_str).unwrap_or_default()
    };
    let rule = text("ruleId");
    let key = text("focusNode").rsplit('/').next().unwrap();
    let value = text("resultValue");

    let mut line = format!("{rule} {key} {value}").trim().to_owned();
    if let Some(causes) = record.properties.get("causedBy") {
        for cause in causes.as_array().unwrap() {
            line += &format!(" < {}", cause["externalId"].as_str().unwrap());
        }
    }
    line
}
