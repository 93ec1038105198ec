//! Runs the real `plimsoll-worker` binary. The test queues a job in an orchestrator's place.
#![cfg(test)]

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use plimsoll::contract::{JobSpec, JobStatus, Revision, Timestamp};
use plimsoll::runtime::Project;

const PROJECT: &str = "\
name: t
nodes:
  a: { source: { file: a.csv, key: id } }
  b: { destination: { dataset: a, file: b.csv } }";

#[test]
fn it_does_a_queued_job_in_a_child_and_queues_none() {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in [("plimsoll.yaml", PROJECT), ("a.csv", "id\n1\n")] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    let project = Project::load(folder.path(), &plimsoll::registry()).unwrap();
    let store = project
        .open_store(Arc::new(|| Timestamp::UNIX_EPOCH))
        .unwrap();
    let spec = JobSpec::new(
        "a",
        project.dag().nodes()[0].logic.clone(),
        [].into(),
        "test",
    );
    store.enqueue(&spec, Revision::default()).unwrap();
    let mut process = Command::new(env!("CARGO_BIN_EXE_plimsoll-worker"))
        .arg("--project")
        .arg(folder.path())
        .spawn()
        .unwrap();
    let has_completed = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        let last_job = store.node("a").unwrap().last;
        last_job.is_some_and(|job| job.status == JobStatus::Completed)
    });
    process.kill().and_then(|()| process.wait()).unwrap();
    assert!(has_completed);
    assert!(store.node("b").unwrap().last.is_none());
}
