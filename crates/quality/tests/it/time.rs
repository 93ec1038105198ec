//! Nodes that read the time, and the zone that checks read times in.

use plimsoll_graph::Action;
use plimsoll_harness::Scratch;

const PERMITS: &str = "id,expires\np1,2026-03-01T12:00:00Z\np2,2999-01-01T00:00:00Z\n";
const GATED_EXPORT: &str = "out: { destination: { dataset: permits, file: out.csv }, \
    inputs: { permits: { gate: { check: quality, on_failure: quarantine } } } }";

fn permits(nodes: &str) -> Scratch {
    let source = "permits: { source: { file: permits.csv, key: id, class: Permit } }";
    let scratch = Scratch::new(&format!("{source}\n{nodes}"));
    scratch
        .write("permits.csv", PERMITS)
        .set_clock("2026-03-01T10:00:00Z");
    scratch
}

fn is_due(scratch: &Scratch, node: &str) -> bool {
    let decisions = scratch.survey().decisions;
    decisions
        .iter()
        .any(|decision| decision.node == node && matches!(decision.action, Action::Run(_)))
}

#[test]
fn a_check_that_reads_the_time_is_validated_again_by_each_run() {
    let query = |now: &str| {
        format!("checks: [ sql: \"SELECT id FROM permits WHERE datetime(expires) < {now}\" ]")
    };
    for options in [
        query("datetime('now')"),
        query("datetime('NOW', '+1 second')"),
        query("datetime()"),
        query("CURRENT_TIMESTAMP"),
        query("strftime('%Y-%m-%d %H:%M:%S')"),
        query("datetime(unixepoch('subsec'), 'unixepoch')"),
        "shapes: rules.ttl".into(),
    ] {
        let scratch = permits(&format!(
            "quality: {{ check: {{ dataset: permits, {options} }} }}\n{GATED_EXPORT}"
        ));
        scratch.rules(
            "[] sh:targetClass :Permit ;
             sh:sparql [ sh:select 'SELECT $this { $this :expires ?time \
                 FILTER (?time < NOW()) }' ] .",
        );
        scratch.run();
        assert_eq!(scratch.read("out.csv"), PERMITS, "{options}");
        // The verdicts are the same, so nothing is sent again.
        assert_eq!(scratch.run(), ["quality completed"], "{options}");
        scratch.set_clock("2026-03-01T12:00:00Z").run();
        assert_eq!(
            scratch.read("out.csv"),
            "id,expires\np2,2999-01-01T00:00:00Z\n",
            "{options}"
        );
    }
}

#[test]
fn a_server_runs_a_node_that_reads_the_time_once_a_minute_unless_it_has_a_schedule() {
    let model =
        "model: { key: id, sql: \"SELECT id FROM permits WHERE expires > datetime('now')\" }";
    let scratch = permits(&format!(
        "valid: {{ {model} }}\nhourly: {{ {model}, trigger: {{ every: 1 hour }} }}"
    ));
    scratch.run();
    scratch.wait(59);
    assert!(!is_due(&scratch, "valid"));
    scratch.wait(1);
    assert!(is_due(&scratch, "valid"));
    assert!(!is_due(&scratch, "hourly"));
    scratch.set_clock("2026-03-01T12:00:00Z");
    assert_eq!(scratch.step("").len(), 2);
    assert_eq!(
        [scratch.rows("valid"), scratch.rows("hourly")],
        [["p2"], ["p2"]]
    );
}

#[test]
fn a_model_that_reads_only_the_date_falls_due_at_midnight() {
    for today in [
        "date('now')",
        "current_date",
        "date('now', '-1 days', '+1 day')",
    ] {
        let scratch = permits(&format!(
            "today: {{ model: {{ key: day, sql: \"SELECT {today} AS day\" }} }}"
        ));
        scratch.run();
        assert_eq!(scratch.rows("today"), ["2026-03-01"]);
        scratch.set_clock("2026-03-01T23:58:00Z");
        assert!(scratch.run().is_empty(), "{today}");
        assert_eq!(scratch.run(), ["today completed"]);
        assert_eq!(scratch.rows("today"), ["2026-03-02"]);
    }
}

#[test]
fn the_reader_of_a_view_that_reads_the_time_falls_due() {
    let scratch = permits(
        "valid: { model: { view: true, sql: \"SELECT id FROM permits \
         WHERE expires > datetime('now')\" } }
         count: { model: { key: n, sql: SELECT count(*) AS n FROM valid } }",
    );
    scratch.run();
    assert_eq!(scratch.rows("count"), ["2"]);
    scratch.set_clock("2026-03-01T12:00:00Z").run();
    assert_eq!(scratch.rows("count"), ["1"]);
}

#[test]
fn date_functions_on_cells_make_no_node_due() {
    let scratch = permits(
        "years: { model: { key: id, \
            sql: \"SELECT id, strftime('%Y', expires), date(expires), 'now' FROM permits\" } }",
    );
    scratch.run();
    assert_eq!(
        scratch.rows("years"),
        ["p1,2026,2026-03-01,now", "p2,2999,2999-01-01,now"]
    );
    scratch.set_clock("2027-01-01T00:00:00Z");
    assert!(scratch.run().is_empty());
}

#[test]
fn a_time_far_ahead_makes_data_fresh_once_it_has_come_near() {
    let scratch = permits(
        "quality: { check: { dataset: permits, checks: [ { freshness: expires, \
         within: 1 day } ] } }",
    );
    scratch.set_clock("2026-02-01T00:00:00Z").run();
    assert_eq!(
        scratch.finding_lines("quality"),
        ["(dataset) expires freshness"]
    );
    scratch.set_clock("2026-03-01T00:00:00Z").run();
    assert!(scratch.finding_lines("quality").is_empty());
}

#[test]
fn expectations_read_a_time_without_an_offset_in_the_nodes_zone() {
    for columns in ["{}", "{ placed: timestamp, shipped: timestamp }"] {
        let scratch = Scratch::new(&format!(
            "orders: {{ source: {{ file: orders.csv, key: id, columns: {columns} }} }}
             quality: {{ timezone: Europe/Oslo, check: {{ dataset: orders, checks: [ \
                {{ compare: placed <= shipped, name: line }}, \
                {{ sql: SELECT id FROM orders WHERE placed > shipped, name: query }}, \
                {{ column: placed, max: 2026-03-01, name: range }} ] }} }}"
        ));
        let orders = "id,placed,shipped\n\
                      a,2026-03-01T10:00:00,2026-03-01T09:30:00Z\n\
                      b,2026-03-01T09:30:00Z,2026-03-01T10:00:00\n\
                      c,2026-03-01T23:30:00Z,\n\
                      d,2026-03-01T23:30:00,\n";
        scratch.write("orders.csv", orders).run();
        assert_eq!(
            scratch.finding_lines("quality"),
            [
                "b line 2026-03-01T09:30:00Z",
                "b query",
                "c range 2026-03-01T23:30:00Z"
            ]
        );
        scratch.edit("plimsoll.yaml", "Europe/Oslo", "UTC").run();
        assert_eq!(
            scratch.finding_lines("quality"),
            ["a line 2026-03-01T10:00:00", "a query"]
        );
    }
}

#[test]
fn equal_instants_are_the_same_value_in_the_nodes_zone() {
    let scratch = Scratch::new(
        "visits: { source: { file: visits.csv, key: id } }
         quality: { timezone: Europe/Oslo, check: { dataset: visits, checks: [ unique: at, \
            { column: at, values: ['2026-03-01T10:00:00'], name: slot } ] } }",
    );
    let failing = || {
        scratch.run();
        let findings = scratch.findings("quality");
        findings
            .iter()
            .map(|(key, finding)| format!("{key} {}", finding.rule))
            .collect::<Vec<_>>()
    };
    scratch.write(
        "visits.csv",
        "id,at\na,2026-03-01T10:00:00\nb,2026-03-01T10:00:00Z\n",
    );
    assert_eq!(failing(), ["b slot"]);
    scratch.append("visits.csv", "c,2026-03-01T09:00:00Z");
    assert_eq!(failing(), ["a at unique", "b slot", "c at unique"]);
}

#[test]
fn partitions_that_read_the_clock_fall_due_unless_they_are_never_built_again() {
    for (inputs, expected) in [("{}", "1"), ("{ visits: { invalidate: never } }", "0")] {
        let scratch = Scratch::new(&format!(
            "visits: {{ source: {{ file: visits.csv, key: id }}, partition: {{ by: day, \
             column: day }} }}
             ages: {{ partition: {{ by: day }}, inputs: {inputs}, model: {{ key: id, \
                sql: \"SELECT id, datetime('now') > '2026-04-01' AS is_old FROM visits\" }} }}"
        ));
        scratch
            .write("visits.csv", "id,day\na,2026-03-01\nb,2026-03-02\n")
            .set_clock("2026-03-10T00:00:00Z")
            .run();
        assert_eq!(scratch.rows("ages"), ["a,0", "b,0"]);
        scratch.set_clock("2026-04-02T00:00:00Z").run();
        assert_eq!(
            scratch.rows("ages"),
            [format!("a,{expected}"), format!("b,{expected}")]
        );
        scratch.wait(30);
        assert!(!is_due(&scratch, "ages"));
    }
}
