//! A record as it is shown, and its lineage: the records that caused it, at any distance.

use std::collections::BTreeSet;

use plimsoll_contract::Record;
use plimsoll_quality::is_retraction;
use plimsoll_store::{RecordQuery, Store, StoredRecord};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::OperationError;
use crate::error::Result;

/// A lineage is followed no further once it has this many records.
const MAX_LINEAGE_RECORDS: usize = 100_000;

/// A record, such as a row's validation result or the result of a rule.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordReport {
    /// The space within which the record's id is unique.
    pub space: String,
    /// The record's id.
    pub external_id: String,
    /// The stream that the record is in.
    pub stream: String,
    /// The container that defines the record's properties, such as `RuleEngineResult`.
    pub container: String,
    /// When the record was committed, in milliseconds since 1970.
    pub last_updated_time: i64,
    /// A summary of what the record says.
    pub state: RecordState,
    /// The record's properties, by name.
    pub properties: Map<String, Value>,
}

impl RecordReport {
    /// Returns the ids of the records that directly caused this one.
    pub fn causes(&self) -> impl DoubleEndedIterator<Item = &str> {
        let causes = self.properties.get("causedBy").and_then(Value::as_array);
        let causes = causes.into_iter().flatten();
        causes.filter_map(|cause| cause["externalId"].as_str())
    }
}

impl From<StoredRecord> for RecordReport {
    fn from(stored: StoredRecord) -> Self {
        let record = stored.record;
        let state = RecordState::classify(&record);
        Self {
            space: record.space,
            external_id: record.external_id,
            stream: record.stream,
            container: record.container,
            last_updated_time: stored.at.as_millisecond(),
            state,
            properties: record.properties,
        }
    }
}

/// A summary of what a record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RecordState {
    /// The record is a rule's result that still holds, or any record that is not about validation.
    Live,
    /// The record withdraws an earlier result with the same id.
    Retracted,
    /// The record's row has no finding.
    Passed,
    /// The record's row has findings, none of which is a violation.
    Warning,
    /// The record's row has a violation.
    Failed,
    /// The record's row has been deleted.
    Deleted,
    /// The record's row is outside what the check validates.
    NotChecked,
}

impl RecordState {
    fn classify(record: &Record) -> Self {
        if is_retraction(record) {
            return Self::Retracted;
        }

        let property = |name: &str| record.properties.get(name).unwrap_or(&Value::Null);
        let severities = property("resultSeverity").as_array();
        let has_findings = severities.is_some_and(|severities| !severities.is_empty());
        let has_passed = property("passedValidation").as_bool();
        let summary = property("validationReport")["summary"].as_str();

        match (has_passed, summary) {
            (Some(false), _) => Self::Failed,
            (Some(true), _) if has_findings => Self::Warning,
            (_, Some("Deleted")) => Self::Deleted,
            (Some(true), _) => Self::Passed,
            (None, Some(_)) => Self::NotChecked,
            (None, None) => Self::Live,
        }
    }
}

/// A record, with all records that caused it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Lineage {
    /// The record itself, and then its causes, nearest first.
    pub items: Vec<RecordReport>,
    /// The ids of the causes that are not in `items`, such as those that another system stores.
    pub missing: Vec<String>,
}

impl Lineage {
    /// Follows the causes of the record with this id, breadth first. For a project that has never
    /// run, `store` is `None`.
    pub fn trace(store: Option<&dyn Store>, id: &str) -> Result<Self> {
        let not_found = || {
            OperationError::NotFound(format!(
                "there is no record `{id}`; `plimsoll records` lists them"
            ))
        };
        let store = store.ok_or_else(not_found)?;

        let mut items = Vec::new();
        let mut wanted_ids = BTreeSet::from([id.to_owned()]);
        let mut query = RecordQuery::default();
        query.external_ids = vec![id.into()];
        query.limit = MAX_LINEAGE_RECORDS as u32;
        while !query.external_ids.is_empty() && items.len() < MAX_LINEAGE_RECORDS {
            let records = store.records(&query)?;
            query.external_ids.clear();
            for stored in records {
                let record = RecordReport::from(stored);
                for cause in record.causes() {
                    if wanted_ids.insert(cause.into()) {
                        query.external_ids.push(cause.into());
                    }
                }
                items.push(record);
            }
        }
        if items.is_empty() {
            return Err(not_found());
        }

        for item in &items {
            wanted_ids.remove(&item.external_id);
        }
        Ok(Self {
            items,
            missing: wanted_ids.into_iter().collect(),
        })
    }
}
