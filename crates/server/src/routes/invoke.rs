//! The route that runs a payload (a JSON request that the server does not interpret), with the
//! function that the program has [registered](crate::register_invoker).

use serde_json::{Map, Value};

use crate::api::{ApiRequest, Empty, Route, Routes};
use crate::error::Result;
use crate::invoker;

pub(super) fn declare(routes: &mut Routes) {
    let summary = "Run a `validation_type` payload, and answer when it is done";
    routes.add(Route::upload("invoke", summary), invoke);
}

fn invoke(request: &ApiRequest, _: Empty, payload: Map<String, Value>) -> Result<Value> {
    let account = request.account();
    let response = invoker::invoke(&payload.into(), &account.project, &account.clock)?;
    Ok(response)
}
