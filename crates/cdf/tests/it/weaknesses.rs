//! Each test, from `w1` to `w9`, shows that a known weakness of `cognite-data-quality` is absent.

use super::*;

const LEAK: &str = r#"sh:rule [ a sh:SPARQLRule ; sh:order 1 ; dqs:ruleId "Leak" ; sh:construct """
    CONSTRUCT { ?r a dqs:RuleEngineResult ; dqs:focusNode $this ; dqs:ruleId "Leak" }
    WHERE { $this v:open true .
        BIND (IRI(CONCAT("urn:leak:", ENCODE_FOR_URI(STR($this)))) AS ?r) }""" ]"#;

#[test]
fn w1_no_change_falls_between_the_first_load_and_the_tail() {
    // The change comes before each request in turn, in loads that do and do not end on a full page.
    for (moment, count) in (1..=5).flat_map(|moment| [(moment, 20), (moment, 21)]) {
        let plant = Plant::new(TAGGED);
        let mut requests = 0;
        for n in 0..count {
            plant.valve(&format!("v{n}"), json!({ "tag": "t" }));
        }
        plant.cdf().instances.slow_above = Some(10);
        plant.cdf().hook = Some(Box::new(move |cdf, path, body| {
            let is_page = path.ends_with("instances/sync") && body["with"]["all"]["limit"] == 10;
            requests += u32::from(is_page);
            if is_page && requests == moment {
                for name in ["v0", "v19", "new"] {
                    cdf.node(name, "Valve", json!({ "tag": null }));
                }
                cdf.instances.delete("node", "site", "v1");
            }
        }));
        let failing = if moment < 5 {
            plant.sync().failing()
        } else {
            plant.sync().sync().failing()
        };
        assert_eq!(
            (failing.join(" "), plant.rows("Valve").len()),
            ("new v0 v19".into(), count),
            "{moment} {count}"
        );
    }
}

#[test]
fn w2_a_changed_or_deleted_neighbour_revalidates_just_those_that_refer_to_it() {
    let plant = Plant::new(ON_A_LINE);
    for name in ["l1", "l2"] {
        plant.cdf().node(name, "Line", json!({ "name": "n" }));
    }
    plant
        .valve("a", json!({ "line": id("l1") }))
        .valve("b", json!({ "line": id("l2") }))
        .sync()
        .cdf()
        .node("l1", "Line", json!({ "name": null }));
    assert_eq!(
        (plant.validated(CHECK), plant.failing()),
        (1, vec!["a".into()])
    );
    assert_eq!(plant.delete("node", "l2").sync().failing(), ["a", "b"]);
}

#[test]
fn w3_a_deletion_resolves_its_record_passes_nothing_else_and_hides_no_later_change() {
    let plant = Plant::new(TAGGED);
    for n in 0..12 {
        plant.valve(&format!("v{n}"), json!({ "tag": (n > 0).then_some("t") }));
    }
    plant
        .valve("early", json!({}))
        .delete("node", "early")
        .sync()
        .cdf()
        .instances
        .slow_above = Some(10);
    for n in 0..11 {
        plant.delete("node", &format!("v{n}"));
    }
    assert_eq!(
        plant.valve("v11", json!({ "tag": null })).sync().failing(),
        ["v11"]
    );
    let sent = plant.sent();
    assert_eq!(
        (
            &sent["dq_rs_site_v0"]["validationReport"]["summary"],
            sent["dq_rs_site_v1"].get("passedValidation")
        ),
        (&json!("Deleted"), None)
    );
    assert!(!sent.contains_key("dq_rs_site_early"));
}

#[test]
fn w4_every_referrer_is_seen_by_any_path_and_a_failed_fetch_fails_no_instance() {
    let plant = Plant::new(
        "sh:property [ sh:path v:tests ; sh:minCount 1100 ], \
         [ sh:path [ sh:inversePath t:valve ] ; sh:minCount 1100 ; sh:class t:Test ]",
    );
    plant.valve("a", json!({}));
    for n in 0..1100 {
        plant
            .cdf()
            .node(&format!("shared:t{n}"), "Test", json!({ "valve": id("a") }));
    }
    let refuse_tests = |cdf: &mut State, path: &str, body: &Value| {
        cdf.faults.extend(
            (path.ends_with("/sync") && body.to_string().contains("Test"))
                .then_some(plimsoll_standin::Fault::Status(403)),
        )
    };
    plant.cdf().hook = Some(Box::new(refuse_tests));
    assert!(plant.error().contains("does not accept the credentials") && plant.sent().is_empty());
    plant.cdf().hook = None;
    assert_eq!(
        plant.sync().sent()["dq_rs_site_a"]["passedValidation"],
        true
    );
    plant.cdf().instances.delete("node", "shared", "t7");
    assert_eq!(
        plant.sync().sent()["dq_rs_site_a"]["validationReport"]["violationCount"],
        2
    );
}

#[test]
fn w5_an_id_that_needs_encoding_fails_and_is_named_as_it_is() {
    let plant = Plant::new(&format!("{TAGGED} ; {LEAK}"));
    assert_eq!(
        plant
            .valve("a b/å", json!({ "open": true }))
            .sync()
            .failing(),
        ["a b/å"]
    );
    let sent = plant.sent();
    let instances: Vec<_> = sent
        .values()
        .map(|record| record["focusNodeInstance"].clone())
        .collect();
    assert_eq!(instances, [id("a b/å"), id("a b/å")]);
}

#[test]
fn w6_every_duplicate_is_found_keeps_its_own_record_and_passes_once_mended() {
    let plant = Plant::new(&format!(
        "{UNIQUE} ; sh:property [ sh:path v:size ; sh:minCount 1 ]"
    ));
    for n in 0..450 {
        let tag = if n < 300 { n / 2 } else { 999 };
        plant.valve(
            &format!("v{n}"),
            json!({ "tag": tag.to_string(), "size": (n > 0).then_some(1) }),
        );
    }
    assert_eq!(plant.sync().failing().len(), 450 + 2);
    let sent = plant.sent();
    assert_eq!(
        sent["dq_rs_unique_tag_site_v449"]["validationReport"]["duplicateCount"],
        150
    );
    assert_ne!(
        sent["dq_rs_unique_tag_site_v0"]["jobRunId"],
        sent["dq_rs_site_v0"]["jobRunId"]
    );
    for n in 1..450 {
        plant.valve(&format!("v{n}"), json!({ "tag": format!("unique {n}") }));
    }
    assert_eq!(plant.sync().failing(), ["v0"]);
    assert_eq!(
        plant.sent()["dq_rs_group_tag_pass"]["groupViolationType"],
        "pass"
    );
}

#[test]
fn w7_a_listener_runs_further_rules_on_what_cdf_has_and_a_failed_write_is_made_good() {
    for mode in ["sync", "filter"] {
        let plant = Plant::new(LEAK);
        let escalate = r#"sh:rule [ a sh:SPARQLRule ; dqs:ruleId "Call" ; dqs:dependsOn "Leak" ;
            sh:construct """
            CONSTRUCT { <urn:call> a dqs:RuleEngineResult ; dqs:focusNode $this ;
                dqs:ruleId "Call" ; dqs:causedBy ?up }
            WHERE { ?up dqs:ruleId "Leak" ; dqs:focusNode $this . $this v:size 9 }""" ]"#;
        let server = format!(
            "url: '{}', token: {}",
            plant.server.url(),
            plimsoll_standin::TOKEN
        );
        let listener = format!(
            "{{ {server}, stream_id: quality, source_mode: {mode}, \
             filter: {{ rule_ids: [Leak] }}, shapes: call.ttl }}"
        );
        plant.write("call.ttl", rules(escalate)).append(
            "plimsoll.yaml",
            &format!(
                "nodes:
  calls:
    listener: {listener}
    inputs: {{ Valve_quality_records: {{}} }}"
            ),
        );
        for n in 0..300 {
            plant.valve(&format!("v{n}"), json!({ "open": true, "size": n }));
        }
        let refuse_results = |cdf: &mut State, _: &str, body: &Value| {
            cdf.faults.extend(
                (body["items"][0]["sources"][0]["source"]["externalId"] == "RuleEngineResult")
                    .then_some(plimsoll_standin::Fault::Status(400)),
            )
        };
        plant.cdf().hook = Some(Box::new(refuse_results));
        assert!(plant.error().contains("400"));
        plant.cdf().hook = None;
        let sent = plant.sync().sent();
        assert_eq!(
            sent.values()
                .filter(|record| record["ruleId"] == "Leak")
                .count(),
            300
        );
        assert_eq!(
            sent[sent["re_calls_Call_urn:call"]["causedBy"][0]["externalId"]
                .as_str()
                .unwrap()]["focusNodeInstance"],
            id("v9")
        );
    }
}

#[test]
fn w8_edges_are_read_in_bulk_a_maximum_of_none_counts_and_a_deleted_edge_is_news() {
    let plant = Plant::new(&FEEDS.replace("minCount 1", "maxCount 0"));
    for n in 0..200 {
        plant.valve(&format!("v{n}"), json!({}));
    }
    plant.cdf().flow("e", "v7", "v8", json!({}));
    let (sender, requests) = std::sync::mpsc::channel();
    plant.cdf().hook = Some(Box::new(move |_, path, _| {
        if path.contains("/instances") {
            sender.send(()).unwrap();
        }
    }));
    assert_eq!(plant.sync().failing(), ["edge_feeds_v7"]);
    assert!(requests.try_iter().count() < 10);
    assert_eq!(
        (
            plant.delete("edge", "e").validated(CHECK),
            plant.failing().len()
        ),
        (1, 0)
    );
}

#[test]
fn w9_a_run_is_complete_only_with_every_partition_and_counts_them_all() {
    let plant = Plant::new(TAGGED);
    let rules = rules(TAGGED);
    for n in 0..50 {
        plant.valve(&format!("v{n}"), json!({ "size": (n > 0).then_some(n) }));
    }
    let start = json!({ "shacl_rules": rules, "partition_count": 7, "partition_field": "size" });
    plant.cdf().hook = Some(Box::new(|cdf, path, _| {
        cdf.faults.extend(
            path.contains("/records")
                .then_some(plimsoll_standin::Fault::Status(400)),
        )
    }));
    assert!(matches!(
        plant.try_invoke("orchestrator", start.clone()),
        Err(InvokeError::Failed(_))
    ));
    plant.cdf().hook = None;
    let started = plant.invoke(
        "orchestrator",
        start,
        "total_violations partitions_triggered orchestration_id",
    );
    assert_eq!(
        json!([started[0], started[1], plant.failing().len()]),
        json!([50, 7, 50])
    );
    assert_eq!(
        plant.invoke(
            "orchestrator",
            json!({ "orchestration_id": started[2] }),
            "status completed total"
        ),
        json!(["completed", 7, 7])
    );

    let part = |id, min, max| {
        json!({
            "shacl_rules": rules,
            "partition_id": id,
            "partition_field": "size",
            "partition_range": {
                "min_value": min,
                "max_value": max,
                "inclusive_max": id == 1,
            },
        })
    };
    assert_eq!(
        [part(0, 1, 20), part(1, 20, 49)].map(|payload| plant.invoke(
            "partitioned",
            payload,
            "instances_validated"
        )),
        [json!([20]), json!([30])]
    );
}
