//! The graph and its nodes, and orders to them.

use plimsoll_operations::{Backfill, Departed, Flow, NodeStatus, Paused, Why, WhyRow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Paging;
use crate::api::{Call, Nothing, Route, Routes};
use crate::problem::Result;
use plimsoll_operations::tokens::Access;

pub(super) fn declare(routes: &mut Routes) {
    routes.add(
        Route::get("/api/v1/accounts", "The accounts that the caller may see"),
        accounts,
    );
    routes.add(
        Route::get("graph", "The graph, with each node's health"),
        graph,
    );
    routes.add(Route::get("status", "How every node stands"), status);
    routes.add(
        Route::get("plan", "What is due and what waits, and why"),
        |call, Nothing {}, Nothing {}| Ok(call.survey()?.report()),
    );
    routes.add(
        Route::get("nodes/{node}", "How a node stands"),
        |call, Nothing {}, Nothing {}| Ok(call.survey()?.status(call.param("node"))?),
    );
    routes.add(
        Route::get(
            "nodes/{node}/why",
            "Why a node is late, or why one row has not reached it",
        ),
        why,
    );
    routes.add(
        Route::get(
            "nodes/{node}/partitions",
            "A node's partitions, newest first",
        ),
        |call, page: Paging, Nothing {}| {
            Ok(call.survey()?.calendar(
                call.param("node"),
                page.cursor.as_deref(),
                page.limit.0 as usize,
            )?)
        },
    );
    routes.add(
        Route::order("nodes/{node}/sync", "Run a node now"),
        |call, Nothing {}, Nothing {}| Ok(call.survey()?.request(call.param("node"))?),
    );
    routes.add(
        Route::order(
            "nodes/{node}/confirm",
            "Let a node do what its circuit breaker has held",
        ),
        |call, Nothing {}, Nothing {}| {
            let (survey, node) = (call.survey()?, call.param("node"));
            Ok(survey.confirm(node).and_then(|()| survey.request(node))?)
        },
    );
    routes.add(
        Route::order(
            "nodes/{node}/pause",
            "Let a node, and those below it, start no job",
        ),
        |call, Nothing {}, Nothing {}| {
            call.survey()?.pause(call.param("node"))?;
            paused(call)
        },
    );
    routes.add(
        Route::order(
            "nodes/{node}/resume",
            "Undo a pause, and reactivate stopped streams",
        ),
        |call, Nothing {}, order: Resume| {
            call.survey()?
                .resume(call.param("node"), order.stream.as_deref())?;
            paused(call)
        },
    );
    routes.add(
        Route::order(
            "nodes/{node}/backfill",
            "Load a range of the past, or build a range of partitions again",
        ),
        |call, Nothing {}, order: Backfill| {
            Ok(call.survey()?.backfill(call.param("node"), &order)?)
        },
    );
}

#[derive(Serialize, JsonSchema)]
struct Accounts {
    accounts: Vec<Granted>,
}

#[derive(Serialize, JsonSchema)]
struct Granted {
    name: String,
    access: Access,
}

fn accounts(call: &Call, _: Nothing, _: Nothing) -> Result<Accounts> {
    Ok(Accounts {
        accounts: call
            .grant
            .iter()
            .map(|(own, access)| Granted {
                name: own.name.clone(),
                access: *access,
            })
            .collect(),
    })
}

#[derive(Serialize, JsonSchema)]
struct Graph {
    #[serde(flatten)]
    flow: Flow,
    /// What is wrong with the project's files, if the last edit is broken. The last good graph is then in use.
    fault: Option<String>,
}

fn graph(call: &Call, _: Nothing, _: Nothing) -> Result<Graph> {
    let survey = call.survey()?;
    Ok(Graph {
        flow: survey.flow(),
        fault: call
            .account()
            .project
            .fault()
            .map(|fault| survey.project.redact(&fault)),
    })
}

#[derive(Serialize, JsonSchema)]
struct Status {
    nodes: Vec<NodeStatus>,
    /// The nodes that have left the project, and whose state is still stored.
    departed: Vec<Departed>,
}

fn status(call: &Call, _: Nothing, _: Nothing) -> Result<Status> {
    let survey = call.survey()?;
    Ok(Status {
        nodes: survey
            .names()
            .map(|name| Ok(survey.status(name)?))
            .collect::<Result<_>>()?,
        departed: survey.departed(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct About {
    /// Ask about the row with this key.
    key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Explanation {
    Node(Why),
    Row(WhyRow),
}

fn why(call: &Call, about: About, _: Nothing) -> Result<Explanation> {
    let (survey, node) = (call.survey()?, call.param("node"));
    Ok(match about.key {
        Some(key) => Explanation::Row(survey.why_row(node, &key)?),
        None => Explanation::Node(survey.why(node)?),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resume {
    /// Only reactivate this stream.
    stream: Option<String>,
}

fn paused(call: &Call) -> Result<Paused> {
    Ok(call.survey()?.paused(call.param("node")))
}
