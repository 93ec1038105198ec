//! Tests of the public API.
#![cfg(test)]

mod advanced;
mod core;
mod ill_formed;
mod imports;
mod oracle;
mod plain;
mod recursion;
mod sparql;

use plimsoll_shacl::rdf::{MemoryGraph, Source};
use plimsoll_shacl::{Error, Report, Shapes};
use proptest::test_runner::{Config, RngSeed};

/// On one line, so that a test's own lines keep their numbers.
const PREFIXES: &str = "@prefix : <urn:> . @prefix sh: <http://www.w3.org/ns/shacl#> . \
    @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . \
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix owl: <http://www.w3.org/2002/07/owl#> . ";

fn shapes(text: &str) -> Result<Shapes, Error> {
    Shapes::read(Source::turtle("shapes.ttl", &format!("{PREFIXES}{text}")))
}

fn data(text: &str) -> MemoryGraph {
    MemoryGraph::read(Source::turtle("data.ttl", &format!("{PREFIXES}{text}"))).unwrap()
}

/// Each result as `focus Component value`, sorted.
fn brief(shapes: &Shapes, report: &Report) -> Vec<String> {
    let results = report.results().iter().map(|result| {
        let value = result
            .value()
            .map(|value| format!(" {}", shapes.prefixes().shorten(value)))
            .unwrap_or_default();
        let component = result
            .rule()
            .component_name()
            .trim_end_matches("ConstraintComponent");
        format!(
            "{} {component}{value}",
            shapes.prefixes().shorten(result.focus_node())
        )
    });
    let mut results: Vec<_> = results.collect();
    results.sort();
    results
}

fn validate(shapes_text: &str, data_text: &str) -> Result<Vec<String>, String> {
    let shapes = shapes(shapes_text).map_err(|error| error.to_string())?;
    shapes
        .validate(&data(data_text))
        .map(|report| brief(&shapes, &report))
        .map_err(|error| error.to_string())
}

#[track_caller]
fn check(shapes_text: &str, data_text: &str, expected: &[&str]) {
    assert_eq!(
        validate(shapes_text, data_text).unwrap(),
        expected,
        "{shapes_text}"
    );
}

#[track_caller]
fn check_error(shapes_text: &str, data_text: &str, expected: &str) {
    let error = validate(shapes_text, data_text).unwrap_err();
    assert!(
        error.contains(expected),
        "expected {expected:?} in {error:?}"
    );
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
