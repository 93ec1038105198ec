//! The routes that let people browse the records of all streams. Programs use Cognite Data Fusion's
//! records protocol, under `streams/`.

use plimsoll_operations::{Lineage, RecordReport};
use plimsoll_store::{RecordPosition, RecordQuery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{ApiRequest, Empty, PageSize, Route, Routes};
use crate::error::{ApiError, Result};

pub(super) fn declare(routes: &mut Routes) {
    let summary = "List the latest version of each record, oldest first";
    routes.add(Route::get("records", summary), list);

    let summary = "Get a record, and all records that caused it";
    routes.add(Route::get("records/lineage", summary), lineage);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RecordsQuery {
    /// Only the records that this node wrote.
    node: Option<String>,
    /// Only the records in this stream.
    stream: Option<String>,
    /// Only the records of this container, such as `RuleEngineResult`.
    container: Option<String>,
    /// The `next` of the previous page.
    cursor: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
struct Records {
    items: Vec<RecordReport>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
}

fn list(request: &ApiRequest, query: RecordsQuery, _: Empty) -> Result<Records> {
    let mut store_query = RecordQuery::default();
    store_query.node = query.node;
    store_query.stream = query.stream;
    store_query.container = query.container;
    store_query.limit = query.limit.plus_one();
    if let Some(cursor) = &query.cursor {
        store_query.after = RecordPosition::parse(cursor).ok_or_else(|| {
            ApiError::bad_request(
                "the cursor is not valid for this list; use the one that came with the previous \
                 page",
            )
        })?;
    }

    let mut records = request.account().store.records(&store_query)?;
    let mut next = None;
    if records.len() > query.limit.get() {
        records.truncate(query.limit.get());
        next = records.last().map(|last| last.position.to_string());
    }
    Ok(Records {
        items: records.into_iter().map(RecordReport::from).collect(),
        next,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LineageQuery {
    /// The record's `externalId`.
    id: String,
}

fn lineage(request: &ApiRequest, query: LineageQuery, _: Empty) -> Result<Lineage> {
    let store = &*request.account().store;
    Ok(Lineage::trace(Some(store), &query.id)?)
}
