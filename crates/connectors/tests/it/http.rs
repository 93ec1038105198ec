//! HTTP sources and webhooks, against a server that misbehaves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use plimsoll_contract::{Control, ErrorCode, ErrorKind, Window};
use plimsoll_harness::http::{Request, response, serve};
use plimsoll_harness::{Scratch, copying, shop};
use serde_json::{Value, json};

fn ids(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|n| format!("k{n:02}")).collect()
}

/// Five of the records, in a reply that suits every way of paging.
fn page(all: &[String], request: &Request) -> String {
    let number = |name: &str| {
        request
            .query
            .get(name)
            .map(|own| own.parse::<usize>().unwrap())
    };
    let from = number("cursor")
        .or(number("offset"))
        .or(number("page").map(|page| (page - 1) * 5))
        .unwrap_or(0)
        .min(all.len());
    let (to, items) = (
        all.len().min(from + 5),
        all.iter().skip(from).take(5).map(|id| json!({ "id": id })),
    );
    let link = if to < all.len() {
        format!("link: </list?cursor={to}>; rel=\"next\"")
    } else {
        String::new()
    };
    response(
        200,
        &link,
        json!({ "items": Vec::from_iter(items), "meta": { "next": (to < all.len()).then_some(to), "total": all.len() } }),
    )
}

fn source(url: &str, options: &str) -> Scratch {
    copying(&format!(
        "key: id, http: {{ url: '{url}/list', {options} }}"
    ))
}

#[test]
fn no_record_is_lost_or_counted_twice_whatever_the_server_does() {
    std::thread::scope(|scope| {
        for paging in [
            "by: cursor, next: meta.next",
            "by: link",
            "by: offset, total: meta.total",
            "by: page",
        ] {
            for shift in [0, 3] {
                scope.spawn(move || {
                    let (mut count, mut last) = (0, String::new());
                    let url = serve(move |request| {
                        let right = page(&ids(0..42), &request);
                        count += 1;
                        match if count % 2 == 0 {
                            (count / 2 + shift) % 6
                        } else {
                            6
                        } {
                            0 => String::new(),
                            1 => right[..right.len() - 5].into(),
                            2 => response(429, "retry-after: 0", ""),
                            3 => response(500, "", "<html>"),
                            4 => last.clone(),
                            5 => response(200, "", json!({ "items": [], "meta": { "total": 42 } })),
                            _ => {
                                last.clone_from(&right);
                                right
                            }
                        }
                    });
                    let scratch = source(&url, &format!("paging: {{ {paging} }}"));
                    let job = &scratch.report().jobs[0];
                    assert_eq!(
                        (&job.error, job.outcome.read, scratch.rows("rows")),
                        (&None, 42, ids(0..42)),
                        "{paging}"
                    );
                });
            }
        }
    });
}

#[test]
fn records_that_move_up_between_two_offsets_are_fetched() {
    let mut count = 0;
    let url = serve(move |request| {
        count += 1;
        page(&ids(if count > 2 { 3 } else { 0 }..20), &request)
    });
    let scratch = source(&url, "paging: { by: offset }");
    scratch.report();
    assert_eq!(scratch.rows("rows"), ids(0..20));
}

#[test]
fn a_listing_that_could_be_incomplete_is_an_error() {
    let url = serve(|request| page(&ids(0..12), &request));
    for (options, expected) in [
        (
            "",
            "page 1: the reply has a `Link` header, so there are more pages; set `paging`",
        ),
        (
            "paging: { by: cursor, next: meta.nxt }",
            "page 1: the reply has `next`, and nothing where `paging` looks",
        ),
        (
            "paging: { by: offset, param: skip }, retries: 1",
            "page 2: the server gave an earlier page again; is `paging` right? (try 2 of 2)",
        ),
        (
            "records: data",
            "page 1: the reply has no records: there is no list at `data`; it has `items`, `meta`",
        ),
    ] {
        let error = source(&url, options).error();
        assert!(error.starts_with(expected), "{error}");
    }
    for (reply, options, expected) in [
        (
            json!({ "items": [{ "id": 1 }], "total": 2 }),
            "",
            "the reply has `total`, so there are more pages",
        ),
        (
            json!({ "items": [{ "id": 1 }], "count": 2 }),
            "",
            "a count of more records than it gives",
        ),
        (
            json!({ "items": [{ "id": 1 }], "cursor": "b" }),
            "paging: { by: cursor, next: cursr }",
            "the reply has `cursor`, and nothing where",
        ),
        (
            json!({ "items": [{ "id": 1 }], "more": "yes" }),
            "paging: { by: page, more: more }",
            "neither true nor false",
        ),
        (
            json!({ "items": [], "errors": ["busy"] }),
            "records: items, retries: 0",
            "the reply has no records, and says: [\"busy\"]",
        ),
        (
            json!({ "items": [{ "id": 1 }], "errors": ["busy"] }),
            "records: items, retries: 0",
            "the reply may lack records, and says: [\"busy\"]",
        ),
        (
            json!({ "items": [{ "id": 1 }], "next": null, "has_more": true }),
            "paging: { by: cursor, next: next }, retries: 0",
            "the reply says that there is more, and not where",
        ),
    ] {
        let error = source(&serve(move |_| response(200, "", &reply)), options).error();
        assert!(error.contains(expected), "{error}");
    }
    for (status, header, expected) in [
        (206, "", "the status 206"),
        (200, "x-total-count: 2", "an `X-Total-Count` header"),
    ] {
        let error = source(
            &serve(move |_| response(status, header, json!([{ "id": 1 }]))),
            "",
        )
        .error();
        assert!(error.contains(expected), "{error}");
    }
    let other = serve(|_| panic!("the token has left its server"));
    let url = serve(move |_| {
        response(
            200,
            &format!("link: <{other}>; rel=next"),
            json!([{ "id": 1 }]),
        )
    });
    assert!(
        source(&url, "paging: { by: link }")
            .error()
            .contains("leads to another server")
    );
}

#[test]
fn a_listing_that_only_seems_incomplete_gets_a_warning() {
    for (reply, options, expected) in [
        (
            json!({ "items": [{ "id": 1 }] }),
            "paging: { by: cursor, next: aftr, size: 1 }",
            "the only page is full, and has nothing at `paging.next`; is `paging` right?",
        ),
        (json!({ "errors": [{ "id": 1 }], "count": 1 }), "", ""),
        (
            json!({ "items": [{ "id": 1 }], "error": { "code": 0 }, "stats": { "count": 9 } }),
            "",
            "",
        ),
    ] {
        let scratch = source(&serve(move |_| response(200, "", &reply)), options);
        assert_eq!(
            (scratch.warnings().as_str(), scratch.rows("rows").len()),
            (expected, 1)
        );
    }
}

#[test]
fn a_credential_that_the_server_repeats_is_not_shown() {
    let url = serve(|request| {
        let scheme_less = request.headers["authorization"]
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned();
        response(
            404,
            "",
            format!(
                "{} {} {scheme_less}",
                request.query["sig"], request.query["state"]
            ),
        )
    });
    let error = source(
        &url,
        "query: { sig: hush hush, state: open }, headers: { authorization: Token quiet }",
    )
    .error();
    assert!(error.ends_with("404 Not Found: *** open ***"), "{error}");
}

#[test]
fn expired_credentials_are_a_permanent_error_of_their_own_and_are_not_shown() {
    let url = serve(|request| {
        response(
            401,
            "",
            format!("{} has expired", request.headers["authorization"]),
        )
    });
    let error = source(&url, "token: s3cret-token")
        .report()
        .jobs
        .remove(0)
        .error
        .unwrap();
    assert_eq!(
        (error.kind(), error.code()),
        (ErrorKind::Permanent, Some(ErrorCode::Credentials))
    );
    assert!(
        error
            .to_string()
            .ends_with("answered 401 Unauthorized: Bearer *** has expired"),
        "{error}"
    );
}

#[test]
fn streams_fail_apart_and_each_is_asked_for_its_window() {
    let url = serve(|request| match request.path.as_str() {
        "/list/south" => response(404, "", ""),
        path => response(
            200,
            "",
            json!([{ "id": request.query["since"], "until": request.query["until"], "path": path }]),
        ),
    });
    let scratch = source(
        &url,
        "query: { since: '{from}', until: '{to}' }, time_format: date, incremental: { start: 2026-01-01 }, streams: { north: { path: north }, south: { path: south } }",
    );
    assert!(
        scratch
            .set_clock("2026-01-03T12:00Z")
            .warnings()
            .starts_with("stream `south` failed (1 of")
    );
    scratch
        .set_clock("2026-01-05T12:00Z")
        .edit("plimsoll.yaml", "path: south", "path: west")
        .report();
    let past = Window::new(
        "2025-06-01T00:00Z".parse().unwrap(),
        "2025-06-02T00:00Z".parse().unwrap(),
    );
    scratch
        .control("rows", Control::Backfill(vec![past]))
        .report();
    let rows = scratch.rows("rows");
    assert_eq!(
        rows[..3],
        [
            "2025-06-01,/list/north,2025-06-02",
            "2026-01-01,/list/north,2026-01-04",
            "2026-01-03,/list/north,2026-01-06"
        ]
    );
    assert_eq!(
        rows[4..6],
        [
            "2025-06-01,/list/west,2025-06-02",
            "2026-01-01,/list/west,2026-01-06"
        ]
    );
}

/// It applies each idempotency key once.
#[derive(Default)]
struct Receiver {
    rows: BTreeMap<String, Value>,
    keys: BTreeSet<String>,
    applied: Vec<String>,
    /// For the next requests: whether each is applied, and its response.
    faults: Vec<(bool, String)>,
}

fn hooked(gate: &str) -> (Scratch, Arc<Mutex<Receiver>>) {
    let (scratch, receiver) = (shop(gate), Arc::<Mutex<Receiver>>::default());
    let shared = Arc::clone(&receiver);
    let url = serve(move |request| {
        let own = &mut *shared.lock().unwrap();
        let (applies, reply) = if own.faults.is_empty() {
            (true, response(204, "", ""))
        } else {
            own.faults.remove(0)
        };
        if applies && own.keys.insert(request.headers["idempotency-key"].clone()) {
            for change in serde_json::from_str::<Value>(&request.body).unwrap()["changes"]
                .as_array()
                .unwrap()
            {
                let key = change["key"].as_str().unwrap().to_owned();
                own.applied.push(key.clone());
                if change["deleted"] == true {
                    own.rows.remove(&key)
                } else {
                    own.rows.insert(key, change["row"]["total"].clone())
                };
            }
        }
        reply
    });
    scratch.edit(
        "plimsoll.yaml",
        "file: out.csv",
        &format!("webhook: {{ url: '{url}', batch: 1 }}"),
    );
    (scratch, receiver)
}

/// Runs, and returns the keys that were applied and the rows that then stand.
fn deliver(
    scratch: &Scratch,
    receiver: &Mutex<Receiver>,
    faults: &[(bool, String)],
) -> (String, Value) {
    receiver.lock().unwrap().faults = faults.into();
    scratch.report();
    let own = &mut *receiver.lock().unwrap();
    (std::mem::take(&mut own.applied).join(" "), json!(own.rows))
}

#[test]
fn a_webhook_gets_each_change_once_and_nothing_else() {
    let (scratch, receiver) = hooked("quarantine");
    // The last asks for so long a wait that the job is queued again.
    let faults = [
        (true, String::new()),
        (false, response(500, "", "")),
        (true, response(200, "", "")),
        (true, response(429, "retry-after: 600", "")),
    ];
    assert_eq!(
        deliver(&scratch, &receiver, &faults),
        ("o1 o3".into(), json!({ "o1": 1.5, "o3": 999 }))
    );
    assert!(scratch.clock().now().as_second() >= 660);
    scratch
        .write("customers.csv", "id\nc1\nc2\n")
        .edit("orders.csv", "o3,c1", "o3,c9");
    assert_eq!(
        deliver(&scratch, &receiver, &[]),
        ("o2 o3".into(), json!({ "o1": 1.5, "o2": 2 }))
    );
    assert_eq!(
        deliver(
            scratch.edit("plimsoll.yaml", "batch: 1", "batch: 2"),
            &receiver,
            &[]
        )
        .0,
        ""
    );
}

#[test]
fn what_a_failed_job_has_sent_is_put_right_even_if_the_rows_change_back() {
    let (scratch, receiver) = hooked("warn");
    let (before, rows) = (
        scratch.read("orders.csv"),
        deliver(&scratch, &receiver, &[]).1,
    );
    let faults = [(true, response(200, "", "")), (true, response(400, "", ""))];
    assert_eq!(
        deliver(
            scratch
                .edit("orders.csv", "1.50", "7")
                .append("orders.csv", "o4,c1,4"),
            &receiver,
            &faults
        )
        .0,
        "o1 o4"
    );
    assert_eq!(
        deliver(scratch.write("orders.csv", before), &receiver, &[]),
        ("o1 o4".into(), rows)
    );
    assert_eq!(
        deliver(scratch.edit("orders.csv", "999", "9"), &receiver, &[]).0,
        "o3"
    );
}

#[test]
fn a_row_that_turns_bad_stays_as_it_was_sent_if_the_gate_keeps_the_last_good() {
    let (scratch, receiver) = hooked("quarantine, keep_last_good: true");
    let rows = deliver(&scratch, &receiver, &[]).1;
    assert_eq!(
        deliver(
            scratch.edit("orders.csv", "o1,c1,1.50", "o1,c9,7"),
            &receiver,
            &[]
        ),
        (String::new(), rows)
    );
    assert_eq!(
        deliver(scratch.edit("orders.csv", "o1,c9,7\n", ""), &receiver, &[]),
        ("o1".into(), json!({ "o3": 999 }))
    );
}

#[test]
fn after_an_order_to_resend_every_row_goes_again_under_a_new_key() {
    let (scratch, receiver) = hooked("quarantine");
    let first = deliver(&scratch, &receiver, &[]);
    for _ in 0..2 {
        receiver.lock().unwrap().rows.clear();
        scratch
            .control("export", Control::Resend)
            .control("export", Control::Request);
        assert!(deliver(&scratch, &receiver, &[]) == first && !first.0.is_empty());
    }
}

#[test]
fn another_query_gets_every_row_and_the_deletions_but_a_renewed_token_gets_nothing() {
    let (scratch, receiver) = hooked("warn");
    deliver(
        scratch.edit(
            "plimsoll.yaml",
            "', batch",
            "?area_code=a&token=old', batch",
        ),
        &receiver,
        &[],
    );
    assert_eq!(
        deliver(
            scratch.edit("plimsoll.yaml", "=old", "=new"),
            &receiver,
            &[]
        )
        .0,
        ""
    );
    scratch
        .edit("plimsoll.yaml", "code=a", "code=b")
        .edit("orders.csv", "o2,c2,2\n", "");
    assert_eq!(
        deliver(&scratch, &receiver, &[]),
        ("o1 o3 o2".into(), json!({ "o1": 1.5, "o3": 999 }))
    );
}
