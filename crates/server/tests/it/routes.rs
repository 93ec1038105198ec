//! What the routes say and do.

use plimsoll_contract::Record;
use plimsoll_records::{Checkpoint, HttpRecords, Records, RecordsError, Selection, Source};
use serde_json::{Value, json};

use crate::{START, Served, Site, answer, each};

/// One field of every item, a page of one at a time.
fn paged(served: &Served, path: &str, list: &str, field: &str) -> Vec<String> {
    let page = |cursor: Option<&str>| {
        served.ok(&format!(
            "GET {path}&limit=1{}",
            cursor
                .map(|own| format!("&cursor={own}"))
                .unwrap_or_default()
        ))
    };
    std::iter::successors(Some(page(None)), |last| {
        Some(page(Some(last["next"].as_str()?)))
    })
    .flat_map(|own| each(&own[list], field))
    .collect()
}

#[test]
fn pages_have_everything_once_and_a_download_is_safe_to_open() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    assert_eq!(
        paged(&served, "nodes/quality/violations?", "results", "key"),
        ["=a", "=a", "c", "c"]
    );
    assert_eq!(
        paged(
            &served,
            "nodes/quality/violations?search=-2",
            "results",
            "rule"
        ),
        ["total range"]
    );
    assert_eq!(
        paged(
            &served,
            "nodes/quality/violations?rule=note+required",
            "results",
            "key"
        ),
        ["=a", "c"]
    );
    assert_eq!(
        paged(&served, "nodes/daily/partitions?", "partitions", "name"),
        ["2026-03-03", "2026-03-02", "2026-03-01"]
    );
    assert_eq!(
        paged(&served, "jobs?node=daily", "jobs", "partition"),
        ["2026-03-03", "2026-03-02", "2026-03-01"]
    );
    assert_eq!(
        paged(&served, "records?node=quality", "items", "externalId"),
        each(&served.ok("GET records")["items"], "externalId")
    );
    let expected = format!(
        "key,rule,value,severity,first_seen,message,accepted\n'=a,total range,-1,Violation,{START},must be at least 0,\n"
    );
    assert_eq!(
        served.ok("GET nodes/quality/violations.csv?search=-1"),
        expected
    );

    let rows = String::from_iter((0..12_000).map(|n| format!("k{n:05},2026-03-01,-1,x\n")));
    site.wait(60)
        .write(
            "orders.csv",
            &format!(
                "id,day,total,note\n=a,2026-03-01,1,x\nb,2026-03-02,5,x\nc,2026-03-03,2,x\n{rows}"
            ),
        )
        .run();
    assert_eq!(
        served
            .ok("GET nodes/quality/violations.csv")
            .as_str()
            .unwrap()
            .lines()
            .count(),
        12_001
    );
    assert_eq!(
        paged(
            &served,
            "nodes/quality/violations?search=K11999",
            "results",
            "key"
        ),
        ["k11999"]
    );
    assert_eq!(
        each(&served.ok("GET nodes/quality/rates")["samples"], "failing"),
        ["2", "12000"]
    );
    assert!(served.ok("GET /metrics").as_str().unwrap().contains(
        "plimsoll_check_rule_rows{account=\"shop\",node=\"quality\",rule=\"total range\"} 12000\n"
    ));
}

#[test]
fn orders_take_effect_and_the_graph_leads_to_the_cause() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    assert_eq!(
        each(&served.ok("POST nodes/quality/pause")["paused"], "node"),
        ["quality", "daily"]
    );
    assert_eq!(answer(served.to("POST nodes/daily/sync")).0, 409);
    assert_eq!(served.ok("POST nodes/quality/resume")["paused"], json!([]));
    let asked = answer(
        served
            .to("POST nodes/daily/backfill")
            .body(r#"{"from": "2026-03-02", "to": "2026-03-09"}"#),
    );
    assert_eq!(
        (
            &asked.1["parts"],
            each(&served.ok("GET plan")["runs"], "node")
        ),
        (&json!(2), vec!["daily".into()])
    );

    site.write("orders.csv", "day\n1\n").run();
    let card = |name: &str| {
        served.ok("GET graph")["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|own| own["node"] == name)
            .unwrap()
            .clone()
    };
    let (root, below) = (card("orders"), card("export"));
    assert_eq!(
        [
            &root["health"],
            &below["health"],
            &below["target"],
            &below["issues"][0]["cause"]
        ],
        ["failing", "warning", "out/", "orders"]
    );
    assert!(
        served.ok(&format!("GET jobs/{}", below["issues"][0]["job"]))["error"]
            .as_str()
            .unwrap()
            .contains("no column `id`")
    );
    assert_eq!(served.ok("GET nodes/export/why")["root"], "orders");
}

#[test]
fn a_dataset_is_ready_only_when_it_is_complete_and_its_checks_have_passed_it() {
    let nodes = "rows: { source: { push: true, key: id } }
        bare: { source: { push: true, key: id } }
        quality: { check: { dataset: rows, checks: [required: n] } }
        open: { model: { key: id, sql: SELECT id FROM rows } }
        gated: { model: { key: id, sql: SELECT id FROM rows }, inputs: { rows: { gate: { check: quality, on_failure: quarantine } } } }";
    let site = Site::new("name: shop", nodes, &[]);
    let served = Served::new(&[&site]);
    let push = |node: &str, rows: Value| {
        assert_eq!(
            answer(
                served
                    .to(&format!("POST nodes/{node}/entities"))
                    .body(rows.to_string())
            )
            .0,
            200
        )
    };
    let ask = |node: &str, more: &str| {
        served.ok(&format!("GET nodes/{node}/ready?through={START}{more}"))["ready"] == true
    };
    let ready = || {
        Vec::from_iter(
            ["rows", "bare", "open", "gated"]
                .into_iter()
                .filter(|node| ask(node, "")),
        )
        .join(" ")
    };
    ["rows", "bare"]
        .into_iter()
        .for_each(|node| push(node, json!([{ "id": 1, "n": 1 }, { "id": 2 }])));
    assert_eq!(ready(), "");
    site.run();
    assert_eq!(
        (ready().as_str(), ask("bare", "&clean=false")),
        ("gated", true)
    );
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| ask("open", "&wait=60"));
        push("rows", json!({ "id": 2, "n": 2 }));
        site.run();
        assert!(waiting.join().unwrap());
    });
    assert_eq!(ready(), "rows open gated");
    assert_eq!(
        served.ok("GET nodes/rows/ready?through=2026-03-10T13:00:01+01:00")["ready"],
        false
    );
    push("rows", json!({ "id": 3 }));
    assert_eq!(ready(), "");
    served.ok("POST nodes/quality/pause");
    site.run();
    assert_eq!(ready(), "");
}

#[test]
fn the_records_client_reads_what_it_wrote_once_in_both_modes() {
    let site = Site::new("name: shop", "a: { command: { run: 'true' } }", &[]);
    let served = Served::new(&[&site]);
    let (client, mut selection) = (
        HttpRecords::new(&format!("{}/api/v1/accounts/shop", served.url), None).unwrap(),
        Selection::new(Source::new("s", "dq", "Result")),
    );
    let record = |n: u32| {
        let mut record = Record::default();
        (record.space, record.external_id) = (format!("s{}", n % 2), format!("r{n}"));
        record.properties.extend([
            ("ruleId".into(), json!(format!("rule{}", n % 3))),
            (
                "causedBy".into(),
                json!([{ "externalId": format!("r{}", n / 2) }]),
            ),
        ]);
        record
    };
    selection.filter.rule_ids.push("rule0".into());
    let read = |checkpoint: &mut Checkpoint| {
        checkpoint
            .read(&client, &selection, 70, 5000, site.clock.now())
            .map(|own| own.items.len())
    };
    let mut checkpoints = [
        Checkpoint::sync("1d-ago".parse().unwrap()),
        Checkpoint::filter(0),
    ];
    assert_eq!(
        read(&mut checkpoints[0]),
        Err(RecordsError::UnknownStream("s".into()))
    );
    for (ids, expected) in [(0..1500, 500), (1497..1503, 1), (0..0, 0)] {
        client
            .write(&selection.source, &Vec::from_iter(ids.map(record)))
            .unwrap();
        assert_eq!(
            checkpoints.each_mut().map(|own| read(own).unwrap()),
            [expected; 2]
        );
        site.wait(1);
    }
    assert_eq!(
        each(
            &served.ok("GET records/lineage?id=r5")["items"],
            "externalId"
        ),
        ["r5", "r2", "r1", "r0"]
    );
}

#[test]
fn what_was_made_from_rows_that_have_since_been_mended_is_not_ready() {
    let nodes = "rows: { source: { file: in.csv, key: id }, partition: { by: day, column: day } }
        quality: { check: { dataset: rows, checks: [{ column: n, min: 0 }] } }
        daily: { model: { key: id, sql: SELECT * FROM rows }, partition: { by: day }, \
            inputs: { rows: { invalidate: never } } }
        kept: { model: { key: id, sql: SELECT * FROM rows }, deletion_tracking: false }";
    let site = Site::new(
        "name: shop",
        nodes,
        &[("in.csv", "id,day,n\n1,2026-03-01,-9\n")],
    )
    .ran();
    let served = Served::new(&[site
        .write("in.csv", "id,day,n\n1,2026-03-01,9\n")
        .wait(1)
        .run()]);
    let ready = || {
        ["rows", "daily", "kept"].map(|node| {
            served.ok(&format!("GET nodes/{node}/ready?through={START}"))["ready"] == true
        })
    };
    assert_eq!(ready(), [true, false, false]);
    answer(
        served
            .to("POST nodes/daily/backfill")
            .body(r#"{"from": "2026-03-01", "to": "2026-03-01"}"#),
    );
    assert_eq!((site.run(), ready()).1, [true, true, false]);
}
