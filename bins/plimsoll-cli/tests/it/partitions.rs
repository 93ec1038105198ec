//! What the commands say of partitions and completeness.

use crate::{assert_has, edit, example, plimsoll};

#[test]
fn the_plan_says_why_not_yet_and_a_backfill_takes_in_new_logic() {
    let folder = example("hours-to-days");
    let run = |args: &str| plimsoll(folder.path(), &format!("{args} --format json"));
    assert_eq!(
        run("run").fields("jobs", &["partition"]),
        ["null", "2026-03-28", "2026-03-29", "2026-03-30", "null"]
    );
    edit(
        &folder.path().join("readings.csv"),
        "29T22:00:00Z,0.3",
        "29T22:00:00Z,1.3",
    );
    run("run");
    let plan = run("run --plan").json();
    let waiting = &plan["waiting"][0];
    assert_eq!(waiting["partition"], "2026-03-29");
    assert_eq!(waiting["change"]["partition"], "2026-03-29T22:00+00:00");
    assert!(waiting["rule"].as_str().unwrap().starts_with("at "));
    assert!(waiting["last_processed_at"].is_string());
    let later = run(&format!(
        "run --plan --now {}",
        waiting["due_at"].as_str().unwrap()
    ));
    assert_eq!(
        later.fields("runs", &["node", "partition"]),
        ["daily_use 2026-03-29"]
    );

    let file = folder.path().join("plimsoll.yaml");
    edit(
        &file,
        r#"{ at: ["08:00", "20:00"], timezone: Europe/London }"#,
        "never",
    );
    edit(&file, "count(*)", "-count(*)");
    let ran = run("backfill daily_use --from 2026-03-29 --to 2026-04-30");
    assert_eq!(
        ran.fields("jobs", &["partition", "queue"])[..2],
        ["2026-03-29 backfill", "2026-03-30 backfill"]
    );
    assert_eq!(
        run("status daily_use").json()["nodes"][0]["partitions"]["older_logic"],
        serde_json::json!(["2026-03-28"])
    );
    assert_eq!(
        run("backfill daily_use --from 2020-01-01 --to 2020-01-02").status,
        2
    );
}

#[test]
fn status_and_why_name_the_origin_that_holds_a_row_back() {
    let folder = example("joined-sources");
    let run = |args: &str| plimsoll(folder.path(), &format!("{args} --format json"));
    run("sync payments");
    edit(&folder.path().join("orders.csv"), "o1,", "o2,7\no1,");
    assert_eq!(
        run("run").fields("jobs", &["node"])[..2],
        ["orders", "settled"]
    );
    assert_eq!(
        run("status export").fields("nodes", &["held_back_by"]),
        ["payments"]
    );
    let why = run("why export o2").json();
    assert_eq!(why["fate"], "held", "{why}");
    assert_has(
        why["cause"].as_str().unwrap(),
        "payments is complete only through",
    );
    run("sync payments");
    assert_eq!(run("why export o2").json()["cause"], "the row has gone out");
}
