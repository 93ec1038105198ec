//! Shows a rule, which is one constraint of a shape, as it is written in the shapes graph.
//!
//! A caller can use this to compare two versions of a rule, for instance to tell whether an edit
//! made the rule stricter.

use plimsoll_rdf::TermRef;

use crate::compile::ShapesReader;
use crate::model::{Constraint, Nesting, ShapeId};
use crate::{Rule, Shapes};

/// The parameter that declares a rule, with its values.
#[derive(Debug)]
#[non_exhaustive]
pub struct Declaration<'a> {
    /// The parameter's local name, such as `minInclusive`, or `None` if the parameter is not in
    /// SHACL's namespace.
    pub parameter: Option<&'a str>,
    /// The parameter's value, or the members if the value is a list. For `sh:sparql` this is the
    /// text of the query.
    pub values: Vec<TermRef<'a>>,
    /// For each shape that the constraint refers to, the rules of that shape and of its property
    /// shapes. This is `None` if one of those shapes is recursive, or has both a path and property
    /// shapes, since a flat list of rules cannot describe such a shape.
    pub shapes: Option<Vec<Vec<&'a Rule>>>,
}

impl Shapes {
    /// Returns the declaration of `rule`, which must be a rule of these shapes.
    ///
    /// Returns `None` if there is no such rule, or if its value is an ill-formed list.
    pub fn declaration(&self, rule: &Rule) -> Option<Declaration<'_>> {
        let (_, constraint) = self.find_constraint(rule)?;
        let reader = ShapesReader::new(&self.shapes_graph);
        let [_, predicate, object] = constraint.origin;

        let parameter = reader.sh_name(predicate);
        let values = if parameter == Some("sparql") {
            reader.objects(object, "select")
        } else {
            reader.one_or_list(constraint.origin).ok()?
        };
        let references = constraint.kind.shape_references();
        let shapes = references
            .iter()
            .map(|reference| self.flattened_rules(reference.shape))
            .collect();

        Some(Declaration {
            parameter,
            values: values.into_iter().map(|value| reader.term(value)).collect(),
            shapes,
        })
    }

    /// Returns the constraint that `rule` describes, and the shape that has the constraint.
    pub(crate) fn find_constraint(&self, rule: &Rule) -> Option<(ShapeId, &Constraint)> {
        for (index, shape) in self.shapes.iter().enumerate() {
            for constraint in &shape.constraints {
                if constraint.rule.number == rule.number {
                    return Some((ShapeId(index), constraint));
                }
            }
        }
        None
    }

    /// Returns the rules of a shape and of its property shapes, or `None` if a flat list would
    /// lose part of the shape's meaning.
    fn flattened_rules(&self, id: ShapeId) -> Option<Vec<&Rule>> {
        let shape = self.shape(id);
        let has_properties_below_path = shape.path.is_some() && !shape.properties.is_empty();
        let is_recursive = matches!(shape.nesting, Nesting::Recursive { .. });
        if has_properties_below_path || is_recursive {
            return None;
        }

        let mut rules: Vec<&Rule> = shape.rules().collect();
        for &property in &shape.properties {
            rules.extend(self.flattened_rules(property)?);
        }
        Some(rules)
    }
}
