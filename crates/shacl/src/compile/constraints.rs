//! Compiles the constraint components of SHACL Core, and the supported ones of SHACL 1.2.
//!
//! This file has the components that look at all value nodes together, and `value_constraints` has
//! those that look at one at a time. Each function takes the triple that declares a constraint:
//! its subject is the shape, its predicate is the parameter, and its object is the value.
//!
//! The *value nodes* are the nodes that a shape's path leads to from the focus node. For a shape
//! without a path, the focus node is the only one.

use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::{TermId, Triple};

use super::Compiler;
use super::shape::ShapeDraft;
use crate::Path;
use crate::closure::transitive_closure;
use crate::error::Result;
use crate::model::{Const, ConstraintKind, QualifiedCount, ReifierConstraint, ShapeId};
use crate::triple::TripleExt;

/// The local names of the `sh:` properties that each declare a constraint. A property that only
/// modifies another's constraint, such as `sh:flags`, is not among them.
pub(super) const PARAMETERS: &[&str] = &[
    "property",
    "class",
    "datatype",
    "nodeKind",
    "minCount",
    "maxCount",
    "minExclusive",
    "minInclusive",
    "maxExclusive",
    "maxInclusive",
    "minLength",
    "maxLength",
    "pattern",
    "languageIn",
    "uniqueLang",
    "equals",
    "disjoint",
    "lessThan",
    "lessThanOrEquals",
    "not",
    "and",
    "or",
    "xone",
    "node",
    "qualifiedMinCount",
    "qualifiedMaxCount",
    "closed",
    "hasValue",
    "in",
    "singleLine",
    "rootClass",
    "someValue",
    "memberShape",
    "uniqueValuesFor",
    "reifierShape",
    "reificationRequired",
    "nodeByExpression",
    "sparql",
    "expression",
];

/// The parameters that a node shape may not have.
const PROPERTY_SHAPE_PARAMETERS: &[&str] = &[
    "minCount",
    "maxCount",
    "uniqueLang",
    "lessThan",
    "lessThanOrEquals",
];

/// The parameters for which the specification allows a shape one value. If a shape has several,
/// all of them apply, with a warning.
const SINGLE_VALUED_PARAMETERS: &[&str] = &[
    "datatype",
    "nodeKind",
    "minCount",
    "maxCount",
    "minLength",
    "maxLength",
    "in",
    "languageIn",
];

/// A compiled constraint, with what it requires in words.
pub(super) struct Described<T = ConstraintKind> {
    pub(super) constraint: T,
    /// The message of the constraint's results, unless the shape has a `sh:message`.
    pub(super) description: String,
}

impl<T> Described<T> {
    pub(super) fn new(constraint: T, description: impl Into<String>) -> Self {
        Self {
            constraint,
            description: description.into(),
        }
    }
}

impl Compiler<'_, '_> {
    /// Compiles the constraint that `triple` declares with `parameter`. Returns `None` if the
    /// triple requires nothing, as `sh:closed false` does.
    pub(super) fn compile_core_constraint(
        &mut self,
        parameter: &str,
        triple: Triple,
        draft: &ShapeDraft,
    ) -> Result<Option<Described>> {
        let reader = self.reader;
        self.check_parameter_use(parameter, triple, draft)?;

        let is_switch = matches!(
            parameter,
            "uniqueLang" | "singleLine" | "reificationRequired"
        );
        if is_switch && !reader.boolean(triple)? {
            return Ok(None);
        }

        let compiled = match parameter {
            "minCount" => compile_min_count(reader.count(triple)?),
            "maxCount" => compile_max_count(reader.count(triple)?),
            "uniqueLang" => Described::new(
                ConstraintKind::UniqueLang,
                "must have one value in each language at most",
            ),
            "hasValue" => Described::new(
                ConstraintKind::HasValue(self.constant(triple.object())),
                format!("must have the value {}", reader.shorten(triple.object())),
            ),
            "equals" | "disjoint" | "lessThan" | "lessThanOrEquals" => {
                self.compile_property_pair(parameter, triple)?
            }
            "qualifiedMinCount" | "qualifiedMaxCount" => {
                return self.compile_qualified_count(parameter, triple);
            }
            "someValue" => self.compile_some_value(triple)?,
            "closed" => return self.compile_closed(triple),
            "uniqueValuesFor" => self.compile_unique_values_for(triple)?,
            // Beside a `sh:reifierShape`, this parameter is part of that constraint.
            "reificationRequired" if reader.has(draft.node, "reifierShape") => return Ok(None),
            "reifierShape" | "reificationRequired" => {
                self.compile_reifier(parameter, triple, draft)?
            }
            "expression" => Described::new(
                ConstraintKind::Expression(self.compile_node_expression(triple)?),
                "must make its expression true",
            ),
            _ => {
                let compiled = self.compile_value_constraint(parameter, triple)?;
                let kind = ConstraintKind::EachValue(compiled.constraint);
                Described::new(kind, compiled.description)
            }
        };
        Ok(Some(compiled))
    }

    /// Rejects a parameter that needs a path on a shape without one, and warns of a repeated
    /// parameter that should have one value.
    fn check_parameter_use(
        &mut self,
        parameter: &str,
        triple: Triple,
        draft: &ShapeDraft,
    ) -> Result<()> {
        let reader = self.reader;
        if draft.path.is_none() && PROPERTY_SHAPE_PARAMETERS.contains(&parameter) {
            return Err(reader.ill_formed(triple, "needs a sh:path on the same shape"));
        }
        if SINGLE_VALUED_PARAMETERS.contains(&parameter) {
            // Warning only at the second value gives one warning, however many values there are.
            let is_second_value = reader.triples(draft.node, parameter).get(1) == Some(&triple);
            if is_second_value {
                self.warn(triple, "should have only one value; all of them apply");
            }
        }
        Ok(())
    }

    /// Compiles a constraint that compares the value nodes with the values of another path.
    fn compile_property_pair(&mut self, parameter: &str, triple: Triple) -> Result<Described> {
        let path = self.reader.path(triple)?;
        let other = self.compile_path(&path);
        let name = path.shorten(&self.reader.shapes_graph.prefixes);

        Ok(match parameter {
            "equals" => Described::new(
                ConstraintKind::Equals(other),
                format!("must have the same values as {name}"),
            ),
            "disjoint" => Described::new(
                ConstraintKind::Disjoint(other),
                format!("must share no value with {name}"),
            ),
            _ => {
                let or_equal = parameter == "lessThanOrEquals";
                let relation = if or_equal { "at most" } else { "less than" };
                Described::new(
                    ConstraintKind::LessThan { other, or_equal },
                    format!("must be {relation} {name}"),
                )
            }
        })
    }

    fn compile_qualified_count(
        &mut self,
        parameter: &str,
        triple: Triple,
    ) -> Result<Option<Described>> {
        let reader = self.reader;
        let count = reader.count(triple)?;
        let Some(qualifier) = reader.optional(triple.subject(), "qualifiedValueShape")? else {
            self.warn(triple, "has no effect without a sh:qualifiedValueShape");
            return Ok(None);
        };

        let siblings = self.sibling_shapes(qualifier)?;
        let is_minimum = parameter == "qualifiedMinCount";
        let qualified = QualifiedCount {
            shape: self.shape_id(qualifier.object(), qualifier)?,
            siblings,
            min: if is_minimum { count } else { 0 },
            max: if is_minimum { None } else { Some(count) },
        };

        let limit = if is_minimum { "at least" } else { "at most" };
        let name = self.shape_name(qualifier.object());
        Ok(Some(Described::new(
            ConstraintKind::Qualified(qualified),
            format!("must have {limit} {count} of its values conform to {name}"),
        )))
    }

    /// Returns the sibling shapes for the `sh:qualifiedValueShape` triple `qualifier`. These are
    /// the other qualified value shapes under the same parent shapes. There are none unless
    /// `sh:qualifiedValueShapesDisjoint` is true.
    fn sibling_shapes(&mut self, qualifier: Triple) -> Result<Vec<ShapeId>> {
        let reader = self.reader;
        let mut siblings = Vec::new();
        if !reader.is_true(qualifier.subject(), "qualifiedValueShapesDisjoint")? {
            return Ok(siblings);
        }

        let qualifiers_under_parents = reader
            .subjects("property", qualifier.subject())
            .into_iter()
            .flat_map(|parent| reader.objects(parent, "property"))
            .flat_map(|property_shape| reader.triples(property_shape, "qualifiedValueShape"));
        for other in qualifiers_under_parents {
            if other.object() != qualifier.object() {
                siblings.push(self.shape_id(other.object(), other)?);
            }
        }
        Ok(siblings)
    }

    fn compile_some_value(&mut self, triple: Triple) -> Result<Described> {
        let at_least_one = QualifiedCount {
            shape: self.shape_id(triple.object(), triple)?,
            siblings: Vec::new(),
            min: 1,
            max: None,
        };
        let name = self.shape_name(triple.object());
        Ok(Described::new(
            ConstraintKind::Qualified(at_least_one),
            format!("must have a value that conforms to {name}"),
        ))
    }

    fn compile_unique_values_for(&mut self, triple: Triple) -> Result<Described> {
        let properties = self.reader.iris(triple)?;
        let names = self.list_names(&properties, " and ");
        Ok(Described::new(
            ConstraintKind::UniqueValuesFor(self.constants_for(&properties)),
            format!("must not share its {names} with another node"),
        ))
    }

    fn compile_reifier(
        &mut self,
        parameter: &str,
        triple: Triple,
        draft: &ShapeDraft,
    ) -> Result<Described> {
        let reader = self.reader;
        let Some(Path::Predicate(predicate)) = &draft.path else {
            return Err(reader.ill_formed(triple, "needs a sh:path that is one IRI"));
        };
        let shape = if parameter == "reifierShape" {
            Some(self.shape_id(triple.object(), triple)?)
        } else {
            None
        };
        let reifier = ReifierConstraint {
            shape,
            is_required: reader.is_true(draft.node, "reificationRequired")?,
            predicate: self.constants.add_iri(predicate),
        };
        Ok(Described::new(
            ConstraintKind::Reifier(reifier),
            "must have conforming annotations",
        ))
    }

    fn compile_closed(&mut self, triple: Triple) -> Result<Option<Described>> {
        let reader = self.reader;
        let shape = triple.subject();
        let by_types = reader.sh_name(triple.object()) == Some("ByTypes");
        if !by_types && !reader.boolean(triple)? {
            return Ok(None);
        }

        let mut allowed = if by_types {
            vec![self.constants.add_iri(rdf::TYPE)]
        } else {
            self.declared_properties(shape)
        };
        for ignored in reader.triples(shape, "ignoredProperties") {
            allowed.extend(self.constants_for(&reader.list(ignored)?));
        }
        if by_types && self.properties_by_class.is_empty() {
            self.collect_properties_by_class();
        }

        let allowed = self.constants.add_set(allowed);
        Ok(Some(Described::new(
            ConstraintKind::Closed { allowed, by_types },
            "is not a property that the shape allows",
        )))
    }

    /// Returns the paths of the shape's property shapes, where those paths are single predicates.
    fn declared_properties(&mut self, shape: TermId) -> Vec<Const> {
        let reader = self.reader;
        reader
            .objects(shape, "property")
            .into_iter()
            .flat_map(|property_shape| reader.objects(property_shape, "path"))
            .filter(|&path| reader.term(path).is_iri())
            .map(|path| self.constant(path))
            .collect()
    }

    /// Finds the properties that each class allows under `sh:closed sh:ByTypes`. They are those
    /// declared by the class, its superclasses, the shapes that target any of these, and the shapes
    /// that any of those refer to with `sh:node`.
    fn collect_properties_by_class(&mut self) {
        let reader = self.reader;
        let mut classes: Vec<TermId> = self.classes.iter().copied().collect();
        for triple in reader.triples_with_property("targetClass") {
            classes.push(triple.object());
        }
        classes.sort_unstable();

        let inherits_from = |node| {
            let mut shapes = reader.objects(node, rdfs::SUB_CLASS_OF);
            shapes.extend(reader.subjects("targetClass", node));
            shapes.extend(reader.objects(node, "node"));
            shapes
        };
        for class in classes {
            let mut properties = Vec::new();
            for shape in transitive_closure(class, inherits_from) {
                properties.extend(self.declared_properties(shape));
            }
            let class = self.constant(class);
            self.properties_by_class.insert(class, properties);
        }
    }

    /// Returns what a description calls `shape`.
    pub(super) fn shape_name(&self, shape: TermId) -> String {
        if self.reader.term(shape).is_iri() {
            self.reader.shorten(shape)
        } else {
            "the nested shape".into()
        }
    }

    /// Lists `terms` for a description. A long list is cut short.
    pub(super) fn list_names(&self, terms: &[TermId], separator: &str) -> String {
        const MAX_LISTED: usize = 10;

        let names: Vec<String> = terms
            .iter()
            .take(MAX_LISTED)
            .map(|&term| self.reader.shorten(term))
            .collect();
        let listed = names.join(separator);
        if terms.len() > MAX_LISTED {
            format!("{listed} and {} more", terms.len() - MAX_LISTED)
        } else {
            listed
        }
    }
}

fn compile_min_count(min: usize) -> Described {
    let description = match min {
        1 => "must have a value".into(),
        _ => format!("must have at least {min} values"),
    };
    Described::new(ConstraintKind::MinCount(min), description)
}

fn compile_max_count(max: usize) -> Described {
    let noun = if max == 1 { "value" } else { "values" };
    let description = format!("must have at most {max} {noun}");
    Described::new(ConstraintKind::MaxCount(max), description)
}
