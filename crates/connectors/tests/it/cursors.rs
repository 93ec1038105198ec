//! A damaged cursor fails its job and loses nothing. Another handler's cursor is a fresh start.
#![cfg(unix)]

use plimsoll_contract::Control;
use plimsoll_harness::{Scratch, copying};
use serde_json::{Value, json};

const CHANGES: &str = "file: 'in-*.csv', mode: changes, key: id";

const FILE_NODE: &str = "rows: { source: { file: in.csv, key: id } }";
const COMMAND_NODE: &str = "rows: { command: { run: [cat, other.csv], output: { key: id } } }";
const MODEL_NODE: &str = "rows: { model: { sql: \"SELECT 'm' AS id\", key: id } }";

/// Notes the start of each window that it is asked for, and prints one row.
const FETCH: &str = "echo $PLIMSOLL_FROM >> asked; echo id; echo a";

/// Returns a cursor as it was stored before cursors had a kind and a version.
fn without_tags(mut cursor: Value) -> Value {
    let fields = cursor.as_object_mut().unwrap();
    fields.remove("$kind").unwrap();
    fields.remove("$version").unwrap();
    fields.remove("$value").unwrap_or(cursor)
}

fn with_field_renamed(mut cursor: Value, name: &str) -> Value {
    cursor["renamed"] = cursor.as_object_mut().unwrap().remove(name).unwrap();
    cursor
}

/// Creates a project with an incremental source that runs [`FETCH`].
fn incremental(options: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "rows: {{ command: {{ run: [sh, fetch.sh], output: {{ key: id }}, \
         incremental: {{ start: '1970-01-01' }}, {options} }} }}"
    ));
    scratch.write("fetch.sh", FETCH).wait(3600);
    scratch
}

#[track_caller]
fn assert_fails_for_damage(scratch: &Scratch, node: &str) {
    let error = scratch.control(node, Control::Request).error();
    assert!(error.contains("the stored cursor"), "{error}");
    assert!(error.contains("is damaged"), "{error}");
    assert!(error.contains("`plimsoll store restore`"), "{error}");
}

#[test]
fn a_damaged_ledger_fails_the_job_and_keeps_the_rows_of_removed_files() {
    let scratch = copying(CHANGES);
    scratch.write("in-1.csv", "id\na\n").settled_copy();
    scratch.remove_file("in-1.csv").write("in-2.csv", "id\nb\n");

    let intact = scratch.cursor("rows");
    let renamed = with_field_renamed(intact.clone(), "stamps");
    let mut misspelt = intact.clone();
    misspelt["$kind"] = json!("plimsoll.fyles");
    for damaged in [renamed.clone(), without_tags(renamed), misspelt, json!(7)] {
        scratch.set_cursor("rows", damaged.clone());
        assert_fails_for_damage(&scratch, "rows");
        assert_eq!(scratch.rows("rows"), ["a"]);
        assert_eq!(scratch.cursor("rows"), damaged);
    }

    scratch.set_cursor("rows", intact);
    assert_eq!(scratch.settled_copy(), "id\na\nb\n");
}

#[test]
fn a_damaged_watermark_fails_the_job_before_anything_is_fetched() {
    let scratch = incremental("");
    assert_eq!(scratch.run(), ["rows completed"]);
    let asked = scratch.read("asked");

    let damaged = with_field_renamed(scratch.cursor("rows"), "watermark");
    assert_fails_for_damage(scratch.set_cursor("rows", damaged), "rows");
    assert_eq!(scratch.read("asked"), asked);
}

#[test]
fn a_damaged_cursor_of_one_stream_fails_only_that_stream() {
    let scratch = incremental("streams: [north, south]");
    scratch.run();
    let mut cursor = scratch.cursor("rows");
    cursor["north"]["watermark"] = json!("soon");
    scratch.set_cursor("rows", cursor.clone());

    let warnings = scratch.control("rows", Control::Request).warnings();

    assert!(warnings.starts_with("stream `north` failed"), "{warnings}");
    assert!(warnings.contains("is damaged"), "{warnings}");
    assert_eq!(scratch.cursor("rows")["north"], cursor["north"]);
    assert_ne!(scratch.cursor("rows")["south"], cursor["south"]);
}

#[test]
fn a_destination_with_a_damaged_cursor_leaves_its_file_alone() {
    let scratch = copying("file: in.csv, key: id");
    scratch.write("in.csv", "id\na\n").settled_copy();
    let damaged = with_field_renamed(scratch.cursor("export"), "columns");
    scratch.set_cursor("export", damaged);

    assert_fails_for_damage(scratch.write("in.csv", "id\na\nb\n"), "export");
    assert_eq!(scratch.read("out/copy.csv"), "id\na\n");
}

#[test]
fn a_cursor_of_a_newer_release_fails_the_job() {
    let scratch = incremental("");
    scratch.run();
    let mut cursor = scratch.cursor("rows");
    cursor["$version"] = json!(99);
    scratch.set_cursor("rows", cursor);

    let error = scratch.control("rows", Control::Request).error();
    assert!(error.contains("has version 99, which is newer"), "{error}");
}

#[test]
fn a_node_that_changes_its_handler_loads_afresh() {
    // The cursor that it finds is tagged, untagged, or the raw JSON of a custom handler.
    let rewrites: [fn(Value) -> Value; 3] = [|cursor| cursor, without_tags, |_| json!(7)];
    let steps = [
        (COMMAND_NODE, ["a", "c", "m"].as_slice()),
        (MODEL_NODE, &["m"]),
        (FILE_NODE, &["a", "f", "m"]),
    ];
    for rewrite in rewrites {
        let scratch = Scratch::new(FILE_NODE);
        scratch
            .write("in.csv", "id\na\nf\nm\n")
            .write("other.csv", "id\na\nc\nm\n")
            .run();

        for (node, rows) in steps {
            scratch.set_cursor("rows", rewrite(scratch.cursor("rows")));
            assert_eq!(scratch.nodes(node).run(), ["rows completed"], "{node}");
            assert_eq!(scratch.rows("rows"), rows);
        }
    }
}

#[test]
fn a_source_that_becomes_incremental_again_loads_afresh() {
    let incremental_node = "rows: { command: { run: [cat, window.csv], \
        output: { key: id, max_deletions: 1 }, incremental: { start: '1970-01-01' } } }";
    for snapshot_node in [COMMAND_NODE, FILE_NODE] {
        let scratch = Scratch::new(incremental_node);
        scratch.write("window.csv", "id\na\nb\n").wait(3600).run();
        let first_watermark = scratch.cursor("rows")["watermark"].clone();
        assert!(first_watermark.is_string());

        for file in ["in.csv", "other.csv"] {
            scratch.write(file, "id\na\nz\n");
        }
        scratch.nodes(snapshot_node).run();
        assert_eq!(scratch.rows("rows"), ["a", "z"]);
        assert!(scratch.cursor("rows")["watermark"].is_null());

        assert_eq!(scratch.nodes(incremental_node).run(), ["rows completed"]);
        assert_eq!(scratch.rows("rows"), ["a", "b"], "{snapshot_node}");
    }
}

#[test]
fn an_untagged_cursor_carries_on_and_makes_nothing_due() {
    let scratch = copying(CHANGES);
    scratch.write("in-1.csv", "id\na\n").settled_copy();
    for node in ["rows", "export"] {
        scratch.set_cursor(node, without_tags(scratch.cursor(node)));
    }
    assert_eq!(scratch.run(), [""; 0]);

    scratch.remove_file("in-1.csv").write("in-2.csv", "id\nb\n");
    assert_eq!(scratch.settled_copy(), "id\na\nb\n");
}
