//! Our plans against `spareval`'s unoptimised evaluation, on random queries and graphs.

use std::collections::BTreeMap;

use oxrdf::{Dataset, GraphName, Literal, NamedNode, Quad, Term};
use plimsoll_shacl::Options;
use proptest::prelude::*;
use proptest::sample::select;
use spareval::{QueryEvaluator, QueryResults};
use spargebra::SparqlParser;

use crate::{data, seeded, shapes};

const VARS: &[&str] = &["?a", "?b", "?c", "?d"];
const FOCUS: [&str; 2] = ["<urn:n0>", "<urn:n1>"];

fn word(words: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    select(words).prop_map(String::from)
}

fn triple() -> impl Strategy<Value = String> + Clone {
    let subject = prop_oneof![6 => word(VARS), 3 => word(&["$this"]), 1 => word(&["<urn:n2>"])];
    let object = prop_oneof![7 => word(VARS), 2 => word(&["$this"]), 1 => word(&["<urn:n2>", "1"])];
    let predicate = prop_oneof![
        6 => word(&["<urn:p>", "<urn:q>", "<urn:v>"]),
        1 => word(&["?d", "^<urn:p>", "<urn:p>+", "<urn:p>/<urn:q>", "(<urn:p>|^<urn:q>)+/<urn:v>", "<urn:p>/<urn:q>*", "<urn:q>/<urn:p>?"]),
    ];
    (subject, predicate, object).prop_map(|(s, p, o)| format!("{s} {p} {o} ."))
}

fn value() -> impl Strategy<Value = String> + Clone {
    prop_oneof![
        6 => word(VARS),
        2 => word(&["$this", "1", "1.5"]),
        1 => word(VARS).prop_map(|a| format!("({a} + 1)")),
        1 => word(VARS).prop_map(|a| format!("STR({a})")),
        1 => (word(VARS), word(VARS)).prop_map(|(a, b)| format!("COALESCE({a}, {b})")),
    ]
}

fn condition() -> impl Strategy<Value = String> + Clone {
    let comparison =
        (value(), word(&["=", "=", "!=", "<", ">="]), value()).prop_map(|(a, operator, b)| {
            match operator.as_str() {
                // The oracle orders a term with itself even where it has no order.
                "<" | ">=" => format!("({a} + 0 {operator} {b} + 0)"),
                _ => format!("({a} {operator} {b})"),
            }
        });
    let simple = prop_oneof![
        4 => comparison,
        1 => (word(&["BOUND", "isIRI", "isNumeric"]), word(VARS)).prop_map(|(test, a)| format!("{test}({a})")),
        1 => (value(), value()).prop_map(|(a, b)| format!("({a} IN ({b}, 2))")),
    ];
    let exists = (
        prop::collection::vec(triple(), 1..3),
        prop::option::of(simple.clone()),
    )
        .prop_map(|(triples, filter)| {
            format!(
                "EXISTS {{ {} {} }}",
                triples.concat(),
                filter.map(|f| format!("FILTER ({f})")).unwrap_or_default()
            )
        });
    prop_oneof![3 => simple, 1 => exists].prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|a| format!("(!{a})")),
            (inner.clone(), word(&["&&", "||"]), inner)
                .prop_map(|(a, op, b)| format!("({a} {op} {b})"))
        ]
    })
}

fn pattern() -> impl Strategy<Value = String> {
    prop::collection::vec(triple(), 1..3).prop_map(|triples| triples.concat()).prop_recursive(3, 6, 2, |inner| {
        let two = (inner.clone(), inner.clone());
        let aggregate = word(&["COUNT(*)", "COUNT(DISTINCT ?c)", "COUNT(?c)", "SUM(IF(isNumeric(?a), ?a, 0))", "MAX(COALESCE(?c + 0, 0) + 0.0)"]);
        prop_oneof![
            2 => two.clone().prop_map(|(a, b)| format!("{{ {a} }} {{ {b} }}")),
            2 => two.clone().prop_map(|(a, b)| format!("{a} OPTIONAL {{ {b} }}")),
            1 => two.clone().prop_map(|(a, b)| format!("{{ {a} }} UNION {{ {b} }}")),
            1 => two.prop_map(|(a, b)| format!("{a} MINUS {{ {} }}", b.replace("$this", "<urn:n3>"))),
            4 => (inner.clone(), condition()).prop_map(|(a, filter)| format!("{a} FILTER ({filter})")),
            1 => (inner.clone(), value()).prop_map(|(a, value)| format!("{{ {} BIND ({} AS ?c) }}", a.replace("?c", "?b"), value.replace("?c", "?a"))),
            1 => inner.clone().prop_map(|a| format!("{a} VALUES (?a ?b) {{ (<urn:n1> UNDEF) (<urn:n2> 1) }}")),
            1 => inner.clone().prop_map(|a| format!("{{ SELECT DISTINCT ?a ?b {{ {a} }} }}")),
            1 => inner.clone().prop_map(|a| format!("{{ SELECT ?a {{ {a} FILTER (isIRI(?a)) }} ORDER BY DESC(?a) LIMIT 2 OFFSET 1 }}")),
            1 => (inner, aggregate).prop_map(|(a, f)| format!("{{ SELECT ?a ({f} AS ?b) {{ {} FILTER (BOUND(?a)) }} GROUP BY ?a }}", a.replace("?b", "?d"))),
        ]
    })
}

/// Each solution as text, sorted.
fn expected(pattern: &str, edges: &[(String, String, Term)]) -> Vec<String> {
    let node = |iri: &String| NamedNode::new_unchecked(iri);
    let dataset: Dataset = edges
        .iter()
        .map(|(s, p, o)| Quad::new(node(s), node(p), o.clone(), GraphName::DefaultGraph))
        .collect();
    let (evaluator, mut rows) = (QueryEvaluator::new().without_optimizations(), Vec::new());
    for focus in FOCUS {
        let query = SparqlParser::new()
            .parse_query(&format!(
                "SELECT * {{ {} }}",
                pattern.replace("$this", focus)
            ))
            .unwrap();
        let QueryResults::Solutions(solutions) =
            evaluator.prepare(&query).execute(&dataset).unwrap()
        else {
            panic!()
        };
        for solution in solutions.map(Result::unwrap) {
            let cells = VARS.iter().filter_map(|var| {
                Some(format!("<urn:{}> {}", &var[1..], solution.get(&var[1..])?))
            });
            rows.push(
                cells
                    .chain([format!("<urn:this> {focus}")])
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
    }
    rows.sort();
    rows
}

/// A rule makes a blank node of each solution, so repeats are kept.
fn actual(pattern: &str, edges: &[(String, String, Term)]) -> Vec<String> {
    let template = "[] :a ?a ; :b ?b ; :c ?c ; :d ?d ; :this $this";
    let shapes = shapes(&format!(
        "[] sh:targetNode {} ; sh:rule [ sh:construct 'CONSTRUCT {{ {template} }} {{ {pattern} }}' ] .",
        FOCUS.join(", ")
    ))
    .unwrap();
    let mut graph = data(
        &edges
            .iter()
            .map(|(s, p, o)| format!("<{s}> <{p}> {o} .\n"))
            .collect::<String>(),
    );
    let mut rows: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for [row, var, value] in shapes.infer(&mut graph, &Options::new()).unwrap() {
        rows.entry(row).or_default().push(format!(
            "{} {}",
            graph.dictionary().term(var),
            graph.dictionary().term(value)
        ));
    }
    let mut rows: Vec<_> = rows.into_values().map(|cells| cells.join(" ")).collect();
    rows.sort();
    rows
}

fn edge() -> impl Strategy<Value = (String, String, Term)> {
    let number = select(
        &[
            ("1", "integer"),
            ("2", "integer"),
            ("1.5", "decimal"),
            ("2", "decimal"),
            ("1", "double"),
            ("1.5", "float"),
        ][..],
    )
    .prop_map(|(lexical, kind)| {
        Literal::new_typed_literal(
            lexical,
            NamedNode::new_unchecked(format!("http://www.w3.org/2001/XMLSchema#{kind}")),
        )
        .into()
    });
    let node = || (0..4).prop_map(|n| format!("urn:n{n}"));
    prop_oneof![
        2 => (node(), word(&["urn:p", "urn:q"]), node().prop_map(|iri| NamedNode::new_unchecked(iri).into())),
        1 => (node(), word(&["urn:v"]), number),
    ]
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn planned_queries_give_the_solutions_of_plain_evaluation(pattern in pattern(), edges in prop::collection::vec(edge(), 0..30)) {
        // Nested at random, a BIND may set a variable that is in scope.
        prop_assume!(SparqlParser::new().parse_query(&format!("ASK {{ {pattern} }}")).is_ok());
        prop_assert_eq!(actual(&pattern, &edges), expected(&pattern, &edges));
    }
}
