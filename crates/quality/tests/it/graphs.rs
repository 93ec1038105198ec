//! Checks of RDF sources, in which each subject and its blank nodes are one row.

use std::collections::BTreeSet;

use plimsoll_harness::{PREFIXES, Scratch};
use plimsoll_rdf::{MemoryGraph, Source};
use plimsoll_shacl::Shapes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Returns a project that checks `data.ttl` with these shapes, and exports what passes.
fn graph(rules: &str) -> Scratch {
    let scratch = Scratch::new(
        "things: { source: { file: data.ttl, max_deletions: 100% } }
         quality: { check: { dataset: things, shapes: rules.ttl } }
         export: { destination: { dataset: things, file: out.nt }, \
             inputs: { things: { gate: { check: quality, on_failure: quarantine } } } }",
    );
    scratch.rules(rules);
    scratch
}

/// Shorthands for the tests in this file.
trait GraphSteps {
    fn data(&self, turtle: &str) -> &Self;
}

impl GraphSteps for Scratch {
    fn data(&self, turtle: &str) -> &Self {
        self.write("data.ttl", format!("{PREFIXES}{turtle}"))
    }
}

#[test]
fn a_subject_goes_with_its_blank_nodes_and_their_labels_do_not_matter() {
    let scratch =
        graph("[] sh:targetClass :Address ; sh:property [ sh:path :zip ; sh:minCount 1 ] .");
    scratch
        .data(
            ":a :at [ a :Address ; :zip 1 ; :lines ('x\\n\"' 'y'@en) ] . \
             :b :at [ a :Address ] . :about :version 1 .",
        )
        .report();
    assert_eq!(scratch.finding_lines("quality"), ["urn:t:b zip MinCount"]);
    let out = MemoryGraph::read(Source::file(scratch.path("out.nt"))).unwrap();
    assert_eq!(out.len(), 9);
    let again = ":about :version 1 . :b :at _:p . _:p a :Address . :a :at _:q . \
        _:q :lines ('x\\n\"' 'y'@en) ; :zip 1 ; a :Address .";
    assert_eq!(scratch.data(again).run(), ["things completed"]);
    assert_eq!(
        scratch
            .data(&again.replace("_:p a :Address", "_:p a :Address ; :zip 2"))
            .validated("quality"),
        1
    );
    assert!(
        scratch
            .data(&again.replace(":Address", ":Adress"))
            .error()
            .contains("no shape targets any of its subjects")
    );
}

#[test]
fn a_table_may_refer_to_subjects() {
    let scratch = Scratch::new(
        "things: { source: { file: data.ttl } }
         rows: { source: { file: in.csv, key: id, class: Row, \
             columns: { thing: { ref: things } } } }
         quality: { check: { dataset: rows, shapes: rules.ttl } }",
    );
    scratch
        .rules("[] sh:targetClass :Row ; sh:property [ sh:path :thing ; sh:class :Pump ] .")
        .write("in.csv", "id,thing\nr,urn:t:a\n");
    scratch.data(":a a :Small . :Small :x 1 .").report();
    assert_eq!(scratch.finding_lines("quality"), ["r thing Class a"]);
    scratch
        .data(":a a :Small . :Small <http://www.w3.org/2000/01/rdf-schema#subClassOf> :Pump .")
        .report();
    assert!(scratch.finding_lines("quality").is_empty());
}

const RULES: &str = "[] sh:targetClass :C ; sh:property [ sh:path :p ; sh:class :C ], \
    [ sh:path [ sh:inversePath :q ] ; sh:maxCount 1 ], \
    [ sh:path ( :p [ sh:oneOrMorePath :q ] ) ; sh:nodeKind sh:IRI ] ;
      sh:sparql [ sh:select 'SELECT $this { $this :q ?v . ?other ?any ?v \
          FILTER (?other != $this) }' ] .
    [] sh:targetSubjectsOf :q ; sh:property [ sh:path :p ; sh:minCount 1 ] .
    [] sh:targetNode :n2 ; sh:class :C .";

/// The terms of random triples. The last is a literal, so it is never a subject.
const TERMS: [&str; 7] = [":n0", ":n1", ":n2", "_:a", "_:b", "_:c", "'text'"];

fn random_triple() -> impl Strategy<Value = String> {
    (0..6_usize, 0..3_usize, 0..7_usize).prop_map(|(subject, predicate, object)| {
        let subject = TERMS[subject];
        let object = TERMS[object];
        match predicate {
            0 => format!("{subject} :p {object} ."),
            1 => format!("{subject} :q {object} ."),
            _ => format!("{subject} a :C ."),
        }
    })
}

/// Describes a finding without the label of a blank focus node, which is arbitrary.
fn describe(focus_node: &str, component: &str) -> String {
    if focus_node.starts_with('_') {
        return format!("_ {component}");
    }
    format!("{focus_node} {component}")
}

/// Returns the findings of validating the data file in memory, sorted.
fn fresh_findings(scratch: &Scratch, shapes: &Shapes) -> Vec<String> {
    let data = MemoryGraph::read(Source::file(scratch.path("data.ttl"))).unwrap();
    let report = shapes.validate(&data).unwrap();
    let mut findings = Vec::new();
    for result in report.results() {
        let focus_node = result.focus_node().to_string();
        findings.push(describe(&focus_node, result.rule().component()));
    }
    findings.sort();
    findings
}

/// Returns the findings that the check has stored, sorted.
fn stored_findings(scratch: &Scratch) -> Vec<String> {
    let mut findings = Vec::new();
    for (_, finding) in scratch.findings("quality") {
        findings.push(describe(&finding.focus_node, &finding.component));
    }
    findings.sort();
    findings
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn standing_findings_are_those_of_the_file_validated_whole(
        rounds in prop::collection::vec(prop::collection::vec(random_triple(), 1..6), 4),
    ) {
        let scratch = graph(RULES);
        let shapes = Shapes::read(Source::file(scratch.path("rules.ttl"))).unwrap();
        let mut triples = BTreeSet::from([":always a :C .".to_owned()]);
        for toggled in rounds {
            for triple in toggled {
                if !triples.remove(&triple) {
                    triples.insert(triple);
                }
            }
            let statements: Vec<&str> = triples.iter().map(String::as_str).collect();
            scratch.data(&statements.join(" "));
            prop_assert!(scratch.report().is_success());

            let expected = fresh_findings(&scratch, &shapes);
            prop_assert_eq!(stored_findings(&scratch), expected, "{:?}", triples);
        }
    }
}
