//! An estate in the stand-in for Cognite Data Fusion, and each `validation_type` payload.

use std::fs;

use plimsoll_standin::StandIn;
use plimsoll_standin::estate::id;
use serde_json::{Value, json};

use super::scenario::{Scenario, golden_folder};

/// Starts a scenario on three valves. Two of them share a tag, and the third has none.
fn plant(name: &'static str) -> (Scenario, StandIn) {
    let cdf = StandIn::empty().unwrap();
    cdf.state().model();
    cdf.state()
        .node("a", "Valve", json!({ "tag": "V-1", "pressure": 55.5 }));
    cdf.state().node("b", "Valve", json!({ "tag": "V-1" }));
    cdf.state().node("c", "Valve", json!({ "size": 25 }));

    let mut plant = Scenario::new(name, "cognite");
    plant.set_variable("CDF_URL", &cdf.url());
    (plant, cdf)
}

#[test]
fn an_estate_that_is_mirrored_and_checked() {
    let (mut plant, cdf) = plant("cognite");
    plant.mask_digests(
        "Valve|Valve_quality_records|overloads|recent_overloads",
        "logic|options|query|target|digests/[01]",
    );
    plant.run("lint");
    plant.run("sync Valve");
    plant.run("sync cdf_catalog");
    plant.run("listen overloads");
    plant.run("listen recent_overloads");
    plant.record_store("the first load");

    cdf.state().node("c", "Valve", json!({ "tag": "V-3" }));
    plant.run("sync Valve");
    plant.record_store("a mended valve");
    plant.finish();
}

#[test]
fn every_payload() {
    let (mut plant, _cdf) = plant("payloads");
    plant.mask("elapsed_seconds|runtime");
    let rules = golden_folder().join("projects/cognite/shacl_rules/valves.ttl");
    let valve = json!({
        "instanceType": "node",
        "space": "site",
        "externalId": "c",
        "properties": { "plant": { "Valve/v1": { "size": 25 } } },
    });
    let mut payload = json!({
        "datamodel_space": "plant",
        "datamodel_external_id": "Valve",
        "datamodel_version": "v1",
        "instance_spaces": ["site"],
        "shacl_rules": fs::read_to_string(rules).unwrap(),
        "records_config": {
            "stream_id": "quality",
            "rule_set_id": "rs",
            "rule_set_version": "1.0",
        },
        "instances": { "items": { "n": [valve] } },
        // The rest is for the payloads about edges, uniqueness and listeners.
        "relation_property": "feeds",
        "edge_type": id("plant:flowsTo"),
        "min_count": 1,
        "property": "tag",
        "jobRunId": "u1",
        "listener_id": "caller",
        "stream_id": "quality",
    });

    for validation_type in [
        "instance",
        "partitioned",
        "orchestrator",
        "instance_sync_cursor",
        "edge_existence_event",
        "edge_existence_baseline",
        "aggregate_uniqueness",
        "shacl",
        "rule_engine_result_sync",
        "data_product_sync",
        "historic_queue_manager",
        "timeseries",
    ] {
        payload["validation_type"] = Value::from(validation_type);
        let file = format!("{validation_type}.json");
        plant.write(&file, &payload.to_string());
        plant.run(&format!("invoke {file}"));
    }

    let server = plant.serve("worker");
    payload["validation_type"] = Value::from("instance");
    plant.request(
        &server,
        "POST /api/v1/accounts/plant/invoke",
        &payload.to_string(),
    );
    plant.finish();
}
