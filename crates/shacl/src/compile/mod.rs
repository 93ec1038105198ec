//! Compiles a shapes graph into [`Shapes`].
//!
//! Compilation has these steps:
//!
//! 1. Look for misspelt SHACL terms ([`typos`]).
//! 2. Queue every node that the graph declares to be a shape.
//! 3. Compile the inference rules, and then each queued shape ([`shape`]). A reference to another
//!    shape only adds that shape to the queue, so deep or recursive shapes use no stack.
//! 4. Compile the SPARQL functions that were called ([`functions`]).
//! 5. Find the shapes that refer to each other ([`nesting`]).
//!
//! The submodules add methods to one [`Compiler`], and read the graph through a [`ShapesReader`].

mod components;
mod constraints;
mod dqs;
mod expressions;
mod fingerprint;
mod functions;
mod inference_rules;
mod nesting;
mod parameters;
mod paths;
mod queries;
mod reader;
mod shape;
mod targets;
mod typos;
mod value_constraints;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{owl, rdfs};
use plimsoll_rdf::{TermId, Triple};

use components::Component;
use fingerprint::Fingerprinter;
pub(crate) use reader::ShapesReader;

use crate::error::Result;
use crate::load::ShapesGraph;
use crate::model::{Const, Constants, Shape, ShapeId};
use crate::sparql::NativeFunction;
use crate::triple::TripleExt;
use crate::{Diagnostic, Dialect, Error, Shapes};

/// Compiles `shapes_graph`. The warnings of compilation are added after the given `warnings`.
pub(crate) fn compile(
    shapes_graph: ShapesGraph,
    native_functions: &HashMap<String, NativeFunction>,
    dialect: Dialect,
    mut warnings: Vec<Diagnostic>,
) -> Result<Shapes> {
    let reader = ShapesReader::new(&shapes_graph);
    warnings.extend(typos::check_vocabulary(&reader)?);

    let mut compiler = Compiler::new(&reader, native_functions, dialect, warnings)?;
    for declaration in compiler.shape_declarations() {
        compiler.shape_id(declaration.subject(), declaration)?;
    }

    // An ill-formed inference rule is only a warning, until someone asks for inference.
    let inference_rules = match compiler.compile_inference_rules() {
        Ok(rules) => Ok(rules),
        Err(Error::Shapes(diagnostic)) => {
            compiler.warnings.push(Diagnostic::clone(&diagnostic));
            Err(diagnostic)
        }
        Err(other) => return Err(other),
    };
    let mut shapes = compiler.compile_queued_shapes()?;
    let functions = compiler.compile_called_functions()?;

    nesting::classify(&mut shapes).map_err(|error| {
        let first_mention = compiler.shape_queue[error.shape.0].first_mention;
        reader.ill_formed(first_mention, &error.to_string())
    })?;
    let root_shapes = (0..shapes.len())
        .filter(|&index| !shapes[index].targets.is_empty())
        .map(ShapeId)
        .collect();

    Ok(Shapes {
        constants: compiler.constants,
        properties_by_class: compiler.properties_by_class,
        query_target_count: compiler.query_target_count,
        warnings: compiler.warnings,
        shapes_graph,
        shapes,
        root_shapes,
        functions,
        inference_rules,
    })
}

/// The state of one compilation. `'g` is the lifetime of the shapes graph.
struct Compiler<'r, 'g> {
    reader: &'r ShapesReader<'g>,
    /// The functions written in Rust, keyed by IRI.
    native_functions: &'r HashMap<String, NativeFunction>,
    dialect: Dialect,
    /// The nodes that are classes. A shape that is a class implicitly targets its instances.
    classes: HashSet<TermId>,
    /// The constraint components that the shapes graph declares.
    components: Vec<Component<'g>>,

    /// Every shape that has been mentioned so far, indexed by [`ShapeId`].
    shape_queue: Vec<QueuedShape>,
    shape_ids: HashMap<TermId, ShapeId>,
    /// The `rdf:type` triple of each `sh:SPARQLFunction` that has been called so far.
    called_functions: Vec<Triple>,

    constants: Constants,
    fingerprinter: Fingerprinter,
    /// The properties that each class allows. This stays empty unless a shape has
    /// `sh:closed sh:ByTypes`.
    properties_by_class: HashMap<Const, Vec<Const>>,
    rule_count: usize,
    query_target_count: usize,
    warnings: Vec<Diagnostic>,
}

#[derive(Clone, Copy)]
struct QueuedShape {
    node: TermId,
    /// The triple that first declared the shape or referred to it.
    first_mention: Triple,
}

impl<'r, 'g> Compiler<'r, 'g> {
    fn new(
        reader: &'r ShapesReader<'g>,
        native_functions: &'r HashMap<String, NativeFunction>,
        dialect: Dialect,
        warnings: Vec<Diagnostic>,
    ) -> Result<Self> {
        let classes = [rdfs::CLASS, owl::CLASS, "ShapeClass"]
            .into_iter()
            .flat_map(|metaclass| reader.instance_triples(metaclass))
            .map(Triple::subject)
            .collect();
        Ok(Self {
            reader,
            native_functions,
            dialect,
            classes,
            components: components::read_components(reader)?,
            shape_queue: Vec::new(),
            shape_ids: HashMap::default(),
            called_functions: Vec::new(),
            constants: Constants::default(),
            fingerprinter: Fingerprinter::default(),
            properties_by_class: HashMap::default(),
            rule_count: 0,
            query_target_count: 0,
            warnings,
        })
    }

    /// Returns the triples that make their subjects shapes, in the order in which they are written.
    fn shape_declarations(&self) -> Vec<Triple> {
        let reader = self.reader;
        let mut triples = Vec::new();
        for class in ["NodeShape", "PropertyShape", "ShapeClass"] {
            triples.extend(reader.instance_triples(class));
        }
        for property in targets::TARGET_PROPERTIES {
            triples.extend(reader.triples_with_property(property));
        }

        // A class that has constraints is a shape, whether or not it is declared to be one.
        let custom_parameters = self
            .components
            .iter()
            .flat_map(|component| &component.parameters)
            .map(|parameter| &parameter.property);
        for parameter in constraints::PARAMETERS.iter().chain(custom_parameters) {
            for triple in reader.triples_with_property(parameter) {
                if self.classes.contains(&triple.subject()) {
                    triples.push(triple);
                }
            }
        }

        triples.sort_by_cached_key(|&triple| (reader.shapes_graph.location(triple), triple));
        triples
    }

    /// Returns the id of the shape at `node`, and queues the shape if it is new. `mention` is the
    /// triple that declares the shape or refers to it.
    fn shape_id(&mut self, node: TermId, mention: Triple) -> Result<ShapeId> {
        let reader = self.reader;
        if reader.term(node).is_literal() {
            let problem = format!("must name shapes, not {}", reader.shorten(node));
            return Err(reader.ill_formed(mention, &problem));
        }
        if let Some(&id) = self.shape_ids.get(&node) {
            return Ok(id);
        }

        if reader.term(node).is_iri() && !reader.is_described(node) {
            let name = reader.shorten(node);
            let problem =
                format!("names {name}, which is defined nowhere, so everything conforms to it");
            self.warn(mention, &problem);
        }
        let id = ShapeId(self.shape_queue.len());
        self.shape_ids.insert(node, id);
        self.shape_queue.push(QueuedShape {
            node,
            first_mention: mention,
        });
        Ok(id)
    }

    /// Compiles every shape in the queue, including those that join it meanwhile.
    fn compile_queued_shapes(&mut self) -> Result<Vec<Shape>> {
        let mut shapes = Vec::new();
        while let Some(&queued) = self.shape_queue.get(shapes.len()) {
            shapes.push(self.compile_shape(queued.node)?);
        }
        Ok(shapes)
    }

    /// Returns the constant for a term of the shapes graph.
    fn constant(&mut self, term: TermId) -> Const {
        self.constants.add(self.reader.term(term))
    }

    /// Returns the constants for several terms of the shapes graph.
    fn constants_for(&mut self, terms: &[TermId]) -> Vec<Const> {
        terms.iter().map(|&term| self.constant(term)).collect()
    }

    /// Adds a warning about `triple`, worded as [`ShapesReader::diagnostic`] describes.
    fn warn(&mut self, triple: Triple, problem: &str) {
        self.warnings.push(self.reader.diagnostic(triple, problem));
    }
}
