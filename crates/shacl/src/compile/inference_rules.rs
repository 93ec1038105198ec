//! Compiles the inference rules (`sh:rule`) of SHACL Advanced Features.

use std::cmp::Ordering;

use plimsoll_rdf::{TermId, Triple};

use super::Compiler;
use super::queries::QueryPurpose;
use crate::error::Result;
use crate::load::Location;
use crate::model::{Inference, InferenceRule, NodeExpression, RuleOrder};
use crate::sparql::SHAPES_GRAPH;
use crate::triple::TripleExt;

/// An active inference rule that has not been compiled yet.
struct RuleDeclaration {
    /// The `sh:rule` triple, which links the shape to the rule.
    origin: Triple,
    order: RuleOrder,
    location: Option<Location>,
}

impl RuleDeclaration {
    /// Compares by the `sh:order` of the shapes, then by that of the rules, then as written.
    fn run_order(&self, other: &Self) -> Ordering {
        self.order
            .shape
            .total_cmp(&other.order.shape)
            .then(self.order.rule.total_cmp(&other.order.rule))
            .then(self.location.cmp(&other.location))
            .then(self.origin.object().cmp(&other.origin.object()))
    }
}

impl Compiler<'_, '_> {
    /// Compiles the active inference rules, in the order in which they run.
    pub(super) fn compile_inference_rules(&mut self) -> Result<Vec<InferenceRule>> {
        let reader = self.reader;
        let mut declarations = Vec::new();
        for origin in reader.triples_with_property("rule") {
            let [shape, _, rule] = origin;
            if reader.is_deactivated(shape)? || reader.is_deactivated(rule)? {
                continue;
            }
            declarations.push(RuleDeclaration {
                origin,
                order: RuleOrder {
                    shape: reader.order(shape)?,
                    rule: reader.order(rule)?,
                },
                location: reader.shapes_graph.location(origin),
            });
        }

        declarations.sort_by(RuleDeclaration::run_order);
        declarations
            .iter()
            .map(|declaration| self.compile_inference_rule(declaration))
            .collect()
    }

    fn compile_inference_rule(&mut self, declaration: &RuleDeclaration) -> Result<InferenceRule> {
        let reader = self.reader;
        let origin = declaration.origin;
        let [shape, _, rule] = origin;

        let mut conditions = Vec::new();
        for triple in reader.triples(rule, "condition") {
            for condition in reader.one_or_list(triple)? {
                conditions.push(self.shape_id(condition, triple)?);
            }
        }

        let body = match reader.optional(rule, "construct")? {
            Some(construct) => self.compile_sparql_rule(shape, construct)?,
            None => Inference::Triple([
                self.compile_triple_rule_part(origin, "subject")?,
                self.compile_triple_rule_part(origin, "predicate")?,
                self.compile_triple_rule_part(origin, "object")?,
            ]),
        };
        Ok(InferenceRule {
            shape: self.shape_id(shape, origin)?,
            conditions,
            body,
            order: declaration.order,
            origin,
        })
    }

    fn compile_sparql_rule(&mut self, shape: TermId, construct: Triple) -> Result<Inference> {
        let reader = self.reader;
        let shapes_graph = self.constants.add_iri(SHAPES_GRAPH);
        let current_shape = self.constant(shape);

        let mut classes = reader.objects(shape, "targetClass");
        if self.classes.contains(&shape) {
            classes.push(shape);
        }
        let class_iris: Vec<&str> = classes
            .into_iter()
            .map(|class| reader.term(class).text())
            .collect();

        let pre_bound = ["this", "shapesGraph", "currentShape"];
        let purpose = QueryPurpose::InferenceRule {
            target_classes: &class_iris,
        };
        let query = self.compile_query(construct, &pre_bound, purpose)?;
        Ok(Inference::Construct(query, [shapes_graph, current_shape]))
    }

    /// Compiles the `sh:subject`, `sh:predicate` or `sh:object` of the rule that `origin` declares.
    fn compile_triple_rule_part(&mut self, origin: Triple, part: &str) -> Result<NodeExpression> {
        let Some(triple) = self.reader.optional(origin.object(), part)? else {
            let problem =
                "needs a sh:construct, or else a sh:subject, a sh:predicate and a sh:object";
            return Err(self.reader.ill_formed(origin, problem));
        };
        self.compile_node_expression(triple)
    }
}
