//! Takes entities for a push source.

use axum::Json;
use axum::response::IntoResponse;
use plimsoll_contract::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

const KEY: &str = "Idempotency-Key";
const COMPLETENESS: &str = "X-Dataset-Completeness";
const MAX_KEY_BYTES: usize = 255;

pub(super) fn declare(routes: &mut Routes) {
    const HEADERS: [(&str, &str); 2] = [
        (
            KEY,
            "For seven days, the same push under this key is stored only once.",
        ),
        (
            COMPLETENESS,
            "All has been sent through this time, in microseconds since 1970. The default is now.",
        ),
    ];
    let route = Route::upload(
        "nodes/{node}/entities",
        "Push entities: an object, a list of them, or JSON Lines",
        &HEADERS,
    );
    routes.add_async::<Nothing, Vec<Map<String, Value>>, Stored, _>(
        route,
        "application/json",
        |call| async move {
            call.work(|call| Ok(Json(push(call)?).into_response()))
                .await
        },
    );
}

/// They are on the disk, and the node's next job takes them.
#[derive(Serialize, JsonSchema)]
struct Stored {
    /// How many there are.
    entities: u64,
    /// Whether they had been stored before, under this key.
    repeated: bool,
}

fn push(call: &Call) -> Result<Stored> {
    let (Nothing {}, account, node) = (call.query()?, call.account(), call.param("node"));
    let (project, header) = (account.project.current(), |name| {
        call.headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    });
    if project.dag().node(node).is_none() {
        call.survey()?.node(node)?;
    }
    if header("content-encoding").is_some_and(|own| own != "identity") {
        return Err(Problem::invalid("send the body uncompressed"));
    } else if header(KEY).is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        return Err(Problem::invalid(format!(
            "`{KEY}` has 1 to {MAX_KEY_BYTES} ASCII characters"
        )));
    }
    let time = |text: &str| {
        let time = text
            .parse()
            .ok()
            .filter(|count| *count >= 0)
            .and_then(|count| Timestamp::from_microsecond(count).ok());
        time.ok_or_else(|| {
            Problem::invalid(format!(
                "`{COMPLETENESS}` is a time in whole microseconds since 1970"
            ))
        })
    };
    let receipt = project.push(
        &*account.store,
        node,
        call.body.to_vec(),
        header(COMPLETENESS).map(time).transpose()?,
        header(KEY),
        account.clock.now(),
    )?;
    Ok(Stored {
        entities: receipt.entities,
        repeated: receipt.is_repeat,
    })
}
