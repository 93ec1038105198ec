//! Tests of SHACL Core: constraint components, targets, reports and options.

use std::num::NonZeroUsize;

use plimsoll_shacl::rdf::{Graph, Pattern, Term, TermPool, Triple};
use plimsoll_shacl::{Error, NodeValidation, Options};

use crate::{check, check_error, data, shapes, summarize, validate};

#[test]
fn each_component_finds_its_violations() {
    // Each case is the constraints, the values of the path, and the expected results.
    let cases: &[(&str, &str, &[&str])] = &[
        ("sh:class :C", ":c, :sub, :x, 1", &["Class 1", "Class :x"]),
        ("sh:class (:C :Other)", ":c, :x", &["Class :x"]),
        (
            "sh:datatype xsd:integer",
            "1, 1.0, 'x'^^xsd:integer",
            &["Datatype \"x\"^^xsd:integer", "Datatype 1.0"],
        ),
        (
            "sh:nodeKind sh:BlankNodeOrLiteral",
            "[], 1, :x",
            &["NodeKind :x"],
        ),
        (
            "sh:minCount 3 ; sh:maxCount 1",
            "1, 2",
            &["MaxCount", "MinCount"],
        ),
        (
            "sh:minExclusive 1 ; sh:maxInclusive 2",
            "1, 2.0, 3",
            &["MaxInclusive 3", "MinExclusive 1"],
        ),
        (
            "sh:minInclusive 1 ; sh:maxExclusive 2",
            "1, 2, 'a'",
            &["MaxExclusive \"a\"", "MaxExclusive 2", "MinInclusive \"a\""],
        ),
        (
            "sh:minLength 2 ; sh:maxLength 2",
            "'é', 'éé', 123",
            &["MaxLength 123", "MinLength \"é\""],
        ),
        (
            "sh:pattern '^a' ; sh:flags 'i'",
            "'Ab', 'b'",
            &["Pattern \"b\""],
        ),
        (
            "sh:languageIn ('EN')",
            "'a'@en-GB, 'a'@eng",
            &["LanguageIn \"a\"@eng"],
        ),
        (
            "sh:uniqueLang true",
            "'a'@en, 'b'@en, 'a'@de, 'a', 'b'",
            &["UniqueLang"],
        ),
        ("sh:equals :q", "1, 5", &["Equals 1", "Equals 6"]),
        ("sh:disjoint :q", "1, 5", &["Disjoint 5"]),
        ("sh:lessThan :q", "1, 5", &["LessThan 5"]),
        ("sh:lessThanOrEquals :q", "5, 6", &["LessThanOrEquals 6"]),
        (
            "sh:in (1 :x) ; sh:hasValue 2",
            "1, 01",
            &["HasValue", "In 01"],
        ),
        (
            "sh:xone ([ sh:minInclusive 2 ] [ sh:minInclusive 3 ])",
            "1, 2, 3",
            &["Xone 1", "Xone 3"],
        ),
        (
            "sh:closed true ; sh:ignoredProperties (rdf:type)",
            ":c, :a",
            &["Closed 5", "Closed 6", "Closed :a", "Closed :c"],
        ),
        (
            "sh:singleLine true",
            "'a', 'a\\n'",
            &["SingleLine \"a\\n\""],
        ),
        ("sh:rootClass :C", ":C, :Sub, :c", &["RootClass :c"]),
        ("sh:someValue [ sh:minInclusive 3 ]", "1, 2", &["SomeValue"]),
        (
            "sh:memberShape [ sh:nodeKind sh:IRI ]",
            "(:x), (), :x",
            &["MemberShape :x"],
        ),
        (
            "sh:reifierShape [ sh:property [ sh:path :n ; sh:hasValue 1 ] ]",
            "1 {| :n 1 |}, 2 {| :n 2 |}, 3",
            &["ReifierShape 2"],
        ),
        ("sh:maxCount 0 {| sh:deactivated true |}", "1", &[]),
        ("sh:minCount 5 ; sh:deactivated true", "1", &[]),
    ];
    for (constraints, values, expected) in cases {
        let expected: Vec<_> = expected
            .iter()
            .map(|result| format!(":a {result}"))
            .collect();
        let shape = format!("[] sh:targetNode :a ; sh:path :p ; {constraints} .");
        let graph = format!(
            ":a :p {values} ; :q 5, 6 . :c a :C . :sub a :Sub . \
             :Sub rdfs:subClassOf :C . :C rdfs:subClassOf :Sub ."
        );
        assert_eq!(validate(&shape, &graph).unwrap(), expected, "{shape}");
    }
}

#[test]
fn each_target_selects_its_nodes_once() {
    let graph = ":a a :Sub, :C ; :p :b . :Sub rdfs:subClassOf :C . \
                 :d a :S ; :id 1 . :e a :S ; :id 1 . :f :id 1 .";
    let cases: &[(&str, &[&str])] = &[
        (
            "sh:targetClass :C ; sh:targetNode :a, :absent",
            &[":a In :a", ":absent In :absent"],
        ),
        ("sh:targetSubjectsOf :p", &[":a In :a"]),
        ("sh:targetObjectsOf :p", &[":b In :b"]),
        ("a owl:Class", &[":d In :d", ":e In :e"]),
        (
            "sh:targetWhere [ sh:path :p ; sh:minCount 1 ]",
            &[":a In :a"],
        ),
    ];
    for (target, expected) in cases {
        check(&format!(":S {target} ; sh:in () ."), graph, expected);
    }
    check(
        ":S a rdfs:Class ; sh:uniqueValuesFor :id .",
        graph,
        &[":d UniqueValuesFor :e", ":e UniqueValuesFor :d"],
    );
}

#[test]
fn details_say_why_a_nested_shape_failed() {
    let text = "[] sh:targetNode :a ; \
                sh:or ([ sh:class :C ] [ sh:node [ sh:path :p ; sh:minCount 1 ] ]) .";
    let report = shapes(text).unwrap().validate(&data("")).unwrap();
    let details = report.results()[0].details();
    let messages: Vec<_> = details.iter().map(|detail| detail.message()).collect();
    assert_eq!(
        messages,
        [
            "must be an instance of :C",
            "must conform to the nested shape"
        ]
    );
    assert_eq!(details[1].details()[0].message(), "must have a value");
}

#[test]
fn the_report_is_the_same_on_any_number_of_threads() {
    let shapes =
        shapes("[] sh:targetSubjectsOf :p ; sh:property [ sh:path :p ; sh:pattern '[1-8]$' ] .")
            .unwrap();
    let graph = data(
        &(0..5000)
            .map(|n| format!(":n{n} :p {n} .\n"))
            .collect::<String>(),
    );
    let report_text = |threads| {
        let options = Options::new().threads(NonZeroUsize::new(threads).unwrap());
        let report = shapes.validate_with(&graph, &options).unwrap();
        assert_eq!(report.results().len(), 1000);
        let mut text = Vec::new();
        report.write_turtle(&mut text).unwrap();
        text
    };
    assert_eq!(report_text(1), report_text(4));
}

#[test]
fn options_choose_focus_nodes_and_shapes() {
    let shapes =
        shapes(":S sh:targetNode :a, :b ; sh:in () . :T sh:targetNode :a ; sh:class :C .").unwrap();
    let iri = |name: &str| Term::Iri(format!("urn:{name}"));
    let run = |options: Options| {
        shapes
            .validate_with(&data(""), &options)
            .map(|report| summarize(&shapes, &report))
    };
    assert_eq!(
        run(Options::new().focus_node(iri("b"))).unwrap(),
        [":b In :b"]
    );
    assert_eq!(
        run(Options::new().shape(iri("T"))).unwrap(),
        [":a Class :a"]
    );
    assert_eq!(
        run(Options::new().shape(iri("T")).focus_node(iri("z"))).unwrap(),
        [":z Class :z"]
    );
    assert_eq!(
        run(Options::new().shape(iri("U"))).unwrap_err().to_string(),
        "there is no shape :U"
    );
}

#[test]
fn a_pattern_that_backtracks_without_end_is_an_error_not_a_verdict() {
    let text = format!(":a :p '{}!' .", "a".repeat(60));
    check(
        "[] sh:targetNode :a ; sh:path :p ; sh:not [ sh:pattern '^(a|aa)+$' ] .",
        &text,
        &[],
    );
    check_error(
        "[] sh:targetNode :a ; sh:path :p ; sh:not [ sh:pattern '^(a|aa)+\\\\1$' ] .",
        &text,
        "shapes.ttl:1: sh:pattern cannot be evaluated",
    );
}

#[test]
fn a_graph_that_fails_to_answer_gives_no_verdict() {
    struct Broken(TermPool<'static>);
    impl Graph for Broken {
        fn terms(&self) -> &TermPool<'_> {
            &self.0
        }
        fn triples(&self, _: Pattern, _: &mut Vec<Triple>) {}
        fn fault(&self) -> Option<String> {
            Some("disk gone".into())
        }
    }
    let shapes = shapes("[] sh:targetNode :a ; sh:path :p ; sh:maxCount 0 .").unwrap();
    let graph = Broken(TermPool::default());
    let outcome = NodeValidation::new(&shapes)
        .validator(&graph)
        .validate(graph.0.iri("urn:a"), |_| false);
    assert!(matches!(outcome, Err(Error::Graph(cause)) if cause == "disk gone"));
}

#[test]
fn uniqueness_finds_every_twin_among_the_targets() {
    let shape = |body: &str| {
        format!("@prefix dqs: <http://purl.org/cognite/dqs#> . [] sh:targetClass :C ; {body} .")
    };
    let graph = ":a a :C ; :tag 1, 2 . :b a :C ; :tag 1 . :other :tag 2 .";
    for property in [":tag", "'tag'"] {
        check(
            &shape(&format!(
                "dqs:uniquenessConstraint [ dqs:property {property} ]"
            )),
            graph,
            &[":a UniquenessConstraint 1", ":b UniquenessConstraint 1"],
        );
    }
    let twins: String = (0..30_000)
        .map(|n| format!(":n{n} a :C ; :tag 1 ."))
        .collect();
    assert_eq!(
        validate(&shape("dqs:unique [ dqs:property :tag ]"), &twins)
            .unwrap()
            .len(),
        30_000
    );
    check_error(
        &shape("dqs:unique [ dqs:ruleId 'x' ]"),
        graph,
        "needs a dqs:property",
    );
    let edges = "dqs:edgeExistenceConstraint [ dqs:connectionProperty :p ; \
                 dqs:edgeType 'a/b' ; dqs:maxCount 1 ]";
    check_error(&shape(edges), graph, "cannot be evaluated");
}
