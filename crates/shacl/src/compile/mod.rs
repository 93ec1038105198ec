//! Turns a shapes graph into [`Shapes`].

mod advanced;
mod components;
mod constraints;
mod dqs;
mod fingerprint;
mod nesting;
mod queries;
mod reader;
mod spelling;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_rdf::vocab::{owl, rdfs};
use plimsoll_rdf::{Term, TermId, Triple};

pub(crate) use reader::{Reader, closure};

use crate::error::Result;
use crate::load::ShapesGraph;
use crate::model::{Const, Constants, Constraint, Nesting, Shape, ShapeId, Target, Test};
use crate::path::Route;
use crate::report::preferred;
use crate::sparql::NativeFunction;
use crate::vocab::SH;
use crate::{Diagnostic, Dialect, Error, Path, Rule, Severity, Shapes};

const TARGETS: [&str; 6] = [
    "targetNode",
    "targetClass",
    "targetSubjectsOf",
    "targetObjectsOf",
    "targetWhere",
    "target",
];

pub(crate) fn compile(
    source: ShapesGraph,
    natives: &HashMap<String, NativeFunction>,
    dialect: Dialect,
    mut warnings: Vec<Diagnostic>,
) -> Result<Shapes> {
    let reader = &Reader::new(&source);
    warnings.extend(spelling::check(reader)?);
    let class_types = [rdfs::CLASS, owl::CLASS, "ShapeClass"];
    let mut compiler = Compiler {
        reader,
        classes: class_types
            .iter()
            .flat_map(|class| reader.instances(class))
            .map(|triple| triple[0])
            .collect(),
        constants: Constants::default(),
        ids: HashMap::default(),
        mentions: Vec::new(),
        rules: 0,
        fingerprints: Default::default(),
        properties_by_class: HashMap::default(),
        components: Vec::new(),
        natives,
        dialect,
        functions: Vec::new(),
        query_targets: 0,
        warnings,
    };
    compiler.components = compiler.find_components()?;
    for triple in compiler.declarations() {
        compiler.mention(triple[0], triple)?;
    }
    let rules = match compiler.inference_rules() {
        Err(Error::Shapes(ill_formed)) => Err(ill_formed),
        other => Ok(other?),
    };
    compiler.warnings.extend(
        rules
            .as_ref()
            .err()
            .map(|ill_formed| Diagnostic::clone(ill_formed)),
    );
    let (mut shapes, mut functions) = (Vec::new(), Vec::new());
    while let Some(&(node, _)) = compiler.mentions.get(shapes.len()) {
        shapes.push(compiler.shape(node)?);
    }
    while let Some(&typing) = compiler.functions.get(functions.len()) {
        functions.push(compiler.declared_function(typing)?);
    }
    nesting::classify(&mut shapes)
        .map_err(|(id, complaint)| reader.ill_formed(compiler.mentions[id.0].1, &complaint))?;
    let roots = (0..shapes.len())
        .filter(|&id| !shapes[id].targets.is_empty())
        .map(ShapeId)
        .collect();
    let Compiler {
        constants,
        properties_by_class,
        query_targets,
        warnings,
        ..
    } = compiler;
    Ok(Shapes {
        source,
        constants,
        shapes,
        roots,
        properties_by_class,
        functions,
        query_targets,
        rules,
        warnings,
    })
}

pub(crate) struct Compiler<'r, 'g> {
    pub(crate) reader: &'r Reader<'g>,
    /// The nodes that target their own instances, if they are shapes.
    classes: HashSet<TermId>,
    pub(crate) constants: Constants,
    ids: HashMap<TermId, ShapeId>,
    /// By shape id: its node, and where it was first mentioned. Shapes are compiled in this order, without recursion.
    mentions: Vec<(TermId, Triple)>,
    rules: usize,
    fingerprints: fingerprint::Fingerprints,
    properties_by_class: HashMap<Const, Vec<Const>>,
    components: Vec<components::Component<'g>>,
    natives: &'r HashMap<String, NativeFunction>,
    dialect: Dialect,
    /// The typing triple of each declared function that has been called. Only those are compiled.
    functions: Vec<Triple>,
    query_targets: usize,
    pub(crate) warnings: Vec<Diagnostic>,
}

/// A shape that is being compiled.
pub(crate) struct Draft {
    pub(crate) node: TermId,
    pub(crate) path: Option<Path>,
    pub(crate) constraints: Vec<Constraint>,
}

impl Compiler<'_, '_> {
    /// The triples that make their subjects shapes, in the order written.
    fn declarations(&self) -> Vec<Triple> {
        let reader = self.reader;
        let typed = ["NodeShape", "PropertyShape", "ShapeClass"]
            .into_iter()
            .flat_map(|class| reader.instances(class));
        let targeted = TARGETS.into_iter().flat_map(|target| reader.uses(target));
        let mut triples: Vec<_> = typed.chain(targeted).collect();
        // A class with constraints is a shape, whether or not it says so.
        let custom = self
            .components
            .iter()
            .flat_map(|component| &component.parameters)
            .map(|parameter| &parameter.property);
        let constraining = constraints::PARAMETERS
            .iter()
            .chain(custom)
            .flat_map(|parameter| reader.uses(parameter));
        triples.extend(constraining.filter(|triple| self.classes.contains(&triple[0])));
        triples.sort_by_cached_key(|&triple| (reader.source.place(triple), triple));
        triples
    }

    /// The id of a shape, which will be compiled in its turn.
    pub(crate) fn mention(&mut self, node: TermId, at: Triple) -> Result<ShapeId> {
        if self.reader.term(node).is_literal() {
            return Err(self.reader.ill_formed(
                at,
                &format!("must name shapes, not {}", self.reader.show(node)),
            ));
        }
        Ok(*self.ids.entry(node).or_insert_with(|| {
            if self.reader.term(node).is_iri()
                && self
                    .reader
                    .graph
                    .triples([Some(node), None, None])
                    .is_empty()
            {
                let complaint = format!(
                    "names {}, which is defined nowhere, so everything conforms to it",
                    self.reader.show(node)
                );
                self.warnings.push(self.reader.remark(at, &complaint));
            }
            self.mentions.push((node, at));
            ShapeId(self.mentions.len() - 1)
        }))
    }

    pub(crate) fn constant(&mut self, id: TermId) -> Const {
        self.constants.add(self.reader.term(id))
    }

    fn shape(&mut self, node: TermId) -> Result<Shape> {
        let reader = self.reader;
        let mut shape = Shape {
            node: Arc::new(reader.term(node).into_owned()),
            route: None,
            targets: Vec::new(),
            constraints: Vec::new(),
            properties: Vec::new(),
            nesting: Nesting::Leaf,
        };
        if reader.flag(node, "deactivated")? {
            return Ok(shape);
        }
        let path = reader
            .optional(node, "path")?
            .map(|triple| reader.path(triple))
            .transpose()?;
        shape.route = path
            .as_ref()
            .map(|path| Route::new(path, true, &mut self.constants));
        shape.targets = self.targets(node)?;
        let mut draft = Draft {
            node,
            path,
            constraints: Vec::new(),
        };
        for triple in reader.graph.triples([Some(node), None, None]) {
            self.warnings.extend(spelling::wrong_prefix(reader, triple));
            self.dqs_constraint(&mut draft, triple)?;
            let Some(parameter) = reader
                .local(triple[1])
                .filter(|name| constraints::PARAMETERS.contains(name))
            else {
                continue;
            };
            if reader
                .annotations(triple)
                .map_or(Ok(false), |notes| reader.flag(notes, "deactivated"))?
            {
                continue;
            }
            if parameter == "property" {
                shape.properties.push(self.property(triple)?);
            } else if parameter == "sparql" {
                self.sparql_constraint(&mut draft, triple)?;
            } else if let Some((test, description)) = self.core_test(parameter, triple, &draft)? {
                let rule = self.rule(&draft, triple, component(parameter), description)?;
                draft.constraints.push(Constraint {
                    test,
                    rule: Arc::new(rule),
                    origin: triple,
                });
            }
        }
        for component in self.components.clone() {
            self.custom_constraints(&mut draft, &component)?;
        }
        shape.constraints = draft.constraints;
        Ok(shape)
    }

    fn property(&mut self, triple: Triple) -> Result<ShapeId> {
        let reader = self.reader;
        if reader.all(triple[2], "path").is_empty() && !reader.flag(triple[2], "deactivated")? {
            return Err(reader.ill_formed(triple, "names a shape that has no sh:path"));
        }
        self.mention(triple[2], triple)
    }

    fn targets(&mut self, node: TermId) -> Result<Vec<Target>> {
        let reader = self.reader;
        let mut targets = Vec::new();
        if self.classes.contains(&node) {
            targets.push(Target::Class(self.constant(node)));
        }
        let nodes: Vec<_> = reader
            .objects(node, "targetNode")
            .into_iter()
            .map(|id| self.constant(id))
            .collect();
        if !nodes.is_empty() {
            targets.push(Target::Nodes(self.constants.set(nodes)));
        }
        for &kind in &TARGETS[1..] {
            for triple in reader.all(node, kind) {
                let target = match kind {
                    "targetClass" => Target::Class(self.constants.iri(reader.iri(triple)?)),
                    "targetSubjectsOf" => {
                        Target::SubjectsOf(self.constants.iri(reader.iri(triple)?))
                    }
                    "targetObjectsOf" => Target::ObjectsOf(self.constants.iri(reader.iri(triple)?)),
                    "targetWhere" => Target::Where(self.mention(triple[2], triple)?),
                    _ => {
                        targets.extend(
                            self.query_targets(triple)?
                                .into_iter()
                                .map(|target| Target::Query(Box::new(target))),
                        );
                        continue;
                    }
                };
                targets.push(target);
            }
        }
        Ok(targets)
    }

    /// What results of the constraint that `triple` declares will say. Its annotations win over its shape.
    pub(crate) fn rule(
        &mut self,
        draft: &Draft,
        triple: Triple,
        component: String,
        description: String,
    ) -> Result<Rule> {
        let reader = self.reader;
        let notes = reader.annotations(triple);
        let expression = (reader.local(triple[1]) == Some("expression")).then_some(triple[2]);
        let holder = |property| {
            notes
                .into_iter()
                .chain(expression)
                .find(|&node| !reader.all(node, property).is_empty())
                .unwrap_or(draft.node)
        };
        let severity = reader
            .optional(holder("severity"), "severity")?
            .map(|triple| reader.iri(triple))
            .transpose()?;
        self.rules += 1;
        Ok(Rule {
            number: self.rules,
            fingerprint: self.fingerprints.of(reader, triple, &component),
            shape: reader.term(draft.node).into_owned(),
            name: preferred(&reader.texts(draft.node, "name")).map(String::from),
            dimension: self.dimension(draft, triple),
            component,
            constraint: matches!(
                reader.local(triple[1]),
                Some("nodeByExpression" | "expression")
            )
            .then(|| reader.term(triple[2]).into_owned()),
            path: draft.path.clone(),
            severity: severity.map_or(Severity::Violation, Severity::from_iri),
            messages: reader
                .texts(holder("message"), "message")
                .into_iter()
                .filter(Term::is_literal)
                .collect(),
            description,
        })
    }
}

/// The IRI of the standard component that a parameter belongs to.
fn component(parameter: &str) -> String {
    let parameter = if parameter == "reificationRequired" {
        "reifierShape"
    } else {
        parameter
    };
    format!(
        "{SH}{}{}ConstraintComponent",
        parameter[..1].to_uppercase(),
        &parameter[1..]
    )
}

/// A test, and what it asks for in words.
pub(crate) type Described = (Test, String);
