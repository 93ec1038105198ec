//! PostgreSQL as the store.

use std::fs;

use super::{Database, url};
use crate::stores::{assert_intact_and_usable, assert_upgraded_without_new_work};
use crate::{assert_has, edit, example, fixtures, plimsoll};

/// The project of `fixtures/stores/format-1`, with its store as the release of format 1 left it in
/// PostgreSQL.
fn format_1(database: &'static str) -> (Database, tempfile::TempDir) {
    let dump = fixtures().join("stores/format-1-postgres");
    let db = Database::new(
        database,
        &fs::read_to_string(dump.join("store.sql")).unwrap(),
        "",
    );
    let folder = example("stores/format-1");
    for name in ["answers.json", "out.csv"] {
        fs::copy(dump.join(name), folder.path().join(name)).unwrap();
    }
    let store = format!(
        "store: '{}&schema=format_1'",
        url("PLIMSOLL_ADMIN_URL", database)
    );
    edit(
        &folder.path().join("plimsoll.yaml"),
        "store: state.db",
        &store,
    );
    (db, folder)
}

#[test]
fn a_store_of_format_1_opens_whole_and_a_newer_one_is_refused() {
    let (mut db, folder) = format_1("format_one");
    assert_intact_and_usable(folder.path());
    assert_eq!(db.lines("SELECT version::text FROM format_1.format"), "2\n");
    assert_eq!(
        db.lines("SELECT account FROM format_1.documents WHERE shelf = 'access'"),
        "kept\n"
    );
    db.sql("UPDATE format_1.format SET version = 3");
    assert_has(
        &plimsoll(folder.path(), "run").err,
        "has format version 3, and this release reads up to 2",
    );
}

#[test]
fn an_upgrade_loads_and_sends_nothing_again() {
    let (_db, folder) = format_1("upgraded");
    assert_upgraded_without_new_work(folder.path());
}

#[test]
fn a_restore_keeps_a_token_revoked_and_deletes_the_rows_that_were_sent_since() {
    let nodes = "rows: { source: { file: in.csv, key: id } }
        copy: { destination: { dataset: rows, postgres: { url: ADMIN, table: copy } } }";
    let mut db = Database::new("restored", "", nodes);
    db.edit(
        "nodes:",
        &format!("store: '{}'\nnodes:", url("PLIMSOLL_ADMIN_URL", "restored")),
    );
    let succeed = |db: &Database, line: &str| {
        let ran = plimsoll(db.path(), line);
        assert_eq!(ran.status, 0, "{line}: {}", ran.err);
        ran.out
    };
    db.write("in.csv", "id\na\nb\n").run();
    for line in [
        "token create leaked",
        "store backup copy.db",
        "token revoke leaked",
    ] {
        succeed(&db, line);
    }
    db.write("in.csv", "id\na\nb\nc\n").run();
    succeed(&db, "store restore copy.db --replace");
    db.write("in.csv", "id\na\nb\n").run();
    assert!(!succeed(&db, "token list").contains("leaked"));
    assert_eq!(db.lines("SELECT id FROM copy ORDER BY id"), "a\nb\n");
}

#[test]
fn a_store_moves_from_sqlite_and_its_backup_is_whole() {
    let moved = example("stores/format-1");
    let restored = example("stores/format-1");
    let store = format!(
        "store: '{}&schema=moved'",
        url("PLIMSOLL_ADMIN_URL", "postgres")
    );
    edit(
        &moved.path().join("plimsoll.yaml"),
        "store: state.db",
        &store,
    );
    for line in ["store check", "store backup copy.db"] {
        assert_has(&plimsoll(moved.path(), line).err, "no store there");
    }
    for line in ["store restore state.db", "store backup copy.db"] {
        let ran = plimsoll(moved.path(), line);
        assert_eq!(ran.status, 0, "{}", ran.err);
    }
    std::fs::copy(
        moved.path().join("copy.db"),
        restored.path().join("state.db"),
    )
    .unwrap();
    assert_intact_and_usable(moved.path());
    assert_intact_and_usable(restored.path());
}
