//! Runs the real `plimsoll-listener` binary on records that the test writes.
#![cfg(test)]

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use plimsoll::contract::{Record, Timestamp};
use plimsoll::runtime::Project;
use serde_json::Value;

const LISTENER: &str = "\
name: tap
stream_id: s
source_mode: filter
initial_watermark_ms: 0
max_records: 1
schedule: { every: 1 second }";

#[test]
fn it_probes_runs_once_and_follows_a_schedule() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("taps")).unwrap();
    for (name, content) in [
        ("plimsoll.yaml", "name: t\nlisteners: taps"),
        ("taps/tap.yaml", LISTENER),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let store = Project::load(folder.path(), &plimsoll::registry())
        .unwrap()
        .open_store(Arc::new(|| Timestamp::UNIX_EPOCH))
        .unwrap();
    let write = |id: &str| {
        let mut record = Record::default();
        record.stream = "s".into();
        record.container = "RuleEngineResult".into();
        record.external_id = id.into();
        store.put_records(&[record]).unwrap();
    };
    let command = |args: &[&str]| {
        Command::new(env!("CARGO_BIN_EXE_plimsoll-listener"))
            .current_dir(&folder)
            .args(args)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let id = |response: &[u8]| {
        serde_json::from_slice::<Value>(response).unwrap()["record_external_ids"][0].clone()
    };

    // A probe consumes nothing, so the run after it reads the same record.
    write("a");
    for flag in ["--probe", "--once"] {
        let output = command(&[flag]).wait_with_output().unwrap();
        assert_eq!(id(&output.stdout), "a", "{flag}");
    }

    write("b");
    let mut process = command(&[]);
    let first = BufReader::new(process.stdout.take().unwrap())
        .lines()
        .next();
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(id(first.unwrap().unwrap().as_bytes()), "b");
    assert_eq!(command(&["nope"]).wait().unwrap().code(), Some(2));
}
