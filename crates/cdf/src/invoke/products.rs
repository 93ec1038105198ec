//! The payloads that act on the project's checks: `data_product_sync` and
//! `historic_queue_manager`.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF).

use std::collections::BTreeSet;

use plimsoll_contract::{JobError, Revision, ScanStatus};
use plimsoll_quality::{historic, products};
use serde_json::{Value, json};

use super::views::orchestration_id;
use super::{Call, Payload, Result};
use crate::estate::{Estate, SECTION, refresh};
use crate::records::sender_name;

/// Looks for new versions of the data products in CDF, and deploys their checks.
pub(super) fn data_product_sync(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let store = call.project_store()?;
    let states_before = store.nodes(Revision::default())?;
    if refresh(call.project)? {
        call.live.reload().map_err(JobError::permanent)?;
    }
    let project = call.live.current();
    let synced = products::sync(&project, &*store, payload.flag("force")?)?;

    // A server's orchestrator may have deployed a new version just before the sync did. So what is
    // new is found by comparing with the states from the start of the call.
    let mut new_products = BTreeSet::new();
    for node in project.dag().nodes() {
        let state = states_before.get(&node.name);
        let deployed = state.and_then(|state| state.scans.deployed.as_ref());
        if deployed.is_none_or(|deployed| deployed.version != node.rules_version()) {
            new_products.extend(products::product_of(&project, &node.name));
        }
    }

    let mut results = Vec::new();
    for product in &synced {
        let is_new = new_products.contains(product.data_product.as_str());
        results.push(json!({
            "dataProduct": product.data_product,
            "status": if is_new { "deployed" } else { product.status },
            "version": product.version,
            "reason": if is_new { "new_version" } else { product.reason },
        }));
    }
    if let Some(estate) = project.section::<Estate>(SECTION) {
        for product in &estate.skipped_products {
            results.push(json!({
                "dataProduct": product.id,
                "status": "skipped",
                "version": product.version,
                "reason": product.reason.code(),
            }));
        }
    }

    let deployed_count = results
        .iter()
        .filter(|result| result["status"] == "deployed")
        .count();
    Ok(json!({
        "status": "completed",
        "total_data_products": results.len(),
        "deployed": deployed_count,
        "skipped": results.len() - deployed_count,
        "results": results,
    }))
}

/// Runs the oldest queued scan to the end and sends its records, unless a scan is already running.
pub(super) fn historic_queue_manager(call: &Call<'_>, _payload: Payload<'_>) -> Result<Value> {
    let project = call.project;
    let store = call.project_store()?;
    // This ends the jobs of processes that were killed.
    store.reap()?;

    let can_run = |check: &str| {
        project
            .dag()
            .node(check)
            .is_some_and(|node| node.paused.is_none())
    };
    let mut scans = store.scans()?;
    scans.retain(|(check, scan)| scan.is_active() && can_run(check));

    let running_checks: Vec<&String> = scans
        .iter()
        .filter(|(_, scan)| scan.status == ScanStatus::Running)
        .map(|(check, _)| check)
        .collect();
    if let Some(check) = running_checks.first() {
        return Ok(json!({
            "status": "waiting",
            "running_count": running_checks.len(),
            "running_view": historic::view(project, check),
        }));
    }
    let Some((check, scan)) = scans.first() else {
        return Ok(json!({ "status": "idle" }));
    };

    let sender = sender_name(check);
    let has_sender = project.kind(&sender).is_some();
    let last_node = if has_sender { &sender } else { check };
    call.run_node(project, &store, last_node)?;
    Ok(json!({
        "status": "started",
        "job_external_id": historic::queue_id(project, check, &scan.target.version),
        "view": historic::view(project, check),
        "orchestration_id": orchestration_id(scan),
        "remaining_queued": scans.len() - 1,
    }))
}
