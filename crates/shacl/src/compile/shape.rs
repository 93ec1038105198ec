//! Compiles one shape: its path, its targets, its property shapes and its constraints.
//!
//! Each constraint is compiled into two parts. The [`ConstraintKind`] is what gets evaluated, and
//! the [`Rule`] is what its results report.

use std::sync::Arc;

use plimsoll_rdf::{Term, TermId, Triple};

use super::constraints::PARAMETERS;
use super::{Compiler, typos};
use crate::compiled_path::{CompiledPath, Direction};
use crate::error::Result;
use crate::model::{Constraint, ConstraintKind, Nesting, Shape, ShapeId};
use crate::triple::TripleExt;
use crate::vocab::SH;
use crate::{Path, Rule, Severity};

/// A shape whose constraints are being compiled.
pub(super) struct ShapeDraft {
    pub(super) node: TermId,
    pub(super) path: Option<Path>,
    constraints: Vec<Constraint>,
    properties: Vec<ShapeId>,
}

impl ShapeDraft {
    /// Adds a constraint that the triple `origin` declares.
    pub(super) fn add_constraint(&mut self, kind: ConstraintKind, rule: Rule, origin: Triple) {
        self.constraints.push(Constraint {
            kind,
            rule: Arc::new(rule),
            origin,
        });
    }
}

impl Compiler<'_, '_> {
    /// Compiles the shape at `node`. Its nesting is set later, when all shapes are known.
    pub(super) fn compile_shape(&mut self, node: TermId) -> Result<Shape> {
        let reader = self.reader;
        let mut shape = Shape {
            node: Arc::new(reader.term(node).into_owned()),
            path: None,
            targets: Vec::new(),
            constraints: Vec::new(),
            properties: Vec::new(),
            nesting: Nesting::Leaf,
        };
        if reader.is_deactivated(node)? {
            return Ok(shape);
        }

        let mut draft = ShapeDraft {
            node,
            path: None,
            constraints: Vec::new(),
            properties: Vec::new(),
        };
        if let Some(triple) = reader.optional(node, "path")? {
            let path = reader.path(triple)?;
            shape.path = Some(self.compile_path(&path));
            draft.path = Some(path);
        }
        shape.targets = self.compile_targets(node)?;

        for triple in reader.triples_about(node) {
            self.warnings
                .extend(typos::wrong_prefix_warning(reader, triple));
            self.add_dqs_constraint(&mut draft, triple)?;
            self.add_standard_constraint(&mut draft, triple)?;
        }
        for component in self.components.clone() {
            self.add_custom_constraints(&mut draft, &component)?;
        }

        shape.constraints = draft.constraints;
        shape.properties = draft.properties;
        Ok(shape)
    }

    pub(super) fn compile_path(&mut self, path: &Path) -> CompiledPath {
        CompiledPath::new(path, Direction::Forward, &mut self.constants)
    }

    /// Adds the constraint that `triple` declares, if its property is one of SHACL's parameters.
    fn add_standard_constraint(&mut self, draft: &mut ShapeDraft, triple: Triple) -> Result<()> {
        let reader = self.reader;
        let Some(parameter) = reader.sh_name(triple.predicate()) else {
            return Ok(());
        };
        if !PARAMETERS.contains(&parameter) {
            return Ok(());
        }
        // In SHACL 1.2, an annotation on the triple can deactivate this one constraint.
        if let Some(annotations) = reader.annotation_node(triple)
            && reader.is_deactivated(annotations)?
        {
            return Ok(());
        }

        match parameter {
            "property" => draft.properties.push(self.property_shape_id(triple)?),
            "sparql" => self.add_sparql_constraint(draft, triple)?,
            _ => {
                if let Some(compiled) = self.compile_core_constraint(parameter, triple, draft)? {
                    let component = component_iri(parameter);
                    let rule = self.new_rule(draft, triple, component, compiled.description)?;
                    draft.add_constraint(compiled.constraint, rule, triple);
                }
            }
        }
        Ok(())
    }

    /// Returns the id of the shape that a `sh:property` triple refers to.
    fn property_shape_id(&mut self, triple: Triple) -> Result<ShapeId> {
        let reader = self.reader;
        let shape = triple.object();
        if !reader.has(shape, "path") && !reader.is_deactivated(shape)? {
            return Err(reader.ill_formed(triple, "names a shape that has no sh:path"));
        }
        self.shape_id(shape, triple)
    }

    /// Creates the rule for the constraint that the triple `origin` declares.
    pub(super) fn new_rule(
        &mut self,
        draft: &ShapeDraft,
        origin: Triple,
        component: String,
        description: String,
    ) -> Result<Rule> {
        let reader = self.reader;
        let severity_node = self.node_that_sets("severity", draft, origin);
        let severity = reader.severity(severity_node)?;

        let message_node = self.node_that_sets("message", draft, origin);
        let mut messages = reader.sorted_values(message_node, "message");
        messages.retain(Term::is_literal);

        let source_constraint = match reader.sh_name(origin.predicate()) {
            Some("nodeByExpression" | "expression") => {
                Some(reader.term(origin.object()).into_owned())
            }
            _ => None,
        };

        self.rule_count += 1;
        Ok(Rule {
            number: self.rule_count,
            fingerprint: self.fingerprinter.fingerprint(reader, origin, &component),
            shape: reader.term(draft.node).into_owned(),
            name: reader.preferred_text(draft.node, "name"),
            dimension: self.constraint_dimension(draft, origin),
            component,
            source_constraint,
            path: draft.path.clone(),
            severity: severity.unwrap_or(Severity::Violation),
            messages,
            description,
        })
    }

    /// Returns the node whose value of `property` applies to the constraint that `origin` declares.
    /// An annotation on that triple comes first, then a node expression, and then the shape.
    fn node_that_sets(&self, property: &str, draft: &ShapeDraft, origin: Triple) -> TermId {
        let reader = self.reader;
        if let Some(annotations) = reader.annotation_node(origin)
            && reader.has(annotations, property)
        {
            return annotations;
        }
        let is_expression = reader.sh_name(origin.predicate()) == Some("expression");
        if is_expression && reader.has(origin.object(), property) {
            return origin.object();
        }
        draft.node
    }

    /// Gives `rule` the severity and the messages of `constraint_node`, where it has any, in place
    /// of those of the shape.
    pub(super) fn override_severity_and_messages(
        &self,
        rule: &mut Rule,
        constraint_node: TermId,
    ) -> Result<()> {
        if let Some(severity) = self.reader.severity(constraint_node)? {
            rule.severity = severity;
        }
        let messages = self.reader.sorted_values(constraint_node, "message");
        if !messages.is_empty() {
            rule.messages = messages;
        }
        Ok(())
    }
}

/// Returns the IRI of the standard constraint component that `parameter` belongs to. For example,
/// `minCount` belongs to `sh:MinCountConstraintComponent`.
fn component_iri(parameter: &str) -> String {
    let main_parameter = match parameter {
        "reificationRequired" => "reifierShape",
        other => other,
    };
    let (initial, rest) = main_parameter.split_at(1);
    format!("{SH}{}{rest}ConstraintComponent", initial.to_uppercase())
}
