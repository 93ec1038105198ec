//! The store's behaviour, the same on SQLite and on PostgreSQL.
#![cfg(test)]

mod clients;
mod copies;
mod place;
mod pushes;
mod queue;
mod records;
mod renames;
mod scans;
mod sharing;

use std::collections::BTreeMap;

use place::Place;
use plimsoll_contract::{
    Change, Digest, Job, JobError, JobSpec, JobStatus, Outcome, Revision, Row, Version,
};
use plimsoll_store::{Claim, LEASE, Position, SqlStore, StoreError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn spec() -> JobSpec {
    JobSpec::new("orders", Digest::default(), [].into(), "test")
}

fn start(store: &SqlStore) -> Option<Job> {
    start_job(store, &spec())
}

fn start_job(store: &SqlStore, spec: &JobSpec) -> Option<Job> {
    let job = store
        .enqueue(spec, store.node(&spec.node).unwrap().revision)
        .unwrap()?;
    Some(
        store
            .begin(store.claim(Claim::Job(job.id)).unwrap()?.lease())
            .unwrap(),
    )
}

fn change(key: &str, value: Option<&str>) -> Change {
    Change::new(key, value.map(|value| Row::from_iter([Some(value)])))
}

fn contents(store: &SqlStore, version: Version) -> BTreeMap<String, Row> {
    let mut all = BTreeMap::<String, Row>::new();
    loop {
        let page = store
            .scan("orders", version, all.keys().next_back().cloned(), 2)
            .unwrap();
        if page.is_empty() {
            return all;
        }
        all.extend(page.into_iter().map(|entity| (entity.key, entity.row)));
    }
}

fn holders(store: &SqlStore, version: Version, value: &str) -> Vec<String> {
    while version > Version(0) && !store.index("orders", version, 0).unwrap() {}
    let found = if version > Version(0) {
        store
            .find("orders", version, 0, &[value.into()], 9)
            .unwrap()
    } else {
        Vec::new()
    };
    let mut keys: Vec<_> = found
        .concat()
        .into_iter()
        .map(|entity| entity.key)
        .collect();
    keys.sort();
    keys
}

fn apply(rows: &mut BTreeMap<String, Row>, change: Change) {
    match change.row {
        Some(row) => rows.insert(change.key, row),
        None => rows.remove(&change.key),
    };
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each job commits, fails, or dies with its process.
    #[test]
    fn every_version_and_its_feed_hold_just_what_was_committed(
        jobs in prop::collection::vec((prop::collection::vec(("[a-d]?", prop::option::of("[xy]")), 0..8), 0..5), 1..10),
    ) {
        let folder = Place::new();
        let mut store = folder.open("shop");
        let mut history = vec![BTreeMap::new()];
        for (changes, ending) in jobs {
            let (job, mut rows) = (start(&store).unwrap(), history.last().unwrap().clone());
            let changes: Vec<_> = changes.iter().map(|(key, value)| change(key, value.as_deref())).collect();
            changes.chunks(3).for_each(|batch| store.write(job.lease(), batch).unwrap());
            changes.into_iter().for_each(|change| apply(&mut rows, change));
            prop_assert!(store.scan("orders", Version(job.base.0 + 1), None, 1).is_err());
            match ending {
                0 => drop(store.fail(job.lease(), JobError::permanent("test")).unwrap()),
                1 => folder.kill(std::mem::replace(&mut store, folder.open("shop"))),
                _ => {
                    let written = store.commit(job.lease(), Outcome::default()).unwrap().outcome.written;
                    prop_assert_eq!(written > 0, Some(&rows) != history.last());
                    history.extend((written > 0).then_some(rows));
                }
            }
        }
        prop_assert_eq!(store.node("orders").unwrap().version.0 as usize, history.len() - 1);
        prop_assert_eq!(store.audit().unwrap(), [""; 0]);
        let mut replayed = BTreeMap::new();
        for (version, rows) in (0..).map(Version).zip(&history) {
            let mut position = Position::default();
            while let Some((next, change)) = store.changes("orders", version, position, 1).unwrap().pop() {
                position = next;
                apply(&mut replayed, change);
            }
            prop_assert_eq!((&contents(&store, version), &replayed), (rows, rows));
            prop_assert_eq!(store.dataset("orders", version).unwrap().len as usize, rows.len());
            prop_assert_eq!(store.get("orders", version, &["a".into()]).unwrap(), [rows.get("a").cloned()]);
            prop_assert_eq!(store.skip("orders", version, None, 2).unwrap(), rows.keys().nth(1).cloned());
            prop_assert_eq!(holders(&store, version, "x"), Vec::from_iter(rows.iter().filter(|(_, row)| row.cell(0) == Some("x")).map(|(key, _)| key.clone())));
        }
    }
}

#[test]
fn a_holder_whose_lease_has_lapsed_can_commit_nothing() {
    let folder = Place::new();
    let [paused, other] = [(); 2].map(|()| folder.open("shop"));
    folder.set_time(0);
    let stale = start(&paused).unwrap();
    paused
        .write(stale.lease(), &[change("stale", Some("1"))])
        .unwrap();
    assert_eq!(start(&other), None);

    folder.set_time(LEASE.as_secs().cast_signed() + 1);
    assert!(matches!(
        paused.commit(stale.lease(), Outcome::default()),
        Err(StoreError::LeaseLost(_))
    ));
    let fresh = start(&other).unwrap();
    other
        .write(fresh.lease(), &[change("fresh", Some("1"))])
        .unwrap();
    assert!(matches!(
        paused.write(stale.lease(), &[change("late", Some("1"))]),
        Err(StoreError::LeaseLost(_))
    ));
    assert_eq!(
        paused
            .fail(stale.lease(), JobError::temporary("late"))
            .unwrap()
            .status,
        JobStatus::Failed
    );
    other.commit(fresh.lease(), Outcome::default()).unwrap();
    assert_eq!(
        Vec::from_iter(contents(&other, Version(1)).into_keys()),
        ["fresh"]
    );
}

#[test]
fn a_plan_made_before_another_job_ended_starts_nothing() {
    let folder = Place::new();
    let store = folder.open("shop");
    let job = start(&store).unwrap();
    let running = store.node("orders").unwrap().revision;
    store.commit(job.lease(), Outcome::default()).unwrap();
    for seen in [Revision::default(), running] {
        assert_eq!(store.enqueue(&spec(), seen).unwrap(), None);
    }
}

#[test]
fn a_cursor_moves_only_with_a_commit_and_accounts_share_nothing() {
    let folder = Place::new();
    let [shop, other] = ["shop", "other"].map(|account| folder.open(account));
    let (job, mut outcome) = (start(&shop).unwrap(), Outcome::default());
    outcome.cursor = Some("page 2".into());
    shop.write(job.lease(), &[change("a", Some("1"))]).unwrap();
    assert!(other.commit(job.lease(), outcome.clone()).is_err());
    assert_eq!(shop.cursor("orders").unwrap(), None);
    shop.commit(job.lease(), outcome).unwrap();
    shop.commit(start(&shop).unwrap().lease(), Outcome::default())
        .unwrap();
    assert_eq!(shop.cursor("orders").unwrap(), Some("page 2".into()));

    assert!(
        other.nodes(Revision::default()).unwrap().is_empty()
            && other.cursor("orders").unwrap().is_none()
    );
    assert!(matches!(
        other.scan("orders", Version(1), None, 1),
        Err(StoreError::NoSuchVersion(..))
    ));
}

#[test]
fn a_newer_format_and_a_foreign_database_are_refused_untouched() {
    let (newer, foreign) = (Place::new(), Place::new());
    drop(newer.open("shop"));
    newer.either("PRAGMA user_version = 99", "UPDATE format SET version = 99");
    let schema = foreign.folder.path().file_name().unwrap().to_str().unwrap();
    foreign.either(
        "CREATE TABLE t (c)",
        &format!("CREATE SCHEMA \"{schema}\"; CREATE TABLE t (c int)"),
    );
    for (place, expected) in [(newer, "format version 99"), (foreign, "other program's")] {
        let (path, name) = (
            place.folder.path().join("state.db"),
            place.folder.path().file_name().unwrap().to_str().unwrap(),
        );
        let (before, error) = (
            std::fs::read(&path).ok(),
            place.try_open("shop").err().unwrap().to_string(),
        );
        assert!(error.contains(expected) && error.contains(name), "{error}");
        assert_eq!(std::fs::read(&path).ok(), before);
    }
}
#[test]
fn old_versions_and_jobs_are_pruned_once_no_reader_needs_them() {
    let folder = Place::new();
    let store = folder.open("shop");
    let mut history = vec![BTreeMap::new()];
    let mut advance = |rounds: usize| {
        for _ in 0..rounds {
            let (n, job, mut rows) = (
                history.len(),
                start(&store).unwrap(),
                history.last().unwrap().clone(),
            );
            let changes = [
                change("same", Some("1")),
                change("edited", Some(&n.to_string())),
                change(&format!("k{n}"), Some("1")),
                change(&format!("k{}", n - 1), None),
            ];
            store.write(job.lease(), &changes).unwrap();
            store.commit(job.lease(), Outcome::default()).unwrap();
            changes
                .into_iter()
                .for_each(|change| apply(&mut rows, change));
            history.push(rows);
            assert_eq!(
                holders(&store, Version(n as u32), "1").len(),
                2 + usize::from(n == 1)
            );
        }
        history.clone()
    };
    let read = |version| {
        let spec = JobSpec::new(
            "reader",
            Digest::default(),
            [("orders".into(), Version(version))].into(),
            "test",
        );
        store
            .commit(
                start_job(&store, &spec).unwrap().lease(),
                Outcome::default(),
            )
            .unwrap();
    };
    let check_oldest = |oldest: u32, history: &[BTreeMap<String, Row>]| {
        (oldest..history.len() as u32).for_each(|version| {
            assert_eq!(
                contents(&store, Version(version)),
                history[version as usize]
            )
        });
        assert!(store.scan("orders", Version(oldest - 1), None, 1).is_err());
        assert!(
            store
                .changes("orders", Version(oldest), Position::default(), 9)
                .is_err()
        );
        assert_eq!(
            store
                .changes("orders", Version(oldest + 1), Position::default(), 9)
                .unwrap()
                .len(),
            3
        );
    };
    advance(3);
    read(3);
    check_oldest(3, &advance(27));
    read(30);
    check_oldest(22, &advance(1));

    let count = |table| folder.count(table);
    assert_eq!(
        (count("entities"), count("versions"), count("jobs")),
        (3 + 9 * 3, 10, 10 + 2)
    );
    assert_eq!(count("postings"), 3 + 9 * 2);
}
