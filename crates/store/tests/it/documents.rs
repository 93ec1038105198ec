//! Documents, and the pushes that are stored together with an edit of them.

use plimsoll_contract::{JobError, Outcome, Timestamp};
use plimsoll_store::{DocumentEdit, Push, SqlStore};
use serde_json::json;

use crate::database::TestDatabase;
use crate::support::start;

fn push(store: &SqlStore, body: &str, edits: &[DocumentEdit]) -> bool {
    let push = Push::new(body.into(), Timestamp::UNIX_EPOCH);
    store.push("orders", &push, edits).unwrap()
}

/// Runs a job that takes the first push, which must have this body, and that reports its progress.
/// `meanwhile` is called before the job commits.
fn take_first_push(store: &SqlStore, body: &str, meanwhile: impl FnOnce()) {
    let job = start(store).unwrap();
    let first = store.next_push("orders", 0).unwrap().unwrap();
    assert_eq!(first.push.body, body.as_bytes());
    assert!(
        store
            .node("orders")
            .unwrap()
            .agenda
            .oldest_push_at
            .is_some()
    );
    meanwhile();

    store.set_progress(job.lease(), 1, 2).unwrap();
    assert_eq!(store.job(job.id).unwrap().unwrap().progress, Some((1, 2)));

    let mut outcome = Outcome::default();
    outcome.commit.last_consumed_push = Some(first.position);
    store.commit(job.lease(), outcome).unwrap();
}

#[test]
fn a_push_goes_only_with_the_commit_that_took_it() {
    let database = TestDatabase::new();
    let store = database.open("a");
    let use_key = [DocumentEdit::new("keys", "k", None, Some(json!(1)))];
    assert!(push(&store, "one", &use_key));
    assert!(!push(&store, "again", &use_key));

    let failing = start(&store).unwrap().lease();
    store.fail(failing, JobError::permanent("no")).unwrap();

    take_first_push(&store, "one", || assert!(push(&store, "two", &[])));
    take_first_push(&store, "two", || ());
    assert_eq!(store.next_push("orders", 0).unwrap(), None);
    assert_eq!(store.node("orders").unwrap().agenda.oldest_push_at, None);
}

#[test]
fn edits_are_made_all_or_none_and_within_their_account() {
    let database = TestDatabase::new();
    let store = database.open("a");
    let other = database.open("b");
    let create = |key, value: u8| DocumentEdit::new("s", key, None, Some(value.into()));
    let delete = |key, expected: u8| DocumentEdit::new("s", key, Some(expected.into()), None);

    let expired = create("gone", 3).until(Timestamp::UNIX_EPOCH);
    let creations = [create("a", 1), create("b", 2), expired];
    assert!(store.edit_documents(&creations).unwrap());

    assert!(
        !store
            .edit_documents(&[delete("a", 1), delete("b", 9)])
            .unwrap()
    );
    assert!(!other.edit_documents(&[delete("a", 1)]).unwrap());
    assert_eq!(
        store.documents("s", "", 9).unwrap(),
        [("a".into(), json!(1)), ("b".into(), json!(2))]
    );
}
