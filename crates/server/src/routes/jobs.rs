//! The routes that list, show and cancel jobs.

use plimsoll_contract::{JobId, JobStatus};
use plimsoll_operations::{JobDetail, JobReport, cancel_job, find_job};
use plimsoll_store::JobQuery;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{ApiRequest, Empty, PageSize, Route, Routes};
use crate::error::{ApiError, Result};

pub(super) fn declare(routes: &mut Routes) {
    routes.add(Route::get("jobs", "List jobs, newest first"), list);

    let summary = "Get a job, with its parts and its log";
    routes.add(Route::get("jobs/{job}", summary), show);

    let summary = "Cancel a queued job, or ask a running one to stop";
    routes.add(Route::command("jobs/{job}/cancel", summary), cancel);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct JobsQuery {
    /// Only the jobs with one of these statuses, separated by commas.
    status: Option<String>,
    /// Only the jobs of this node.
    node: Option<String>,
    /// The `next` of the previous page.
    cursor: Option<String>,
    #[serde(default)]
    limit: PageSize,
}

#[derive(Serialize, JsonSchema)]
struct Jobs {
    jobs: Vec<JobReport>,
    /// The cursor of the next page, unless this is the last.
    next: Option<String>,
}

fn list(request: &ApiRequest, query: JobsQuery, _: Empty) -> Result<Jobs> {
    let mut store_query = JobQuery::default();
    if let Some(names) = &query.status {
        store_query.statuses = parse_statuses(names)?;
    }
    // The cursor is the id of the last job on the previous page.
    if let Some(cursor) = &query.cursor {
        store_query.before = Some(parse_job_id(cursor)?);
    }
    store_query.node = query.node;
    store_query.limit = Some(query.limit.plus_one());

    let mut jobs = request.account().store.jobs(&store_query)?;
    let mut next = None;
    if jobs.len() > query.limit.get() {
        jobs.truncate(query.limit.get());
        next = jobs.last().map(|job| job.id.to_string());
    }
    Ok(Jobs {
        jobs: jobs.iter().map(JobReport::from_job).collect(),
        next,
    })
}

fn show(request: &ApiRequest, _: Empty, _: Empty) -> Result<JobDetail> {
    let store = &*request.account().store;
    let id = parse_job_id(request.path_param("job"))?;
    let job = find_job(Some(store), id)?;
    Ok(JobDetail::read(store, &job)?)
}

fn cancel(request: &ApiRequest, _: Empty, _: Empty) -> Result<JobReport> {
    let id = parse_job_id(request.path_param("job"))?;
    let job = cancel_job(&*request.account().store, id)?;
    Ok(JobReport::from_job(&job))
}

fn parse_job_id(text: &str) -> Result<JobId> {
    match text.parse() {
        Ok(number) => Ok(JobId(number)),
        Err(_) => Err(ApiError::bad_request(format!("`{text}` is not a job id"))),
    }
}

fn parse_statuses(names: &str) -> Result<Vec<JobStatus>> {
    let mut statuses = Vec::new();
    for name in names.split(',') {
        let status = JobStatus::deserialize(Value::from(name.to_lowercase()));
        statuses.push(status.map_err(ApiError::bad_request)?);
    }
    Ok(statuses)
}
