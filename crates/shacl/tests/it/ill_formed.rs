//! Tests of shapes that are ill-formed, suspicious or very large.

use crate::{check, check_error, shapes};

#[test]
fn an_ill_formed_shape_is_rejected_with_its_line() {
    let cases = [
        (
            "sh:path :p ; sh:minCount '1'",
            "sh:minCount of :S must be a whole number that is not negative, not \"1\"",
        ),
        (
            "sh:path :p ; sh:maxCount -1",
            "sh:maxCount of :S must be a whole number",
        ),
        ("sh:minCount 1", "sh:minCount of :S needs a sh:path"),
        (
            "sh:property [ sh:minLength 1 ]",
            "sh:property of :S names a shape that has no sh:path",
        ),
        ("sh:path :p, :q", "sh:path of :S may have only one value"),
        ("sh:path 'p'", "sh:path of :S must be an IRI, a list"),
        (
            "sh:path _:p . _:p sh:inversePath _:p",
            "sh:path of :S contains itself",
        ),
        (
            "sh:in _:l . _:l rdf:first 1 ; rdf:rest _:l",
            "sh:in of :S is a list that never ends",
        ),
        ("sh:in 1", "sh:in of :S must be a well-formed list"),
        ("sh:class 'C'", "sh:class of :S must be an IRI"),
        (
            "sh:nodeKind :Other",
            "sh:nodeKind of :S must be one of sh:IRI",
        ),
        (
            "sh:minInclusive 'x'^^xsd:date",
            "sh:minInclusive of :S must be a valid number",
        ),
        ("sh:pattern '('", "sh:pattern of :S is not valid"),
        ("sh:closed 'yes'", "sh:closed of :S must be true or false"),
        ("sh:node 1", "sh:node of :S must name shapes"),
        (
            "sh:mincount 1",
            "sh:mincount is not a SHACL term; did you mean sh:minCount?",
        ),
        (
            "sh:severity sh:Violaton",
            "sh:Violaton is not a SHACL term; did you mean sh:Violation?",
        ),
        (
            "<https://www.w3.org/ns/shacl#minCount> 1",
            "<https://www.w3.org/ns/shacl#minCount> is not a SHACL term",
        ),
        ("sh:js []", "sh:js is not supported"),
        ("sh:entailment :rdfs", "sh:entailment of :S asks for :rdfs"),
    ];
    for (text, expected) in cases {
        check_error(
            &format!(":S sh:targetNode :a ;\n  {text} .\n"),
            "",
            &format!("shapes.ttl:2: {expected}"),
        );
    }
}

#[test]
fn what_only_looks_wrong_gets_a_warning() {
    let shapes = shapes(":S sh:targetNode :a ;\n sh:shape :T ;\n sh:node :Nowhere .").unwrap();
    let warnings: Vec<_> = shapes.warnings().iter().map(ToString::to_string).collect();
    assert_eq!(
        warnings,
        [
            "shapes.ttl:2: sh:shape is not a SHACL term, and has no effect",
            "shapes.ttl:3: sh:node of :S names :Nowhere, which is defined nowhere, \
             so everything conforms to it",
        ]
    );
}

#[test]
fn nesting_is_bounded_and_sharing_costs_no_more_than_its_size() {
    let chain = |depth: usize| {
        let links = (0..depth)
            .map(|n| format!(":S{n} sh:and (:S{0} :S{0}) .\n", n + 1))
            .collect::<String>();
        format!(":S0 sh:targetNode :a . {links} :S{depth} sh:class :C .")
    };
    check(&chain(127), ":a a :C .", &[]);
    check(&chain(127), "", &[":a And :a"]);
    check_error(&chain(20_000), "", "nested more than 128 deep");

    let doubling = (0..40)
        .map(|n| format!("_:p{n} sh:alternativePath (_:p{0} _:p{0}) .", n + 1))
        .collect::<String>();
    check_error(
        &format!("[] sh:targetNode :a ; sh:path _:p0 . {doubling} _:p40 sh:inversePath :p ."),
        "",
        "more than 1000 parts",
    );
    let loops = format!("{}:p{}", "[ sh:oneOrMorePath ".repeat(60), " ]".repeat(60));
    check(
        &format!("[] sh:targetNode :a ; sh:path {loops} ; sh:in (:a) ."),
        ":a :p :b . :b :p :a .",
        &[":a In :b"],
    );
}

#[test]
fn a_long_list_is_fine() {
    let members = (0..50_000).map(|n| format!("{n} ")).collect::<String>();
    check(
        &format!("[] sh:targetNode 49999, 50000 ; sh:in ({members}) ."),
        "",
        &["50000 In 50000"],
    );
}
