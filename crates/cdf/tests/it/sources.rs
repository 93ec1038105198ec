//! Tests how instances are read, and the triples that they become.

use plimsoll_contract::ErrorCode;

use super::*;

/// A valve's triples, other than its type, as `property object`.
fn triples(plant: &Plant) -> Vec<String> {
    let row = plant
        .sync()
        .rows("Valve")
        .remove(0)
        .replace("http://www.w3.org/2001/XMLSchema#", "")
        .replace("http://purl.org/cognite/", "");
    let expected_start = "site/a%20%2F%C3%A5~,<site/a%20%2F%C3%A5~> \
        <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <plant/Valve/Valve> .";
    assert!(row.starts_with(expected_start), "{row}");
    row.lines()
        .filter_map(property_and_object)
        .skip(1)
        .collect()
}

fn property_and_object(triple: &str) -> Option<String> {
    let (_, rest) = triple.split_once("> <plant/Valve/")?;
    Some(rest.strip_suffix(" .")?.replacen('>', "", 1))
}

#[test]
fn a_value_is_typed_by_its_json_or_on_request_by_its_view() {
    let plant = Plant::new(TAGGED);
    let values = json!({
        "tag": "",
        "size": 2,
        "pressure": 2,
        "open": true,
        "installed": "2020-01-01T00:00:00Z",
        "notes": ["b", "a", "b"],
        "data": { "a": [1.0, null] },
        "line": id("x y"),
    });
    plant.valve("a /å~", values);
    let same = [
        r#"line <site/x%20y>"#,
        r#"notes "a""#,
        r#"notes "b""#,
        r#"open "true"^^<boolean>"#,
        r#"size "2"^^<integer>"#,
        r#"tag """#,
    ];
    let differing = |all: Vec<String>| {
        assert!(
            same.iter().all(|triple| all.contains(&triple.to_string())),
            "{all:?}"
        );
        all.into_iter()
            .filter(|triple| !same.contains(&triple.as_str()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        differing(triples(&plant)),
        [
            r#"data "{'a': [1.0, None]}"^^<urn:plimsoll:untyped>"#,
            r#"installed "2020-01-01T00:00:00Z""#,
            r#"pressure "2"^^<integer>"#
        ]
    );
    plant.append("plimsoll.yaml", "  typing: schema");
    let json = r#"data "{\"a\":[1.0,null]}"^^<http://www.w3.org/1999/02/22-rdf-syntax-ns#JSON>"#;
    assert_eq!(
        differing(triples(&plant)),
        [
            json,
            r#"installed "2020-01-01T00:00:00Z"^^<dateTime>"#,
            r#"pressure "2.0"^^<double>"#
        ]
    );
}

#[test]
fn pages_shrink_after_a_timeout_and_an_expired_cursor_is_answered_by_a_reload() {
    let plant = Plant::new(TAGGED);
    for n in 0..30 {
        plant.valve(&format!("v{n}"), json!({ "tag": (n > 0).then_some("t") }));
    }
    plant
        .valve("shared:out", json!({}))
        .cdf()
        .instances
        .slow_above = Some(10);
    assert_eq!(
        (plant.sync().sent().len(), plant.failing()),
        (30, vec!["v0".into()])
    );
    plant
        .delete("node", "v0")
        .valve("v1", json!({ "tag": null }))
        .cdf()
        .instances
        .epoch += 1;
    assert!(plant.warnings().contains("cursor had expired"));
    assert_eq!(
        (plant.rows("Valve").len(), plant.failing()),
        (29, vec!["v1".into()])
    );

    for n in 1..30 {
        plant.delete("node", &format!("v{n}"));
    }
    plant.cdf().instances.epoch += 1;
    assert_eq!(
        plant
            .report()
            .jobs
            .iter()
            .find_map(|job| job.error.as_ref()?.code()),
        Some(ErrorCode::Held(29))
    );
}

#[test]
fn an_instance_that_leaves_its_view_is_found_by_the_daily_reload() {
    let plant = Plant::new(TAGGED);
    plant
        .valve("a", json!({}))
        .valve("b", json!({ "tag": "t" }))
        .sync()
        .cdf()
        .instances
        .strip("site", "a");
    assert_eq!(plant.sync().failing(), ["a"]);
    plant.wait(86_400);
    assert!(plant.sync().failing().is_empty());
}

#[test]
fn an_edge_view_is_checked_within_its_spaces_and_edges_are_counted_in_any() {
    let plant = Plant::new(FEEDS);
    plant.write(
        "views/flow.yaml",
        VIEW.replace("Valve", "Flow") + "used_for: edge\n",
    );
    plant.append(
        "shacl_rules/rules.ttl",
        "[] sh:targetClass f:Flow ; sh:property [ sh:path f:rate ; sh:minCount 1 ] .",
    );
    for name in ["a", "b", "c"] {
        plant.valve(name, json!({}));
    }
    plant.cdf().flow("ab", "a", "b", json!({}));
    plant.cdf().flow("shared:bc", "b", "c", json!({}));
    assert_eq!(plant.sync().failing(), ["edge_feeds_c", "ab"]);
    assert_eq!(
        (
            plant.sent()["dq_rs_site_ab"].get("focusNodeInstance"),
            plant.sent().len()
        ),
        (None, 4)
    );
}

#[test]
fn neighbours_in_other_spaces_are_read_and_are_nobodys_twins() {
    let plant = Plant::new(&format!(
        "{UNIQUE} ; sh:property [ sh:path v:spare ; sh:class v:Valve ] ; sh:closed true ; \
         sh:ignoredProperties ( v:tag v:line <{}> ) ; {ON_A_LINE}",
        plimsoll_rdf::vocab::rdf::TYPE
    ));
    plant
        .valve(
            "a",
            json!({ "tag": "t", "spare": id("shared:s"), "line": id("a") }),
        )
        .valve("shared:s", json!({ "tag": "t" }))
        .valve("b", json!({ "spare": id("shared:none") }));
    plant
        .cdf()
        .node("a", "Line", json!({ "name": "It is a line too" }));
    assert_eq!(plant.sync().failing(), ["b"]);
    assert_eq!(
        plant.valve("shared:none", json!({})).sync().failing(),
        [""; 0]
    );
}

#[test]
fn a_record_that_is_too_large_is_cut_down_and_still_fails() {
    let plant = Plant::new("sh:property [ sh:path v:notes ; sh:maxLength 1 ; sh:pattern 'x' ]");
    let mut notes: Vec<_> = (0..1000).map(|n| format!("{n}ééé")).collect();
    notes[0] = format!("0{}", "é".repeat(30_000));
    plant.valve(&"å".repeat(256), json!({ "notes": notes }));
    let (id, record) = plant.sync().sent().pop_first().unwrap();
    let report = &record["validationReport"];
    assert_eq!(
        json!([
            id.chars().count(),
            record["passedValidation"],
            report["violationCount"],
            report["truncated"]
        ]),
        json!([256, false, 2000, true])
    );
    assert!(report["violations"].as_array().unwrap().len() > 5);
}

#[test]
fn a_gate_passes_only_the_instances_that_conform() {
    let plant = Plant::new(TAGGED);
    let nodes = "\
nodes:
  out:
    destination: { dataset: Valve, file: out.nt }
    inputs: { Valve: { gate: { check: Valve_quality, on_failure: quarantine } } }";
    plant.append("plimsoll.yaml", nodes);
    plant
        .valve("good", json!({ "tag": "t" }))
        .valve("bad", json!({}))
        .sync();
    assert!(
        plant.read("out.nt").contains("site/good") && !plant.read("out.nt").contains("site/bad")
    );
}
