//! Evaluates arithmetic and most standard functions with the `spareval` library.
//!
//! The library's numbers have a limited range, and it reports an overflow as an ordinary SPARQL
//! error. That would make a filter false, and so hide a violation. This module tells overflow
//! apart from other errors, and makes it fail the whole query.

use std::sync::{Arc, LazyLock};

use oxrdf::{BlankNode, Literal, NamedNode, Variable};
use plimsoll_rdf::vocab::xsd;
use plimsoll_rdf::xsd::Value;
use plimsoll_rdf::{Term, TermRef};
use spareval::QueryEvaluator;
use spargebra::algebra::Function;
use sparopt::algebra::Expression;

use super::QueryError;

/// The number of decimal places that `spareval` keeps.
const DECIMAL_PLACES: usize = 18;
/// A number with more digits than this before its point may be too large for `spareval`.
const MAX_WHOLE_DIGITS: usize = 18;
/// Below this size, a double still has every digit before the point right.
const MAX_APPROXIMATION: f64 = 1e15;

/// A call of one function, whose arguments are the variables that [`parameter`] names.
#[derive(Clone, Debug)]
pub(crate) struct LibraryCall(Arc<Expression>);

impl LibraryCall {
    pub(super) fn new(function: Function, argument_count: usize) -> Self {
        let arguments = (0..argument_count).map(|index| parameter(index).into());
        Self(Arc::new(Expression::call(function, arguments.collect())))
    }

    /// Returns the function's result, or `None` for a SPARQL error.
    pub(super) fn apply(&self, arguments: &[TermRef<'_>]) -> Result<Option<Term>, QueryError> {
        if let Some(result) = evaluate(&self.0, arguments) {
            return Ok(Some(result));
        }
        for &argument in arguments {
            if has_too_many_digits(argument.text()) && as_number(argument).is_some() {
                return Err(out_of_range(&[argument]));
            }
        }
        Ok(None)
    }

    /// Applies a cast to a string, which may be the text of too large a number.
    pub(super) fn cast_string(&self, text: &str) -> Result<Option<Term>, QueryError> {
        let arguments = [Term::string(text.trim_ascii())];
        let result = evaluate(&self.0, &arguments);
        if result.is_none() && has_too_many_digits(text.trim_ascii()) {
            return Err(out_of_range(&arguments));
        }
        Ok(result)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Unary plus.
    Plus,
    /// Unary minus.
    Minus,
}

impl Arithmetic {
    /// Returns the result, or `None` if an argument is no number or a divisor is zero.
    pub(super) fn apply(self, arguments: &[TermRef<'_>]) -> Result<Option<Term>, QueryError> {
        if let Some(result) = evaluate(self.expression(), arguments) {
            return Ok(Some(result));
        }
        let numbers: Option<Vec<_>> = arguments.iter().map(|&term| as_number(term)).collect();
        let Some(numbers) = numbers else {
            return Ok(None);
        };
        if self == Self::Divide && numbers[1].truth() == Some(false) {
            return Ok(None);
        }

        // The result does not fit. Too many decimal places are rounded, while too many digits
        // before the point are an error.
        match self.approximate(arguments) {
            Some(number) if number.abs() < MAX_APPROXIMATION => {
                let padded = format!("{number:.DECIMAL_PLACES$}");
                let lexical = padded.trim_end_matches('0').trim_end_matches('.');
                Ok(Some(Term::typed(lexical, xsd::DECIMAL).into_owned()))
            }
            _ => Err(out_of_range(arguments)),
        }
    }

    /// Computes a product or a quotient in floating point. Only those can add decimal places.
    fn approximate(self, arguments: &[TermRef<'_>]) -> Option<f64> {
        let operand = |index: usize| arguments[index].text().parse::<f64>().ok();
        match self {
            Self::Multiply => Some(operand(0)? * operand(1)?),
            Self::Divide => Some(operand(0)? / operand(1)?),
            _ => None,
        }
    }

    fn expression(self) -> &'static Expression {
        // The order is that of the enum's variants.
        static EXPRESSIONS: LazyLock<[Expression; 6]> = LazyLock::new(|| {
            let operand = |index| Box::new(Expression::from(parameter(index)));
            [
                Expression::Add(operand(0), operand(1)),
                Expression::Subtract(operand(0), operand(1)),
                Expression::Multiply(operand(0), operand(1)),
                Expression::Divide(operand(0), operand(1)),
                Expression::UnaryPlus(operand(0)),
                Expression::UnaryMinus(operand(0)),
            ]
        });
        &EXPRESSIONS[self as usize]
    }
}

/// Returns the variable that carries the argument with this index.
fn parameter(index: usize) -> Variable {
    Variable::new_unchecked(index.to_string())
}

fn evaluate(expression: &Expression, arguments: &[TermRef<'_>]) -> Option<Term> {
    static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(QueryEvaluator::new);
    let parameters: Vec<_> = (0..arguments.len()).map(parameter).collect();
    let values = arguments.iter().map(|&term| to_oxrdf(term));
    let result = EVALUATOR.evaluate_expression(expression, parameters.iter().zip(values))?;
    Some(from_oxrdf(result.as_ref()).into_owned())
}

pub(super) fn as_number(term: TermRef<'_>) -> Option<Value<'_>> {
    Value::of(term).filter(Value::is_numeric)
}

fn has_too_many_digits(text: &str) -> bool {
    let whole = text.split('.').next().unwrap_or_default();
    let digits = whole.trim_start_matches(['+', '-', '0']);
    digits.len() > MAX_WHOLE_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn out_of_range(numbers: &[TermRef<'_>]) -> QueryError {
    let texts: Vec<_> = numbers.iter().map(|term| term.text()).collect();
    QueryError::OutOfRange {
        numbers: texts.join(" with "),
    }
}

fn to_oxrdf(term: TermRef<'_>) -> oxrdf::Term {
    match term {
        Term::Literal {
            lexical,
            language: Some(language),
            ..
        } => Literal::new_language_tagged_literal_unchecked(lexical, language).into(),
        Term::Literal {
            lexical,
            datatype: xsd::DECIMAL,
            ..
        } if Value::of(term).is_some() => {
            // The library would reject further decimal places, so they are cut off.
            let end = match lexical.find('.') {
                Some(point) => lexical.len().min(point + 1 + DECIMAL_PLACES),
                None => lexical.len(),
            };
            Literal::new_typed_literal(&lexical[..end], oxrdf::vocab::xsd::DECIMAL).into()
        }
        Term::Literal {
            lexical, datatype, ..
        } => Literal::new_typed_literal(lexical, NamedNode::new_unchecked(datatype)).into(),
        Term::Blank(label) => BlankNode::new_unchecked(label).into(),
        iri => NamedNode::new_unchecked(iri.text()).into(),
    }
}

pub(super) fn from_oxrdf(term: oxrdf::TermRef<'_>) -> TermRef<'_> {
    match term {
        oxrdf::TermRef::NamedNode(node) => Term::Iri(node.as_str()),
        oxrdf::TermRef::BlankNode(node) => Term::Blank(node.as_str()),
        oxrdf::TermRef::Literal(literal) => Term::Literal {
            lexical: literal.value(),
            datatype: literal.datatype().as_str(),
            language: literal.language(),
        },
    }
}
