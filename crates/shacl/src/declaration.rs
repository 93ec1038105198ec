//! What a rule says, for a caller who compares it with another version of itself.

use plimsoll_rdf::TermRef;

use crate::compile::Reader;
use crate::model::{Constraint, Nesting, ShapeId};
use crate::{Rule, Shapes};

/// A rule's parameter, as the shapes give it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Declaration<'a> {
    /// The parameter's local name, such as `minInclusive`. It is `None` outside SHACL's namespace.
    pub parameter: Option<&'a str>,
    /// Its value, or the members of its list. For `sh:sparql` this is the text of the query.
    pub values: Vec<TermRef<'a>>,
    /// The rules of each shape that it names, with those of their property shapes. It is `None` if one of
    /// those shapes is recursive, or has property shapes below a path.
    pub shapes: Option<Vec<Vec<&'a Rule>>>,
}

impl Shapes {
    /// The declaration of one of their rules.
    pub fn declaration(&self, rule: &Rule) -> Option<Declaration<'_>> {
        let (_, constraint) = self.constraint(rule)?;
        let reader = Reader::new(&self.source);
        let [_, predicate, object] = constraint.origin;
        let parameter = reader.local(predicate);
        let values = match parameter {
            Some("sparql") => reader.objects(object, "select"),
            _ if reader.is_list(object) => reader.list(constraint.origin).ok()?,
            _ => vec![object],
        };
        let named = constraint.test.references().into_iter();
        Some(Declaration {
            parameter,
            values: values.into_iter().map(|value| reader.term(value)).collect(),
            shapes: named.map(|(shape, _)| self.flat_rules(shape)).collect(),
        })
    }

    /// A rule's constraint, and the shape that has it.
    pub(crate) fn constraint(&self, rule: &Rule) -> Option<(ShapeId, &Constraint)> {
        self.shapes.iter().enumerate().find_map(|(id, shape)| {
            let constraint = shape
                .constraints
                .iter()
                .find(|other| other.rule.number == rule.number)?;
            Some((ShapeId(id), constraint))
        })
    }

    fn flat_rules(&self, id: ShapeId) -> Option<Vec<&Rule>> {
        let shape = self.shape(id);
        let is_nested = shape.route.is_some() && !shape.properties.is_empty();
        if is_nested || matches!(shape.nesting, Nesting::Recursive { .. }) {
            return None;
        }
        let mut rules =
            Vec::from_iter(shape.constraints.iter().map(|constraint| &*constraint.rule));
        for &property in &shape.properties {
            rules.extend(self.flat_rules(property)?);
        }
        Some(rules)
    }
}
