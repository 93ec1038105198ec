//! Reads pages of records from a server's `sync` and `filter` endpoints.
//!
//! `sync` has cursors of its own. `filter` has none, so its records are sorted, and a cursor is the
//! sort key of a page's last record, as a JSON array.

use std::collections::HashMap;

use plimsoll_contract::Record;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::error::TOO_SLOW;
use super::{Api, container_reference};
use crate::{Item, MAX_PAGE, Page, RecordsError, Selection, Source, Start};

/// The most values that the server takes in one `in` filter.
const MAX_LIST_VALUES: usize = 100;
/// The most values of one property. More would need more `in` filters than fit within the server's
/// limit of 100 nodes in a filter.
const MAX_PROPERTY_VALUES: usize = 10 * MAX_LIST_VALUES;
/// The properties that `filter` sorts by.
const SORT_PROPERTIES: [&str; 3] = ["lastUpdatedTime", "space", "externalId"];

/// A record's values of [`SORT_PROPERTIES`].
type SortKey = [Value; 3];

/// Implements [`Records::sync`](crate::Records::sync).
pub(super) fn sync(
    api: &Api,
    selection: &Selection,
    start: &Start,
    limit: u32,
) -> Result<Page, RecordsError> {
    let mut body = request_body(selection, None, limit)?;
    match start {
        Start::Ago(ago) => body["initializeCursor"] = ago.to_string().into(),
        Start::Cursor(cursor) => body["cursor"] = cursor.as_str().into(),
    }

    let page = fetch_page(api, &selection.source, "sync", body, None)?;
    let Some((cursor, has_next)) = page.next_cursor.zip(page.has_next) else {
        return Err(RecordsError::Refused(
            "the server's reply lacks `nextCursor` or `hasNext`; check the `url`".into(),
        ));
    };
    let items = into_items(page.items, &selection.source);
    Ok(Page::new(items, cursor, has_next))
}

/// Implements [`Records::filter`](crate::Records::filter).
pub(super) fn filter(
    api: &Api,
    selection: &Selection,
    since_ms: i64,
    after: Option<&str>,
    limit: u32,
) -> Result<Page, RecordsError> {
    let after = after.unwrap_or_default();
    let last_key = parse_cursor(after)?;
    let last_updated_ms = last_key.as_ref().and_then(|[time, ..]| time.as_i64());

    let mut body = request_body(selection, last_key.as_ref().map(sorts_after), limit)?;
    body["lastUpdatedTime"] = json!({ "gte": last_updated_ms.unwrap_or(since_ms) });
    body["sort"] = SORT_PROPERTIES
        .iter()
        .map(|property| json!({ "property": [property], "direction": "ascending" }))
        .collect();

    let page = fetch_page(api, &selection.source, "filter", body, Some(since_ms))?;
    let items = into_items(page.items, &selection.source);
    let cursor = match items.last() {
        Some(last) => {
            json!([last.updated_ms, last.record.space, last.record.external_id]).to_string()
        }
        None => after.into(),
    };
    // The server may cut a page short for its size, so only an empty page is the end.
    let has_next = !items.is_empty();
    Ok(Page::new(items, cursor, has_next))
}

/// Parses a cursor of [`filter`]. An empty one is the start.
fn parse_cursor(cursor: &str) -> Result<Option<SortKey>, RecordsError> {
    if cursor.is_empty() {
        return Ok(None);
    }
    let key = serde_json::from_str(cursor)
        .map_err(|error| RecordsError::CursorExpired(error.to_string()))?;
    Ok(Some(key))
}

/// Returns the condition that a record sorts after `key`: it has a greater value of some sort
/// property, and equal values of those before that one.
fn sorts_after(key: &SortKey) -> Value {
    let mut alternatives = Vec::new();
    let mut equal_so_far = Vec::new();
    for (property, value) in SORT_PROPERTIES.iter().zip(key) {
        let mut conditions = equal_so_far.clone();
        conditions.push(json!({ "range": { "property": [property], "gt": value } }));
        alternatives.push(json!({ "and": conditions }));
        equal_so_far.push(json!({ "equals": { "property": [property], "value": value } }));
    }
    json!({ "or": alternatives })
}

/// Returns the part of a request that `sync` and `filter` share.
fn request_body(
    selection: &Selection,
    extra_condition: Option<Value>,
    limit: u32,
) -> Result<Value, RecordsError> {
    let container = container_reference(&selection.source);
    let mut conditions = vec![json!({ "hasData": [container] })];
    for (property, values) in selection.filter.conditions() {
        conditions.push(has_any_of(&selection.source, property, &values)?);
    }
    conditions.extend(extra_condition);
    Ok(json!({
        "filter": { "and": conditions },
        "sources": [{ "source": container, "properties": ["*"] }],
        "limit": limit.clamp(1, MAX_PAGE),
    }))
}

/// Returns the condition that a property has one of these values.
fn has_any_of(source: &Source, property: &str, values: &[Value]) -> Result<Value, RecordsError> {
    if values.len() > MAX_PROPERTY_VALUES {
        return Err(RecordsError::Refused(format!(
            "a filter takes at most {MAX_PROPERTY_VALUES} values of `{property}`; split the \
             listener"
        )));
    }
    let path = [&source.space, &source.container, property];
    let mut lists: Vec<Value> = values
        .chunks(MAX_LIST_VALUES)
        .map(|chunk| json!({ "in": { "property": path, "values": chunk } }))
        .collect();
    if lists.len() == 1 {
        Ok(lists.remove(0))
    } else {
        Ok(json!({ "or": lists }))
    }
}

/// Posts a query, and halves its limit for as long as the server is too slow. `since_ms` is the
/// start of a filter's window, for the error if that is refused.
fn fetch_page(
    api: &Api,
    source: &Source,
    endpoint: &str,
    mut body: Value,
    since_ms: Option<i64>,
) -> Result<WirePage, RecordsError> {
    let path = ["streams", &source.stream, "records", endpoint];
    let reply = loop {
        let limit = body["limit"].as_u64().unwrap_or(1);
        match api.post(&path, &body) {
            Ok(reply) => break reply,
            Err(error) if error.status() == TOO_SLOW && limit > 1 => {
                body["limit"] = limit.div_ceil(2).into();
            }
            Err(error) => return Err(error.to_records_error(source, since_ms)),
        }
    };
    WirePage::deserialize(reply).map_err(|error| {
        RecordsError::Refused(format!(
            "the server's reply is not a page of records ({error}); check the `url`"
        ))
    })
}

/// A page as the server sends it. Only that of `sync` has a cursor.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with `items`")]
struct WirePage {
    items: Vec<WireItem>,
    next_cursor: Option<String>,
    has_next: Option<bool>,
}

/// A record as the server sends it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireItem {
    space: String,
    external_id: String,
    last_updated_time: i64,
    status: Option<String>,
    /// The record's properties, by the space and then the id of their container.
    #[serde(default)]
    properties: HashMap<String, HashMap<String, Map<String, Value>>>,
}

fn into_items(items: Vec<WireItem>, source: &Source) -> Vec<Item> {
    let items = items.into_iter();
    items.map(|item| item.into_item(source)).collect()
}

impl WireItem {
    fn into_item(mut self, source: &Source) -> Item {
        let mut containers = self.properties.remove(&source.space).unwrap_or_default();
        let mut record = Record::default();
        record.stream = source.stream.clone();
        record.container = source.container.clone();
        record.space = self.space;
        record.external_id = self.external_id;
        record.properties = containers.remove(&source.container).unwrap_or_default();
        Item {
            record,
            updated_ms: self.last_updated_time,
            is_deleted: self.status.as_deref() == Some("deleted"),
        }
    }
}
