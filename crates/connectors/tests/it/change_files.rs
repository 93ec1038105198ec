//! Sources that apply files of changes, which arrive late, corrected, renamed or twice.

use plimsoll_harness::{Scratch, copying, start_job};

use crate::support::{CHANGES, HeldSource, table_text};

#[test]
fn numbered_files_apply_in_the_order_of_their_numbers() {
    let scratch = copying(CHANGES);
    for number in [8, 9, 10] {
        scratch.write(&format!("in-{number}.csv"), format!("id,v\na,{number}\n"));
    }
    assert_eq!(scratch.settled_copy(), "id,v\na,10\n");
    let report = scratch.write("in-11.csv", "id,v\na,11\n").report();
    assert_eq!(report.jobs[0].outcome.read, 1);
    assert_eq!(
        scratch
            .write("in-11-fixed.csv", "id,v\na,12\n")
            .settled_copy(),
        "id,v\na,12\n"
    );
}

#[test]
fn a_late_file_undoes_no_later_one() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-3.csv", "id,v,_deleted\na,3,\nb,,true\n")
        .settled_copy();
    assert_eq!(
        scratch
            .write("in-1.csv", "id,v\na,1\nb,1\nc,1\n")
            .settled_copy(),
        "id,v\na,3\nc,1\n"
    );
    // An earlier file is not needed for that.
    scratch
        .remove_file("in-1.csv")
        .write("in-2.csv", "id,v\na,2\nb,2\nd,2\n");
    assert_eq!(scratch.settled_copy(), "id,v\na,3\nc,1\nd,2\n");
}

#[test]
fn a_late_file_is_held_if_a_later_one_is_gone() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-2.csv", "id,v\na,2\n")
        .write("in-3.csv", "id,v\nb,3\n")
        .settled_copy();
    let reason = scratch
        .remove_file("in-2.csv")
        .write("in-1.csv", "id,v\na,1\nb,1\n")
        .source_hold();
    assert!(
        reason.starts_with("in-1.csv is new or edited and comes before in-2.csv, which is gone"),
        "{reason}"
    );
    assert_eq!(scratch.confirm_source().settled_copy(), "id,v\na,1\nb,3\n");
    // With every file back, nothing is in doubt.
    assert_eq!(
        scratch.write("in-2.csv", "id,v\na,2\n").settled_copy(),
        "id,v\na,2\nb,3\n"
    );
}

#[test]
fn a_corrected_file_takes_back_its_wrong_rows_and_undoes_no_later_one() {
    let scratch = copying(CHANGES);
    scratch.write("in-1.csv", "id,v\na,1\nb,1\n").settled_copy();
    scratch
        .write(
            "in-2.csv",
            "id,v,_deleted\n901,2,\na,wrong,\nb,,true\nc,2,\n",
        )
        .settled_copy();
    scratch.write("in-3.csv", "id,v\nc,3\n").settled_copy();
    assert_eq!(
        scratch.write("in-2.csv", "id,v\nc,2\nd,2\n").settled_copy(),
        "id,v\na,1\nb,1\nc,3\nd,2\n"
    );
    assert_eq!(scratch.columns("rows"), "id text, v integer");
}

#[test]
fn a_correction_that_deletes_most_rows_meets_the_breaker() {
    let scratch = copying(CHANGES);
    scratch
        .write(
            "in.csv",
            table_text("id", (0..30).map(|number| number.to_string())),
        )
        .settled_copy();
    let reason = scratch.write("in.csv", "id\nx\n").source_hold();
    assert!(reason.contains("would delete 30 of 30 rows"), "{reason}");
    assert_eq!(scratch.confirm_source().settled_copy(), "id\nx\n");
}

#[test]
fn a_file_that_is_replaced_each_day_keeps_its_rows_without_deletion_tracking() {
    let scratch = copying(CHANGES);
    scratch.edit(
        "plimsoll.yaml",
        "rows: { source",
        "rows: { deletion_tracking: false, source",
    );
    scratch.write("in.csv", "id,zip\na,01234\n").settled_copy();
    assert_eq!(
        scratch.write("in.csv", "id,zip\nb,5000\n").settled_copy(),
        "id,zip\na,01234\nb,5000\n"
    );
    assert_eq!(scratch.columns("rows"), "id text, zip text");
}

#[test]
fn a_corrected_file_is_held_if_another_is_gone_unless_it_has_only_grown() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,amt\nb,2\n")
        .settled_copy();
    scratch.remove_file("in-1.csv").append("in-2.csv", "c,2");
    assert_eq!(scratch.settled_copy(), "id,v,amt\na,1,\nb,,2\nc,,2\n");
    let reason = scratch.write("in-2.csv", "id,v\nb,2\nc,2\n").source_hold();
    assert!(
        reason.starts_with("in-2.csv was edited, and its old rows cannot be taken back"),
        "{reason}"
    );
    assert_eq!(
        scratch.confirm_source().settled_copy(),
        "id,v\na,1\nb,2\nc,2\n"
    );
}

#[test]
fn a_file_that_is_being_rewritten_is_not_taken_for_gone() {
    let scratch = copying("file: 'in*.csv', mode: changes, key: id, settle: 10 minutes");
    let written = |name: &str| {
        let time = scratch.path(name).metadata().unwrap().modified().unwrap();
        plimsoll_contract::Timestamp::try_from(time)
            .unwrap()
            .to_string()
    };
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,v\na,2\n");
    scratch
        .set_clock(&written("in-2.csv"))
        .wait(700)
        .settled_copy();
    scratch
        .write("in-1.csv", "id,v\nb,1\n")
        .set_clock(&written("in-1.csv"));
    let warnings = scratch.warnings();
    assert!(
        warnings.starts_with("in-1.csv changed less than 10 minutes ago"),
        "{warnings}"
    );
    assert_eq!(scratch.read("out/copy.csv"), "id,v\na,2\n");
    assert_eq!(scratch.wait(700).settled_copy(), "id,v\na,2\nb,1\n");
}

#[test]
fn a_renamed_file_counts_under_its_new_name_alone() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,v\na,2\nb,2\n")
        .settled_copy();
    assert_eq!(
        scratch.rename_file("in-1.csv", "in-01.csv").settled_copy(),
        "id,v\na,2\nb,2\n"
    );
    assert_eq!(
        scratch.rename_file("in-01.csv", "in-3.csv").settled_copy(),
        "id,v\na,1\nb,2\n"
    );
    assert_eq!(
        scratch.write("in-2.csv", "id,v\nc,2\n").settled_copy(),
        "id,v\na,1\nc,2\n"
    );
}

#[test]
fn a_copy_of_a_file_that_is_gone_undoes_nothing() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,v\na,2\n")
        .settled_copy();
    scratch.remove_file("in-1.csv").remove_file("in-2.csv");
    assert_eq!(
        scratch.write("in-1 (1).csv", "id,v\na,1\n").settled_copy(),
        "id,v\na,2\n"
    );
    assert_eq!(
        scratch.write("in-2.csv", "id,v\na,2\n").settled_copy(),
        "id,v\na,2\n"
    );
}

#[test]
fn earlier_content_under_a_name_that_marks_no_copy_is_a_change_back() {
    let scratch = copying(CHANGES);
    scratch
        .write("in.csv", "id,v\n1,a\n")
        .write("in-2-sale.csv", "id,v\n1,b\n")
        .settled_copy();
    assert_eq!(
        scratch
            .write("in-3-normal.csv", "id,v\n1,a\n")
            .settled_copy(),
        "id,v\n1,a\n"
    );
}

#[test]
fn a_confirmation_passes_only_the_hold_that_it_was_given_for() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-5.csv", "id,v\nb,2\n")
        .settled_copy();
    scratch
        .remove_file("in-5.csv")
        .write("in-3.csv", "id,v\nc,3\n")
        .source_hold();
    scratch
        .confirm_source()
        .edit("plimsoll.yaml", "key: id", "key: id, nulls: [NA]");
    assert!(scratch.source_hold().contains("`key` or `nulls` changed"));

    scratch
        .confirm_source()
        .edit("plimsoll.yaml", ", nulls: [NA]", "");
    assert!(scratch.source_hold().contains("in-3.csv is new"));
    let reason = scratch
        .confirm_source()
        .write("in-2.csv", "id,v\nd,4\n")
        .source_hold();
    assert!(reason.contains("in-2.csv is new"), "{reason}");
    assert_eq!(
        scratch.confirm_source().settled_copy(),
        "id,v\na,1\nb,2\nc,3\nd,4\n"
    );
}

#[test]
fn other_options_read_the_files_again() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id;v\na;1,5\n")
        .write("in-2.csv", "id;v\nb;2,5\n");
    assert_eq!(scratch.settled_copy(), "id,v\na,1.5\nb,2.5\n");
    scratch.edit("plimsoll.yaml", "key: id", "key: id, columns: { v: text }");
    assert_eq!(scratch.settled_copy(), "id,v\na,\"1,5\"\nb,\"2,5\"\n");
    assert_eq!(
        scratch
            .edit("plimsoll.yaml", "in*.csv", "in-2*.csv")
            .settled_copy(),
        "id,v\nb,\"2,5\"\n"
    );
}

#[test]
fn another_key_is_held_if_a_file_is_gone() {
    let scratch = copying(CHANGES);
    scratch
        .write("in-1.csv", "id,v\na,1\n")
        .write("in-2.csv", "id,v\nb,2\n")
        .settled_copy();
    let reason = scratch
        .remove_file("in-1.csv")
        .edit("plimsoll.yaml", "key: id", "key: v")
        .source_hold();
    assert!(
        reason.starts_with("in-1.csv: `key` or `nulls` changed"),
        "{reason}"
    );
    assert_eq!(scratch.confirm_source().settled_copy(), "id,v\nb,2\n");
    assert_eq!(
        scratch.write("in-2.csv", "id,v\nc,3\n").settled_copy(),
        "id,v\nc,3\n"
    );
}

#[test]
fn a_cursor_of_store_format_1_keeps_the_rows_of_gone_files_and_mends_the_order() {
    for (keeps_files, expected) in [(true, "id,v\na,2\nb,1\n"), (false, "id,v\na,1\nb,1\nc,3\n")] {
        // The rows that applying file 2 and then file 1 gave, with the cursor that says so.
        let scratch = copying(CHANGES);
        scratch
            .write("in-1.csv", "id,v\na,2\n")
            .write("in-2.csv", "id,v\na,1\nb,1\n")
            .settled_copy();
        scratch
            .write("in-1.csv", "id,v\na,1\nb,1\n")
            .write("in-2.csv", "id,v\na,2\n");
        let store = scratch.store();
        let cursor = store.cursor("rows").unwrap().unwrap();
        let digest = |name: &str| &cursor["applied"][name]["digest"];
        let format_1 = serde_json::json!({
            "reading": cursor["reading"],
            "dialect": cursor["dialect"],
            "pattern": cursor["pattern"],
            "files": {
                "in-1.csv": [2, digest("in-2.csv")],
                "in-2.csv": [1, digest("in-1.csv")],
            },
            "overwritten": null,
            "stamps": {},
            "turns": 2,
        });
        let job = start_job(
            &*store,
            &store.node("rows").unwrap().last_success.unwrap().spec,
        );
        let mut outcome = store.node("rows").unwrap().last_success.unwrap().outcome;
        outcome.cursor = Some(format_1);
        store
            .commit(store.begin(job.lease()).unwrap().lease(), outcome)
            .unwrap();
        if !keeps_files {
            scratch
                .remove_file("in-1.csv")
                .remove_file("in-2.csv")
                .write("in-3.csv", "id,v\nc,3\n");
        }
        assert_eq!(scratch.settled_copy(), expected);
    }
}

#[test]
fn whatever_files_come_and_however_they_are_edited_the_dataset_is_that_of_a_new_store() {
    const NODES: &str =
        "rows: { source: { file: 'in*.csv', mode: changes, key: id, max_deletions: 100% } }
        quality: { check: { dataset: rows, checks: [ { required: id } ] } }";
    const CELLS: [&str; 9] = ["1", "2", "3", "", "0.5", "007", "x", "2026-03-01", "1,1"];
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let edited = Scratch::new(NODES);
        let mut names: Vec<String> = Vec::new();
        for step in 0..8 {
            let header = random
                .choice(["id,v,w", "id,v,w", "id,w,v", "id,u,w"])
                .unwrap();
            let mut text = format!("{header},_deleted\n");
            for _ in 0..random.usize(1..4) {
                let key = random.choice(["a", "b", "c", "d", ""]).unwrap();
                let cell = random.choice(CELLS).unwrap();
                text += &format!("{key},{cell},{step},{}\n", random.u8(..6) == 0);
            }
            let name = format!("in-{}.csv", random.u8(7..13));
            match (random.u8(..6), random.choice(names.clone())) {
                (0, Some(old)) if !names.contains(&name) => {
                    edited.rename_file(&old, &name);
                    names.retain(|other| *other != old);
                    names.push(name);
                }
                (1, Some(old)) => {
                    let copy = old.replace(".csv", &format!(" ({step}).csv"));
                    edited.write(&copy, edited.read(&old));
                    names.push(copy);
                }
                (2, Some(old)) => {
                    edited.append(&old, text.lines().last().unwrap());
                }
                _ => {
                    edited.write(&name, text);
                    names.retain(|other| *other != name);
                    names.push(name);
                }
            }
            let fresh = Scratch::new(NODES);
            for name in &names {
                fresh.write(name, edited.read(name));
            }
            let case = format!("seed {seed}, step {step}");
            assert_eq!(
                run_and_observe(&edited, &case),
                run_and_observe(&fresh, &case),
                "{case}"
            );
        }
    }
}

/// All that a user sees of the source `rows` and its check.
#[derive(Debug, PartialEq)]
struct Observation {
    columns: String,
    rows: Vec<String>,
    findings: Vec<String>,
}

fn run_and_observe(scratch: &Scratch, case: &str) -> Observation {
    for job in scratch.report().jobs {
        assert_eq!(job.error, None, "{case}");
    }
    Observation {
        columns: scratch.columns("rows"),
        rows: scratch.rows("rows"),
        findings: scratch.finding_lines("quality"),
    }
}

#[cfg(unix)]
mod unreadable {
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    use plimsoll_harness::{Scratch, copying};

    const ALL: &str = "id\nnorth\nsouth\n";

    /// Creates a source of one file in each of two folders, and runs it once.
    fn regions(pattern: &str) -> Scratch {
        let scratch = copying(&format!("file: '{pattern}', key: id"));
        for region in ["north", "south"] {
            fs::create_dir_all(scratch.path(&format!("in/{region}"))).unwrap();
            scratch.write(
                &format!("in/{region}/orders.csv"),
                format!("id\n{region}\n"),
            );
        }
        fs::create_dir(scratch.path("in/empty")).unwrap();
        assert_eq!(scratch.write("in/README", "").settled_copy(), ALL);
        scratch
    }

    #[test]
    fn a_link_to_nothing_fails_the_job() {
        for name in ["in/south", "in/south/orders.csv"] {
            let scratch = regions("in/*/orders.csv");
            symlink(
                scratch.path("share"),
                scratch.rename_file(name, "share").path(name),
            )
            .unwrap();
            assert_eq!(scratch.settled_copy(), ALL);
            let error = scratch.rename_file("share", "unmounted").error();
            assert!(
                error.starts_with(&format!(
                    "{name}: it is a link to something that is not there"
                )),
                "{error}"
            );
            assert_eq!(scratch.read("out/copy.csv"), ALL);
        }
    }

    #[test]
    fn a_loop_of_links_ends() {
        let scratch = regions("in/**/orders.csv");
        symlink(scratch.path("in"), scratch.path("in/north/up")).unwrap();
        assert_eq!(scratch.run(), [""; 0]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_name_that_is_not_utf_8_fails_the_job_only_if_it_matches() {
        let scratch = regions("in/*/*.csv");
        let write = |name: &[u8]| {
            fs::write(
                scratch.path("in/north").join(OsStr::from_bytes(name)),
                "id\nx\n",
            )
        };
        write(b"caf\xe9.txt").unwrap();
        assert_eq!(scratch.run(), [""; 0]);
        write(b"caf\xe9.csv").unwrap();
        let error = scratch.error();
        assert!(
            error.ends_with(".csv: its name is not UTF-8; rename it"),
            "{error}"
        );
    }
}
