//! RDF sources.

use std::collections::BTreeSet;

use plimsoll_harness::{PREFIXES, Scratch};
use plimsoll_rdf::{MemoryGraph, Source};
use plimsoll_shacl::Shapes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn graph(rules: &str) -> Scratch {
    let scratch = Scratch::new(
        "things: { source: { file: data.ttl, max_deletions: 100% } }\nquality: { check: { dataset: things, shapes: rules.ttl } }
         export: { destination: { dataset: things, file: out.nt }, inputs: { things: { gate: { check: quality, on_failure: quarantine } } } }",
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
    scratch.data(":a :at [ a :Address ; :zip 1 ; :lines ('x\\n\"' 'y'@en) ] . :b :at [ a :Address ] . :about :version 1 .").report();
    assert_eq!(scratch.finding_lines("quality"), ["urn:t:b zip MinCount"]);
    let out = MemoryGraph::read(Source::file(scratch.path("out.nt"))).unwrap();
    assert_eq!(out.len(), 9);
    let again = ":about :version 1 . :b :at _:p . _:p a :Address . :a :at _:q . _:q :lines ('x\\n\"' 'y'@en) ; :zip 1 ; a :Address .";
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
         rows: { source: { file: in.csv, key: id, class: Row, columns: { thing: { ref: things } } } }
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

const RULES: &str = "[] sh:targetClass :C ; sh:property [ sh:path :p ; sh:class :C ], [ sh:path [ sh:inversePath :q ] ; sh:maxCount 1 ], [ sh:path ( :p [ sh:oneOrMorePath :q ] ) ; sh:nodeKind sh:IRI ] ;
      sh:sparql [ sh:select 'SELECT $this { $this :q ?v . ?other ?any ?v FILTER (?other != $this) }' ] .
    [] sh:targetSubjectsOf :q ; sh:property [ sh:path :p ; sh:minCount 1 ] .
    [] sh:targetNode :n2 ; sh:class :C .";

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn standing_findings_are_those_of_the_file_validated_whole(rounds in prop::collection::vec(prop::collection::vec((0..6_usize, 0..3_usize, 0..7_usize), 1..6), 4)) {
        const NODES: [&str; 7] = [":n0", ":n1", ":n2", "_:a", "_:b", "_:c", "'text'"];
        let (scratch, mut triples) = (graph(RULES), BTreeSet::from([":always a :C .".to_owned()]));
        let shapes = Shapes::read(Source::file(scratch.path("rules.ttl"))).unwrap();
        for flips in rounds {
            for (s, p, o) in flips {
                let triple = if p == 2 { format!("{} a :C .", NODES[s]) } else { format!("{} {} {} .", NODES[s], [":p", ":q"][p], NODES[o]) };
                if !triples.remove(&triple) {
                    triples.insert(triple);
                }
            }
            prop_assert!(scratch.data(&Vec::from_iter(triples.iter().cloned()).join(" ")).report().is_fine());
            let show = |focus: String, component: &str| format!("{} {component}", if focus.starts_with('_') { "_" } else { &focus });
            let whole = shapes.validate(&MemoryGraph::read(Source::file(scratch.path("data.ttl"))).unwrap()).unwrap();
            let mut expected = Vec::from_iter(whole.results().iter().map(|own| show(own.focus_node().to_string(), own.rule().component())));
            let mut standing = Vec::from_iter(scratch.findings("quality").into_iter().map(|(_, own)| show(own.focus_node, &own.component)));
            expected.sort();
            standing.sort();
            prop_assert_eq!(standing, expected, "{:?}", triples);
        }
    }
}
