//! Shapes as compiled: nothing is looked up in the shapes graph while validating.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_rdf::{Dictionary, MemoryGraph, Source, Term, TermId, TermRef, Triple};

use crate::load::ShapesGraph;
use crate::path::Route;
use crate::pattern::Pattern;
use crate::sparql::{Callee, Function, Query};
use crate::{Diagnostic, Error, Prefixes, Rule, ShapesBuilder};

/// Compiled shapes. Compile them once, and validate any number of graphs from any number of threads.
#[derive(Debug)]
pub struct Shapes {
    pub(crate) source: ShapesGraph,
    pub(crate) constants: Constants,
    pub(crate) shapes: Vec<Shape>,
    /// The shapes that have targets.
    pub(crate) roots: Vec<ShapeId>,
    /// For `sh:closed sh:ByTypes`: the properties that each class allows.
    pub(crate) properties_by_class: HashMap<Const, Vec<Const>>,
    pub(crate) functions: Vec<Function>,
    pub(crate) query_targets: usize,
    /// An ill-formed rule is an error only for those who infer.
    pub(crate) rules: Result<Vec<InferenceRule>, Box<Diagnostic>>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl Shapes {
    /// Compiles one document. A [`ShapesBuilder`] takes several, and options.
    ///
    /// # Errors
    /// If it cannot be read, or a shape is ill-formed.
    pub fn read(source: Source<'_>) -> Result<Self, Error> {
        let mut builder = ShapesBuilder::new();
        builder.read(source)?;
        builder.build()
    }

    /// What looks wrong in the shapes, yet leaves their meaning clear.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The prefixes that the documents declare.
    pub fn prefixes(&self) -> &Prefixes {
        &self.source.prefixes
    }

    /// The shapes graph.
    pub fn graph(&self) -> &MemoryGraph {
        &self.source.graph
    }

    /// The files that were read, imports included.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.source
            .documents
            .iter()
            .filter_map(|document| document.path.as_ref())
    }

    /// A file as a source of data. If the shapes came from it too, both will agree on its blank nodes.
    pub fn data_source(&self, path: impl AsRef<std::path::Path>) -> Source<'static> {
        match self.source.document_at(path.as_ref()) {
            Some(index) => Source::file(path).with_blank_scope(index + 1),
            None => Source::file(path),
        }
    }

    pub(crate) fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0]
    }
}

/// A term that the shapes name. Each evaluator finds its id in the data once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Const(pub(crate) TermId);

#[derive(Debug, Default)]
pub(crate) struct Constants {
    pub(crate) terms: Dictionary,
    pub(crate) sets: Vec<Vec<Const>>,
    /// How many tables the queries have.
    pub(crate) tables: usize,
    /// Whether a query asks for the time or a random value, and so may answer differently on the same data.
    pub(crate) is_volatile: bool,
    /// Whether a query asks for the time.
    pub(crate) reads_clock: bool,
    /// Of the queries alone.
    pub(crate) footprint: crate::Footprint,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SetId(pub(crate) usize);

impl Constants {
    pub(crate) fn add(&mut self, term: TermRef<'_>) -> Const {
        Const(self.terms.intern(term))
    }

    pub(crate) fn iri(&mut self, iri: &str) -> Const {
        self.add(Term::Iri(iri))
    }

    pub(crate) fn set(&mut self, members: Vec<Const>) -> SetId {
        self.sets.push(members);
        SetId(self.sets.len() - 1)
    }

    pub(crate) fn term(&self, constant: Const) -> TermRef<'_> {
        self.terms.term(constant.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShapeId(pub(crate) usize);

#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) node: Arc<Term>,
    pub(crate) route: Option<Route>,
    pub(crate) targets: Vec<Target>,
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) properties: Vec<ShapeId>,
    pub(crate) nesting: Nesting,
}

/// How a shape refers to others, which decides how conformance to it is worked out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// It names no shape.
    Leaf,
    /// It names shapes, none of which leads back to it.
    Branch,
    /// It is one of a group that name each other.
    Recursive { group: usize, negated: bool },
}

#[derive(Debug)]
pub(crate) enum Target {
    Nodes(SetId),
    Class(Const),
    SubjectsOf(Const),
    ObjectsOf(Const),
    Where(ShapeId),
    Query(Box<QueryTarget>),
}

#[derive(Debug)]
pub(crate) struct QueryTarget {
    pub(crate) number: usize,
    pub(crate) query: Query,
    /// Where a solution has the node.
    pub(crate) this: usize,
    pub(crate) constants: Vec<Const>,
    pub(crate) origin: Triple,
}

#[derive(Debug)]
pub(crate) struct Constraint {
    pub(crate) test: Test,
    pub(crate) rule: Arc<Rule>,
    /// The triple that declares it.
    pub(crate) origin: Triple,
}

#[derive(Debug)]
pub(crate) enum Test {
    /// Each value must pass.
    Each(ValueTest),
    MinCount(usize),
    MaxCount(usize),
    UniqueLang,
    HasValue(Const),
    Equals(Route),
    Disjoint(Route),
    LessThan {
        other: Route,
        or_equal: bool,
    },
    Qualified {
        shape: ShapeId,
        siblings: Vec<ShapeId>,
        min: usize,
        max: Option<usize>,
    },
    Closed {
        allowed: SetId,
        by_types: bool,
    },
    UniqueValuesFor(Vec<Const>),
    /// No other target of the shape may have any of the node's values for this predicate.
    Unique(Const),
    /// The node must have so many edges of a type.
    Edges {
        edge_type: String,
        inwards: bool,
        count: std::ops::RangeInclusive<usize>,
    },
    Reifier {
        predicate: Const,
        shape: Option<ShapeId>,
        required: bool,
    },
    Query(Box<QueryTest>),
    /// For each value, the expression must give just `true`.
    Expression(NodeExpression),
}

#[derive(Debug)]
pub(crate) struct QueryTest {
    pub(crate) query: Query,
    /// An `ASK` judges each value, and a `SELECT` returns the failures.
    pub(crate) is_ask: bool,
    /// The pre-bound values that follow `$this` and, for an `ASK`, `$value`.
    pub(crate) constants: Vec<Const>,
    /// Where a solution has `?failure`.
    pub(crate) failure: Option<usize>,
    pub(crate) annotations: Vec<Annotation>,
}

/// A `sh:resultAnnotation`.
#[derive(Debug)]
pub(crate) struct Annotation {
    pub(crate) property: String,
    pub(crate) variable: String,
    pub(crate) defaults: Vec<Term>,
}

#[derive(Debug)]
pub(crate) enum NodeExpression {
    Focus,
    Constant(Const),
    Path(Route, Box<NodeExpression>),
    Filter(ShapeId, Box<NodeExpression>),
    Union(Vec<NodeExpression>),
    Intersection(Vec<NodeExpression>),
    Call(Callee, Vec<NodeExpression>),
}

impl NodeExpression {
    fn shapes(&self) -> Vec<ShapeId> {
        match self {
            Self::Focus | Self::Constant(_) => Vec::new(),
            Self::Path(_, input) => input.shapes(),
            Self::Filter(shape, input) => [vec![*shape], input.shapes()].concat(),
            Self::Union(parts) | Self::Intersection(parts) | Self::Call(_, parts) => {
                parts.iter().flat_map(Self::shapes).collect()
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct InferenceRule {
    pub(crate) shape: ShapeId,
    pub(crate) conditions: Vec<ShapeId>,
    pub(crate) body: Inference,
    /// Its shape's `sh:order`, and its own.
    pub(crate) order: (f64, f64),
    pub(crate) origin: Triple,
}

#[derive(Debug)]
pub(crate) enum Inference {
    Triple([NodeExpression; 3]),
    /// With the values of `$shapesGraph` and `$currentShape`.
    Construct(Query, [Const; 2]),
}

#[derive(Debug)]
pub(crate) enum ValueTest {
    Class(Vec<Const>),
    RootClass(Vec<Const>),
    Datatype(Vec<String>),
    NodeKind {
        iri: bool,
        blank: bool,
        literal: bool,
    },
    /// The value must be on this side of the bound.
    Range {
        bound: Const,
        side: Ordering,
        inclusive: bool,
    },
    MinLength(usize),
    MaxLength(usize),
    Pattern(Pattern),
    SingleLine,
    LanguageIn(Vec<String>),
    In(SetId),
    Not(ShapeId),
    And(Vec<ShapeId>),
    Or(Vec<ShapeId>),
    Xone(Vec<ShapeId>),
    Members(ShapeId),
}

impl Test {
    /// The shapes that it names, each with whether conforming to it can make this test fail.
    pub(crate) fn references(&self) -> Vec<(ShapeId, bool)> {
        let all = |shapes: &[ShapeId], negated| {
            shapes
                .iter()
                .map(|&shape| (shape, negated))
                .collect::<Vec<_>>()
        };
        match self {
            Test::Each(ValueTest::And(shapes) | ValueTest::Or(shapes)) => all(shapes, false),
            Test::Each(ValueTest::Xone(shapes)) => all(shapes, true),
            Test::Each(ValueTest::Not(shape)) => vec![(*shape, true)],
            Test::Each(ValueTest::Members(shape))
            | Test::Reifier {
                shape: Some(shape), ..
            } => {
                vec![(*shape, false)]
            }
            Test::Qualified {
                shape,
                siblings,
                max,
                ..
            } => [vec![(*shape, max.is_some())], all(siblings, true)].concat(),
            Test::Expression(expression) => all(&expression.shapes(), true),
            _ => Vec::new(),
        }
    }
}
