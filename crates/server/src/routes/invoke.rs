//! The payloads of `cognite-data-quality`.

use axum::http::StatusCode;
use plimsoll_cdf::InvokeError;
use serde_json::{Map, Value};

use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

pub(super) fn declare(routes: &mut Routes) {
    routes.add(
        Route::upload(
            "invoke",
            "Run a `validation_type` payload, and answer when it is done",
            &[],
        ),
        invoke,
    );
}

fn invoke(call: &Call, _: Nothing, payload: Map<String, Value>) -> Result<Value> {
    plimsoll_cdf::invoke(
        &payload.into(),
        &call.account().project,
        &call.account().clock,
    )
    .map_err(|error| match error {
        InvokeError::Refused(_) => Problem::invalid(error),
        _ => Problem::new(StatusCode::BAD_GATEWAY, error),
    })
}
