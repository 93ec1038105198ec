//! Tests the payloads that `invoke` takes, and their responses.

use super::*;

/// Returns a valve as a payload carries it.
fn item(name: &str, properties: Value) -> Value {
    json!({
        "instanceType": "node",
        "space": "site",
        "externalId": name,
        "properties": { "plant": { "Valve/v1": properties } },
    })
}

#[test]
fn instances_count_as_they_are_given_and_their_neighbours_as_cdf_has_them() {
    let plant = Plant::new(TAGGED);
    plant
        .valve("a", json!({ "tag": "old" }))
        .valve("s", json!({ "line": id("l") }))
        .cdf()
        .node("l", "Line", json!({ "name": "${HOME}" }));
    plant.cdf().node("t", "Test", json!({ "valve": id("a") }));
    let constraints = format!(
        "{FEEDS} ; sh:property [ sh:path v:tag ; sh:maxCount 1 ], \
         [ sh:path v:tests ; sh:minCount 1 ], \
         [ sh:path ( v:spare v:line l:name ) ; sh:hasValue '${{HOME}}' ]"
    );
    let mut gone = item("gone", json!({}));
    gone["deletedTime"] = 1.into();
    let nodes = [
        item("a", json!({ "tag": "new", "spare": id("s") })),
        item("b", json!({ "spare": id("a") })),
        gone,
    ];
    let items = json!({ "items": { "n": nodes } });
    let payload =
        json!({ "shacl_rules": rules(&constraints), "instances": items, "job_run_id": "mine" });
    assert_eq!(
        plant.invoke(
            "instance",
            payload,
            "conforms violation_count instance_count records_posted"
        ),
        json!([false, 2, 2, 2])
    );
    assert_eq!(
        (plant.failing(), &plant.sent()["dq_rs_site_a"]["jobRunId"]),
        (vec!["b".into()], &json!("mine"))
    );
}

#[test]
fn a_sync_goes_on_from_its_orchestration_under_the_stored_run_id() {
    let plant = Plant::new(TAGGED);
    plant.cdf().products.publish(
        "rulesets",
        "rs",
        json!({ "version": "1.0.0", "rules": [rules(TAGGED)] }),
    );
    let payload = |run: Value| {
        json!({
            "ruleset_references": [{ "externalId": "rs", "version": "1.0.0" }],
            "job_run_id": run,
        })
    };
    assert!(
        plant
            .try_invoke("instance_sync_cursor", payload(json!("hq_Valve_1")))
            .unwrap_err()
            .to_string()
            .contains("job_run_id")
    );
    assert_eq!(
        plant.invoke("orchestrator", payload(Value::Null), "status"),
        json!(["failed"])
    );
    plant
        .valve("a", json!({ "tag": "t" }))
        .valve("b", json!({ "tag": "t" }));
    let started = plant.invoke(
        "orchestrator",
        payload(Value::Null),
        "status sync_trigger_status job_run_id",
    );
    assert_eq!(
        json!([started[0], started[1]]),
        json!(["started", "created"])
    );
    plant.valve("b", json!({ "tag": null }));
    let sync = || {
        plant.invoke(
            "instance_sync_cursor",
            payload(json!("other")),
            "status instances_validated total_violations records_posted",
        )
    };
    assert_eq!(
        [sync(), sync()],
        [json!(["completed", 1, 1, 1]), json!(["completed", 0, 1, 0])]
    );
    assert_eq!(plant.sent()["dq_rs_site_b"]["jobRunId"], started[2]);
}

#[test]
fn the_edge_and_uniqueness_payloads_leave_the_shapes_records_alone() {
    let plant = Plant::new(TAGGED);
    plant
        .valve("a", json!({ "tag": "t" }))
        .valve("b", json!({ "tag": "t" }))
        .valve("c", json!({}))
        .sync()
        .cdf()
        .flow("e", "a", "b", json!({}));
    let rule = |more: Value| {
        let defaults = json!({
            "relation_property": "fed",
            "edge_type": id("plant:flowsTo"),
            "direction": "inwards",
            "min_count": "1",
            "max_count": "null",
        });
        merge(defaults, &more)
    };
    let counts = "status evaluated skipped violations records_posted";
    assert_eq!(
        plant.invoke("edge_existence_baseline", rule(json!({})), counts),
        json!(["success", 3, 0, 2, 3])
    );
    assert_eq!(
        plant.invoke(
            "edge_existence_baseline",
            rule(json!({ "force_rerun": true })),
            "evaluated processed_total"
        ),
        json!([3, 3])
    );
    let deleted_edge = |end| {
        json!({
            "space": "site",
            "externalId": "e",
            "startNode": id("a"),
            "endNode": id(end),
            "deletedTime": 1,
        })
    };
    let edge_without_ends = json!({ "space": "site", "externalId": "bare", "deletedTime": 1 });
    let edges = [deleted_edge("b"), deleted_edge("none"), edge_without_ends];
    let event = rule(json!({ "sync_kind": "edge", "instances": { "items": { "e": edges } } }));
    assert_eq!(
        plant
            .delete("edge", "e")
            .invoke("edge_existence_event", event, counts),
        json!(["success", 1, 2, 1, 1])
    );

    let unique = json!({
        "view": { "space": "plant", "externalId": "Valve", "version": "v1" },
        "property": "tag",
        "jobRunId": "u1",
        "ruleId": "one \"tag\"",
    });
    assert_eq!(
        plant.invoke(
            "aggregate_uniqueness",
            unique,
            "violatingBuckets maxDuplicateCount violatingInstanceCount recordsPosted"
        ),
        json!([1, 2, 2, 3])
    );
    assert_eq!(
        plant.failing().join(" "),
        "edge_fed_a edge_fed_b edge_fed_c group_tag_pass c unique_tag_a unique_tag_b"
    );
    assert_eq!(plant.sent()["dq_rs_unique_tag_site_a"]["jobRunId"], "u1");
    let results = plant.valve("b", json!({ "tag": "u" })).invoke(
        "shacl",
        json!({
            "shacl_rules": rules(UNIQUE),
            "records_config": null,
            "stream_id": "quality",
            "rule_set_id": "rs",
            "rule_set_version": "1.0",
        }),
        "globalRuleResults",
    );
    assert_eq!(results[0][0]["result"]["violatingBuckets"], 0);
    assert_eq!(
        plant.failing().join(" "),
        "edge_fed_a edge_fed_b edge_fed_c c"
    );
}

#[test]
fn a_listener_payload_reads_each_result_once_in_either_mode() {
    let plant = Plant::new(
        "sh:rule [ a sh:SPARQLRule ; sh:construct 'CONSTRUCT { \
         [] a dqs:RuleEngineResult ; dqs:focusNode $this ; dqs:ruleId \"R\" } WHERE {}' ]",
    );
    plant.valve("a", json!({})).valve("b", json!({})).sync();
    for mode in ["sync", "filter"] {
        let payload = json!({
            "listener_id": mode,
            "stream_id": "quality",
            "source_mode": mode,
            "filter": { "focus_node_instances": ["site:b"] },
            "url": "http://127.0.0.1:1",
        });
        let read = || {
            plant.invoke(
                "rule_engine_result_sync",
                payload.clone(),
                "status listener_id records_read",
            )
        };
        assert_eq!(
            [read(), read()],
            [json!(["completed", mode, 1]), json!(["completed", mode, 0])]
        );
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let plant = Plant::new(TAGGED);
    let series = rules(
        "sh:sparql [ sh:select 'PREFIX cdf_indsl: <https://cognite.com/cdf/indsl/> \
         SELECT $this WHERE { FILTER (cdf_indsl:low_density($this) > 0) }' ]",
    );
    for (kind, fields, named) in [
        ("timeseries", json!({}), "`timeseries` is not supported"),
        (
            "instance",
            json!({ "shacl_rules": series, "instances": [] }),
            "low_density> is not supported",
        ),
        (
            "orchestrator",
            json!({ "ruleset_references": [{ "externalId": "none", "version": "1.0.0" }] }),
            "no version 1.0.0 of the rule set `none`",
        ),
        (
            "partitioned",
            json!({ "shacl_rules": rules(TAGGED), "view_version": "v9" }),
            "no view plant/Valve/v9",
        ),
        (
            "aggregate_uniqueness",
            json!({ "property": "tga", "jobRunId": "u" }),
            "`tga` is not a property",
        ),
        (
            "shacl",
            json!({ "extensions": [{ "extensionType": "dqs:other" }] }),
            "`dqs:other` is not supported",
        ),
        (
            "edge_existence_event",
            json!({ "relation_property": "x", "edge_type": id("t"), "direction": "up" }),
            "`outwards` or `inwards`",
        ),
    ] {
        let error = plant.try_invoke(kind, fields).unwrap_err();
        assert!(
            matches!(&error, InvokeError::Refused(cause) if cause.contains(named)),
            "{kind}: {error}"
        );
    }
}

#[test]
fn a_scan_and_a_batch_both_see_all_that_a_rule_reads_however_it_is_written() {
    let queries = [
        "$this v:tests/t:passed false",
        "$this v:line/l:rating 5",
        "$this ^t:valve/t:passed false",
        "?l l:rating 5 . $this v:line ?l",
        "<http://purl.org/cognite/site/l> l:rating 5",
        "$this v:size ?z . ?l l:rating ?z",
        "$this ?p ?l . ?l l:rating 5",
        "$this v:size ?z . ?o v:size ?z FILTER (?o != $this)",
        "$this v:line ?l . ?l ?p 5",
        "$this v:line/a ?t",
        "$this v:line ?l . ?l a ?t",
        "{ $this v:line ?l } UNION { ?l t:passed false } FILTER EXISTS { ?l t:valve [] }",
    ];
    let shapes = [
        "sh:property v:line . v:line sh:path v:line ; \
         sh:node [ sh:property [ sh:path l:rating ; sh:maxCount 0 ] ]",
        "sh:property v:tests . v:tests sh:path v:tests ; sh:maxCount 0",
        "sh:property [ sh:path v:line ; sh:node [ sh:closed true ] ]",
    ];
    let query_constraints = queries.map(|pattern| {
        format!("sh:sparql [ sh:select 'SELECT DISTINCT $this WHERE {{ {pattern} }}' ]")
    });
    for constraints in query_constraints
        .into_iter()
        .chain(shapes.map(String::from))
    {
        let plant = Plant::new(&constraints);
        let values = json!({ "size": 5, "line": id("l") });
        plant
            .valve("a", values.clone())
            .valve("b", json!({ "size": 5 }))
            .cdf()
            .node("l", "Line", json!({ "rating": 5 }));
        plant
            .cdf()
            .node("t", "Test", json!({ "valve": id("a"), "passed": false }));
        let payload = json!({
            "shacl_rules": rules(&constraints),
            "instances": [item("a", values)],
            "records_config": {},
        });
        let batch = plant.invoke("instance", payload, "conforms");
        assert_eq!(
            (batch, plant.sync().failing().first()),
            (json!([false]), Some(&"a".into())),
            "{constraints}"
        );
    }
}

#[test]
fn a_batch_whose_query_follows_relations_lists_no_whole_view() {
    let plant = Plant::new(TAGGED);
    // A list of a whole view has one condition, and a list of some of its instances has two.
    let (sender, condition_counts) = std::sync::mpsc::channel();
    plant.cdf().hook = Some(Box::new(move |_, path, body| {
        if path.ends_with("/list") {
            sender
                .send(body["filter"]["and"].as_array().unwrap().len())
                .unwrap();
        }
    }));
    let query = "SELECT $this WHERE { ?l l:rating ?r . $this v:line ?l \
        FILTER NOT EXISTS { ?t t:valve $this ; t:passed true } }";
    let payload = json!({
        "shacl_rules": rules(&format!("sh:sparql [ sh:select '{query}' ]")),
        "instances": [item("a", json!({ "line": id("l") }))],
    });
    plant.invoke("instance", payload, "conforms");
    let condition_counts: std::collections::BTreeSet<_> = condition_counts.try_iter().collect();
    assert_eq!(condition_counts, [2].into());
}
