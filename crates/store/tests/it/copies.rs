//! Backups, restores and the audit.

use plimsoll_contract::{Outcome, Revision, Version};
use plimsoll_store::{SqlStore, StoreError};

use crate::{Place, change, contents, holders, start};

fn commit(store: &SqlStore, key: &str) {
    let lease = start(store).unwrap().lease();
    store
        .write(lease, &[change(key, Some("x"))])
        .and_then(|()| store.commit(lease, Outcome::default()))
        .unwrap();
}

#[test]
fn a_backup_has_one_moment_and_a_restore_fences_every_job_that_was_active() {
    let (place, file) = (Place::new(), Place::of(false));
    let (store, backup) = (place.open("shop"), file.open("shop"));
    commit(&store, "a");
    let running = start(&store).unwrap().lease();
    store.write(running, &[change("half", Some("x"))]).unwrap();
    backup
        .import(&store, plimsoll_store::CopyMode::IntoEmpty)
        .unwrap();
    store.commit(running, Outcome::default()).unwrap();
    assert_eq!(holders(&store, Version(2), "x"), ["a", "half"]);
    store
        .control("later", &plimsoll_contract::Control::Pause)
        .unwrap();
    let (late, seen): (_, Revision) = (start(&store).unwrap(), store.revision().unwrap());

    assert!(matches!(
        store.import(&backup, plimsoll_store::CopyMode::IntoEmpty),
        Err(StoreError::NotEmpty(_))
    ));
    assert_eq!(
        place
            .open("shop")
            .import(&backup, plimsoll_store::CopyMode::Replace)
            .unwrap(),
        1
    );
    assert!(
        [running, late.lease()]
            .iter()
            .all(|&lease| store.commit(lease, Outcome::default()).is_err())
    );
    let news = store.nodes(seen).unwrap();
    assert_eq!(
        (news["orders"].version, news["later"].agenda.paused),
        (Version(1), false)
    );
    commit(&store, "b");
    assert!(store.node("orders").unwrap().last.unwrap().id > late.id);
    assert_eq!(
        (
            contents(&store, Version(2)).len(),
            holders(&store, Version(2), "x"),
            store.audit().unwrap()
        ),
        (2, vec!["a".into(), "b".into()], vec![])
    );
}

#[test]
fn the_audit_names_each_kind_of_damage() {
    for (damage, expected) in [
        (
            "DELETE FROM entities WHERE version = 1",
            "has 1 rows, and its version says 2",
        ),
        ("UPDATE nodes SET version = 1", "no commit has published"),
        (
            "DELETE FROM versions WHERE version = 1",
            "lacks some of the versions",
        ),
        ("INSERT INTO pins VALUES (1, 1, 7)", "has lost a version"),
        ("UPDATE jobs SET ended_at = NULL", "does not hold its lock"),
        (
            "UPDATE jobs SET status = 'failed'",
            "last success that is none",
        ),
        (
            "UPDATE jobs SET status = 'failed' WHERE id = 1",
            "did not succeed",
        ),
        (
            "UPDATE versions SET job = 3 - job",
            "did not build on the one before",
        ),
        (
            "INSERT INTO records VALUES (1, 1, 1, '', '', '', '', '', false, false, '{}')",
            "has records that no commit",
        ),
        (
            "UPDATE jobs SET record = replace(record, '\"cause\":\"logic', '\"cause\":\"upstream')",
            "twice",
        ),
        ("UPDATE jobs SET record = '{'", "cannot be read"),
        ("UPDATE nodes SET cursor = '{'", "cannot be read"),
        (
            r#"UPDATE nodes SET cursor = '{"inputs": {"other": 9}}'"#,
            "ahead of other",
        ),
        ("UPDATE entities SET part = 9", "partition that is gone"),
        (
            "INSERT INTO batches (node, job, at) VALUES (1, 1, 1)",
            "lost all the records",
        ),
        (
            "INSERT INTO records SELECT id, 1, 1, '', '', '', '', '', false, false, '{}' FROM jobs",
            "same record twice",
        ),
    ] {
        let place = Place::new();
        let store = place.open("shop");
        ["a", "b"].into_iter().for_each(|key| commit(&store, key));
        assert_eq!(store.audit().unwrap(), [""; 0]);
        place.either(damage, damage);
        assert!(
            store
                .audit()
                .unwrap()
                .iter()
                .any(|fault| fault.starts_with("orders of shop") && fault.contains(expected)),
            "{damage}: {:?}",
            store.audit()
        );
    }
}
