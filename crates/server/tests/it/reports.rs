//! Health, partitions and records are worked out from what stands, and not from the last job.

use plimsoll_runtime::Runner;
use plimsoll_server::{notify, notify_once};
use serde_json::{Value, json};

use crate::{Background, Served, Site, answer, each, runtime};

fn card(served: &Served, name: &str) -> Value {
    let graph = served.ok("GET graph");
    graph["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|card| card["node"] == name)
        .unwrap()
        .clone()
}

/// Queues the work of a node's standing failure again, and leaves it there.
fn retry(site: &Site, name: &str) {
    let state = site.store.node(name).unwrap();
    let failed = site
        .store
        .job(state.agenda.failing[0].job)
        .unwrap()
        .unwrap();
    site.store
        .enqueue(&failed.spec, state.revision)
        .unwrap()
        .unwrap();
}

#[test]
fn a_failed_partition_is_failing_through_a_backfill_and_a_retry_until_it_is_built() {
    let nodes = "rows: { source: { file: in.csv, key: id }, partition: { by: day, column: day } }
        daily: { model: { key: id, sql: 'SELECT id, json(doc) AS doc FROM rows' }, partition: { by: day } }";
    let rows = "id,day,doc\n1,2026-03-01,[]\n2,2026-03-02,no json\n";
    let site = Site::new("name: shop", nodes, &[("in.csv", rows)]).ran();
    let served = Served::new(&[&site]);
    let days = || served.ok("GET nodes/daily/partitions")["partitions"].take();
    assert_eq!(each(&days(), "state"), ["failed", "current"]);
    let daily = card(&served, "daily");
    assert_eq!(days()[0]["job"], daily["issues"][0]["job"]);
    assert!(
        daily["issues"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("the partition 2026-03-02 failed")
    );

    let range = r#"{"from": "2026-03-01", "to": "2026-03-01"}"#;
    assert_eq!(
        answer(served.to("POST nodes/daily/backfill").body(range)).0,
        200
    );
    let runner = Runner::new(
        site.project.current(),
        site.store.clone(),
        site.clock.clone(),
    );
    let step = runtime().block_on(runner.step(&["daily".into()])).unwrap();
    assert!(step.jobs[0].status.is_success());
    assert_eq!(card(&served, "daily")["health"], "failing");
    assert_eq!(each(&days(), "state"), ["failed", "current"]);

    retry(&site, "daily");
    assert_eq!(card(&served, "daily")["health"], "failing");
    assert_eq!(each(&days(), "state"), ["running", "current"]);

    site.write("in.csv", &rows.replace("no json", "{}")).run();
    assert_eq!(card(&served, "daily")["health"], "healthy");
    assert_eq!(each(&days(), "state"), ["current", "current"]);
}

#[test]
fn a_node_with_rows_in_quarantine_needs_a_look_whichever_partition_was_built_last() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    let rows = "id,day,total,note\n=a,2026-03-01,-1,\nb,2026-03-02,5,x\nc,2026-03-03,-2,\nd,2026-03-04,1,x\n";
    site.write("orders.csv", rows).run();
    let daily = card(&served, "daily");
    assert_eq!(
        [&daily["health"], &daily["issues"][0]["text"]],
        ["warning", "2 rows quarantined"]
    );
}

#[test]
fn every_source_and_gate_that_holds_a_node_up_is_a_cause() {
    let nodes = "a: { source: { file: a.csv, key: id } }
        b: { source: { file: b.csv, key: id } }
        qa: { check: { dataset: a, checks: [required: n] } }
        qb: { check: { dataset: b, checks: [required: n] } }
        joined: { model: { key: id, sql: SELECT * FROM a UNION SELECT * FROM b }, \
            inputs: { a: { gate: { check: qa, on_failure: block } }, \
            b: { gate: { check: qb, on_failure: block } } } }
        export: { destination: { dataset: joined, file: out.csv } }";
    let site = Site::new(
        "name: shop",
        nodes,
        &[("a.csv", "id,n\n1,\n"), ("b.csv", "id,n\n2,\n")],
    )
    .ran();
    let served = Served::new(&[&site]);
    let causes = || each(&card(&served, "export")["issues"], "cause");
    assert_eq!(causes(), ["qa", "qb"]);

    site.write("a.csv", "id,n\n1,1\n")
        .write("b.csv", "id,n\n2,2\n")
        .run();
    assert_eq!(causes(), [""; 0]);
    site.write("a.csv", "n\n1\n").write("b.csv", "n\n2\n").run();
    assert_eq!(causes(), ["a", "b"]);

    site.write("b.csv", "id,n\n2,2\n").run();
    served.ok("POST nodes/b/pause");
    assert_eq!(causes(), ["b", "a"]);
    assert_eq!(
        each(&card(&served, "b")["issues"], "text"),
        ["someone paused it"]
    );
}

#[test]
fn a_record_says_what_it_comes_to() {
    let nodes = "rows: { source: { file: in.csv, key: id } }
        quality: { check: { dataset: rows, checks: [required: n, { required: note, severity: warning }] } }";
    let site = Site::new(
        "name: shop",
        nodes,
        &[("in.csv", "id,n,note\na,,x\nb,1,\nc,,x\nd,,x\n")],
    )
    .ran();
    let served = Served::new(&[site.write("in.csv", "id,n,note\na,,x\nb,1,\nc,1,x\n").run()]);
    let mut states = each(&served.ok("GET records")["items"], "state");
    states.sort();
    assert_eq!(states, ["deleted", "failed", "passed", "warning"]);
}

#[test]
fn past_rates_count_no_row_for_a_rule_about_the_whole_dataset() {
    let nodes = "rows: { source: { file: in.csv, key: id } }
        quality: { check: { dataset: rows, checks: [required: n, row_count: { min: 3 }] } }";
    let site = Site::new("name: shop", nodes, &[("in.csv", "id,n\na,1\nb,\n")]).ran();
    let rates = Served::new(&[&site]).ok("GET nodes/quality/rates");
    let sample = &rates["samples"][0];
    assert_eq!(
        json!([
            sample["by_rule"],
            sample["by_dimension"],
            sample["whole_dataset"]
        ]),
        json!([{ "n required": 1 }, { "Completeness": 1 }, ["row count"]])
    );
}

#[test]
fn past_rates_count_no_row_for_a_query_that_fails_the_whole_dataset() {
    let nodes = "rows: { source: { file: in.csv, key: id } }
        quality: { check: { dataset: rows, checks: [
            { name: total, sql: 'SELECT sum(n) FROM rows HAVING sum(n) > 2' },
            { name: large, sql: 'SELECT id FROM rows WHERE n > 1 UNION SELECT 0' } ] } }";
    let site = Site::new("name: shop", nodes, &[("in.csv", "id,n\na,1\nb,2\n")]).ran();
    let rates = Served::new(&[&site]).ok("GET nodes/quality/rates");
    let sample = &rates["samples"][0];
    assert_eq!(
        json!([sample["by_rule"], sample["whole_dataset"]]),
        json!([{ "large": 1 }, ["large", "total"]])
    );
}

#[test]
fn a_run_and_a_server_tell_an_incident_once_between_them() {
    let webhook = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let header = format!(
        "name: shop\nnotifications: {{ slack: [{{ webhook: 'http://{}/' }}] }}",
        webhook.server_addr()
    );
    let site = Site::new(
        &header,
        "rows: { source: { file: missing.csv, key: id } }",
        &[],
    )
    .ran();
    let served = Served::new(&[&site]);
    let _server = Background::start(notify(site.account()));
    let once = || {
        notify_once(
            site.project.current(),
            site.store.clone(),
            site.clock.clone(),
        )
    };
    let _run = Background::start(once());
    webhook
        .recv()
        .unwrap()
        .respond(tiny_http::Response::empty(200))
        .unwrap();

    runtime().block_on(once());
    assert_eq!(
        each(&served.ok("GET notifications")["notifications"], "title"),
        ["rows is unhealthy"]
    );
    assert!(webhook.try_recv().unwrap().is_none());
}
