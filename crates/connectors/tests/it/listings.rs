//! An API's listing, or a program's output, is loaded whole or the job fails.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use plimsoll_harness::http::{response, serve};
use plimsoll_harness::{Scratch, copying};
use serde_json::{Value, json};

use crate::support::{failed_rules, ids, query_number};

const PAGE_SIZE: usize = 10;

/// Returns one page of records, from this offset on.
fn records(ids: &[String], offset: usize) -> Value {
    ids.iter()
        .skip(offset)
        .take(PAGE_SIZE)
        .map(|id| json!({ "id": id }))
        .collect()
}

/// Creates a project that loads `{url}/list` with these `http` options and no retries.
fn source(url: &str, options: &str) -> Scratch {
    copying(&format!(
        "key: id, http: {{ url: '{url}/list', retries: 0, {options} }}"
    ))
}

/// Runs without an error or a warning, and returns the rows.
fn loaded(scratch: &Scratch) -> Vec<String> {
    for job in scratch.report().jobs {
        assert_eq!(job.error, None);
        assert_eq!(job.outcome.warnings, [""; 0]);
    }
    scratch.rows("rows")
}

/// Serves the ids in every way of paging by position. After each reply it calls `change` with the
/// number of requests so far, and the ids to edit.
fn serve_changing_listing(
    mut all: Vec<String>,
    mut change: impl FnMut(usize, &mut Vec<String>) + Send + 'static,
) -> String {
    let mut requests = 0;
    serve(move |request| {
        let page = query_number(&request, "page").unwrap_or(1).max(1);
        let cursor = request.query.get("cursor").map(|cursor| cursor.len());
        let offset = query_number(&request, "offset")
            .or(cursor)
            .unwrap_or((page - 1) * PAGE_SIZE);
        let next = (offset + PAGE_SIZE < all.len()).then_some(page + 1);
        let link = next
            .map(|page| format!("link: </list?page={page}>; rel=next"))
            .unwrap_or_default();
        let token = next.map(|_| "x".repeat(offset + PAGE_SIZE));
        let reply = response(
            200,
            &link,
            json!({ "items": records(&all, offset), "next": next, "token": token }),
        );
        requests += 1;
        change(requests, &mut all);
        reply
    })
}

#[test]
fn pages_that_count_from_zero_lose_no_record() {
    for (count, has_totals, needs_number) in
        [(30, true, false), (30, false, true), (4, false, false)]
    {
        let url = serve(move |request| {
            let page = query_number(&request, "page");
            if page.is_none() && needs_number {
                return response(400, "", "");
            }
            let content = records(&ids(0..count), page.unwrap_or(0) * PAGE_SIZE);
            let total = has_totals.then_some(count);
            response(
                200,
                "",
                json!({ "content": content, "totalElements": total }),
            )
        });
        let scratch = source(&url, "paging: { by: page }");
        assert_eq!(loaded(&scratch), ids(0..count));
        assert_eq!(loaded(&scratch), ids(0..count));
    }
}

#[test]
fn pages_that_count_from_one_load_whatever_page_zero_is() {
    for page_zero in [Err(400), Ok(0), Ok(20), Ok(99)] {
        let url = serve(
            move |request| match (query_number(&request, "page"), page_zero) {
                (None, _) => response(400, "", ""),
                (Some(0), Err(status)) => response(status, "", ""),
                (Some(0), Ok(offset)) => response(200, "", records(&ids(0..25), offset)),
                (Some(page), _) => response(200, "", records(&ids(0..25), (page - 1) * PAGE_SIZE)),
            },
        );
        assert_eq!(
            loaded(&source(&url, "paging: { by: page }")),
            ids(0..25),
            "{page_zero:?}"
        );
    }
}

#[test]
fn a_record_that_is_there_throughout_is_loaded_however_the_pages_shift() {
    let changes: [fn(&mut Vec<String>); 5] = [
        |all| drop(all.remove(3)),
        |all| drop(all.drain(..12)),
        |all| all.insert(0, "new".into()),
        // An update moves a record to one end of a listing that is sorted by time.
        |all| all.rotate_left(1),
        |all| all.rotate_right(1),
    ];
    let styles = [
        "by: page, first: 1",
        "by: offset",
        "by: link",
        "by: cursor, next: next, param: page",
    ];
    std::thread::scope(|scope| {
        for paging in styles {
            for (case, change) in changes.into_iter().enumerate() {
                scope.spawn(move || assert_no_record_is_lost(paging, case, change));
            }
        }
    });
}

/// Applies `change` to the listing after the first, second or third request, and asserts each time
/// that every record that survives it is loaded.
fn assert_no_record_is_lost(paging: &str, case: usize, change: fn(&mut Vec<String>)) {
    let mut lasting = ids(0..31);
    change(&mut lasting);
    lasting.retain(|id| id != "new");

    for moment in 1..=3 {
        let url = serve_changing_listing(ids(0..31), move |request, all| {
            if request == moment {
                change(all);
            }
        });
        let rows = loaded(&source(&url, &format!("paging: {{ {paging} }}")));
        let lost: Vec<_> = lasting.iter().filter(|id| !rows.contains(id)).collect();
        assert!(
            lost.is_empty(),
            "{paging}, change {case} after request {moment}: {lost:?}"
        );
    }
}

#[test]
fn a_deletion_between_two_pages_deletes_no_other_row() {
    for paging in ["by: page, first: 1", "by: cursor, next: token"] {
        let deletes = Arc::new(AtomicBool::new(false));
        let is_armed = Arc::clone(&deletes);
        let url = serve_changing_listing(ids(0..30), move |_, all| {
            if is_armed.swap(false, Ordering::SeqCst) {
                all.remove(0);
            }
        });
        let scratch = source(&url, &format!("paging: {{ {paging} }}"));
        assert_eq!(loaded(&scratch), ids(0..30));
        deletes.store(true, Ordering::SeqCst);
        assert_eq!(loaded(&scratch), ids(0..30));
        assert_eq!(loaded(&scratch), ids(1..30));
    }
}

#[test]
fn a_listing_that_keeps_growing_at_its_start_loads() {
    let url = serve_changing_listing(ids(0..25), |request, all| {
        all.insert(0, format!("new{request}"))
    });
    assert_eq!(
        loaded(&source(&url, "paging: { by: page }"))[..25],
        ids(0..25)
    );
}

#[test]
fn pages_that_never_hold_still_fail_the_job() {
    let url = serve_changing_listing(ids(0..25), |request, all| {
        all[5] = format!("other{request}")
    });
    let error = source(&url, "paging: { by: page }").error();
    assert!(
        error.starts_with("each of 3 readings of the pages gave records"),
        "{error}"
    );
}

#[test]
fn a_listing_that_ends_before_its_total_fails_and_deletes_nothing() {
    for (name, total, expected) in [
        (
            "totalElements",
            30,
            "the server has 30 records, and gave only 20 different ones",
        ),
        (
            "count",
            30,
            "the server has 30 records, and gave only 20 different ones",
        ),
        ("total_pages", 3, "the server has 3 pages, and gave only 2"),
    ] {
        let served = Arc::new(Mutex::new(ids(0..30)));
        let all = Arc::clone(&served);
        let url = serve(move |request| {
            let offset = (query_number(&request, "page").unwrap_or(1) - 1) * PAGE_SIZE;
            response(
                200,
                "",
                json!({ "items": records(&all.lock().unwrap(), offset), name: total }),
            )
        });
        let scratch = source(&url, "paging: { by: page }");
        assert_eq!(loaded(&scratch), ids(0..30));
        served.lock().unwrap().truncate(20);
        let error = scratch.error();
        assert!(error.starts_with(expected), "{error}");
        assert_eq!(scratch.rows("rows"), ids(0..30));
        assert_eq!(
            loaded(scratch.edit("plimsoll.yaml", "by: page", "by: page, total: none")),
            ids(0..20)
        );
    }
}

#[test]
fn one_empty_page_does_not_end_a_listing() {
    let url = serve(|request| {
        let offset = [0, 99, 10]
            .get(query_number(&request, "page").unwrap_or(1) - 1)
            .unwrap_or(&99);
        response(200, "", records(&ids(0..20), *offset))
    });
    assert_eq!(loaded(&source(&url, "paging: { by: page }")), ids(0..20));
}

#[test]
fn offsets_go_on_past_records_that_the_server_hides_after_paging() {
    for hidden in [10..20, 6..10, 0..10, 10..30] {
        let mut shown = ids(0..45);
        let hidden_ids: Vec<String> = shown.drain(hidden.clone()).collect();
        let url = serve(move |request| {
            let offset = query_number(&request, "offset").unwrap();
            let mut page: Vec<String> = ids(0..45)
                .into_iter()
                .skip(offset)
                .take(PAGE_SIZE)
                .collect();
            page.retain(|id| !hidden_ids.contains(id));
            response(200, "", records(&page, 0))
        });
        let scratch = source(&url, "paging: { by: offset, size: 10 }");
        for _ in 0..2 {
            assert_eq!(loaded(&scratch), shown, "{hidden:?}");
        }
    }
}

#[test]
fn offsets_end_whatever_the_server_gives_past_the_end() {
    for past_the_end in [Err(416), Ok(0), Ok(15), Ok(99)] {
        let url = serve(move |request| {
            let offset = query_number(&request, "offset").unwrap();
            match past_the_end {
                _ if offset < 25 => response(200, "", records(&ids(0..25), offset)),
                Ok(other_offset) => response(200, "", records(&ids(0..25), other_offset)),
                Err(status) => response(status, "", ""),
            }
        });
        assert_eq!(
            loaded(&source(&url, "paging: { by: offset }")),
            ids(0..25),
            "{past_the_end:?}"
        );
    }
}

#[test]
fn a_record_that_takes_the_place_of_another_on_the_next_page_fails_the_job() {
    let url = serve(|request| {
        let page = query_number(&request, "page").unwrap();
        let mut all = ids(0..25);
        if page == 2 {
            all.swap(9, 10);
        }
        response(200, "", records(&all, (page - 1) * PAGE_SIZE))
    });
    let error = source(&url, "paging: { by: page, first: 1 }").error();
    assert!(
        error.starts_with("a record keeps coming on two pages"),
        "{error}"
    );
    assert_eq!(
        loaded(&source(&url, "paging: { by: page, first: 1, total: none }")).len(),
        24
    );
}

#[test]
fn a_reply_that_shows_itself_to_be_short_fails_the_job() {
    let page = records(&ids(0..10), 0);
    let hits = json!({ "hits": { "hits": page, "total": { "value": 25, "relation": "eq" } } });
    let with_cursor = json!({ "items": page, "paging": { "after": "xyz" } });
    let incomplete = json!({ "items": page, "incomplete_results": true });
    for (header, reply, options, expected) in [
        ("", &hits, "records: hits.hits", "the reply has `total`"),
        (
            "",
            &hits,
            "records: hits.hits, paging: { by: link }",
            "the reply has `total`",
        ),
        (
            "x-total: 25",
            &page,
            "paging: { by: link }",
            "the server has 25 records",
        ),
        (
            "x-next-page: 2",
            &page,
            "paging: { by: link }",
            "an `X-Next-Page` header",
        ),
        ("x-next-page: 2", &page, "", "an `X-Next-Page` header"),
        (
            "",
            &with_cursor,
            "paging: { by: cursor, next: paging.cursor, size: 10 }",
            "the reply has `after`",
        ),
        (
            "",
            &with_cursor,
            "paging: { by: cursor, next: paging.cursor }",
            "the reply has `after`",
        ),
        ("", &incomplete, "", "its `incomplete_results` is true"),
    ] {
        let reply = response(200, header, reply);
        let error = source(&serve(move |_| reply.clone()), options).error();
        assert!(error.contains(expected), "{options}: {error}");
    }
}

#[test]
fn an_only_page_needs_no_member_for_the_next() {
    let page = records(&ids(0..10), 0);
    let with_cursor = json!({ "items": page, "paging": { "after": "xyz" } });
    let priced = json!({ "items": page, "total": { "value": 950, "currency": "EUR" } });
    let complete = json!({ "items": page, "incomplete_results": false });
    for (header, reply, options) in [
        (
            "x-next-page: \r\nx-total: 10",
            &page,
            "paging: { by: link }",
        ),
        ("", &with_cursor, "paging: { by: link, next: paging.next }"),
        (
            "",
            &with_cursor,
            "query: { after: xyz }, paging: { by: cursor, next: paging.next }",
        ),
        ("", &complete, "paging: { by: cursor, next: next }"),
        ("", &priced, ""),
    ] {
        let reply = response(200, header, reply);
        assert_eq!(
            loaded(&source(&serve(move |_| reply.clone()), options)),
            ids(0..10),
            "{options}"
        );
    }
}

#[test]
fn a_link_is_followed_whatever_its_title_and_keeps_the_password() {
    let url = serve(|request| match query_number(&request, "after") {
        _ if !request.headers.contains_key("authorization") => response(401, "", ""),
        Some(offset) => response(200, "", records(&ids(0..15), offset)),
        None => {
            let host = &request.headers["host"];
            let link =
                format!("link: <http://{host}/list?after=10>; title=\"nächste <2>\"; rel=\"next\"");
            response(200, &link, records(&ids(0..15), 0))
        }
    });
    let scratch = source(&url.replace("//", "//ann:hunter2@"), "paging: { by: link }");
    assert_eq!(loaded(&scratch), ids(0..15));
}

#[test]
fn a_cursor_that_is_looked_for_in_the_wrong_place_fails_the_job() {
    let serving = |count: usize| {
        serve(move |request| {
            let size = query_number(&request, "limit").unwrap();
            let mut reply = json!({ "items": records(&ids(0..count.min(size)), 0) });
            if size < count {
                reply["after"] = "x".into();
            }
            response(200, "", reply)
        })
    };
    let error = source(&serving(9), "paging: { by: cursor, next: aftr, size: 5 }").error();
    assert!(
        error.starts_with("there is more than one page, but `paging` finds no"),
        "{error}"
    );
    assert_eq!(
        loaded(&source(
            &serving(5),
            "paging: { by: cursor, next: after, size: 5 }"
        )),
        ids(0..5)
    );
}

#[test]
fn a_record_that_is_updated_between_two_pages_is_no_repeated_key() {
    let mut is_updated = false;
    let url = serve(move |request| {
        let reply = match request.query.get("cursor") {
            Some(_) => json!({ "items": [{ "id": "a", "v": "new" }], "next": null }),
            None if is_updated => json!({ "items": [{ "id": "b", "v": "old" }], "next": "x" }),
            None => json!({
                "items": [{ "id": "a", "v": "old" }, { "id": "b", "v": "old" }],
                "next": "x",
            }),
        };
        is_updated = true;
        response(200, "", reply)
    });
    assert_eq!(
        loaded(&source(&url, "paging: { by: cursor, next: next }")),
        ["a,new", "b,old"]
    );
}

#[test]
fn records_that_share_a_key_and_differ_fail_a_source_without_a_check() {
    let url = serve(|request| {
        let all = [
            json!({ "id": 1, "line": 1 }),
            json!({ "id": 2, "line": 1 }),
            json!({ "id": 1, "line": 2 }),
        ];
        let page = match query_number(&request, "page") {
            Some(page) => all.chunks(2).nth(page - 1).unwrap_or_default(),
            None => &all,
        };
        response(200, "", json!(page))
    });
    for options in ["", "paging: { by: page, first: 1 }"] {
        let error = source(&url, options).error();
        assert!(
            error.starts_with("record:3: the key `1` is repeated"),
            "{error}"
        );
    }
}

#[test]
fn with_a_check_bad_keys_in_a_listing_are_findings_and_the_other_records_flow() {
    let served = json!([
        { "id": 1, "v": "a" },
        { "id": 2, "v": "b" },
        { "id": 2, "v": "b" },
        { "id": 1, "v": "c" },
        { "v": "d" },
        { "id": 3, "v": "e" },
    ]);
    for paging in [
        "",
        "paging: { by: page, first: 1 }",
        "paging: { by: offset }",
    ] {
        let all = Arc::new(Mutex::new(served.as_array().unwrap().clone()));
        let shared = Arc::clone(&all);
        let url = serve(move |request| {
            let all = shared.lock().unwrap();
            let page_offset = query_number(&request, "page").map(|page| (page - 1) * 3);
            let page: Vec<&Value> = match query_number(&request, "offset").or(page_offset) {
                Some(offset) => all.iter().skip(offset).take(3).collect(),
                None => all.iter().collect(),
            };
            response(200, "", json!({ "items": page, "total": all.len() }))
        });
        let scratch = source(&url, paging);
        scratch.append(
            "plimsoll.yaml",
            "  quality: { check: { dataset: rows, checks: [{ required: v }] } }",
        );
        for _ in 0..2 {
            scratch.report();
            assert_eq!(scratch.rows("rows"), ["2,b", "3,e"], "{paging}");
            assert_eq!(
                failed_rules(&scratch),
                ["repeated key", "repeated key", "missing key"],
                "{paging}"
            );
        }
        all.lock().unwrap().drain(3..5);
        assert_eq!(loaded(&scratch), ["1,a", "2,b", "3,e"]);
        assert!(failed_rules(&scratch).is_empty());
    }
}

#[test]
fn a_token_that_the_server_repeats_in_an_escaped_form_is_not_shown() {
    let url = serve(|_| response(400, "", r#"{"json": "ab\/cd+ef", "url": "ab%2Fcd%2Bef"}"#));
    let error = source(&url, "token: ab/cd+ef").error();
    assert!(
        error.ends_with(r#"{"json": "***", "url": "***"}"#),
        "{error}"
    );
}

#[cfg(unix)]
fn shell(script: &str) -> Scratch {
    Scratch::new(&format!(
        "rows: {{ command: {{ shell: '{script}', output: {{ key: id }} }} }}"
    ))
}

#[cfg(unix)]
#[test]
fn a_failure_in_any_stage_of_a_pipeline_fails_the_job() {
    for script in [
        "sh dump.sh | cat",
        "echo | sh dump.sh | cat; true",
        "all=$(sh dump.sh | cat); echo \"$all\"",
        "yes | head -n 0; (sh dump.sh | cat); true",
    ] {
        let scratch = shell(script);
        assert_eq!(
            loaded(scratch.write("dump.sh", "echo id; echo a; echo b")),
            ["a", "b"]
        );
        let error = scratch
            .write(
                "dump.sh",
                "echo id; echo a; echo connection lost >&2; exit 3",
            )
            .error();
        assert!(
            error.ends_with("exit status: 3: connection lost"),
            "{script}: {error}"
        );
        assert_eq!(scratch.rows("rows"), ["a", "b"]);
    }
}

#[cfg(unix)]
#[test]
fn a_stage_that_dies_of_a_broken_socket_fails_the_job() {
    for script in [
        "sh dump.sh | cat",
        "yes | head -n 0; sh dump.sh | cat; true",
    ] {
        let scratch = shell(script);
        assert_eq!(
            loaded(scratch.write("dump.sh", "echo id; echo a; echo b")),
            ["a", "b"]
        );
        let error = scratch
            .write("dump.sh", "echo id; echo a; kill -PIPE $$")
            .error();
        assert!(error.contains("141"), "{script}: {error}");
        assert_eq!(scratch.rows("rows"), ["a", "b"]);
    }
}

#[cfg(unix)]
#[test]
fn a_pipeline_may_stop_reading_early_or_excuse_a_stage() {
    for script in [
        "echo id; yes | head -n 1",
        "echo id; { yes || test $? = 141; } | head -n 1 | sort",
        "echo id; first=$(yes | head -n 1); echo $first",
        "echo id; { false || true; } | cat; false | cat || echo y",
    ] {
        assert_eq!(loaded(&shell(script)), ["y"], "{script}");
    }
}
