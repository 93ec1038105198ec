//! Jobs.

use plimsoll_contract::{JobId, JobStatus};
use plimsoll_operations::{JobDetail, JobReport};
use plimsoll_store::JobQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Call, Limit, Nothing, Route, Routes};
use crate::problem::{Problem, Result};

pub(super) fn declare(routes: &mut Routes) {
    routes.add(Route::get("jobs", "Jobs, newest first"), list);
    routes.add(
        Route::get("jobs/{job}", "A job, with its parts and its log"),
        |call, Nothing {}, Nothing {}| {
            let store = &*call.account().store;
            Ok(JobDetail::of(
                store,
                &JobReport::find(Some(store), id(call.param("job"))?)?,
            )?)
        },
    );
    routes.add(
        Route::order(
            "jobs/{job}/cancel",
            "End a job, or ask a running one to stop",
        ),
        |call, Nothing {}, Nothing {}| {
            Ok(JobReport::of(&JobReport::cancel(
                &*call.account().store,
                id(call.param("job"))?,
            )?))
        },
    );
}

fn id(text: &str) -> Result<JobId> {
    text.parse()
        .map(JobId)
        .map_err(|_| Problem::invalid(format!("`{text}` is no job's id")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Asked {
    /// Only those with one of these statuses, with commas between.
    status: Option<String>,
    /// Only those of this node.
    node: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
struct Jobs {
    jobs: Vec<JobReport>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
}

fn list(
    call: &Call,
    Asked {
        status,
        node,
        cursor,
        limit: Limit(limit),
    }: Asked,
    _: Nothing,
) -> Result<Jobs> {
    let (mut query, names) = (
        JobQuery::default(),
        status.iter().flat_map(|all| all.split(',')),
    );
    query.statuses = names
        .map(|name| {
            JobStatus::deserialize(Value::from(name.to_lowercase())).map_err(Problem::invalid)
        })
        .collect::<Result<_>>()?;
    (query.node, query.before, query.limit) = (
        node,
        cursor.as_deref().map(id).transpose()?,
        Some(limit + 1),
    );
    let found = call.account().store.jobs(&query)?;
    let jobs = Vec::from_iter(found.iter().take(limit as usize).map(JobReport::of));
    Ok(Jobs {
        next: jobs
            .last()
            .filter(|_| found.len() > jobs.len())
            .map(|job| job.id.to_string()),
        jobs,
    })
}
