//! Checks the engine against a naive reference evaluator, on random shapes and graphs.
//!
//! Nodes, predicates and shapes are small numbers. The reference follows the specification in the
//! plainest way, and solves recursion by iterating until nothing changes.

use std::collections::BTreeSet;

use plimsoll_shacl::NodeValidation;
use plimsoll_shacl::rdf::Graph;
use proptest::prelude::*;

use crate::{data, seeded, shapes, validate};

const NODES: usize = 5;
const SHAPES: usize = 4;
/// Each predicate in Turtle, by its number.
const PREDICATES: [&str; 4] = [":p0", ":p1", "a", "rdfs:subClassOf"];
const TYPE: usize = 2;
const SUB_CLASS_OF: usize = 3;

/// Triples of subject, predicate and object.
type Edges = BTreeSet<(usize, usize, usize)>;
type Nodes = BTreeSet<usize>;

#[derive(Clone, Debug)]
enum Path {
    Predicate(usize),
    Inverse(Box<Path>),
    Sequence(Box<Path>, Box<Path>),
    Alternative(Box<Path>, Box<Path>),
    ZeroOrOne(Box<Path>),
    ZeroOrMore(Box<Path>),
    OneOrMore(Box<Path>),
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
            Path::ZeroOrOne(a) => format!("[ sh:zeroOrOnePath {} ]", a.turtle()),
            Path::ZeroOrMore(a) => format!("[ sh:zeroOrMorePath {} ]", a.turtle()),
            Path::OneOrMore(a) => format!("[ sh:oneOrMorePath {} ]", a.turtle()),
        }
    }

    /// Returns the nodes that the path leads to from `node`.
    fn follow(&self, node: usize, edges: &Edges) -> Nodes {
        match self {
            Path::Predicate(predicate) => (0..NODES)
                .filter(|&other| edges.contains(&(node, *predicate, other)))
                .collect(),
            Path::Inverse(a) => (0..NODES)
                .filter(|&other| a.follow(other, edges).contains(&node))
                .collect(),
            Path::Sequence(a, b) => b.follow_all(&a.follow(node, edges), edges),
            Path::Alternative(a, b) => &a.follow(node, edges) | &b.follow(node, edges),
            Path::ZeroOrOne(a) => &a.follow(node, edges) | &Nodes::from([node]),
            Path::ZeroOrMore(a) => &a.follow_repeatedly(node, edges) | &Nodes::from([node]),
            Path::OneOrMore(a) => a.follow_repeatedly(node, edges),
        }
    }

    fn follow_all(&self, nodes: &Nodes, edges: &Edges) -> Nodes {
        nodes
            .iter()
            .flat_map(|&node| self.follow(node, edges))
            .collect()
    }

    fn follow_repeatedly(&self, node: usize, edges: &Edges) -> Nodes {
        let mut nodes = self.follow(node, edges);
        for _ in 0..NODES {
            nodes.extend(self.follow_all(&nodes, edges));
        }
        nodes
    }
}

fn path() -> impl Strategy<Value = Path> {
    (0..2_usize)
        .prop_map(Path::Predicate)
        .prop_recursive(3, 6, 2, |inner| {
            let inner = inner.prop_map(Box::new);
            let repetition = (inner.clone(), 0..3_usize).prop_map(|(path, kind)| match kind {
                0 => Path::ZeroOrOne(path),
                1 => Path::ZeroOrMore(path),
                _ => Path::OneOrMore(path),
            });
            prop_oneof![
                inner.clone().prop_map(Path::Inverse),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| Path::Sequence(a, b)),
                (inner.clone(), inner).prop_map(|(a, b)| Path::Alternative(a, b)),
                repetition,
            ]
        })
}

/// A property shape with one constraint.
#[derive(Clone, Debug)]
struct Shape {
    path: Path,
    /// The local name of the constraint's parameter, such as `minCount`.
    kind: &'static str,
    /// The constraint's two arguments. Each is a shape, a class or a count, as the kind needs.
    a: usize,
    b: usize,
}

impl Shape {
    fn turtle(&self, number: usize) -> String {
        let Self { a, b, .. } = self;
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

    /// Returns whether the node conforms, given the nodes that conform to each shape.
    fn holds(&self, node: usize, edges: &Edges, conforming: &[Nodes]) -> bool {
        let values = self.path.follow(node, edges);
        let conforms = |shape: usize, value: &usize| conforming[shape].contains(value);
        let each = |test: fn(bool, bool) -> bool| {
            values
                .iter()
                .all(|value| test(conforms(self.a, value), conforms(self.b, value)))
        };
        let instance_of = Path::Sequence(
            Box::new(Path::Predicate(TYPE)),
            Box::new(Path::ZeroOrMore(Box::new(Path::Predicate(SUB_CLASS_OF)))),
        );
        match self.kind {
            "minCount" => values.len() >= self.a,
            "maxCount" => values.len() <= self.a,
            "class" => values
                .iter()
                .all(|&value| instance_of.follow(value, edges).contains(&self.a)),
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
    // The first kinds name no shape, and those up to `not` have no negation.
    const KINDS_WITHOUT_SHAPES: usize = 3;
    const KINDS_WITHOUT_NEGATION: usize = 8;

    any::<bool>().prop_flat_map(|is_recursive| {
        let shape = move |number: usize| {
            let (kinds, arguments) = if is_recursive {
                (0..KINDS_WITHOUT_NEGATION, 0..SHAPES)
            } else if number == 0 {
                (0..KINDS_WITHOUT_SHAPES, 0..3)
            } else {
                (0..KINDS.len(), 0..number)
            };
            (path(), kinds, arguments.clone(), arguments).prop_map(|(path, kind, a, b)| Shape {
                path,
                kind: KINDS[kind],
                a,
                b,
            })
        };
        (0..SHAPES).map(shape).collect::<Vec<_>>()
    })
}

/// Returns the nodes that conform to each shape, starting from the assumption that all do.
fn conforming_nodes(schema: &[Shape], edges: &Edges) -> Vec<Nodes> {
    let mut conforming = vec![(0..NODES).collect::<Nodes>(); SHAPES];
    for _ in 0..=SHAPES * NODES {
        let passing = |shape: &Shape| {
            (0..NODES)
                .filter(|&node| shape.holds(node, edges, &conforming))
                .collect()
        };
        let next: Vec<Nodes> = schema.iter().map(passing).collect();
        if next == conforming {
            break;
        }
        conforming = next;
    }
    conforming
}

fn edges_as_turtle(edges: &Edges) -> String {
    let mut turtle = String::new();
    for &(subject, predicate, object) in edges {
        turtle += &format!(":n{subject} {} :n{object} .\n", PREDICATES[predicate]);
    }
    turtle
}

/// Validates each node separately, and returns those that have results.
fn nodes_with_results(shapes_text: &str, data_text: &str) -> Vec<usize> {
    let shapes = shapes(shapes_text).unwrap();
    let graph = data(data_text);
    let view = graph.view();
    let validation = NodeValidation::new(&shapes);
    let mut validator = validation.validator(&view);

    let mut nodes = Vec::new();
    for node in 0..NODES {
        let id = view.terms().iri(&format!("urn:n{node}"));
        let results = validator.validate(id, |_| false).unwrap().unwrap();
        if !results.is_empty() {
            nodes.push(node);
        }
    }
    nodes
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn verdicts_are_those_of_plain_iteration(
        schema in schema(),
        edges in prop::collection::btree_set((0..NODES, 0..PREDICATES.len(), 0..NODES), 0..24),
    ) {
        let last = SHAPES - 1;
        let conforming = &conforming_nodes(&schema, &edges)[last];
        let failing: Vec<_> = (0..NODES).filter(|node| !conforming.contains(node)).collect();

        let definitions: String = (0..SHAPES).map(|number| schema[number].turtle(number)).collect();
        let triples = edges_as_turtle(&edges);
        let targets = "sh:targetNode :n0, :n1, :n2, :n3, :n4";
        let nested = format!("{definitions} [] {targets} ; sh:node :S{last} .");
        let expected: Vec<_> = failing.iter().map(|n| format!(":n{n} Node :n{n}")).collect();
        prop_assert_eq!(validate(&nested, &triples).unwrap(), expected);

        // The same nodes have results if the shape has the targets, and each is validated alone.
        let direct = format!("{definitions} :S{last} {targets} .");
        prop_assert_eq!(nodes_with_results(&direct, &triples), failing);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    /// There are enough nodes for the engine to switch from asking for types to a set of instances.
    #[test]
    fn class_membership_is_the_same_however_often_it_is_asked(
        classes in prop::collection::vec(0..5_usize, 300),
        parents in [0..5_usize, 0..5, 0..5, 0..5, 0..5],
    ) {
        let mut triples = String::new();
        let mut expected = Vec::new();
        for (node, &class) in classes.iter().enumerate() {
            triples += &format!(":n{node:03} a :C{class} .\n");
            let ancestors = std::iter::successors(Some(class), |&class| Some(parents[class]));
            if !ancestors.take(parents.len()).any(|ancestor| ancestor == 0) {
                expected.push(format!(":n{node:03} Class :n{node:03}"));
            }
        }
        for (class, parent) in parents.iter().enumerate() {
            triples += &format!(":C{class} rdfs:subClassOf :C{parent} .\n");
        }

        let shape = "[] sh:targetSubjectsOf rdf:type ; sh:class :C0 .";
        prop_assert_eq!(validate(shape, &triples).unwrap(), expected);
    }
}
