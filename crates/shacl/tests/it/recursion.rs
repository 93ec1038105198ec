//! Tests of shapes that refer to themselves, on cyclic data and on very long chains.

use crate::{check, check_error, validate};

const NAMED_CHAIN: &str =
    ":S sh:property [ sh:path :name ; sh:minCount 1 ], [ sh:path :next ; sh:node :S ] .";

fn chain(len: usize) -> String {
    (0..len)
        .map(|n| format!(":n{n} :name {n} ; :next :n{} .\n", n + 1))
        .collect()
}

#[test]
fn a_cycle_conforms_unless_something_in_it_does_not() {
    let shapes = format!("{NAMED_CHAIN} :S sh:targetSubjectsOf :next .");
    check(
        &shapes,
        ":a :name 1 ; :next :b . :b :name 2 ; :next :a .",
        &[],
    );
    check(
        &shapes,
        ":a :name 1 ; :next :b . :b :next :a .",
        &[":a Node :b", ":b MinCount", ":b Node :a"],
    );
}

#[test]
fn a_long_chain_neither_overflows_the_stack_nor_takes_quadratic_time() {
    assert_eq!(
        validate(
            &format!("{NAMED_CHAIN} :S sh:targetSubjectsOf :next ."),
            &chain(20_000)
        )
        .unwrap()
        .len(),
        20_000
    );
    check(
        ":P sh:targetNode :n0 ; sh:path :next ; sh:minCount 1 ; sh:property :P .",
        &chain(20_000),
        &[":n20000 MinCount"],
    );
}

#[test]
fn recursion_through_negation_has_a_meaning_only_without_a_cycle_in_the_data() {
    let alternating = ":S sh:targetNode :n0, :n1 ; sh:property [ sh:path :next ; sh:not :S ] .";
    check(alternating, &chain(20_000), &[":n1 Not :n2"]);
    check_error(
        alternating,
        ":n0 :next :n1 . :n1 :next :n0 .",
        "sh:not cannot be evaluated",
    );
}
