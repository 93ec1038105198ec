//! The payload `rule_engine_result_sync`, which reads new rule results from a stream in CDF.
//!
//! A *payload* is a JSON request in the format of Cognite's package `cognite-data-quality`, sent by
//! a workflow in Cognite Data Fusion (CDF).

use plimsoll_contract::Digest;
use plimsoll_quality::listener;
use serde_json::{Value, json};

use super::call::build_project;
use super::{Call, Payload, Result};
use crate::estate::LISTENER_KEYS;

/// Runs one job of a listener. Payloads with the same `listener_id` share its checkpoint.
pub(super) fn rule_engine_result_sync(call: &Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let listener_id: String = payload.require("listener_id")?;
    payload.require::<String>("stream_id")?;
    let name = format!(
        "listener_{:.16}",
        Digest::from_parts([listener_id]).as_str()
    );

    let mut options = json!({});
    for key in LISTENER_KEYS {
        options[key] = json!(payload.raw(key));
    }
    options["max_records"] = json!(payload.raw("max_records").or(payload.raw("limit")));
    let option_keys = [&LISTENER_KEYS[..], &["max_records"]].concat();

    let node_name = name.clone();
    let connection_options = call.estate.connection_options.clone();
    let project = build_project(move |expansion| {
        let document = expansion.document_from_json(&options);
        expansion.add_from(
            &node_name,
            "listener",
            (&document, &option_keys),
            &connection_options,
            &json!({ "trigger": "manual" }),
        );
    })?;

    let store = call.payload_store()?;
    Ok(call.block_on(listener::execute(&project, &store, call.clock, &name))?)
}
