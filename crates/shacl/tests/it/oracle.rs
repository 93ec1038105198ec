//! Checks planned queries against `spareval`'s unoptimised evaluation, on random queries and data.

use std::collections::BTreeMap;

use oxrdf::{Dataset, GraphName, Literal, NamedNode, Term, Triple};
use plimsoll_shacl::Options;
use proptest::prelude::*;
use proptest::sample::select;
use spareval::{QueryEvaluator, QueryResults};
use spargebra::SparqlParser;

use crate::{data, seeded, shapes};

const VARS: &[&str] = &["?a", "?b", "?c", "?d"];
const FOCUS: [&str; 2] = ["<urn:n0>", "<urn:n1>"];

const COMPLEX_PREDICATES: &[&str] = &[
    "?d",
    "^<urn:p>",
    "<urn:p>+",
    "<urn:p>/<urn:q>",
    "(<urn:p>|^<urn:q>)+/<urn:v>",
    "<urn:p>/<urn:q>*",
    "<urn:q>/<urn:p>?",
];
const AGGREGATES: &[&str] = &[
    "COUNT(*)",
    "COUNT(DISTINCT ?c)",
    "COUNT(?c)",
    "SUM(IF(isNumeric(?a), ?a, 0))",
    "MAX(COALESCE(?c + 0, 0) + 0.0)",
];
/// The text and the datatype of each number in the data. Some are equal across datatypes.
const NUMBERS: &[(&str, &str)] = &[
    ("1", "integer"),
    ("2", "integer"),
    ("1.5", "decimal"),
    ("2", "decimal"),
    ("1", "double"),
    ("1.5", "float"),
];

fn word(words: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    select(words).prop_map(String::from)
}

fn triple() -> impl Strategy<Value = String> + Clone {
    let subject = prop_oneof![6 => word(VARS), 3 => word(&["$this"]), 1 => word(&["<urn:n2>"])];
    let object = prop_oneof![7 => word(VARS), 2 => word(&["$this"]), 1 => word(&["<urn:n2>", "1"])];
    let predicate = prop_oneof![
        6 => word(&["<urn:p>", "<urn:q>", "<urn:v>"]),
        1 => word(COMPLEX_PREDICATES),
    ];
    (subject, predicate, object)
        .prop_map(|(subject, predicate, object)| format!("{subject} {predicate} {object} ."))
}

fn triples() -> impl Strategy<Value = String> + Clone {
    prop::collection::vec(triple(), 1..3).prop_map(|triples| triples.concat())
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
    let type_test = (word(&["BOUND", "isIRI", "isNumeric"]), word(VARS))
        .prop_map(|(test, var)| format!("{test}({var})"));
    let membership = (value(), value()).prop_map(|(a, b)| format!("({a} IN ({b}, 2))"));
    let simple = prop_oneof![4 => comparison, 1 => type_test, 1 => membership];
    let exists =
        (triples(), prop::option::of(simple.clone())).prop_map(|(triples, filter)| match filter {
            Some(filter) => format!("EXISTS {{ {triples} FILTER ({filter}) }}"),
            None => format!("EXISTS {{ {triples} }}"),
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
    triples().prop_recursive(3, 6, 2, compound_pattern)
}

/// Builds a pattern of each kind from smaller ones. Variables are renamed where the query would
/// otherwise be invalid, or where pre-binding `$this` differs from substituting it.
fn compound_pattern(inner: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let one = || inner.clone();
    let two = || (one(), one());
    let join = two().prop_map(|(a, b)| format!("{{ {a} }} {{ {b} }}"));
    let optional = two().prop_map(|(a, b)| format!("{a} OPTIONAL {{ {b} }}"));
    let union = two().prop_map(|(a, b)| format!("{{ {a} }} UNION {{ {b} }}"));
    let minus =
        two().prop_map(|(a, b)| format!("{a} MINUS {{ {} }}", b.replace("$this", "<urn:n3>")));
    let filter = (one(), condition()).prop_map(|(a, filter)| format!("{a} FILTER ({filter})"));
    let bind = (one(), value()).prop_map(|(a, value)| {
        let a = a.replace("?c", "?b");
        let value = value.replace("?c", "?a");
        format!("{{ {a} BIND ({value} AS ?c) }}")
    });
    let values =
        one().prop_map(|a| format!("{a} VALUES (?a ?b) {{ (<urn:n1> UNDEF) (<urn:n2> 1) }}"));
    let distinct = one().prop_map(|a| format!("{{ SELECT DISTINCT ?a ?b {{ {a} }} }}"));
    let slice = one().prop_map(|a| {
        format!("{{ SELECT ?a {{ {a} FILTER (isIRI(?a)) }} ORDER BY DESC(?a) LIMIT 2 OFFSET 1 }}")
    });
    let group = (one(), word(AGGREGATES)).prop_map(|(a, aggregate)| {
        let a = a.replace("?b", "?d");
        format!("{{ SELECT ?a ({aggregate} AS ?b) {{ {a} FILTER (BOUND(?a)) }} GROUP BY ?a }}")
    });
    prop_oneof![
        2 => join,
        2 => optional,
        1 => union,
        1 => minus,
        4 => filter,
        1 => bind,
        1 => values,
        1 => distinct,
        1 => slice,
        1 => group,
    ]
}

fn data_triple() -> impl Strategy<Value = Triple> {
    let node = || (0..4).prop_map(|n| NamedNode::new_unchecked(format!("urn:n{n}")));
    let number = select(NUMBERS).prop_map(|(lexical, datatype)| {
        let datatype = format!("http://www.w3.org/2001/XMLSchema#{datatype}");
        Term::from(Literal::new_typed_literal(
            lexical,
            NamedNode::new_unchecked(datatype),
        ))
    });
    let parts = prop_oneof![
        2 => (node(), word(&["urn:p", "urn:q"]), node().prop_map(Term::from)),
        1 => (node(), word(&["urn:v"]), number),
    ];
    parts.prop_map(|(subject, predicate, object)| {
        Triple::new(subject, NamedNode::new_unchecked(predicate), object)
    })
}

/// Returns the oracle's solutions for each focus node, as sorted lines of variables and values.
fn expected(pattern: &str, triples: &[Triple]) -> Vec<String> {
    let dataset: Dataset = triples
        .iter()
        .map(|triple| triple.clone().in_graph(GraphName::DefaultGraph))
        .collect();
    let evaluator = QueryEvaluator::new().without_optimizations();
    let mut rows = Vec::new();
    for focus in FOCUS {
        let text = format!("SELECT * {{ {} }}", pattern.replace("$this", focus));
        let query = SparqlParser::new().parse_query(&text).unwrap();
        let results = evaluator.prepare(&query).execute(&dataset).unwrap();
        let QueryResults::Solutions(solutions) = results else {
            panic!("a SELECT query gives solutions");
        };
        for solution in solutions.map(Result::unwrap) {
            let mut cells = Vec::new();
            for name in VARS.iter().map(|var| var.trim_start_matches('?')) {
                if let Some(value) = solution.get(name) {
                    cells.push(format!("<urn:{name}> {value}"));
                }
            }
            cells.push(format!("<urn:this> {focus}"));
            rows.push(cells.join(" "));
        }
    }
    rows.sort();
    rows
}

/// Returns our solutions in the same form. A rule makes a blank node of each, so repeats are kept.
fn actual(pattern: &str, triples: &[Triple]) -> Vec<String> {
    let template = "[] :a ?a ; :b ?b ; :c ?c ; :d ?d ; :this $this";
    let targets = FOCUS.join(", ");
    let rule = format!(
        "[] sh:targetNode {targets} ; \
         sh:rule [ sh:construct 'CONSTRUCT {{ {template} }} {{ {pattern} }}' ] ."
    );
    let turtle: String = triples
        .iter()
        .map(|triple| format!("{triple} .\n"))
        .collect();
    let mut graph = data(&turtle);
    let inferred = shapes(&rule)
        .unwrap()
        .infer(&mut graph, &Options::new())
        .unwrap();

    let terms = graph.dictionary();
    let mut cells_by_solution: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for [solution, variable, value] in inferred {
        let cell = format!("{} {}", terms.term(variable), terms.term(value));
        cells_by_solution.entry(solution).or_default().push(cell);
    }
    let mut rows: Vec<_> = cells_by_solution
        .into_values()
        .map(|cells| cells.join(" "))
        .collect();
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn planned_queries_give_the_solutions_of_plain_evaluation(
        pattern in pattern(),
        triples in prop::collection::vec(data_triple(), 0..30),
    ) {
        // When patterns are nested at random, a BIND may set a variable that is already in scope.
        prop_assume!(SparqlParser::new().parse_query(&format!("ASK {{ {pattern} }}")).is_ok());
        prop_assert_eq!(actual(&pattern, &triples), expected(&pattern, &triples));
    }
}
