//! Health, partitions, records and rates follow from the stored state, and not from the last job.

use serde_json::json;

use crate::support::{ORDERS, TestProject, TestServer, pluck, runtime};

/// Queues the work of a node's first unresolved failure again, and does not run it.
fn queue_retry(project: &TestProject, name: &str) {
    let store = &project.store;
    let state = store.node(name).unwrap();
    let failed = store.job(state.agenda.failures[0].job).unwrap().unwrap();
    store
        .enqueue(&failed.spec, state.revision)
        .unwrap()
        .unwrap();
}

#[test]
fn a_failed_partition_is_failing_through_a_backfill_and_a_retry_until_it_is_built() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { file: in.csv, key: id }
    partition: { by: day, column: day }
  daily:
    model: { key: id, sql: 'SELECT id, json(doc) AS doc FROM rows' }
    partition: { by: day }
";
    let rows = "id,day,doc\n1,2026-03-01,[]\n2,2026-03-02,no json\n";
    let project = TestProject::after_run(project_file, &[("in.csv", rows)]);
    let server = TestServer::start(&[&project]);
    let days = || server.ok("GET nodes/daily/partitions")["partitions"].take();
    let health = || server.node_summary("daily")["health"].take();

    assert_eq!(pluck(&days(), "state"), ["failed", "current"]);
    let issue = server.node_summary("daily")["issues"][0].take();
    assert_eq!(days()[0]["job"], issue["job"]);
    let text = issue["text"].as_str().unwrap();
    assert!(text.starts_with("the partition 2026-03-02 failed"));

    let range = r#"{"from": "2026-03-01", "to": "2026-03-01"}"#;
    assert_eq!(server.send("POST nodes/daily/backfill", range).status, 200);
    let runner = project.runner();
    let step = runtime().block_on(runner.step(&["daily".into()])).unwrap();
    assert!(step.jobs[0].status.is_success());
    assert_eq!(health(), "failing");
    assert_eq!(pluck(&days(), "state"), ["failed", "current"]);

    queue_retry(&project, "daily");
    assert_eq!(health(), "failing");
    assert_eq!(pluck(&days(), "state"), ["running", "current"]);

    project
        .write("in.csv", &rows.replace("no json", "{}"))
        .run();
    assert_eq!(health(), "healthy");
    assert_eq!(pluck(&days(), "state"), ["current", "current"]);
}

#[test]
fn a_node_with_quarantined_rows_has_a_warning_whichever_partition_was_built_last() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    shop.write("orders.csv", &format!("{ORDERS}d,2026-03-04,1,x\n"));
    shop.run();

    let daily = server.node_summary("daily");
    assert_eq!(daily["health"], "warning");
    assert_eq!(daily["issues"][0]["text"], "2 rows quarantined");
}

#[test]
fn every_source_and_gate_that_holds_a_node_up_is_a_cause() {
    let project_file = "
name: shop
nodes:
  a:
    source: { file: a.csv, key: id }
  b:
    source: { file: b.csv, key: id }
  qa:
    check: { dataset: a, checks: [required: n] }
  qb:
    check: { dataset: b, checks: [required: n] }
  joined:
    model: { key: id, sql: SELECT * FROM a UNION SELECT * FROM b }
    inputs:
      a: { gate: { check: qa, on_failure: block } }
      b: { gate: { check: qb, on_failure: block } }
  export:
    destination: { dataset: joined, file: out.csv }
";
    let files = [("a.csv", "id,n\n1,\n"), ("b.csv", "id,n\n2,\n")];
    let project = TestProject::after_run(project_file, &files);
    let server = TestServer::start(&[&project]);
    let causes = || pluck(&server.node_summary("export")["issues"], "cause");
    assert_eq!(causes(), ["qa", "qb"]);

    project.write("a.csv", "id,n\n1,1\n");
    project.write("b.csv", "id,n\n2,2\n").run();
    assert_eq!(causes(), [""; 0]);

    project.write("a.csv", "n\n1\n");
    project.write("b.csv", "n\n2\n").run();
    assert_eq!(causes(), ["a", "b"]);

    project.write("b.csv", "id,n\n2,2\n").run();
    server.ok("POST nodes/b/pause");
    assert_eq!(causes(), ["b", "a"]);
    let paused = server.node_summary("b");
    assert_eq!(pluck(&paused["issues"], "text"), ["someone paused it"]);
}

#[test]
fn a_record_has_a_state_that_sums_it_up() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { file: in.csv, key: id }
  quality:
    check: { dataset: rows, checks: [required: n, { required: note, severity: warning }] }
";
    let rows = "id,n,note\na,,x\nb,1,\nc,,x\nd,,x\n";
    let project = TestProject::after_run(project_file, &[("in.csv", rows)]);
    project
        .write("in.csv", "id,n,note\na,,x\nb,1,\nc,1,x\n")
        .run();

    let server = TestServer::start(&[&project]);
    let mut states = pluck(&server.ok("GET records")["items"], "state");
    states.sort();
    assert_eq!(states, ["deleted", "failed", "passed", "warning"]);
}

#[test]
fn past_rates_count_no_row_for_a_rule_about_the_whole_dataset() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { file: in.csv, key: id }
  quality:
    check: { dataset: rows, checks: [required: n, row_count: { min: 3 }] }
";
    let project = TestProject::after_run(project_file, &[("in.csv", "id,n\na,1\nb,\n")]);
    let rates = TestServer::start(&[&project]).ok("GET nodes/quality/rates");

    let sample = &rates["samples"][0];
    assert_eq!(sample["by_rule"], json!({ "n required": 1 }));
    assert_eq!(sample["by_dimension"], json!({ "Completeness": 1 }));
    assert_eq!(sample["whole_dataset"], json!(["row count"]));
}

#[test]
fn past_rates_count_no_row_for_a_query_that_fails_the_whole_dataset() {
    let project_file = "
name: shop
nodes:
  rows:
    source: { file: in.csv, key: id }
  quality:
    check:
      dataset: rows
      checks:
        - { name: total, sql: 'SELECT sum(n) FROM rows HAVING sum(n) > 2' }
        - { name: large, sql: 'SELECT id FROM rows WHERE n > 1 UNION SELECT 0' }
";
    let project = TestProject::after_run(project_file, &[("in.csv", "id,n\na,1\nb,2\n")]);
    let rates = TestServer::start(&[&project]).ok("GET nodes/quality/rates");

    let sample = &rates["samples"][0];
    assert_eq!(sample["by_rule"], json!({ "large": 1 }));
    assert_eq!(sample["whole_dataset"], json!(["large", "total"]));
}
