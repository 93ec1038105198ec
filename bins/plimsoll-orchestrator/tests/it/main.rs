//! Runs the real `plimsoll-orchestrator` binary with no worker, and watches the store.
#![cfg(test)]

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use plimsoll::contract::{JobStatus, Timestamp};
use plimsoll::runtime::Project;

const PROJECT: &str = "\
name: t
nodes:
  a: { source: { file: a.csv, key: id } }
  b: { destination: { dataset: a, file: b.csv } }";

#[test]
fn it_queues_what_is_due_and_does_none_of_it() {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [("plimsoll.yaml", PROJECT), ("a.csv", "id\n1\n")] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let project = Project::load(folder.path(), &plimsoll::registry()).unwrap();
    let store = project
        .open_store(Arc::new(|| Timestamp::UNIX_EPOCH))
        .unwrap();
    let mut process = Command::new(env!("CARGO_BIN_EXE_plimsoll-orchestrator"))
        .arg("--project")
        .arg(folder.path())
        .spawn()
        .unwrap();
    let was_queued = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        let last_job = store.node("a").unwrap().last;
        last_job.is_some_and(|job| job.status == JobStatus::Queued)
    });
    process.kill().and_then(|()| process.wait()).unwrap();
    assert!(was_queued);
    assert!(store.node("b").unwrap().last.is_none());
}
