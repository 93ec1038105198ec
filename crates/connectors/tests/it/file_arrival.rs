//! Files that are half-written, sent twice or nearly empty, and columns that drift.

use std::io::Write;

use plimsoll_contract::ErrorCode;
use plimsoll_harness::copying;

use crate::support::{HeldSource, table_text};

/// Returns a file with this many rows.
fn numbered(count: usize) -> String {
    table_text("id", (0..count).map(|number| format!("k{number:03}")))
}

#[test]
fn a_snapshot_that_deletes_too_much_is_held_until_that_much_is_confirmed() {
    let scratch = copying("file: in.csv, key: id");
    scratch.write("in.csv", numbered(100)).report();
    assert!(scratch.write("in.csv", numbered(50)).report().is_success());
    let complete_through = || {
        let state = scratch.store().node("rows").unwrap();
        state.agenda.completeness.time()
    };
    let before = complete_through();
    let report = scratch.write("in.csv", numbered(20)).report();
    assert_eq!(
        report.jobs[0].error.as_ref().unwrap().code(),
        Some(ErrorCode::Held(30))
    );
    assert_eq!(scratch.read("out/copy.csv"), numbered(50));
    assert_eq!(complete_through(), before);

    let error = scratch
        .confirm_source()
        .write("in.csv", numbered(0))
        .error();
    assert_eq!(
        error,
        "the snapshot is empty, and would delete all 50 rows, so it is held; \
         if it is right, run `plimsoll confirm rows`"
    );
    assert!(scratch.confirm_source().report().is_success());
    assert_eq!(scratch.read("out/copy.csv"), "id\n");

    // A confirmation is spent, and a limit that is set counts at any size.
    scratch
        .edit("plimsoll.yaml", "key: id", "key: id, max_deletions: 25%")
        .write("in.csv", numbered(4))
        .report();
    assert!(scratch.write("in.csv", numbered(3)).report().is_success());
    let error = scratch.write("in.csv", numbered(2)).error();
    assert!(
        error.starts_with("the snapshot would delete 1 of 3 rows"),
        "{error}"
    );
    scratch
        .edit("plimsoll.yaml", "25%", "100%")
        .write("in.csv", numbered(0));
    assert!(scratch.report().is_success());
}

#[test]
fn a_column_that_changes_its_type_is_reported() {
    let scratch = copying("file: in.csv, key: id, columns: { b: date }");
    scratch
        .write("in.csv", "id,a,b\nx,1,2026-01-01\ny,2,never\n")
        .report();
    let warnings = scratch
        .write("in.csv", "id,a,b\nx,A1,45000\ny,2,45001\n")
        .warnings();
    assert!(
        warnings.contains("`a` has changed type, from integer to text")
            && warnings.contains("`b` may have"),
        "{warnings}"
    );
    assert_eq!(scratch.columns("rows"), "id text, a text, b date");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_is_not_taken_while_it_is_open_for_writing() {
    for (mode, name, after) in [
        ("snapshot", "in1.csv", "id\nb\nc\n"),
        ("changes", "in2.csv", "id\na\nb\nc\n"),
    ] {
        let scratch = copying(&format!("file: 'in*', mode: {mode}, key: id"));
        scratch
            .write("in1.csv", "id\na\n")
            .write("in0.csv.part", "id\nz\n")
            .report();
        let mut file = std::fs::File::create(scratch.path(name)).unwrap();
        file.write_all(b"id\nb\n").unwrap();
        assert_eq!(
            scratch.warnings(),
            format!("{name} is open for writing, so it is not loaded yet")
        );
        assert_eq!(scratch.run().len(), 0);
        assert_eq!(scratch.read("out/copy.csv"), "id\na\n");
        file.write_all(b"c\n").unwrap();
        drop(file);
        scratch.report();
        assert_eq!(scratch.read("out/copy.csv"), after);
    }
}

#[test]
fn a_file_is_not_taken_before_it_has_settled() {
    let scratch = copying("file: in.csv, key: id, settle: 10 minutes");
    scratch.write("in.csv", "id\na\n");
    let modified = scratch
        .path("in.csv")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    let since_epoch = modified.duration_since(std::time::UNIX_EPOCH).unwrap();
    let error = scratch.wait(since_epoch.as_secs() as i64).error();
    assert_eq!(
        error,
        "in.csv changed less than 10 minutes ago, so it is not loaded yet"
    );
    assert!(scratch.wait(600).report().is_success());
}

#[test]
fn a_copy_of_an_applied_file_changes_nothing() {
    let scratch = copying("file: 'in*.csv', mode: changes, key: id");
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,v\na,2\n")
        .report();
    let warnings = scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-1 (1).csv", "id,v\na,1\n")
        .warnings();
    assert_eq!(
        warnings,
        "in-1 (1).csv is a copy of in-1.csv, so it is not applied again"
    );
    assert_eq!(scratch.rows("rows"), ["a,2"]);
    assert!(scratch.run().is_empty());
    // Under a name of its own, the same content is a change back.
    scratch.write("in-10.csv", "id,v\na,1\n").report();
    assert_eq!(scratch.rows("rows"), ["a,1"]);
}
