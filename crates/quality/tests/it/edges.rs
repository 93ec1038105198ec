//! Rules on how many edges a row has, and checks of datasets that hold edges.

use plimsoll_harness::Scratch;
use plimsoll_runtime::Project;

const FEEDS: &str = "dqs:connectionProperty :feeds ; dqs:edgeType 'plant/flowsTo' ; \
    dqs:minCount 1 ; dqs:maxCount 1";

/// Returns a project of three valves in a row, with an edge rule that has these parameters.
fn plant(parameters: &str) -> Scratch {
    let scratch = Scratch::new(
        "valves: { source: { file: valves.csv, key: id, class: Valve } }
         flows: { source: { file: flows.csv, key: id, class: Flow, \
             columns: { from: { ref: valves }, to: { ref: valves } }, \
             edge: { type: plant/flowsTo, start: from, end: to } } }
         quality: { check: { dataset: valves, shapes: rules.ttl } }
         flow_quality: { check: { dataset: flows, shapes: rules.ttl, used_for: edge } }",
    );
    scratch
        .write("valves.csv", "id\nv1\nv2\nv3\n")
        .write("flows.csv", "id,from,to\nf1,v1,v2\nf2,v2,v3\n")
        .rules(&format!(
            "[] sh:targetClass :Valve ; dqs:edgeExistenceConstraint [ {parameters} ] .
         [] sh:targetClass :Flow ; sh:property [ sh:path :to ; sh:class :Valve ] ."
        ));
    scratch
}

#[test]
fn edge_existence_follows_changes_to_nodes_and_to_edges() {
    let plant = plant(FEEDS);
    plant.run();
    assert_eq!(
        plant.findings("quality")[0].1.message,
        "must have exactly 1 outgoing edge of type plant/flowsTo"
    );
    let baseline = plant
        .status("quality")
        .scan
        .unwrap()
        .progress
        .unwrap()
        .baseline
        .unwrap();
    assert!(baseline.completed);
    assert_eq!(baseline.edges, 2);
    for (file, from, to, validated, failing) in [
        ("flows.csv", "f2,v2", "f2,v3", 2, "v2"),
        ("valves.csv", "v3\n", "v3\nv4\n", 1, "v2 v4"),
        (
            "flows.csv",
            "f1,v1,v2\n",
            "f1,v1,v2\nf3,v1,v3\n",
            1,
            "v1 v2 v4",
        ),
        ("flows.csv", "f1,v1,v2\n", "", 1, "v2 v4"),
        ("valves.csv", "v2\n", "", 0, "v4"),
    ] {
        plant.edit(file, from, to);
        assert_eq!(plant.validated("quality"), validated, "{to}");
        let keys: Vec<_> = plant
            .findings("quality")
            .into_iter()
            .map(|(key, _)| key)
            .collect();
        assert_eq!(keys.join(" "), failing);
    }
}

#[test]
fn a_scan_is_not_complete_without_its_baseline() {
    let plant = plant(FEEDS);
    plant
        .write("valves.csv", "id\n")
        .write("flows.csv", "id,from,to\nf1,v1,v2\n")
        .step("");
    let run = plant.run_watched(|call| call != "extend_index").unwrap();
    assert!(
        run.unsettled[0]
            .reason
            .starts_with("the baseline: injected"),
        "{:?}",
        run.unsettled
    );
    assert_eq!(plant.scans()[0], "quality queued");
}

#[test]
fn a_max_count_of_zero_and_the_direction_are_both_applied() {
    let plant = plant(
        "dqs:connectionProperty 'fedBy' ; dqs:edgeType 'plant/flowsTo' ; \
         dqs:direction 'inwards' ; sh:maxCount 0",
    );
    plant.run();
    assert_eq!(
        plant.finding_lines("quality"),
        ["v2 edge_exists_fedBy 1", "v3 edge_exists_fedBy 1"]
    );
}

#[test]
fn records_of_an_edge_have_no_instance_and_an_edge_rule_has_a_separate_record() {
    let plant = plant(FEEDS);
    plant.edit("flows.csv", "v2,v3", "v2,v9").run();
    let [node, edge] = &plant.records()[..] else {
        panic!("expected two records")
    };
    assert_eq!(
        [&node.external_id, &edge.external_id],
        ["dq_Valve_edge_feeds_valves_v3", "dq_Flow_flows_f2"]
    );
    assert_eq!(
        node.properties["failedConstraints"][0],
        "dqs:edge_existence::feeds"
    );
    assert_eq!(node.properties["ruleId"], "edge_exists_feeds");
    assert_eq!(edge.properties["focusNode"], "urn:t:flows/f2");
    assert!(
        node.properties.contains_key("focusNodeInstance")
            && !edge.properties.contains_key("focusNodeInstance")
    );
}

#[test]
fn an_edge_rule_that_could_never_count_anything_is_refused() {
    let error = plant(&FEEDS.replace("flowsTo", "flowTo")).error();
    assert!(
        error.ends_with("which no source's `edge` has; did you mean `plant/flowsTo`?"),
        "{error}"
    );
    let cases = [
        (
            "rules.ttl",
            "dqs:maxCount",
            "dqs:maxcount",
            "is unknown here",
        ),
        (
            "rules.ttl",
            "dqs:maxCount 1",
            "dqs:maxCount 0",
            "has a maxCount below its minCount",
        ),
        (
            "rules.ttl",
            "dqs:maxCount 1",
            "dqs:direction 'up'",
            "`outwards` or `inwards`",
        ),
        ("rules.ttl", "plant/", "", "`space/externalId`"),
        (
            "rules.ttl",
            "dqs:connectionProperty :feeds ;",
            "",
            "needs a dqs:connectionProperty",
        ),
        (
            "rules.ttl",
            "edgeExistenceConstraint",
            "edgeExistence",
            "is not a constraint",
        ),
        (
            "plimsoll.yaml",
            "start: from",
            "start: id",
            "must declare `id` as `{ ref: DATASET }`",
        ),
        (
            "plimsoll.yaml",
            "type: plant/flowsTo,",
            "",
            "either `type` or `type_column`",
        ),
        (
            "plimsoll.yaml",
            "used_for: edge",
            "used_for: node",
            "`flows` holds edges, not nodes",
        ),
        (
            "plimsoll.yaml",
            "dataset: flows",
            "dataset: valves",
            "`valves` holds no edges",
        ),
    ];
    for (file, from, to, cause) in cases {
        let error = Project::load(
            plant(FEEDS).edit(file, from, to).path(""),
            &plimsoll_harness::registry(),
        )
        .err()
        .unwrap();
        assert!(error.cause.contains(cause), "{error}");
    }
}
