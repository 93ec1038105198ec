//! The payloads that validate a batch of instances: `instance`, `shacl` and `partitioned`.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF). Its `extensions` are further constraints on the whole
//! view.

use std::collections::BTreeSet;

use plimsoll_contract::Timestamp;
use plimsoll_shacl::Dialect;
use serde_json::{Value, json};

use super::batch_check::{Batch, parse_instances, require_view};
use super::constraints::{self, run_extensions};
use super::fetcher::{Fetcher, Rows};
use super::{Call, Payload, Result, refused};
use crate::catalog::Catalog;
use crate::instances::{RawInstance, Typing};
use crate::selection::Selection;
use crate::view::{InstanceKind, View, ViewId};

/// Validates the instances that the payload carries, and runs its `extensions`.
pub(super) fn instance(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let mut response = validate_carried_instances(call, payload)?;
    let extensions = constraints::listed_extensions(payload)?;
    response["globalRuleResults"] = run_extensions(call, payload, &extensions)?;
    Ok(response)
}

/// Like [`instance`], but the instances are optional, and without `extensions` it runs the
/// uniqueness constraints of the payload's rules.
pub(super) fn shacl(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let mut base_validation = None;
    if payload.raw("instances").is_some() {
        base_validation = Some(validate_carried_instances(call, payload)?);
    }

    let mut extensions = constraints::listed_extensions(payload)?;
    if extensions.is_empty() && payload.has_rules() {
        extensions = constraints::extensions_from_rules(call, payload)?;
    }
    if base_validation.is_none() && extensions.is_empty() {
        return Err(refused(
            "there is nothing to do: give `instances`, `extensions`, or rules with a \
             dqs:uniquenessConstraint on the view",
        ));
    }

    let results = run_extensions(call, payload, &extensions)?;
    Ok(json!({
        "status": "success",
        "validationType": "shacl",
        "baseValidation": base_validation,
        "globalRuleResults": results,
    }))
}

/// Fetches and validates the instances of a view that are in the payload's `partition_range`.
pub(super) fn partitioned(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let catalog = &mut call.new_catalog();
    let shapes = payload.shapes(catalog, Dialect::CogniteBatch)?;
    let view = require_view(catalog, &payload.view()?)?;
    let kind = payload.instance_kind()?.unwrap_or(view.instance_kind());
    let selection = Selection::for_view(&view.id, kind, payload.spaces()?);

    let mut fetcher = Fetcher::new(&call.estate.source_settings)?;
    let filter = partition_filter(payload, &view.id, kind)?;
    let batch = Batch {
        rows: fetcher.list(&selection, Some(&view), filter)?,
        views: vec![view],
        kind,
        edges: None,
    };
    let report = batch.check(call, payload, shapes, catalog)?;
    Ok(json!({
        "status": "completed",
        "partition_id": payload.raw("partition_id").unwrap_or(&json!(0)),
        "instances_validated": report.validated,
        "cumulative_validated": report.validated,
        "total_violations": report.violations(),
        "records_posted": report.records_sent,
        "rule_engine_results_posted": report.results_sent,
        "cursor_saved": false,
        "elapsed_seconds": call.elapsed_seconds(),
        "warnings": report.warnings,
    }))
}

fn validate_carried_instances(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let default_view = payload.view()?;
    let values = payload.instances(None)?;
    let catalog = &mut call.new_catalog();
    let shapes = payload.shapes(catalog, Dialect::CogniteBatch)?;
    let instances = parse_instances(&values)?;

    let typing = call.estate.source_settings.typing;
    let batch = to_batch(&instances, &default_view, typing, catalog)?;
    let report = batch.check(call, payload, shapes, catalog)?;
    Ok(json!({
        "conforms": report.violations() == 0,
        "violation_count": report.violations(),
        "instance_count": report.validated,
        "records_posted": report.records_sent,
        "records_error_count": 0,
        "rule_engine_results_posted": report.results_sent,
        "rule_engine_inference_count": report.results_sent,
        "warnings": report.warnings,
    }))
}

/// Turns instances into a batch. Each is in the views that it has properties of, or else in
/// `default_view`.
fn to_batch(
    instances: &[RawInstance<'_>],
    default_view: &ViewId,
    typing: Typing,
    catalog: &mut Catalog,
) -> Result<Batch> {
    let view_ids = |instance: &RawInstance<'_>| {
        let mut ids = instance.views();
        if ids.is_empty() {
            ids.insert(default_view.clone());
        }
        ids
    };

    let existing = instances.iter().filter(|instance| !instance.is_deleted());
    let all_ids: BTreeSet<ViewId> = existing.flat_map(view_ids).collect();
    let mut views = Vec::new();
    for id in &all_ids {
        views.push(require_view(catalog, id)?);
    }

    let mut rows = Rows::new();
    for instance in instances {
        let key = instance.key();
        let ids = view_ids(instance);
        let instance_views: Vec<&View> =
            views.iter().filter(|view| ids.contains(&view.id)).collect();
        // If an instance is given several times, its last state counts.
        match instance
            .to_row(&key, &instance_views, typing)
            .map_err(refused)?
        {
            Some(row) => rows.insert(key, row),
            None => rows.remove(&key),
        };
    }

    let has_edges = instances
        .iter()
        .any(|instance| instance.start_node.is_some());
    let kind = if has_edges {
        InstanceKind::Edge
    } else {
        InstanceKind::Node
    };
    Ok(Batch {
        views,
        kind,
        rows,
        edges: None,
    })
}

/// Returns the filter for the payload's `partition_range`, if it has one.
fn partition_filter(
    payload: Payload<'_>,
    view: &ViewId,
    kind: InstanceKind,
) -> Result<Option<Value>> {
    let Some(range) = payload.raw("partition_range").map(Payload) else {
        return Ok(None);
    };
    let field: Option<String> = payload.get("partition_field")?;
    let field = field.as_deref().unwrap_or("lastUpdatedTime");
    let is_built_in_time = matches!(field, "lastUpdatedTime" | "createdTime");

    let includes_max = range.flag("inclusive_max")?;
    let max_operator = if includes_max { "lte" } else { "lt" };
    let min_value: Value = range.require("min_value")?;
    let max_value: Value = range.require("max_value")?;
    if is_built_in_time {
        return Ok(Some(json!({
            "range": {
                "property": [kind.as_str(), field],
                "gte": to_timestamp(min_value),
                max_operator: to_timestamp(max_value),
            },
        })));
    }

    let property = view.property_reference(field);
    let in_range =
        json!({ "range": { "property": property, "gte": min_value, max_operator: max_value } });
    let partition_id: u32 = payload.get("partition_id")?.unwrap_or(0);
    if partition_id != 0 {
        return Ok(Some(in_range));
    }
    // An instance without a value is in no range, so the first partition takes it.
    let has_no_value = json!({ "not": { "exists": { "property": property } } });
    Ok(Some(json!({ "or": [in_range, has_no_value] })))
}

/// Converts milliseconds since the epoch to CDF's form of a time. Any other value is kept.
fn to_timestamp(value: Value) -> Value {
    match value.as_i64().map(Timestamp::from_millisecond) {
        Some(Ok(time)) => format!("{time:.3}").into(),
        _ => value,
    }
}
