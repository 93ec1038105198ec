use plimsoll_contract::{
    Digest, Job, JobError, JobSpec, JobStatus, Outcome, Row, ScanStatus, ScanTarget, Task, Version,
};
use plimsoll_store::{SqlStore, StoreError};

use crate::{Place, change, start, start_job};

fn target(version: &str) -> ScanTarget {
    ScanTarget::new(version, Digest::of([version]), Digest::default())
}

fn start_scan(store: &SqlStore, node: &str, version: &str) -> Option<Job> {
    let mut spec = JobSpec::new(node, Digest::of([version]), [].into(), "test");
    spec.task = Task::Scan(store.enqueue_scan(node, &target(version)).unwrap().scan.id);
    start_job(store, &spec)
}

fn statuses(store: &SqlStore) -> Vec<String> {
    store
        .scans()
        .unwrap()
        .iter()
        .map(|(node, scan)| format!("{node} {} {}", scan.target.version, scan.status))
        .collect()
}

#[test]
fn one_scan_runs_at_a_time_and_another_version_supersedes_it() {
    let folder = Place::new();
    let store = folder.open("shop");
    let first = start_scan(&store, "a", "1").unwrap();
    assert_eq!(
        [start_scan(&store, "a", "1"), start_scan(&store, "b", "1")],
        [None, None]
    );
    assert!(start_scan(&folder.open("other"), "b", "1").is_some());

    assert_eq!(
        store
            .enqueue_scan("a", &target("2"))
            .unwrap()
            .superseded
            .unwrap()
            .target
            .version,
        "1"
    );
    assert!(matches!(
        store.stage(first.lease(), &[], &0.into()),
        Err(StoreError::LeaseLost(_))
    ));
    assert_eq!(
        store.node("a").unwrap().scan_job.unwrap().status,
        JobStatus::Canceled
    );
    start_scan(&store, "b", "1").unwrap();
    assert_eq!(
        statuses(&store),
        ["a 1 superseded", "b 1 running", "a 2 queued"]
    );
}

#[test]
fn what_a_scan_has_staged_outlasts_its_process_and_not_a_permanent_error() {
    let folder = Place::new();
    let store = folder.open("shop");
    store
        .stage(
            start_scan(&store, "a", "1").unwrap().lease(),
            &[("".into(), Row::default())],
            &7.into(),
        )
        .unwrap();
    folder.kill(store);
    let store = folder.open("shop");
    let resumed = start_scan(&store, "a", "1").unwrap();
    assert_eq!(
        store.node("a").unwrap().history.active.unwrap().checkpoint,
        Some(7.into())
    );
    assert_eq!(
        [None, Some("".into())].map(|after| store.staged(resumed.lease(), after, 9).unwrap().len()),
        [1, 0]
    );
    store
        .fail(resumed.lease(), JobError::permanent("test"))
        .unwrap();
    assert!(
        store
            .staged(start_scan(&store, "a", "1").unwrap().lease(), None, 9)
            .unwrap()
            .is_empty()
    );
    assert_eq!(statuses(&store), ["a 1 failed", "a 1 running"]);
}

#[test]
fn a_scan_writes_only_under_the_lock_and_the_sync_cannot_keep_that_from_it() {
    let folder = Place::new();
    let store = folder.open("shop");
    let (scan, sync) = (
        start_scan(&store, "orders", "1").unwrap(),
        start(&store).unwrap(),
    );
    store
        .write(sync.lease(), &[change("a", Some("1"))])
        .unwrap();
    assert!(matches!(
        store.write(scan.lease(), &[]),
        Err(StoreError::NotLocked(_))
    ));
    assert!(matches!(
        store.commit(scan.lease(), Outcome::default()),
        Err(StoreError::NotLocked(_))
    ));
    assert_eq!(store.take_lock(scan.lease()).unwrap(), None);
    store.commit(sync.lease(), Outcome::default()).unwrap();
    assert_eq!(start(&store), None);
    assert_eq!(
        store.take_lock(scan.lease()).unwrap().unwrap().base,
        Version(1)
    );
    store.commit(scan.lease(), Outcome::default()).unwrap();
    assert_eq!(
        store.node("orders").unwrap().history.latest.unwrap().status,
        ScanStatus::Completed
    );
    assert!(start(&store).is_some());
}
