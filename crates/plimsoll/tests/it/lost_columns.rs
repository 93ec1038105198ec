//! Columns that shapes read and that vanish from their source.

use crate::Scratch;

const ORDERS: &str = "id,customer,total,name\no1,c1,5,a\n";
const CUSTOMERS: &str = "id,credit,name\nc1,9,b\n";

fn gated(rules: &str) -> Scratch {
    let scratch = Scratch::new(
        "customers: { source: { file: customers.csv, key: id } }
         orders: { source: { file: orders.csv, key: id, class: Order, \
            columns: { customer: { ref: customers } } } }
         quality: { check: { dataset: orders, shapes: rules.ttl } }
         out: { destination: { dataset: orders, file: out.csv }, \
            inputs: { orders: { gate: { check: quality } } } }",
    );
    scratch.write("orders.csv", ORDERS).write("customers.csv", CUSTOMERS);
    scratch.rules(&format!("[] sh:targetClass :Order ; {rules} ."));
    assert_eq!(scratch.report().unsettled, [], "{rules}");
    scratch
}

#[test]
fn a_constrained_column_that_vanishes_fails_the_check_until_it_is_back() {
    let cases = [
        ("sh:property [ sh:path :total ; sh:minInclusive 0 ]", "orders", "total"),
        ("dqs:uniquenessConstraint [ dqs:property :total ]", "orders", "total"),
        ("sh:sparql [ sh:select 'SELECT $this { $this :total ?n FILTER (?n < 0) }' ]", "orders", "total"),
        ("sh:name 'all' . [] sh:targetSubjectsOf :total ; sh:class :Order", "orders", "total"),
        ("sh:property [ sh:path ( :customer :credit ) ; sh:minInclusive 0 ]", "customers", "credit"),
        // The orders have a column of that name too.
        ("sh:property [ sh:path ( :customer :name ) ; sh:minLength 1 ]", "customers", "name"),
    ];
    for (rules, dataset, column) in cases {
        let scratch = gated(rules);
        let file = format!("{dataset}.csv");
        scratch.edit("orders.csv", "5,a", "7,a").edit(&file, column, "unrelated");
        for more in ["", "1", "2"] {
            if !more.is_empty() {
                scratch.append(
                    &file,
                    &format!("x{more},{}{more},z", if dataset == "orders" { "c1," } else { "" }),
                );
            }
            let error = scratch.error();
            assert!(error.contains(&format!("`{column}`, and {dataset} has lost that column")), "{error}");
            assert_eq!(scratch.read("out.csv"), ORDERS);
        }
        assert_eq!(scratch.edit(&file, "unrelated", column).report().unsettled, [], "{rules}");
        assert!(scratch.read("out.csv").contains("7,a"));
    }
}

#[test]
fn a_column_that_the_shapes_read_only_elsewhere_may_vanish() {
    let cases = [
        ("sh:property [ sh:path ( :customer :name ) ; sh:minLength 1 ]", "orders.csv"),
        (
            "sh:property [ sh:path :name ; sh:minLength 1 ], [ sh:path :customer ; sh:minCount 1 ]",
            "customers.csv",
        ),
    ];
    for (rules, file) in cases {
        let scratch = gated(rules);
        let report = scratch.edit(file, "name", "unrelated").report();
        assert!(report.jobs.iter().all(|job| job.spec.node == "out" || job.error.is_none()), "{rules}");
    }
}

#[test]
fn malformed_rows_count_among_the_rows_and_not_as_a_change_of_volume() {
    let scratch = Scratch::new(
        "orders: { source: { file: orders.csv, key: id } }
         quality: { check: { dataset: orders, checks: [ required: v, volume_change: 10% ] } }
         out: { destination: { dataset: orders, file: out.csv }, \
            inputs: { orders: { gate: { check: quality, tolerate: 50% } } } }",
    );
    scratch.write("orders.csv", "id,v\n1,a\n2,b\n3,c,c\n4,d,d\n");
    for edit in ["1,x", "1,y"] {
        assert_eq!(scratch.report().unsettled, []);
        assert_eq!(scratch.status("quality").overall.unwrap().pass_rate, Some(0.5));
        scratch.write("orders.csv", format!("id,v\n{edit}\n2,b\n3,c,c\n4,d,d\n"));
    }
}

#[test]
fn a_listener_fails_and_retracts_nothing_when_a_column_that_its_rules_read_vanishes() {
    let scratch = crate::examples::example("chain", "2026-03-01T00:00Z");
    scratch.report();
    let results = scratch.results();
    let error = scratch.edit("customers.csv", "tier", "unrelated").error();
    assert!(error.contains("`tier`, and customers has lost that column"), "{error}");
    assert_eq!(scratch.results(), results);
}
