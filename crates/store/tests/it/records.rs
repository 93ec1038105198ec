use plimsoll_contract::{DependencyKey, JobError, Outcome, Outdated, Record};
use plimsoll_store::{RecordQuery, SqlStore};

use crate::{Place, start};

fn record(id: &str, value: u32, closes: bool) -> Record {
    let mut record = Record::default();
    (record.external_id, record.subject, record.closes) = (id.into(), id.into(), closes);
    record.properties.insert("value".into(), value.into());
    record
}

/// A page of two at a time.
fn read(store: &SqlStore, history: bool) -> Vec<String> {
    let (mut query, mut all) = (RecordQuery::default(), Vec::new());
    (query.limit, query.history) = (2, history);
    while let page @ [.., last] = &store.records(&query).unwrap()[..] {
        query.after = last.position;
        all.extend(page.iter().map(|stored| {
            format!(
                "{}{}",
                stored.record.external_id, stored.record.properties["value"]
            )
        }));
    }
    all
}

fn commit(store: &SqlStore, records: &[Record]) {
    let job = start(store).unwrap();
    store.append(job.lease(), records).unwrap();
    store.commit(job.lease(), Outcome::default()).unwrap();
}

#[test]
fn records_appear_with_their_commit_and_only_in_their_account() {
    let folder = Place::new();
    let [store, other] = ["shop", "other"].map(|account| folder.open(account));
    commit(&store, &["a", "b", "c"].map(|id| record(id, 1, false)));
    let job = start(&store).unwrap();
    store.append(job.lease(), &[record("a", 2, false)]).unwrap();
    assert_eq!(read(&store, false), ["a1", "b1", "c1"]);
    store
        .fail(job.lease(), JobError::permanent("test"))
        .unwrap();
    commit(&store, &[record("b", 3, false)]);
    assert_eq!(
        [read(&store, false), read(&store, true), read(&other, true)],
        [&["a1", "c1", "b3"][..], &["a1", "b1", "c1", "b3"], &[]]
    );
}

#[test]
fn pruning_keeps_the_latest_version_of_each_record_that_still_stands() {
    let folder = Place::new();
    let store = folder.open("shop");
    commit(
        &store,
        &[record("stands", 1, false), record("fixed", 1, false)],
    );
    commit(&store, &[record("fixed", 2, true)]);
    (3..=30).for_each(|round| commit(&store, &[record("busy", round, false)]));
    let kept = ["stands1".to_owned()]
        .into_iter()
        .chain((20..=30).map(|round| format!("busy{round}")));
    assert_eq!(read(&store, true), Vec::from_iter(kept));
}

#[test]
fn the_reads_of_a_key_that_was_made_again_go_with_the_next_sweep() {
    let folder = Place::new();
    let store = folder.open("shop");
    let note = |reads: &[(i64, &str)], readers: &[&str], sweep| {
        let (job, mut outcome) = (start(&store).unwrap(), Outcome::default());
        store
            .note_reads(
                job.lease(),
                &Vec::from_iter(
                    reads
                        .iter()
                        .map(|&(fact, key)| (DependencyKey(fact), key.into())),
                ),
            )
            .unwrap();
        outcome.outdated = Outdated::Reads {
            facts: Vec::new(),
            readers: readers.iter().map(|&key| key.into()).collect(),
            sweep,
        };
        store.commit(job.lease(), outcome).unwrap();
        let all = store
            .readers("orders", &[DependencyKey(1), DependencyKey(2)])
            .unwrap();
        [1, 2].map(|fact| {
            Vec::from_iter(
                all.iter()
                    .filter(|own| own.0 == DependencyKey(fact))
                    .map(|own| &*own.1),
            )
            .join(" ")
        })
    };
    note(&[(1, "deleted"), (1, "moved"), (1, "same")], &[], false);
    assert_eq!(
        note(&[(2, "moved")], &["deleted", "moved"], false),
        ["deleted moved same", "moved"]
    );
    assert_eq!(note(&[], &[], true), ["same", "moved"]);
}
