//! The route that takes rows for a push source.
//!
//! A push is checked and stored before it is answered. The source's next job loads it.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use plimsoll_contract::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::{ApiRequest, Empty, JSON, Route, Routes};
use crate::error::{ApiError, Result};

const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
const COMPLETENESS: &str = "X-Dataset-Completeness";
const MAX_KEY_BYTES: usize = 255;

const HEADERS: [(&str, &str); 2] = [
    (
        IDEMPOTENCY_KEY,
        "For seven days, the same push under this key is stored only once.",
    ),
    (
        COMPLETENESS,
        "Every row up to this time has been sent, in microseconds since 1970. The default is now.",
    ),
];

pub(super) fn declare(routes: &mut Routes) {
    let summary = "Push rows: an object, a list of objects, or JSON Lines";
    let route = Route::upload("nodes/{node}/entities", summary).with_headers(&HEADERS);
    // The source reads the body, which need not be a single JSON value.
    routes.add_async::<Empty, Vec<Map<String, Value>>, PushReply, _>(route, JSON, respond);
}

/// The rows are stored durably, and the node's next job loads them.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Stored")]
struct PushReply {
    /// The number of rows in the push.
    entities: u64,
    /// Whether the push had been stored before, under the same idempotency key.
    repeated: bool,
}

async fn respond(request: Arc<ApiRequest>) -> Result<Response> {
    let reply = request.run_blocking(store_push).await?;
    Ok(Json(reply).into_response())
}

fn store_push(request: &ApiRequest) -> Result<PushReply> {
    request.query::<Empty>()?;
    let account = request.account();
    let project = account.project.current();
    let node = request.node();
    // A survey of all nodes is costly, so one is taken only if the node is unknown. Its error
    // suggests a similar name.
    if project.dag().node(node).is_none() {
        request.survey()?.node(node)?;
    }

    if header(request, "content-encoding").is_some_and(|encoding| encoding != "identity") {
        return Err(ApiError::bad_request("send the body uncompressed"));
    }
    let idempotency_key = header(request, IDEMPOTENCY_KEY);
    if idempotency_key.is_some_and(|key| key.is_empty() || key.len() > MAX_KEY_BYTES) {
        return Err(ApiError::bad_request(format!(
            "`{IDEMPOTENCY_KEY}` has 1 to {MAX_KEY_BYTES} ASCII characters"
        )));
    }
    let complete_through = match header(request, COMPLETENESS) {
        Some(text) => Some(parse_completeness(text)?),
        None => None,
    };

    let receipt = project.push(
        &*account.store,
        node,
        request.body.to_vec(),
        complete_through,
        idempotency_key,
        account.clock.now(),
    )?;
    Ok(PushReply {
        entities: receipt.entities,
        repeated: receipt.is_repeat,
    })
}

/// Returns a header's value. One that is not ASCII becomes empty, which no header here may be.
fn header<'a>(request: &'a ApiRequest, name: &str) -> Option<&'a str> {
    let value = request.headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}

fn parse_completeness(text: &str) -> Result<Timestamp> {
    if let Ok(microseconds @ 0..) = text.parse::<i64>()
        && let Ok(time) = Timestamp::from_microsecond(microseconds)
    {
        return Ok(time);
    }
    Err(ApiError::bad_request(format!(
        "`{COMPLETENESS}` is a time in whole microseconds since 1970"
    )))
}
