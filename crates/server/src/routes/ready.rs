//! The route that lets another orchestrator wait until a dataset is complete and has passed its
//! checks.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use plimsoll_contract::Timestamp;
use plimsoll_operations::{Readiness, ReadyCondition};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::api::{ApiRequest, Empty, JSON, Route, Routes};
use crate::error::{ApiError, Result};

const MAX_WAIT_SECONDS: u32 = 300;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn declare(routes: &mut Routes) {
    let summary = "Ask whether a dataset is complete through a time, and has passed its checks";
    let route = Route::get("nodes/{node}/ready", summary);
    routes.add_async::<ReadyQuery, Empty, Readiness, _>(route, JSON, respond);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadyQuery {
    /// The time through which the dataset must be complete, such as `2026-03-29T00:00:00Z`.
    through: String,
    /// The number of seconds to wait for the dataset to become ready, at most 300.
    wait: Option<u32>,
    /// With `false`, the dataset need only be complete, and its checks are ignored.
    clean: Option<bool>,
}

async fn respond(request: Arc<ApiRequest>) -> Result<Response> {
    let query: ReadyQuery = request.query()?;
    let through = parse_time(&query.through)?;
    let condition = if query.clean.unwrap_or(true) {
        ReadyCondition::CompleteAndClean
    } else {
        ReadyCondition::Complete
    };
    let wait_seconds = query.wait.unwrap_or(0);
    if wait_seconds > MAX_WAIT_SECONDS {
        return Err(ApiError::bad_request(format!(
            "`wait` is at most {MAX_WAIT_SECONDS} seconds"
        )));
    }

    let find_readiness = move |request: &ApiRequest| {
        let survey = request.survey()?;
        Ok(survey.readiness(request.node(), through, condition)?)
    };
    let mut readiness = request.run_blocking(find_readiness).await?;
    let poll_until_ready = async {
        while !readiness.ready {
            sleep(POLL_INTERVAL).await;
            readiness = request.run_blocking(find_readiness).await?;
        }
        Ok::<_, ApiError>(())
    };

    // Running out of time is not an error: the answer then says why the dataset is not ready.
    let wait = Duration::from_secs(wait_seconds.into());
    if let Ok(result) = timeout(wait, poll_until_ready).await {
        result?;
    }
    Ok(Json(readiness).into_response())
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let error = match text.parse::<Timestamp>() {
        Ok(time) => return Ok(time),
        Err(error) => error,
    };
    // The `+` of an offset arrives as a space if the caller did not escape it.
    match text.replace(' ', "+").parse() {
        Ok(time) => Ok(time),
        Err(_) => Err(ApiError::bad_request(format!("`through`: {error}"))),
    }
}
