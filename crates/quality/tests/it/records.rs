//! The validation records that a check writes, and the pass rates in its status.

use plimsoll_harness::{Scratch, shop};
use serde_json::{Value, json};

const RULES: &str = ":OrderShape sh:targetClass :Order ; dq:dimension 'Validity' ; sh:property
    [ sh:path :customer ; sh:class :Customer ; sh:name 'Known' ; dq:dimension 'Consistency' ],
    [ sh:path :customer ; sh:minCount 1 ; sh:name 'Named' ; dq:dimension 'Completeness' ],
    [ sh:path :total ; sh:maxInclusive 100 ; sh:severity sh:Warning ] .";

/// Returns every version of every record, as `id passed summary`.
fn log(shop: &Scratch) -> Vec<String> {
    let line = |record: plimsoll_contract::Record| {
        let fields = Value::from(record.properties);
        format!(
            "{} {} {}",
            record.external_id,
            fields["passedValidation"],
            fields["validationReport"]["summary"].as_str().unwrap()
        )
    };
    shop.record_history().into_iter().map(line).collect()
}

#[test]
fn a_record_has_the_fields_of_its_container() {
    let shop = shop("warn");
    shop.rules(RULES).run();
    let record = shop.records().remove(0);
    assert_eq!(
        [
            record.stream,
            record.space,
            record.container,
            record.external_id
        ],
        [
            "dq_validation_stream",
            "dataQuality",
            "DataQualityValidationRecord",
            "dq_Order_orders_o2"
        ]
    );
    let expected = json!({
        "ruleSetId": "Order",
        "ruleSetVersion": "1.0",
        "jobRunId": "job_order_60",
        "validationType": "single_violation",
        "focusNode": "urn:t:orders/o2",
        "focusNodeInstance": { "space": "orders", "externalId": "o2" },
        "passedValidation": false,
        "resultSeverity": ["Violation"],
        "failedConstraints": [
            "http://www.w3.org/ns/shacl#ClassConstraintComponent::urn:t:customer",
        ],
        "failedConstraintNames": ["Known"],
        "sourceShape": ["urn:t:OrderShape"],
        "dimensions": ["Consistency"],
        "validationReport": {
            "violationCount": 1,
            "summary": "1 violation(s)",
            "violations": [{
                "sourceConstraintComponent": "http://www.w3.org/ns/shacl#ClassConstraintComponent",
                "resultMessage": "must be an instance of :Customer",
                "resultSeverity": "Violation",
                "resultPath": "urn:t:customer",
                "value": "c2",
                "dimension": "Consistency",
                "shaclName": "Known",
                "sourceShape": "urn:t:OrderShape",
                "firstSeen": "1970-01-01T00:01:00Z",
            }],
        },
    });
    assert_eq!(Value::from(record.properties), expected);
}

#[test]
fn there_is_one_record_for_each_changed_verdict_and_it_says_what_was_resolved() {
    let shop = shop("warn");
    shop.rules(RULES).run();
    assert_eq!(
        log(&shop),
        [
            "dq_Order_orders_o2 false 1 violation(s)",
            "dq_Order_orders_o3 true 1 violation(s)"
        ]
    );
    shop.edit("orders.csv", "1.50", "1.75")
        .edit("orders.csv", "c2,2", "c2,3")
        .run();
    shop.run();
    assert_eq!(log(&shop).len(), 2);

    shop.write("customers.csv", "id\nc1\nc2\n")
        .edit("orders.csv", "o3,c1,999\n", "")
        .run();
    assert_eq!(
        log(&shop)[2..],
        [
            "dq_Order_orders_o2 true Passed all constraints",
            "dq_Order_orders_o3 true Deleted"
        ]
    );
    let fixed = shop.records().remove(0).properties;
    let resolved = &fixed["validationReport"]["resolved"][0];
    assert_eq!(
        [&resolved["firstSeen"], &resolved["resolvedAt"]],
        ["1970-01-01T00:01:00Z", "1970-01-01T00:04:00Z"]
    );
    assert_eq!(fixed["jobRunId"], "job_order_60");
}

#[test]
fn with_records_all_each_validated_row_has_one_and_a_deleted_row_never_passes() {
    let shop = shop("warn");
    // Without this, deleting the only fraction would change the type of every total.
    shop.edit(
        "plimsoll.yaml",
        "columns: { ",
        "columns: { total: decimal, ",
    );
    shop.edit(
        "plimsoll.yaml",
        "rules.ttl",
        "rules.ttl, records: all, rule_set_id: rs, use_instance_space: true",
    )
    .run();
    assert_eq!(log(&shop).len(), 3);
    assert_eq!(shop.records()[0].space, "orders");
    shop.edit("orders.csv", "1.50", "1.75").run();
    shop.edit("orders.csv", "o1,c1,1.75\n", "").run();
    assert_eq!(
        log(&shop)[3..],
        [
            "dq_rs_orders_o1 true Passed all constraints",
            "dq_rs_orders_o1 null Deleted"
        ]
    );
}

#[test]
fn a_duplicate_shares_its_rows_record_and_its_twin_gets_a_pass() {
    let shop = shop("warn");
    shop.rules(&format!(
        "{RULES} [] sh:targetClass :Order ; dqs:unique [ dqs:property :customer ; \
         dqs:ruleId 'one' ] ."
    ))
    .run();
    let both = shop.records().remove(2).properties;
    assert_eq!(
        both["failedConstraintNames"],
        json!(["dqs:UniquenessConstraint::customer", "total MaxInclusive"])
    );
    assert_eq!(&both["dimensions"], &json!(["Uniqueness", "Validity"]));
    assert_eq!(&both["ruleId"], &json!("one"));
    let duplicate = &shop.records()[0].properties["validationReport"]["violations"][0];
    assert_eq!(&duplicate["duplicateValue"], &json!("c1"));
    assert_eq!(&duplicate["duplicateCount"], &json!(2));
    shop.edit("orders.csv", "o3,c1,999\n", "").run();
    assert_eq!(
        log(&shop)[3],
        "dq_Order_orders_o1 true Passed all constraints"
    );
}

#[test]
fn pass_rates_count_rows_by_rule_and_by_dimension() {
    let shop = shop("warn");
    shop.rules(RULES).run();
    shop.edit("orders.csv", "o1,c1,1.50", "o1,c7,1.50\no4,c1,1")
        .run();
    let status = shop.status("quality");
    let mut rules = Vec::new();
    for rate in &status.rules {
        rules.push(format!("{} {}", rate.name, rate.pass_rate.unwrap()));
    }
    let mut dimensions = Vec::new();
    for rate in &status.dimensions {
        dimensions.push(format!("{} {}", rate.name, rate.pass_rate.unwrap()));
    }
    assert_eq!(rules, ["Known 0.5", "total MaxInclusive 0.75", "Named 1"]);
    assert_eq!(
        dimensions,
        ["Consistency 0.5", "Validity 0.75", "Completeness 1"]
    );
}

#[test]
fn a_scan_restates_the_standing_findings_under_its_run_and_a_second_check_has_other_ids() {
    let shop = shop("warn");
    shop.run();
    let second = "  strict: { check: { dataset: orders, shapes: rules.ttl } }\n";
    shop.write(
        "plimsoll.yaml",
        shop.read("plimsoll.yaml")
            .replace("rules.ttl", "rules.ttl, rule_set_version: '2'")
            + second,
    )
    .run();
    let line = |record: plimsoll_contract::Record| {
        format!(
            "{} {} {}",
            record.external_id, record.properties["ruleSetVersion"], record.properties["jobRunId"]
        )
    };
    let lines: Vec<_> = shop
        .records()
        .into_iter()
        .filter(|record| record.subject == "o2")
        .map(line)
        .collect();
    assert_eq!(
        lines,
        [
            r#"dq_Order_orders_o2 "2" "job_order_120""#,
            r#"dq_strict_orders_o2 "1.0" "job_order_120""#
        ]
    );
}
