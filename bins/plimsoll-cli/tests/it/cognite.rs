//! The example estate, with real processes.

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

use crate::{command, edit, fixtures, pipe, plimsoll};

fn estate() -> (StandIn, tempfile::TempDir) {
    let (server, folder) = (StandIn::empty().unwrap(), tempfile::tempdir().unwrap());
    server.state().estate(60, true);
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(fixtures().join("cognite/."))
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let _ = fs::remove_dir_all(folder.path().join(".plimsoll"));
    edit(
        &folder.path().join("plimsoll.yaml"),
        "${CDF_URL}",
        &server.url(),
    );
    (server, folder)
}

/// Whether each record passes, or else what kind of result it is.
fn verdicts(server: &StandIn) -> BTreeMap<String, Value> {
    let verdict = |record: Value| {
        let own = record["properties"]["dataQuality"]
            .as_object()
            .unwrap()
            .values()
            .next()
            .unwrap();
        (
            record["externalId"].to_string(),
            json!([
                own["passedValidation"],
                own["failedConstraints"],
                own["resultType"]
            ]),
        )
    };
    server
        .state()
        .streams
        .records("quality")
        .into_iter()
        .map(verdict)
        .collect()
}

#[test]
fn a_kill_at_any_request_loses_no_change_and_no_record() {
    let ((server, folder), mut kills) = (estate(), 0);
    for moment in 1.. {
        let ((reached, signal), (killed, done), mut requests) =
            (mpsc::channel(), mpsc::channel::<()>(), 0);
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
            assert!(child.wait().unwrap().success() && kills > 5);
            break;
        }
    }
    server.state().hook = None;
    let endured = verdicts(&server);
    assert_eq!(plimsoll(folder.path(), "verify Valve_quality").status, 0);
    fs::remove_dir_all(folder.path().join(".plimsoll")).unwrap();
    server.state().streams.create("quality", "BasicLiveData");
    assert!(
        plimsoll(folder.path(), "run")
            .err
            .contains("valve.yaml:5: `chunk_size` has no effect")
    );
    assert!(endured.len() > 120 && endured == verdicts(&server));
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
    assert_eq!(
        [
            invoke("{"),
            invoke(r#"{"validation_type": "raw_historic"}"#)
        ],
        [(2, "error".into()), (2, "error".into())]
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
    let address = log
        .find_map(|line| {
            Some(
                line.split_once("the console is at http://")?
                    .1
                    .split([' ', '"'])
                    .next()?
                    .to_owned(),
            )
        })
        .unwrap();
    std::thread::spawn(move || log.count());
    let comes = |id: &str| {
        (0..600).any(|_| {
            verdicts(&server).keys().any(|own| own.contains(id)) || {
                std::thread::sleep(Duration::from_millis(100));
                false
            }
        })
    };
    let mut seen = vec![comes("dq_valves_site_valve-59")];
    server.state().node("late", "Valve", json!({}));
    seen.push(comes("dq_valves_site_late"));

    let rules = "[] <http://www.w3.org/ns/shacl#targetClass> <http://purl.org/cognite/plant/Line/Line> ; <http://www.w3.org/ns/shacl#in> () .";
    let mut line = view("Line");
    line["instanceSpaces"] = json!({ "read": ["site"] });
    server.state().products.publish(
        "rulesets",
        "lines",
        json!({ "version": "1.0.0", "rules": [rules] }),
    );
    server.state().products.publish("dataproducts", "plant", json!({ "version": "1.0.0", "status": "published", "views": [line], "quality": { "rules": [{ "externalId": "lines", "version": "1.0.0" }] } }));
    let (body, mut stream, mut reply) = (
        r#"{"validation_type": "data_product_sync"}"#,
        TcpStream::connect(&address).unwrap(),
        String::new(),
    );
    write!(stream, "POST /api/v1/accounts/plant/invoke HTTP/1.0\r\nhost: {address}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    seen.push(comes("dq_lines_site_line-4"));
    serving.kill().and_then(|()| serving.wait()).unwrap();
    assert!(
        reply.contains(r#""deployed":1"#) && seen == [true; 3],
        "{seen:?} {reply}"
    );
}
