//! Nodes that are renamed or removed, and what becomes of their stored state.

use std::fs;
use std::sync::{Arc, Mutex};

use plimsoll_contract::Timestamp;
use plimsoll_graph::{Action, Pause};
use plimsoll_harness::http::{response, serve};
use plimsoll_harness::{Opened, Scratch};
use plimsoll_runtime::Project;

const PROJECT_FILE: &str = "plimsoll.yaml";

/// What the destination of [`events`] has, if no state is lost.
const ALL_EVENTS: &str = "id,v\n1,x\n2,x\n3,x\n";

/// Returns a project whose source of changes has applied two files. Only the second is still
/// there, so the source's state cannot be made again.
fn events(destination: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "events: {{ source: {{ file: 'in-*.csv', key: id, mode: changes }} }}
         out: {{ destination: {{ dataset: events, {destination} }} }}"
    ));
    scratch.write("in-1.csv", "id,v\n1,x\n2,x\n").report();
    fs::remove_file(scratch.path("in-1.csv")).unwrap();
    assert!(
        scratch
            .write("in-2.csv", "id,v\n3,x\n")
            .report()
            .is_success()
    );
    scratch
}

/// Runs the project, and returns the nodes that are paused because another has left it.
fn run_and_list_held(scratch: &Scratch) -> Vec<String> {
    let unsettled = scratch.report().unsettled.into_iter();
    let held = unsettled.filter(|decision| decision.action == Action::Paused(Pause::DepartedNode));
    held.map(|decision| decision.node).collect()
}

fn departed_nodes(scratch: &Scratch) -> Vec<String> {
    let departed = scratch.survey().departed.into_iter();
    departed.map(|departed| departed.node).collect()
}

#[track_caller]
fn assert_store_is_consistent(scratch: &Scratch) {
    let Opened { project, clock, .. } = scratch.open();
    let store = project.store().open(project.account(), clock).unwrap();
    assert_eq!(store.audit().unwrap(), [""; 0]);
}

#[test]
fn a_renamed_source_of_changes_is_held_until_its_state_is_carried_over() {
    let scratch = events("file: out.csv");
    scratch.edit(PROJECT_FILE, "events", "sales");
    assert_eq!(run_and_list_held(&scratch), ["sales", "out"]);
    assert!(!scratch.report().is_success());
    let plan = scratch.survey();
    let reason = &plan.decision("sales").unwrap().reason;
    assert!(reason.contains("`plimsoll rename events sales`"));
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);

    scratch.operations().rename("events", "sales").unwrap();
    assert_eq!(scratch.run(), ["out completed"]);
    assert!(
        scratch
            .write("in-3.csv", "id,v\n4,x\n")
            .report()
            .is_success()
    );
    assert_eq!(scratch.read("out.csv"), format!("{ALL_EVENTS}4,x\n"));
    assert!(departed_nodes(&scratch).is_empty());
    assert_store_is_consistent(&scratch);
}

#[test]
fn a_node_may_be_renamed_in_the_store_first_and_back_again() {
    let scratch = events("file: out.csv");
    scratch.operations().rename("events", "sales").unwrap();
    assert_eq!(run_and_list_held(&scratch), ["events", "out"]);

    scratch.operations().rename("sales", "events").unwrap();
    assert!(scratch.report().is_success());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
}

#[test]
fn a_dropped_source_starts_afresh_under_its_new_name_or_its_old() {
    for last_name in ["sales", "events"] {
        let scratch = events("file: out.csv");
        scratch.edit(PROJECT_FILE, "events", "sales");
        assert_eq!(scratch.operations().drop_node("events").unwrap().rows, 3);
        assert_store_is_consistent(&scratch);

        scratch.edit(PROJECT_FILE, "sales", last_name);
        assert!(scratch.report().is_success());
        assert_eq!(scratch.read("out.csv"), "id,v\n3,x\n");
        assert_store_is_consistent(&scratch);
    }
}

#[test]
fn renaming_a_webhook_or_its_source_sends_nothing_twice_and_misses_no_deletion() {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = Arc::clone(&bodies);
    let url = serve(move |request| {
        received.lock().unwrap().push(request.body);
        response(200, "", "")
    });
    let scratch = events(&format!("webhook: {{ url: '{url}' }}"));
    bodies.lock().unwrap().clear();

    scratch.edit(PROJECT_FILE, "events", "sales");
    scratch.operations().rename("events", "sales").unwrap();
    assert!(scratch.report().is_success());

    scratch.write("in-3.csv", "id,v,_deleted\n3,,true\n4,x,\n");
    scratch.edit(PROJECT_FILE, "out:", "hook:");
    assert_eq!(run_and_list_held(&scratch), ["hook"]);
    assert!(bodies.lock().unwrap().is_empty());

    scratch.operations().rename("out", "hook").unwrap();
    assert!(scratch.report().is_success());
    let changes = r#"[{"key":"3","deleted":true},{"key":"4","row":{"id":4,"v":"x"}}]"#;
    assert_eq!(
        *bodies.lock().unwrap(),
        [format!(r#"{{"dataset":"sales","changes":{changes}}}"#)]
    );
}

#[test]
fn nodes_whose_state_can_be_made_again_are_renamed_freely() {
    let scratch = Scratch::new(
        "pay: { source: { file: data.csv, key: id } }
         net: { model: { sql: SELECT * FROM pay, key: id } }
         out: { destination: { dataset: net, file: result.csv } }",
    );
    scratch.write("data.csv", "id\n1\n").report();
    scratch.edit(PROJECT_FILE, "pay", "paid");
    scratch.edit(PROJECT_FILE, "net", "gross");
    scratch.edit(PROJECT_FILE, "out:", "export:");
    assert!(scratch.report().is_success());
    // The destination writes the same file, so it has taken its old state along.
    assert_eq!(departed_nodes(&scratch), ["net", "pay"]);
    scratch.operations().rename("out", "export").unwrap();

    scratch.edit(PROJECT_FILE, "export:", "out:");
    scratch.edit(PROJECT_FILE, "FROM paid", "FROM paid WHERE 0");
    assert!(!scratch.report().is_success());
    assert_eq!(scratch.read("result.csv"), "id\n1\n");
}

#[test]
fn a_removed_node_is_named_until_it_is_dropped() {
    let scratch = events("file: out.csv");
    scratch.nodes("other: { model: { sql: SELECT 1 AS id, key: id } }");
    let report = scratch.report();
    assert!(report.is_success());
    let advice = report.departed[0].advice();
    assert!(advice.contains("`plimsoll drop events`"));

    scratch.operations().drop_node("events").unwrap();
    scratch.operations().drop_node("out").unwrap();
    assert!(departed_nodes(&scratch).is_empty());
    assert!(scratch.rows("events").is_empty());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
    assert_store_is_consistent(&scratch);
}

#[test]
fn a_renamed_check_keeps_its_volume_baseline() {
    let scratch = Scratch::new(
        "pay: { source: { file: data.csv, key: id } }
         quality: { check: { dataset: pay, checks: [ { volume_change: 50% } ] } }
         out: { destination: { dataset: pay, file: out.csv }, \
                inputs: { pay: { gate: { check: quality } } } }",
    );
    scratch.write("data.csv", "id\n1\n2\n").report();
    scratch.write("data.csv", "id\n1\n2\n3\n4\n5\n");
    scratch.edit(PROJECT_FILE, "quality", "volume");
    assert_eq!(run_and_list_held(&scratch), ["volume", "out"]);

    scratch.operations().rename("quality", "volume").unwrap();
    assert_eq!(scratch.report().unsettled[0].action, Action::Blocked);
    assert_eq!(scratch.read("out.csv"), "id\n1\n2\n");
}

#[test]
fn rename_and_drop_refuse_what_would_lose_state() {
    let scratch = events("file: out.csv");
    let rename_error = |old, new| {
        let result = scratch.operations().rename(old, new);
        result.unwrap_err().to_string()
    };
    let drop_error = |name| {
        let result = scratch.operations().drop_node(name);
        result.unwrap_err().to_string()
    };
    assert!(rename_error("events", "out").contains("has both"));
    assert!(rename_error("events", "a/b").contains("cannot name a node"));
    assert!(drop_error("events").contains("still in the project"));

    scratch.edit(PROJECT_FILE, "events:", "sales:");
    assert!(drop_error("events").contains("`out` still reads `events`"));
    assert!(drop_error("event").ends_with("did you mean `events`?"));
    assert!(rename_error("events", "sale").ends_with("did you mean `sales`?"));
    let other_kind = rename_error("events", "out");
    assert!(other_kind.contains("`events` was a source, and `out` is a destination"));
}

#[test]
fn a_renamed_project_is_refused_until_it_names_its_account() {
    let scratch = events("file: out.csv");
    scratch.edit(PROJECT_FILE, "name: t", "name: shop");
    let project = Project::load(scratch.folder(), &plimsoll_harness::registry()).unwrap();
    let opened = project.open_store(Arc::new(Timestamp::default));
    let error = opened.err().unwrap();
    assert!(error.to_string().contains("`account: t`"), "{error}");

    scratch.edit(PROJECT_FILE, "name: shop", "name: shop\naccount: t");
    assert!(scratch.report().is_success());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
}

#[test]
fn a_name_that_goes_to_another_node_is_held_too() {
    let scratch = events("file: out.csv");
    let check = "  quality: { check: { dataset: events, checks: [ { required: v } ] } }";
    scratch.append(PROJECT_FILE, check).report();

    let model = "  events: { model: { sql: SELECT * FROM raw, key: id } }";
    scratch.edit(PROJECT_FILE, "events: {", "raw: {");
    scratch.append(PROJECT_FILE, model);
    assert_eq!(run_and_list_held(&scratch), ["raw", "events"]);
    let advice = scratch.survey().departed[0].advice();
    assert!(advice.contains("`plimsoll rename events raw`"));

    scratch.operations().rename("events", "raw").unwrap();
    assert!(scratch.report().is_success());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
    assert_store_is_consistent(&scratch);
}

/// Returns the nodes of a project with two sources of these names, and a destination for `b`.
fn two_sources(first: &str, second: &str) -> String {
    format!(
        "{first}: {{ source: {{ file: 'x*.csv', key: id, mode: changes }} }}
         {second}: {{ source: {{ file: 'y*.csv', key: id, mode: changes }} }}
         out: {{ destination: {{ dataset: b, file: out.csv }}, \
                 inputs: {{ b: {{ completeness: true }} }} }}"
    )
}

#[test]
fn swapped_or_shifted_names_keep_their_state() {
    for (first, second) in [("b", "a"), ("b", "c")] {
        let scratch = Scratch::new(&two_sources("a", "b"));
        scratch.write("x.csv", "id\n1\n2\n");
        scratch.write("y.csv", "id\n2\n3\n").report();
        for file in ["x.csv", "y.csv"] {
            fs::remove_file(scratch.path(file)).unwrap();
        }

        scratch.nodes(&two_sources(first, second));
        assert!(!scratch.report().is_success());
        for _ in 0..2 {
            if let Some(departed) = scratch.survey().departed.first() {
                let new_name = &departed.successors[0];
                let survey = scratch.operations();
                survey.rename(&departed.node, new_name).unwrap();
            }
        }

        assert!(scratch.report().is_success());
        assert_eq!(scratch.rows(first), ["1", "2"]);
        assert_eq!(scratch.rows(second), ["2", "3"]);
        assert_eq!(scratch.read("out.csv"), "id\n1\n2\n");
        assert_store_is_consistent(&scratch);
    }
}

#[test]
fn a_renamed_snapshot_is_held_if_a_reader_has_state_of_it() {
    let url = serve(|_| response(200, "", ""));
    let scratch = Scratch::new(&format!(
        "pay: {{ source: {{ file: data.csv, key: id }} }}
         out: {{ destination: {{ dataset: pay, webhook: {{ url: '{url}' }} }} }}"
    ));
    scratch.write("data.csv", "id\n1\n").report();
    scratch.edit(PROJECT_FILE, "pay", "paid");
    assert_eq!(run_and_list_held(&scratch), ["paid"]);

    scratch.operations().rename("pay", "paid").unwrap();
    let jobs = scratch.report().jobs;
    let written_counts: Vec<u64> = jobs.iter().map(|job| job.outcome.written).collect();
    assert_eq!(written_counts, [0]);
}
