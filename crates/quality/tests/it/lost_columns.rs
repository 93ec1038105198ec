//! A column that a rule reads vanishes from its source. The check must fail, and not pass the rows.

use plimsoll_harness::http::{response, serve};
use plimsoll_harness::{Scratch, example};

const ORDERS: &str = "id,customer,total,name\no1,c1,5,a\n";
const CUSTOMERS: &str = "id,credit,name\nc1,9,b\n";

/// Returns a settled project whose export is gated by a shape with these constraints.
fn gated(rules: &str) -> Scratch {
    let scratch = Scratch::new(
        "customers: { source: { file: customers.csv, key: id } }
         orders: { source: { file: orders.csv, key: id, class: Order, \
            columns: { customer: { ref: customers } } } }
         quality: { check: { dataset: orders, shapes: rules.ttl } }
         out: { destination: { dataset: orders, file: out.csv }, \
            inputs: { orders: { gate: { check: quality } } } }",
    );
    scratch
        .write("orders.csv", ORDERS)
        .write("customers.csv", CUSTOMERS);
    scratch.rules(&format!("[] sh:targetClass :Order ; {rules} ."));
    assert_eq!(scratch.report().unsettled, [], "{rules}");
    scratch
}

#[test]
fn a_constrained_column_that_vanishes_fails_the_check_until_it_is_back() {
    let cases = [
        (
            "sh:property [ sh:path :total ; sh:minInclusive 0 ]",
            "orders",
            "total",
        ),
        (
            "dqs:uniquenessConstraint [ dqs:property :total ]",
            "orders",
            "total",
        ),
        (
            "sh:sparql [ sh:select 'SELECT $this { $this :total ?n FILTER (?n < 0) }' ]",
            "orders",
            "total",
        ),
        (
            "sh:name 'all' . [] sh:targetSubjectsOf :total ; sh:class :Order",
            "orders",
            "total",
        ),
        (
            "sh:property [ sh:path ( :customer :credit ) ; sh:minInclusive 0 ]",
            "customers",
            "credit",
        ),
        // The orders have a column of that name too.
        (
            "sh:property [ sh:path ( :customer :name ) ; sh:minLength 1 ]",
            "customers",
            "name",
        ),
    ];
    for (rules, dataset, column) in cases {
        let scratch = gated(rules);
        let file = format!("{dataset}.csv");
        scratch
            .edit("orders.csv", "5,a", "7,a")
            .edit(&file, column, "unrelated");
        for more in ["", "1", "2"] {
            if !more.is_empty() {
                let customer = if dataset == "orders" { "c1," } else { "" };
                scratch.append(&file, &format!("x{more},{customer}{more},z"));
            }
            let error = scratch.error();
            assert!(
                error.contains(&format!("`{column}`, and {dataset} has lost that column")),
                "{error}"
            );
            assert_eq!(scratch.read("out.csv"), ORDERS);
        }
        scratch.edit(&file, "unrelated", column);
        assert_eq!(scratch.report().unsettled, [], "{rules}");
        assert!(scratch.read("out.csv").contains("7,a"));
    }
}

#[test]
fn a_column_that_the_shapes_read_only_elsewhere_may_vanish() {
    let cases = [
        (
            "sh:property [ sh:path ( :customer :name ) ; sh:minLength 1 ]",
            "orders.csv",
        ),
        (
            "sh:property [ sh:path :name ; sh:minLength 1 ], [ sh:path :customer ; sh:minCount 1 ]",
            "customers.csv",
        ),
    ];
    for (rules, file) in cases {
        let scratch = gated(rules);
        let report = scratch.edit(file, "name", "unrelated").report();
        assert!(
            report
                .jobs
                .iter()
                .all(|job| job.spec.node == "out" || job.error.is_none()),
            "{rules}"
        );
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
        assert_eq!(
            scratch.status("quality").overall.unwrap().pass_rate,
            Some(0.5)
        );
        scratch.write("orders.csv", format!("id,v\n{edit}\n2,b\n3,c,c\n4,d,d\n"));
    }
}

#[test]
fn a_listener_fails_and_retracts_nothing_when_a_column_that_its_rules_read_vanishes() {
    let scratch = example("chain", "2026-03-01T00:00Z");
    scratch.report();
    let results = scratch.results();
    let error = scratch.edit("customers.csv", "tier", "unrelated").error();
    assert!(
        error.contains("`tier`, and customers has lost that column"),
        "{error}"
    );
    assert_eq!(scratch.results(), results);
}

/// Returns a project that exports the rows of this source in which `v` is at most 100.
fn capped(source: &str) -> Scratch {
    Scratch::new(&format!(
        "rows: {{ source: {{ {source}, key: id }} }}
         quality: {{ check: {{ dataset: rows, checks: [ {{ column: v, max: 100 }} ] }} }}
         out: {{ destination: {{ dataset: rows, file: out/copy.csv }}, \
           inputs: {{ rows: {{ gate: {{ check: quality, on_failure: quarantine }} }} }} }}"
    ))
}

#[track_caller]
fn assert_v_is_lost(scratch: &Scratch) {
    let error = scratch.error();
    assert!(
        error.contains("`v`, and rows has lost that column in "),
        "{error}"
    );
}

#[test]
fn a_file_of_changes_that_lacks_a_checked_column_fails_the_check_until_its_rows_are_mended() {
    for runs_between in [true, false] {
        let scratch = capped("file: 'in-*.csv', mode: changes");
        scratch
            .write("in-1.csv", "id,v\n1,1\n2,2\n5,5\n")
            .write("in-2.csv", "id,_deleted\n5,true\n");
        if runs_between {
            assert_eq!(scratch.settled_copy(), "id,v\n1,1\n2,2\n");
        }
        assert_v_is_lost(scratch.write("in-3.csv", "id,val\n1,5000\n3,9000\n"));
        assert_v_is_lost(scratch.write("in-4.csv", "id,v\n1,4\n"));
        scratch.write("in-5.csv", "id,_deleted\n3,true\n");
        assert!(scratch.report().is_success());
        assert!(scratch.read("out/copy.csv").contains("1,4"));
    }
}

#[test]
fn correcting_the_file_that_lacks_a_checked_column_mends_the_check() {
    for mode in ["changes", "snapshot"] {
        let scratch = capped(&format!("file: 'in-*.csv', mode: {mode}"));
        scratch
            .write("in-0.csv", "id\n0\n")
            .write("in-1.csv", "id,v\n1,1\n")
            .settled_copy();
        assert_v_is_lost(scratch.write("in-2.csv", "id\n2\n"));
        scratch.write("in-2.csv", "id,v\n2,2\n");
        assert_eq!(scratch.settled_copy(), "id,v\n0,\n1,1\n2,2\n");
    }
}

#[test]
fn records_may_leave_out_a_checked_field_unless_an_undeclared_one_stands_in() {
    let scratch = capped("file: 'in-*.jsonl', mode: changes");
    scratch
        .write("in-1.jsonl", "{\"id\":1,\"v\":1}\n")
        .settled_copy();
    scratch.write("in-2.jsonl", "{\"id\":2}\n");
    assert_eq!(scratch.settled_copy(), "id,v\n1,1\n2,\n");
    assert_v_is_lost(scratch.write("in-3.jsonl", "{\"id\":3,\"note\":\"x\"}\n"));
    scratch.edit(
        "plimsoll.yaml",
        "key: id",
        "key: id, columns: { note: text }",
    );
    assert_eq!(scratch.settled_copy(), "id,v,note\n1,1,\n2,,\n3,,x\n");
}

/// Returns a project whose server answers `/a` and `/b` with `a.json` and `b.json`.
fn served(http: &str) -> Scratch {
    let scratch = capped("http: { url: URL }");
    let folder = scratch.path("");
    let url = serve(move |request| {
        let name = if request.path.starts_with("/a") {
            "a.json"
        } else {
            "b.json"
        };
        response(200, "", std::fs::read_to_string(folder.join(name)).unwrap())
    });
    scratch.edit("plimsoll.yaml", "url: URL", &http.replace("URL", &url));
    scratch
        .write("a.json", r#"[{"id":1,"v":1}]"#)
        .write("b.json", r#"[{"id":1,"v":1}]"#);
    scratch
}

#[test]
fn a_stream_that_renames_a_checked_field_fails_the_check_in_a_new_store_too() {
    for (stream, runs_before) in [
        ("a.json", true),
        ("a.json", false),
        ("b.json", true),
        ("b.json", false),
    ] {
        let scratch = served("url: 'URL', streams: { a: { path: a }, b: { path: b } }");
        if runs_before {
            assert!(scratch.report().is_success());
        }
        assert_v_is_lost(scratch.write(stream, r#"[{"id":1,"val":5000}]"#));
        scratch.write(stream, r#"[{"id":1}]"#);
        assert!(scratch.report().is_success());
    }
}

#[test]
fn an_incremental_source_that_renames_a_checked_field_fails_the_check() {
    let scratch = served(
        "url: 'URL/a', query: { f: '{from}', t: '{to}' }, \
         incremental: { start: 1970-01-01, lag: 0 seconds }",
    );
    assert!(scratch.report().is_success());
    assert_v_is_lost(scratch.write("a.json", r#"[{"id":1,"val":5000}]"#));
    assert_v_is_lost(scratch.write("a.json", r#"[{"id":1,"val":6000}]"#));
    assert_v_is_lost(scratch.write("a.json", r#"[{"id":2,"v":2}]"#));
    scratch.write("a.json", r#"[{"id":1,"v":3}]"#);
    assert!(scratch.report().is_success());
}
