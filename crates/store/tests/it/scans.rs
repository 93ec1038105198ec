use plimsoll_contract::{Digest, Job, JobError, JobSpec, JobStatus, Outcome, Row, ScanStatus, Task, Version};
use plimsoll_store::{SqliteStore, Store, StoreError};

use crate::{change, open, start};

fn start_scan(store: &SqliteStore, node: &str, version: &str) -> Option<Job> {
    let mut spec = JobSpec::new(node, Digest::of([version]), [].into(), "test");
    spec.task = Task::Scan(store.enqueue_scan(node, version, &spec.logic).unwrap().scan.id);
    store.start(&spec, store.node(node).unwrap().revision).unwrap()
}

fn statuses(store: &SqliteStore) -> Vec<String> {
    store
        .scans()
        .unwrap()
        .iter()
        .map(|(node, scan)| format!("{node} {} {}", scan.version, scan.status))
        .collect()
}

#[test]
fn one_scan_runs_at_a_time_and_another_version_supersedes_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path(), "shop").unwrap();
    let first = start_scan(&store, "a", "1").unwrap();
    assert_eq!([start_scan(&store, "a", "1"), start_scan(&store, "b", "1")], [None, None]);
    assert!(start_scan(&open(folder.path(), "other").unwrap(), "b", "1").is_some());

    assert_eq!(store.enqueue_scan("a", "2", &Digest::of(["2"])).unwrap().superseded.unwrap().version, "1");
    assert!(matches!(store.stage(first.id, &[], &0.into()), Err(StoreError::LeaseLost(_))));
    assert_eq!(store.node("a").unwrap().scan_job.unwrap().status, JobStatus::Canceled);
    start_scan(&store, "b", "1").unwrap();
    assert_eq!(statuses(&store), ["a 1 superseded", "b 1 running", "a 2 queued"]);
}

#[test]
fn what_a_scan_has_staged_outlasts_its_process_and_not_a_permanent_error() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path(), "shop").unwrap();
    store.stage(start_scan(&store, "a", "1").unwrap().id, &[("".into(), Row::default())], &7.into()).unwrap();
    drop(store);
    let store = open(folder.path(), "shop").unwrap();
    let resumed = start_scan(&store, "a", "1").unwrap();
    assert_eq!(store.node("a").unwrap().history.active.unwrap().checkpoint, Some(7.into()));
    assert_eq!(
        [None, Some("".into())].map(|after| store.staged(resumed.id, after, 9).unwrap().len()),
        [1, 0]
    );
    store.fail(resumed.id, JobError::permanent("test")).unwrap();
    assert!(store.staged(start_scan(&store, "a", "1").unwrap().id, None, 9).unwrap().is_empty());
    assert_eq!(statuses(&store), ["a 1 failed", "a 1 running"]);
}

#[test]
fn a_scan_writes_only_under_the_lock_and_the_sync_cannot_keep_that_from_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = open(folder.path(), "shop").unwrap();
    let (scan, sync) = (start_scan(&store, "orders", "1").unwrap(), start(&store).unwrap());
    store.write(sync.id, &[change("a", Some("1"))]).unwrap();
    assert!(matches!(store.write(scan.id, &[]), Err(StoreError::NotLocked(_))));
    assert!(matches!(store.commit(scan.id, Outcome::default()), Err(StoreError::NotLocked(_))));
    assert_eq!(store.take_lock(scan.id).unwrap(), None);
    store.commit(sync.id, Outcome::default()).unwrap();
    assert_eq!(start(&store), None);
    assert_eq!(store.take_lock(scan.id).unwrap().unwrap().base, Version(1));
    store.commit(scan.id, Outcome::default()).unwrap();
    assert_eq!(store.node("orders").unwrap().history.latest.unwrap().status, ScanStatus::Completed);
    assert!(start(&store).is_some());
}
