//! Listeners, which read rule results from the store or over HTTP, and derive more from them.

use plimsoll_contract::Record;
use plimsoll_graph::{Action, Pause};
use plimsoll_harness::{Opened, Scratch, block_on, example};
use plimsoll_quality::{RESULTS, listener};
use plimsoll_records::{HttpRecords, Records, Source};
use plimsoll_standin::{Fault, StandIn, TOKEN};
use serde_json::{Value, json};

/// Returns the example in which a check feeds two listeners in turn, with this `source_mode`.
fn chain(mode: &str) -> Scratch {
    let scratch = example("chain", "2026-03-01T00:00Z");
    scratch.edit("plimsoll.yaml", "mode: sync", &format!("mode: {mode}"));
    scratch
}

/// Shorthands for the tests in this file.
trait ListenerSteps {
    /// Runs, and returns how many records each listener consumed.
    fn consumed(&self) -> [u64; 2];

    fn probe(&self, node: &str) -> Value;
}

impl ListenerSteps for Scratch {
    fn consumed(&self) -> [u64; 2] {
        let jobs = self.report().jobs;
        assert_eq!(jobs.iter().find_map(|job| job.error.as_ref()), None);
        ["escalations", "accounts"].map(|name| {
            jobs.iter()
                .filter(|job| job.spec.node == name)
                .map(|job| job.outcome.read)
                .sum()
        })
    }

    fn probe(&self, node: &str) -> Value {
        let Opened {
            project,
            store,
            clock,
        } = self.open();
        listener::probe(&project, &store, &clock, node).unwrap()
    }
}

#[test]
fn a_chain_consumes_each_matching_record_once_and_retracts_all_that_a_premise_caused() {
    for mode in ["sync", "filter"] {
        let scratch = chain(mode);
        assert_eq!(scratch.consumed(), [3, 2]);
        assert_eq!(scratch.consumed(), [0, 0]);
        let at_risk = "AtRisk c1 < re_escalations_Escalate_urn:escalate:o1";
        let rest = [
            "Early o5",
            "Escalate o1 call < re_Order_Late_urn:late:o1",
            "Escalate o3 call < re_Order_Late_urn:late:o3",
            "Late o1 3",
            "Late o2 5",
            "Late o3 1",
        ];
        assert_eq!(scratch.results(), [&[at_risk][..], &rest].concat());
        // Only the last stage depends on this cell.
        scratch.edit("customers.csv", "c1,gold", "c1,basic");
        assert_eq!(scratch.consumed(), [0, 0]);
        assert_eq!(scratch.results(), rest);
        scratch
            .edit("customers.csv", "c1,basic", "c1,gold")
            .report();
        assert_eq!(scratch.results()[0], at_risk);
        scratch.edit("orders.csv", "o1,c1,250,3\n", "");
        assert_eq!(scratch.consumed(), [1, 1]);
        assert!(
            scratch
                .results()
                .iter()
                .all(|result| !result.contains("o1"))
        );
    }
}

#[test]
fn new_rules_and_filters_apply_to_what_was_consumed() {
    let scratch = chain("sync");
    scratch.report();
    scratch.edit("escalate.ttl", ">= 100", ">= 10");
    assert_eq!(scratch.consumed(), [0, 1]);
    scratch
        .edit(
            "plimsoll.yaml",
            "[Late]",
            "[Late], focus_node_instances: ['orders:o2']",
        )
        .report();
    assert_eq!(
        scratch.results()[..3],
        [
            "AtRisk c1 < re_escalations_Escalate_urn:escalate:o2",
            "Early o5",
            "Escalate o2 call < re_Order_Late_urn:late:o2"
        ]
    );
    assert_eq!(scratch.results().len(), 6);
}

#[test]
fn a_probe_moves_nothing_and_a_response_stops_at_its_limit() {
    let scratch = chain("sync");
    scratch.report();
    scratch.append(
        "plimsoll.yaml",
        "  tap: { listener: { filter: { rule_ids: [Late] }, \
         max_records: 2, page_limit: 1, include_items: true }, trigger: manual }",
    );
    let listen = || {
        let Opened {
            project,
            store,
            clock,
        } = scratch.wait(1).open();
        block_on(listener::execute(&project, &store, &clock, "tap")).unwrap()
    };
    let probed = scratch.probe("tap");
    let first = listen();
    assert_eq!(probed["record_external_ids"], first["record_external_ids"]);
    assert_eq!(first["items"][1]["properties"]["resultValue"], "5");
    assert_eq!(first["records_read"], 2);
    assert_eq!(listen()["records_read"], 1);
    assert_eq!(listen()["records_read"], 0);
    scratch.edit(
        "plimsoll.yaml",
        "}, max_records: 2, page_limit: 1, include_items: true",
        ", rule_set_versions: ['2'], focus_nodes: [x] }",
    );
    assert_eq!(scratch.probe("tap")["ruled_out_by"], "rule_set_versions");
    assert_eq!(listen().get("items"), None);
}

#[test]
fn nothing_is_skipped_silently() {
    let scratch = chain("sync");
    scratch.report();
    let add = |name: &str, options: &str| {
        scratch.append(
            "plimsoll.yaml",
            &format!("  {name}: {{ listener: {{ {options} }} }}"),
        )
    };
    assert!(
        add("a", "filter: { rule_ids: [Lat] }")
            .warnings()
            .contains("no node produces the rule `Lat`; did you mean `Late`?")
    );
    assert!(
        add("b", "filter: { rule_ids: [Late] }")
            .wait(8 * 86_400)
            .warnings()
            .contains("older than its start, and are not read")
    );
    assert!(
        add("c", "stream_id: nope")
            .error()
            .starts_with("there is no stream `nope`")
    );
    scratch.edit(
        "plimsoll.yaml",
        "stream_id: nope",
        "records_container: Nope",
    );
    assert!(scratch.error().starts_with("there is no container `Nope`"));
}

#[test]
fn chains_that_cannot_work_are_refused() {
    let error_after_edit = |file, from, to| chain("sync").edit(file, from, to).load_error();
    assert!(
        error_after_edit("plimsoll.yaml", "[Late]", "[Late, Escalate]")
            .starts_with("15: its own rules produce `Escalate`")
    );
    assert!(
        error_after_edit("plimsoll.yaml", "[Late]", "[Early]")
            .contains("names `Late`, which is none of these rules")
    );
    assert!(
        error_after_edit("late.ttl", "\"Late\"", "\"Later\"")
            .contains("which no earlier rule or stage produces; did you mean `Later`?")
    );
    assert!(
        error_after_edit("plimsoll.yaml", "source_mode: sync", "listener_id: one")
            .starts_with("18: `escalations` has the listener_id `one` too")
    );
    assert!(
        error_after_edit("plimsoll.yaml", "source_mode: sync", "page_limit: 1001")
            .starts_with("15: a page must have 1 to 1000")
    );
    let report = chain("sync")
        .edit("plimsoll.yaml", "[Late]", "[Late, AtRisk]")
        .report();
    let actions: Vec<_> = report
        .unsettled
        .iter()
        .map(|decision| &decision.action)
        .collect();
    assert_eq!(actions, [&Action::Paused(Pause::Cycle); 2]);
}

#[test]
fn each_file_of_a_folder_is_a_scheduled_listener() {
    let scratch = chain("sync");
    std::fs::create_dir(scratch.path("taps")).unwrap();
    scratch
        .append("plimsoll.yaml", "listeners: taps")
        .write("taps/notes.txt", "?");
    scratch.write(
        "taps/a.yaml",
        "\u{feff}name: Late orders\r\ndescription: All of them\r\n\
         listener_id: late\r\nlimit: 2\r\nfilter:\r\n  rule_ids: [Late]\r\n",
    );
    let read = || {
        scratch
            .report()
            .jobs
            .iter()
            .filter(|job| job.spec.node == "Late_orders")
            .map(|job| job.outcome.read)
            .collect::<Vec<_>>()
    };
    assert_eq!(read(), [2, 1]);
    scratch.edit("orders.csv", "400,0", "400,1");
    assert_eq!(read(), [0_u64; 0]);
    scratch.set_clock("2026-03-01T06:00Z");
    assert_eq!(scratch.report().jobs.len(), 1);
    scratch.write("taps/b.yml", "name: b\n\nlistener_id: late");
    assert!(
        scratch
            .load_error()
            .starts_with("3: `Late_orders` has the listener_id")
    );
}

/// Returns the chain with its listeners on a server's stream. The test writes the first stage.
fn remote(server: &StandIn, stream: &str, mode: &str) -> Scratch {
    let scratch = chain(&format!(
        "{mode}, url: '{}', token: {TOKEN}, stream_id: {stream}",
        server.url()
    ));
    server.state().streams.now_ms = scratch.clock().now().as_millisecond();
    scratch
}

/// Writes a result about an order to the server, as the first stage would.
fn post(server: &StandIn, stream: &str, order: &str, properties: Value) {
    let mut record = Record::default();
    record.space = "dataQuality".into();
    record.external_id = format!("late {order}");
    record.properties = serde_json::from_value(properties).unwrap();
    record.properties.insert(
        "focusNode".into(),
        format!("http://example.org/shop/orders/{order}").into(),
    );
    server.state().streams.now_ms += 1;
    HttpRecords::new(&server.url(), Some(TOKEN))
        .unwrap()
        .write(&Source::new(stream, "dataQuality", RESULTS), &[record])
        .unwrap();
}

/// Returns each record that the listeners have written to the server, as `rule type`.
fn written(server: &StandIn, stream: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let records = server.state().streams.records(stream);
    for record in &records {
        let fields = &record["properties"]["dataQuality"][RESULTS];
        if fields["runId"].is_string() {
            let line = format!("{} {}", fields["ruleId"], fields["resultType"]);
            lines.push(line.replace('"', ""));
        }
    }
    lines
}

#[test]
fn over_http_the_checkpoint_follows_a_write_that_may_be_repeated() {
    for (stream, mode) in [
        ("live", "sync"),
        ("live", "filter"),
        ("archive", "sync"),
        ("archive", "filter"),
    ] {
        let server = StandIn::start().unwrap();
        let scratch = remote(&server, stream, mode);
        post(&server, stream, "o1", json!({ "ruleId": "Late" }));
        // The reads and the request for the stream's type succeed. The write is then stored, but
        // not confirmed.
        let reads = if mode == "sync" { 1 } else { 2 };
        server.state().faults.extend(
            vec![Fault::None; reads + 1]
                .into_iter()
                .chain([Fault::After(500)]),
        );
        assert_eq!(scratch.error(), "the records server answered 500: injected");
        assert_eq!(written(&server, stream).len(), 1);
        assert_eq!(scratch.consumed(), [1, 1]);
        assert_eq!(scratch.consumed(), [0, 0]);
        assert_eq!(
            written(&server, stream),
            ["Escalate Inference", "AtRisk Inference"]
        );
        assert!(
            scratch
                .results()
                .contains(&"Escalate o1 call < late o1".into())
        );
    }
}

#[test]
fn an_unconfirmed_result_is_retracted_if_its_premise_goes_meanwhile() {
    let server = StandIn::start().unwrap();
    let scratch = remote(&server, "live", "sync");
    post(&server, "live", "o1", json!({ "ruleId": "Late" }));
    server
        .state()
        .faults
        .extend([Fault::None, Fault::None, Fault::After(500)]);
    scratch.error();
    post(
        &server,
        "live",
        "o1",
        json!({ "ruleId": "Late", "resultType": "Retraction" }),
    );
    post(&server, "live", "o3", json!({ "ruleId": "Late" }));
    scratch.report();
    assert_eq!(
        written(&server, "live"),
        ["Escalate Inference", "Escalate Retraction"]
    );
    server.state().streams.delete("dataQuality", "late o3");
    scratch.report();
    assert_eq!(written(&server, "live"), ["Escalate Retraction"; 2]);

    post(&server, "live", "o4", json!({}));
    post(&server, "live", "o9", json!({ "ruleId": "Late" }));
    let warnings = scratch
        .edit("plimsoll.yaml", "[Late]", "[]")
        .edit("plimsoll.yaml", "  accounts:\n    listener", "  # ")
        .warnings();
    assert!(
        warnings.contains("such as `late o4`, for lack of a `ruleId`")
            && warnings.contains("targets 1 of the focus nodes"),
        "{warnings}"
    );
    server.state().streams.epoch += 1;
    assert!(scratch.error().ends_with("change `initialize_cursor`"));
    scratch.edit(
        "plimsoll.yaml",
        "mode: sync",
        "mode: sync, initialize_cursor: 1d-ago",
    );
    assert!(scratch.report().is_success());
}

#[test]
fn a_result_is_known_by_its_id_whatever_becomes_of_its_focus_its_node_or_its_version() {
    let scratch = chain("sync");
    let at_risk = || {
        let mut results = scratch.results();
        results.retain(|result| result.starts_with("AtRisk"));
        results
    };
    scratch
        .append("customers.csv", "c3,gold\nc4,gold")
        .consumed();
    for (from, to) in [("c1", "c3"), ("c3", "c4"), ("c4", "c1")] {
        scratch
            .edit("orders.csv", &format!("o1,{from}"), &format!("o1,{to}"))
            .consumed();
        assert_eq!(
            at_risk(),
            [format!(
                "AtRisk {to} < re_escalations_Escalate_urn:escalate:o1"
            )]
        );
        assert_eq!(
            scratch
                .records()
                .iter()
                .filter(|record| record.external_id.contains("AtRisk"))
                .count(),
            1
        );
    }
    let before = scratch.results();
    scratch
        .edit("plimsoll.yaml", "  late:", "  renamed:")
        .operations()
        .rename("late", "renamed")
        .unwrap();
    scratch.consumed();
    assert_eq!(scratch.results(), before);

    scratch
        .edit(
            "plimsoll.yaml",
            "[Late]",
            "[Late], rule_set_versions: ['1.0']",
        )
        .consumed();
    assert_eq!(scratch.results(), before);
    scratch.edit(
        "plimsoll.yaml",
        "late.ttl",
        "late.ttl, rule_set_version: '2'",
    );
    assert_eq!(scratch.consumed()[0], 0);
    assert!(at_risk().is_empty());
}

#[test]
fn removing_a_rule_retracts_all_that_it_caused() {
    let scratch = chain("sync");
    scratch.consumed();
    let shapes = scratch.read("late.ttl");
    let last_prefix = shapes.rfind("@prefix").unwrap();
    let prefixes_end = last_prefix + shapes[last_prefix..].find('\n').unwrap();
    let prefixes = &shapes[..prefixes_end];
    scratch.write(
        "late.ttl",
        format!("{prefixes}[] sh:targetClass ex:Order ."),
    );
    scratch
        .edit("escalate.ttl", "dqs:dependsOn \"Late\" ;", "")
        .consumed();
    assert_eq!(scratch.results(), [""; 0]);
}

#[test]
fn one_id_for_two_focus_nodes_fails_the_job_whenever_the_second_comes() {
    for comes_later in [false, true] {
        let scratch = Scratch::new(
            "orders: { source: { file: orders.csv, key: id, class: Order } }
             late: { check: { dataset: orders, shapes: rules.ttl } }",
        );
        scratch.write("orders.csv", "id,customer\no1,c1\n").rules(
            "[] sh:targetClass :Order ; sh:rule [ a sh:SPARQLRule ; \
             sh:construct \"\"\"CONSTRUCT { ?r a dqs:RuleEngineResult ; dqs:focusNode $this ; \
             dqs:ruleId 'Late' }
             WHERE { $this :customer ?c BIND(IRI(CONCAT('urn:late:', ?c)) AS ?r) }\"\"\" ] .",
        );
        assert!(!comes_later || scratch.report().is_success());
        let error = scratch.append("orders.csv", "o2,c1").error();
        assert!(
            error.contains("`re_Order_Late_urn:late:c1` is about")
                && error.contains("another node too"),
            "{error}"
        );
    }
}

#[test]
fn a_renamed_check_is_held_and_then_retracts_what_it_published_under_its_old_name() {
    for is_carried_over in [true, false] {
        let scratch = chain("sync");
        scratch.consumed();
        let before = scratch.results();
        assert!(!before.is_empty());
        scratch.edit("plimsoll.yaml", "  late:", "  timing:");
        let header = scratch
            .read("orders.csv")
            .lines()
            .next()
            .unwrap()
            .to_owned();
        scratch.edit(
            "plimsoll.yaml",
            "file: orders.csv",
            "file: orders.csv, max_deletions: 100%",
        );
        scratch.write("orders.csv", header + "\n");
        assert!(!scratch.report().is_success());
        assert_eq!(scratch.results(), before);

        if is_carried_over {
            scratch.operations().rename("late", "timing").unwrap();
        } else {
            assert!(scratch.operations().drop_node("late").unwrap().retracted > 0);
        }
        scratch.consumed();
        assert_eq!(scratch.results(), [""; 0]);
    }
}
