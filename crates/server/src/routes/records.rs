//! Records of any stream, for people.

use plimsoll_operations::{Lineage, RecordReport};
use plimsoll_store::{RecordPosition, RecordQuery};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Call, Limit, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

pub(super) fn declare(routes: &mut Routes) {
    routes.add(
        Route::get("records", "The latest version of each record, oldest first"),
        list,
    );
    routes.add(
        Route::get("records/lineage", "A record, and all that caused it"),
        |call, asked: Named, Nothing {}| Ok(Lineage::of(Some(&*call.account().store), &asked.id)?),
    );
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The record's `externalId`.
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Asked {
    /// Only those that this node wrote.
    node: Option<String>,
    /// Only those of this stream.
    stream: Option<String>,
    /// Only those of this container, such as `RuleEngineResult`.
    container: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
struct Records {
    items: Vec<RecordReport>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
}

fn list(
    call: &Call,
    Asked {
        node,
        stream,
        container,
        cursor,
        limit: Limit(limit),
    }: Asked,
    _: Nothing,
) -> Result<Records> {
    let mut query = RecordQuery::default();
    (query.node, query.stream, query.container, query.limit) = (node, stream, container, limit + 1);
    query.after = cursor
        .map_or(Some(RecordPosition::default()), |text| {
            RecordPosition::parse(&text)
        })
        .ok_or_else(|| Problem::invalid("the cursor is not one of this list's"))?;
    let mut found = call.account().store.records(&query)?;
    let has_more = found.drain(found.len().min(limit as usize)..).count() > 0;
    Ok(Records {
        next: found
            .last()
            .filter(|_| has_more)
            .map(|last| last.position.to_string()),
        items: found.into_iter().map(RecordReport::of).collect(),
    })
}
