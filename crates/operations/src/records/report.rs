//! Records, and what caused them.

use std::collections::BTreeSet;

use plimsoll_contract::Record;
use plimsoll_quality::is_retraction;
use plimsoll_store::{RecordQuery, Store, StoredRecord};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::OperationError;
use crate::error::Result;

/// A lineage has no more records than this.
const MAX_CAUSES: usize = 100_000;

/// A record.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RecordReport {
    /// The space that its id is in.
    pub space: String,
    /// Its id.
    pub external_id: String,
    /// Its stream.
    pub stream: String,
    /// What kind of record it is.
    pub container: String,
    /// When it was committed, in milliseconds since 1970.
    pub last_updated_time: i64,
    /// What it comes to.
    pub state: RecordState,
    /// Its properties.
    pub properties: Map<String, Value>,
}

/// What a record comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RecordState {
    /// It is a rule's result, or some other record, that holds.
    Live,
    /// The result of its id does not hold any more.
    Retracted,
    /// Its row has no finding.
    Passed,
    /// Its row has findings, none of which is a violation.
    Warning,
    /// Its row has a violation.
    Failed,
    /// Its row is deleted.
    Deleted,
    /// Its row is outside what the check validates.
    NotChecked,
}

impl RecordState {
    fn of(record: &Record) -> Self {
        if is_retraction(record) {
            return Self::Retracted;
        }
        let property = |name: &str| record.properties.get(name).unwrap_or(&Value::Null);
        let has_findings = property("resultSeverity")
            .as_array()
            .is_some_and(|all| !all.is_empty());
        match (
            property("passedValidation").as_bool(),
            property("validationReport")["summary"].as_str(),
        ) {
            (Some(false), _) => Self::Failed,
            (Some(true), _) if has_findings => Self::Warning,
            (_, Some("Deleted")) => Self::Deleted,
            (Some(true), _) => Self::Passed,
            (None, Some(_)) => Self::NotChecked,
            (None, None) => Self::Live,
        }
    }
}

impl RecordReport {
    /// The report of a record.
    pub fn of(StoredRecord { record, at, .. }: StoredRecord) -> Self {
        let state = RecordState::of(&record);
        let Record {
            space,
            external_id,
            stream,
            container,
            properties,
            ..
        } = record;
        Self {
            space,
            external_id,
            stream,
            container,
            last_updated_time: at.as_millisecond(),
            state,
            properties,
        }
    }

    /// The ids of the records that caused it.
    pub fn causes(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.properties
            .get("causedBy")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(|own| own["externalId"].as_str())
    }
}

/// A record, and all that caused it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Lineage {
    /// The record first, and then its causes, nearest first.
    pub items: Vec<RecordReport>,
    /// The ids of the causes that are not here.
    pub missing: Vec<String>,
}

impl Lineage {
    /// Of the record with an id.
    pub fn of(store: Option<&dyn Store>, id: &str) -> Result<Self> {
        let (mut items, mut asked, mut query) = (
            Vec::new(),
            BTreeSet::from([id.to_owned()]),
            RecordQuery::default(),
        );
        (query.external_ids, query.limit) = (vec![id.into()], MAX_CAUSES as u32);
        while let Some(store) =
            store.filter(|_| !query.external_ids.is_empty() && items.len() < MAX_CAUSES)
        {
            let level = Vec::from_iter(store.records(&query)?.into_iter().map(RecordReport::of));
            query.external_ids = level
                .iter()
                .flat_map(RecordReport::causes)
                .map(String::from)
                .filter(|id| asked.insert(id.clone()))
                .collect();
            items.extend(level);
        }
        if items.is_empty() {
            return Err(OperationError::NotFound(format!(
                "there is no record `{id}`; `plimsoll records` lists them"
            )));
        }
        items
            .iter()
            .for_each(|item| _ = asked.remove(&item.external_id));
        Ok(Self {
            items,
            missing: asked.into_iter().collect(),
        })
    }
}
