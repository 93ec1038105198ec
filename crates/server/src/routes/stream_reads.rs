//! The routes of Cognite Data Fusion's records protocol that read a stream.
//!
//! A *sync* gives records in the order of their commits, and continues from a cursor. A *filter*
//! gives the first records from a time on, and has no cursor: its caller moves the time forward.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_records::{Item, MAX_PAGE, Records, Selection, Source, Start};
use plimsoll_store::StoreRecords;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::stream_filter::{Bounds, Container, Filter, Property};
use crate::api::{ApiRequest, Empty, PageSize, Route, Routes};
use crate::error::{ApiError, Result};

/// A sync answers with what it has after this many pages of the store, so that a filter which
/// matches little cannot make a request take long.
const MAX_STORE_PAGES_PER_SYNC: usize = 20;

/// The only order in which a filter can sort.
const SORT_ORDER: [&str; 3] = ["lastUpdatedTime", "space", "externalId"];

pub(super) fn declare(routes: &mut Routes) {
    let summary = "Read records in the order of their commits, from a cursor";
    let route = Route::search("streams/{stream}/records/sync", summary);
    routes.add(route, sync);

    let summary = "Read records from a time on, sorted by time, space and id";
    let route = Route::search("streams/{stream}/records/filter", summary);
    routes.add(route, filter);
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Read")]
struct ReadRequest {
    /// The container to read. The answer has all of its properties.
    sources: [ReadSource; 1],
    filter: Option<Filter>,
    #[serde(default)]
    limit: PageSize,
    /// For a sync: the `nextCursor` of the previous page.
    cursor: Option<String>,
    /// For a sync without a cursor: how long ago to start, such as `7d-ago`.
    initialize_cursor: Option<String>,
    /// For a filter: the range of times, in milliseconds since 1970.
    last_updated_time: Option<Bounds>,
    /// For a filter: `lastUpdatedTime`, `space` and `externalId`, ascending. Later ones may be
    /// left out.
    sort: Option<Vec<Sort>>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Wanted")]
struct ReadSource {
    source: Container,
}

#[derive(Deserialize, JsonSchema)]
struct Sort {
    property: Property,
    direction: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RecordPage {
    /// Each record has `space`, `externalId`, `lastUpdatedTime`, `status`, and `properties` by
    /// space and container.
    items: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_next: Option<bool>,
}

fn sync(request: &ApiRequest, _: Empty, read: ReadRequest) -> Result<RecordPage> {
    let mut start = read.sync_start()?;
    let client = store_client(request);
    let selection = read.selection(request);

    let mut reply = RecordPage::default();
    for _ in 0..MAX_STORE_PAGES_PER_SYNC {
        let remaining_count = read.limit.get() - reply.items.len();
        let page = client.sync(&selection, &start, remaining_count as u32)?;
        for item in page.items {
            if read.matches(&item) {
                reply.items.push(read.encode(item));
            }
        }
        reply.next_cursor = Some(page.cursor.clone());
        reply.has_next = Some(page.has_next);
        if !page.has_next || reply.items.len() == read.limit.get() {
            break;
        }
        start = Start::Cursor(page.cursor);
    }
    Ok(reply)
}

/// A record's position in [`SORT_ORDER`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    updated_ms: i64,
    space: String,
    external_id: String,
}

fn filter(request: &ApiRequest, _: Empty, read: ReadRequest) -> Result<RecordPage> {
    read.check_sort_order()?;
    let (time_bounds, since_ms) = read.time_bounds()?;
    let client = store_client(request);
    let selection = read.selection(request);
    let limit = read.limit.get();

    // The store sorts by time alone. So this keeps the first records so far, and reads on until
    // the store has passed the time of the last of them.
    let mut first_records = BTreeMap::new();
    let mut cursor = None;
    loop {
        let page = client.filter(&selection, since_ms, cursor.as_deref(), MAX_PAGE)?;
        let last_read_ms = page.items.last().map(|item| item.updated_ms);
        for item in page.items {
            if !time_bounds.contains(&item.updated_ms.into()) || !read.matches(&item) {
                continue;
            }
            let key = SortKey {
                updated_ms: item.updated_ms,
                space: item.record.space.clone(),
                external_id: item.record.external_id.clone(),
            };
            first_records.insert(key, item);
            if first_records.len() > limit {
                first_records.pop_last();
            }
        }

        let last_kept_ms = first_records.keys().next_back().map(|key| key.updated_ms);
        let is_final = first_records.len() == limit && last_kept_ms < last_read_ms;
        if is_final || !page.has_next {
            break;
        }
        cursor = Some(page.cursor);
    }

    let items = first_records.into_values().map(|item| read.encode(item));
    Ok(RecordPage {
        items: items.collect(),
        ..RecordPage::default()
    })
}

fn store_client(request: &ApiRequest) -> StoreRecords {
    let account = request.account();
    StoreRecords::new(Arc::clone(&account.store), Arc::clone(&account.clock))
}

impl ReadRequest {
    fn container(&self) -> &Container {
        &self.sources[0].source
    }

    fn selection(&self, request: &ApiRequest) -> Selection {
        let stream = request.path_param("stream");
        let Container { space, external_id } = self.container();
        Selection::new(Source::new(stream, space, external_id))
    }

    fn sync_start(&self) -> Result<Start> {
        if let Some(cursor) = &self.cursor {
            return Ok(Start::Cursor(cursor.clone()));
        }
        let Some(ago) = &self.initialize_cursor else {
            return Err(ApiError::bad_request(
                "a sync needs `cursor` or `initializeCursor`",
            ));
        };
        Ok(Start::Ago(ago.parse().map_err(ApiError::bad_request)?))
    }

    fn check_sort_order(&self) -> Result<()> {
        let sorts = self.sort.as_deref().unwrap_or_default();
        let follows_order = sorts.iter().zip(SORT_ORDER).all(|(sort, name)| {
            let is_ascending = matches!(sort.direction.as_deref(), None | Some("ascending"));
            sort.property.0 == [name] && is_ascending
        });
        if sorts.len() > SORT_ORDER.len() || !follows_order {
            return Err(ApiError::bad_request(
                "records are sorted only by lastUpdatedTime, space and externalId, ascending",
            ));
        }
        Ok(())
    }

    /// Returns a filter's range of times, and its lower bound in milliseconds since 1970.
    fn time_bounds(&self) -> Result<(&Bounds, i64)> {
        if let Some(bounds) = &self.last_updated_time
            && let Some(since_ms) = bounds.lower().and_then(Value::as_i64)
        {
            return Ok((bounds, since_ms));
        }
        Err(ApiError::bad_request(
            "`lastUpdatedTime` needs `gte` or `gt`, in milliseconds",
        ))
    }

    fn matches(&self, item: &Item) -> bool {
        let filter = self.filter.as_ref();
        filter.is_none_or(|filter| filter.matches(item))
    }

    /// Returns a record as the protocol writes it.
    fn encode(&self, item: Item) -> Value {
        let record = item.record;
        json!({
            "space": record.space,
            "externalId": record.external_id,
            "lastUpdatedTime": item.updated_ms,
            "status": "created",
            "properties": { &self.container().space: { record.container: record.properties } },
        })
    }
}
