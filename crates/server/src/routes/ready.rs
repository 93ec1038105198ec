//! Lets another orchestrator wait for a dataset.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use plimsoll_contract::Timestamp;
use plimsoll_operations::Readiness;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

const MAX_WAIT: u32 = 300;
const POLL: Duration = Duration::from_millis(100);

pub(super) fn declare(routes: &mut Routes) {
    let route = Route::get(
        "nodes/{node}/ready",
        "Whether a dataset is complete and clean through a time",
    );
    routes.add_async::<Question, Nothing, Readiness, _>(route, "application/json", ready);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Question {
    /// A time with its offset, such as `2026-03-29T00:00:00Z`.
    through: String,
    /// Wait up to so many seconds for it to be ready. At most 300.
    wait: Option<u32>,
    /// `false` asks only whether it is complete.
    clean: Option<bool>,
}

async fn ready(call: Arc<Call>) -> Result<Response> {
    let Question {
        through,
        wait,
        clean,
    } = call.query()?;
    // A `+` that was not escaped comes as a space.
    let through: Timestamp = through.parse().or_else(|error| {
        through
            .replace(' ', "+")
            .parse()
            .map_err(|_| Problem::invalid(format!("`through`: {error}")))
    })?;
    if wait > Some(MAX_WAIT) {
        return Err(Problem::invalid(format!(
            "`wait` is at most {MAX_WAIT} seconds"
        )));
    }
    let ask = || {
        call.work(move |call| {
            Ok(call
                .survey()?
                .readiness(call.param("node"), through, clean != Some(false))?)
        })
    };
    let mut latest = ask().await?;
    let watch = async {
        while !latest.ready {
            sleep(POLL).await;
            latest = ask().await?;
        }
        Ok::<_, Problem>(())
    };
    timeout(Duration::from_secs(wait.unwrap_or(0).into()), watch)
        .await
        .unwrap_or(Ok(()))?;
    Ok(Json(latest).into_response())
}
