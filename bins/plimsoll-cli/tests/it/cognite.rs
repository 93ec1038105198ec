//! The project in `fixtures/cognite`, run by real processes against the stand-in for CDF.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use plimsoll_standin::estate::view;
use plimsoll_standin::{Fault, StandIn};
use serde_json::{Value, json};

use crate::{assert_has, command, edit, fixtures, pipe, plimsoll};

/// Starts a stand-in with sample data, and copies the example project to point at it.
fn estate() -> (StandIn, tempfile::TempDir) {
    let server = StandIn::empty().unwrap();
    server.state().estate(60, true);

    let folder = tempfile::tempdir().unwrap();
    let copied = Command::new("cp")
        .arg("-R")
        .arg(fixtures().join("cognite/."))
        .arg(folder.path())
        .status()
        .unwrap();
    assert!(copied.success());
    // There is a store to remove only if someone has run the example in place.
    let _ = fs::remove_dir_all(folder.path().join(".plimsoll"));
    edit(
        &folder.path().join("plimsoll.yaml"),
        "${CDF_URL}",
        &server.url(),
    );
    (server, folder)
}

/// Returns whether each record passes, or else what kind of result it is, keyed by its id.
fn verdicts(server: &StandIn) -> BTreeMap<String, Value> {
    let records = server.state().streams.records("quality");
    let mut verdicts = BTreeMap::new();
    for record in records {
        let containers = record["properties"]["dataQuality"].as_object().unwrap();
        let properties = containers.values().next().unwrap();
        let verdict = json!([
            properties["passedValidation"],
            properties["failedConstraints"],
            properties["resultType"]
        ]);
        verdicts.insert(record["externalId"].to_string(), verdict);
    }
    verdicts
}

/// Waits up to a minute for a record whose id contains `part`, and returns whether one came.
fn record_arrives(server: &StandIn, part: &str) -> bool {
    for _ in 0..600 {
        if verdicts(server).keys().any(|id| id.contains(part)) {
            return true;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    false
}

/// Publishes the data product `plant`, with a rule that every `Line` fails.
fn publish_data_product(server: &StandIn) {
    let rules = "[] <http://www.w3.org/ns/shacl#targetClass> \
        <http://purl.org/cognite/plant/Line/Line> ; <http://www.w3.org/ns/shacl#in> () .";
    let rule_set = json!({ "version": "1.0.0", "rules": [rules] });
    server
        .state()
        .products
        .publish("rulesets", "lines", rule_set);

    let mut line = view("Line");
    line["instanceSpaces"] = json!({ "read": ["site"] });
    let product = json!({
        "version": "1.0.0",
        "status": "published",
        "views": [line],
        "quality": { "rules": [{ "externalId": "lines", "version": "1.0.0" }] },
    });
    server
        .state()
        .products
        .publish("dataproducts", "plant", product);
}

/// Posts a payload to the route `invoke` of the server at `address`, and returns the whole reply.
fn post_invoke(address: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(
        stream,
        "POST /api/v1/accounts/plant/invoke HTTP/1.0\r\n\
         host: {address}\r\n\
         content-type: application/json\r\n\
         content-length: {}\r\n\r\n{body}",
        body.len()
    )
    .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn a_kill_at_any_request_loses_no_change_and_no_record() {
    let (server, folder) = estate();
    let mut kills = 0;
    // Each run is killed two requests later than the last, until one ends by itself.
    for moment in 1.. {
        let (reached, signal) = mpsc::channel();
        let (killed, done) = mpsc::channel::<()>();
        let mut requests = 0;
        server.state().node(
            &format!("valve-{}", moment % 7),
            "Valve",
            json!({ "size": moment % 2 }),
        );
        server.state().hook = Some(Box::new(move |cdf, _, _| {
            requests += 1;
            // The request is carried out, and nobody learns of that.
            if requests == moment * 2 && reached.send(()).is_ok() && done.recv().is_ok() {
                cdf.faults.push_back(Fault::After(503));
            }
        }));
        let mut child = command(folder.path(), "run").spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if signal.recv_timeout(Duration::from_millis(10)).is_ok() {
                child.kill().and_then(|()| child.wait()).unwrap();
                killed.send(()).unwrap();
                kills += 1;
            }
        }
        if kills < moment {
            assert!(child.wait().unwrap().success());
            assert!(kills > 5);
            break;
        }
    }
    server.state().hook = None;
    let after_kills = verdicts(&server);
    assert_eq!(plimsoll(folder.path(), "verify Valve_quality").status, 0);
    fs::remove_dir_all(folder.path().join(".plimsoll")).unwrap();
    server.state().streams.create("quality", "BasicLiveData");
    assert_has(
        &plimsoll(folder.path(), "run").err,
        "valve.yaml:5: `chunk_size` has no effect",
    );
    assert!(after_kills.len() > 120);
    assert!(after_kills == verdicts(&server));
}

#[test]
fn invoke_always_prints_a_response() {
    let (server, folder) = estate();
    let invoke = |payload: &str| {
        let ran = pipe(folder.path(), "invoke -", payload.as_bytes());
        (
            ran.status,
            ran.json()["status"].as_str().unwrap().to_owned(),
        )
    };
    assert_eq!(
        invoke("\u{feff}{\"validation_type\": \"historic_queue_manager\"}"),
        (0, "idle".into())
    );
    assert_eq!(invoke("{"), (2, "error".into()));
    assert_eq!(
        invoke(r#"{"validation_type": "raw_historic"}"#),
        (2, "error".into())
    );
    server.state().faults.push_back(Fault::Status(500));
    assert_eq!(
        invoke(r#"{"validation_type": "data_product_sync"}"#),
        (1, "error".into())
    );
}

#[test]
fn a_server_follows_changes_and_takes_up_a_new_data_product_through_its_route() {
    let (server, folder) = estate();
    edit(
        &folder.path().join("plimsoll.yaml"),
        "  settings:",
        "  poll_every: 1 second\n  data_products: plant\n  settings:",
    );
    let mut serving = command(folder.path(), "serve --listen 0").spawn().unwrap();
    let mut log = BufReader::new(serving.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let address = log.find_map(|line| {
        let (_, rest) = line.split_once("the console is at http://")?;
        rest.split([' ', '"']).next().map(String::from)
    });
    let address = address.unwrap();
    std::thread::spawn(move || log.count());

    // The assertions wait until the end, so that the server is killed even if they fail.
    let mut seen = vec![record_arrives(&server, "dq_valves_site_valve-59")];
    server.state().node("late", "Valve", json!({}));
    seen.push(record_arrives(&server, "dq_valves_site_late"));

    publish_data_product(&server);
    let reply = post_invoke(&address, r#"{"validation_type": "data_product_sync"}"#);
    seen.push(record_arrives(&server, "dq_lines_site_line-4"));
    serving.kill().and_then(|()| serving.wait()).unwrap();
    assert!(
        reply.contains(r#""deployed":1"#) && seen == [true; 3],
        "{seen:?} {reply}"
    );
}
