//! Translates expressions, and resolves the functions that they call.
//!
//! The input is the expressions of the `spargebra` parser, and the output is the types of the
//! `algebra` module. There a variable is a *slot*, which is its index in a row of values.

use std::cmp::Ordering::{Greater, Less};
use std::sync::Arc;

use spargebra::algebra::{Expression, Function};

use super::{Lowering, MAX_DEPTH, Result};
use crate::pattern::Pattern;
use crate::sparql::algebra::{Expr, Operand, Operator};
use crate::sparql::error::InvalidPattern;
use crate::sparql::library::Arithmetic;
use crate::sparql::text::ALIAS_NAMESPACE;
use crate::sparql::{Callee, THIS_SLOT};

impl Lowering<'_> {
    /// Splits a filter at `&&`, so that each part can be tested as soon as its variables are bound.
    pub(super) fn conditions(&mut self, filter: &Expression) -> Result<Vec<Expr>> {
        match self.expression(filter)? {
            Expr::Apply(Operator::And, parts) => Ok(parts),
            condition => Ok(vec![condition]),
        }
    }

    pub(super) fn expression(&mut self, expression: &Expression) -> Result<Expr> {
        let compare = |order, inclusive| Operator::Compare { order, inclusive };
        let calculate = |operation| Operator::Call(Callee::Arithmetic(operation));
        let (operator, operands): (_, Vec<&Expression>) = match expression {
            Expression::NamedNode(node) => return Ok(self.constant_term(node.into())),
            Expression::Literal(literal) => return Ok(self.constant_term(literal.into())),
            Expression::Variable(variable) => return Ok(variable_term(self.slot(variable))),
            Expression::Bound(variable) => {
                let operand = variable_term(self.slot(variable));
                return Ok(Expr::Apply(Operator::Bound, vec![operand]));
            }
            Expression::Exists(pattern) => {
                let pattern = self.pattern(pattern)?;
                self.exists.push(pattern);
                return Ok(Expr::Exists(self.exists.len() - 1));
            }
            Expression::Or(..) => (Operator::Or, flatten_chain(expression)),
            Expression::And(..) => (Operator::And, flatten_chain(expression)),
            Expression::Not(a) => (Operator::Not, vec![a]),
            Expression::Equal(a, b) => (Operator::Equal, vec![a, b]),
            Expression::SameTerm(a, b) => (Operator::SameTerm, vec![a, b]),
            Expression::Greater(a, b) => (compare(Greater, false), vec![a, b]),
            Expression::GreaterOrEqual(a, b) => (compare(Greater, true), vec![a, b]),
            Expression::Less(a, b) => (compare(Less, false), vec![a, b]),
            Expression::LessOrEqual(a, b) => (compare(Less, true), vec![a, b]),
            Expression::In(a, list) => (Operator::In, std::iter::once(&**a).chain(list).collect()),
            Expression::Add(a, b) => (calculate(Arithmetic::Add), vec![a, b]),
            Expression::Subtract(a, b) => (calculate(Arithmetic::Subtract), vec![a, b]),
            Expression::Multiply(a, b) => (calculate(Arithmetic::Multiply), vec![a, b]),
            Expression::Divide(a, b) => (calculate(Arithmetic::Divide), vec![a, b]),
            Expression::UnaryPlus(a) => (calculate(Arithmetic::Plus), vec![a]),
            Expression::UnaryMinus(a) => (calculate(Arithmetic::Minus), vec![a]),
            Expression::If(a, b, c) => (Operator::If, vec![a, b, c]),
            Expression::Coalesce(list) => (Operator::Coalesce, list.iter().collect()),
            Expression::FunctionCall(function, list) => {
                let callee = self.callee(function, list)?;
                (Operator::Call(callee), list.iter().collect())
            }
        };

        let operands = self.operands(&operator, &operands)?;
        let applied = Expr::Apply(operator, operands);
        match expression {
            Expression::FunctionCall(function, _) => Ok(self.mark_if_volatile(function, applied)),
            _ => Ok(applied),
        }
    }

    fn constant_term(&mut self, term: oxrdf::TermRef<'_>) -> Expr {
        Expr::Term(Operand::Const(self.constant(term)))
    }

    fn operands(&mut self, operator: &Operator, operands: &[&Expression]) -> Result<Vec<Expr>> {
        self.expression_depth += 1;
        if self.expression_depth > MAX_DEPTH {
            return Err(format!("an expression is more than {MAX_DEPTH} operators deep").into());
        }

        // Language tags are stored in lower case, so a literal that is compared with one must be.
        let is_lang_call =
            |operand: &&Expression| matches!(operand, Expression::FunctionCall(Function::Lang, _));
        let compares_language =
            matches!(operator, Operator::Equal | Operator::In) && operands.iter().any(is_lang_call);

        let mut lowered = Vec::with_capacity(operands.len());
        for operand in operands {
            if compares_language && let Expression::Literal(tag) = operand {
                let tag = oxrdf::Literal::from(tag.value().to_ascii_lowercase());
                lowered.push(self.constant_term((&tag).into()));
            } else {
                lowered.push(self.expression(operand)?);
            }
        }
        self.expression_depth -= 1;
        Ok(lowered)
    }

    /// Records a call whose result does not follow from the data, and keeps it from being cached.
    fn mark_if_volatile(&mut self, function: &Function, call: Expr) -> Expr {
        let reads_clock = matches!(function, Function::Now);
        let differs_per_call = matches!(
            function,
            Function::BNode | Function::Rand | Function::Uuid | Function::StrUuid
        );
        let constants = self.environment.constants();
        constants.reads_clock |= reads_clock;
        constants.is_volatile |= differs_per_call || reads_clock;

        if differs_per_call && !self.request.pre_bound.is_empty() {
            return Expr::Apply(Operator::Volatile, vec![call, variable_term(THIS_SLOT)]);
        }
        call
    }

    fn callee(&mut self, function: &Function, arguments: &[Expression]) -> Result<Callee> {
        match function {
            Function::Custom(iri) => return self.callee_by_iri(iri.as_str(), arguments),
            Function::Iri => return Ok(Callee::Iri(self.base.cloned().map(Arc::new))),
            Function::Regex => validate_pattern(arguments.get(1), arguments.get(2))?,
            Function::Replace => validate_pattern(arguments.get(1), arguments.get(3))?,
            _ => {}
        }
        Ok(Callee::standard(function, arguments.len()))
    }

    fn callee_by_iri(&mut self, iri: &str, arguments: &[Expression]) -> Result<Callee> {
        let Some(name) = iri.strip_prefix(ALIAS_NAMESPACE) else {
            return self.environment.function(iri, arguments.len());
        };
        // `text::normalize` replaced the function's name by an IRI, so the parser has not checked
        // the number of arguments.
        let function = match (name, arguments.len()) {
            ("REGEX", 2 | 3) => Function::Regex,
            ("REPLACE", 3 | 4) => Function::Replace,
            ("SUBSTR", 2 | 3) => Function::SubStr,
            (_, count) => return Err(format!("{name} does not take {count} arguments").into()),
        };
        self.callee(&function, arguments)
    }
}

fn variable_term(slot: usize) -> Expr {
    Expr::Term(Operand::Var(slot))
}

/// Fails if a constant pattern is invalid. One that is computed is checked when the query runs.
fn validate_pattern(pattern: Option<&Expression>, flags: Option<&Expression>) -> Result<()> {
    if let Some(pattern) = constant_text(pattern)
        && let Some(flags) = constant_text(flags)
        && let Err(source) = Pattern::new(pattern, flags)
    {
        let pattern = pattern.into();
        return Err(InvalidPattern { pattern, source }.to_string().into());
    }
    Ok(())
}

/// Returns the text of an argument that is a literal. An absent argument counts as empty text.
fn constant_text(argument: Option<&Expression>) -> Option<&str> {
    match argument {
        Some(Expression::Literal(literal)) => Some(literal.value()),
        Some(_) => None,
        None => Some(""),
    }
}

/// Returns the operands of a chain of `||` or of `&&`, however the parser nested them.
fn flatten_chain(chain: &Expression) -> Vec<&Expression> {
    let mut operands = Vec::new();
    let mut stack = vec![chain];
    while let Some(next) = stack.pop() {
        match (chain, next) {
            (Expression::Or(..), Expression::Or(left, right))
            | (Expression::And(..), Expression::And(left, right)) => {
                stack.push(right);
                stack.push(left);
            }
            _ => operands.push(next),
        }
    }
    operands
}
