//! Tests of lookups in a graph in memory.

use std::collections::BTreeSet;

use plimsoll_rdf::{Graph, GraphBuilder, Source, Term};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NAMES: [&str; 5] = ["urn:a", "urn:b", "urn:c", "urn:d", "urn:e"];

/// Returns the triple that has these indexes into [`NAMES`].
fn named_triple(indexes: [usize; 3]) -> [Term<&'static str>; 3] {
    indexes.map(|index| Term::Iri(NAMES[index]))
}

fn matches_pattern(triple: [usize; 3], pattern: [Option<usize>; 3]) -> bool {
    let mut pairs = triple.into_iter().zip(pattern);
    pairs.all(|(term, wanted)| wanted.is_none_or(|wanted| wanted == term))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_index_agrees_with_a_scan(
        built in prop::collection::vec([0..4_usize, 0..4, 0..4], 0..40),
        inserted in prop::collection::vec([0..5_usize, 0..5, 0..5], 0..10),
        pattern in prop::array::uniform3(prop::option::of(0..5_usize)),
    ) {
        let mut builder = GraphBuilder::new();
        for &triple in &built {
            builder.insert(named_triple(triple));
        }
        let mut graph = builder.build();
        for &triple in &inserted {
            graph.insert(named_triple(triple));
        }

        let view = graph.view();
        let terms = view.terms();
        let id_pattern = pattern.map(|index| index.map(|index| terms.iri(NAMES[index])));
        let mut found_ids = Vec::new();
        view.triples(id_pattern, &mut found_ids);
        let mut found: Vec<_> = found_ids
            .iter()
            .map(|triple| triple.map(|id| terms.term(id).text()))
            .collect();
        found.sort_unstable();

        let expected: BTreeSet<_> = built
            .iter()
            .chain(&inserted)
            .filter(|&&triple| matches_pattern(triple, pattern))
            .map(|triple| triple.map(|index| NAMES[index]))
            .collect();
        prop_assert_eq!(found, expected.into_iter().collect::<Vec<_>>());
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
