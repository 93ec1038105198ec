//! The orders that an operator gives: `sync`, `backfill`, `pause`, `resume` and `confirm`, and
//! what `jobs` and `why` then say.
#![cfg(unix)]

use std::fs;

use crate::{assert_has, command, edit, plimsoll, project, shop};

#[test]
fn sync_runs_a_node_now_with_or_without_what_follows() {
    let copy = shop();
    let ask = |args| plimsoll(copy.path(), args);
    edit(
        &copy.path().join("plimsoll.yaml"),
        "  orders:\n    source",
        "  orders:\n    trigger: manual\n    source",
    );
    let run = ask("run --format json");
    assert_eq!(run.status, 0);
    assert_eq!(
        run.fields("waiting", &["state"]),
        ["idle", "waiting", "waiting"]
    );
    assert_eq!(
        ask("why clean_orders --format json").json()["fix"],
        "plimsoll sync orders"
    );
    assert_eq!(ask("sync clean_orders").status, 1);
    assert_eq!(
        ask("sync orders --only --format json").fields("jobs", &["node", "trigger"]),
        ["orders request"]
    );
    assert_eq!(
        ask("sync orders --format json").fields("jobs", &["node", "read"]),
        ["orders 0", "order_quality 8", "clean_orders 8"]
    );
    assert_eq!(
        ask("sync order").err,
        "error: there is no node `order`; did you mean `orders`?\n"
    );
}

#[test]
fn pause_holds_a_node_and_those_below_it_until_resume() {
    let copy = shop();
    let ask = |args| plimsoll(copy.path(), args);
    let codes = [
        "orders paused",
        "order_quality missing_input_producer",
        "clean_orders missing_input_producer",
    ];
    assert_eq!(
        ask("pause orders --format json").fields("paused", &["node", "code"]),
        codes
    );
    let run = ask("run --format json");
    assert_eq!(run.status, 0);
    assert_eq!(run.fields("jobs", &["node"]), ["customers"]);
    assert_eq!(ask("sync orders").status, 2);
    assert!(
        ask("why clean_orders")
            .out
            .ends_with("Cause: orders is paused\nFix:   plimsoll resume orders\n")
    );
    assert_eq!(ask("resume orders").out, "orders is not paused.\n");
    assert_eq!(ask("run --format json").fields("jobs", &[]).len(), 3);
}

#[test]
fn jobs_filters_and_shows_one_in_full_without_the_projects_secrets() {
    let folder = project(
        "",
        "good: { command: { run: ['true'] } }
         bad: { command: { shell: 'echo using $TOKEN; false', env: { TOKEN: '${SECRET}' } } }",
    );
    let ask = |args| {
        let output = command(folder.path(), args)
            .env("SECRET", "hunter2hunter2 ")
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert!(ask("run").ends_with("error: bad: `sh` ended with exit status: 1: using ${SECRET}\n"));
    let nodes = |args| -> Vec<String> {
        ask(args)
            .lines()
            .skip(1)
            .map(|line| line.split_whitespace().nth(1).unwrap().to_owned())
            .collect()
    };
    assert_eq!(nodes("jobs"), ["bad", "good"]);
    assert_eq!(nodes("jobs --status failed,canceled"), ["bad"]);
    assert_eq!(nodes("jobs --node good"), ["good"]);
    let full = ask("jobs 2");
    assert!(
        full.contains("trigger   logic: first run") && full.ends_with("  using ${SECRET}\n"),
        "{full}"
    );
    assert_eq!(
        ask("cancel 2"),
        "error: job 2 has ended already, as failed\n"
    );
    let stored = fs::read(folder.path().join(".plimsoll/state.db")).unwrap();
    assert!(!stored.windows(7).any(|bytes| bytes == b"hunter2"));
}

#[test]
fn backfill_cuts_a_range_into_the_nodes_own_days() {
    let folder = project(
        "",
        "events: { command: { run: [printf, 'id\\n%s\\n', '{from}'], \
             incremental: { start: 2026-06-01 }, output: { key: id } }, \
             timezone: Europe/Oslo, trigger: manual }
         export: { destination: { dataset: events, file: out.csv } }",
    );
    let ask = |args: &str| plimsoll(folder.path(), args);
    assert_eq!(
        ask("backfill events --from 2024-03-31 --to 2024-04-01 --format json")
            .fields("jobs", &["node"]),
        ["events", "events", "export"]
    );
    assert_eq!(
        fs::read_to_string(folder.path().join("out.csv")).unwrap(),
        "id\n2024-03-30T23:00:00Z\n2024-03-31T22:00:00Z\n"
    );
    for (flags, expected) in [
        ("", "1 part to load, and 2 loaded already\n"),
        ("--force", "3 parts to load, and 0 loaded already\n"),
    ] {
        let ran = ask(&format!(
            "backfill events --from 2024-03-31 --to 2024-04-02 {flags}"
        ));
        assert_eq!(ran.status, 0);
        assert_eq!(ran.err, expected);
    }
    for refused in [
        "export --from 2024-01-01 --to 2024-01-02",
        "events --from 2024-01-02 --to 2024-01-01",
        "events --from 1900-01-01 --to 2024-01-01",
        "events --from soon --to 2024-01-01",
    ] {
        assert_eq!(ask(&format!("backfill {refused}")).status, 2, "{refused}");
    }
}

#[test]
fn a_stream_that_hangs_or_is_killed_fails_alone() {
    let script =
        "case $PLIMSOLL_STREAM in hung) sleep 600;; killed) kill -9 $$;; esac; echo id; echo 1";
    let folder = project(
        "",
        &format!(
            "a: {{ command: {{ shell: '{script}', streams: [hung, killed, good], \
             output: {{ key: id }} }}, stall_timeout: 5s }}"
        ),
    );
    let run = plimsoll(folder.path(), "run --format json");
    assert_eq!(run.status, 0);
    assert_eq!(run.fields("jobs", &["status", "written"]), ["warning 1"]);
    assert_has(
        &run.err,
        "`hung` failed (1 of 15 in a row): the program wrote nothing",
    );
    assert_has(&run.err, "`killed` failed (1 of");
}

#[test]
fn confirm_lets_a_held_snapshot_through_and_nothing_else() {
    let folder = project(
        "",
        "rows: { source: { file: in.csv, key: id } }
         export: { destination: { dataset: rows, file: out.csv } }",
    );
    let deliver = |text| {
        fs::write(folder.path().join("in.csv"), text).unwrap();
        plimsoll(folder.path(), "run --format json")
    };
    deliver("id\na\n");
    assert_has(
        &plimsoll(folder.path(), "confirm rows").err,
        "rows has no held job to confirm",
    );
    assert_eq!(
        deliver("id\n").fields("jobs", &["status", "error_code"]),
        ["failed held"]
    );
    assert_eq!(plimsoll(folder.path(), "confirm rows").status, 0);
    assert_eq!(
        std::fs::read_to_string(folder.path().join("out.csv")).unwrap(),
        "id\n"
    );
}
