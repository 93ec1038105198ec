//! The routes that tell a node to run, pause or resume.
//!
//! Each only stores a request, and answers at once. The orchestrator then queues the jobs.

use plimsoll_operations::{Backfill, BackfillReport, PausedNodes, Requested};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::{ApiRequest, Empty, Route, Routes};
use crate::error::Result;

pub(super) fn declare(routes: &mut Routes) {
    routes.add(Route::command("nodes/{node}/sync", "Run a node now"), sync);

    let summary = "Allow the large deletion that a node's circuit breaker has held";
    routes.add(Route::command("nodes/{node}/confirm", summary), confirm);

    let summary = "Stop a node, and the nodes downstream of it, from starting jobs";
    routes.add(Route::command("nodes/{node}/pause", summary), pause);

    let summary = "Undo a pause, and reactivate stopped streams";
    routes.add(Route::command("nodes/{node}/resume", summary), resume);

    let summary = "Load a past range of time, or rebuild a range of partitions";
    routes.add(Route::command("nodes/{node}/backfill", summary), backfill);
}

fn sync(request: &ApiRequest, _: Empty, _: Empty) -> Result<Requested> {
    Ok(request.survey()?.request(request.node())?)
}

fn confirm(request: &ApiRequest, _: Empty, _: Empty) -> Result<Requested> {
    let survey = request.survey()?;
    survey.confirm(request.node())?;
    Ok(survey.request(request.node())?)
}

fn pause(request: &ApiRequest, _: Empty, _: Empty) -> Result<PausedNodes> {
    request.survey()?.pause(request.node())?;
    paused_nodes(request)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    /// Reactivate only this stream, and leave any pause in place.
    stream: Option<String>,
}

fn resume(request: &ApiRequest, _: Empty, body: Resume) -> Result<PausedNodes> {
    let stream = body.stream.as_deref();
    request.survey()?.resume(request.node(), stream)?;
    paused_nodes(request)
}

fn backfill(request: &ApiRequest, _: Empty, body: Backfill) -> Result<BackfillReport> {
    Ok(request.survey()?.backfill(request.node(), &body)?)
}

/// Lists the paused nodes from a new survey (a snapshot of the nodes' state), since the one from
/// before a command does not show its effect.
fn paused_nodes(request: &ApiRequest) -> Result<PausedNodes> {
    Ok(request.survey()?.paused(request.node()))
}
