//! The payloads about data products, the historic queue and listeners.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_contract::{JobError, Revision, ScanStatus};
use plimsoll_quality::{historic, listener, products};
use serde_json::{Value, json};

use super::views::orchestration_id;
use super::{Call, Payload, Result};
use crate::estate::{Estate, LISTENER_KEYS, SECTION, refresh};
use crate::nodes::sender_of;

pub(super) fn sync_products(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let store = call.project.open_store(Arc::clone(call.clock))?;
    let before = store.nodes(Revision::default())?;
    if refresh(call.project)? {
        call.live.reload().map_err(JobError::permanent)?;
    }
    let project = call.live.current();
    let synced = products::sync(&project, &*store, payload.get("force")? == Some(true))?;
    // A server's own plan may have deployed a new version first.
    let is_new = |node: &&plimsoll_graph::Node| {
        before
            .get(&node.name)
            .and_then(|own| own.history.deployed.as_ref())
            .is_none_or(|own| own.version != node.version())
    };
    let new = BTreeSet::from_iter(
        project
            .dag()
            .nodes()
            .iter()
            .filter(is_new)
            .filter_map(|node| products::of(&project, &node.name)),
    );
    let synced = synced.iter().map(|own| {
        let (status, reason) = if new.contains(own.data_product.as_str()) {
            ("deployed", "new_version")
        } else {
            (own.status, own.reason)
        };
        json!({ "dataProduct": own.data_product, "status": status, "version": own.version, "reason": reason })
    });
    let skipped = project
        .section::<Estate>(SECTION)
        .into_iter()
        .flat_map(|own| &own.skipped);
    let results = Vec::from_iter(synced.chain(skipped.map(|own| json!({ "dataProduct": own.id, "status": "skipped", "version": own.version, "reason": own.reason }))));
    let deployed = results
        .iter()
        .filter(|own| own["status"] == "deployed")
        .count();
    Ok(
        json!({ "status": "completed", "total_data_products": results.len(), "deployed": deployed, "skipped": results.len() - deployed, "results": results }),
    )
}

/// It sees the oldest scan through, with its records.
pub(super) fn manage(call: &Call<'_>, _: Payload<'_>) -> Result<Value> {
    let (project, store) = (
        call.project,
        call.project.open_store(Arc::clone(call.clock))?,
    );
    let mut scans = store.reap().and_then(|_| store.scans())?;
    scans.retain(|(check, scan)| {
        scan.is_active()
            && project
                .dag()
                .node(check)
                .is_some_and(|node| node.paused.is_none())
    });
    let running = Vec::from_iter(
        scans
            .iter()
            .filter(|(_, scan)| scan.status == ScanStatus::Running),
    );
    if let Some((check, _)) = running.first() {
        return Ok(
            json!({ "status": "waiting", "running_count": running.len(), "running_view": historic::view(project, check) }),
        );
    }
    let Some((check, scan)) = scans.first() else {
        return Ok(json!({ "status": "idle" }));
    };
    call.settle(
        project,
        &store,
        &[Some(sender_of(check))
            .filter(|own| project.kind(own).is_some())
            .unwrap_or(check.clone())],
    )?;
    Ok(json!({
        "status": "started",
        "job_external_id": historic::queue_id(project, check, &scan.target.version),
        "view": historic::view(project, check),
        "orchestration_id": orchestration_id(scan),
        "remaining_queued": scans.len() - 1,
    }))
}

pub(super) fn listen(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let (id, _) = (
        payload.need::<String>("listener_id")?,
        payload.need::<String>("stream_id")?,
    );
    let mut options = Value::from_iter(LISTENER_KEYS.map(|name| (name, json!(payload.raw(name)))));
    options["max_records"] = json!(payload.raw("max_records").or(payload.raw("limit")));
    let (name, server) = (
        format!(
            "listener_{:.16}",
            plimsoll_contract::Digest::of([id]).as_str()
        ),
        call.estate.server.clone(),
    );
    let node = name.clone();
    let project = Call::project_of(move |expansion| {
        let keys = [&LISTENER_KEYS[..], &["max_records"]].concat();
        expansion.add_from(
            &node,
            "listener",
            (&expansion.holding(&options), &keys),
            &server,
            &json!({ "trigger": "manual" }),
        );
    })?;
    Ok(call.tokio.block_on(listener::execute(
        &project,
        &call.store()?,
        call.clock,
        &name,
    ))?)
}
