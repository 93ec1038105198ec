//! Pushes, documents and progress.

use plimsoll_contract::{JobError, Outcome, Timestamp};
use plimsoll_store::{Edit, Push};
use serde_json::json;

use crate::{Place, start};

#[test]
fn a_push_goes_only_with_the_commit_that_took_it() {
    let folder = Place::new();
    let (store, key) = (
        folder.open("a"),
        [Edit::new("keys", "k", None, Some(json!(1)))],
    );
    let push = |body: &str, edits: &[Edit]| {
        store
            .push(
                "orders",
                &Push::new(body.into(), Timestamp::UNIX_EPOCH),
                edits,
            )
            .unwrap()
    };
    let first = || {
        store.next_push("orders", 0).unwrap().map(|stored| {
            (
                stored.position,
                String::from_utf8(stored.push.body).unwrap(),
            )
        })
    };
    assert_eq!([push("one", &key), push("again", &key)], [true, false]);
    store
        .fail(start(&store).unwrap().lease(), JobError::permanent("no"))
        .unwrap();
    for expected in ["one", "two"] {
        let (job, (place, body), mut outcome) =
            (start(&store).unwrap(), first().unwrap(), Outcome::default());
        assert!(
            body == expected
                && store.node("orders").unwrap().agenda.pushed.is_some()
                && (body == "two" || push("two", &[]))
        );
        store.note_progress(job.lease(), 1, 2).unwrap();
        assert_eq!(store.job(job.id).unwrap().unwrap().progress, Some((1, 2)));
        outcome.taken = Some(place);
        store.commit(job.lease(), outcome).unwrap();
    }
    assert_eq!(
        (first(), store.node("orders").unwrap().agenda.pushed),
        (None, None)
    );
}

#[test]
fn edits_are_made_all_or_none_and_within_their_account() {
    let folder = Place::new();
    let [store, other] = ["a", "b"].map(|account| folder.open(account));
    let edit = |key, seen: Option<u8>, value: Option<u8>| {
        Edit::new("s", key, seen.map(Into::into), value.map(Into::into))
    };
    assert!(
        store
            .edit(&[
                edit("a", None, Some(1)),
                edit("b", None, Some(2)),
                edit("gone", None, Some(3)).until(Timestamp::UNIX_EPOCH)
            ])
            .unwrap()
    );
    assert!(
        !store
            .edit(&[edit("a", Some(1), None), edit("b", Some(9), None)])
            .unwrap()
            && !other.edit(&[edit("a", Some(1), None)]).unwrap()
    );
    assert_eq!(
        store.documents("s", "", 9).unwrap(),
        [("a".into(), json!(1)), ("b".into(), json!(2))]
    );
}
