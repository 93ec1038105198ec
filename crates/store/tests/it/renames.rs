//! Renaming and dropping a node.

use plimsoll_contract::{Digest, JobSpec, Outcome, Record, Version};
use plimsoll_store::{RecordQuery, SqlStore, StoreError};

use crate::place::Place;
use crate::{change, start, start_job};

/// Commits one row of `orders` with a cursor and a record, and then a job of `export` that reads it.
fn load(store: &SqlStore) {
    let lease = start(store).unwrap().lease();
    store.write(lease, &[change("a", Some("x"))]).unwrap();
    store.append(lease, &[record("finding")]).unwrap();
    let mut outcome = Outcome::default();
    outcome.cursor = Some(7.into());
    store.commit(lease, outcome).unwrap();
    store
        .commit(
            start_job(store, &export()).unwrap().lease(),
            Outcome::default(),
        )
        .unwrap();
}

fn export() -> JobSpec {
    let mut spec = JobSpec::new(
        "export",
        Digest::default(),
        [("orders".into(), Version(1))].into(),
        "test",
    );
    spec.scope.watched.insert("orders".into(), "orders".into());
    spec
}

fn record(id: &str) -> Record {
    let mut record = Record::default();
    record.external_id = id.into();
    record
}

/// Each record as `node id`.
fn records(store: &SqlStore) -> Vec<String> {
    let mut query = RecordQuery::default();
    query.history = true;
    query.limit = 10;
    let stored = store.records(&query).unwrap();
    stored
        .iter()
        .map(|stored| format!("{} {}", stored.node, stored.record.external_id))
        .collect()
}

#[test]
fn a_renamed_node_keeps_its_state_and_its_readers_in_one_account_alone() {
    let place = Place::new();
    let [store, other] = ["shop", "other"].map(|account| place.open(account));
    load(&store);
    load(&other);
    let before = store.revision().unwrap();
    store.rename_node("orders", "sales").unwrap();

    assert_eq!(
        store.scan("sales", Version(1), None, 9).unwrap()[0].key,
        "a"
    );
    assert_eq!(store.cursor("sales").unwrap(), Some(7.into()));
    assert_eq!(records(&store), ["sales finding"]);
    let changed = store.nodes(before).unwrap();
    assert!(!changed["orders"].has_data());
    assert_eq!(
        changed["sales"].last_success.as_ref().unwrap().spec.node,
        "sales"
    );
    assert!(
        changed["export"]
            .last_success
            .as_ref()
            .unwrap()
            .spec
            .inputs
            .contains_key("sales")
    );

    assert!(other.node("orders").unwrap().has_data());
    assert!(matches!(
        store.rename_node("orders", "sales"),
        Err(StoreError::NameInUse(_))
    ));
    store.rename_node("export", "sales").unwrap();
    assert_eq!(store.cursor("export").unwrap(), Some(7.into()));
    assert!(
        store
            .node("sales")
            .unwrap()
            .last_success
            .unwrap()
            .spec
            .inputs
            .contains_key("export")
    );
    assert_eq!(store.audit().unwrap(), [""; 0]);
}

#[test]
fn a_dropped_node_leaves_only_its_retractions_and_never_repeats_a_version() {
    let place = Place::new();
    let store = place.open("shop");
    load(&store);
    let reading = start_job(&store, &export()).unwrap();
    assert!(matches!(
        store.drop_node("orders", &[]),
        Err(StoreError::InUse(..))
    ));
    store.cancel(reading.id).unwrap();
    store
        .fail(
            reading.lease(),
            plimsoll_contract::JobError::permanent("test"),
        )
        .unwrap();

    store.drop_node("orders", &[record("retraction")]).unwrap();
    let dropped = store.node("orders").unwrap();
    assert!(!dropped.has_data() && dropped.version > Version(1));
    assert!(
        store
            .scan("orders", dropped.version, None, 9)
            .unwrap()
            .is_empty()
    );
    assert_eq!(store.cursor("orders").unwrap(), None);
    assert_eq!(records(&store), ["orders retraction"]);
    assert_eq!(store.node("export").unwrap().stale.len(), 1);
    assert_eq!(store.audit().unwrap(), [""; 0]);
}
