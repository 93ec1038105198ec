//! Tests of the public API, and the helpers that they share.
#![cfg(test)]

mod advanced;
mod core;
mod ill_formed;
mod imports;
mod oracle;
mod recursion;
mod reference;
mod sparql;

use plimsoll_shacl::rdf::{MemoryGraph, Source};
use plimsoll_shacl::{Error, Report, Shapes};
use proptest::test_runner::{Config, RngSeed};

/// The prefixes that every test may use. They are on one line, so that a test's text keeps its
/// line numbers.
const PREFIXES: &str = "@prefix : <urn:> . \
    @prefix sh: <http://www.w3.org/ns/shacl#> . \
    @prefix xsd: <http://www.w3.org/2001/XMLSchema#> . \
    @prefix rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> . \
    @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . \
    @prefix owl: <http://www.w3.org/2002/07/owl#> . ";

fn shapes(text: &str) -> Result<Shapes, Error> {
    Shapes::read(Source::turtle("shapes.ttl", &format!("{PREFIXES}{text}")))
}

fn data(text: &str) -> MemoryGraph {
    MemoryGraph::read(Source::turtle("data.ttl", &format!("{PREFIXES}{text}"))).unwrap()
}

/// Returns each result as `focus Component value`, sorted.
fn summarize(shapes: &Shapes, report: &Report) -> Vec<String> {
    let prefixes = shapes.prefixes();
    let mut lines = Vec::new();
    for result in report.results() {
        let focus = prefixes.shorten(result.focus_node());
        let component = result
            .rule()
            .component_name()
            .trim_end_matches("ConstraintComponent");
        lines.push(match result.value() {
            Some(value) => format!("{focus} {component} {}", prefixes.shorten(value)),
            None => format!("{focus} {component}"),
        });
    }
    lines.sort();
    lines
}

fn validate(shapes_text: &str, data_text: &str) -> Result<Vec<String>, Error> {
    let shapes = shapes(shapes_text)?;
    let report = shapes.validate(&data(data_text))?;
    Ok(summarize(&shapes, &report))
}

/// Asserts that validation gives these results, in the form of [`summarize`].
#[track_caller]
fn check(shapes_text: &str, data_text: &str, expected: &[&str]) {
    assert_eq!(
        validate(shapes_text, data_text).unwrap(),
        expected,
        "{shapes_text}"
    );
}

/// Asserts that compiling or validating fails with a message that contains `expected`.
#[track_caller]
fn check_error(shapes_text: &str, data_text: &str, expected: &str) {
    let error = validate(shapes_text, data_text).unwrap_err().to_string();
    assert!(
        error.contains(expected),
        "expected {expected:?} in {error:?}"
    );
}

/// Configures a property test to run the same cases every time.
fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
