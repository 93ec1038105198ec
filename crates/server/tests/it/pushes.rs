//! The push source.

use serde_json::{Value, json};

use crate::{START, Served, Site, answer};

fn push(served: &Served, body: &str, headers: &[(&str, &str)]) -> (u16, Value) {
    answer(
        headers
            .iter()
            .fold(
                served.to("POST nodes/events/entities"),
                |own, (name, value)| own.header(*name, *value),
            )
            .body(body.to_owned()),
    )
}

fn rows(site: &Site) -> Vec<String> {
    let all = site
        .run()
        .store
        .scan(
            "events",
            site.store.node("events").unwrap().version,
            None,
            9,
        )
        .unwrap();
    all.into_iter()
        .map(|own| Vec::from_iter(own.row.cells().flatten()).join(","))
        .collect()
}

#[test]
fn what_is_answered_is_stored_once_and_applied_in_order_though_the_server_goes() {
    let site = Site::shop("shop");
    let (served, key) = (Served::new(&[&site]), [("idempotency-key", "k")]);
    assert_eq!(
        served.ok("GET nodes/events")["reason"],
        "nothing has been pushed to it yet"
    );
    let first = r#"[{"id": "a", "n": 1}, {"id": "b", "n": 2}]"#;
    assert_eq!(
        push(&served, first, &key),
        (200, json!({ "entities": 2, "repeated": false }))
    );
    assert_eq!(
        push(
            &served,
            "\u{feff}{\"id\": \"a\", \"n\": 3}\r\n{\"id\": \"b\", \"_deleted\": true}\n",
            &[]
        )
        .0,
        200
    );
    let served = (drop(served), Served::new(&[&site])).1;
    assert_eq!(
        push(&served, first, &key),
        (200, json!({ "entities": 2, "repeated": true }))
    );
    assert_eq!(push(&served, "[]", &key).0, 422);
    assert_eq!(
        (rows(&site), site.store.next_push("events", 0).unwrap()),
        (vec!["a,3".into()], None)
    );
    site.wait(7 * 86_400);
    assert_eq!(push(&served, first, &key).1["repeated"], false);
}

#[test]
fn a_push_with_any_fault_is_refused_whole() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    for (body, time, words) in [
        (
            r#"[{"id": 1}, {"n": 1}]"#,
            "0",
            "entity:2: the key column `id` has no value",
        ),
        (r#"[{"id": 1}, 7]"#, "0", "entity:2: this is no JSON object"),
        ("{\"id\": 1}\n{\"id\"", "0", "line 2"),
        (
            &format!(r#"[{{"id": 1}}, {{"id": "{}"}}]"#, "k".repeat(2601)),
            "0",
            "is longer than 2600 bytes",
        ),
        ("[]", "soon", "microseconds"),
        ("[]", "17732000000000000", "in the future"),
    ] {
        let (status, reply) = push(&served, body, &[("x-dataset-completeness", time)]);
        assert!(
            status == 400 && reply["error"]["message"].as_str().unwrap().contains(words),
            "{reply}"
        );
    }
    assert_eq!(
        (
            answer(served.to("POST nodes/orders/entities").body("[]")).0,
            rows(&site)
        ),
        (400, vec![])
    );
}

#[test]
fn it_is_as_complete_as_its_sender_says_or_else_as_the_clock_and_never_less() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    let after = |headers: &[(&str, &str)]| {
        push(&served, "[]", headers);
        site.wait(60).run();
        served.ok("POST nodes/events/sync");
        (
            site.run(),
            served.ok("GET nodes/events")["complete_through"].clone(),
        )
            .1
    };
    assert_eq!(
        after(&[("x-dataset-completeness", "1767225600000001")]),
        "2026-01-01T00:00:00.000001Z"
    );
    assert_eq!(
        after(&[("x-dataset-completeness", "5")]),
        "2026-01-01T00:00:00.000001Z"
    );
    assert_eq!(after(&[]), START.replace("00:00Z", "02:00Z"));
    let ahead = site.clock.now().as_microsecond() + 90_000_000;
    assert_eq!(
        after(&[("x-dataset-completeness", &ahead.to_string())]),
        START.replace("00:00Z", "04:00Z")
    );
    assert_eq!(
        (
            site.wait(60).run(),
            &served.ok("GET nodes/events")["complete_through"]
        )
            .1,
        &START.replace("00:00Z", "04:30Z")
    );
}

#[test]
fn a_stored_push_that_no_longer_fits_is_kept_until_someone_confirms() {
    let site = Site::shop("shop");
    let served = Served::new(&[&site]);
    for body in [
        r#"{"id": 1, "a_b": 1}"#,
        r#"{"id": 2, "AB": 1, "Ab": 2}"#,
        r#"{"id": 3}"#,
    ] {
        assert_eq!(push(&served, body, &[]).0, 200);
    }
    assert_eq!(
        (
            rows(&site),
            &served.ok("GET nodes/events")["last_job"]["error_code"]
        ),
        (vec![], &json!("held"))
    );
    served.ok("POST nodes/events/confirm");
    assert_eq!(rows(&site), ["1,1", "3"]);
}
