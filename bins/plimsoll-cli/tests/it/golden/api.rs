//! Every route of the HTTP API, and its OpenAPI document.
//!
//! Each server has a single role. Without an orchestrator no job is queued, and without a worker
//! none starts, so the state stands still between requests.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::pipelines::shop;
use super::scenario::Scenario;

const SHOP: &str = "/api/v1/accounts/shop";
const QUEUE: &str = "/api/v1/accounts/queue";

#[test]
fn the_routes_that_report() {
    let mut shop = shop("api_reports");
    shop.run_unrecorded("run");
    let server = shop.serve("worker");
    shop.request(&server, "GET /healthz", "");
    shop.request(&server, "GET /api/v1/accounts", "");
    for route in [
        "graph",
        "status",
        "plan",
        "nodes/orders",
        "nodes/strict_orders/why",
        "nodes/clean_orders/why?key=o3",
        "nodes/orders/ready?through=2021-04-01T00:00:00Z",
        "nodes/order_quality/violations?limit=2",
        "nodes/order_quality/violations.csv?rule=Known%20customer",
        "nodes/order_quality/rates",
        "jobs?limit=2",
        "jobs/3",
        "records?limit=1",
        "records/lineage?id=dq_Order_orders_o3",
        "notifications",
        "nodes/nobody",
        "jobs?limit=0",
    ] {
        shop.request(&server, &format!("GET {SHOP}/{route}"), "");
    }

    // The metrics' values include durations, so only their names and labels are pinned.
    let metrics = server.send("GET /metrics", "");
    let lines = metrics["body"].as_array().unwrap().iter();
    let series: Vec<&str> = lines
        .filter_map(Value::as_str)
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| Some(line.rsplit_once(' ')?.0))
        .collect();
    shop.record("api", "GET /metrics", series.into());
    shop.finish();
}

#[test]
fn the_routes_that_give_orders_and_take_pushes() {
    let mut queue = Scenario::new("api_orders", "queue");
    queue.mask("output/token");
    // A token is stored under the hash of its secret.
    queue.mask(r"tokens \d/key");
    let created = queue.run("token create loader --operator");
    let authorization = format!(
        "authorization: Bearer {}",
        created["token"].as_str().unwrap()
    );
    queue.run("token list");

    let mut server = queue.serve("worker");
    queue.request(&server, &format!("GET {QUEUE}/status"), "");
    server.headers.push(authorization);
    for order in ["pause", "resume", "sync", "confirm"] {
        queue.request(&server, &format!("POST {QUEUE}/nodes/first/{order}"), "");
    }
    let range = r#"{"from": "2020-12-30", "to": "2020-12-31", "part": "1 day"}"#;
    queue.request(
        &server,
        &format!("POST {QUEUE}/nodes/windows/backfill"),
        range,
    );

    server.headers.push("idempotency-key: batch-17".to_owned());
    let push = format!("POST {QUEUE}/nodes/events/entities");
    let entities = r#"[{"id": 1, "amount": 9.50}, {"id": 2, "_deleted": true}]"#;
    queue.request(&server, &push, entities);
    queue.request(&server, &push, entities);
    queue.request(&server, &push, "[]");
    drop(server);
    queue.record_store("a token, orders and a push");

    queue.run("sync events");
    queue.record_store("the push is taken");
    queue.run("token create reader");
    queue.run("token revoke reader");
    queue.run("token revoke loader");
    queue.run("token open");
    queue.finish();
}

#[test]
fn canceling_queued_jobs() {
    let mut queue = Scenario::new("api_cancel", "queue");
    queue.write(
        "plimsoll.yaml",
        "name: queue\nnodes:\n  first: { command: { run: ['true'] } }\n",
    );
    let server = queue.serve("orchestrator");
    wait_for_a_queued_job(&queue);
    queue.request(&server, &format!("POST {QUEUE}/nodes/first/sync"), "");
    queue.request(&server, &format!("POST {QUEUE}/jobs/1/cancel"), "");

    queue.run_unrecorded("sync first --detach");
    wait_for_a_queued_job(&queue);
    drop(server);
    queue.run("cancel 2");
    queue.finish();
}

fn wait_for_a_queued_job(scenario: &Scenario) {
    for _ in 0..1200 {
        if scenario.run_unrecorded("jobs --status queued")["output"]["jobs"] != json!([]) {
            return;
        }
        thread::sleep(Duration::from_millis(100));
    }
    panic!("the orchestrator queued no job");
}

#[test]
fn the_records_protocol() {
    let mut queue = Scenario::new("api_streams", "queue");
    let server = queue.serve("worker");
    let stream = format!("{QUEUE}/streams/alarms");
    let source = json!({ "type": "container", "space": "plant", "externalId": "Alarm" });

    for (route, id) in [("records", "a1"), ("records/upsert", "a2")] {
        let sources = json!([{ "source": source, "properties": { "level": 2 } }]);
        let write = json!({ "items": [{ "space": "site", "externalId": id, "sources": sources }] });
        queue.request(
            &server,
            &format!("POST {stream}/{route}"),
            &write.to_string(),
        );
    }
    queue.request(&server, &format!("GET {stream}"), "");

    let sources = json!([{ "source": source }]);
    let sync = json!({ "sources": sources, "initializeCursor": "7d-ago", "limit": 1 });
    queue.request(
        &server,
        &format!("POST {stream}/records/sync"),
        &sync.to_string(),
    );
    let filter = json!({ "sources": sources, "lastUpdatedTime": { "gte": 0 } });
    queue.request(
        &server,
        &format!("POST {stream}/records/filter"),
        &filter.to_string(),
    );
    queue.finish();
}

#[test]
fn the_openapi_document() {
    let mut queue = Scenario::new("openapi", "queue");
    queue.mask("info/version");
    let mut document = queue.serve("worker").send("GET /openapi.json", "");
    remove_prose(&mut document);
    queue.record("api", "GET /openapi.json", document);
    queue.finish();
}

/// Removes the text that comes from doc comments. A property named `summary` is an object, and
/// so stays.
fn remove_prose(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_prose),
        Value::Object(members) => {
            members.retain(|key, member| {
                let is_prose = matches!(key.as_str(), "description" | "summary");
                !(is_prose && member.is_string())
            });
            members.values_mut().for_each(remove_prose);
        }
        _ => {}
    }
}
