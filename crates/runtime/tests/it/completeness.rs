//! How far datasets are complete, and what that holds back.

use plimsoll_contract::{Control, Timestamp};
use plimsoll_harness::Scratch;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// `slow` runs only when it is asked to. `options` are the model's, and `hold` those of the export's input.
fn joined(options: &str, hold: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "fast: {{ source: {{ file: fast.csv, key: id }} }}
        slow: {{ source: {{ file: slow.csv, key: id }}, trigger: manual }}
        all: {{ model: {{ sql: 'SELECT * FROM fast UNION ALL SELECT * FROM slow', key: id }}, {options} }}
        out: {{ destination: {{ dataset: all, file: out.csv }}, inputs: {{ all: {{ {hold} }} }} }}"
    ));
    scratch
        .write("fast.csv", "id,n\na,1\nb,1\n")
        .write("slow.csv", "id,n\nz,1\n")
        .wait(999)
        .control("slow", Control::Request)
        .report();
    scratch
}

/// Shorthands for the tests in this file.
trait CompletenessSteps {
    fn complete(&self, node: &str) -> Option<i64>;

    fn sent(&self) -> String;
}

impl CompletenessSteps for Scratch {
    fn complete(&self, node: &str) -> Option<i64> {
        self.survey()
            .decision(node)?
            .completeness
            .as_ref()?
            .time()
            .map(Timestamp::as_second)
    }

    fn sent(&self) -> String {
        self.report();
        Vec::from_iter(self.read("out.csv").lines().skip(1)).join(" ")
    }
}

#[test]
fn what_was_sent_stands_while_a_later_state_is_held() {
    let scratch = joined("", "completeness: true");
    assert_eq!(
        scratch.write("fast.csv", "id,n\na,2\nc,1\n").sent(),
        "a,1 b,1 z,1"
    );
    // Each of these makes the export read everything again.
    for round in 3..16 {
        scratch
            .write("fast.csv", format!("id,n\na,{round}\nc,1\n"))
            .write("out.csv", "");
        assert_eq!(scratch.sent(), "a,1 b,1 z,1");
    }
    assert_eq!(
        scratch.control("slow", Control::Request).sent(),
        "a,15 c,1 z,1"
    );
}

#[test]
fn why_names_the_origin_that_rows_are_held_for_and_one_that_never_counts_is_refused() {
    let scratch = joined("", "completeness: [slow]");
    scratch.append("fast.csv", "c,1").report();
    let plan = scratch.survey();
    let why = plimsoll_graph::why(&plan.dag, &plan.state, &plan.decisions, "out").unwrap();
    assert_eq!(
        [why.cause, why.remedy],
        [
            "out holds back the latest changes of all, until slow is complete through them",
            "plimsoll sync slow"
        ]
    );
    assert_eq!(
        scratch
            .edit(
                "plimsoll.yaml",
                "key: id },  }",
                "key: id }, exclude_completeness: [slow] }"
            )
            .load_error(),
        "7: `slow` is excluded from the completeness of `all`, so no row would ever go out"
    );
}

#[test]
fn a_state_that_was_overtaken_while_held_never_goes_out() {
    let scratch = joined("", "completeness: true");
    scratch.edit(
        "plimsoll.yaml",
        "trigger: manual",
        "trigger: manual, settling_lag: 90 seconds",
    );
    scratch.write("fast.csv", "id,n\na,2\nb,2\n").report();
    scratch.write("fast.csv", "id,n\na,3\nb,2\n").report();
    assert_eq!(
        scratch.control("slow", Control::Request).sent(),
        "a,1 b,2 z,1"
    );
    assert_eq!(
        scratch.control("slow", Control::Request).sent(),
        "a,3 b,2 z,1"
    );
}

#[test]
fn options_choose_what_counts() {
    let cases = [
        ("", "completeness: [fast]", Some(1060), true),
        ("", "completeness: [fast, slow]", Some(1060), false),
        ("", "initial_completeness: [slow]", Some(1060), true),
        (
            "exclude_completeness: [slow]",
            "completeness: true",
            Some(1180),
            true,
        ),
        (
            "include_completeness: [fast]",
            "completeness: true",
            Some(1180),
            true,
        ),
        (
            "include_completeness: [fast, slow], exclude_completeness: fast",
            "completeness: true",
            Some(1060),
            false,
        ),
        (
            "exclude_completeness: [fast, slow]",
            "completeness: true",
            Some(1120),
            true,
        ),
    ];
    for (options, hold, complete, goes_out) in cases {
        let scratch = joined(options, hold);
        assert_eq!(
            scratch.append("fast.csv", "c,1").sent().contains("c,1"),
            goes_out,
            "{options} {hold}"
        );
        assert_eq!(
            (scratch.run().len(), scratch.complete("all")),
            (0, complete),
            "{options} {hold}"
        );
    }
}

#[test]
fn excluding_one_way_to_an_origin_leaves_the_others() {
    let scratch = joined("", "");
    scratch.append("plimsoll.yaml", "  m: { model: { sql: 'SELECT id FROM slow JOIN \"all\" USING (id)', key: id }, exclude_completeness: [all] }").report();
    assert_eq!(scratch.complete("m"), scratch.complete("slow"));
}

#[test]
fn a_held_row_is_withdrawn_only_if_it_fails_new_rules() {
    let scratch = joined("", "completeness: true");
    scratch
        .edit(
            "plimsoll.yaml",
            "slow', key: id",
            "slow', key: id, class: A",
        )
        .edit(
            "plimsoll.yaml",
            "true",
            "true, gate: { check: q, on_failure: quarantine }",
        );
    scratch
        .append(
            "plimsoll.yaml",
            "  q: { check: { dataset: all, shapes: rules.ttl } }",
        )
        .rules("[] sh:targetClass :A ; sh:property [ sh:path :n ; sh:maxInclusive 10 ] .")
        .report();
    assert_eq!(
        scratch.write("fast.csv", "id,n\na,11\nb,2\n").sent(),
        "a,1 b,1 z,1"
    );
    assert_eq!(scratch.edit("rules.ttl", "10", "5").sent(), "b,1 z,1");
}

#[test]
fn initial_completeness_yields_nothing_until_there_is_a_value() {
    let scratch = Scratch::new(
        "api: { command: { run: [cat, '{stream}.csv'], streams: [a, b], output: { key: id } } }
        out: { destination: { dataset: api, file: out.csv }, inputs: { api: { initial_completeness: [api] } } }",
    );
    assert_eq!(
        (
            scratch.write("a.csv", "id\n1\n").sent().as_str(),
            scratch.complete("api")
        ),
        ("", None)
    );
    assert_eq!(
        (
            scratch.write("b.csv", "id\n2\n").sent().as_str(),
            scratch.complete("api")
        ),
        ("1 2", Some(120))
    );
}

#[test]
fn a_query_can_ask_how_complete_its_inputs_are() {
    let scratch = joined("", "");
    scratch
        .append(
            "plimsoll.yaml",
            "  m: { model: { sql: \"SELECT completeness('all') k, completeness('all', 'fast')\", key: k } }",
        )
        .report();
    assert_eq!(
        scratch.rows("m"),
        ["1970-01-01T00:17:40Z,1970-01-01T00:18:40Z"]
    );
    assert!(
        scratch
            .edit("plimsoll.yaml", "'fast')", "'out')")
            .error()
            .ends_with("out is not upstream of all")
    );
}

const CHAIN: &str = "
    a: { source: { file: a.csv, key: id }, partition: { by: hour, column: at } }
    b: { source: { file: b.csv, key: id }, trigger: manual, settling_lag: 2 minutes }
    hours: { model: { sql: 'SELECT id FROM a', key: id }, partition: { by: hour }, inputs: { a: { invalidate: { cooldown: 10 minutes } } } }
    both: { model: { sql: 'SELECT id FROM hours UNION SELECT id FROM b', key: id }, inputs: { b: { invalidate: { cooldown: 5 minutes } } } }
    only_a: { model: { sql: 'SELECT id FROM both', key: id }, exclude_completeness: [b] }
    held: { model: { sql: 'SELECT id FROM both', key: id }, inputs: { both: { completeness: true } } }";

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(6), failure_persistence: None, max_shrink_iters: 60, ..ProptestConfig::default() })]

    #[test]
    fn completeness_never_exceeds_that_of_a_counted_input_or_passes_a_missing_row(steps in prop::collection::vec((0..8_u8, 0..1500_i64), 8..20)) {
        let (scratch, mut written) = (Scratch::new(CHAIN), Vec::new());
        scratch.write("a.csv", "id,at\nfirst,1970-01-01\n").write("b.csv", "id,at\n").control("b", Control::Request).report();
        for (n, (step, pause)) in steps.into_iter().enumerate() {
            let now = scratch.wait(pause).clock().now();
            match step {
                0..=3 => {
                    let origin = if step == 3 { "b" } else { "a" };
                    scratch.append(&format!("{origin}.csv"), &format!("r{n},{}", if step == 0 { Timestamp::UNIX_EPOCH } else { now }));
                    written.push((origin, now, format!("r{n}")));
                }
                4 | 5 => drop(scratch.control("b", Control::Request)),
                _ => drop(scratch.control("hours", if step == 6 { Control::Pause } else { Control::Resume })),
            }
            scratch.report();
            let plan = scratch.survey();
            let of = |node: &str| plan.decision(node).unwrap().completeness.clone().unwrap();
            for node in plan.dag.nodes() {
                for input in &node.inputs {
                    for (origin, time) in of(&input.dataset).origins().filter(|(origin, _)| (node.name.as_str(), *origin) != ("only_a", "b")) {
                        prop_assert!(of(&node.name).time() <= time, "{} is past {} of {}", node.name, origin, input.dataset);
                    }
                }
                let rows = scratch.rows(&node.name);
                // A held row counts from its `as_of`, which may be later than when it was written.
                if node.name == "held" {
                    prop_assert!(rows == scratch.rows("both") || of("held").origins().all(|(_, time)| time <= of("both").time()));
                    continue;
                }
for (_, _, id) in written.iter().filter(|(origin, at, _)| Some(*at) < of(&node.name).time_of(origin)) {
                    prop_assert!(rows.iter().any(|row| row.split(',').next() == Some(id)), "{} lacks {}", node.name, id);
                }
            }
        }
    }
}
