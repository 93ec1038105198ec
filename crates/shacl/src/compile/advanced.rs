//! SHACL Advanced Features: custom targets, node expressions and rules.

use plimsoll_rdf::vocab::{rdf, rdfs};
use plimsoll_rdf::{Term, TermId, Triple};

use super::queries::Purpose;
use super::{Compiler, closure};
use crate::error::Result;
use crate::model::{Inference, InferenceRule, NodeExpression, QueryTarget};
use crate::path::Route;
use crate::sparql::{Environment, SHAPES_GRAPH};

const MAX_EXPRESSION_DEPTH: usize = 64;
const MAX_EXPRESSION_PARTS: usize = 1000;

impl Compiler<'_, '_> {
    /// A `sh:SPARQLTarget`, or an instance of a `sh:SPARQLTargetType`. It is none if it lacks a parameter.
    pub(super) fn query_targets(&mut self, triple: Triple) -> Result<Vec<QueryTarget>> {
        let (reader, node) = (self.reader, triple[2]);
        let types = reader
            .objects(node, rdf::TYPE)
            .into_iter()
            .flat_map(|class| closure(class, |class| reader.objects(class, rdfs::SUB_CLASS_OF)));
        let holder = [node]
            .into_iter()
            .chain(types)
            .find(|&holder| !reader.all(holder, "select").is_empty());
        let holder = holder.ok_or_else(|| {
            reader.ill_formed(
                triple,
                "cannot be evaluated: neither it nor its type has a sh:select",
            )
        })?;
        let combinations = self.arguments(node, &self.parameters(holder)?)?;
        if combinations.is_empty() {
            return Err(reader.ill_formed(triple, "lacks a parameter that its type requires"));
        }
        let select = self.executable(holder, &["select"], triple)?;
        let target = |arguments: Vec<(&str, Triple)>| {
            let query = self.query(
                select,
                &Vec::from_iter(arguments.iter().map(|(name, _)| *name)),
                Purpose::Other,
            )?;
            let this = query
                .slot("this")
                .ok_or_else(|| reader.ill_formed(select, "must return ?this"))?;
            let constants = arguments
                .iter()
                .map(|(_, value)| self.constant(value[2]))
                .collect();
            self.query_targets += 1;
            Ok(QueryTarget {
                number: self.query_targets - 1,
                query,
                this,
                constants,
                origin: select,
            })
        };
        combinations.into_iter().map(target).collect()
    }

    pub(super) fn node_expression(&mut self, triple: Triple) -> Result<NodeExpression> {
        self.expression_at(triple, triple[2], 0, &mut 0)
    }

    fn expression_at(
        &mut self,
        origin: Triple,
        node: TermId,
        depth: usize,
        parts: &mut usize,
    ) -> Result<NodeExpression> {
        let reader = self.reader;
        *parts += 1;
        if depth > MAX_EXPRESSION_DEPTH || *parts > MAX_EXPRESSION_PARTS {
            let limits = format!(
                "contains itself, is nested more than {MAX_EXPRESSION_DEPTH} deep, or has more than {MAX_EXPRESSION_PARTS} parts"
            );
            return Err(reader.ill_formed(origin, &limits));
        }
        if !reader.term(node).is_blank() {
            return Ok(if reader.local(node) == Some("this") {
                NodeExpression::Focus
            } else {
                NodeExpression::Constant(self.constant(node))
            });
        }
        let is_kind = |triple: &Triple| match reader.local(triple[1]) {
            Some(name) => ["path", "filterShape", "union", "intersection"].contains(&name),
            None => reader.is_list(triple[2]),
        };
        let [kind] = Vec::from_iter(
            reader
                .graph
                .triples([Some(node), None, None])
                .into_iter()
                .filter(is_kind),
        )[..] else {
            return Err(reader.must_be(origin, "a constant, sh:this, a function call, or one of sh:path, sh:filterShape, sh:union and sh:intersection"));
        };
        let operands = match reader.local(kind[1]) {
            Some("path" | "filterShape") => {
                Vec::from_iter(reader.optional(node, "nodes")?.map(|nodes| nodes[2]))
            }
            _ => reader.list(kind)?,
        };
        let mut operands = operands
            .into_iter()
            .map(|operand| self.expression_at(origin, operand, depth + 1, parts))
            .collect::<Result<Vec<_>>>()?;
        let mut input = || Box::new(operands.pop().unwrap_or(NodeExpression::Focus));
        Ok(match reader.local(kind[1]) {
            Some("path") => NodeExpression::Path(
                Route::new(&reader.path(kind)?, true, &mut self.constants),
                input(),
            ),
            Some("filterShape") => NodeExpression::Filter(self.mention(kind[2], kind)?, input()),
            Some("union") => NodeExpression::Union(operands),
            Some(_) => NodeExpression::Intersection(operands),
            None => {
                let callee = self.function(reader.term(kind[1]).text(), operands.len());
                NodeExpression::Call(
                    callee.map_err(|cause| {
                        reader.ill_formed(kind, &format!("cannot be used: {cause}"))
                    })?,
                    operands,
                )
            }
        })
    }

    /// The active rules: by their shape's `sh:order`, then their own, then as written.
    pub(super) fn inference_rules(&mut self) -> Result<Vec<InferenceRule>> {
        let reader = self.reader;
        let mut active = Vec::new();
        for triple in reader.uses("rule") {
            if !reader.flag(triple[0], "deactivated")? && !reader.flag(triple[2], "deactivated")? {
                active.push((
                    reader.order(triple[0])?,
                    reader.order(triple[2])?,
                    (reader.source.place(triple), triple[2]),
                    triple,
                ));
            }
        }
        active.sort_by(|a, b| {
            a.0.total_cmp(&b.0)
                .then(a.1.total_cmp(&b.1))
                .then(a.2.cmp(&b.2))
        });
        active
            .into_iter()
            .map(|(.., triple)| self.inference_rule(triple))
            .collect()
    }

    fn inference_rule(&mut self, origin: Triple) -> Result<InferenceRule> {
        let (reader, [shape, _, node]) = (self.reader, origin);
        let mut conditions = Vec::new();
        for triple in reader.all(node, "condition") {
            for condition in reader.one_or_list(triple)? {
                conditions.push(self.mention(condition, triple)?);
            }
        }
        let body = if let Some(construct) = reader.optional(node, "construct")? {
            let constants = [
                self.constants.add(Term::Iri(SHAPES_GRAPH)),
                self.constant(shape),
            ];
            let classes = reader
                .objects(shape, "targetClass")
                .into_iter()
                .chain(self.classes.get(&shape).copied());
            let classes = Vec::from_iter(classes.map(|class| reader.term(class).text()));
            Inference::Construct(
                self.query(
                    construct,
                    &["this", "shapesGraph", "currentShape"],
                    Purpose::Rule(&classes),
                )?,
                constants,
            )
        } else {
            let mut part = |name| {
                let missing = || {
                    reader.ill_formed(
                        origin,
                        "needs a sh:construct, or else a sh:subject, a sh:predicate and a sh:object",
                    )
                };
                self.node_expression(reader.optional(node, name)?.ok_or_else(missing)?)
            };
            Inference::Triple([part("subject")?, part("predicate")?, part("object")?])
        };
        let order = (reader.order(shape)?, reader.order(node)?);
        Ok(InferenceRule {
            shape: self.mention(shape, origin)?,
            conditions,
            body,
            origin,
            order,
        })
    }
}
