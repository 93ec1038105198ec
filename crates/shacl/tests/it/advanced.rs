//! Tests of SHACL's advanced features: node expressions, functions, query targets and rules.

use std::num::NonZeroUsize;

use plimsoll_shacl::rdf::vocab::xsd;
use plimsoll_shacl::rdf::{GraphBuilder, Source, Term};
use plimsoll_shacl::{Error, Options, ShapesBuilder};

use crate::{PREFIXES, check, check_error, data, shapes, summarize};

/// Runs the rules on the triples, and returns what they infer, in order.
fn infer(rules: &str, triples: &str, options: &Options) -> Result<Vec<String>, Error> {
    let shapes = shapes(rules).unwrap();
    let mut graph = data(triples);
    let inferred = shapes.infer(&mut graph, options)?;
    let shorten = |id| shapes.prefixes().shorten(graph.dictionary().term(id));
    Ok(inferred
        .iter()
        .map(|triple| triple.map(shorten).join(" "))
        .collect())
}

const FUNCTIONS: &str = "
    :minus a sh:SPARQLFunction ;
        sh:parameter [ sh:path :x ; sh:order 2 ; sh:optional true ], [ sh:path :y ; sh:order 1 ] ;
        sh:select 'SELECT ($y - COALESCE($x, 1) AS ?result) {}' .
    :isBig a sh:SPARQLFunction ;
        sh:parameter [ sh:path :node ] ;
        sh:ask 'ASK { $node :n ?n . FILTER (:minus(?n) > 5) }' .
    :forever a sh:SPARQLFunction ; sh:select 'SELECT (:forever() AS ?result) {}' .
    :unused a sh:SPARQLFunction ; sh:select 'not a query' .";

#[test]
fn node_expressions_give_their_nodes() {
    let cases: &[(&str, &[&str])] = &[
        ("sh:this", &[":a"]),
        ("[ sh:path :n ; sh:nodes [ sh:path :p ] ]", &["3", "9"]),
        (
            "[ sh:filterShape [ sh:path :n ; sh:hasValue 9 ] ; sh:nodes [ sh:path :p ] ]",
            &[":c"],
        ),
        ("[ sh:union (:b [ sh:path :p ]) ]", &[":b", ":c"]),
        ("[ sh:intersection (:b [ sh:path :p ]) ]", &[":b"]),
        ("[ :minus ([ sh:path (:p :n) ] 2) ]", &["1", "7"]),
        ("[ :minus (5 [ sh:path :absent ]) ]", &["4"]),
        ("[ :minus ([ sh:path :absent ]) ]", &[]),
    ];
    for (expression, expected) in cases {
        let rule = format!(
            "{FUNCTIONS} [] sh:targetNode :a ; \
             sh:rule [ sh:subject sh:this ; sh:predicate :out ; sh:object {expression} ] ."
        );
        let inferred = infer(&rule, ":a :p :b, :c . :b :n 3 . :c :n 9 .", &Options::new()).unwrap();
        let expected: Vec<_> = expected
            .iter()
            .map(|object| format!(":a :out {object}"))
            .collect();
        assert_eq!(inferred, expected, "{expression}");
    }
}

#[test]
fn functions_serve_expression_constraints_and_queries() {
    let graph = ":b :n 3 . :c :n 9 .";
    let targets = format!("{FUNCTIONS} [] sh:targetSubjectsOf :n ;");
    check(
        &format!("{targets} sh:expression [ :isBig (sh:this) ] ."),
        graph,
        &[":b Expression :b"],
    );
    check(
        &format!("{targets} sh:sparql [ sh:select 'SELECT $this {{ FILTER (:isBig($this)) }}' ] ."),
        graph,
        &[":c SPARQL :c"],
    );
    check_error(
        &format!("{targets} sh:expression [ :forever () ] ."),
        graph,
        "functions call each other more than 32 deep",
    );
    check_error(
        &format!("{targets} sh:expression [ :isBig (1 2) ] ."),
        graph,
        "the function :isBig has 1 parameters, and is given 2",
    );
    check_error(
        &format!("{targets} sh:expression _:e . _:e sh:union (_:e) ."),
        graph,
        "contains itself",
    );
}

#[test]
fn a_function_may_be_written_in_rust() {
    let text = format!(
        "{PREFIXES} [] sh:targetObjectsOf :code ; \
         sh:sparql [ sh:select 'SELECT $this {{ FILTER (!:even($this)) }}' ] ."
    );
    let mut builder = ShapesBuilder::new();
    builder
        .read(Source::turtle("shapes.ttl", &text))
        .unwrap()
        .function("urn:even", |arguments| {
            let number: u32 = arguments[0].text().parse().map_err(|_| "not a number")?;
            Ok(Some(
                Term::typed(&number.is_multiple_of(2).to_string(), xsd::BOOLEAN).into_owned(),
            ))
        });
    let shapes = builder.build().unwrap();
    assert_eq!(
        summarize(&shapes, &shapes.validate(&data(":a :code 1, 2 .")).unwrap()),
        ["1 SPARQL 1"]
    );
    assert!(
        shapes
            .validate(&data(":a :code 'x' ."))
            .unwrap_err()
            .to_string()
            .ends_with("not a number")
    );
}

#[test]
fn queries_select_targets() {
    let graph = ":a :n 1 . :b :n 5 .";
    check(
        "[] sh:target [ sh:select 'SELECT ?this { ?this :n ?n } ORDER BY ?n LIMIT 1' ] ; \
         sh:in () .",
        graph,
        &[":a In :a"],
    );
    let above = ":Above a sh:SPARQLTargetType ; sh:parameter [ sh:path :least ] ; \
                 sh:select 'SELECT ?this { ?this :n ?n . FILTER (?n >= $least) }' .";
    check(
        &format!("{above} [] sh:target [ a :Above ; :least 2 ] ; sh:in () ."),
        graph,
        &[":b In :b"],
    );
    check_error(
        &format!("{above} [] sh:target [ a :Above ] ."),
        graph,
        "lacks a parameter",
    );
    check_error(
        "[] sh:target [ a :Unknown ] .",
        graph,
        "sh:target cannot be evaluated",
    );
}

#[test]
fn rules_run_once_in_order_or_until_nothing_is_new() {
    let rule = |order: u8, from: &str, to: &str| {
        format!(
            "[] sh:targetSubjectsOf :{from} ; sh:rule [ sh:order {order} ; \
             sh:construct 'CONSTRUCT {{ $this :{to} ?o }} {{ $this :{from} ?o }}' ] ."
        )
    };
    let rules = [rule(2, "q", "r"), rule(1, "p", "q"), rule(0, "r", "s")].concat();
    let iterate = |passes| Options::new().iterate(NonZeroUsize::new(passes).unwrap());
    assert_eq!(
        infer(&rules, ":a :p 1 .", &Options::new()).unwrap(),
        [":a :q 1", ":a :r 1"]
    );
    assert_eq!(
        infer(&rules, ":a :p 1 .", &iterate(3)).unwrap(),
        [":a :q 1", ":a :r 1", ":a :s 1"]
    );

    let endless = "[] sh:targetNode :a ; sh:rule [ sh:construct 'CONSTRUCT { $this :p [] } {}' ] .";
    assert_eq!(
        infer(endless, "", &iterate(5)).unwrap_err().to_string(),
        "shapes.ttl:1: sh:rule does not settle: it still infers new triples after 5 passes"
    );
}

#[test]
fn a_rule_that_never_mentions_this_runs_once_unless_it_makes_something_new_each_time() {
    let count = |query: &str, nodes: usize| {
        let triples: String = (0..nodes).map(|n| format!(":n{n} :p 1 .")).collect();
        infer(
            &format!("[] sh:targetSubjectsOf :p ; sh:rule [ sh:construct '{query}' ] ."),
            &triples,
            &Options::new(),
        )
        .unwrap()
        .len()
    };
    assert_eq!(count("CONSTRUCT { ?s :q 1 } { ?s :p 1 }", 20_000), 20_000);
    for query in [
        "CONSTRUCT { [] :q 1 } {}",
        "CONSTRUCT { ?u :q 1 } { BIND (UUID() AS ?u) }",
        "CONSTRUCT { ?u :q 1 } { BIND (BNODE() AS ?u) $this :p 1 }",
    ] {
        assert_eq!(count(query, 3000), 3000, "{query}");
    }
}

#[test]
fn an_ill_formed_rule_stops_inference_and_only_warns_validation() {
    let rule = ":S sh:targetNode :a ; sh:in () ; sh:rule [ sh:subject sh:this ] .";
    check(rule, "", &[":a In :a"]);
    assert_eq!(
        infer(rule, "", &Options::new()).unwrap_err().to_string(),
        shapes(rule).unwrap().warnings()[0].to_string()
    );
}

#[test]
fn an_ontology_is_read_and_reasoned_from_but_not_validated() {
    let shapes = shapes(
        "[] sh:targetClass :C ; sh:target [ sh:select 'SELECT ?this { ?this a :C }' ] ; sh:in () .
         [] sh:targetSubjectsOf :same ; sh:rule [
             sh:construct 'CONSTRUCT { ?x a ?other } { $this :same ?other . ?x a $this }' ] .",
    )
    .unwrap();
    let mut builder = GraphBuilder::new();
    builder
        .read(Source::turtle(
            "data",
            &format!("{PREFIXES} :a a :Sub . :b a :Alias ."),
        ))
        .unwrap();
    let ontology = format!(
        "{PREFIXES} :Sub rdfs:subClassOf :C . :Alias :same :C . :example a :C . :sample a :Alias ."
    );
    builder
        .read(Source::turtle("ontology", &ontology).as_background())
        .unwrap();
    let mut graph = builder.build();
    assert_eq!(shapes.infer(&mut graph, &Options::new()).unwrap().len(), 1);
    assert_eq!(
        summarize(&shapes, &shapes.validate(&graph).unwrap()),
        [":a In :a", ":b In :b"]
    );
}
