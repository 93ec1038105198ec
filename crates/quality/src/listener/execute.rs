//! Runs a listener on demand, or shows what it would read.
//!
//! Either gives a *response*: JSON that says what was read, in the form that Cognite's Python
//! package `cognite-data-quality` uses.

use std::sync::Arc;

use plimsoll_contract::{Clock, Control, Job, JobError, suggestion};
use plimsoll_cursor::{decode, decode_for_node};
use plimsoll_graph::Action;
use plimsoll_runtime::{Project, Runner};
use plimsoll_store::{Store, StoreRecords};
use serde_json::{Value, json};

use super::Listener;
use super::job::{Cursor, stored_checkpoint};
use super::read::Mismatches;

/// Returns the names of the project's listeners, each after those that it depends on.
pub fn names(project: &Project) -> Vec<String> {
    project
        .dag()
        .nodes()
        .iter()
        .filter(|node| project.handler_as::<Listener>(&node.name).is_some())
        .map(|node| node.name.clone())
        .collect()
}

/// Runs one job of the listener at once, and returns its response.
///
/// If another job of the listener is under way, the response has the status `skipped`.
///
/// # Errors
/// Fails if there is no such listener, if it cannot run yet, or if its job fails.
pub async fn execute(
    project: &Arc<Project>,
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    node: &str,
) -> Result<Value, JobError> {
    let listener = find_listener(project, node)?;
    send_control(store, node, Control::Request).await?;
    let runner = Runner::new(Arc::clone(project), Arc::clone(store), Arc::clone(clock));
    let report = runner
        .step(&[node.into()])
        .await
        .map_err(JobError::permanent)?;

    if let Some(job) = report.jobs.into_iter().next() {
        return with_store(store, move |store| response(store, &job)).await;
    }
    if let Some(decision) = report.unsettled.first()
        && !matches!(decision.action, Action::Running | Action::Run(_))
    {
        send_control(store, node, Control::Withdraw).await?;
        return Err(JobError::permanent(format!(
            "{node} cannot run now: {}; try `plimsoll run`",
            decision.reason
        )));
    }
    Ok(json!({
        "status": "skipped",
        "reason": "concurrent_execution",
        "listener_id": listener.id,
        "records_read": 0,
        "record_external_ids": [],
    }))
}

/// Returns the response that the listener's next job would give. It changes nothing, and blocks.
///
/// If there are new records and the filter lets none through, `ruled_out_by` names the part of the
/// filter that is responsible.
///
/// # Errors
/// Fails if there is no such listener, or if its cursor or its records cannot be read.
pub fn probe(
    project: &Project,
    store: &Arc<dyn Store>,
    clock: &Arc<dyn Clock>,
    node: &str,
) -> Result<Value, JobError> {
    let listener = find_listener(project, node)?;
    let now = clock.now();
    let client = listener.client(StoreRecords::new(Arc::clone(store), Arc::clone(clock)))?;

    let logic = project
        .dag()
        .node(node)
        .map(|node| node.logic.clone())
        .unwrap_or_default();
    let cursor: Option<Cursor> =
        decode_for_node(store.cursor(node)?, &logic, || Ok(store.node(node)?))?;
    let checkpoint = stored_checkpoint(listener, cursor.as_ref())
        .unwrap_or_else(|| listener.options.starting_point(now).checkpoint);

    // Reading advances a checkpoint, so it gets a copy.
    let published = project.published(node);
    let batch = listener.read(
        &*client,
        &mut checkpoint.clone(),
        published.as_ref(),
        Mismatches::Skip,
        now,
    )?;

    let mut response = listener.to_response(&batch.reading, &checkpoint);
    response["status"] = "probed".into();
    response["warnings"] = listener.unproduced_rule_warnings(published.as_ref()).into();
    response["ruled_out_by"] = Value::Null;
    if batch.reading.items.is_empty() {
        response["ruled_out_by"] = listener.excluding_filter(&*client, &checkpoint, now).into();
    }
    Ok(response)
}

/// Returns the response of a listener's latest job. It blocks.
///
/// # Errors
/// Fails if that job did not succeed, or if a later job has succeeded since.
pub fn response(store: &dyn Store, job: &Job) -> Result<Value, JobError> {
    if let Some(error) = &job.error {
        return Err(error.clone());
    }
    let cursor: Option<Cursor> = decode(store.cursor(&job.spec.node)?)?;
    let Some(cursor) = cursor.filter(|cursor| cursor.job == job.id) else {
        return Err(JobError::permanent(format!(
            "job {} succeeded, and a later one has replaced its response",
            job.id
        )));
    };
    let mut response = cursor.response;
    response["warnings"] = json!(job.outcome.warnings);
    Ok(response)
}

fn find_listener<'a>(project: &'a Project, node: &str) -> Result<&'a Listener, JobError> {
    project.handler_as(node).ok_or_else(|| {
        let hint = suggestion(node, names(project).iter().map(String::as_str));
        JobError::permanent(format!("there is no listener `{node}`; {hint}"))
    })
}

async fn send_control(
    store: &Arc<dyn Store>,
    node: &str,
    control: Control,
) -> Result<(), JobError> {
    let node = node.to_owned();
    with_store(store, move |store| {
        store.control(&node, &control)?;
        Ok(())
    })
    .await
}

/// Runs `work` on a thread where the store may block.
async fn with_store<T: Send + 'static>(
    store: &Arc<dyn Store>,
    work: impl FnOnce(&dyn Store) -> Result<T, JobError> + Send + 'static,
) -> Result<T, JobError> {
    let store = Arc::clone(store);
    tokio::task::spawn_blocking(move || work(&*store))
        .await
        .map_err(JobError::permanent)?
}
