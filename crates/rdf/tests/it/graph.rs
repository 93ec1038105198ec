use std::collections::BTreeSet;

use plimsoll_rdf::{Graph, GraphBuilder, Source, Term};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NAMES: [&str; 5] = ["urn:a", "urn:b", "urn:c", "urn:d", "urn:e"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_index_agrees_with_a_scan(
        built in prop::collection::vec([0..4_usize, 0..4, 0..4], 0..40),
        inserted in prop::collection::vec([0..5_usize, 0..5, 0..5], 0..10),
        pattern in prop::array::uniform3(prop::option::of(0..5_usize)),
    ) {
        let mut builder = GraphBuilder::new();
        built.iter().for_each(|triple| builder.insert(triple.map(|n| Term::Iri(NAMES[n]))));
        let mut graph = builder.build();
        for triple in &inserted {
            graph.insert(triple.map(|n| Term::Iri(NAMES[n])));
        }
        let view = graph.view();
        let mut found = Vec::new();
        view.triples(pattern.map(|n| n.map(|n| view.terms().iri(NAMES[n]))), &mut found);
        let mut found: Vec<_> = found.iter().map(|triple| triple.map(|id| view.terms().term(id).text())).collect();
        found.sort_unstable();
        let matching = built.iter().chain(&inserted).filter(|triple| (0..3).all(|at| pattern[at].is_none_or(|n| n == triple[at])));
        let expected: BTreeSet<_> = matching.map(|triple| triple.map(|n| NAMES[n])).collect();
        prop_assert_eq!(found, Vec::from_iter(expected));
    }
}

#[test]
fn a_triple_in_both_data_and_background_is_data() {
    let mut builder = GraphBuilder::new();
    builder
        .read(Source::turtle("ontology", "<urn:a> <urn:p> 1, 2 .").as_background())
        .unwrap();
    builder
        .read(Source::turtle("data", "<urn:a> <urn:p> 2 ."))
        .unwrap();
    let graph = builder.build();
    let background: Vec<_> = graph
        .triples([None; 3])
        .into_iter()
        .map(|triple| graph.view().is_background(triple))
        .collect();
    assert_eq!(background, [true, false]);
}
