//! The circuit breaker of a destination, which holds a delivery that would delete or blank many
//! rows until someone confirms it.

use std::sync::{Arc, Mutex};

use plimsoll_harness::Scratch;
use plimsoll_harness::http::{response, serve};

use crate::support::table_text;

const QUARANTINE: &str = "inputs: { pay: { gate: { check: quality, on_failure: quarantine } } }";

/// Returns a file of the payments 1 to `count`. Each has its id as its amount.
fn payments(count: usize) -> String {
    table_text("id,amount", (1..=count).map(|id| format!("{id},{id}")))
}

/// Creates a project with 100 payments, a check of them and these further nodes, and runs it once.
fn payments_project(nodes: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "pay: {{ source: {{ file: pay.csv, key: id }} }}
         quality: {{ check: {{ dataset: pay, checks: [ {{ column: amount, min: 0 }} ] }} }}
         {nodes}"
    ));
    assert!(
        scratch
            .write("pay.csv", payments(100))
            .report()
            .is_success()
    );
    scratch
}

fn exported_row_count(scratch: &Scratch) -> usize {
    scratch.read("out.csv").lines().count() - 1
}

#[test]
fn a_quarantine_of_most_rows_is_held_until_it_is_confirmed() {
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, file: out.csv }}, {QUARANTINE} }}"
    ));
    let error = scratch.edit("plimsoll.yaml", "min: 0", "min: 61").error();
    assert!(
        error.contains("delete 60 of the 100 rows delivered, because quality quarantines 60"),
        "{error}"
    );
    assert!(error.ends_with("run `plimsoll confirm out`"), "{error}");
    assert!(!scratch.report().is_success());
    assert_eq!(exported_row_count(&scratch), 100);

    // The confirmation covers what was shown, and no more.
    let error = scratch
        .confirm("out")
        .edit("plimsoll.yaml", "min: 61", "min: 91")
        .error();
    assert!(error.contains("90 of"), "{error}");
    assert!(scratch.confirm("out").report().is_success());
    assert_eq!(exported_row_count(&scratch), 10);
}

#[test]
fn mending_the_rule_lifts_the_hold() {
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, file: out.csv }}, {QUARANTINE} }}"
    ));
    scratch.edit("plimsoll.yaml", "min: 0", "min: 1000");
    assert!(!scratch.report().is_success());
    scratch.edit("plimsoll.yaml", "min: 1000", "min: 51");
    assert!(scratch.report().is_success());
    assert_eq!(exported_row_count(&scratch), 50);
}

#[test]
fn a_new_gate_is_held_too() {
    let scratch = payments_project("out: { destination: { dataset: pay, file: out.csv } }");
    scratch
        .edit("plimsoll.yaml", "min: 0", "min: 1000")
        .report();
    let error = scratch
        .edit(
            "plimsoll.yaml",
            "out.csv }",
            &format!("out.csv }}, {QUARANTINE}"),
        )
        .error();
    assert!(error.contains("because quality quarantines 100"), "{error}");
    assert_eq!(exported_row_count(&scratch), 100);
}

#[test]
fn a_model_or_a_view_that_loses_or_blanks_most_rows_is_held() {
    let edits = [
        (
            "FROM pay",
            "FROM pay WHERE amount < 0",
            "delete 100 of the 100 rows delivered, because net no longer",
        ),
        (
            "SELECT id,",
            "SELECT id + 500 AS id,",
            "delete 100 of the 100 rows",
        ),
        (
            "amount AS",
            "NULL AS",
            "blank `total` in 100 of the 100 rows",
        ),
        ("AS total", "AS sum", "net no longer has that column"),
    ];
    for view in [false, true] {
        let scratch = payments_project(&format!(
            "net: {{ model: {{ sql: 'SELECT id, amount AS total FROM pay', \
               key: id, view: {view} }} }}
             out: {{ destination: {{ dataset: net, file: out.csv }} }}"
        ));
        let project = scratch.read("plimsoll.yaml");
        let export = scratch.read("out.csv");
        for (from, to, expected) in edits {
            let error = scratch.edit("plimsoll.yaml", from, to).error();
            assert!(error.contains(expected), "{error}");
            assert!(
                scratch
                    .write("plimsoll.yaml", &project)
                    .report()
                    .is_success()
            );
            assert_eq!(scratch.read("out.csv"), export);
        }
    }
}

#[test]
fn a_column_that_vanishes_is_held_however_few_rows_there_are() {
    let scratch = payments_project("out: { destination: { dataset: pay, file: out.csv } }");
    scratch.nodes(
        "pay: { source: { file: pay.csv, key: id, max_deletions: 100% } }
         out: { destination: { dataset: pay, file: out.csv } }",
    );
    scratch.write("pay.csv", "id,amount\n1,10\n2,20\n");
    assert!(scratch.report().is_success());
    let error = scratch.write("pay.csv", "id,amt\n1,10\n2,20\n").error();
    assert!(error.contains("blank `amount` in 2 of the 2"), "{error}");
    assert_eq!(scratch.read("out.csv"), "id,amount\n1,10\n2,20\n");
    assert!(scratch.confirm("out").report().is_success());
    assert_eq!(scratch.read("out.csv"), "id,amt\n1,10\n2,20\n");
}

#[test]
fn deletions_that_were_confirmed_at_the_source_pass_once() {
    let scratch = payments_project(
        "net: { model: { sql: SELECT * FROM pay, key: id } }
         out: { destination: { dataset: net, file: out.csv } }",
    );
    assert!(!scratch.write("pay.csv", payments(30)).report().is_success());
    assert!(scratch.confirm("pay").report().is_success());
    assert_eq!(exported_row_count(&scratch), 30);
    scratch.edit("plimsoll.yaml", "FROM pay", "FROM pay WHERE id < 5");
    assert!(!scratch.report().is_success());
}

#[test]
fn max_deletions_sets_the_limit() {
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, file: out.csv, max_deletions: 2 }}, {QUARANTINE} }}"
    ));
    assert!(scratch.write("pay.csv", payments(98)).report().is_success());
    // Rows that are added do not make up for those that go.
    let error = scratch
        .write("pay.csv", payments(120))
        .edit("plimsoll.yaml", "min: 0", "min: 4")
        .error();
    assert!(error.contains("3 of"), "{error}");
    scratch.edit("plimsoll.yaml", "max_deletions: 2", "max_deletions: 100%");
    scratch.edit("plimsoll.yaml", "min: 4", "min: 1000");
    assert!(scratch.report().is_success());
    assert_eq!(exported_row_count(&scratch), 0);
}

#[test]
fn rejects_that_are_all_mended_and_a_new_file_are_not_held() {
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, file: out.csv, rows: quarantined }}, {QUARANTINE} }}"
    ));
    scratch
        .edit("plimsoll.yaml", "min: 0", "min: 1000")
        .report();
    assert_eq!(exported_row_count(&scratch), 100);
    scratch.edit("plimsoll.yaml", "min: 1000", "min: 0");
    assert!(scratch.report().is_success());
    scratch.edit("plimsoll.yaml", ", rows: quarantined", "");
    assert!(scratch.report().is_success());
    scratch.edit("plimsoll.yaml", "out.csv", "new.csv").edit(
        "plimsoll.yaml",
        "min: 0",
        "min: 1000",
    );
    assert!(scratch.report().is_success());
}

#[test]
fn a_webhook_is_sent_nothing_while_it_is_held() {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = Arc::clone(&bodies);
    let url = serve(move |request| {
        received.lock().unwrap().push(request.body);
        response(200, "", "")
    });
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, webhook: {{ url: '{url}' }} }}, {QUARANTINE} }}"
    ));
    bodies.lock().unwrap().clear();
    let error = scratch.edit("plimsoll.yaml", "min: 0", "min: 61").error();
    assert!(error.contains("delete 60 of the 100"), "{error}");
    assert!(bodies.lock().unwrap().is_empty());
    assert!(scratch.confirm("out").report().is_success());
    assert_eq!(
        bodies.lock().unwrap().concat().matches("deleted").count(),
        60
    );
}

#[test]
fn a_confirmation_whose_deletions_never_reached_a_destination_does_not_open_its_breaker() {
    let scratch = payments_project(
        "net: { model: { sql: SELECT * FROM pay WHERE id <= 30, key: id } }
         out: { destination: { dataset: net, file: out.csv } }",
    );
    scratch.write("pay.csv", payments(30)).report();
    assert_eq!(
        scratch.confirm("pay").run(),
        ["net completed", "pay completed", "quality completed"]
    );
    let error = scratch.edit("plimsoll.yaml", "id <= 30", "id <= 0").error();
    assert!(error.contains("delete 30 of the 30"), "{error}");
}

#[test]
fn another_spelling_of_the_path_is_the_same_file() {
    let scratch = payments_project(&format!(
        "out: {{ destination: {{ dataset: pay, file: out.csv }}, {QUARANTINE} }}"
    ));
    scratch
        .edit("plimsoll.yaml", "out.csv", "./out.csv")
        .edit("plimsoll.yaml", "out:", "export:");
    let error = scratch.edit("plimsoll.yaml", "min: 0", "min: 1000").error();
    assert!(error.contains("delete 100 of the 100"), "{error}");
}

#[test]
fn a_confirmation_does_not_cover_a_loss_that_another_source_causes_in_the_same_run() {
    let scratch = payments_project("");
    let join = "SELECT pay.* FROM pay LEFT JOIN tags USING (id) WHERE pay.amount > 0";
    scratch.append(
        "plimsoll.yaml",
        "  tags: { source: { file: tags.csv, key: id } }",
    );
    scratch.append(
        "plimsoll.yaml",
        &format!("  net: {{ model: {{ sql: {join}, key: id }} }}"),
    );
    scratch.append(
        "plimsoll.yaml",
        "  out: { destination: { dataset: net, file: out.csv } }",
    );
    assert!(
        scratch
            .write("tags.csv", payments(200))
            .report()
            .is_success()
    );

    scratch.write("tags.csv", payments(10)).write(
        "pay.csv",
        payments(100)
            .replace(',', ",-")
            .replace("-amount", "amount"),
    );
    scratch.report();
    let error = scratch.confirm("tags").error();
    assert!(error.contains("delete 100 of the 100"), "{error}");
}
