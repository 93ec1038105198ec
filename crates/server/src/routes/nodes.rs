//! The routes that show the accounts, the graph, and the state of each node.

use plimsoll_operations::tokens::Access;
use plimsoll_operations::{
    CalendarPage, DepartedReport, HealthGraph, NodeStatus, PlanReport, Why, WhyRow,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{ApiRequest, Empty, Paging, Route, Routes};
use crate::error::Result;

pub(super) fn declare(routes: &mut Routes) {
    let summary = "List the accounts that the caller may use";
    routes.add(Route::get("/api/v1/accounts", summary), accounts);

    let summary = "Get the graph, with each node's health";
    routes.add(Route::get("graph", summary), graph);

    let summary = "Get the status of every node";
    routes.add(Route::get("status", summary), project_status);

    let summary = "List what is due and what waits, and why";
    routes.add(Route::get("plan", summary), plan);

    let summary = "Get the status of a node";
    routes.add(Route::get("nodes/{node}", summary), node_status);

    let summary = "Explain why a node is late, or why one row has not reached it";
    routes.add(Route::get("nodes/{node}/why", summary), why);

    let summary = "List a node's partitions, newest first";
    routes.add(Route::get("nodes/{node}/partitions", summary), partitions);
}

#[derive(Serialize, JsonSchema)]
struct Accounts {
    accounts: Vec<AccountAccess>,
}

/// An account, and what the caller may do in it.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Granted")]
struct AccountAccess {
    name: String,
    access: Access,
}

fn accounts(request: &ApiRequest, _: Empty, _: Empty) -> Result<Accounts> {
    let accounts = request.grants.iter().map(|grant| AccountAccess {
        name: grant.account.name.clone(),
        access: grant.access,
    });
    Ok(Accounts {
        accounts: accounts.collect(),
    })
}

#[derive(Serialize, JsonSchema)]
struct Graph {
    #[serde(flatten)]
    graph: HealthGraph,
    /// What is wrong with the project's files, if the last edit broke them. The last good graph is
    /// then in use.
    #[serde(rename = "fault")]
    project_error: Option<String>,
}

fn graph(request: &ApiRequest, _: Empty, _: Empty) -> Result<Graph> {
    let survey = request.survey()?;
    let project_error = request.account().project.load_error();
    Ok(Graph {
        graph: survey.health_graph(),
        project_error: project_error.map(|error| survey.project.redact(&error)),
    })
}

#[derive(Serialize, JsonSchema)]
struct Status {
    nodes: Vec<NodeStatus>,
    /// The nodes that have left the project, and whose state is still stored.
    departed: Vec<DepartedReport>,
}

fn project_status(request: &ApiRequest, _: Empty, _: Empty) -> Result<Status> {
    let survey = request.survey()?;
    let mut nodes = Vec::new();
    for name in survey.names() {
        nodes.push(survey.status(name)?);
    }
    Ok(Status {
        nodes,
        departed: survey.departed(),
    })
}

fn plan(request: &ApiRequest, _: Empty, _: Empty) -> Result<PlanReport> {
    Ok(request.survey()?.plan_report())
}

fn node_status(request: &ApiRequest, _: Empty, _: Empty) -> Result<NodeStatus> {
    Ok(request.survey()?.status(request.node())?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhyQuery {
    /// Explain what happened to the row with this key.
    key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Explanation {
    Node(Why),
    Row(WhyRow),
}

fn why(request: &ApiRequest, query: WhyQuery, _: Empty) -> Result<Explanation> {
    let survey = request.survey()?;
    Ok(match query.key {
        Some(key) => Explanation::Row(survey.why_row(request.node(), &key)?),
        None => Explanation::Node(survey.why(request.node())?),
    })
}

fn partitions(request: &ApiRequest, paging: Paging, _: Empty) -> Result<CalendarPage> {
    let survey = request.survey()?;
    let cursor = paging.cursor.as_deref();
    Ok(survey.calendar(request.node(), cursor, paging.limit.get())?)
}
