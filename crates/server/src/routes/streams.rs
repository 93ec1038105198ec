//! The records protocol, as `plimsoll-records` speaks it. Every stream is mutable, and is made by its first write.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_contract::Record;
use plimsoll_records::{Item, MAX_PAGE, Records, Selection, Source, Start};
use plimsoll_store::StoreRecords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::filter::{Bounds, Container, Filter, Property};
use crate::api::{Call, Limit, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

const MAX_ID_CHARS: usize = 256;
/// A sync gives what it has after so many pages of the store, so that no request takes long.
const MAX_SEARCHED: usize = 20;
const ORDER: [&str; 3] = ["lastUpdatedTime", "space", "externalId"];

pub(super) fn declare(routes: &mut Routes) {
    routes.add(
        Route::get("streams/{stream}", "A stream of records"),
        |call, Nothing {}, Nothing {}| {
            Ok(json!({ "externalId": call.param("stream"), "type": "Mutable" }))
        },
    );
    routes.add(
        Route::upload(
            "streams/{stream}/records",
            "Write records; the same as upsert",
            &[],
        ),
        write,
    );
    routes.add(
        Route::upload(
            "streams/{stream}/records/upsert",
            "Write up to 1,000 records, all or none",
            &[],
        ),
        write,
    );
    routes.add(
        Route::ask(
            "streams/{stream}/records/sync",
            "Records in the order of their commits, from a cursor",
        ),
        sync,
    );
    routes.add(
        Route::ask(
            "streams/{stream}/records/filter",
            "Records from a time, sorted by time, space and id",
        ),
        filter,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Write {
    items: Vec<Written>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Written {
    space: String,
    external_id: String,
    sources: [Properties; 1],
}

#[derive(Deserialize, JsonSchema)]
struct Properties {
    source: Container,
    properties: Map<String, Value>,
}

fn write(call: &Call, _: Nothing, Write { items }: Write) -> Result<Map<String, Value>> {
    let is_id = |text: &str| (1..=MAX_ID_CHARS).contains(&text.chars().count());
    let is_named = |own: &Written| {
        [
            call.param("stream"),
            &own.space,
            &own.external_id,
            &own.sources[0].source.external_id,
        ]
        .into_iter()
        .all(is_id)
    };
    if items.len() > MAX_PAGE as usize || !items.iter().all(is_named) {
        return Err(Problem::invalid(format!(
            "a write has at most {MAX_PAGE} items, and an id has 1 to {MAX_ID_CHARS} characters"
        )));
    }
    let record = |Written {
                      space,
                      external_id,
                      sources: [own],
                  }| {
        let mut record = Record::default();
        (record.stream, record.space, record.external_id) =
            (call.param("stream").into(), space, external_id);
        (record.container, record.properties) = (own.source.external_id, own.properties);
        record
    };
    call.account()
        .store
        .put_records(&Vec::from_iter(items.into_iter().map(record)))?;
    Ok(Map::new())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Read {
    /// All of its properties are given.
    sources: [Wanted; 1],
    filter: Option<Filter>,
    #[serde(default)]
    limit: Limit,
    /// For a sync.
    cursor: Option<String>,
    /// For a sync without a cursor, such as `7d-ago`.
    initialize_cursor: Option<String>,
    /// For a filter, in milliseconds since 1970.
    last_updated_time: Option<Bounds>,
    /// For a filter: `lastUpdatedTime`, `space` and `externalId`, ascending, or the first of those.
    sort: Option<Vec<Sort>>,
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    source: Container,
}

#[derive(Deserialize, JsonSchema)]
struct Sort {
    property: Property,
    direction: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RecordPage {
    /// Each has `space`, `externalId`, `lastUpdatedTime`, `status`, and `properties` by space and container.
    items: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_next: Option<bool>,
}

impl Read {
    fn open(&self, call: &Call) -> (StoreRecords, Selection) {
        let (account, Container { space, external_id }) = (call.account(), &self.sources[0].source);
        (
            StoreRecords::new(Arc::clone(&account.store), Arc::clone(&account.clock)),
            Selection::new(Source::new(call.param("stream"), space, external_id)),
        )
    }

    fn wants(&self, item: &Item) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|filter| filter.passes(item))
    }

    fn wire(
        &self,
        Item {
            record, updated_ms, ..
        }: Item,
    ) -> Value {
        let properties =
            json!({ &self.sources[0].source.space: { record.container: record.properties } });
        json!({ "space": record.space, "externalId": record.external_id, "lastUpdatedTime": updated_ms, "status": "created", "properties": properties })
    }
}

fn sync(call: &Call, _: Nothing, read: Read) -> Result<RecordPage> {
    let mut start = match (&read.cursor, &read.initialize_cursor) {
        (Some(cursor), _) => Start::Cursor(cursor.clone()),
        (_, Some(ago)) => Start::Ago(ago.parse().map_err(Problem::invalid)?),
        _ => {
            return Err(Problem::invalid(
                "a sync needs `cursor` or `initializeCursor`",
            ));
        }
    };
    let ((client, selection), mut reply) = (
        read.open(call),
        RecordPage {
            items: Vec::new(),
            next_cursor: None,
            has_next: None,
        },
    );
    for _ in 0..MAX_SEARCHED {
        let page = client.sync(&selection, &start, read.limit.0 - reply.items.len() as u32)?;
        reply.items.extend(
            page.items
                .into_iter()
                .filter(|item| read.wants(item))
                .map(|item| read.wire(item)),
        );
        (reply.next_cursor, reply.has_next, start) = (
            Some(page.cursor.clone()),
            Some(page.has_next),
            Start::Cursor(page.cursor),
        );
        if !page.has_next || reply.items.len() == read.limit.0 as usize {
            break;
        }
    }
    Ok(reply)
}

/// The store has them by time, so only those of the page's last time need to be read beyond it.
fn filter(call: &Call, _: Nothing, read: Read) -> Result<RecordPage> {
    let sort = read.sort.as_deref().unwrap_or_default();
    if sort.len() > ORDER.len()
        || sort.iter().zip(ORDER).any(|(own, name)| {
            own.property.0 != [name] || own.direction.as_ref().is_some_and(|own| own != "ascending")
        })
    {
        return Err(Problem::invalid(
            "records are sorted only by lastUpdatedTime, space and externalId, ascending",
        ));
    }
    let bounds = read
        .last_updated_time
        .as_ref()
        .and_then(|own| Some((own, own.gte.as_ref().or(own.gt.as_ref())?.as_i64()?)));
    let (bounds, since) = bounds.ok_or_else(|| {
        Problem::invalid("`lastUpdatedTime` needs `gte` or `gt`, in milliseconds")
    })?;
    let ((client, selection), limit, mut cursor, mut first) = (
        read.open(call),
        read.limit.0 as usize,
        None,
        BTreeMap::new(),
    );
    loop {
        let page = client.filter(&selection, since, cursor.as_deref(), MAX_PAGE)?;
        let reached = page.items.last().map(|item| item.updated_ms);
        for item in page
            .items
            .into_iter()
            .filter(|item| bounds.hold(&item.updated_ms.into()) && read.wants(item))
        {
            first.insert(
                (
                    item.updated_ms,
                    item.record.space.clone(),
                    item.record.external_id.clone(),
                ),
                item,
            );
            if first.len() > limit {
                first.pop_last();
            }
        }
        if !page.has_next
            || first.len() == limit && first.keys().next_back().map(|key| key.0) < reached
        {
            return Ok(RecordPage {
                items: first.into_values().map(|item| read.wire(item)).collect(),
                next_cursor: None,
                has_next: None,
            });
        }
        cursor = Some(page.cursor);
    }
}
