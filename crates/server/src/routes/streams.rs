//! The routes of the records protocol that describe a stream and write to it.
//!
//! This is the part of Cognite Data Fusion's protocol that `plimsoll-records` speaks. Every stream
//! is mutable, and is created by the first write to it.

use plimsoll_contract::Record;
use plimsoll_records::MAX_PAGE;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::stream_filter::Container;
use crate::api::{ApiRequest, Empty, Route, Routes};
use crate::error::{ApiError, Result};

const MAX_ID_CHARS: usize = 256;

pub(super) fn declare(routes: &mut Routes) {
    let summary = "Describe a stream of records";
    routes.add(Route::get("streams/{stream}", summary), describe);

    let summary = "Write records, exactly as `upsert` does";
    routes.add(Route::upload("streams/{stream}/records", summary), write);

    let summary = "Write up to 1,000 records: all of them, or none";
    let route = Route::upload("streams/{stream}/records/upsert", summary);
    routes.add(route, write);
}

fn describe(request: &ApiRequest, _: Empty, _: Empty) -> Result<Value> {
    Ok(json!({ "externalId": request.path_param("stream"), "type": "Mutable" }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Write")]
struct WriteRequest {
    items: Vec<NewRecord>,
}

/// A record to write. It replaces any with the same space and id.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Written")]
struct NewRecord {
    space: String,
    external_id: String,
    sources: [Properties; 1],
}

/// A record's properties, with the container that defines them.
#[derive(Deserialize, JsonSchema)]
struct Properties {
    source: Container,
    properties: Map<String, Value>,
}

impl NewRecord {
    fn into_record(self, stream: &str) -> Record {
        let [Properties { source, properties }] = self.sources;
        let mut record = Record::default();
        record.stream = stream.into();
        record.space = self.space;
        record.external_id = self.external_id;
        record.container = source.external_id;
        record.properties = properties;
        record
    }
}

fn write(request: &ApiRequest, _: Empty, body: WriteRequest) -> Result<Map<String, Value>> {
    let stream = request.path_param("stream");
    let items = body.items.into_iter();
    let records: Vec<Record> = items.map(|item| item.into_record(stream)).collect();
    if records.len() > MAX_PAGE as usize || !records.iter().all(has_valid_ids) {
        return Err(ApiError::bad_request(format!(
            "a write has at most {MAX_PAGE} items, and an id has 1 to {MAX_ID_CHARS} characters"
        )));
    }

    request.account().store.put_records(&records)?;
    Ok(Map::new())
}

fn has_valid_ids(record: &Record) -> bool {
    let ids = [
        &record.stream,
        &record.space,
        &record.external_id,
        &record.container,
    ];
    ids.iter()
        .all(|id| (1..=MAX_ID_CHARS).contains(&id.chars().count()))
}
