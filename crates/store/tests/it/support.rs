//! Shortcuts for running jobs and reading their results. Unless a test says otherwise, the node is
//! `orders`, and each of its rows has one cell.

use std::collections::BTreeMap;

use plimsoll_contract::{Change, Digest, Job, JobSpec, Outcome, Row, Timestamp, Version, Window};
use plimsoll_store::{Claim, SqlStore};

/// A dataset's rows by their keys.
pub(crate) type Rows = BTreeMap<String, Row>;

pub(crate) fn spec() -> JobSpec {
    JobSpec::new("orders", Digest::default(), [].into(), "test")
}

/// Returns a job for `node` that reads a version of `orders`.
pub(crate) fn reader_spec(node: &str, version: Version) -> JobSpec {
    let inputs = [("orders".into(), version)].into();
    JobSpec::new(node, Digest::default(), inputs, "test")
}

/// Starts a job of `orders`.
pub(crate) fn start(store: &SqlStore) -> Option<Job> {
    start_job(store, &spec())
}

/// Queues, claims and begins a job. Returns `None` if the store refuses to queue it.
pub(crate) fn start_job(store: &SqlStore, spec: &JobSpec) -> Option<Job> {
    let revision = store.node(&spec.node).unwrap().revision;
    let queued = store.enqueue(spec, revision).unwrap()?;
    let claimed = store.claim(Claim::Job(queued.id)).unwrap()?;
    Some(store.begin(claimed.lease()).unwrap())
}

/// Starts and commits a job that writes nothing.
pub(crate) fn run_empty_job(store: &SqlStore, spec: &JobSpec) {
    let job = start_job(store, spec).unwrap();
    store.commit(job.lease(), Outcome::default()).unwrap();
}

/// Returns a change that gives a key a row with this cell, or deletes the key.
pub(crate) fn change(key: &str, cell: Option<&str>) -> Change {
    let row = cell.map(|cell| [Some(cell)].into_iter().collect());
    Change::new(key, row)
}

/// Returns the window of one second that begins at `start`.
pub(crate) fn second(start: i64) -> Window {
    let from = Timestamp::constant(start, 0);
    let to = Timestamp::constant(start + 1, 0);
    Window::new(from, to)
}

/// Reads a version of `orders`, in pages of two rows.
pub(crate) fn contents(store: &SqlStore, version: Version) -> Rows {
    let mut rows = Rows::new();
    loop {
        let last_key = rows.keys().next_back().cloned();
        let page = store.scan("orders", version, last_key, 2).unwrap();
        if page.is_empty() {
            return rows;
        }
        rows.extend(page.into_iter().map(|entity| (entity.key, entity.row)));
    }
}

pub(crate) fn keys(store: &SqlStore, version: Version) -> Vec<String> {
    contents(store, version).into_keys().collect()
}

/// Finds the sorted keys of the rows of `orders` that have a cell, through the column's index.
pub(crate) fn keys_with_cell(store: &SqlStore, version: Version, cell: &str) -> Vec<String> {
    if version == Version(0) {
        return Vec::new();
    }
    while !store.extend_index("orders", version, 0).unwrap() {}

    let found = store.find("orders", version, 0, &[cell.into()], 9).unwrap();
    let mut keys: Vec<_> = found
        .concat()
        .into_iter()
        .map(|entity| entity.key)
        .collect();
    keys.sort();
    keys
}

#[track_caller]
pub(crate) fn assert_passes_audit(store: &SqlStore) {
    assert_eq!(store.audit().unwrap(), Vec::<String>::new());
}
