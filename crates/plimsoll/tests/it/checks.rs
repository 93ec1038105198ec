use std::collections::{BTreeMap, BTreeSet};

use plimsoll::rdf::{MemoryGraph, Source};
use plimsoll::shacl::Shapes;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;

use crate::{PREFIXES, Scratch, shop};

const ONE_TABLE: &str = "rows: { source: { file: in.csv, key: id, class: Row } }\nquality: { check: { dataset: rows, shapes: rules.ttl } }";

#[test]
fn an_inferred_type_stays_and_a_cell_that_does_not_fit_is_a_finding() {
    let scratch = Scratch::new(ONE_TABLE);
    scratch.rules(
        "[] sh:targetClass :Row ; sh:property [ sh:path :unit%20count ; sh:datatype xsd:integer ], [ sh:path :zip ; sh:datatype xsd:string ],
         [ sh:path :at ; sh:datatype xsd:dateTime ], [ sh:path :ok ; sh:hasValue true ] .",
    );
    let header = "id,unit count,zip,at,ok\n";
    assert_eq!(
        scratch.write("in.csv", format!("{header}a 1,1,0150,2026-01-01 10:00,TRUE\n")).run(),
        ["quality completed", "rows completed"]
    );
    scratch.write("in.csv", format!("{header}a 1,many,5003,2026-01-01 25:00,true\n")).run();
    assert_eq!(
        scratch.brief("quality"),
        ["a 1 unit count Datatype many", "a 1 at Datatype 2026-01-01 25:00"]
    );
    assert_eq!(scratch.findings("quality")[0].1.focus_node, "<urn:t:rows/a%201>");
}

#[test]
fn a_type_is_inferred_again_when_its_declaration_goes_or_nulls_change() {
    for mode in ["snapshot", "changes"] {
        let nodes =
            |options: &str| ONE_TABLE.replace("key: id", &format!("key: id, mode: {mode}, {options}"));
        for (before, after) in [("nulls: NA, columns: { v: text }", "nulls: NA"), ("nulls: []", "nulls: NA")]
        {
            let scratch = Scratch::new(&nodes(before));
            scratch.rules("[] sh:targetClass :Row ; sh:name 'sign' ; sh:sparql [ sh:select 'SELECT $this { $this :v ?v FILTER (?v < 0) }' ] .");
            scratch.write("in.csv", "id,v\na,NA\nb,-5\n").run();
            scratch.nodes(&nodes(after)).run();
            assert_eq!(scratch.brief("quality"), ["b sign b"], "{mode}, from {before}");
        }
    }
}

#[test]
fn a_finding_keeps_its_first_seen_while_it_stands() {
    let shop = shop("warn");
    shop.run();
    shop.write("orders.csv", "id,customer,total\no1,c7,1\no2,c2,5\n").run();
    let seen: Vec<_> = shop
        .findings("quality")
        .into_iter()
        .map(|(key, finding)| (key, finding.first_seen.as_second()))
        .collect();
    assert_eq!(seen, [("o1".into(), 120), ("o2".into(), 60)]);
}

#[test]
fn rules_that_could_pass_rows_by_accident_get_a_warning() {
    let cases = [
        (
            "[] sh:targetClass :Ordre .",
            "rules.ttl:3: sh:targetClass names :Ordre, which nothing is an instance of",
        ),
        (":U a sh:NodeShape .", "rules.ttl:3: :U has no target, and no shape names it"),
        (":S :minCount 1 .", "rules.ttl:3: :minCount of :S has no effect; did you mean sh:minCount?"),
        (
            ":S sh:property [ sh:path :postcode ] .",
            "the shapes name `postcode`, which is no column of orders",
        ),
        (
            ":S sh:property [ sh:path :low ; sh:lessThan :total ] .",
            "`low` was inferred to be text, so its values are compared as text; declare its type",
        ),
        (
            ":S sh:in () ; sh:severity :Critical .",
            "findings of severity Critical hold no row back; only sh:Violation does",
        ),
    ];
    let shop = shop("warn");
    shop.write("customers.csv", "id,postcode\nc1,0150\n")
        .write("orders.csv", "id,customer,low,total\no1,c1,NA,NB\n");
    for (rule, expected) in cases {
        let report = shop
            .rules(&format!(":S sh:targetClass :Order ; sh:property [ sh:path :customer ] .\n{rule}"))
            .report();
        let warnings = &report.jobs.iter().find(|job| job.spec.node == "quality").unwrap().outcome.warnings;
        assert!(warnings.len() == 1 && warnings[0].ends_with(expected), "{warnings:?}");
    }
}

#[test]
fn a_row_without_a_target_or_a_rule_that_lost_its_column_fails_the_check() {
    let scratch = Scratch::new(ONE_TABLE);
    scratch.write("in.csv", "id,Status\na,open\nb,\n");
    assert!(
        scratch
            .rules("[] sh:targetSubjectsOf :Status .")
            .error()
            .starts_with("rows has rows that no shape targets, such as `b`")
    );
    let error = scratch.rules("[] sh:targetClass :Row ; sh:path :status ; sh:in () .").error();
    assert_eq!(error, "the shapes name `status`, which is no column of rows; did you mean `Status`?");
}

#[test]
fn a_target_node_that_is_missing_is_validated_too() {
    let shop = shop("block");
    shop.rules("[] sh:targetClass :Order . [] sh:targetNode <urn:t:orders/o1>, <urn:t:orders/o9> ; sh:class :Order ; sh:name 'exists' .").run();
    assert_eq!(shop.brief("quality"), ["o9 exists o9"]);
    assert!(!shop.path("out.csv").exists());
}

#[test]
fn going_back_from_a_value_reaches_every_dataset_whatever_others_declare() {
    let scratch = Scratch::new(&format!(
        "{ONE_TABLE}
         banned: {{ source: {{ file: banned.csv, key: email }} }}
         notes: {{ source: {{ file: in.csv, key: id, columns: {{ email: {{ ref: banned }} }} }} }}"
    ));
    scratch.write("in.csv", "id,email\na,bad\nb,good\n").write("banned.csv", "email\nbad\n");
    scratch.rules("[] sh:targetClass :Row ; sh:path (:email [ sh:inversePath :email ]) ; sh:maxCount 1 ; sh:name 'banned' .").run();
    assert_eq!(scratch.brief("quality"), ["a banned"]);
}

#[test]
fn a_row_answers_for_the_values_that_target_objects_of_selects() {
    let shop = shop("quarantine");
    shop.rules("[] sh:targetObjectsOf :customer ; sh:class :Customer ; sh:name 'known' .").run();
    assert_eq!(shop.brief("quality"), ["o2 known c2"]);
}

#[test]
fn a_change_revalidates_only_the_rows_that_asked_about_it() {
    let shop = shop("quarantine");
    let validated = |name: &str, content: &str| {
        let jobs = shop.write(name, content).report().jobs;
        jobs.iter().find(|job| job.spec.node == "quality").unwrap().outcome.read
    };
    assert_eq!(validated("customers.csv", "id\nc1\n"), 3);
    assert_eq!(validated("customers.csv", "id\nc1\nc2\n"), 1);
    assert_eq!(validated("customers.csv", "id\nc1\nc2\nc3\n"), 0);
    assert_eq!(validated("customers.csv", "id\nc2\nc3\n"), 2);
    assert_eq!(validated("orders.csv", "id,customer,total\no1,c3,1.50\no2,c2,2\n"), 1);
    assert!(shop.brief("quality").is_empty());
    // A new column may be one that the shapes name.
    assert_eq!(validated("customers.csv", "id,kind\nc2,\nc3,\n"), 2);
}

#[test]
fn a_verdict_that_flips_behind_a_quarantine_reaches_a_check_that_reads_through_it() {
    let shop = shop("warn");
    let vetted = "\n  vetting: { check: { dataset: customers, shapes: vetting.ttl } }\n  export:";
    let gated =
        "shapes: rules.ttl }, inputs: { customers: { gate: { check: vetting, on_failure: quarantine } } }";
    shop.write(
        "plimsoll.yaml",
        shop.read("plimsoll.yaml").replace("\n  export:", vetted).replace("shapes: rules.ttl }", gated),
    );
    shop.write("vetting.ttl", format!("{PREFIXES} [] sh:targetClass :Customer .")).run();
    assert_eq!(shop.brief("quality").len(), 2);
    shop.write("vetting.ttl", format!("{PREFIXES} [] sh:targetClass :Customer ; sh:in () .")).run();
    assert_eq!(shop.brief("quality").len(), 4);
}

#[test]
fn fixing_one_duplicate_clears_its_twin_and_touches_no_other_row() {
    let scratch = Scratch::new(ONE_TABLE);
    scratch.rules("@prefix dqs: <http://purl.org/cognite/dqs#> . [] sh:targetClass :Row ; dqs:uniquenessConstraint [ dqs:property :tag ] .");
    scratch.write("in.csv", "id,tag\na,x\nb,x\nc,y\n").run();
    assert_eq!(scratch.brief("quality"), ["a unique_tag x", "b unique_tag x"]);
    assert_eq!(scratch.write("in.csv", "id,tag\na,x\nb,z\nc,y\n").report().jobs[1].outcome.read, 2);
    assert!(scratch.brief("quality").is_empty());
}

#[test]
fn shapes_that_ask_the_time_judge_every_row_at_one_time() {
    let scratch = Scratch::new(ONE_TABLE);
    scratch.rules("[] sh:targetClass :Row ; sh:name 'late' ; sh:sparql [ sh:select 'SELECT $this { $this :due ?due FILTER (MINUTES(NOW()) > ?due) }' ] .");
    scratch.write("in.csv", "id,due\na,1\n").run();
    scratch.write("in.csv", "id,due\na,1\nb,9\n").run();
    assert_eq!(scratch.brief("quality"), ["a late a"]);
}

#[test]
fn context_is_what_the_shapes_can_reach() {
    let shop = shop("warn");
    let inputs = |rules: &str| {
        Vec::from_iter(
            shop.rules(rules)
                .open()
                .0
                .dag()
                .node("quality")
                .unwrap()
                .upstream()
                .into_iter()
                .map(String::from),
        )
    };
    assert_eq!(
        inputs("[] sh:targetClass :Order ; sh:path :total . [] sh:targetClass :Other ; sh:path :customer ."),
        ["orders"]
    );
    assert_eq!(inputs("[] sh:targetClass :Order ; sh:node [ sh:path :customer ] ."), ["customers", "orders"]);
    assert_eq!(
        inputs("[] sh:targetClass :Order ; sh:path (:total [ sh:inversePath :limit ]) ."),
        ["customers", "orders"]
    );
}

const CONSTRAINTS: &[&str] = &[
    "sh:property [ sh:path :owner ; sh:class :B ]",
    "sh:property [ sh:path (:owner :n) ; sh:minCount 1 ; sh:lessThan :n ]",
    "sh:property [ sh:path [ sh:inversePath :item ] ; sh:maxCount 1 ]",
    "sh:property [ sh:path [ sh:inversePath :parent ] ; sh:minCount 1 ]",
    "sh:property [ sh:path ([ sh:oneOrMorePath :parent ] :n) ; sh:maxInclusive 1 ]",
    "sh:property [ sh:path (:n [ sh:inversePath :n ]) ; sh:class :A ]",
    "sh:property [ sh:path :parent ; sh:node :S ]",
    "sh:closed true ; sh:ignoredProperties (:id :n)",
    "sh:uniqueValuesFor :n",
    "<http://purl.org/cognite/dqs#unique> [ <http://purl.org/cognite/dqs#property> :n ]",
    "sh:property [ sh:path :owner ; sh:node [ sh:not [ sh:path (:peer :n) ; sh:hasValue 1 ] ] ]",
    "sh:sparql [ sh:select 'SELECT $this { $this :n 2 . FILTER EXISTS { ?any :n 1 ; :peer ?peer } }' ]",
    "sh:sparql [ sh:select 'SELECT $this ?value { $this :n ?n ; :owner ?o . ?value :n ?n ; :owner ?o . FILTER (?value != $this) }' ]",
    "sh:sparql [ sh:select 'SELECT $this ?value { $this :n ?n . ?value a :B ; :n ?m . FILTER (?m = ?n + 1) }' ]",
    "sh:sparql [ sh:select 'SELECT $this { ?other ?p $this } GROUP BY $this HAVING (COUNT(*) > 1)' ]",
    "sh:nodeKind sh:IRI . [] sh:target [ sh:select 'SELECT ?this { ?this a :A ; :owner/:peer [] }' ] ; sh:class :B",
];

/// By key: two references, and a number.
type Rows = BTreeMap<u8, [Option<u8>; 3]>;

fn rows() -> impl Strategy<Value = Rows> {
    prop::collection::btree_map(0..5_u8, cells(), 0..6)
}

fn cells() -> impl Strategy<Value = [Option<u8>; 3]> {
    prop::array::uniform3(prop::option::weighted(0.8, 0..4_u8))
}

/// Writes the CSV file, and returns the same as Turtle.
fn write_table(scratch: &Scratch, name: &str, references: [(&str, &str); 2], rows: &Rows) -> String {
    let (mut csv, mut turtle) = (format!("id,{},{},n\n", references[0].0, references[1].0), String::new());
    for (key, cells) in rows {
        csv += &format!(
            "k{key},{}\n",
            [0, 1, 2]
                .map(|at| cells[at]
                    .map(|n| format!("{}{n}", if at < 2 { "k" } else { "" }))
                    .unwrap_or_default())
                .join(",")
        );
        let links = references
            .iter()
            .zip(cells)
            .filter_map(|((column, to), cell)| Some(format!("; :{column} <urn:t:{to}/k{}>", (*cell)?)));
        let values: String = links.chain(cells[2].map(|n| format!("; :n {n}"))).collect();
        turtle += &format!("<urn:t:{name}/k{key}> a :{} ; :id 'k{key}' {values} .\n", name.to_uppercase());
    }
    scratch.write(&format!("{name}.csv"), csv);
    turtle
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn standing_findings_are_those_of_a_fresh_validation_of_the_same_triples(
        constraints in subsequence(CONSTRAINTS, 1..3),
        mut tables in [rows(), rows()],
        // In each round: a few rows set or deleted, and whether the check is left out of the run.
        rounds in prop::collection::vec((prop::collection::vec((0..2_usize, 0..5_u8, prop::option::weighted(0.7, cells())), 1..3), prop::bool::weighted(0.2)), 8),
    ) {
        let scratch = Scratch::new(
            "a: { source: { file: a.csv, key: id, class: A, columns: { owner: { ref: b }, parent: { ref: a }, n: integer } } }
             b: { source: { file: b.csv, key: id, class: B, columns: { item: { ref: a }, peer: { ref: b }, n: integer } } }
             quality: { check: { dataset: a, shapes: rules.ttl } }",
        );
        scratch.rules(&format!(":S sh:targetClass :A ; {} .", constraints.join(" ; ")));
        let shapes = Shapes::read(Source::file(scratch.path("rules.ttl"))).unwrap();
        let whole = scratch.read("plimsoll.yaml");
        for (edits, lags) in rounds {
            for (table, key, cells) in edits {
                tables[table].remove(&key);
                tables[table].extend(cells.map(|cells| (key, cells)));
            }
            let [a, b] = &tables;
            let turtle = write_table(&scratch, "a", [("owner", "b"), ("parent", "a")], a) + &write_table(&scratch, "b", [("item", "a"), ("peer", "b")], b);
            let run = scratch.write("plimsoll.yaml", if lags { whole.split("  quality").next().unwrap() } else { &whole }).report();
            prop_assert!(run.unsettled.is_empty());
            if lags {
                continue;
            }
            let report = shapes.validate(&MemoryGraph::read(Source::turtle("rows", &format!("{PREFIXES}{turtle}"))).unwrap()).unwrap();
            let fresh = report.results().iter().map(|r| (r.focus_node().to_string(), r.rule().component_name().to_owned(), r.value().map(|v| v.to_string())));
            let standing = scratch.findings("quality").into_iter().map(|(_, finding)| (finding.focus_node, finding.component, finding.value));
            prop_assert_eq!(Vec::from_iter(standing), Vec::from_iter(fresh));
            let tally = scratch.open().1.nodes().unwrap().remove("quality").unwrap().last_success.unwrap().outcome.tally.unwrap();
            let failing: BTreeSet<_> = report.results().iter().map(|result| result.focus_node()).collect();
            prop_assert_eq!((tally.failing, tally.by_severity.values().sum()), (failing.len() as u64, report.results().len() as u64));
        }
    }
}
