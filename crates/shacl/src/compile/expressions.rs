//! Compiles the node expressions of SHACL Advanced Features.
//!
//! An IRI or a literal is a constant, except for `sh:this`. A blank node is an operation, and has
//! exactly one triple that says which: `sh:path`, `sh:filterShape`, `sh:union`, `sh:intersection`,
//! or a function's IRI with a list of arguments. That triple is called the operator here.

use plimsoll_rdf::{TermId, Triple};

use super::Compiler;
use super::reader::SizeLimit;
use crate::error::Result;
use crate::model::NodeExpression;
use crate::sparql::Environment;
use crate::triple::TripleExt;

impl Compiler<'_, '_> {
    /// Compiles the node expression that is the object of `triple`.
    pub(super) fn compile_node_expression(&mut self, triple: Triple) -> Result<NodeExpression> {
        let mut limit = SizeLimit::default();
        self.compile_subexpression(triple, triple.object(), 0, &mut limit)
    }

    /// Compiles `node`, which is `depth` levels inside the expression that `origin` declares.
    fn compile_subexpression(
        &mut self,
        origin: Triple,
        node: TermId,
        depth: usize,
        limit: &mut SizeLimit,
    ) -> Result<NodeExpression> {
        let reader = self.reader;
        limit.count_part(reader, origin, depth)?;
        if reader.sh_name(node) == Some("this") {
            return Ok(NodeExpression::Focus);
        }
        if !reader.term(node).is_blank() {
            return Ok(NodeExpression::Constant(self.constant(node)));
        }

        let operator = self.find_operator(origin, node)?;
        let mut operands = Vec::new();
        for operand in self.operand_nodes(operator)? {
            operands.push(self.compile_subexpression(origin, operand, depth + 1, limit)?);
        }
        self.compile_operation(operator, operands)
    }

    fn find_operator(&self, origin: Triple, node: TermId) -> Result<Triple> {
        let reader = self.reader;
        let mut operators = reader.triples_about(node);
        operators.retain(|triple| match reader.sh_name(triple.predicate()) {
            Some(name) => matches!(name, "path" | "filterShape" | "union" | "intersection"),
            None => reader.is_list(triple.object()),
        });

        let [operator] = operators[..] else {
            let expected = "a constant, sh:this, a function call, or one of sh:path, \
                sh:filterShape, sh:union and sh:intersection";
            return Err(reader.must_be(origin, expected));
        };
        Ok(operator)
    }

    /// Returns the operands of an operator. Those of `sh:path` and `sh:filterShape` are an optional
    /// `sh:nodes` beside it. Any other operator has a list.
    fn operand_nodes(&self, operator: Triple) -> Result<Vec<TermId>> {
        let reader = self.reader;
        match reader.sh_name(operator.predicate()) {
            Some("path" | "filterShape") => {
                let input = reader.optional(operator.subject(), "nodes")?;
                Ok(input.into_iter().map(Triple::object).collect())
            }
            _ => reader.list(operator),
        }
    }

    fn compile_operation(
        &mut self,
        operator: Triple,
        operands: Vec<NodeExpression>,
    ) -> Result<NodeExpression> {
        let reader = self.reader;
        match reader.sh_name(operator.predicate()) {
            Some("path") => {
                let path = self.compile_path(&reader.path(operator)?);
                Ok(NodeExpression::Path(path, input_or_focus(operands)))
            }
            Some("filterShape") => {
                let shape = self.shape_id(operator.object(), operator)?;
                Ok(NodeExpression::Filter(shape, input_or_focus(operands)))
            }
            Some("union") => Ok(NodeExpression::Union(operands)),
            Some(name) => {
                debug_assert_eq!(name, "intersection", "no other sh: term is an operator");
                Ok(NodeExpression::Intersection(operands))
            }
            None => {
                let iri = reader.term(operator.predicate()).text();
                let callee = self.function(iri, operands.len()).map_err(|error| {
                    reader.ill_formed(operator, &format!("cannot be used: {}", error.cause))
                })?;
                Ok(NodeExpression::Call(callee, operands))
            }
        }
    }
}

/// Returns the expression of `sh:nodes`, which is the focus node by default.
fn input_or_focus(mut operands: Vec<NodeExpression>) -> Box<NodeExpression> {
    Box::new(operands.pop().unwrap_or(NodeExpression::Focus))
}
