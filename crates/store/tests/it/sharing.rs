//! Many processes on one store.

use std::collections::BTreeSet;
use std::thread;

use plimsoll_contract::{Outcome, Record, Revision, Timestamp, Version, Window};
use plimsoll_store::RecordQuery;

use crate::{Place, change, contents, spec, start, start_job};

#[test]
fn several_may_make_a_store_at_once() {
    let place = Place::new();
    thread::scope(|scope| {
        (0..6).for_each(|_| drop(scope.spawn(|| place.open("shop").revision().unwrap())))
    });
    assert!(place.open("shop").is_empty().unwrap());
}

#[test]
fn a_reader_misses_nothing_while_jobs_of_two_accounts_commit_in_any_order() {
    const JOBS: usize = 25;
    let place = Place::new();
    let write = |account: &str, node: usize| {
        let (store, mut spec) = (place.try_open(account).unwrap(), spec());
        spec.node = node.to_string();
        for n in 0..JOBS {
            let (lease, mut record) =
                (start_job(&store, &spec).unwrap().lease(), Record::default());
            record.external_id = format!("{node} {n}");
            store
                .append(lease, &[record])
                .and_then(|()| store.write(lease, &[change("a", Some(&n.to_string()))]))
                .unwrap();
            store.commit(lease, Outcome::default()).unwrap();
        }
    };
    let (store, mut query, mut ids, mut since, mut done) = (
        place.open("shop"),
        RecordQuery::default(),
        Vec::new(),
        Revision::default(),
        BTreeSet::new(),
    );
    thread::scope(|scope| {
        let writers = Vec::from_iter(
            ["shop", "shop", "shop", "other", "other"]
                .into_iter()
                .enumerate()
                .map(|(node, account)| scope.spawn(move || write(account, node))),
        );
        let mut is_last = false;
        while !std::mem::replace(&mut is_last, writers.iter().all(|own| own.is_finished())) {
            let (end, page) = (
                store.stream("", Timestamp::MIN).unwrap().end,
                store.records(&query).unwrap(),
            );
            query.after = page.last().map_or(end, |last| last.position.max(end));
            ids.extend(page.into_iter().map(|own| own.record.external_id));
            for (name, node) in store.nodes(since).unwrap() {
                since = since.max(node.revision);
                done.extend((node.version.0 as usize == JOBS).then_some(name));
            }
        }
    });
    assert_eq!(
        (ids.len(), BTreeSet::from_iter(ids).len(), done.len()),
        (3 * JOBS, 3 * JOBS, 3)
    );
}

#[cfg(feature = "postgres-tests")]
#[test]
fn a_lease_goes_by_the_database_whatever_the_clock_of_a_process_says() {
    let place = Place::new();
    let store = place.open("shop");
    let job = start(&store).unwrap();
    place.set_own_time(86_400_000);
    assert!(
        store.reap().unwrap().is_empty() && store.commit(job.lease(), Outcome::default()).is_ok()
    );
}

#[test]
fn keys_of_any_characters_sort_by_their_bytes_and_move_between_partitions() {
    let store = Place::new();
    let (store, day) = (store.open("shop"), |n: i64| {
        Window::new(Timestamp::constant(n, 0), Timestamp::constant(n + 1, 0))
    });
    let keys = ["", "B", "a", "a\0", "a\0b", "é"];
    for (round, moved) in [(1, &keys[..]), (2, &keys[3..])] {
        let lease = start(&store).unwrap().lease();
        store
            .write(lease, &keys.map(|key| change(key, Some("1"))))
            .and_then(|()| store.log(lease.job, &["\0".into()]))
            .unwrap();
        store
            .assign(
                lease,
                &Vec::from_iter(moved.iter().map(|&key| (key.into(), Some(day(round))))),
            )
            .unwrap();
        assert_eq!(
            store
                .commit(lease, Outcome::default())
                .unwrap()
                .outcome
                .written,
            moved.len() as u64
        );
    }
    let within = |version, n| {
        Vec::from_iter(
            store
                .scan_partition("orders", Version(version), day(n), Some("B".into()), 9)
                .unwrap()
                .into_iter()
                .map(|own| own.key),
        )
    };
    assert_eq!(
        Vec::from_iter(contents(&store, Version(2)).into_keys()),
        keys
    );
    assert_eq!(
        [within(1, 1), within(2, 1), within(2, 2)],
        [&keys[2..], &keys[2..3], &keys[3..]]
    );
    assert_eq!(
        Vec::from_iter(
            store
                .node("orders")
                .unwrap()
                .filled
                .iter()
                .map(|own| own.len)
        ),
        [3, 3]
    );
    assert_eq!(
        store.locate("orders", Version(2), &["é".into()]).unwrap()[0]
            .unwrap()
            .partition,
        Some(day(2))
    );
}
