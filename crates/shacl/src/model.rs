//! The compiled form of shapes, which `compile` builds and `eval` runs.
//!
//! Everything that a constraint needs is resolved here, so validation looks nothing up in the
//! shapes graph. Shapes refer to each other by [`ShapeId`], and to RDF terms by [`Const`].
//!
//! Several types have an `origin`. It is the triple of the shapes graph that declares the item,
//! and gives errors their file and line.
//!
//! A solution of a SPARQL query is a row of values, and a variable's *slot* is its index there. A
//! *pre-bound* variable, such as `$this`, has its value before the query starts.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::Arc;

use plimsoll_rdf::{Dictionary, Term, TermId, TermRef, Triple};

use crate::compiled_path::CompiledPath;
use crate::pattern::Pattern;
use crate::sparql::{Callee, Query};
use crate::{Footprint, Rule};

/// A node shape or a property shape. A deactivated shape has no path, targets or constraints.
#[derive(Debug)]
pub(crate) struct Shape {
    /// The shape's IRI or blank node. Results share it.
    pub(crate) node: Arc<Term>,
    /// The `sh:path` of a property shape, or `None` for a node shape.
    pub(crate) path: Option<CompiledPath>,
    pub(crate) targets: Vec<Target>,
    /// Every constraint except `sh:property`.
    pub(crate) constraints: Vec<Constraint>,
    /// The values of `sh:property`. They are kept apart from the constraints, because a property
    /// shape's results are reported directly, and not as the details of another result.
    pub(crate) properties: Vec<ShapeId>,
    pub(crate) nesting: Nesting,
}

impl Shape {
    /// Returns the rules of the shape's constraints, without those of its property shapes.
    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.constraints.iter().map(|constraint| &*constraint.rule)
    }
}

/// An index into [`Shapes::shapes`](crate::Shapes::shapes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShapeId(pub(crate) usize);

/// How a shape refers to other shapes, which decides how conformance to it is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nesting {
    /// The shape refers to no shape. Its verdicts are cheap, and are not cached.
    Leaf,
    /// The shape refers to shapes, none of which leads back to it. Its verdicts are cached.
    Branch,
    /// The shape is one of a group of shapes that refer to each other.
    Recursive {
        /// A number that all shapes of the group share.
        group: usize,
        /// Whether some reference inside the group is [negated](ShapeReference::is_negated).
        has_negation: bool,
    },
}

/// A way to select the focus nodes of a shape.
#[derive(Debug)]
pub(crate) enum Target {
    /// All values of `sh:targetNode`.
    Nodes(SetId),
    /// `sh:targetClass`, or the implicit target of a shape that is also a class.
    Class(Const),
    /// `sh:targetSubjectsOf`.
    SubjectsOf(Const),
    /// `sh:targetObjectsOf`.
    ObjectsOf(Const),
    /// `sh:targetWhere`, which selects the nodes that conform to a shape.
    Where(ShapeId),
    /// `sh:target`, which selects the nodes that a SPARQL query returns.
    Query(Box<QueryTarget>),
}

/// A SPARQL-based target.
#[derive(Debug)]
pub(crate) struct QueryTarget {
    /// The position of this target among the SPARQL-based targets of all shapes.
    pub(crate) index: usize,
    pub(crate) query: Query,
    /// The slot of `?this` in a solution.
    pub(crate) this_slot: usize,
    /// The values of the target's parameters, which are the query's pre-bound variables.
    pub(crate) arguments: Vec<Const>,
    pub(crate) origin: Triple,
}

/// One constraint of a shape.
#[derive(Debug)]
pub(crate) struct Constraint {
    /// What is evaluated.
    pub(crate) kind: ConstraintKind,
    /// What is reported. Every result of the constraint shares it.
    pub(crate) rule: Arc<Rule>,
    pub(crate) origin: Triple,
}

/// A constraint component, with the values of its parameters.
#[derive(Debug)]
pub(crate) enum ConstraintKind {
    /// A constraint that each value node must meet, regardless of the others.
    EachValue(ValueConstraint),
    /// `sh:minCount`.
    MinCount(usize),
    /// `sh:maxCount`.
    MaxCount(usize),
    /// `sh:uniqueLang true`.
    UniqueLang,
    /// `sh:hasValue`.
    HasValue(Const),
    /// `sh:equals`.
    Equals(CompiledPath),
    /// `sh:disjoint`.
    Disjoint(CompiledPath),
    /// `sh:lessThan` or `sh:lessThanOrEquals`.
    LessThan { other: CompiledPath, or_equal: bool },
    /// `sh:qualifiedMinCount`, `sh:qualifiedMaxCount` or `sh:someValue`.
    Qualified(QualifiedCount),
    /// `sh:closed`.
    Closed {
        /// The predicates that any value node may have.
        allowed: SetId,
        /// Whether a value node may also have the properties of its classes (`sh:ByTypes`).
        by_types: bool,
    },
    /// `sh:uniqueValuesFor`: no other target of the shape may have the same values for all of
    /// these predicates.
    UniqueValuesFor(Vec<Const>),
    /// `dqs:uniquenessConstraint`: no other target of the shape may have any of the focus node's
    /// values for this predicate.
    Unique(Const),
    /// `dqs:edgeExistenceConstraint`.
    Edges(EdgeCount),
    /// `sh:reifierShape` or `sh:reificationRequired`.
    Reifier(ReifierConstraint),
    /// `sh:sparql`, or a constraint component that the shapes graph declares.
    Sparql(Box<SparqlConstraint>),
    /// `sh:expression`: for each value node, the expression must give `true` and nothing else.
    Expression(NodeExpression),
}

/// A constraint that is evaluated for one value node at a time.
#[derive(Debug)]
pub(crate) enum ValueConstraint {
    /// `sh:class`: the value must be an instance of one of these classes.
    Class(Vec<Const>),
    /// `sh:rootClass`: the value must be one of these classes, or a subclass of one.
    RootClass(Vec<Const>),
    /// `sh:datatype`: the value must be a valid literal of one of these datatypes.
    Datatype(Vec<String>),
    /// `sh:nodeKind`, as the kinds of term that are allowed.
    NodeKind {
        iri: bool,
        blank: bool,
        literal: bool,
    },
    /// `sh:minInclusive`, `sh:minExclusive`, `sh:maxInclusive` or `sh:maxExclusive`.
    Range {
        bound: Const,
        /// How the value must compare to the bound: `Greater` for a minimum, `Less` for a maximum.
        side: Ordering,
        inclusive: bool,
    },
    /// `sh:minLength`, in characters.
    MinLength(usize),
    /// `sh:maxLength`, in characters.
    MaxLength(usize),
    /// `sh:pattern`, with its `sh:flags`.
    Pattern(Pattern),
    /// `sh:singleLine true`.
    SingleLine,
    /// `sh:languageIn`, with its language ranges in lower case.
    LanguageIn(Vec<String>),
    /// `sh:in`.
    In(SetId),
    /// `sh:not`.
    Not(ShapeId),
    /// `sh:and`. `sh:node` and `sh:nodeByExpression` compile to this too, with one shape.
    And(Vec<ShapeId>),
    /// `sh:or`.
    Or(Vec<ShapeId>),
    /// `sh:xone`.
    Xone(Vec<ShapeId>),
    /// `sh:memberShape`: the value must be a list whose members conform to the shape.
    Members(ShapeId),
}

/// Limits on the number of value nodes that conform to a shape.
#[derive(Debug)]
pub(crate) struct QualifiedCount {
    pub(crate) shape: ShapeId,
    /// The sibling shapes under `sh:qualifiedValueShapesDisjoint`. A value node that conforms to
    /// one of them is not counted.
    pub(crate) siblings: Vec<ShapeId>,
    pub(crate) min: usize,
    pub(crate) max: Option<usize>,
}

/// Limits on the number of edges of one type at the focus node. An edge is an entity that links
/// two nodes, not a triple.
#[derive(Debug)]
pub(crate) struct EdgeCount {
    /// The type, as `space/externalId`.
    pub(crate) edge_type: String,
    /// Whether to count the edges that end at the focus node, instead of those that start there.
    pub(crate) inwards: bool,
    pub(crate) allowed: RangeInclusive<usize>,
}

/// A constraint on the annotations of the triple that links the focus node to a value node.
#[derive(Debug)]
pub(crate) struct ReifierConstraint {
    /// The predicate of that triple, which is the path of the property shape.
    pub(crate) predicate: Const,
    /// The shape that the annotations must conform to.
    pub(crate) shape: Option<ShapeId>,
    /// Whether a triple without annotations fails.
    pub(crate) is_required: bool,
}

/// A constraint that runs a SPARQL query.
#[derive(Debug)]
pub(crate) struct SparqlConstraint {
    pub(crate) query: Query,
    /// Whether the query is an `ASK`, which must be true for each value node. Otherwise it is a
    /// `SELECT`, and each of its solutions is a validation result.
    pub(crate) is_ask: bool,
    /// The values of `$shapesGraph`, `$currentShape` and the component's parameters. They are
    /// pre-bound after `$this` and, for an `ASK`, `$value`.
    pub(crate) constants: Vec<Const>,
    /// The slot of `?failure` in a solution, if the query returns that variable.
    pub(crate) failure_slot: Option<usize>,
    pub(crate) annotations: Vec<ResultAnnotation>,
}

/// A `sh:resultAnnotation`, which copies a variable of a solution into the validation result.
#[derive(Debug)]
pub(crate) struct ResultAnnotation {
    pub(crate) property: String,
    pub(crate) variable: String,
    /// The values to use if the variable is unbound.
    pub(crate) defaults: Vec<Term>,
}

/// A constraint's reference to a shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShapeReference {
    pub(crate) shape: ShapeId,
    /// Whether conforming to the shape can make the constraint fail, as under `sh:not`.
    pub(crate) is_negated: bool,
}

impl ShapeReference {
    pub(crate) fn positive(shape: ShapeId) -> Self {
        Self {
            shape,
            is_negated: false,
        }
    }

    fn negated(shape: ShapeId) -> Self {
        Self {
            shape,
            is_negated: true,
        }
    }
}

impl ConstraintKind {
    /// Returns the shapes that the constraint refers to.
    pub(crate) fn shape_references(&self) -> Vec<ShapeReference> {
        match self {
            Self::EachValue(constraint) => constraint.shape_references(),
            Self::Reifier(reifier) => {
                let shapes = reifier.shape.into_iter();
                shapes.map(ShapeReference::positive).collect()
            }
            Self::Qualified(qualified) => {
                let mut references = vec![ShapeReference {
                    shape: qualified.shape,
                    is_negated: qualified.max.is_some(),
                }];
                let siblings = qualified.siblings.iter().copied();
                references.extend(siblings.map(ShapeReference::negated));
                references
            }
            Self::Expression(expression) => {
                let shapes = expression.filter_shapes().into_iter();
                shapes.map(ShapeReference::negated).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl ValueConstraint {
    fn shape_references(&self) -> Vec<ShapeReference> {
        match self {
            Self::And(shapes) | Self::Or(shapes) => shapes
                .iter()
                .copied()
                .map(ShapeReference::positive)
                .collect(),
            Self::Xone(shapes) => shapes
                .iter()
                .copied()
                .map(ShapeReference::negated)
                .collect(),
            Self::Not(shape) => vec![ShapeReference::negated(*shape)],
            Self::Members(shape) => vec![ShapeReference::positive(*shape)],
            _ => Vec::new(),
        }
    }
}

/// A node expression of SHACL Advanced Features. It computes a set of nodes from a focus node.
#[derive(Debug)]
pub(crate) enum NodeExpression {
    /// `sh:this`.
    Focus,
    /// An IRI or a literal.
    Constant(Const),
    /// The nodes that the path leads to from the nodes of the inner expression.
    Path(CompiledPath, Box<NodeExpression>),
    /// The nodes of the inner expression that conform to the shape.
    Filter(ShapeId, Box<NodeExpression>),
    /// `sh:union`.
    Union(Vec<NodeExpression>),
    /// `sh:intersection`.
    Intersection(Vec<NodeExpression>),
    /// The function's results for every combination of its arguments' nodes.
    Call(Callee, Vec<NodeExpression>),
}

impl NodeExpression {
    /// Returns every `sh:filterShape` in the expression.
    fn filter_shapes(&self) -> Vec<ShapeId> {
        match self {
            Self::Focus | Self::Constant(_) => Vec::new(),
            Self::Path(_, input) => input.filter_shapes(),
            Self::Filter(shape, input) => {
                let mut shapes = vec![*shape];
                shapes.extend(input.filter_shapes());
                shapes
            }
            Self::Union(operands) | Self::Intersection(operands) | Self::Call(_, operands) => {
                operands.iter().flat_map(Self::filter_shapes).collect()
            }
        }
    }
}

/// A `sh:rule`, which infers triples for the focus nodes of its shape.
#[derive(Debug)]
pub(crate) struct InferenceRule {
    pub(crate) shape: ShapeId,
    /// The values of `sh:condition`. The rule runs for a focus node that conforms to all of them.
    pub(crate) conditions: Vec<ShapeId>,
    pub(crate) body: Inference,
    pub(crate) order: RuleOrder,
    pub(crate) origin: Triple,
}

/// The values of `sh:order` that decide when an inference rule runs. The shape's is compared first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct RuleOrder {
    pub(crate) shape: f64,
    pub(crate) rule: f64,
}

/// How an inference rule makes its triples.
#[derive(Debug)]
pub(crate) enum Inference {
    /// A `sh:TripleRule`, with its expressions for the subject, the predicate and the object.
    Triple([NodeExpression; 3]),
    /// A `sh:SPARQLRule`, with the values of `$shapesGraph` and `$currentShape`.
    Construct(Query, [Const; 2]),
}

/// An RDF term that the shapes mention, as an id in [`Constants::terms`].
///
/// The same term has another id in each data graph. An evaluator looks that up once and keeps it,
/// so that validation compares ids and not strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Const(pub(crate) TermId);

/// An index into [`Constants::sets`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct SetId(pub(crate) usize);

/// The terms that the shapes and their queries mention, and what is known about those queries.
#[derive(Debug, Default)]
pub(crate) struct Constants {
    pub(crate) terms: Dictionary,
    /// Sets of terms, such as the members of a `sh:in`.
    pub(crate) sets: Vec<Vec<Const>>,
    /// The number of tables of solutions in all query plans, which gives each table its number.
    pub(crate) table_count: usize,
    /// Whether some query asks for the time or a random value, and so may give different answers
    /// on the same data.
    pub(crate) is_volatile: bool,
    /// Whether some query asks for the time.
    pub(crate) reads_clock: bool,
    /// What the queries may read, without what the shapes around them read.
    pub(crate) footprint: Footprint,
}

impl Constants {
    pub(crate) fn add(&mut self, term: TermRef<'_>) -> Const {
        Const(self.terms.intern(term))
    }

    pub(crate) fn add_iri(&mut self, iri: &str) -> Const {
        self.add(Term::Iri(iri))
    }

    pub(crate) fn add_set(&mut self, members: Vec<Const>) -> SetId {
        let id = SetId(self.sets.len());
        self.sets.push(members);
        id
    }

    pub(crate) fn term(&self, constant: Const) -> TermRef<'_> {
        self.terms.term(constant.0)
    }

    /// Returns the constant's IRI, label or lexical form.
    pub(crate) fn text(&self, constant: Const) -> &str {
        self.term(constant).text()
    }
}
