//! The payloads that validate a whole view against rules.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF). `orchestrator` runs a historic scan of all instances,
//! and `instance_sync_cursor` validates what has changed since. What that package calls an
//! *orchestration* is a scan here.

use std::sync::Arc;

use plimsoll_contract::{JobRunId, Scan, ScanStatus};
use plimsoll_quality::historic::Progress;
use plimsoll_quality::status;
use plimsoll_shacl::Dialect;
use serde_json::{Value, json};

use super::call::CheckReport;
use super::constraints::{listed_extensions, run_extensions};
use super::stored_check::{Purpose, StoredCheck};
use super::{Call, Payload, Result, refused};

/// Scans the view to the end. If the payload has an `orchestration_id`, it reports on that scan.
pub(super) fn orchestrator(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    if let Some(id) = payload.get::<String>("orchestration_id")? {
        return scan_status(call, &id);
    }
    payload.records_config().require::<String>("stream_id")?;
    let catalog = &mut call.new_catalog();
    let shapes = payload.shapes(catalog, Dialect::Cognite)?;
    let check = StoredCheck::open(call, payload, shapes, Purpose::Rules, catalog)?;

    // If the store cannot say whether the check is busy, running it below reports the error.
    if let Some(scan) = check.latest_scan()?
        && scan.is_active()
        && check.is_busy().unwrap_or(false)
    {
        let id = orchestration_id(&scan);
        return Ok(json!({ "status": "already_running", "orchestration_id": id }));
    }

    check.enqueue_scan()?;
    let report = check.run(call)?;
    scan_response(call, &check, &report)
}

/// Validates the instances that have changed since the last call, and runs the `extensions`.
pub(super) fn instance_sync_cursor(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let catalog = &mut call.new_catalog();
    let shapes = payload.shapes(catalog, Dialect::Cognite)?;
    let mut check = StoredCheck::open(call, payload, Arc::clone(&shapes), Purpose::Rules, catalog)?;

    let given_id = payload.job_run_id()?;
    let Ok(run_id) = JobRunId::for_sync(check.job_run_id()?.as_ref(), given_id.as_ref()) else {
        return Err(refused(
            "the payload needs `job_run_id`, since none is stored",
        ));
    };
    if given_id.as_ref() != Some(&run_id) {
        let amended = with_job_run_id(payload, &run_id);
        check = StoredCheck::open(call, Payload(&amended), shapes, Purpose::Rules, catalog)?;
    }
    if check.is_busy()? {
        return Ok(json!({
            "status": "skipped",
            "reason": "concurrent_execution",
            "instances_validated": 0,
        }));
    }

    let report = check.run(call)?;
    let check_status = status::check_status(&check.project, Some(&*check.store), &check.name)?;
    let sync_status = check_status.and_then(|status| status.sync);
    let processed_count = sync_status.map_or(0, |sync| sync.processed_count);
    let extension_results = run_extensions(call, payload, &listed_extensions(payload)?)?;
    Ok(json!({
        "status": "completed",
        "job_run_id": run_id,
        "instances_validated": report.validated,
        "cumulative_validated": processed_count.max(report.validated),
        "total_violations": report.violations(),
        "records_posted": report.records_sent,
        "cursor_saved": true,
        "globalRuleResults": extension_results,
        "elapsed_seconds": call.elapsed_seconds(),
        "warnings": report.warnings,
    }))
}

pub(super) fn orchestration_id(scan: &Scan) -> String {
    format!("orch_{}", scan.id.0)
}

fn with_job_run_id(payload: Payload<'_>, run_id: &JobRunId) -> Value {
    let mut amended = payload.0.clone();
    if let Some(fields) = amended.as_object_mut() {
        fields.remove("jobRunId");
    }
    amended["job_run_id"] = json!(run_id);
    amended
}

/// Returns the response to an `orchestrator` payload whose scan has run.
fn scan_response(call: &Call<'_>, check: &StoredCheck, report: &CheckReport) -> Result<Value> {
    let replaced = || refused("its scan has been replaced");
    let scan = check.latest_scan()?.ok_or_else(replaced)?;
    let progress = Progress::from_scan(&scan)?.ok_or_else(replaced)?;

    let is_empty = report.tally.rows == 0;
    let has_sync_failed = progress.sync_trigger_error.is_some();
    let cutoff = scan.start.as_ref().map(|start| start.queued_at);
    Ok(json!({
        "status": if is_empty { "failed" } else { "started" },
        "error": is_empty.then_some("the view has no instance in those spaces"),
        "orchestration_id": orchestration_id(&scan),
        "job_run_id": progress.job_run_id,
        "sync_trigger_external_id": check.name,
        "sync_trigger_status": if has_sync_failed { "failed" } else { "created" },
        "sync_trigger_error": progress.sync_trigger_error,
        "monitor_schedule_name": null,
        "historic_cutoff_date": cutoff,
        "partition_field": "externalId",
        "partition_field_max": null,
        "partition_count": progress.partitions.len(),
        "partitions_triggered": progress.partitions.len(),
        "distribution": {
            "total_count": report.tally.rows,
            "min_value": null,
            "max_value": null,
            "field_type": "text",
        },
        "total_violations": report.violations(),
        "records_posted": report.records_sent,
        "runtime": call.elapsed_seconds(),
        "warnings": report.warnings,
    }))
}

/// Reports on a scan, whether a payload or the project has started it.
fn scan_status(call: &Call<'_>, id: &str) -> Result<Value> {
    let mut scans = call.payload_store()?.scans()?;
    scans.extend(call.project_store()?.scans()?);
    let Some((_, scan)) = scans.iter().find(|(_, scan)| orchestration_id(scan) == id) else {
        return Err(refused(format!("there is no orchestration `{id:.80}`")));
    };

    let progress = Progress::from_scan(scan)?;
    let partitions = progress
        .map(|progress| progress.partitions)
        .unwrap_or_default();
    let completed = partitions
        .iter()
        .filter(|partition| partition.completed)
        .count();
    let unfinished = partitions.len() - completed;
    let mut response = json!({
        "status": "completed",
        "orchestration_id": id,
        "completed": completed,
        "in_progress": 0,
        "failed": 0,
        "total": partitions.len(),
        "error": null,
    });

    if scan.status != ScanStatus::Completed {
        // The count of the unfinished partitions goes in the field that is named like the status.
        let status = if scan.is_active() {
            "in_progress"
        } else {
            "failed"
        };
        response["status"] = status.into();
        response[status] = unfinished.into();
        response["error"] = json!(scan.error.as_ref().map(ToString::to_string));
    }
    Ok(response)
}
