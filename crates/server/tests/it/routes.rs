//! What the routes answer and do: pages, commands, readiness and the records protocol.

use plimsoll_contract::Record;
use plimsoll_records::{Checkpoint, HttpRecords, Records, RecordsError, Selection, Source};
use serde_json::{Value, json};

use crate::support::{START, TestProject, TestServer, pluck};

/// Reads a `list` in pages of one item, and returns a `field` of each. `path` has a query.
fn read_all_pages(server: &TestServer, path: &str, list: &str, field: &str) -> Vec<String> {
    let mut values = Vec::new();
    let mut page = server.ok(&format!("GET {path}&limit=1"));
    loop {
        values.extend(pluck(&page[list], field));
        let Some(cursor) = page["next"].as_str() else {
            return values;
        };
        page = server.ok(&format!("GET {path}&limit=1&cursor={cursor}"));
    }
}

/// Whether a node is ready through the start of the test. `more_query` is added to the query.
fn is_ready(server: &TestServer, node: &str, more_query: &str) -> bool {
    let line = format!("GET nodes/{node}/ready?through={START}{more_query}");
    server.ok(&line)["ready"] == true
}

fn ready_among<'a>(server: &TestServer, nodes: &[&'a str]) -> Vec<&'a str> {
    let nodes = nodes.iter().copied();
    nodes.filter(|node| is_ready(server, node, "")).collect()
}

#[test]
fn pages_have_everything_once_and_a_download_is_safe_to_open() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    let findings = |query: &str, field: &str| {
        let path = format!("nodes/quality/violations?{query}");
        read_all_pages(&server, &path, "results", field)
    };
    assert_eq!(findings("", "key"), ["=a", "=a", "c", "c"]);
    assert_eq!(findings("search=-2", "rule"), ["total range"]);
    assert_eq!(findings("rule=note+required", "key"), ["=a", "c"]);

    let days = ["2026-03-03", "2026-03-02", "2026-03-01"];
    assert_eq!(
        read_all_pages(&server, "nodes/daily/partitions?", "partitions", "name"),
        days
    );
    assert_eq!(
        read_all_pages(&server, "jobs?node=daily", "jobs", "partition"),
        days
    );
    assert_eq!(
        read_all_pages(&server, "records?node=quality", "items", "externalId"),
        pluck(&server.ok("GET records")["items"], "externalId")
    );

    let expected_csv = format!(
        "key,rule,value,severity,first_seen,message,accepted\n\
         '=a,total range,-1,Violation,{START},must be at least 0,\n"
    );
    assert_eq!(
        server.ok("GET nodes/quality/violations.csv?search=-1"),
        expected_csv
    );

    // These are more failing rows than one page searches.
    let mut orders =
        "id,day,total,note\n=a,2026-03-01,1,x\nb,2026-03-02,5,x\nc,2026-03-03,2,x\n".to_owned();
    for number in 0..12_000 {
        orders += &format!("k{number:05},2026-03-01,-1,x\n");
    }
    shop.advance_clock(60).write("orders.csv", &orders).run();

    let csv = server.ok("GET nodes/quality/violations.csv");
    assert_eq!(csv.as_str().unwrap().lines().count(), 12_001);
    assert_eq!(findings("search=K11999", "key"), ["k11999"]);
    let rates = server.ok("GET nodes/quality/rates");
    assert_eq!(pluck(&rates["samples"], "failing"), ["2", "12000"]);
    let metrics = server.ok("GET /metrics");
    assert!(metrics.as_str().unwrap().contains(
        "plimsoll_check_rule_rows{account=\"shop\",node=\"quality\",rule=\"total range\"} 12000\n"
    ));
}

#[test]
fn commands_take_effect_and_the_graph_leads_to_the_cause() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    let paused = server.ok("POST nodes/quality/pause");
    assert_eq!(pluck(&paused["paused"], "node"), ["quality", "daily"]);
    assert_eq!(server.send("POST nodes/daily/sync", "").status, 409);
    assert_eq!(server.ok("POST nodes/quality/resume")["paused"], json!([]));

    let range = r#"{"from": "2026-03-02", "to": "2026-03-09"}"#;
    let backfill = server.send("POST nodes/daily/backfill", range);
    assert_eq!(backfill.body["parts"], 2);
    assert_eq!(pluck(&server.ok("GET plan")["runs"], "node"), ["daily"]);

    shop.write("orders.csv", "day\n1\n").run();
    assert_eq!(server.node_summary("orders")["health"], "failing");
    let export = server.node_summary("export");
    assert_eq!(export["health"], "warning");
    assert_eq!(export["target"], "out/");

    let issue = &export["issues"][0];
    assert_eq!(issue["cause"], "orders");
    let job = server.ok(&format!("GET jobs/{}", issue["job"]));
    assert!(job["error"].as_str().unwrap().contains("no column `id`"));
    assert_eq!(server.ok("GET nodes/export/why")["root"], "orders");
}

#[test]
fn a_dataset_is_ready_only_when_it_is_complete_and_its_checks_have_passed_it() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { push: true, key: id }
  bare:
    source: { push: true, key: id }
  quality:
    check: { dataset: rows, checks: [required: n] }
  open:
    model: { key: id, sql: SELECT id FROM rows }
  gated:
    model: { key: id, sql: SELECT id FROM rows }
    inputs: { rows: { gate: { check: quality, on_failure: quarantine } } }
";
    let project = TestProject::new(project_file, &[]);
    let server = TestServer::start(&[&project]);
    let push = |node: &str, rows: Value| {
        let reply = server.send(&format!("POST nodes/{node}/entities"), &rows.to_string());
        assert_eq!(reply.status, 200);
    };
    let ready_nodes = || ready_among(&server, &["rows", "bare", "open", "gated"]);

    for node in ["rows", "bare"] {
        push(node, json!([{ "id": 1, "n": 1 }, { "id": 2 }]));
    }
    assert_eq!(ready_nodes(), [""; 0]);
    project.run();
    assert_eq!(ready_nodes(), ["gated"]);
    assert!(is_ready(&server, "bare", "&clean=false"));

    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| is_ready(&server, "open", "&wait=60"));
        push("rows", json!({ "id": 2, "n": 2 }));
        project.run();
        assert!(waiting.join().unwrap());
    });
    assert_eq!(ready_nodes(), ["rows", "open", "gated"]);
    let a_second_later = server.ok("GET nodes/rows/ready?through=2026-03-10T13:00:01+01:00");
    assert_eq!(a_second_later["ready"], false);

    push("rows", json!({ "id": 3 }));
    assert_eq!(ready_nodes(), [""; 0]);
    server.ok("POST nodes/quality/pause");
    project.run();
    assert_eq!(ready_nodes(), [""; 0]);
}

#[test]
fn what_was_made_from_rows_that_have_since_been_corrected_is_not_ready() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { file: in.csv, key: id }
    partition: { by: day, column: day }
  quality:
    check: { dataset: rows, checks: [{ column: n, min: 0 }] }
  daily:
    model: { key: id, sql: SELECT * FROM rows }
    partition: { by: day }
    inputs: { rows: { invalidate: never } }
  kept:
    model: { key: id, sql: SELECT * FROM rows }
    deletion_tracking: false
";
    let files = [("in.csv", "id,day,n\n1,2026-03-01,-9\n")];
    let project = TestProject::after_run(project_file, &files);
    project.write("in.csv", "id,day,n\n1,2026-03-01,9\n");
    project.advance_clock(1).run();

    let server = TestServer::start(&[&project]);
    let ready_nodes = || ready_among(&server, &["rows", "daily", "kept"]);
    assert_eq!(ready_nodes(), ["rows"]);

    let range = r#"{"from": "2026-03-01", "to": "2026-03-01"}"#;
    server.send("POST nodes/daily/backfill", range);
    project.run();
    assert_eq!(ready_nodes(), ["rows", "daily"]);
}

/// Returns a record of one of three rules, which the record with half its number has caused.
fn numbered_record(number: u32) -> Record {
    let rule = format!("rule{}", number % 3);
    let causes = json!([{ "externalId": format!("r{}", number / 2) }]);

    let mut record = Record::default();
    record.space = format!("s{}", number % 2);
    record.external_id = format!("r{number}");
    record.properties.insert("ruleId".into(), rule.into());
    record.properties.insert("causedBy".into(), causes);
    record
}

#[test]
fn the_records_client_reads_what_it_wrote_once_in_both_modes() {
    let project_file = "name: shop\nnodes: { a: { command: { run: 'true' } } }";
    let project = TestProject::new(project_file, &[]);
    let server = TestServer::start(&[&project]);
    let client = HttpRecords::new(&format!("{}/api/v1/accounts/shop", server.url), None).unwrap();

    let mut selection = Selection::new(Source::new("s", "dq", "Result"));
    selection.filter.rule_ids.push("rule0".into());
    let count_new = |checkpoint: &mut Checkpoint| {
        let read = checkpoint.read(&client, &selection, 70, 5000, project.clock.now());
        read.map(|page| page.items.len())
    };
    let mut by_sync = Checkpoint::sync("1d-ago".parse().unwrap());
    let mut by_filter = Checkpoint::filter(0);
    assert_eq!(
        count_new(&mut by_sync),
        Err(RecordsError::UnknownStream("s".into()))
    );

    for (numbers, expected_count) in [(0..1500, 500), (1497..1503, 1), (0..0, 0)] {
        let records: Vec<Record> = numbers.map(numbered_record).collect();
        client.write(&selection.source, &records).unwrap();
        assert_eq!(count_new(&mut by_sync), Ok(expected_count));
        assert_eq!(count_new(&mut by_filter), Ok(expected_count));
        project.advance_clock(1);
    }

    let lineage = server.ok("GET records/lineage?id=r5");
    assert_eq!(
        pluck(&lineage["items"], "externalId"),
        ["r5", "r2", "r1", "r0"]
    );
}
