//! Nodes that are renamed or removed.

use std::sync::{Arc, Mutex};

use plimsoll_graph::{Action, Pause};

use plimsoll_harness::http::{response, serve};
use plimsoll_harness::{Opened, Scratch};
use plimsoll_runtime::Project;

/// Shorthands for the tests in this file.
trait DepartureSteps {
    /// Runs, and returns the nodes that are held for a node that has left the project.
    fn held_nodes(&self) -> Vec<String>;

    fn departed(&self) -> Vec<String>;

    fn audit(&self) -> Vec<String>;
}

impl DepartureSteps for Scratch {
    fn held_nodes(&self) -> Vec<String> {
        let unsettled = self.report().unsettled.into_iter();
        let held =
            unsettled.filter(|decision| decision.action == Action::Paused(Pause::DepartedNode));
        held.map(|decision| decision.node).collect()
    }

    fn departed(&self) -> Vec<String> {
        self.survey()
            .departed
            .into_iter()
            .map(|departure| departure.node)
            .collect()
    }

    fn audit(&self) -> Vec<String> {
        let Opened { project, clock, .. } = self.open();
        project
            .store()
            .open(project.account(), clock)
            .unwrap()
            .audit()
            .unwrap()
    }
}

/// A source of changes that has applied two files. Only the second is still there.
fn events(destination: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "events: {{ source: {{ file: 'in-*.csv', key: id, mode: changes }} }}
         out: {{ destination: {{ dataset: events, {destination} }} }}"
    ));
    scratch.write("in-1.csv", "id,v\n1,x\n2,x\n").report();
    std::fs::remove_file(scratch.path("in-1.csv")).unwrap();
    assert!(scratch.write("in-2.csv", "id,v\n3,x\n").report().is_fine());
    scratch
}

const ALL_EVENTS: &str = "id,v\n1,x\n2,x\n3,x\n";

#[test]
fn a_renamed_source_of_changes_is_held_until_its_state_is_carried_over() {
    let scratch = events("file: out.csv");
    assert_eq!(
        scratch
            .edit("plimsoll.yaml", "events", "sales")
            .held_nodes(),
        ["sales", "out"]
    );
    assert!(!scratch.report().is_fine());
    assert!(
        scratch
            .survey()
            .decision("sales")
            .unwrap()
            .reason
            .contains("`plimsoll rename events sales`")
    );
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);

    scratch.operations().rename("events", "sales").unwrap();
    assert_eq!(scratch.run(), ["out completed"]);
    assert!(scratch.write("in-3.csv", "id,v\n4,x\n").report().is_fine());
    assert_eq!(scratch.read("out.csv"), format!("{ALL_EVENTS}4,x\n"));
    assert!(scratch.departed().is_empty());
    assert_eq!(scratch.audit(), [""; 0]);
}

#[test]
fn a_node_may_be_renamed_in_the_store_first_and_back_again() {
    let scratch = events("file: out.csv");
    scratch.operations().rename("events", "sales").unwrap();
    assert_eq!(scratch.held_nodes(), ["events", "out"]);
    scratch.operations().rename("sales", "events").unwrap();
    assert!(scratch.report().is_fine());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
}

#[test]
fn a_dropped_source_starts_afresh_under_its_new_name_or_its_old() {
    for last_name in ["sales", "events"] {
        let scratch = events("file: out.csv");
        assert_eq!(
            scratch
                .edit("plimsoll.yaml", "events", "sales")
                .operations()
                .drop_node("events")
                .unwrap()
                .rows,
            3
        );
        assert_eq!(scratch.audit(), [""; 0]);
        assert!(
            scratch
                .edit("plimsoll.yaml", "sales", last_name)
                .report()
                .is_fine()
        );
        assert_eq!(scratch.read("out.csv"), "id,v\n3,x\n");
        assert_eq!(scratch.audit(), [""; 0]);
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

    scratch
        .edit("plimsoll.yaml", "events", "sales")
        .operations()
        .rename("events", "sales")
        .unwrap();
    assert!(scratch.report().is_fine());
    scratch.write("in-3.csv", "id,v,_deleted\n3,,true\n4,x,\n");
    assert_eq!(
        scratch.edit("plimsoll.yaml", "out:", "hook:").held_nodes(),
        ["hook"]
    );
    assert!(bodies.lock().unwrap().is_empty());

    scratch.operations().rename("out", "hook").unwrap();
    assert!(scratch.report().is_fine());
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
    scratch
        .edit("plimsoll.yaml", "pay", "paid")
        .edit("plimsoll.yaml", "net", "gross");
    assert!(
        scratch
            .edit("plimsoll.yaml", "out:", "export:")
            .report()
            .is_fine()
    );
    // The destination writes the same file, so it has taken its old state along.
    assert_eq!(scratch.departed(), ["net", "pay"]);
    scratch.operations().rename("out", "export").unwrap();
    assert!(
        !scratch
            .edit("plimsoll.yaml", "export:", "out:")
            .edit("plimsoll.yaml", "FROM paid", "FROM paid WHERE 0")
            .report()
            .is_fine()
    );
    assert_eq!(scratch.read("result.csv"), "id\n1\n");
}

#[test]
fn a_removed_node_is_named_until_it_is_dropped() {
    let scratch = events("file: out.csv");
    let report = scratch
        .nodes("other: { model: { sql: SELECT 1 AS id, key: id } }")
        .report();
    assert!(report.is_fine());
    assert!(
        report.departed[0]
            .advice()
            .contains("`plimsoll drop events`")
    );
    scratch.operations().drop_node("events").unwrap();
    scratch.operations().drop_node("out").unwrap();
    assert!(scratch.departed().is_empty() && scratch.rows("events").is_empty());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
    assert_eq!(scratch.audit(), [""; 0]);
}

#[test]
fn a_renamed_check_keeps_its_volume_baseline() {
    let scratch = Scratch::new(
        "pay: { source: { file: data.csv, key: id } }
         quality: { check: { dataset: pay, checks: [ { volume_change: 50% } ] } }
         out: { destination: { dataset: pay, file: out.csv }, inputs: { pay: { gate: { check: quality } } } }",
    );
    scratch.write("data.csv", "id\n1\n2\n").report();
    scratch
        .write("data.csv", "id\n1\n2\n3\n4\n5\n")
        .edit("plimsoll.yaml", "quality", "volume");
    assert_eq!(scratch.held_nodes(), ["volume", "out"]);
    scratch.operations().rename("quality", "volume").unwrap();
    assert_eq!(scratch.report().unsettled[0].action, Action::Blocked);
    assert_eq!(scratch.read("out.csv"), "id\n1\n2\n");
}

#[test]
fn rename_and_drop_refuse_what_would_lose_state() {
    let scratch = events("file: out.csv");
    let renaming = |old, new| {
        scratch
            .operations()
            .rename(old, new)
            .unwrap_err()
            .to_string()
    };
    let dropping = |name| {
        scratch
            .operations()
            .drop_node(name)
            .unwrap_err()
            .to_string()
    };
    assert!(renaming("events", "out").contains("has both"));
    assert!(renaming("events", "a/b").contains("cannot name a node"));
    assert!(dropping("events").contains("still in the project"));

    scratch.edit("plimsoll.yaml", "events:", "sales:");
    assert!(dropping("events").contains("`out` still reads `events`"));
    assert!(dropping("event").ends_with("did you mean `events`?"));
    assert!(renaming("events", "sale").ends_with("did you mean `sales`?"));
    assert!(
        renaming("events", "out").contains("`events` was a source, and `out` is a destination")
    );
}

#[test]
fn a_renamed_project_is_refused_until_it_names_its_account() {
    let scratch = events("file: out.csv");
    scratch.edit("plimsoll.yaml", "name: t", "name: shop");
    let project = Project::load(scratch.folder(), &plimsoll_harness::registry()).unwrap();
    let error = project
        .open_store(Arc::new(plimsoll_contract::Timestamp::default))
        .err()
        .unwrap();
    assert!(error.to_string().contains("`account: t`"), "{error}");
    assert!(
        scratch
            .edit("plimsoll.yaml", "name: shop", "name: shop\naccount: t")
            .report()
            .is_fine()
    );
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
}

#[test]
fn a_name_that_goes_to_another_node_is_held_too() {
    let scratch = events("file: out.csv");
    let check = "  quality: { check: { dataset: events, checks: [ { required: v } ] } }";
    scratch.append("plimsoll.yaml", check).report();
    let model = "  events: { model: { sql: SELECT * FROM raw, key: id } }";
    scratch
        .edit("plimsoll.yaml", "events: {", "raw: {")
        .append("plimsoll.yaml", model);
    assert_eq!(scratch.held_nodes(), ["raw", "events"]);
    assert!(
        scratch.survey().departed[0]
            .advice()
            .contains("`plimsoll rename events raw`")
    );

    scratch.operations().rename("events", "raw").unwrap();
    assert!(scratch.report().is_fine());
    assert_eq!(scratch.read("out.csv"), ALL_EVENTS);
    assert_eq!(scratch.audit(), [""; 0]);
}

#[test]
fn swapped_or_shifted_names_keep_their_state() {
    for new_names in [["b", "a"], ["b", "c"]] {
        let project = |[first, second]: [&str; 2]| {
            format!(
                "{first}: {{ source: {{ file: 'x*.csv', key: id, mode: changes }} }}
                 {second}: {{ source: {{ file: 'y*.csv', key: id, mode: changes }} }}
                 out: {{ destination: {{ dataset: b, file: out.csv }}, inputs: {{ b: {{ completeness: true }} }} }}"
            )
        };
        let scratch = Scratch::new(&project(["a", "b"]));
        scratch
            .write("x.csv", "id\n1\n2\n")
            .write("y.csv", "id\n2\n3\n")
            .report();
        for file in ["x.csv", "y.csv"] {
            std::fs::remove_file(scratch.path(file)).unwrap();
        }
        assert!(!scratch.nodes(&project(new_names)).report().is_fine());
        for _ in 0..2 {
            if let Some(departure) = scratch.survey().departed.first() {
                scratch
                    .operations()
                    .rename(&departure.node, &departure.successors[0])
                    .unwrap();
            }
        }
        assert!(scratch.report().is_fine());
        assert_eq!(
            new_names.map(|name| scratch.rows(name)),
            [["1", "2"], ["2", "3"]]
        );
        assert_eq!(scratch.read("out.csv"), "id\n1\n2\n");
        assert_eq!(scratch.audit(), [""; 0]);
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
    assert_eq!(
        scratch.edit("plimsoll.yaml", "pay", "paid").held_nodes(),
        ["paid"]
    );
    scratch.operations().rename("pay", "paid").unwrap();
    assert_eq!(
        scratch
            .report()
            .jobs
            .iter()
            .map(|job| job.outcome.written)
            .collect::<Vec<_>>(),
        [0]
    );
}
