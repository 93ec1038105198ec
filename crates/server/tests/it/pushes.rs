//! Rows that are pushed to a source over HTTP.

use serde_json::json;

use crate::support::{Reply, START, TestProject, TestServer, send};

const COMPLETENESS: &str = "x-dataset-completeness";

fn push(server: &TestServer, body: &str, headers: &[(&str, &str)]) -> Reply {
    let mut request = server.request("POST nodes/events/entities");
    for &(name, value) in headers {
        request = request.header(name, value);
    }
    send(request.body(body.to_owned()))
}

/// Runs the project, and returns the rows of `events`, each as its cells joined by commas.
fn run_and_read_events(project: &TestProject) -> Vec<String> {
    project.run();
    let version = project.store.node("events").unwrap().version;
    let mut rows = Vec::new();
    for entity in project.store.scan("events", version, None, 9).unwrap() {
        let cells: Vec<_> = entity.row.cells().flatten().collect();
        rows.push(cells.join(","));
    }
    rows
}

#[test]
fn an_acknowledged_push_is_stored_once_and_applied_in_order_across_a_restart() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    let key = [("idempotency-key", "k")];
    assert_eq!(
        server.ok("GET nodes/events")["reason"],
        "nothing has been pushed to it yet"
    );

    let first = r#"[{"id": "a", "n": 1}, {"id": "b", "n": 2}]"#;
    let reply = push(&server, first, &key);
    assert_eq!(reply.status, 200);
    assert_eq!(reply.body, json!({ "entities": 2, "repeated": false }));
    let json_lines = "\u{feff}{\"id\": \"a\", \"n\": 3}\r\n{\"id\": \"b\", \"_deleted\": true}\n";
    assert_eq!(push(&server, json_lines, &[]).status, 200);

    drop(server);
    let server = TestServer::start(&[&shop]);
    let reply = push(&server, first, &key);
    assert_eq!(reply.status, 200);
    assert_eq!(reply.body, json!({ "entities": 2, "repeated": true }));
    assert_eq!(push(&server, "[]", &key).status, 422);

    assert_eq!(run_and_read_events(&shop), ["a,3"]);
    assert_eq!(shop.store.next_push("events", 0).unwrap(), None);

    shop.advance_clock(7 * 86_400);
    assert_eq!(push(&server, first, &key).body["repeated"], false);
}

#[test]
fn a_push_with_any_error_is_refused_whole() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    let long_key = format!(r#"[{{"id": 1}}, {{"id": "{}"}}]"#, "k".repeat(2601));
    for (body, time, phrase) in [
        (
            r#"[{"id": 1}, {"n": 1}]"#,
            "0",
            "entity:2: the key column `id` has no value",
        ),
        (
            r#"[{"id": 1}, 7]"#,
            "0",
            "entity:2: this is not a JSON object",
        ),
        ("{\"id\": 1}\n{\"id\"", "0", "line 2"),
        (&long_key, "0", "is longer than 2600 bytes"),
        ("[]", "soon", "microseconds"),
        ("[]", "17732000000000000", "in the future"),
    ] {
        push(&server, body, &[(COMPLETENESS, time)]).assert_error(400, phrase);
    }
    assert_eq!(server.send("POST nodes/orders/entities", "[]").status, 400);
    assert_eq!(run_and_read_events(&shop), [""; 0]);
}

#[test]
fn completeness_follows_the_sender_or_else_the_clock_and_never_goes_back() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    let completeness = || server.ok("GET nodes/events")["complete_through"].take();
    let completeness_after_push = |headers: &[(&str, &str)]| {
        push(&server, "[]", headers);
        shop.advance_clock(60).run();
        server.ok("POST nodes/events/sync");
        shop.run();
        completeness()
    };

    assert_eq!(
        completeness_after_push(&[(COMPLETENESS, "1767225600000001")]),
        "2026-01-01T00:00:00.000001Z"
    );
    assert_eq!(
        completeness_after_push(&[(COMPLETENESS, "5")]),
        "2026-01-01T00:00:00.000001Z"
    );
    assert_eq!(
        completeness_after_push(&[]),
        START.replace("00:00Z", "02:00Z")
    );

    // A time that is a little ahead of the clock counts only once the clock has reached it.
    let ahead = shop.clock.now().as_microsecond() + 90_000_000;
    assert_eq!(
        completeness_after_push(&[(COMPLETENESS, &ahead.to_string())]),
        START.replace("00:00Z", "04:00Z")
    );
    shop.advance_clock(60).run();
    assert_eq!(completeness(), START.replace("00:00Z", "04:30Z"));
}

#[test]
fn a_stored_push_that_no_longer_fits_is_kept_until_someone_confirms() {
    let shop = TestProject::shop();
    let server = TestServer::start(&[&shop]);
    for body in [
        r#"{"id": 1, "a_b": 1}"#,
        r#"{"id": 2, "AB": 1, "Ab": 2}"#,
        r#"{"id": 3}"#,
    ] {
        assert_eq!(push(&server, body, &[]).status, 200);
    }
    assert_eq!(run_and_read_events(&shop), [""; 0]);
    assert_eq!(
        server.ok("GET nodes/events")["last_job"]["error_code"],
        "held"
    );

    server.ok("POST nodes/events/confirm");
    assert_eq!(run_and_read_events(&shop), ["1,1", "3"]);
}
