//! Running a listener by hand, and looking at what it would read.

use std::sync::Arc;

use plimsoll_contract::{Clock, Control, Job, JobError};
use plimsoll_cursor::{decode, decode_for_node};
use plimsoll_graph::Action;
use plimsoll_runtime::{Project, Runner, suggestion};
use plimsoll_store::{Store, StoreRecords};
use serde_json::{Value, json};

use super::Listener;
use super::job::{Cursor, resume};

/// The project's listeners, each after those that it depends on.
pub fn names(project: &Project) -> Vec<String> {
    project
        .dag()
        .nodes()
        .iter()
        .map(|node| node.name.clone())
        .filter(|name| project.handler_as::<Listener>(name).is_some())
        .collect()
}

fn find<'p>(project: &'p Project, node: &str) -> Result<&'p Listener, JobError> {
    let missing = || {
        format!(
            "there is no listener `{node}`; {}",
            suggestion(node, names(project).iter().map(String::as_str))
        )
    };
    project
        .handler_as(node)
        .ok_or_else(|| JobError::permanent(missing()))
}

/// The response that the listener's next job would give, with `ruled_out_by` if a filter leaves nothing. It changes
/// nothing, and blocks.
///
/// # Errors
/// If there is no such listener, or its records cannot be read.
pub fn probe(
    project: &Project,
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    node: &str,
) -> Result<Value, JobError> {
    let (listener, now) = (find(project, node)?, clock.now());
    let client = listener.client(StoreRecords::new(Arc::clone(store), Arc::clone(clock)))?;
    let logic = project.dag().node(node).map(|node| node.logic.clone());
    let cursor: Option<Cursor> =
        decode_for_node(store.cursor(node)?, &logic.unwrap_or_default(), || {
            Ok(store.node(node)?)
        })?;
    let stored = resume(listener, cursor.as_ref()).unwrap_or_else(|| listener.options.start(now).0);
    let (reading, _) = listener.read(
        &*client,
        &mut stored.clone(),
        project.published(node).as_ref(),
        false,
        now,
    )?;
    let mut response = listener.respond(&reading, &stored);
    response["status"] = "probed".into();
    response["warnings"] =
        Vec::from_iter(listener.unproduced(&project.published(node).unwrap_or_default())).into();
    response["ruled_out_by"] = reading
        .items
        .is_empty()
        .then(|| listener.culprit(&*client, &stored, now))
        .flatten()
        .into();
    Ok(response)
}

/// Runs one job of the listener now, and returns its response. That is `skipped` while another execution is under way.
///
/// # Errors
/// If there is no such listener, it cannot run, or its job fails.
pub async fn execute(
    project: &Arc<Project>,
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    node: &str,
) -> Result<Value, JobError> {
    let skipped = json!({ "status": "skipped", "reason": "concurrent_execution", "listener_id": find(project, node)?.id, "records_read": 0, "record_external_ids": [] });
    store.control(node, &Control::Request)?;
    let report = Runner::new(Arc::clone(project), Arc::clone(store), Arc::clone(clock))
        .step(&[node.into()])
        .await
        .map_err(JobError::permanent)?;
    match (report.jobs.first(), report.unsettled.first()) {
        (Some(job), _) => response(&**store, job),
        (None, Some(decision)) if !matches!(decision.action, Action::Running | Action::Run(_)) => {
            store.control(node, &Control::Withdraw)?;
            Err(JobError::permanent(format!(
                "{node} cannot run now: {}; try `plimsoll run`",
                decision.reason
            )))
        }
        (None, _) => Ok(skipped),
    }
}

/// Of a listener's latest job.
///
/// # Errors
/// If that job did not succeed, or another has since.
pub fn response(store: &dyn Store, job: &Job) -> Result<Value, JobError> {
    job.error.clone().map_or(Ok(()), Err)?;
    let cursor: Option<Cursor> = decode(store.cursor(&job.spec.node)?)?;
    let cursor = cursor.filter(|cursor| cursor.job == job.id);
    let mut response = cursor
        .ok_or_else(|| {
            JobError::permanent(format!(
                "job {} succeeded, and a later one has replaced its response",
                job.id
            ))
        })?
        .response;
    response["warnings"] = json!(job.outcome.warnings);
    Ok(response)
}
