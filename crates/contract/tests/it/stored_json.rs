//! Pins the JSON of each type that the store keeps, with every field set and every enum variant.
//!
//! Each test decodes a literal and encodes it again. If one fails, existing stores can no longer
//! be read: put the old name back with `#[serde(rename = "...")]`, and leave the literal alone.

use plimsoll_contract::{
    Agenda, Deployment, Finding, Job, PartitionBuild, Record, Scan, Schema, SyncPayload, Tally,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const TIME: &str = "2021-03-02T09:15:00.25Z";
const DIGEST: &str = "0123456789abcdef0123456789abcdef";

/// Asserts that a `T` decoded from `stored` is encoded as `stored` again.
#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: &Value) {
    let decoded: T = serde_json::from_str(&stored.to_string()).unwrap();
    assert_eq!(&serde_json::to_value(decoded).unwrap(), stored);
}

/// Asserts the round trip of `stored` with each of `variants` in turn at the JSON `pointer`.
#[track_caller]
fn assert_variants<T: Serialize + DeserializeOwned>(
    stored: &Value,
    pointer: &str,
    variants: Value,
) {
    for variant in variants.as_array().unwrap() {
        let mut stored = stored.clone();
        *stored.pointer_mut(pointer).unwrap() = variant.clone();
        assert_round_trip::<T>(&stored);
    }
}

fn window() -> Value {
    json!({ "from": "2021-03-02T00:00:00Z", "to": "2021-03-03T00:00:00Z" })
}

fn error() -> Value {
    json!({ "message": "no", "kind": "permanent", "retry_after": "2 minutes", "code": null })
}

fn sent_view() -> Value {
    json!({
        "inputs": { "orders": 2 },
        "horizons": { "orders": 1 },
        "rules": { "quality": DIGEST },
    })
}

fn tally() -> Value {
    json!({
        "rows": 9,
        "malformed_rows": 1,
        "failing": 2,
        "unchecked": 3,
        "malformed": 1,
        "whole": 1,
        "volume": 8,
        "is_volume_off": true,
        "witnesses": { "placed": "o1" },
        "fresh_until": TIME,
        "failing_in": { TIME: 2 },
        "unchecked_in": { TIME: 3 },
        "by_severity": { "Violation": 2 },
        "by_rule": { "total min": 2 },
        "by_dimension": { "Validity": 2 },
        "accepted": 1,
        "expiring": { TIME: 1 },
        "has_old_acceptances": true,
        "accepted_under": { "any": "value" },
        "whole_rules": { "row count": "Completeness", "query": null },
    })
}

fn job_spec() -> Value {
    json!({
        "node": "revenue",
        "logic": DIGEST,
        "inputs": { "orders": 2 },
        "reason": "it was asked for",
        "task": "update",
        "scope": {
            "partition": {
                "name": "2021-03-02",
                "window": window(),
                "calendar": "day UTC",
                "provisional": "open",
                "is_vacant": true,
            },
            "ranges": { "orders": window() },
            "watched": { "quality": "orders" },
            "horizons": { "orders": 1 },
            "rules": { "quality": DIGEST },
            "gates": { "orders": "quality" },
            "sent": [sent_view()],
            "completeness": { "orders": { "crm": TIME, "shop": null } },
            "reaches": { "crm": TIME },
        },
        "follows": 6,
        "cause": "logic",
        "observed": DIGEST,
        "failures": ["temporary", 2],
    })
}

fn outcome() -> Value {
    json!({
        "read": 3,
        "written": 2,
        "quarantined": 1,
        "tally": tally(),
        "warnings": ["a column has vanished"],
        "observed": DIGEST,
        "expires_at": TIME,
        "clock": { "at": TIME, "holds_until": TIME },
        "held": { "orders": 4 },
        "sent": [sent_view()],
        "as_of": TIME,
        "is_partial": true,
        "approved_deletions": 5,
        "signature": {
            "kind": "model",
            "identity": DIGEST,
            "options": DIGEST,
            "is_reproducible": true,
        },
    })
}

#[test]
fn a_job() {
    let job = json!({
        "id": 7,
        "spec": job_spec(),
        "base": 3,
        "status": "queued",
        "attempt": 2,
        "queued_at": TIME,
        "not_before": TIME,
        "started_at": TIME,
        "cancel_requested_at": TIME,
        "ended_at": TIME,
        "outcome": outcome(),
        "error": error(),
    });
    let assert_at = |pointer, variants| assert_variants::<Job>(&job, pointer, variants);

    assert_at(
        "/status",
        json!([
            "queued",
            "pending",
            "running",
            "completed",
            "warning",
            "failed",
            "canceled"
        ]),
    );
    assert_at(
        "/spec/task",
        json!(["update", { "scan": 4 }, { "backfill": window() }, { "order": "verify" }]),
    );
    assert_at(
        "/spec/cause",
        json!([
            "logic",
            "upstream",
            "look",
            { "push": TIME },
            { "schedule": TIME },
            { "request": TIME },
            { "deadline": TIME },
            "retry",
            "backfill",
        ]),
    );
    assert_at(
        "/spec/scope/partition/provisional",
        json!(["open", "incomplete", null]),
    );
    assert_at(
        "/error/kind",
        json!(["permanent", "temporary", "interrupted"]),
    );
    assert_at("/error/code", json!(["credentials", { "held": 60 }]));
    assert_at(
        "/error/retry_after",
        json!(["1 second", "90 minutes", "3 hours", "1 day", null]),
    );
}

#[test]
fn a_nodes_agenda() {
    let agenda = json!({
        "paused": true,
        "request": TIME,
        "requested_at": TIME,
        "completeness": { "crm": TIME, "shop": null },
        "anchor": TIME,
        "updated": [7, TIME],
        "backfill": [window()],
        "unfinished": [window()],
        "loaded": [window()],
        "streams": { "south": { "failures": 2, "error": error(), "failed_at": TIME } },
        "confirmed": 60,
        "pushed": TIME,
        "pushed_again": TIME,
        "resend": TIME,
        "lineage": { "logic": DIGEST, "reads": ["orders"] },
        "failing": [{ "work": "routine", "job": 7, "error": error(), "at": TIME }],
        "flips": { "known_after": 1, "latest": 3, "latest_in": { TIME: 2 } },
        "former_names": ["sales"],
    });
    let works = json!(["routine", { "partition": window() }, { "backfill": window() }]);
    assert_variants::<Agenda>(&agenda, "/failing/0/work", works);
}

#[test]
fn a_schema() {
    let schema = json!({
        "class": "Order",
        "columns": [
            { "name": "id", "kind": "text", "inferred": true, "dropped": true, "is_mixed": true },
            { "name": "note", "kind": null, "inferred": false, "dropped": false },
        ],
        "space": "site",
        "edges": { "kind": { "fixed": "plant/flowsTo" }, "start": "from", "end": "to" },
        "partitioning": "day UTC",
        "key": ["id"],
        "is_graph": true,
        "flaws": [{
            "file": "orders.csv",
            "line": 4,
            "cause": "it has 3 cells",
            "text": "a,b,c",
            "key": "a",
            "kind": "malformed",
            "ordinal": 1,
            "window": window(),
        }],
        "order": [1, 0],
        "gaps": [{
            "column": "amount",
            "table": "pay-2.csv",
            "keys": ["o1"],
            "stand_ins": ["amt"],
            "since": TIME,
        }],
    });
    let assert_at = |pointer, variants| assert_variants::<Schema>(&schema, pointer, variants);

    assert_at(
        "/columns/0/kind",
        json!([
            "text",
            "integer",
            "decimal",
            "float",
            "boolean",
            "date",
            "timestamp",
            "json",
            { "ref": "customers" },
        ]),
    );
    assert_at(
        "/edges/kind",
        json!([{ "fixed": "plant/flowsTo" }, { "column": "type" }]),
    );
    assert_at(
        "/flaws/0/kind",
        json!(["malformed", "missing_key", "repeated_key"]),
    );
}

#[test]
fn a_partitions_build() {
    assert_round_trip::<PartitionBuild>(&json!({
        "window": window(),
        "logic": DIGEST,
        "at": TIME,
        "provisional": "incomplete",
        "held": [["orders", 2]],
        "read": { "orders": 3 },
        "gates": { "orders": "quality" },
        "warnings": ["a column has vanished"],
        "clock": { "at": TIME, "holds_until": null },
        "inferred_types": [[1, "decimal"]],
    }));
}

#[test]
fn a_scan_with_its_sync_and_its_deployment() {
    let scan = json!({
        "id": 4,
        "target": { "version": "1.2.0", "logic": DIGEST, "subject": DIGEST },
        "status": "queued",
        "created_at": TIME,
        "start": { "job": 7, "at": TIME, "inputs": { "orders": 2 } },
        "ended_at": TIME,
        "error": error(),
        "checkpoint": { "any": "value" },
    });
    let statuses = json!(["queued", "running", "completed", "failed", "superseded"]);
    assert_variants::<Scan>(&scan, "/status", statuses);

    assert_round_trip::<SyncPayload>(&json!({
        "scan": 4,
        "job_run_id": "job_Order_1614676500",
        "initial_sync_cutoff": { "orders": 2 },
        "instance_spaces": ["north"],
    }));
    assert_round_trip::<Deployment>(&json!({
        "version": "1.2.0",
        "rules": DIGEST,
        "forced": DIGEST,
    }));
}

#[test]
fn the_finding_and_the_rule_result_of_a_verdict() {
    assert_round_trip::<Finding>(&json!({
        "rule": "total min",
        "fingerprint": DIGEST,
        "focus_node": "<urn:t:orders/o1>",
        "dimension": "Validity",
        "component": "http://www.w3.org/ns/shacl#MinInclusiveConstraintComponent",
        "severity": "Violation",
        "is_violation": true,
        "path": "<urn:t:total>",
        "column": "total",
        "value": "\"-1\"",
        "value_text": "-1",
        "shape": "_:b0",
        "named_shape": "urn:t:OrderShape",
        "message": "must be at least 0",
        "first_seen": TIME,
        "accepted": { "reason": "legacy", "expires_at": TIME },
        "accepted_for": { "any": "value" },
        "query_rows": DIGEST,
    }));
    assert_round_trip::<Record>(&json!({
        "stream": "dq_validation_stream",
        "space": "dataQuality",
        "external_id": "re_Order_Late_urn:late:o1",
        "subject": "o1",
        "container": "RuleEngineResult",
        "properties": { "ruleId": "Late" },
        "closes": true,
        "owns_id": true,
    }));
}

#[test]
fn a_tally_of_store_format_1_is_brought_up_to_date() {
    let old = json!({ "rows": 4, "accepted": 1, "by_rule": { "malformed row": 2 } });
    let tally: Tally = serde_json::from_value(old).unwrap();
    let stored = serde_json::to_value(tally).unwrap();
    assert_eq!(stored["rows"], 6);
    assert_eq!(stored["malformed_rows"], 2);
    assert_eq!(stored["has_old_acceptances"], true);
}
