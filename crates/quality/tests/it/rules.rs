//! Inference rules (`sh:rule`) in a check: their results, their causes and their retraction.

use std::collections::BTreeMap;

use plimsoll_harness::{PREFIXES, Scratch};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NODES: &str = "customers: { source: { file: customers.csv, key: id, class: Customer, \
    columns: { vip: integer } } }
    orders: { source: { file: orders.csv, key: id, class: Order, \
        columns: { customer: { ref: customers }, late: integer } } }
    q: { check: { dataset: orders, shapes: rules.ttl, rule_set_id: s } }";

/// Returns a SPARQL rule on orders, in Turtle.
///
/// `about` is the focus node of its result, and `more` is the rest of its template.
fn rule(id: &str, options: &str, about: &str, more: &str, pattern: &str) -> String {
    format!(
        "[] sh:targetClass :Order ; sh:rule [ a sh:SPARQLRule ; dqs:ruleId '{id}' ; \
         {options} ; sh:construct \"\"\"
        CONSTRUCT {{ ?r a dqs:RuleEngineResult ; dqs:focusNode {about} ; dqs:ruleId '{id}' ; \
            {more} }}
        WHERE {{ {pattern} BIND(IRI(CONCAT('urn:{id}:', STRAFTER(STR({about}), \
            '/'))) AS ?r) }}\"\"\" ] .\n"
    )
}

fn late() -> String {
    rule(
        "Late",
        "sh:order 1",
        "$this",
        "dqs:resultValue ?n",
        "$this :late ?n FILTER(?n > 0)",
    )
}

fn escalate() -> String {
    rule(
        "Escalate",
        "sh:order 3 ; dqs:dependsOn 'Late'",
        "?o",
        "dqs:causedBy ?up",
        "?up a dqs:RuleEngineResult ; dqs:focusNode ?o ; dqs:ruleId 'Late' . ?o a :Order .",
    )
}

fn shop(rules: &str) -> Scratch {
    let scratch = Scratch::new(NODES);
    scratch
        .write("customers.csv", "id,vip\nc1,1\nc2,0\n")
        .write(
            "orders.csv",
            "id,customer,late\no1,c1,2\no2,c1,0\no3,c2,1\n",
        )
        .rules(rules);
    scratch
}

#[test]
fn results_are_recorded_once_with_their_causes_and_retracted_with_their_premise() {
    let scratch = shop(&(escalate() + &late()));
    scratch.report();
    assert_eq!(
        scratch.results(),
        [
            "Escalate o1 < re_s_Late_urn:Late:o1",
            "Escalate o3 < re_s_Late_urn:Late:o3",
            "Late o1 2",
            "Late o3 1"
        ]
    );
    scratch
        .append(
            "rules.ttl",
            "[] sh:targetClass :Order ; sh:property [ sh:path :late ; sh:minCount 1 ] .",
        )
        .report();
    assert_eq!(scratch.record_history().len(), 4);
    scratch.edit("orders.csv", "o1,c1,2", "o1,c1,0");
    assert_eq!(scratch.validated("q"), 1);
    scratch.edit("orders.csv", "o3,c2,1", "o3,c2,4").report();
    assert_eq!(
        scratch.results(),
        ["Escalate o3 < re_s_Late_urn:Late:o3", "Late o3 4"]
    );
    assert_eq!(scratch.record_history().len(), 7);
}

#[test]
fn a_rule_without_this_follows_changes_through_groups_and_minus() {
    let count = "{ SELECT ?o (COUNT(?other) AS ?n) { ?o a :Order ; \
        :customer ?c . ?other :customer ?c } GROUP BY ?o } MINUS { ?o :late 0 }";
    let scratch = shop(&rule(
        "Peers",
        "sh:order 1",
        "?o",
        "dqs:resultValue ?n",
        count,
    ));
    scratch.report();
    scratch.append("orders.csv", "o4,c2,1");
    assert_eq!(scratch.validated("q"), 2);
    assert_eq!(
        scratch.results(),
        ["Peers o1 2", "Peers o3 2", "Peers o4 2"]
    );
}

#[test]
fn constraints_see_what_rules_infer() {
    let scratch = shop(
        "[] sh:targetClass :Customer ; sh:rule [ a sh:TripleRule ; sh:subject sh:this ; \
         sh:predicate rdf:type ; sh:object :Vip ; sh:condition [ sh:path :vip ; sh:hasValue 1 ] ] .
        [] sh:targetClass :Order ; sh:property [ sh:path :customer ; sh:class :Vip ] ."
            .replace(
                "rdf:type",
                "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>",
            )
            .as_str(),
    );
    scratch.report();
    assert_eq!(scratch.finding_lines("q"), ["o3 customer Class c2"]);
    scratch.edit("customers.csv", "c2,0", "c2,1");
    assert_eq!(scratch.validated("q"), 1);
    assert_eq!(scratch.finding_lines("q").len(), 0);
}

#[test]
fn uniqueness_writes_results_if_asked_and_a_long_id_is_hashed() {
    let scratch = shop(
        "[] sh:targetClass :Order ; dqs:unique [ dqs:property :customer ; dqs:ruleId 'One' ] .",
    );
    scratch
        .edit(
            "plimsoll.yaml",
            "rule_set_id: s",
            "rule_set_id: s, uniqueness_results: true",
        )
        .edit("orders.csv", "o2", &"x".repeat(300))
        .report();
    let ids: Vec<_> = scratch
        .records()
        .into_iter()
        .map(|record| record.external_id)
        .filter(|id| id.starts_with("re_"))
        .collect();
    assert_eq!(
        ids,
        [
            "re_s_One_urn:t:orders_o1".to_owned(),
            format!("re_s_One_urn:t:orders_{}_6243a47740e49d39", "x".repeat(217))
        ]
    );
    scratch.edit("orders.csv", "o1,c1", "o1,c3").report();
    assert!(scratch.results().is_empty());
}

#[test]
fn rules_that_cannot_work_are_refused_with_their_location() {
    let cases = [
        (
            escalate(),
            "rules.ttl:2: dqs:dependsOn names `Late`, which is not a rule of these shapes",
        ),
        (
            escalate() + &late().replace("order 1", "order 3"),
            "names `Late`, which does not run first",
        ),
        (
            escalate() + &late().replace("order 1", "order 1 ; dqs:dependsOn 'Escalate'"),
            "which makes a cycle",
        ),
        (
            late().replace("dqs:focusNode $this ;", ""),
            "constructs a result without a dqs:focusNode",
        ),
        (
            late().replace("$this ; dqs:ruleId 'Late'", "$this"),
            "constructs a result without a dqs:ruleId",
        ),
        (
            rule("A", "", "?c", "", "?o :customer ?c ."),
            "does not say which variable is its shape's target",
        ),
    ];
    for (rules, expected) in cases {
        let error = shop(&rules).load_error();
        assert!(error.contains(expected), "{error}");
    }
    // Of two rows that fail, either partition may be first.
    let late = || late().replace("?n > 0", "?n > 1");
    let cases = [
        (
            late().replace("dqs:focusNode $this", "dqs:focusNode ?unbound"),
            "the result <urn:Late:o1> has no dqs:focusNode",
        ),
        (
            late().replace("dqs:resultValue ?n", "dqs:resultValue ?n, 7"),
            "has two values of dqs:resultValue",
        ),
        (
            late().replace("dqs:resultValue ?n", "dqs:causedBy $this"),
            "is caused by `urn:t:orders/o1`, which is not a result",
        ),
    ];
    for (rules, expected) in cases {
        let error = shop(&rules).error();
        assert!(error.contains(expected), "{error}");
    }
}

/// Returns a project whose rules depend on each other in every way. Several rows give results
/// about one neighbour, and rules read other rows' results, within a stage and across two.
fn tangle() -> Scratch {
    let sibling = "$this :customer ?c . ?other :customer ?c . ?up dqs:focusNode ?other ; \
        dqs:ruleId 'Late' FILTER(?other != $this)";
    let scratch = shop(
        &(late()
            + &rule(
                "Sibling",
                "sh:order 2",
                "$this",
                "dqs:causedBy ?up",
                sibling,
            )
            + &rule(
                "Owes",
                "sh:order 2",
                "?c",
                "dqs:resultValue ?n",
                "?o a :Order ; :customer ?c ; :late ?n FILTER(?n > 1)",
            )),
    );
    let second = rule(
        "Both",
        "sh:order 1",
        "$this",
        "dqs:causedBy ?a, ?b",
        "?a dqs:focusNode $this ; dqs:ruleId 'Sibling' . $this :customer ?c . ?c :vip 1 . \
         ?b dqs:focusNode ?c .",
    ) + &rule(
        "Any",
        "sh:order 2",
        "?c",
        "dqs:causedBy ?up",
        "?up dqs:focusNode $this ; dqs:ruleId 'Both' . $this :customer ?c .",
    );
    scratch
        .write("second.ttl", PREFIXES.to_owned() + &second)
        .append(
            "plimsoll.yaml",
            "  l: { listener: { shapes: second.ttl, max_records: 3 } }",
        );
    scratch
}

/// The cells of an order, other than its key.
#[derive(Clone, Copy, Debug)]
struct OrderRow {
    customer: u8,
    days_late: u8,
}

/// The changes between two runs.
#[derive(Clone, Debug)]
struct Round {
    /// The keys of orders, each with its new row, or `None` to delete it.
    changes: Vec<(u8, Option<OrderRow>)>,
    /// Whether each of the two customers is a VIP.
    vips: [bool; 2],
}

fn random_round() -> impl Strategy<Value = Round> {
    let row = (0..2_u8, 0..4_u8).prop_map(|(customer, days_late)| OrderRow {
        customer,
        days_late,
    });
    let change = (0..5_u8, prop::option::weighted(0.8, row));
    let changes = prop::collection::vec(change, 1..5);
    (changes, any::<[bool; 2]>()).prop_map(|(changes, vips)| Round { changes, vips })
}

fn write_tables(scratch: &Scratch, orders: &BTreeMap<u8, OrderRow>, vips: [bool; 2]) {
    let mut csv = String::from("id,customer,late\n");
    for (id, row) in orders {
        csv += &format!("o{id},c{},{}\n", row.customer, row.days_late);
    }
    scratch.write("orders.csv", csv);

    let mut csv = String::from("id,vip\n");
    for (id, is_vip) in vips.into_iter().enumerate() {
        csv += &format!("c{id},{}\n", u8::from(is_vip));
    }
    scratch.write("customers.csv", csv);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 60,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_history_ends_with_the_results_of_a_fresh_run(
        rounds in prop::collection::vec(random_round(), 2..7),
    ) {
        let incremental = tangle();
        let fresh = tangle();
        let mut orders = BTreeMap::new();
        for round in rounds {
            for (id, row) in round.changes {
                match row {
                    Some(row) => orders.insert(id, row),
                    None => orders.remove(&id),
                };
            }
            write_tables(&incremental, &orders, round.vips);
            write_tables(&fresh, &orders, round.vips);
            let jobs = incremental.report().jobs;
            prop_assert_eq!(jobs.into_iter().find_map(|job| job.error), None);
        }
        fresh.report();
        prop_assert_eq!(incremental.results(), fresh.results());
    }
}
