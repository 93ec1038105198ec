//! Incremental sources and streams end with the rows that they would have if every window of time
//! had been loaded in order, under today's project.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use plimsoll_contract::{Control, ErrorCode, Timestamp, Window};
use plimsoll_harness::http::{Request, response, serve};
use plimsoll_harness::{Opened, Scratch, block_on, copying, start_job};
use plimsoll_runtime::{Project, Runner};
use serde_json::{Value, json};

use crate::support::{failed_rules, table_text};

const DAY: i64 = 24 * 3600;

/// Prints the events of its window. With `LATEST` set, it prints only the last of each key.
const FETCH: &str = r#"echo "$PLIMSOLL_FROM $PLIMSOLL_TO" >> asked
test ! -e "broken-$PLIMSOLL_STREAM" || exit 1
echo id,v,_deleted
sort events | awk -v from="$PLIMSOLL_FROM" -v to="$PLIMSOLL_TO" -v latest="$LATEST" '
    $1 >= from && $1 < to { split($2, cells, ","); rows[latest ? cells[1] : NR] = $2 }
    END { for (key in rows) print rows[key] }' | sort"#;

/// Returns the start of a day. Days count from 1 January 1970, which is day 0.
fn day(number: i64) -> Timestamp {
    Timestamp::constant(number * DAY, 0)
}

/// Creates an incremental source, with the clock on day 30. Each event is a day, and a row as
/// `id,v,_deleted`.
fn source(start: i64, options: &str, events: &[(i64, &str)]) -> Scratch {
    let scratch = Scratch::new("");
    configure(&scratch, start, options)
        .write("fetch.sh", FETCH)
        .write("events", "")
        .wait(30 * DAY);
    for (number, row) in events {
        add_event(&scratch, *number, row);
    }
    scratch
}

fn configure<'a>(scratch: &'a Scratch, start: i64, options: &str) -> &'a Scratch {
    scratch.nodes(&format!(
        "rows: {{ command: {{ run: [sh, fetch.sh], env: {{ LATEST: x }}, output: {{ key: id }}, \
         incremental: {{ start: '{}' }}, {options} }} }}",
        day(start)
    ))
}

fn add_event(scratch: &Scratch, number: i64, row: &str) {
    scratch.append("events", &format!("{} {row}", day(number)));
}

/// Replies with the record if the request is for the window from day 0, and otherwise with none.
fn reply_in_first_window(request: &Request, record: Value) -> String {
    if request.query["since"] == day(0).to_string() {
        response(200, "", json!([record]))
    } else {
        response(200, "", json!([]))
    }
}

/// Runs without an error, and returns the rows.
fn settled(scratch: &Scratch) -> Vec<String> {
    assert_eq!(
        scratch.report().jobs.into_iter().find_map(|job| job.error),
        None
    );
    scratch.rows("rows")
}

/// Loads each of the days again, and returns the rows.
fn backfill(scratch: &Scratch, days: Range<i64>) -> Vec<String> {
    scratch.control(
        "rows",
        Control::ForgetBackfill(Window::new(day(days.start), day(days.end))),
    );
    let parts = days.map(|number| Window::new(day(number), day(number + 1)));
    settled(scratch.control("rows", Control::Backfill(parts.collect())))
}

/// Returns the first day of each old window that was fetched since the last call. Old windows are
/// told from routine ones by starting at midnight.
fn take_old_windows(scratch: &Scratch) -> Vec<i64> {
    let asked = scratch.read("asked");
    scratch.write("asked", "");
    let starts = asked
        .lines()
        .map(|line| line[..20].parse::<Timestamp>().unwrap());
    starts
        .filter(|start| start.as_second() % DAY == 0)
        .map(|start| start.as_second() / DAY)
        .collect()
}

/// Runs until the source is held, confirms the hold, and returns its message.
fn run_and_confirm_hold(scratch: &Scratch) -> String {
    let error = scratch
        .report()
        .jobs
        .into_iter()
        .find_map(|job| job.error)
        .unwrap();
    let Some(ErrorCode::Held(count)) = error.code() else {
        panic!("{error}")
    };
    scratch.control("rows", Control::Confirm(count));
    error.to_string()
}

#[test]
fn an_earlier_start_loads_what_it_adds_and_undoes_nothing() {
    let events = [
        (2, "a,open,"),
        (4, "b,open,"),
        (5, "c,open,"),
        (12, "b,shipped,"),
        (13, "c,,true"),
    ];
    let scratch = source(10, "", &events);
    assert_eq!(settled(&scratch), ["b,shipped"]);
    assert_eq!(settled(configure(&scratch, 0, "")), ["a,open", "b,shipped"]);
    take_old_windows(&scratch);
    assert_eq!(settled(&scratch), ["a,open", "b,shipped"]);
    assert_eq!(take_old_windows(&scratch), [0; 0]);
}

#[test]
fn a_later_start_deletes_the_earlier_rows_only_once_that_is_confirmed() {
    let scratch = source(5, "", &[(1, "z,old,"), (6, "a,1,"), (12, "b,1,")]);
    settled(&scratch);
    assert_eq!(backfill(&scratch, 1..2), ["a,1", "b,1", "z,old"]);
    let error = run_and_confirm_hold(configure(&scratch, 10, ""));
    assert!(
        error
            .starts_with("its `start` is later than before, and loading it afresh would delete 1 "),
        "{error}"
    );
    assert_eq!(scratch.rows("rows").len(), 3);
    assert_eq!(settled(&scratch), ["b,1", "z,old"]);
    scratch.edit("events", "z,old", "z,mended");
    assert_eq!(backfill(&scratch, 1..2), ["b,1", "z,mended"]);
    assert_eq!(
        settled(configure(&scratch, 5, "")),
        ["a,1", "b,1", "z,mended"]
    );
}

#[test]
fn an_edited_program_loads_every_window_again_unless_rows_are_to_be_kept() {
    let scratch = source(
        10,
        "files: fetch.sh",
        &[(1, "a,low,"), (12, "b,low,"), (13, "c,high,")],
    );
    settled(&scratch);
    backfill(&scratch, 1..2);
    scratch.edit("fetch.sh", "sort events", "sed s/low/LOW/ events | sort");
    assert_eq!(settled(&scratch), ["a,LOW", "b,LOW", "c,high"]);
    take_old_windows(&scratch);

    let error = run_and_confirm_hold(scratch.edit("fetch.sh", "s/low/LOW/", "/high/d"));
    assert!(
        error.starts_with("its request or program has changed, and loading it afresh"),
        "{error}"
    );
    assert_eq!(settled(&scratch), ["a,low", "b,low"]);

    scratch.edit("fetch.sh", "/high/d", "/low/d").edit(
        "plimsoll.yaml",
        "} }\n",
        "}, deletion_tracking: false }\n",
    );
    take_old_windows(&scratch);
    assert_eq!(settled(&scratch), ["a,low", "b,low"]);
    assert_eq!(
        settled(scratch.edit("plimsoll.yaml", ", deletion_tracking: false", "")),
        ["a,low", "b,low"]
    );
    assert_eq!(take_old_windows(&scratch), [0; 0]);
}

#[test]
fn another_query_loads_every_window_again_but_a_renewed_token_does_not() {
    let url = serve(|request| {
        let record =
            json!({ "id": "a", "view": request.query["view"], "by": request.query["token"] });
        reply_in_first_window(&request, record)
    });
    let scratch = copying(&format!(
        "key: id, http: {{ url: '{url}', query: {{ since: '{{from}}', view: short, token: old }}, \
         incremental: {{ start: 1970-01-01 }} }}"
    ));
    assert_eq!(settled(scratch.wait(DAY)), ["old,a,short"]);
    assert_eq!(
        settled(scratch.edit("plimsoll.yaml", "token: old", "token: new")),
        ["old,a,short"]
    );
    assert_eq!(
        settled(scratch.edit("plimsoll.yaml", "short", "full")),
        ["new,a,full"]
    );
}

#[test]
fn another_header_port_or_code_loads_every_window_again() {
    let serving = |server: &'static str| {
        serve(move |request| {
            let asked = [
                &request.query["code"],
                &request.query["key"],
                &request.headers["x-tenant"],
            ];
            let view = format!("{server} {}", asked.map(String::as_str).join(" "));
            let record = json!({ "id": "a", "view": view });
            reply_in_first_window(&request, record)
        })
    };
    let url = serving("one");
    let scratch = copying(&format!(
        "key: id, http: {{ url: '{url}', query: {{ since: '{{from}}', code: SE, key: red }}, \
         headers: {{ X-Tenant: north, X-Api-Key: stale }}, incremental: {{ start: 1970-01-01 }} }}"
    ));
    assert_eq!(settled(scratch.wait(DAY)), ["a,one SE red north"]);
    for (old, new, expected) in [
        ("north", "south", "a,one SE red south"),
        ("code: SE", "code: DK", "a,one DK red south"),
        ("key: red", "key: blue", "a,one DK blue south"),
        (&url, &serving("two"), "a,two DK blue south"),
    ] {
        assert_eq!(settled(scratch.edit("plimsoll.yaml", old, new)), [expected]);
    }
}

#[test]
fn a_renewed_credential_in_a_variable_or_a_header_loads_nothing_again() {
    let url = serve(|request| {
        let record = json!({ "id": "a", "view": request.query["code"] });
        reply_in_first_window(&request, record)
    });
    let scratch = copying(&format!(
        "key: id, http: {{ url: '{url}/{key}', query: {{ since: '{{from}}', code: '{key}' }}, \
         headers: {{ X-Shop: 'Key {key}', X-Tenant: '${{TENANT:-none}}', X-Api-Key: stale }}, \
         incremental: {{ start: 1970-01-01 }} }}",
        key = "${SHOP_KEY:-none}"
    ));
    let run = |key: &str, tenant: &str| {
        let variables = BTreeMap::from([("SHOP_KEY", key), ("TENANT", tenant)]);
        let variable = |name: &str| variables.get(name).map(|&value| value.to_owned());
        let text = scratch.read("plimsoll.yaml");
        let project = Project::parse(
            &scratch.path("plimsoll.yaml"),
            &text,
            &plimsoll_harness::registry(),
            &variable,
        );
        let Opened { store, clock, .. } = scratch.wait(DAY).open();
        let report = block_on(Runner::new(Arc::new(project.unwrap()), store, clock).run()).unwrap();
        assert_eq!(report.jobs[0].error, None);
        scratch.rows("rows")
    };
    assert_eq!(run("first", "north"), ["a,first"]);
    scratch.edit("plimsoll.yaml", "stale", "fresh");
    assert_eq!(run("second", "north"), ["a,first"]);
    assert_eq!(run("second", "south"), ["a,second"]);
}

#[test]
fn a_backfill_overwrites_no_newer_row_and_asks_only_for_its_parts() {
    let scratch = source(
        10,
        "",
        &[(1, "a,1,"), (1, "b,open,"), (2, "a,2,"), (12, "b,shipped,")],
    );
    settled(&scratch);
    take_old_windows(&scratch);
    assert_eq!(backfill(&scratch, 1..4), ["a,2", "b,shipped"]);
    assert_eq!(take_old_windows(&scratch), [1, 2, 3]);
}

#[test]
fn a_backfill_of_loaded_time_takes_corrections_and_undoes_no_later_change() {
    let events = [
        (2, "a,wrong,"),
        (2, "b,open,"),
        (2, "c,open,"),
        (12, "b,shipped,"),
        (13, "c,,true"),
    ];
    let scratch = source(0, "", &events);
    assert_eq!(settled(&scratch), ["a,wrong", "b,shipped"]);
    scratch.edit("events", "wrong", "right");
    for _ in 0..2 {
        assert_eq!(backfill(&scratch, 2..3), ["a,right", "b,shipped"]);
    }
}

#[test]
fn a_newer_window_that_repeats_a_row_unchanged_still_counts() {
    let scratch = source(10, "", &[(1, "a,open,"), (5, "a,closed,"), (12, "a,open,")]);
    assert_eq!(backfill(&scratch, 1..2), ["a,open"]);
    assert_eq!(backfill(&scratch, 5..6), ["a,open"]);
}

#[test]
fn any_order_of_backfills_and_starts_gives_the_windows_in_order() {
    for seed in 1..=6_u64 {
        let mut generator = fastrand::Rng::with_seed(seed);
        let mut random = |below: i64| generator.i64(0..below);
        let mut start = 24;
        let scratch = source(start, "", &[]);
        let mut events = Vec::new();
        for number in 0..38 {
            let deletes = seed % 2 == 0 && random(4) == 0;
            let key = format!("k{}", random(9));
            let value = random(3);
            add_event(&scratch, number, &format!("{key},{value},{deletes}"));
            events.push((number, key, (!deletes).then_some(value)));
        }
        let mut backfilled = Vec::new();
        for today in 31..38 {
            scratch.set_clock(&day(today).to_string()).wait(DAY / 2);
            let rows = if random(4) == 0 {
                start -= random(4);
                settled(configure(&scratch, start, ""))
            } else {
                let from = random(28);
                let days = from..from + 1 + random(3);
                backfilled.extend(days.clone());
                backfill(&scratch, days)
            };
            let is_loaded =
                |number: &i64| (start..=today).contains(number) || backfilled.contains(number);
            let loaded = events.iter().filter(|(number, ..)| is_loaded(number));
            let latest: BTreeMap<_, _> = loaded.map(|(_, key, value)| (key, value)).collect();
            let expected: Vec<String> = latest
                .into_iter()
                .filter_map(|(key, value)| Some(format!("{key},{}", (*value)?)))
                .collect();
            assert_eq!(rows, expected, "seed {seed}, day {today}");
        }
    }
}

#[test]
fn bad_keys_of_a_window_stand_until_the_key_or_the_window_comes_again() {
    let scratch = source(
        10,
        "",
        &[
            (1, "a,0,"),
            (11, "a,1,"),
            (12, "a,2,"),
            (12, ",3,"),
            (13, "b,4,"),
        ],
    );
    scratch.edit("plimsoll.yaml", "LATEST: x", "");
    scratch.append(
        "plimsoll.yaml",
        "  quality: { check: { dataset: rows, checks: [{ required: v }] } }",
    );
    for _ in 0..2 {
        assert_eq!(settled(&scratch), ["b,4"]);
        assert_eq!(
            failed_rules(&scratch),
            ["missing key", "repeated key", "repeated key"]
        );
    }
    assert_eq!(backfill(&scratch, 1..2), ["b,4"]);
    assert_eq!(failed_rules(&scratch).len(), 3);

    add_event(scratch.wait(2 * DAY), 31, "a,5,");
    assert_eq!(settled(&scratch), ["a,5", "b,4"]);
    backfill(&scratch, 10..14);
    assert_eq!(failed_rules(&scratch), ["missing key"]);
    assert_eq!(
        backfill(scratch.edit("events", " ,3,", " c,3,"), 12..13),
        ["a,5", "b,4", "c,3"]
    );
    assert!(failed_rules(&scratch).is_empty());
}

#[test]
fn a_stream_that_is_added_or_renamed_loads_all_that_the_others_have() {
    let scratch = source(10, "streams: [north]", &[(1, "a,1,"), (12, "b,1,")]);
    settled(&scratch);
    assert_eq!(backfill(&scratch, 1..2), ["a,1", "b,1"]);
    for streams in ["north, south", "north, coast", "north, south"] {
        configure(&scratch, 10, &format!("streams: [{streams}]"));
        assert_eq!(settled(&scratch), ["a,1", "b,1", "a,1", "b,1"], "{streams}");
    }
    for options in ["streams: [south]", "", "streams: [north]"] {
        assert_eq!(
            settled(configure(&scratch, 10, options)),
            ["a,1", "b,1"],
            "{options}"
        );
    }
    // A backfill may be the first job after the edit.
    assert_eq!(
        backfill(configure(&scratch, 10, "streams: [west]"), 2..3),
        ["a,1", "b,1"]
    );
}

#[test]
fn a_renamed_stream_keeps_its_rows_until_it_loads_under_its_new_name() {
    let scratch = source(10, "streams: [north, south]", &[(12, "a,1,")]);
    settled(&scratch);
    let error = configure(&scratch, 10, "streams: [north, coast]")
        .write("broken-coast", "")
        .error();
    assert!(
        error.starts_with("the rows of the former stream `south` cannot go until each new"),
        "{error}"
    );
    assert_eq!(scratch.rows("rows"), ["a,1", "a,1"]);
    scratch.remove_file("broken-coast");
    assert_eq!(settled(&scratch), ["a,1", "a,1"]);
}

/// Returns the nodes of a project whose streams each print the file of their name.
fn snapshots(streams: &str, options: &str) -> String {
    format!(
        "rows: {{ command: {{ run: [cat, '{{stream}}.csv'], streams: [{streams}], \
         output: {{ key: id, {options} }} }} }}
         quality: {{ check: {{ dataset: rows, checks: [{{ required: id }}] }} }}"
    )
}

#[test]
fn a_removed_stream_takes_its_rows_columns_and_findings_with_it() {
    for options in ["mode: snapshot", "mode: changes"] {
        let scratch = Scratch::new(&snapshots("north, south", options));
        scratch
            .write("north.csv", "id,v\n1,a\n")
            .write("south.csv", "id,v,extra\n1,b,x\n,c,y\n");
        assert_eq!(settled(&scratch), ["1,a,", "1,b,x"]);
        assert_eq!(scratch.findings("quality").len(), 1);
        scratch.nodes(&snapshots("north", options));
        for _ in 0..2 {
            assert_eq!(settled(&scratch), ["1,a"], "{options}");
            assert!(scratch.findings("quality").is_empty());
        }
    }
}

#[test]
fn removing_a_stream_with_most_of_the_rows_is_held() {
    let scratch = Scratch::new(&snapshots("north, south", ""));
    scratch.write("north.csv", "id\n1\n");
    let many_rows = (0..20).map(|number| number.to_string());
    scratch.write("south.csv", table_text("id", many_rows));
    assert_eq!(settled(&scratch).len(), 21);
    assert_eq!(
        run_and_confirm_hold(scratch.nodes(&snapshots("north", ""))),
        "deleting the rows of the former stream `south` would take 20 of 21 rows, so it is held; \
         if it is right, run `plimsoll confirm rows`"
    );
    assert_eq!(scratch.rows("rows").len(), 21);
    assert_eq!(settled(&scratch), ["1"]);
}

#[test]
fn a_cursor_that_has_only_a_watermark_carries_on_and_is_safe_from_backfills() {
    for streams in ["", "streams: [north]"] {
        let events = [
            (1, "a,open,"),
            (1, "b,open,"),
            (1, "c,open,"),
            (12, "b,shipped,"),
            (13, "c,,true"),
        ];
        let scratch = source(10, streams, &events);
        settled(&scratch);
        forget_history(&scratch);
        take_old_windows(&scratch);
        assert_eq!(settled(&scratch), ["b,shipped"]);
        assert_eq!(take_old_windows(&scratch), [0; 0]);
        assert_eq!(backfill(&scratch, 1..2), ["a,open", "b,shipped"]);

        let scratch = source(10, streams, &events);
        settled(&scratch);
        forget_history(&scratch);
        assert_eq!(
            settled(configure(&scratch, 0, streams)),
            ["a,open", "b,shipped"]
        );
    }
}

/// Commits the node's cursor as store format 1 has it.
fn forget_history(scratch: &Scratch) {
    let store = scratch.store();
    let mut cursor = store.cursor("rows").unwrap().unwrap();
    let stream_cursor = if cursor["north"].is_null() {
        &mut cursor
    } else {
        &mut cursor["north"]
    };
    stream_cursor
        .as_object_mut()
        .unwrap()
        .remove("history")
        .unwrap();
    let last = store.node("rows").unwrap().last_success.unwrap();
    let mut outcome = last.outcome;
    outcome.cursor = Some(cursor);
    store
        .commit(start_job(&*store, &last.spec).lease(), outcome)
        .unwrap();
}
