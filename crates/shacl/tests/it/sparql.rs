//! Tests of SPARQL-based constraints and components: results, errors, and limits on work.

use plimsoll_shacl::Options;
use plimsoll_shacl::rdf::Term;

use crate::{check, check_error, data, shapes, validate};

/// Returns a shape that targets `:a` and has this `SELECT` query as its constraint.
fn constraint(query: &str) -> String {
    format!(":S sh:targetNode :a ; sh:sparql [ sh:select '''{query}''' ] .")
}

#[test]
fn expressions_see_literals_as_written_and_patterns_as_xpath() {
    let cases = [
        (
            "'2020-01-01T05:00:00'^^xsd:dateTime < '2020-01-01T10:00:00Z'^^xsd:dateTime",
            "true",
        ),
        (
            "'x'@en && !'x'^^xsd:boolean && TRUE && LANG('x'@en-US) = 'en-US'",
            "true",
        ),
        (
            "ROUND(5.1234567890123456789) + xsd:integer(' 5 ') = 10",
            "true",
        ),
        ("REPLACE('abc', 'b', '$0', 'q')", "\"a$0c\""),
        (":v1.2-b.3", ":v1.2-b.3"),
        (
            &format!("{}'a'{}", "REPLACE(".repeat(28), ", 'a', 'b')".repeat(28)),
            "\"b\"",
        ),
        ("STR(007)", "\"007\""),
        ("DATATYPE('1'^^xsd:int)", "xsd:int"),
        ("99999999999999999999 > 99999999999999999998", "true"),
        ("(1 / 3) * (1 / 3) < 0.1112", "true"),
        ("COALESCE(1 / 0, ?unbound, 'none')", "\"none\""),
        ("'2026-01-02'^^xsd:date > '2026-01-01'^^xsd:date", "true"),
        ("YEAR(xsd:dateTime('2026-01-02T00:00:00Z'))", "2026"),
        ("REGEX('e', '[a-z-[aeiou]]')", "false"),
        ("REPLACE('ab-cd'@en, '(.)-(.)', '$2$1')", "\"acbd\"@en"),
        (
            "IF(BOUND($this), CONCAT(UCASE('a'), STRAFTER(STR($currentShape), ':')), 0)",
            "\"AS\"",
        ),
        (
            "EXISTS { GRAPH $shapesGraph { $currentShape sh:targetNode $this } $this :p 1 }",
            "true",
        ),
    ];
    for (expression, expected) in cases {
        check(
            &constraint(&format!("SELECT $this ({expression} AS ?value) {{}}")),
            ":a :p 1 .",
            &[&format!(":a SPARQL {expected}")],
        );
    }
}

#[test]
fn aggregates_of_nothing_and_of_something() {
    let query = "SELECT (CONCAT(STR(COUNT(?n)), ' ', STR(SUM(?n)), ' ', STR(AVG(?n)), ' ', \
                 GROUP_CONCAT(?n ; separator = '+')) AS ?value) { $this :p ?n }";
    check(
        &constraint(query),
        ":a :p 1, 2 .",
        &[":a SPARQL \"2 3 1.5 1+2\""],
    );
    check(&constraint(query), "", &[":a SPARQL \"0 0 0 \""]);
}

#[test]
fn forbidden_forms_are_found_in_the_parsed_query_not_its_text() {
    check(
        &constraint(
            "SELECT $this { $this :MINUS ?values . FILTER (?values != 'SERVICE $PATH') } # VALUES",
        ),
        ":a :MINUS 1 .",
        &[":a SPARQL :a"],
    );
    let cases = [
        (
            "SELECT $this { FILTER NOT EXISTS { $this :p ?o minus { ?o :q 1 } } }",
            "does not allow MINUS",
        ),
        (
            "SELECT $this { $this :p ?o } VALUES ?o { 1 }",
            "does not allow VALUES",
        ),
        ("SELECT $this { SERVICE <urn:x> { ?s ?p ?o } }", "SERVICE"),
        (
            "SELECT $this { { SELECT ?o { $this :p ?o } } }",
            "a nested SELECT that does not return $this",
        ),
        ("SELECT $this { BIND (1 AS $this) }", "?this is pre-bound"),
        ("SELECT $this FROM <urn:g> {}", "FROM is not supported"),
        (
            "SELECT $this { GRAPH ?g { $this :p 1 } }",
            "GRAPH may name only $shapesGraph",
        ),
        (
            "SELECT $this { FILTER (xsd:integer('12345678901234567890') > 0) }",
            "beyond the range of exact arithmetic",
        ),
        ("ASK {}", "must be of the form SELECT"),
        (
            "SELECT $this { $this $PATH ?o }",
            "has $PATH, and its shape has no sh:path",
        ),
        (
            "SELECT $this { FILTER (:unknown($this)) }",
            "the function :unknown is not defined",
        ),
        (
            "SELECT $this { FILTER REGEX('a', '(') }",
            "the pattern ( is not valid",
        ),
        (
            "SELECT $this {\n $this no:p ?o .\n\n}",
            "shapes.ttl:2: sh:select cannot be used: a prefix is not declared",
        ),
        (
            "SELECT $this ?failure { BIND (true AS ?failure) }",
            "sh:sparql cannot be evaluated on :a: the query reported a ?failure",
        ),
        (
            "SELECT $this { FILTER (9223372036854775807 + 1 > 0) }",
            "beyond the range of exact arithmetic",
        ),
    ];
    for (query, expected) in cases {
        check_error(&constraint(query), "", expected);
    }
}

#[test]
fn declared_prefixes_win_over_those_of_the_file_and_lose_to_those_in_the_query() {
    let declared =
        ":A owl:imports :B . :B sh:declare [ sh:prefix 'xsd' ; sh:namespace 'urn:declared:' ] .";
    let shape = |head: &str| {
        format!(
            "{declared} [] sh:targetNode :a ; \
             sh:sparql [ sh:prefixes :A ; sh:select '{head} SELECT (xsd:x AS ?value) {{}}' ] ."
        )
    };
    check(
        &constraint("BASE <http://e.org/> SELECT (IRI('x') AS ?value) {}"),
        "",
        &[":a SPARQL <http://e.org/x>"],
    );
    check(&shape(""), "", &[":a SPARQL <urn:declared:x>"]);
    check(
        &shape("PREFIX xsd: <urn:query:>"),
        "",
        &[":a SPARQL <urn:query:x>"],
    );
    check_error(
        &(shape("") + ":A sh:declare [ sh:prefix 'xsd' ; sh:namespace 'urn:other:' ] ."),
        "",
        "gives the prefix `xsd` a second namespace",
    );
}

const COMPONENTS: &str = "
    :Below a sh:ConstraintComponent ;
        sh:parameter [ sh:path :below ], [ sh:path :except ; sh:optional true ] ;
        sh:validator [
            sh:ask 'ASK { FILTER ($value < $below || BOUND($except) && $value = $except) }' ;
            sh:message '{$value} is not below {?below} {?other}'
        ] .
    :Lacks a sh:ConstraintComponent ;
        sh:parameter [ sh:path :lacks ] ;
        sh:propertyValidator [
            sh:select '''SELECT $this ?value ?note {
                $this $PATH ?value . FILTER (?value = $lacks) BIND (1 AS ?note)
            }''' ;
            sh:resultAnnotation [ sh:annotationProperty :note ]
        ] .
    :Bare a sh:ConstraintComponent ; sh:parameter [ sh:path :bare ] .";

#[test]
fn custom_components_take_parameters_and_any_path() {
    let graph = ":a :p :b . :c :q :b ; :n 1, 5, 9 .";
    let shape = |constraints: &str| {
        format!(
            "{COMPONENTS} [] sh:targetNode :a ; \
             sh:path ([ sh:oneOrMorePath :p ] [ sh:inversePath :q ] :n) ; {constraints} ."
        )
    };
    check(&shape(":below 5"), graph, &[":a Below 5", ":a Below 9"]);
    check(&shape(":below 5 ; :except 9"), graph, &[":a Below 5"]);
    check(
        &shape(":lacks 1, 9 ; :except 1"),
        graph,
        &[":a Lacks 1", ":a Lacks 9"],
    );
    check_error(
        &shape(":bare true"),
        graph,
        ":bare cannot be evaluated: :Bare has no SPARQL validator",
    );

    check_error(
        ":C a sh:ConstraintComponent ; sh:parameter [ sh:path :value ] .",
        "",
        "may not name a parameter $value",
    );

    let report = shapes(&shape(":below 9 ; :lacks 9"))
        .unwrap()
        .validate(&data(graph))
        .unwrap();
    assert_eq!(report.results()[0].message(), "9 is not below 9 {?other}");
    assert_eq!(report.results()[1].annotations()[0].0, "urn:note");
}

#[test]
fn the_time_is_the_callers() {
    let shapes = shapes(&constraint("SELECT (YEAR(NOW()) AS ?value) {}")).unwrap();
    let graph = data("");
    let report = shapes
        .validate_with(&graph, &Options::new().now("1999-01-01T00:00:00Z"))
        .unwrap();
    assert_eq!(report.results()[0].value().map(Term::text), Some("1999"));
    assert!(
        shapes
            .validate(&graph)
            .unwrap_err()
            .to_string()
            .contains("NOW() needs a time")
    );
}

/// With 20,000 nodes, a plan that scanned for each would take 400 million steps, and minutes.
#[test]
fn joins_by_value_or_through_a_common_value_are_not_quadratic() {
    let graph: String = (0..20_000)
        .map(|n| {
            format!(
                ":n{n} :site :s ; :id {} ; :tag 't{}' .\n",
                n.max(1),
                n.max(1)
            )
        })
        .collect();
    for body in [
        "$this :site ?s ; :tag ?t . ?o :site ?s ; :tag ?t . FILTER (?o != $this)",
        "$this :id ?a . ?o :id ?b . FILTER (?a = ?b && ?o != $this)",
        "$this :tag ?a . \
         FILTER EXISTS { ?o :tag ?b . FILTER (UCASE(?a) = UCASE(?b) && ?o != $this) }",
        "$this :id ?id . \
         { SELECT $this ?id { ?o :id ?id } GROUP BY $this ?id HAVING (COUNT(*) > 1) }",
    ] {
        let results = validate(
            &format!(
                "[] sh:targetSubjectsOf :id ; sh:sparql [ sh:select 'SELECT $this {{ {body} }}' ] ."
            ),
            &graph,
        );
        assert_eq!(
            results.unwrap(),
            [":n0 SPARQL :n0", ":n1 SPARQL :n1"],
            "{body}"
        );
    }
}

#[test]
fn a_runaway_query_ends_in_an_error() {
    let doubling: String = (0..40)
        .map(|n| format!("BIND (CONCAT(?v{n}, ?v{n}) AS ?v{}) ", n + 1))
        .collect();
    let cases = [
        (
            format!("SELECT $this {{ BIND ('ab' AS ?v0) {doubling} }}"),
            "a text of more than 16 MiB",
        ),
        (
            format!(
                "SELECT $this {{ FILTER ({}1{}) }}",
                "!(".repeat(28),
                ")".repeat(28)
            ),
            "`!` is nested more than 10 deep",
        ),
        (
            format!(
                "SELECT $this {{ FILTER {}1{} }}",
                "(".repeat(10_000),
                ")".repeat(10_000)
            ),
            "nested more than 32 deep",
        ),
        (
            format!("SELECT $this {{ FILTER (1{}) }}", " + 1".repeat(100_000)),
            "more than 10000 words and symbols",
        ),
        (
            format!("SELECT $this {{ {} }}", "$this :p ?o . ".repeat(600)),
            "more than 500 patterns",
        ),
        (
            "SELECT $this { $this :p ?a, ?b . FILTER (STRLEN(CONCAT(?a, ?b)) = 0) }".into(),
            "more than 100000000 steps",
        ),
    ];
    let graph: String = (0..200)
        .map(|n| {
            format!(
                ":a :p '{}{n}' .",
                "x".repeat(if n == 0 { 4 << 20 } else { 1 })
            )
        })
        .collect();
    for (query, expected) in cases {
        check_error(&constraint(&query), &graph, expected);
    }
}
