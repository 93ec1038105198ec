//! The route that runs a payload, with the function that the program has
//! [registered](crate::register_invoker).

use axum::http::StatusCode;
use serde_json::{Map, Value};

use crate::api::{Call, Nothing, Route, Routes};
use crate::invoker::{self, InvokeError};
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
    invoker::invoke(
        &payload.into(),
        &call.account().project,
        &call.account().clock,
    )
    .map_err(|error| match error {
        InvokeError::Rejected(_) => Problem::invalid(error),
        InvokeError::Failed(_) => Problem::new(StatusCode::BAD_GATEWAY, error),
    })
}
