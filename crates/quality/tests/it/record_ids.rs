//! The ids and rule sets of records, and what becomes of them when nodes are renamed or dropped.

use plimsoll_contract::{Record, Timestamp};
use plimsoll_harness::{Scratch, example};
use plimsoll_quality::{VALIDATION_CONTAINER, is_retraction, retractions};

/// Runs, and returns the ids of the standing records of rows that fail, sorted.
fn failing_ids(scratch: &Scratch) -> Vec<String> {
    assert_eq!(scratch.report().unsettled, []);
    let fails = |record: &Record| {
        record
            .properties
            .get("passedValidation")
            .is_some_and(|passed| passed == false)
    };
    let mut ids: Vec<_> = scratch
        .records()
        .into_iter()
        .filter(fails)
        .map(|record| record.external_id)
        .collect();
    ids.sort();
    ids
}

fn rename(scratch: &Scratch, old: &str, new: &str) {
    scratch.store().rename_node(old, new).unwrap();
    scratch.edit("plimsoll.yaml", &format!("{old}:"), &format!("{new}:"));
}

#[test]
fn rows_of_two_datasets_with_one_class_space_and_key_get_different_ids() {
    let first = "a: { source: { file: valves.csv, key: id, class: Valve, space_column: site } }
                 a_quality: { check: { dataset: a, checks: [ required: tag ] } }";
    let second = "b: { source: { file: valves.csv, key: id, class: Valve, space_column: site } }
                  b_quality: { check: { dataset: b, checks: [ required: tag ] } }";
    let both = format!("{first}\n{second}");
    let valves = "id,site,tag\n1,north,\n2,north,x\n";
    let ids = failing_ids(Scratch::new(&both).write("valves.csv", valves));
    assert_eq!(ids.len(), 2);
    assert_eq!(ids[0], "dq_Valve_north_1");
    assert_ne!(ids[0], ids[1]);

    // The order in which the checks came makes no difference.
    let scratch = Scratch::new(second);
    scratch.write("valves.csv", valves);
    assert_eq!(failing_ids(&scratch), ["dq_Valve_north_1"]);
    scratch.nodes(&both);
    assert_eq!(failing_ids(&scratch), ids);
    assert!(scratch.run().is_empty());
}

#[test]
fn rows_whose_space_and_key_read_alike_get_different_ids() {
    let scratch = Scratch::new(
        "valves: { source: { file: valves.csv, key: id, class: Valve, space_column: site } }
         quality: { check: { dataset: valves, checks: [ required: tag ] } }",
    );
    scratch.write("valves.csv", "id,site,tag\n1,north_a,\n");
    assert_eq!(failing_ids(&scratch), ["dq_Valve_north_a_1"]);
    let ids = failing_ids(scratch.append("valves.csv", "a_1,north,"));
    assert_eq!(ids.len(), 2);
    assert_ne!(ids[0], ids[1]);
    scratch.edit("valves.csv", "a_1,north,\n", "");
    assert_eq!(failing_ids(&scratch), ["dq_Valve_north_a_1"]);
}

#[test]
fn datasets_of_one_class_keep_plain_ids_unless_their_names_make_those_ambiguous() {
    for (name, is_plain) in [("new", true), ("old_x", false)] {
        let scratch = Scratch::new(&format!(
            "old: {{ source: {{ file: old.csv, key: id, class: Valve }} }}
             {name}: {{ source: {{ file: new.csv, key: id, class: Valve }} }}
             first: {{ check: {{ dataset: old, checks: [ required: tag ] }} }}
             second: {{ check: {{ dataset: {name}, checks: [ required: tag ] }} }}"
        ));
        let ids = failing_ids(
            scratch
                .write("old.csv", "id,tag\nx_1,\n")
                .write("new.csv", "id,tag\n1,\n"),
        );
        assert!(
            ids.contains(&"dq_Valve_old_x_1".into()) && ids[0] != ids[1],
            "{ids:?}"
        );
        assert_eq!(ids.contains(&"dq_Valve_new_1".into()), is_plain);
    }
}

#[test]
fn a_renamed_check_keeps_its_volume_baseline_and_doubles_no_record() {
    let scratch = Scratch::new(
        "orders: { source: { file: orders.csv, key: id } }
         first: { check: { dataset: orders, checks: [ required: id ] } }
         second: { check: { dataset: orders, checks: [ required: tag, volume_change: 50% ] } }",
    );
    scratch.write("orders.csv", "id,tag\n1,\n");
    assert_eq!(failing_ids(&scratch), ["dq_second_orders_1"]);
    rename(&scratch, "second", "tags");
    scratch.append("orders.csv", "2,x\n3,x");
    assert_eq!(
        failing_ids(&scratch),
        ["dq_tags_orders_(dataset)", "dq_tags_orders_1"]
    );
    // The row has not passed, so its old record must not say so.
    let old = scratch
        .records()
        .into_iter()
        .find(|record| record.external_id == "dq_second_orders_1")
        .unwrap();
    assert!(old.is_closing && !old.properties.contains_key("passedValidation"));
}

#[test]
fn a_renamed_check_or_dataset_later_retracts_what_was_published_under_the_old_name() {
    let scratch = example("chain", "2026-03-01T00:00Z");
    scratch.report();
    let results = scratch.results();
    rename(&scratch, "late", "timing");
    assert_eq!(scratch.report().unsettled, []);
    assert_eq!(scratch.results(), results);
    rename(&scratch, "orders", "sales");
    scratch.edit("plimsoll.yaml", "dataset: orders", "dataset: sales");
    for rules in ["late.ttl", "escalate.ttl", "accounts.ttl"] {
        scratch.edit(rules, "orders/", "sales/");
    }
    assert_eq!(scratch.report().unsettled, []);
    assert_eq!(scratch.results().len(), results.len());
    scratch.edit("orders.csv", "o1,c1,250,3\n", "").report();
    assert!(
        scratch
            .results()
            .iter()
            .all(|result| !result.contains("o1")),
        "{:?}",
        scratch.results()
    );
}

#[test]
fn a_listener_that_keeps_its_id_under_a_new_name_loses_and_repeats_nothing() {
    let scratch = example("chain", "2026-03-01T00:00Z");
    scratch.edit(
        "plimsoll.yaml",
        "escalate.ttl",
        "escalate.ttl, listener_id: calls",
    );
    scratch.report();
    let written = scratch.record_history().len();
    scratch.edit("plimsoll.yaml", "escalations:", "alerts:");
    assert_eq!(scratch.report().unsettled, []);
    assert_eq!(scratch.record_history().len(), written);
    scratch.edit("orders.csv", "o1,c1,250,3\n", "").report();
    assert!(
        scratch
            .results()
            .iter()
            .all(|result| !result.contains("o1")),
        "{:?}",
        scratch.results()
    );
}

#[test]
fn a_renamed_listener_without_an_id_gives_what_it_would_have_under_that_name_from_the_start() {
    let renamed = example("chain", "2026-03-01T00:00Z");
    let fresh = example("chain", "2026-03-01T00:00Z");
    renamed.report();
    rename(&renamed, "escalations", "calls");
    fresh.edit("plimsoll.yaml", "escalations:", "calls:");
    assert_eq!(renamed.report().unsettled, []);
    assert_eq!(fresh.report().unsettled, []);
    assert_eq!(renamed.results(), fresh.results());
}

#[test]
fn a_filter_that_names_an_unknown_rule_set_is_refused() {
    let scratch = example("chain", "2026-03-01T00:00Z");
    let error = scratch
        .edit("plimsoll.yaml", "[Late]", "[Late], rule_set_ids: [Ordr]")
        .load_error();
    assert!(
        error.contains("`rule_set_ids` names `Ordr`") && error.contains("`Order`"),
        "{error}"
    );
    scratch.edit("plimsoll.yaml", "Ordr", "Order").report();
    assert!(
        scratch
            .results()
            .iter()
            .any(|result| result.starts_with("Escalate"))
    );
}

#[test]
fn each_standing_record_of_a_node_has_an_ending_that_claims_no_pass() {
    let scratch = Scratch::new(
        "orders: { source: { file: orders.csv, key: id } }
         quality: { check: { dataset: orders, checks: [ unique: tag ], \
             uniqueness_results: true } }",
    );
    scratch.write("orders.csv", "id,tag\n1,a\n2,a\n3,a\n").run();
    scratch.edit("orders.csv", "3,a\n", "").run();
    let endings = retractions(&*scratch.store(), "quality", Timestamp::UNIX_EPOCH).unwrap();
    let (verdicts, results): (Vec<_>, Vec<_>) = endings
        .iter()
        .partition(|record| record.container == VALIDATION_CONTAINER);
    assert_eq!(verdicts.len(), 2);
    assert_eq!(results.len(), 2);
    assert!(results.into_iter().all(is_retraction));
    assert!(
        verdicts
            .iter()
            .all(|record| record.is_closing && !record.properties.contains_key("passedValidation"))
    );
}

#[test]
fn a_listener_with_rules_that_is_added_later_sees_the_results_that_already_stand() {
    for mode in ["sync", "filter"] {
        let scratch = example("chain", "2026-03-01T00:00Z");
        let whole = scratch
            .edit("plimsoll.yaml", "mode: sync", &format!("mode: {mode}"))
            .read("plimsoll.yaml");
        scratch
            .write(
                "plimsoll.yaml",
                &whole[..whole.find("  escalations:").unwrap()],
            )
            .report();
        scratch
            .wait(90 * 86_400)
            .write("plimsoll.yaml", &whole)
            .report();
        assert!(
            scratch.results()[0].starts_with("AtRisk c1"),
            "{:?}",
            scratch.results()
        );
    }
}

#[test]
fn the_records_of_bad_keys_end_when_those_are_mended() {
    let scratch = Scratch::new(
        "orders: { source: { file: orders.csv, key: id } }
         quality: { check: { dataset: orders, checks: [ required: tag ] } }",
    );
    scratch.write("orders.csv", "id,tag\n1,a\n1,b\n,c\n2,d\n");
    assert_eq!(failing_ids(&scratch).len(), 3);
    assert_eq!(
        scratch.status("quality").overall.unwrap().pass_rate,
        Some(0.25)
    );
    scratch.edit("orders.csv", "1,b", "3,b");
    assert_eq!(failing_ids(&scratch).len(), 1);
    scratch.edit("orders.csv", ",c", "4,c");
    assert!(failing_ids(&scratch).is_empty());
    assert_eq!(
        scratch.status("quality").overall.unwrap().pass_rate,
        Some(1.0)
    );
}
