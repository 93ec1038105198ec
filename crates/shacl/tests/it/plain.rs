//! The engine against the plainest evaluation that the specification allows, on random shapes and graphs.

use std::collections::BTreeSet;

use plimsoll_shacl::NodeValidation;
use plimsoll_shacl::rdf::Graph;
use proptest::prelude::*;

use crate::{data, seeded, shapes, validate};

const NODES: usize = 5;
const SHAPES: usize = 4;
/// Subject, predicate and object. Predicate 2 is `rdf:type`, and 3 is `rdfs:subClassOf`.
type Edges = BTreeSet<(usize, usize, usize)>;
type Nodes = BTreeSet<usize>;

#[derive(Clone, Debug)]
enum Path {
    Predicate(usize),
    Inverse(Box<Path>),
    Sequence(Box<Path>, Box<Path>),
    Alternative(Box<Path>, Box<Path>),
    /// At least `.1` times, and at most once unless `.2`.
    Repeat(Box<Path>, usize, bool),
}

impl Path {
    fn turtle(&self) -> String {
        match self {
            Path::Predicate(p) => format!(":p{p}"),
            Path::Inverse(a) => format!("[ sh:inversePath {} ]", a.turtle()),
            Path::Sequence(a, b) => format!("({} {})", a.turtle(), b.turtle()),
            Path::Alternative(a, b) => {
                format!("[ sh:alternativePath ({} {}) ]", a.turtle(), b.turtle())
            }
            Path::Repeat(a, 0, false) => format!("[ sh:zeroOrOnePath {} ]", a.turtle()),
            Path::Repeat(a, 0, true) => format!("[ sh:zeroOrMorePath {} ]", a.turtle()),
            Path::Repeat(a, ..) => format!("[ sh:oneOrMorePath {} ]", a.turtle()),
        }
    }

    fn from(&self, node: usize, edges: &Edges) -> Nodes {
        let onward = |path: &Path, nodes: &Nodes| {
            nodes
                .iter()
                .flat_map(|&node| path.from(node, edges))
                .collect::<Nodes>()
        };
        match self {
            Path::Predicate(p) => (0..NODES)
                .filter(|&other| edges.contains(&(node, *p, other)))
                .collect(),
            Path::Inverse(a) => (0..NODES)
                .filter(|&other| a.from(other, edges).contains(&node))
                .collect(),
            Path::Sequence(a, b) => onward(b, &a.from(node, edges)),
            Path::Alternative(a, b) => &a.from(node, edges) | &b.from(node, edges),
            Path::Repeat(a, least, many) => {
                let mut nodes = a.from(node, edges);
                (0..if *many { NODES } else { 0 }).for_each(|_| nodes.extend(onward(a, &nodes)));
                nodes
                    .into_iter()
                    .chain((*least == 0).then_some(node))
                    .collect()
            }
        }
    }
}

fn path() -> impl Strategy<Value = Path> {
    (0..2_usize)
        .prop_map(Path::Predicate)
        .prop_recursive(3, 6, 2, |inner| {
            let inner = inner.prop_map(Box::new);
            prop_oneof![
                inner.clone().prop_map(Path::Inverse),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| Path::Sequence(a, b)),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| Path::Alternative(a, b)),
                (inner, 0..3_usize).prop_map(|(a, kind)| Path::Repeat(a, kind / 2, kind > 0)),
            ]
        })
}

/// A property shape with one constraint. `a` and `b` are shapes, a class or a count, as the kind needs.
#[derive(Clone, Debug)]
struct Shape {
    path: Path,
    kind: &'static str,
    a: usize,
    b: usize,
}

impl Shape {
    fn turtle(&self, number: usize) -> String {
        let (a, b) = (self.a, self.b);
        let value = match self.kind {
            "minCount" | "maxCount" => a.to_string(),
            "class" => format!(":n{a}"),
            "node" | "not" | "property" => format!(":S{a}"),
            "qualifiedMinCount" | "qualifiedMaxCount" => {
                format!("{b} ; sh:qualifiedValueShape :S{a}")
            }
            _ => format!("(:S{a} :S{b})"),
        };
        format!(
            ":S{number} a sh:PropertyShape ; sh:path {} ; sh:{} {value} .\n",
            self.path.turtle(),
            self.kind
        )
    }

    fn holds(&self, node: usize, edges: &Edges, conforming: &[Nodes]) -> bool {
        let values = self.path.from(node, edges);
        let conforms = |shape: usize, value: &usize| conforming[shape].contains(value);
        let each = |test: fn(bool, bool) -> bool| {
            values
                .iter()
                .all(|value| test(conforms(self.a, value), conforms(self.b, value)))
        };
        let instance_of = Path::Sequence(
            Box::new(Path::Predicate(2)),
            Box::new(Path::Repeat(Box::new(Path::Predicate(3)), 0, true)),
        );
        match self.kind {
            "minCount" => values.len() >= self.a,
            "maxCount" => values.len() <= self.a,
            "class" => values
                .iter()
                .all(|&value| instance_of.from(value, edges).contains(&self.a)),
            "node" | "property" => each(|a, _| a),
            "not" => each(|a, _| !a),
            "and" => each(|a, b| a && b),
            "or" => each(|a, b| a || b),
            "xone" => each(|a, b| a != b),
            "qualifiedMinCount" => values.intersection(&conforming[self.a]).count() >= self.b,
            _ => values.intersection(&conforming[self.a]).count() <= self.b,
        }
    }
}

/// Either any shape names any other without negation, or each names only earlier ones in any way.
fn schema() -> impl Strategy<Value = Vec<Shape>> {
    const KINDS: [&str; 11] = [
        "minCount",
        "maxCount",
        "class",
        "node",
        "property",
        "and",
        "or",
        "qualifiedMinCount",
        "not",
        "xone",
        "qualifiedMaxCount",
    ];
    any::<bool>().prop_flat_map(|recursive| {
        let shape = move |number: usize| {
            let (kinds, named) = if recursive {
                (8, SHAPES)
            } else if number == 0 {
                (3, 3)
            } else {
                (KINDS.len(), number)
            };
            (path(), 0..kinds, 0..named, 0..named).prop_map(|(path, kind, a, b)| Shape {
                path,
                kind: KINDS[kind],
                a,
                b,
            })
        };
        (0..SHAPES).map(shape).collect::<Vec<_>>()
    })
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn verdicts_are_those_of_plain_iteration(schema in schema(), edges in prop::collection::btree_set((0..NODES, 0..4_usize, 0..NODES), 0..24)) {
        let mut conforming = vec![Nodes::from_iter(0..NODES); SHAPES];
        for _ in 0..=SHAPES * NODES {
            let next: Vec<Nodes> = schema.iter().map(|shape| (0..NODES).filter(|&node| shape.holds(node, &edges, &conforming)).collect()).collect();
            if std::mem::replace(&mut conforming, next) == conforming {
                break;
            }
        }
        let last = SHAPES - 1;
        let failing: Vec<_> = (0..NODES).filter(|node| !conforming[last].contains(node)).collect();

        let definitions: String = schema.iter().enumerate().map(|(number, shape)| shape.turtle(number)).collect();
        let predicates = [":p0", ":p1", "a", "rdfs:subClassOf"];
        let triples: String = edges.iter().map(|&(s, p, o)| format!(":n{s} {} :n{o} .\n", predicates[p])).collect();
        let targets = "sh:targetNode :n0, :n1, :n2, :n3, :n4";
        let verdicts = validate(&format!("{definitions} [] {targets} ; sh:node :S{last} ."), &triples).unwrap();
        prop_assert_eq!(verdicts, Vec::from_iter(failing.iter().map(|n| format!(":n{n} Node :n{n}"))));

        // Reported directly and node by node, the same nodes have results.
        let (shapes, graph) = (shapes(&format!("{definitions} :S{last} {targets} .")).unwrap(), data(&triples));
        let (view, validation) = (graph.view(), NodeValidation::new(&shapes));
        let mut validator = validation.on(&view);
        let mut has_results = |n: &usize| !validator.validate(view.terms().iri(&format!("urn:n{n}")), |_| false).unwrap().unwrap().is_empty();
        prop_assert_eq!(Vec::from_iter((0..NODES).filter(|n| has_results(n))), failing);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    /// Enough nodes that the engine turns from asking for types to a set of instances.
    #[test]
    fn class_membership_is_the_same_however_often_it_is_asked(types in prop::collection::vec(0..5_usize, 300), parents in [0..5_usize, 0..5, 0..5, 0..5, 0..5]) {
        let typings = types.iter().enumerate().map(|(n, class)| format!(":n{n:03} a :C{class} .\n"));
        let triples: String = typings.chain(parents.iter().enumerate().map(|(class, parent)| format!(":C{class} rdfs:subClassOf :C{parent} .\n"))).collect();
        let is_instance = |class: usize| std::iter::successors(Some(class), |&class| Some(parents[class])).take(5).any(|class| class == 0);
        let failing = (0..types.len()).filter(|&n| !is_instance(types[n])).map(|n| format!(":n{n:03} Class :n{n:03}"));
        prop_assert_eq!(validate("[] sh:targetSubjectsOf rdf:type ; sh:class :C0 .", &triples).unwrap(), Vec::from_iter(failing));
    }
}
